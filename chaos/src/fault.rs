//! What can go wrong in a run. `docs/testing.md` says how each is counted.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// A packet is dropped.
    Loss,
    /// A broadcast is dropped before it reaches the link.
    BroadcastLoss,
    /// A packet is late, and so are those behind it.
    Delay,
    /// A packet arrives twice.
    Duplication,
    /// A packet is overtaken.
    Reordering,
    /// Two groups of machines can't hear each other.
    Partition,
    /// One group can't hear the other.
    OneWayPartition,
    /// A machine dies, and starts again from its disk.
    Crash,
    /// The same between a write and its flush, so that the write is lost.
    PowerCut,
    /// A node is stopped as by `down`, and started again.
    Restart,
    /// A node's keeper or network driver panics.
    Panic,
    /// A disk refuses writes.
    FullDisk,
    /// Clocks differ.
    Skew,
    /// A clock is set far off, and later set right.
    ClockJump,
    /// A home is put back to an earlier backup.
    Restore,
    /// The same, and it writes before it has synced.
    Fork,
    /// A hub loses its data.
    HubWipe,
    /// A hub withholds, alters and invents, and signs what it says.
    LyingHub,
    /// The owner changes the witnesses, and is cut off at some step of that.
    WitnessChange,
    /// A machine that is at work is revoked, and does not know.
    Revocation,
    /// A recorded request arrives again, as if from its sender.
    Replay,
    /// A machine is stolen and revoked. The thief backdates, and ignores the revocation.
    Theft,
    /// A machine that nobody endorsed calls on all the others.
    Stranger,
}

/// A broken part that a scenario can put in, to see a check fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Defect {
    /// After a crash, a disk is as it was at the last start.
    ForgetfulDisk,
    /// A store says that a flush has worked when the power has failed.
    HastyStore,
    /// A folder never syncs its files.
    HastyFolder,
    /// A store takes no more writes once its disk has been full.
    SulkingStore,
    /// A clock runs ten times too fast.
    RacingClock,
    /// A store changes the text of warnings.
    RewritingStore,
    /// A store holds an entry that a peer might have written, and did not.
    InventiveStore,
    /// A store keeps a revocation's article, and drops its index.
    LenientStore,
    /// A store never removes a row.
    HoardingStore,
    /// A node has the same random seed at each start.
    StaleSeed,
    /// A driver broadcasts to whoever is connected.
    OpenBroadcast,
    /// A hub says that every ledger equals its own, and is still counted as honest.
    AgreeableHub,
    /// A command's guard pays no heed to its deadline.
    SleepyGuard,
    /// A worker claims a task by its key, whatever its state.
    BlindWorker,
    /// A log keeps what it is told to erase.
    KeepsakeStore,
    /// One machine's driver sends nothing.
    MuteDriver,
    /// A driver sends each broadcast many times.
    EchoingDriver,
    /// A store panics when no fault says so.
    PanickingStore,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
