//! Ids, and text that must fit.

use creatura_actors::machine;
use creatura_ledger::{Digest, Name};

pub(crate) fn fresh_id() -> Name {
    Digest(machine::random()).short().parse().expect("this is a name")
}

pub(crate) fn clip(text: &str, chars_max: usize) -> String {
    text.chars().take(chars_max).collect()
}
