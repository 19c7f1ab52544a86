//! The board's tables in the ledger's store.

pub(crate) use creatura_ledger::view::{Key, dangling, id_in, place_in, value};

creatura_ledger::declare_tables! {
    /// Those that follow from the entries and articles alone.
    DERIVED {
        /// A `file` entry → its number of arrival.
        Files = b's',
        /// Hash of a key, in whichever repository; an entry → its number of arrival.
        Trails = b'k',
        /// A warning → its number of arrival.
        Warnings = b'x',
        /// Work's id → its highest generation and its last ended claim.
        Keys = b'w',
        /// Claim (work's id, cell id, entry id) → what is known of it.
        Claims = b'c',
        /// Claim that has not ended → the other lists that have it, and whether it reserves paths.
        Active = b'a',
        /// Vessel id, cell id, hash of a session, such a claim → nothing.
        Holders = b'm',
        /// Hash of a repository, the stem of a glob, such a claim → nothing.
        Reserved = b'p',
        /// Likeness of a task's key, such a claim → nothing.
        Alike = b'~',
        /// Time at which a key's last claim ended, work's id → nothing. Files are left out.
        Ends = b'$',
        /// Hash of a repository, hash of a mark of it, vessel id, an entry's place → the mark, if it is a name.
        Marks = b'+',
        /// The same with the hashes changed round → the repository.
        Marked = b'=',
        /// Cell id, entry id of a lost claim that its holder has claimed other work since → nothing.
        Heeded = b'^',
        /// Entry id of the tip of a fork that the owner has dismissed → nothing.
        Dismissed = b'!',
        /// Work's id → the latest article that offers it.
        Offers = b'b',
        /// See [`crate::index::tasks::Part`].
        Tasks = b'q',
        /// Work's id, offer → the article that withdrew it.
        Withdrawn = b'y',
        /// Work's id, offer, the entry of a claim that failed it → nothing.
        Failures = b'z',
        /// Work's id, offer, a cell that declined it → nothing.
        Declines = b'd',
        /// Article id of a witness set in force → the set.
        Witnesses = b'1',
        /// Article id of one that is no longer → nothing.
        Retired = b'2',
        /// Article id of a set that calls the roll, a vessel that has answered → nothing.
        Roll = b'0',
        /// Work's id → the highest generation of any claim that a revocation made void.
        Floors = b'4',
        /// Claim with a command, and whether it is a stop → the entry that says how to end it.
        Intents = b'5',
        /// Claim → why the owner evicted it, and by which article.
        Evictions = b'6',
        /// Entry id of a waiter → its number, its work's id and its paths.
        Waiters = b'7',
        /// Entry id of one that waits no longer → nothing.
        Passed = b'8',
        /// Work's id, cycle, a claim that was held beside another → nothing.
        Overlaps = b'9',
        /// Work's id that has lost entries to a revocation → the work, and how far it has been redone.
        Stale = b'%',
        /// Work's id, cycle, a claim that was taken over and that its holder could yet release → nothing.
        Unanswered = b'-',
        /// Id of an article that is not about one piece of work or one fork → nothing.
        Lasting = b':',
    }
    /// Those that hold when things arrived here, and what only this vessel knows.
    LOCAL {
        /// Cell id, hash of a session → the holder's last entry and when it arrived.
        Heard = b'h',
        /// Cell id, hash of a session, a claim that ended against its will → whether its holder has claimed other work since.
        Losses = b'l',
        /// Claim of this vessel's → the process that keeps it alive.
        Watches = b'W',
        /// Cell id, hash of a session of this vessel's → the time of its last event, and how long it may be idle.
        Busy = b'B',
        /// Day, id of a session's event that has been recorded → nothing.
        Recorded = b'R',
        /// Nothing → the witnesses that this vessel has missed, any store in their place, and since when.
        Missed = b'N',
        /// Cell id, hash of a session → when the holder's last entry arrived.
        SignStamps = b'H',
        /// Claim that is asking or can stall → when it or its last delivery arrived.
        ClaimStamps = b'D',
        /// Vessel id → when its first revocation arrived.
        Lingering = b'L',
        /// Claim that was written here, and is asking → nothing.
        Asked = b'K',
        /// Claim of this vessel's with no command → the term that a majority gave it.
        Terms = b'G',
        /// Nothing → what changes whenever the reserved paths do.
        Edition = b'#',
        /// Vessel id → when its last claim of an offer arrived, and the time at which it last yielded one.
        Takers = b'{',
        /// Nothing → the uptime at which this store first saw this start of the machine.
        Booted = b'@',
    }
}

/// The local tables about claims that a copy of the store must leave to its original.
pub(crate) const UNCOPIED: &[u8] = &[Table::Watches as u8, Table::Asked as u8, Table::Terms as u8];
