//! A `stowd serve` of the test's own, with one bucket named `bucket`. Dropping it ends the process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ACCESS_KEY, Connection, Mode, Request, Response, SECRET_KEY, eventually};
use crate::store::new_database;

/// A folder with a config, from which a server can be started any number of times. Under `make test-postgres` it
/// has a database too.
pub struct Launch(TempDir, Option<String>);

impl Launch {
    pub fn new(config: Value) -> Self {
        let launch = Self(TempDir::new().unwrap(), new_database());
        launch.configure(config);
        launch
    }

    /// Each key of `config` replaces the harness's own.
    pub fn configure(&self, config: Value) {
        let mut whole = json!({"version": "34", "credential": {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}});
        if let Some(url) = &self.1 {
            whole["metadata"] = json!({"engine": "postgres", "url": url});
        }
        whole.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
        fs::write(self.path("config.json"), whole.to_string()).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn start(self) -> Stowd {
        let (child, address) = self.spawn();
        Stowd { child, address, folder: self }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into()
    }

    fn spawn(&self) -> (Process, SocketAddr) {
        let child = Command::new(env!("CARGO_BIN_EXE_stowd"))
            .args("serve --config config.json --data data --address 127.0.0.1:0 --bucket bucket".split(' '))
            .current_dir(self.0.path())
            .env_clear()
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap())
            .spawn();
        let mut child = Process(child.unwrap());
        let address = eventually("the server prints its endpoint", || {
            assert!(child.0.try_wait().unwrap().is_none(), "the server did not start: {}", self.read("stderr"));
            let stdout = self.read("stdout");
            let endpoint = stdout.split_once("export AWS_ENDPOINT_URL=")?.1.split_once('\n')?.0;
            endpoint.trim_matches('\'').split_once("://")?.1.parse().ok()
        });
        (child, address)
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Stowd {
    child: Process,
    pub address: SocketAddr,
    pub folder: Launch,
}

impl Stowd {
    pub fn start() -> Self {
        Self::with(json!({}))
    }

    pub fn with(config: Value) -> Self {
        Launch::new(config).start()
    }

    pub fn connect(&self) -> Connection {
        Connection::plain(self.address)
    }

    /// Sends a request as it is, on a new connection.
    pub fn send(&self, request: &Request) -> Response {
        self.connect().exchange(request)
    }

    /// Signs a request as root and sends it.
    pub fn call(&self, request: Request) -> Response {
        self.send(&request.signed(Mode::Signed))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: impl AsRef<[u8]>) {
        self.send(&Request::put(path, body).signed(Mode::Unsigned)).assert_status(200);
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<u8> {
        self.call(Request::get(path)).assert_status(200).body
    }

    pub fn stdout(&self) -> String {
        self.folder.read("stdout")
    }

    pub fn log(&self) -> String {
        self.folder.read("stderr")
    }

    /// The first line of the log that has `text`.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually(&format!("the log has {text:?}"), || {
            self.log().split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n')).map(String::from)
        })
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child.0), Signal::TERM).unwrap();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the server exits", || self.child.0.try_wait().unwrap())
    }

    /// Starts a server that has exited again, on the same data and with its output emptied.
    pub fn start_again(&mut self) {
        (self.child, self.address) = self.folder.spawn();
    }
}
