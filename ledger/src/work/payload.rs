//! The kinds of entry that this release understands.
//!
//! A payload is a JSON object, and readers skip fields that they do not know, so a later release
//! can add fields and kinds and still share a fleet with this one.

use serde::{Deserialize, Serialize};

use crate::entry::NUMBER_MAX;
use crate::{Digest, EntryId, Name, VesselId, WorkKey};

/// A vessel tells the fleet what it is and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The vessel's name.
    pub name: Name,
    /// What it runs on.
    pub hardware: Hardware,
    /// Its place on the network: the multiaddrs at which its node listens.
    pub addresses: Vec<String>,
}

/// A machine, as far as the fleet is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// The operating system, such as `linux`.
    pub os: String,
    /// The instruction set, such as `aarch64`.
    pub arch: String,
    /// Logical processors.
    pub cpus: u32,
    /// Memory, to the nearest GiB.
    pub memory_gib: u32,
    /// Equal for vessels of one fleet on one machine. See [`Hardware::machine_tag`].
    pub machine: Option<Digest>,
}

impl Hardware {
    /// Stands in for the machine's own id, which never leaves it. Each fleet sees a different tag.
    pub fn machine_tag(fleet: crate::FleetId, machine_id: &str) -> Digest {
        Digest::of("creatura machine", &[&fleet.0, machine_id.as_bytes()])
    }
}

/// "This is mine."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The work.
    pub key: WorkKey,
    /// What the holder means to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Narrows the holder to one session of its cell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// How long the holder may be silent before the claim is open.
    pub lease_ms: u64,
    /// One above every claim on the key that its writer knew.
    pub generation: u64,
    /// How many times its writer knew the key to have been done. A release ends its whole cycle.
    #[serde(default)]
    pub cycle: u64,
}

/// A progress, release or hand-off entry: the holder's word on its claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The work.
    pub key: WorkKey,
    /// The claim. A report counts only if the same cell wrote both.
    pub claim: EntryId,
    /// The holder's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// Progress: the step that was taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Progress: whether the step delivered something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delivered: bool,
    /// Release: what shows that the work is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Hand-off: why the work is given back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Report {
    /// The step, the evidence or the reason.
    pub fn words(&self) -> Option<&str> {
        self.text.as_deref().or(self.evidence.as_deref()).or(self.reason.as_deref())
    }
}

/// "Still alive."
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Heartbeat {
    /// The holder's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// What one cell saw that the others should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub subject: String,
    /// What was seen.
    pub evidence: String,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// A file that is shared. Its name and content are inside the seal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SealedFile {
    /// The BLAKE3 hash of the sealed bytes.
    pub artifact: Digest,
    /// How many there are.
    pub size: u64,
    /// The vessels that can open it.
    pub recipients: Vec<VesselId>,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
}

/// An entry's payload, read according to its kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Payload {
    /// `hello`.
    Hello(Hello),
    /// `claim`.
    Claim(Claim),
    /// `progress`: a step.
    Progress(Report),
    /// `release`: done.
    Release(Report),
    /// `handoff`: given back.
    Handoff(Report),
    /// `heartbeat`.
    Heartbeat(Heartbeat),
    /// `warning`.
    Warning(Warning),
    /// `file`.
    File(SealedFile),
    /// A kind that this release does not know.
    Unknown,
    /// A known kind whose payload this release can't read.
    Unreadable,
}

impl Payload {
    /// Reads `bytes` as an entry of that `kind`.
    pub fn read(kind: &str, bytes: &[u8]) -> Self {
        use serde_json::from_slice;
        let read = match kind {
            "hello" => from_slice(bytes).map(Self::Hello),
            "claim" => from_slice(bytes).map(Self::Claim),
            "progress" => from_slice(bytes).map(Self::Progress),
            "release" => from_slice(bytes).map(Self::Release),
            "handoff" => from_slice(bytes).map(Self::Handoff),
            "heartbeat" => from_slice(bytes).map(Self::Heartbeat),
            "warning" => from_slice(bytes).map(Self::Warning),
            "file" => from_slice(bytes).map(Self::File),
            _ => return Self::Unknown,
        };
        match read {
            Ok(Self::Claim(claim)) if claim.generation.max(claim.cycle) > NUMBER_MAX => {
                Self::Unreadable
            }
            Ok(payload) => payload,
            Err(_) => Self::Unreadable,
        }
    }

    /// The work that it concerns.
    pub fn key(&self) -> Option<&WorkKey> {
        match self {
            Self::Claim(Claim { key, .. })
            | Self::Progress(Report { key, .. })
            | Self::Release(Report { key, .. })
            | Self::Handoff(Report { key, .. }) => Some(key),
            _ => None,
        }
    }
}

/// The session that wrote a payload of any kind, known or not, so that each is a sign of life.
pub(crate) fn session_in(bytes: &[u8]) -> Option<Name> {
    serde_json::from_slice::<Heartbeat>(bytes).ok()?.session
}
