//! What a client attaches to an object or a bucket and gets back unchanged.

use minicbor::{Decode, Encode};

use super::settings::{Acl, Envelope, Retention};
use super::{Error, Result};
use crate::limits::{TAG_KEY_CHARS, TAG_VALUE_CHARS};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Attributes {
    /// The content type and its like, and user metadata.
    #[n(0)]
    pub headers: Vec<Header>,
    #[n(1)]
    pub tags: Tags,
    /// `None` for the private one.
    #[n(2)]
    pub acl: Option<Acl>,
    #[n(3)]
    pub retention: Option<Retention>,
    /// `None` if it was never set.
    #[n(4)]
    pub legal_hold: Option<bool>,
    #[n(5)]
    pub encryption: Option<Envelope>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Header {
    /// In lower case.
    #[n(0)]
    pub name: String,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub value: Vec<u8>,
}

/// Keys and values, in the order given. No key is there twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Tags(#[n(0)] Vec<(String, String)>);

impl Tags {
    pub fn new(tags: Vec<(String, String)>, most: usize) -> Result<Self> {
        let invalid = |message: String| Err(Error::InvalidTag(message));
        if tags.len() > most {
            return invalid(format!("There are {} tags, and the limit is {most}.", tags.len()));
        }
        // AWS allows letters, digits and spaces of any script, and a few signs.
        let is_allowed = |c: char| !c.is_control() && (!c.is_ascii() || c.is_alphanumeric() || " +-=._:/@".contains(c));
        let fits = |text: &str, most: usize| text.encode_utf16().count() <= most && text.chars().all(is_allowed);
        let rule = "letters, digits, spaces and + - = . _ : / @";
        for (index, (key, value)) in tags.iter().enumerate() {
            if key.is_empty() || !fits(key, TAG_KEY_CHARS) {
                return invalid(format!("The TagKey you have provided is invalid: use 1 to {TAG_KEY_CHARS} {rule}"));
            } else if !fits(value, TAG_VALUE_CHARS) {
                return invalid(format!(
                    "The TagValue you have provided is invalid: use up to {TAG_VALUE_CHARS} {rule}"
                ));
            } else if key.starts_with("aws:") {
                return invalid("Your TagKey cannot be prefixed with aws:".into());
            } else if tags[..index].iter().any(|(earlier, _)| earlier == key) {
                return invalid(format!("Cannot provide multiple Tags with the same key: {key}"));
            }
        }
        Ok(Self(tags))
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        self.0.iter().find(|(candidate, _)| candidate == key).map(|(_, value)| value)
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }
}
