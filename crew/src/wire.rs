//! What is said on a kernel's socket: JSON lines, and one [`Call`] for each connection.

use std::io::{BufReader, ErrorKind};
use std::os::unix::net::UnixStream;

use creatura_actors::{Error, Result, lines};
use creatura_agent::Verdict;
use creatura_agent::models::{Function, Turn};
use creatura_ledger::trust::Signed;
use creatura_ledger::{Digest, Name};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::{Plan, Policy};
use crate::SeatStatus;

const LINE_BYTES_MAX: u64 = 16 << 20;
pub(super) const SOCKET: &str = "crew.sock";

/// A question for a seat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    /// Its id.
    pub id: Name,
    /// The seat.
    pub seat: Name,
    /// The cell that asks.
    pub by: Name,
    /// The words, of up to 64 KiB.
    pub text: String,
    /// Asks of one session are one conversation, which the critic and the grader can read.
    pub session: String,
    /// The only mind that may answer.
    pub mind: Option<String>,
    /// The class of mind to prefer: `fast`, `standard` or `deep`.
    pub class: Option<String>,
}

impl Ask {
    /// In the session `default`.
    pub fn new(seat: Name, by: Name, text: String) -> Self {
        let (id, session) = (crate::text::fresh_id(), "default".into());
        Self { id, seat, by, text, session, mind: None, class: None }
    }
}

/// How an ask ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// The seat answered.
    Replied,
    /// It was stopped.
    Cancelled,
    /// The seat could not or would not answer, and its reply says why.
    #[serde(other)]
    Failed,
}

impl Fate {
    /// Whether this step of a journey is its last.
    pub fn is_named_by(step: &str) -> bool {
        matches!(step, "replied" | "cancelled" | "failed")
    }
}

/// The end of an ask.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// How it ended.
    pub outcome: Fate,
    /// All that the seat said.
    pub reply: String,
}

/// What an asker hears.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Heard {
    /// More of the reply.
    Words(String),
    /// A step of the journey.
    Step(String),
    /// The seat needs a yes.
    Waiting(Pending),
    /// That is all.
    Ended(Ending),
}

/// Something that waits for the person's yes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    /// Its id.
    pub id: Name,
    /// The seat that wants it.
    pub seat: Name,
    /// All that would be done.
    pub what: String,
    /// What that would change.
    pub change: String,
    /// The text of the record that it concerns. That stays on the seat's machine.
    pub text: Option<String>,
    /// The seat's machine.
    pub on: Name,
    /// The ask that wants it, unless it is the crew's own proposal.
    pub ask: Option<Name>,
    /// The cell that asked.
    pub by: Name,
    /// That cell's machine.
    pub machine: Name,
}

/// A row of the roster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    /// What the ledger says of it.
    pub status: SeatStatus,
    /// Its process, if it is alive on this machine.
    pub pid: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Pids,
    Lacks,
    Ask(Ask),
    /// An ask's id, a seat, or with neither, every ask.
    Cancel(Option<String>, Name),
    Pending,
    Settle(String, bool),
    Restart(Name),
    /// The person's own use of a tool.
    Order(String, Value),
    Down,
    /// The desk answers with a nonce, and the body with its [`JoinProof`].
    Knock,
    /// By the body that has this lease, about this ask.
    Serve(Digest, Name, Service),
}

#[derive(Serialize, Deserialize)]
pub(super) struct JoinProof {
    pub(super) plan: Plan,
    pub(super) policy: Policy,
    pub(super) ticket: Option<Digest>,
    pub(super) pid: u32,
    /// Its cell's signature of the nonce and both hashes.
    pub(super) proof: Signed,
}

/// What a body needs of the kernel while it serves an ask.
#[derive(Serialize, Deserialize)]
pub(super) enum Service {
    /// Gives the model's turn. Its words go straight to the asker.
    Think(Vec<Turn>, Vec<Function>),
    /// Gives an [`Effect`].
    Use(String, Value),
    Step(String),
    /// With any last words.
    End(Fate, String),
}

/// What became of a call, and what the model is told of that.
#[derive(Serialize, Deserialize)]
pub(super) struct Effect {
    /// `None` if nothing has looked whether it is true.
    pub(super) verdict: Option<Verdict>,
    pub(super) told: String,
}

impl Effect {
    pub(super) fn unchecked(tool: &str, said: &str) -> Self {
        let told = format!(
            "{tool} is unchecked: nothing has looked whether this is true. It reports: {said}"
        );
        Self { verdict: None, told }
    }

    pub(super) fn unknown(tool: &str, why: &dyn std::fmt::Display) -> Self {
        Self {
            verdict: None,
            told: format!("{tool} is unchecked, and may or may not have worked: {why}"),
        }
    }

    /// It has said that it worked, and what it was to change has been read back.
    pub(super) fn read_back(tool: &str, said: &str, holds: bool) -> Self {
        match holds {
            true => Self { verdict: Some(Verdict::Landed), told: format!("{tool} landed. {said}") },
            false => Self {
                verdict: Some(Verdict::Lied),
                told: format!("{tool} lied: nothing has changed."),
            },
        }
    }
}

/// From the kernel to a seated body.
#[derive(Serialize, Deserialize)]
pub(super) enum ToBody {
    Serve {
        ask: Name,
        text: String,
        /// All that goes before it: the session so far, and what the seat's job needs.
        before: Vec<Turn>,
        functions: Vec<Function>,
    },
    Leave,
}

pub(super) struct Line(BufReader<UnixStream>);

impl Line {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub(super) fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    pub(super) fn send(&self, message: &impl Serialize) -> Result<()> {
        send(self.stream(), message)
    }

    /// Answers a call that can't fail.
    pub(super) fn send_ok(&self, answer: impl Serialize) -> Result<()> {
        self.send(&Ok::<_, Error>(answer))
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        lines::receive(&mut self.0, LINE_BYTES_MAX).map_err(|why| match why.kind() {
            ErrorKind::InvalidData => err!("the crew and this command don't understand each other ({why}); if Creatura was upgraded, restart the crew"),
            _ => gone(),
        })
    }

    /// The kernel's answer to a call.
    pub(super) fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.receive::<Result<T>>()?
    }
}

pub(super) fn send(stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    lines::send(stream, message).map_err(|_| gone())
}

fn gone() -> Error {
    err!("the crew's kernel has stopped, or does not answer; `creatura crew up` starts it")
}

/// What a body signs at the desk.
pub(super) fn knock(nonce: Digest, plan: &Plan, policy: &Policy) -> Digest {
    Digest::of("creatura knock", &[&nonce.0, plan.hash.as_bytes(), policy.hash.as_bytes()])
}
