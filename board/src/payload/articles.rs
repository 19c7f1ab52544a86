//! The owner's articles that the board understands.

use creatura_ledger::{ArticleId, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use crate::work::key::WorkId;
use crate::{ClaimRef, Work};

pub(crate) const OFFER: &str = "offer";
pub(crate) const WITHDRAWAL: &str = "withdrawal";
pub(crate) const WITNESSES: &str = "witnesses";
pub(crate) const FLOORS: &str = "floors";
pub(crate) const EVICTION: &str = "eviction";
pub(crate) const DISMISSAL: &str = "dismissal";

/// The owner's word that there is work to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The work.
    #[serde(flatten)]
    pub work: Work,
    /// What is to be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// The only vessel that may take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<VesselId>,
    /// When it can no longer be taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// After this many failed attempts it is set aside.
    pub max_attempts: u32,
    /// When it was made. Older offers are taken first.
    pub time: Timestamp,
    /// How often the owner knew the key to have been done. The next release ends the offer.
    pub(crate) cycle: u64,
}

impl Offer {
    /// To anyone, for good, with three attempts.
    pub fn new(work: Work) -> Self {
        let time = Timestamp::default();
        Self { work, goal: None, to: None, expires: None, max_attempts: 3, time, cycle: 0 }
    }
}

/// The owner's word that an offer no longer stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Withdrawal {
    #[serde(flatten)]
    pub(crate) work: Work,
    pub(crate) offer: ArticleId,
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
