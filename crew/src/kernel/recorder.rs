//! The actor that writes the kernel's entries, in the order in which it is given them. So a change
//! and its entry can be put in order under a lock, and the lock is not held while the node answers.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use creatura_actors::{ActorResult, Client, Result};
use creatura_ledger::Name;
use ractor::{Actor, ActorRef};

use crate::entries::CrewEntry;

pub(super) struct Recorder(pub(super) Client);

pub(super) struct Record(Name, CrewEntry, Sender<Result<()>>);

/// An entry on its way to the ledger.
#[must_use]
pub(super) struct Receipt(Receiver<Result<()>>);

impl Receipt {
    pub(super) fn new(recorder: &ActorRef<Record>, cell: &Name, entry: CrewEntry) -> Self {
        let (written, receipt) = mpsc::channel();
        _ = recorder.cast(Record(cell.clone(), entry, written));
        Self(receipt)
    }

    /// If the node has not answered by then, the entry is written when it does.
    pub(super) fn wait_until(self, deadline: Instant) -> Result<()> {
        self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or(Ok(()))
    }

    pub(super) fn wait(self) -> Result<()> {
        self.0.recv().map_err(|_| err!("the crew is stopping"))?
    }
}

impl Actor for Recorder {
    type Msg = Record;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Record>, (): ()) -> ActorResult {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Record>, record: Record, (): &mut ()) -> ActorResult {
        let Record(cell, entry, written) = record;
        _ = written.send(entry.write(&self.0, cell).await);
        Ok(())
    }
}
