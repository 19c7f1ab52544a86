//! JSON read in place. What is not asked for is never built, and half an emoji, as JavaScript writes
//! one that it has cut, is no error.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Result};

/// A key and its value, both as written.
pub(crate) type Member<'a> = (&'a RawValue, &'a RawValue);

/// The first `count_max` members of the object that is all of `json`.
pub(crate) fn members(json: &str, count_max: usize) -> Result<Vec<Member<'_>>> {
    let mut reader = Deserializer::from_str(json);
    let members = reader.deserialize_map(Members(count_max))?;
    reader.end().map(|()| members)
}

/// `None` if it is no string.
pub(crate) fn text(json: &RawValue) -> Option<String> {
    Deserializer::from_str(json.get()).deserialize_bytes(Text).ok()
}

struct Members(usize);

impl<'a> Visitor<'a> for Members {
    type Value = Vec<Member<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key()? {
            match members.len() < self.0 {
                true => members.push((key, map.next_value()?)),
                false => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(members)
    }
}

struct Text;

impl Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
