//! Why something from outside was not let in, and the count of each.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What is wrong with an entry, an endorsement or a frame.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    /// Cut short, or not in the format at all.
    #[error("truncated or malformed")]
    Malformed,
    /// Past a stated size limit.
    #[error("over the size limit")]
    Oversized,
    /// The signature or the payload's hash does not match.
    #[error("changed since it was signed")]
    Tampered,
    /// No chain of endorsements leads from the owner to its signer.
    #[error("not endorsed by this fleet's owner")]
    Unendorsed,
    /// Signed for a different fleet.
    #[error("from another fleet")]
    OtherFleet,
    /// In a format version that this release does not know: upgrade.
    #[error("in a newer format")]
    Newer,
    /// A frame of an earlier protocol, whose claims follow other rules.
    #[error("from an older Creatura, which must be upgraded")]
    Older,
}

/// How many things were refused, by flaw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flaws(BTreeMap<Flaw, u64>);

impl Flaws {
    /// Counts one more.
    pub fn count(&mut self, flaw: Flaw) {
        *self.0.entry(flaw).or_default() += 1;
    }

    /// Adds another count to this one.
    pub fn add(&mut self, other: &Self) {
        for (flaw, count) in &other.0 {
            *self.0.entry(*flaw).or_default() += count;
        }
    }

    /// How many had this flaw.
    pub fn of(&self, flaw: Flaw) -> u64 {
        self.0.get(&flaw).copied().unwrap_or(0)
    }

    /// How many there were in all.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

impl fmt::Display for Flaws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(flaw, count)| format!("{count} {flaw}")).collect();
        f.write_str(&parts.join(", "))
    }
}
