//! What is known of the request that a task serves. Any layer can add to it; outside a request, that does nothing.

use std::cell::RefCell;
use std::fmt::Display;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::trace::Trace;
use super::without_credentials;

/// The questions of access that are kept, and how many more if they were denied.
const VERDICTS: (usize, usize) = (3, 8);
/// Of a path, a resource or a message. With these bounds no client can make a record large.
const TEXT_BYTES: usize = 1024;
const NAME_BYTES: usize = 128;
const SUBJECTS: usize = 6;

tokio::task_local! {
    pub(super) static CURRENT: RefCell<Option<Request>>;
}

pub struct Request {
    pub id: u64,
    pub time: Timestamp,
    pub source: IpAddr,
    pub method: Method,
    /// Never with the query, which can be a credential.
    pub path: String,
    /// One of a fixed set of names, so that it can be a label.
    pub api: &'static str,
    /// The access key or the name of the session, and the ARN.
    pub caller: Option<(String, String)>,
    /// The bucket, or those parameters of a call that say what it is about.
    pub subjects: Vec<(&'static str, String)>,
    pub verdicts: Vec<Verdict>,
    pub refusal: Option<Refusal>,
    /// 499 if the client left before there was an answer.
    pub status: u16,
    /// Whether it is kept only if it is denied.
    pub is_routine: bool,
    /// As the two heads declare them.
    pub received: u64,
    pub sent: u64,
    /// Until the head of the response was ready.
    pub duration: Duration,
    pub stages: [Duration; Stage::ALL.len()],
    pub trace: Option<Box<Trace>>,
}

pub struct Verdict {
    pub action: String,
    pub resource: String,
    pub decision: Box<dyn Display + Send + Sync>,
}

pub struct Refusal {
    pub code: String,
    pub message: String,
    /// What the client is not told.
    pub cause: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Authenticate,
    Authorize,
    /// Reading a bucket's or an object's rows.
    Lookup,
    /// Receiving a body, and making it durable.
    Upload,
    Commit,
}

/// Adds the time until it is dropped to a stage.
pub struct Timer(Stage, Instant);

impl Request {
    pub fn new(id: u64, time: Timestamp, source: IpAddr, method: Method, path: &str) -> Self {
        let path = clipped(without_credentials(path), TEXT_BYTES);
        let method =
            if method.as_str().len() > NAME_BYTES { Method::from_bytes(b"OTHER").unwrap_or_default() } else { method };
        let (caller, subjects, verdicts, refusal, is_routine, received, sent, duration, stages) = Default::default();
        let (api, status) = ("Unknown", 499);
        Self {
            id,
            time,
            source,
            method,
            path,
            api,
            caller,
            subjects,
            verdicts,
            refusal,
            status,
            is_routine,
            received,
            sent,
            duration,
            stages,
            trace: None,
        }
    }

    pub fn name_subject(&mut self, name: &'static str, value: &str) {
        if self.subjects.len() < SUBJECTS {
            self.subjects.push((name, clipped(without_credentials(value), NAME_BYTES)));
        }
    }

    pub fn ended(&self) -> Timestamp {
        self.time.checked_add(self.duration).unwrap_or(self.time)
    }

    /// One line of a list.
    pub fn summary(&self) -> Value {
        json!({
            "id": format!("{:016X}", self.id), "time": format!("{:.3}", self.time), "status": self.status,
            "code": self.refusal.as_ref().map(|refusal| &refusal.code), "api": self.api,
            "method": self.method.as_str(), "path": self.path,
            "caller": self.caller.as_ref().map(|(name, _)| name), "source": self.source,
            "ms": milliseconds(self.duration),
        })
    }

    /// All of it, as `explain` and the audit log give it.
    pub fn describe(&self, server: &str) -> Value {
        let verdicts = self.verdicts.iter().map(|Verdict { action, resource, decision }| {
            json!({"action": action, "resource": resource, "decision": decision.to_string()})
        });
        let rest = self.duration.saturating_sub(self.stages.iter().sum());
        let stages = Stage::ALL.map(Stage::name).into_iter().zip(self.stages).chain([("other", rest)]);
        let (mut all, refusal) = (self.summary(), self.refusal.as_ref());
        all["principal"] = json!(self.caller.as_ref().map(|(_, arn)| arn));
        all["server"] = server.into();
        all["about"] = self.subjects.iter().cloned().collect();
        (all["receivedBytes"], all["sentBytes"]) = (self.received.into(), self.sent.into());
        all["message"] = json!(refusal.map(|refusal| &refusal.message));
        all["cause"] = json!(refusal.and_then(|refusal| refusal.cause.as_ref()));
        all["access"] = verdicts.collect();
        all["stages"] = stages.map(|(name, time)| (name, milliseconds(time))).collect();
        all
    }

    pub fn keeps_verdict(&self, is_allowed: bool) -> bool {
        self.verdicts.len() < VERDICTS.0 + if is_allowed { 0 } else { VERDICTS.1 }
    }

    pub fn add_verdict(&mut self, action: &str, resource: &str, decision: impl Display + Send + Sync + 'static) {
        let (action, resource) = (clipped(action, NAME_BYTES), clipped(without_credentials(resource), TEXT_BYTES));
        self.verdicts.push(Verdict { action, resource, decision: Box::new(decision) });
    }
}

impl Refusal {
    /// A message can quote much of a request.
    pub fn new(code: &str, message: &str, cause: Option<String>) -> Self {
        Self {
            code: code.into(),
            message: clipped(message, TEXT_BYTES),
            cause: cause.map(|cause| clipped(&cause, TEXT_BYTES)),
        }
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn clipped(text: &str, most: usize) -> String {
    text[..text.floor_char_boundary(most)].into()
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Authenticate, Self::Authorize, Self::Lookup, Self::Upload, Self::Commit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Authenticate => "authenticate",
            Self::Authorize => "authorize",
            Self::Lookup => "lookup",
            Self::Upload => "upload",
            Self::Commit => "commit",
        }
    }

    pub fn time(self) -> Timer {
        Timer(self, Instant::now())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        note(|request| {
            let elapsed = self.1.elapsed();
            request.stages[self.0 as usize] += elapsed;
            if let Some(trace) = &mut request.trace {
                trace.add(self.0, self.1, elapsed);
            }
        });
    }
}

pub fn note(change: impl FnOnce(&mut Request)) {
    let _ = CURRENT.try_with(|current| current.borrow_mut().as_mut().map(change));
}
