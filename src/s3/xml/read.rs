//! Reads a request's XML within fixed limits. Namespaces and the order of elements carry no meaning, and text is
//! kept exactly, since spaces can be part of a key.

use std::str::FromStr;

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use crate::limits::{XML_DEPTH, XML_ELEMENTS};
use crate::s3::{Result, S3Error};

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn parse(bytes: &[u8], root: &str) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| S3Error::malformed_xml("it is not UTF-8"))?;
        let mut document = read(text).map_err(S3Error::malformed_xml)?;
        match document.children.pop() {
            Some(element)
                if element.name == root && document.children.is_empty() && document.text.trim().is_empty() =>
            {
                Ok(element)
            }
            _ => Err(S3Error::malformed_xml(format_args!("expected one {root} element"))),
        }
    }

    /// Refuses text, and a child that is not named here, so that no setting is silently dropped.
    pub fn only(&self, names: &[&str]) -> Result<&Self> {
        match self.children.iter().find(|child| !names.contains(&child.name.as_str())) {
            Some(child) => Err(S3Error::malformed_xml(format_args!("{} cannot have a {}", self.name, child.name))),
            None if self.text.trim().is_empty() => Ok(self),
            None => Err(S3Error::malformed_xml(format_args!("{} takes elements, and no text", self.name))),
        }
    }

    pub fn all<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn optional(&self, name: &str) -> Result<Option<&Self>> {
        let mut found = self.children.iter().filter(|child| child.name == name);
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            _ => Err(S3Error::malformed_xml(format_args!("{} has more than one {name}", self.name))),
        }
    }

    pub fn required(&self, name: &str) -> Result<&Self> {
        self.optional(name)?.ok_or_else(|| S3Error::malformed_xml(format_args!("{} has no {name}", self.name)))
    }

    /// The text of a child that holds nothing else, as it is.
    pub fn text_of(&self, name: &str) -> Result<Option<&str>> {
        match self.optional(name)? {
            Some(child) if !child.children.is_empty() => Err(S3Error::malformed_xml(format_args!("{name} takes text"))),
            child => Ok(child.map(|child| child.text.as_str())),
        }
    }

    /// The text of a child that holds a word or a number, without the spaces around it. Empty counts as absent.
    pub fn word(&self, name: &str) -> Result<Option<&str>> {
        Ok(self.text_of(name)?.map(str::trim).filter(|word| !word.is_empty()))
    }

    pub fn value<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |word: &str| {
            word.to_ascii_lowercase()
                .parse()
                .map_err(|_| S3Error::malformed_xml(format_args!("{name} cannot be {word}")))
        };
        self.word(name)?.map(parse).transpose()
    }
}

/// Returns a nameless element that holds the document's top level.
fn read(text: &str) -> Result<Element, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut parents, mut count) = (Element::default(), Vec::new(), 0);
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(start) => {
                count += 1;
                if parents.len() == XML_DEPTH || count > XML_ELEMENTS {
                    return Err(format!("the limits are {XML_DEPTH} levels and {XML_ELEMENTS} elements"));
                }
                let child = Element { name: start.local_name().as_ref().into(), ..Element::default() };
                parents.push(std::mem::replace(&mut open, child));
            }
            Event::End(_) => {
                let child = std::mem::replace(&mut open, parents.pop().ok_or("an element ends that never began")?);
                open.children.push(child);
            }
            Event::Text(text) => open.text.push_str(&text.into_inner()),
            Event::CData(text) => open.text.push_str(&text.into_inner()),
            // XML has no such character, but a key can, and this is how it is written in answers.
            Event::GeneralRef(reference) if &*reference == "#x0" => open.text.push('\0'),
            Event::GeneralRef(reference) => match reference.resolve_char_ref().map_err(|error| error.to_string())? {
                Some(character) => open.text.push(character),
                None => open.text.push_str(resolve_predefined_entity(&reference).ok_or("it uses an unknown entity")?),
            },
            Event::DocType(_) => return Err("a DOCTYPE is not allowed".into()),
            Event::Eof if parents.is_empty() => return Ok(open),
            Event::Eof => return Err(format!("{} is never closed", open.name)),
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
        }
    }
}
