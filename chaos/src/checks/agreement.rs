//! Whether the honest machines show their users the same, read afresh from what each has flushed.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use creatura_actors::node::open_board;
use creatura_board::tasks::{Task, TaskQuery, TaskState};
use creatura_board::{Board, BoardRow, Certainty, ClaimState, ClaimView};
use creatura_ledger::fleet::{Fork, Keyed};
use creatura_ledger::store::{MemoryDisk, Result, StoreError};
use creatura_ledger::{Digest, Filter, Identity, Line, Timestamp, Uptime};

use super::{Check, Record, Verdict, Violation};

/// Boards are compared at times when every claim is live and when every one is open, since only
/// then does it not matter when each machine heard each holder.
const TIMES: [Timestamp; 2] =
    [Timestamp::from_millis(0), Timestamp::from_millis(4_000_000_000_000)];

/// One honest machine.
pub(crate) struct Replica<'a> {
    pub(crate) machine: usize,
    pub(crate) disk: &'a MemoryDisk,
    pub(crate) clock: Timestamp,
    pub(crate) uptime: Uptime,
    /// A hub has none.
    pub(crate) me: Option<&'a Identity>,
}

impl From<StoreError> for Violation {
    fn from(error: StoreError) -> Self {
        Self { check: Check::Durability, what: format!("a ledger can't be read: {error}") }
    }
}

#[derive(PartialEq)]
struct View {
    lines: Vec<Line>,
    forks: Vec<Fork>,
    boards: Vec<BoardRow>,
    tasks: Vec<Task>,
}

impl Record {
    pub(super) fn open(&self, replica: &Replica<'_>) -> Result<Board> {
        self.open_disk(replica, &replica.disk.backup())
    }

    fn open_disk(&self, replica: &Replica<'_>, disk: &MemoryDisk) -> Result<Board> {
        match replica.me {
            Some(me) => open_board(disk.try_open()?, me, [0; 32]),
            None => Board::open(disk.try_open()?, self.owner),
        }
    }

    pub(crate) fn listed(&self, replica: &Replica<'_>) -> Result<BTreeSet<Digest>> {
        Ok(lines(&self.open(replica)?)?.iter().map(|line| Digest(line.order.place.id.0)).collect())
    }

    /// Fails for as long as there is something left to sync or to settle.
    pub(crate) fn check_settled(&self, replicas: &[Replica<'_>]) -> Verdict {
        let (mut first, mut ledgers) = (None, Vec::new());
        for replica in replicas {
            let mut ledger = self.open(replica)?;
            ledger.set_uptime(replica.uptime, false);
            let (digest, count) = (ledger.digest()?, ledger.entry_count());
            let (machine, expected, held) = *first.get_or_insert((replica.machine, digest, count));
            if digest != expected {
                let (one, other) = (&self.names[machine], &self.names[replica.machine]);
                return Check::Agreement.fails(format!(
                    "the ledgers of {one} and {other} differ, with {held} and {count} entries"
                ));
            }
            if ledger.is_resettling()? {
                let who = &self.names[replica.machine];
                return Check::Agreement.fails(format!("{who} is still carrying out a revocation"));
            }
            if replica.me.is_some() && ledger.keyed()? != Keyed::Soundly {
                let who = &self.names[replica.machine];
                return Check::Agreement
                    .fails(format!("{who} still lacks a key that no revoked vessel has"));
            }
            ledgers.push(ledger);
        }
        let (mut machines, has_peers) = (replicas.iter().zip(&ledgers), replicas.len() > 1);
        machines.try_for_each(|(replica, ledger)| self.check_own_claims(replica, ledger, has_peers))
    }

    /// Each vessel must have yielded its live claims that lose, and confirmed those that win.
    fn check_own_claims(&self, replica: &Replica<'_>, ledger: &Board, has_peers: bool) -> Verdict {
        let is_own = |it: &&ClaimView| self.machine_of(it.holder.vessel) == Some(replica.machine);
        let fails = |claim: &ClaimView, undone: &str| {
            let (who, id) = (&self.names[replica.machine], claim.claim.place.id.short());
            Check::Agreement
                .fails(format!("{who} has not {undone} its claim {id} of {}", claim.work.key))
        };
        for BoardRow { standing, rivals, .. } in board(ledger, replica.clock)? {
            let live = Vec::from_iter(rivals.iter().filter(|it| it.state == ClaimState::Held));
            match live.iter().copied().find(is_own) {
                _ if standing.state != ClaimState::Held => {}
                Some(own) if standing.certainty > Certainty::Asking => {
                    return fails(own, "yielded");
                }
                _ if standing.certainty == Certainty::Confirmed || !live.is_empty() => {}
                _ if has_peers && is_own(&&standing) => return fails(&standing, "confirmed"),
                _ => {}
            }
        }
        Ok(())
    }

    /// When a revoked vessel's claims end is each machine's own affair, so here they have.
    fn view(&self, replica: &Replica<'_>) -> Result<View> {
        let mut ledger = self.open(replica)?;
        ledger.end_lingering(TIMES[1])?;
        ledger.assert_invariants()?;
        let (mut boards, mut tasks) = (Vec::new(), Vec::new());
        for now in TIMES {
            boards.extend(board(&ledger, now)?);
            let all = TaskQuery { states: TaskState::ALL.into(), ..TaskQuery::default() };
            tasks.extend(pages(|after| {
                ledger.tasks(&all, after, now).map(|page| (page.tasks, page.next))
            })?);
        }
        let rows = boards.iter_mut().flat_map(|row| {
            [&mut row.standing].into_iter().chain(&mut row.rivals).chain(&mut row.displaced)
        });
        for claim in rows.chain(tasks.iter_mut().flat_map(|task| &mut task.claim)) {
            (claim.heard, claim.delivered, claim.opens) = Default::default();
        }
        Ok(View { lines: lines(&ledger)?, forks: ledger.forks()?, boards, tasks })
    }

    /// With equal digests, all that is derived must be equal too.
    pub(crate) fn check_identical(&self, replicas: &[Replica<'_>]) -> Verdict {
        let Some((first, others)) = replicas.split_first() else { return Ok(()) };
        let expected = self.view(first)?;
        for other in others {
            let view = self.view(other)?;
            let part = match () {
                () if view == expected => continue,
                // A hub reads no payload.
                () if other.me.is_none()
                    && view.forks == expected.forks
                    && view
                        .lines
                        .iter()
                        .map(|it| it.order)
                        .eq(expected.lines.iter().map(|it| it.order)) =>
                {
                    continue;
                }
                () if view.lines != expected.lines => "entries",
                () if view.forks != expected.forks => "forks",
                () if view.boards != expected.boards => "boards",
                () => "tasks",
            };
            let (one, other) = (&self.names[first.machine], &self.names[other.machine]);
            return Check::Agreement
                .fails(format!("{one} and {other} have one digest, and show different {part}"));
        }
        replicas
            .iter()
            .filter(|it| it.me.is_some())
            .try_for_each(|replica| self.check_replay(replica))
    }

    /// A vessel's index must be just what its log gives, if that is read again from the start.
    fn check_replay(&self, replica: &Replica<'_>) -> Verdict {
        let rows = |ledger: Board| {
            ledger.tables.rows((Excluded(vec![1]), Unbounded)).collect::<Result<BTreeSet<_>>>()
        };
        let replayed = self.open_disk(replica, &MemoryDisk::with_log(replica.disk.log(0)))?;
        let [kept, replayed] = [rows(self.open(replica)?)?, rows(replayed)?];
        let Some((key, _)) = kept.symmetric_difference(&replayed).next() else { return Ok(()) };
        let (who, table) = (&self.names[replica.machine], char::from(key[0]));
        Check::Durability.fails(format!("the table {table} of {who} is not what its log gives"))
    }
}

fn lines(ledger: &Board) -> Result<Vec<Line>> {
    pages(|after| ledger.lines(&Filter::default(), after).map(|lines| (lines.lines, lines.next)))
}

fn board(ledger: &Board, now: Timestamp) -> Result<Vec<BoardRow>> {
    pages(|after| ledger.page(true, after, now).map(|page| (page.rows, page.next)))
}

fn pages<T, C>(page: impl Fn(Option<C>) -> Result<(Vec<T>, Option<C>)>) -> Result<Vec<T>> {
    let (mut all, mut next) = page(None)?;
    while next.is_some() {
        let (more, after) = page(next)?;
        all.extend(more);
        next = after;
    }
    Ok(all)
}
