//! Reads typed blocks from a `Node` through serde, with key names in any case and null standing for an absent key.
//!
//! The node is left in its canonical form: keys spelled as documented, and null and unknown keys gone. An error names
//! the kind of value that was found, never the value, which may be a secret.

use std::fmt::Display;
use std::slice::IterMut;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, Unexpected, Visitor};

use super::document::{Node, Value};
use super::error::{Place, Problem};

/// Collects the keys that `T` does not know in `unknown`, for the caller to refuse or to warn about.
pub fn decode<T: DeserializeOwned>(node: &mut Node, unknown: &mut Vec<Problem>) -> Result<T, Problem> {
    let root = node.place.clone();
    T::deserialize(Decoder { node, unknown }).map_err(|error| error.place.unwrap_or(root).problem(error.message))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Error {
    message: String,
    place: Option<Place>,
}

impl Error {
    fn expected(what: impl Display) -> Self {
        de::Error::custom(format_args!("expected {what}"))
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), place: None }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "an object",
            _ => "null",
        };
        Self::expected(format_args!("{expected}, found {found}"))
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }
}

struct Decoder<'a> {
    node: &'a mut Node,
    unknown: &'a mut Vec<Problem>,
}

impl Decoder<'_> {
    /// Runs `seed`, and pins its error to this node unless a deeper one has claimed it.
    fn locate<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let place = self.node.place.clone();
        seed.deserialize(self).map_err(|error| Error { place: error.place.or(Some(place)), ..error })
    }

    fn canonicalize_keys(&mut self, fields: &[&str]) -> Result<(), Error> {
        let entries = match std::mem::take(&mut self.node.value) {
            Value::Null => Vec::new(),
            Value::Object(entries) => entries,
            _ => return Err(Error::expected("an object")),
        };
        let mut known: Vec<(String, Node)> = Vec::new();
        for (key, node) in entries {
            let Some(field) = fields.iter().find(|field| field.eq_ignore_ascii_case(&key)) else {
                self.unknown.push(node.place.problem(unknown_key(&key, fields)));
                continue;
            };
            if let Some((_, first)) = known.iter().find(|(name, _)| name == field) {
                let Problem { place, message } = node.repeats(first);
                return Err(Error { message, place: Some(place) });
            }
            known.push(((*field).to_owned(), node));
        }
        known.retain(|(_, node)| !matches!(node.value, Value::Null));
        self.node.value = Value::Object(known);
        Ok(())
    }
}

fn unknown_key(key: &str, fields: &[&str]) -> String {
    let key = key.to_ascii_lowercase();
    let scored = fields.iter().map(|field| (strsim::jaro_winkler(&key, &field.to_ascii_lowercase()), field));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness >= 0.8 => format!("unknown key; did you mean \"{nearest}\"?"),
        _ => format!("unknown key; expected one of {}", fields.join(", ")),
    }
}

/// Replaces serde's own wording of a wrong type, such as "expected u32", with the user's.
macro_rules! described {
    ($($method:ident => $expected:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.deserialize_any(visitor).map_err(|error| match error.place {
                Some(_) => error,
                None => Error::expected($expected),
            })
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let unknown = self.unknown;
        match &mut self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(on) => visitor.visit_bool(*on),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Some(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items { items: items.iter_mut(), unknown }),
            Value::Object(entries) => visitor.visit_map(Entries { entries: entries.iter_mut(), value: None, unknown }),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.canonicalize_keys(fields)?;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let text = self.node.as_str();
        let Some(variant) = text.and_then(|text| variants.iter().find(|name| name.eq_ignore_ascii_case(text))) else {
            let names = variants.iter().filter(|name| !name.is_empty()).map(|name| format!("\"{name}\""));
            return Err(Error::expected(names.collect::<Vec<_>>().join(" or ")));
        };
        self.node.value = Value::String((*variant).to_owned());
        visitor.visit_enum(StrDeserializer::new(variant))
    }

    described! {
        deserialize_bool => "true or false, without quotes",
        deserialize_u8 => "a whole number from 0 to 255, without quotes",
        deserialize_u64 => "a whole number, 0 or more, without quotes",
        deserialize_i64 => "a whole number, without quotes",
        deserialize_string => "a string in double quotes",
        deserialize_seq => "a list in square brackets",
        deserialize_map => "an object",
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
        ignored_any
    }
}

struct Items<'a> {
    items: IterMut<'a, Node>,
    unknown: &'a mut Vec<Problem>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.items.next().map(|node| Decoder { node, unknown: self.unknown }.locate(seed)).transpose()
    }
}

struct Entries<'a> {
    entries: IterMut<'a, (String, Node)>,
    value: Option<&'a mut Node>,
    unknown: &'a mut Vec<Problem>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, node)) = self.entries.next() else { return Ok(None) };
        self.value = Some(node);
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let node = self.value.take().ok_or_else(|| Error::expected("a key before its value"))?;
        Decoder { node, unknown: self.unknown }.locate(seed)
    }
}
