//! What a world and a truck say to each other: JSON lines over TCP. No entry of a truck passes here.

use std::io::ErrorKind::{ConnectionReset, Interrupted, TimedOut, WouldBlock};
use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use creatura_agent::Halt;
use creatura_ledger::trust::Contact;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{Move, Place};
use crate::convoy::replay::Roster;
use crate::convoy::run::{Settled, Told, Turn, Written};
use crate::convoy::world::Felt;

/// Raised when either side could misread the other.
pub(super) const VERSION: u32 = 1;
const LINE_BYTES_MAX: usize = 64 << 10;
/// How often a wait looks at the halt.
pub(super) const POLL: Duration = Duration::from_millis(20);
const WRITE_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FromTruck {
    /// `truck` is the one that it wants to be, if it minds.
    Hello {
        version: u32,
        truck: Option<usize>,
        #[serde(default)]
        secret: Option<String>,
    },
    /// Its node listens at these addresses.
    Ready {
        roster: Box<Roster>,
        addresses: Vec<String>,
    },
    Move {
        #[serde(rename = "it")]
        step: Move,
        target: Option<Place>,
    },
    Told(Told),
    Settled(Settled),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FromWorld {
    /// `contacts` are the trucks that came before it.
    Welcome {
        truck: usize,
        arm: String,
        seed: u32,
        contacts: Vec<Contact>,
        hub: Option<Contact>,
    },
    Refused(String),
    Turn(Turn),
    Felt(Felt),
    Settle(Written),
    /// The outcome, in sentences.
    Over(Vec<String>),
}

pub(super) struct Wire {
    stream: BufReader<TcpStream>,
    halt: Halt,
}

pub(super) fn gone(why: impl ToString) -> ConvoyError {
    ConvoyError::Gone(why.to_string())
}

pub(super) fn out_of_turn() -> ConvoyError {
    gone("it does not keep to the convoy's protocol")
}

impl Wire {
    pub(super) fn new(stream: TcpStream, halt: &Halt) -> Result<Self> {
        // On macOS, a connection is as non-blocking as the listener that took it.
        let set = stream.set_nonblocking(false).and(stream.set_nodelay(true));
        let set = set.and(stream.set_read_timeout(Some(POLL)));
        set.and(stream.set_write_timeout(Some(WRITE_TIME_MAX))).map_err(gone)?;
        Ok(Self { stream: BufReader::new(stream), halt: halt.clone() })
    }

    pub(super) fn send(&self, message: &impl Serialize) -> Result<()> {
        creatura_actors::lines::send(self.stream.get_ref(), message)
            .map_err(|_| gone("its process has ended"))
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.stream
            .fill_buf()
            .map_or_else(|error| error.kind() == ConnectionReset, <[u8]>::is_empty)
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self, patience: Duration) -> Result<T> {
        let (start, mut line) = (Instant::now(), Vec::new());
        while !line.ends_with(b"\n") {
            if self.halt.is_pulled() {
                return Err(ConvoyError::Halted);
            }
            if line.len() >= LINE_BYTES_MAX {
                return Err(gone(format!("it sent a line of over {LINE_BYTES_MAX} bytes")));
            }
            if start.elapsed() >= patience {
                return Err(gone(format!("it was silent for {} s", patience.as_secs_f32())));
            }
            // One read at a time, so that a trickle of bytes can't outlast the patience.
            match self.stream.fill_buf().map(<[u8]>::len) {
                Ok(ready @ 1..) => {
                    _ = (&mut self.stream).take(ready as u64).read_until(b'\n', &mut line)
                }
                Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
                _ => return Err(gone("its process has ended")),
            }
        }
        serde_json::from_slice(&line).map_err(|_| out_of_turn())
    }
}
