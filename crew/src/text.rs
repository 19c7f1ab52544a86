//! Ids, and text that must fit.

use creatura_actors::machine;
use creatura_ledger::{Digest, Name};

pub(crate) fn fresh_id() -> Name {
    Digest(machine::random()).short().parse().expect("this is a name")
}

/// The word by which a variant with no fields is written in JSON.
pub(crate) fn word_for(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub(crate) fn clip(text: &str, chars_max: usize) -> String {
    text.chars().take(chars_max).collect()
}
