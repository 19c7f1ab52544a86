//! How a truck's entries reach the others. The truck is the same on each mesh.

mod nodes;
mod radio;

use creatura_ledger::Digest;
use creatura_ledger::sync::Batch;

pub(super) use self::nodes::NodeLink;
pub use self::nodes::{Nodes, TICK_TIME};
use super::error::Result;
use super::map::RIGS;
use super::replay::Event;
use super::run::Written;

/// The events of a turn, for the replay.
type Story = Vec<Event>;

/// What one truck writes in one go.
pub(super) struct Message {
    pub(super) batch: Batch,
    /// The kind of its first entry.
    pub(super) kind: &'static str,
}

/// One truck's end of a mesh. Each call adds to the story what became of messages.
pub(super) trait Antenna {
    fn send(&mut self, tick: u32, message: Message, story: &mut Story) -> Result<()>;

    /// What has arrived of the entries that are stamped before `tick`.
    fn receive(&mut self, tick: u32, written: Written, story: &mut Story) -> Result<Vec<Batch>>;

    /// Entries from outside the convoy, for a node to judge for itself.
    fn overhear(&mut self, _batch: &Batch) -> Result<()> {
        Ok(())
    }

    /// All that is still missing, with nothing lost; and its node's digest, if it has a node.
    fn settle(&mut self, written: Written) -> Result<(Vec<Batch>, Option<Digest>)>;

    /// Copies that were sent, and lost.
    fn traffic(&self) -> (u64, u64);
}

/// One copy of an entry, if its kind is told of. `lateness` is in ticks, and `None` if it was lost.
fn copy_event(kind: &str, [from, to]: [usize; 2], lateness: Option<u32>) -> Option<Event> {
    let noun = match kind {
        "claim" | "release" => kind,
        "handoff" => "hand-off",
        _ => return None,
    };
    let [from_name, to] = [from, to].map(|it| RIGS[it].name);
    let (kind, how) = match lateness {
        None => ("lost", ", but it is lost".to_owned()),
        Some(0) => ("message", String::new()),
        Some(1) => ("delayed", ", a tick late".to_owned()),
        Some(ticks) => ("delayed", format!(", {ticks} ticks late")),
    };
    Some(Event::of(from, kind, &format!("sends its {noun} to {to}{how}")).between(from_name, to))
}
