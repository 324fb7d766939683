//! The questions that sites ask each other, through one route of the admin API.
//!
//! A site learns only by asking the endpoints in its own config. The most that a question can do is to make it ask.

use http::Method;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use serde_json::{Value, json};

use super::limits::{ANSWER_BYTES, ANSWER_DEADLINE, GREETING_DEADLINE};
use super::locality::Locality;
use super::peer::Peer;
use super::records::{self, Charter, GRAVES, Grave};
use super::{Group, seal, unavailable};
use crate::config::Secret;
use crate::engine::records::BucketRecord;
use crate::engine::{BucketName, Error, Result};
use crate::meta::{Record, records};
use crate::remotes::Call;

pub const PEER_ROUTE: &str = "/_stowd/admin/v1/site/ask";

#[derive(Encode, Decode)]
struct Question {
    #[n(0)]
    from: String,
    #[n(1)]
    to: String,
    /// The answer is bound to the question, so this makes an old one worthless.
    #[n(2)]
    nonce: u64,
    #[n(3)]
    ask: Ask,
}

#[derive(Encode, Decode)]
pub enum Ask {
    #[n(0)]
    Greeting,
    #[n(1)]
    Identities,
    /// The page after this key.
    #[n(2)]
    Graves(#[n(0)] ByteVec),
    /// The page after this name.
    #[n(3)]
    Buckets(#[n(0)] String),
    /// Its row and its graves.
    #[n(4)]
    Bucket(#[n(0)] BucketName),
    /// Catch up with the sender, on one bucket or on everything, and then answer.
    #[n(5)]
    CatchUp(#[n(0)] Option<BucketName>),
    /// Whether there are objects here in the bucket with this birth.
    #[n(6)]
    HasObjects(#[n(0)] BucketName, #[n(1)] u64),
}

/// Only the fields that were asked for are set.
#[derive(Default, Encode, Decode)]
pub struct Answer {
    #[n(0)]
    pub greeting: Option<Greeting>,
    #[n(1)]
    pub identities: Option<ByteVec>,
    #[n(2)]
    pub graves: Vec<Grave>,
    #[n(3)]
    pub buckets: Vec<(BucketName, BucketRecord)>,
    #[n(4)]
    pub has_objects: bool,
}

#[derive(Clone, Encode, Decode)]
pub struct Greeting {
    #[n(0)]
    pub locality: Locality,
    #[n(1)]
    pub charter: Charter,
    /// As the sender has it.
    #[n(2)]
    pub primary: String,
    #[cbor(n(3), with = "minicbor::bytes")]
    pub buckets: [u8; 32],
    #[cbor(n(4), with = "minicbor::bytes")]
    pub identities: [u8; 32],
}

records!(Question => 1, Answer => 1);

impl Group {
    pub(super) async fn ask(&self, peer: &Peer, ask: Ask) -> Result<Answer> {
        let deadline = if matches!(ask, Ask::Greeting) { GREETING_DEADLINE } else { ANSWER_DEADLINE };
        let nonce = u64::from_be_bytes(self.entropy.bytes());
        let question =
            hex::encode(Question { from: self.name().into(), to: peer.name.clone(), nonce, ask }.to_stored());
        let call = Call::new(Method::POST, PEER_ROUTE).bytes(json!({"question": question}).to_string().into());
        let answer = tokio::time::timeout(deadline, peer.remote.fetch(call, ANSWER_BYTES)).await;
        let answer = answer.map_err(|_| unavailable(format_args!("it did not answer within {deadline:?}")))?;
        let answer: Value = serde_json::from_slice(answer.map_err(unavailable)?.body()).unwrap_or_default();
        let sealed = answer["answer"].as_str().unwrap_or_default();
        seal::open(sealed, peer.remote.secret_key(), &[b"answer", question.as_bytes()])
            .ok_or_else(|| unavailable("its answer is not that of a site which knows the target's secret key"))
    }

    /// `secret` is that of the administrator who asks.
    pub async fn answer(&self, question: &str, secret: &Secret) -> Result<String> {
        let parsed = hex::decode(question).ok().and_then(|bytes| Question::from_stored(&bytes).ok());
        let Question { from, to, ask, .. } =
            parsed.ok_or_else(|| Error::InvalidRequest("The question is not one that this stowd knows.".into()))?;
        if to != self.name() {
            return Err(Error::InvalidRequest(format!("This is the site {}, not {to}.", self.name())));
        }
        let peer = self.peer(&from)?;
        peer.heard_from();
        self.refresh().await?;
        // A site that has left is still told the charter, which is how it learns that it has joined again. Its own
        // identities are asked for before it does.
        if !matches!(ask, Ask::Greeting | Ask::CatchUp(None)) && self.charter().left.contains(&from) {
            return Err(Error::InvalidRequest(format!("The site {from} has left the group.")));
        }
        let answer = self.look_up(peer, ask).await?;
        Ok(seal::seal(&answer, secret, &[b"answer", question.as_bytes()], &*self.entropy))
    }

    async fn look_up(&self, peer: &Peer, ask: Ask) -> Result<Answer> {
        let mut answer = Answer::default();
        match ask {
            Ask::Greeting => answer.greeting = Some(self.greeting().await?),
            Ask::Identities => answer.identities = Some(self.roster.export().await.map_err(unavailable)?.into()),
            Ask::Graves(after) => answer.graves = self.graves(GRAVES.into(), &after).await?,
            Ask::Buckets(after) => answer.buckets = self.page_of_buckets(&after).await?,
            Ask::Bucket(name) => {
                answer.buckets.extend(self.find(&name).await?.map(|bucket| (name.clone(), bucket.shared())));
                answer.graves = self.graves(records::graves_of(&name), &[]).await?;
            }
            Ask::CatchUp(name) => self.catch_up_with(peer, name.as_ref()).await?,
            Ask::HasObjects(name, birth) => {
                if let Some(bucket) = self.find(&name).await?.filter(|bucket| bucket.birth() == Some(birth)) {
                    answer.has_objects = self.engine.has_versions(&bucket).await?;
                }
            }
        }
        Ok(answer)
    }

    pub(super) async fn greeting(&self) -> Result<Greeting> {
        Ok(Greeting {
            locality: self.locality.clone(),
            charter: Charter::clone(&self.charter()),
            primary: self.primary(),
            buckets: self.digest_of_buckets().await?,
            identities: self.roster.edition().await.map_err(unavailable)?,
        })
    }
}
