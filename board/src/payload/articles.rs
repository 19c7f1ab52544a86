//! The owner's articles that the board understands.

use creatura_ledger::{ArticleId, Digest, EntryId, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use super::settings::Setting;
use crate::work::key::WorkId;
use crate::{ClaimRef, Work};

pub(crate) const OFFER: &str = "offer";
pub(crate) const WITHDRAWAL: &str = "withdrawal";
/// It begins with a vessel's key. What follows only tells it from an earlier one.
pub const ALLOWANCE: &str = "allowance";
pub(crate) const DISALLOWANCE: &str = "disallowance";
pub(crate) const WITNESSES: &str = "witnesses";
pub(crate) const FLOORS: &str = "floors";
pub(crate) const EVICTION: &str = "eviction";
pub(crate) const DISMISSAL: &str = "dismissal";

/// The owner's word that there is work to do, as stored ledgers have it. Of several for one key the
/// latest counts, as the first edit of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    #[serde(flatten)]
    pub(crate) work: Work,
    pub(crate) goal: Option<String>,
    pub(crate) to: Option<VesselId>,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) max_attempts: u32,
    pub(crate) time: Timestamp,
    pub(crate) cycle: u64,
}

impl Offer {
    pub(crate) fn settings(self) -> Vec<Setting> {
        let mut set = vec![
            Setting::Added(self.time),
            Setting::Offered(self.time),
            Setting::Cycle(self.cycle),
            Setting::To(self.to),
            Setting::Expires(self.expires),
            Setting::Attempts(self.max_attempts),
        ];
        set.extend(self.goal.map(Setting::Title));
        set
    }
}

/// The owner's word that an offer no longer stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Withdrawal {
    #[serde(flatten)]
    pub(crate) work: Work,
    pub(crate) offer: ArticleId,
}

/// A part of the owner's word that an allowance has ended. It holds once all its parts are here.
#[derive(Serialize, Deserialize)]
pub(crate) struct Disallowance {
    pub(crate) allowance: ArticleId,
    /// What its parts have in common, and how many they are.
    pub(crate) decree: Digest,
    pub(crate) parts: usize,
    /// The edits that still count. Naming a time would let the vessel backdate others.
    pub(crate) kept: Vec<EntryId>,
}

pub(crate) fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these are objects with text for keys")
}

/// The owner's word that a claim's holder must stop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Eviction {
    pub(crate) claim: ClaimRef,
    pub(crate) reason: String,
}

/// The owner's word that claims which are now void had used these generations.
pub(crate) type Floors = Vec<(WorkId, u64)>;
