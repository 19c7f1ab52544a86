//! How long a claim has left, on a clock that counts suspend and can't be set.
//!
//! Each sign of life is stamped with this vessel's uptime as it arrives. The holder's own stamp is
//! from before the entry was written, and everyone else's from after, so the holder's lease always
//! ends first.

use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CLOCK_SKEW_MAX, CellKey, Name, Timestamp, Uptime, VesselId};
use serde::{Deserialize, Serialize};

use crate::index::records::{Heard, Records, Stamp, claim_stamp, held_key, sign_stamp};
use crate::index::tables::{Key, Table};
use crate::{Board, Certainty, ClaimRef, ClaimView, Work};

/// A claim that is still asking after this long can be taken over, whatever its lease. Its writer
/// says yes only if a majority has its confirmation by then.
pub const ASKING_TIME_MAX: Duration = Duration::from_secs(20);
/// The longest that a revoked vessel's claims stay.
pub const LINGER_TIME_MAX: Duration = Duration::from_secs(10 * 60);
/// The most that a command gets between `TERM` and `KILL`.
pub const GRACE_MAX: Duration = Duration::from_secs(5);
/// The most that is allowed for `KILL` to work, and for two clocks to drift.
const MARGIN_MAX: Duration = Duration::from_secs(1);

/// Until when, by its own vessel's [`Uptime`], nobody can take a claim over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    /// For silence.
    pub lease_ends: Duration,
    /// For delivering nothing.
    pub stall_ends: Option<Duration>,
}

impl Term {
    /// The earlier of the two.
    pub fn ends(self) -> Duration {
        self.stall_ends.map_or(self.lease_ends, |span| span.min(self.lease_ends))
    }
}

/// How long before the end of a lease or a stall limit of this length a command gets `TERM`, and
/// how long before it `KILL`.
pub fn wind_down(span: Duration) -> [Duration; 2] {
    let margin = MARGIN_MAX.min(span / 8);
    [GRACE_MAX.min(span / 8) + margin, margin]
}

/// How long a claim may deliver nothing. A command is stopped at `stall`, which takes a moment.
pub(crate) fn stall_limit(stall: Duration, is_guarded: bool) -> Duration {
    stall + wind_down(stall)[0] * u32::from(is_guarded)
}

impl Board {
    /// Tells it the uptime, for all that it does until it is told again. One that is never told
    /// counts silence by the time of day. So does one that `is_fresh`, as a runner's is, if that
    /// gives more: it has only just received everything.
    pub fn set_uptime(&mut self, uptime: Uptime, is_fresh: bool) {
        (self.uptime, self.is_fresh) = (Some(uptime), is_fresh);
    }

    /// What it was last told.
    pub fn uptime(&self) -> Duration {
        self.uptime.unwrap_or_default().elapsed
    }

    /// The uptime on a stamp of this start of the machine.
    pub(crate) fn stamped_at(&self, key: &Key) -> Result<Option<Duration>> {
        let then = self.tables.get::<Stamp>(key)?.and_then(|stamp| stamp.uptime);
        Ok(then.zip(self.uptime).filter(|(a, b)| a.boot == b.boot).map(|(it, _)| it.elapsed))
    }

    /// The time of day, as that clock now goes, from which a stamp's age counts.
    fn stamped(&self, key: &Key, now: Timestamp) -> Result<Option<Timestamp>> {
        let Some(stamp) = self.tables.get::<Stamp>(key)? else { return Ok(None) };
        let Some((then, uptime)) = stamp.uptime.zip(self.uptime) else {
            return Ok(Some(stamp.wall));
        };
        let time_of = |then: Uptime| {
            (then.boot == uptime.boot)
                .then(|| now.before(uptime.elapsed.saturating_sub(then.elapsed)))
        };
        if let Some(time) = time_of(then) {
            return Ok(Some(time));
        }
        // The clock may have been set since, but the stamp is surely older than this start.
        let booted = self.tables.get(&Table::Booted.key())?.and_then(time_of);
        Ok(booted.into_iter().chain([stamp.wall.after(CLOCK_SKEW_MAX)]).min())
    }

    /// Notes when this store first saw this start of the machine. The machine's own uptime would
    /// not do: the store may have come from another a moment ago.
    pub fn note_boot(&mut self) -> Result<()> {
        let known = self.tables.get::<Uptime>(&Table::Booted.key())?.map(|known| known.boot);
        let Some(uptime) = self.uptime.filter(|it| Some(it.boot) != known) else { return Ok(()) };
        self.transact(Timestamp::default(), |board| {
            board.tables.put(Table::Booted.key(), &uptime);
            Ok(())
        })
    }

    /// From when the wait for the entry after `heard` counts.
    pub(crate) fn wait_start(&self, key: &Key, heard: Heard, now: Timestamp) -> Result<Timestamp> {
        let stamped = self.uptime.map_or(Ok(None), |_| self.stamped(key, now))?;
        Ok(stamped.map_or(heard.since, |it| if self.is_fresh { it.min(heard.since) } else { it }))
    }

    /// When this vessel heard that `vessel` was revoked, if its claims were then left to stay.
    pub(crate) fn revoked_at(&self, vessel: VesselId, now: Timestamp) -> Result<Option<Timestamp>> {
        self.stamped(&Table::Lingering.at(&vessel.0), now)
    }

    /// The term that this vessel's claim has once a majority holds all that is here now.
    pub fn term(&self, own: &ClaimView) -> Result<Term> {
        let ends = |key: Key, span: Duration| -> Result<_> {
            Ok(self.stamped_at(&key)?.map_or(Duration::ZERO, |at| at + span))
        };
        let stall = own.stall.map(|stall| stall_limit(stall, own.is_guarded));
        Ok(Term {
            lease_ends: ends(sign_stamp(own.holder.cell, own.session.as_ref()), own.lease)?,
            stall_ends: stall.map(|stall| ends(claim_stamp(own.name()), stall)).transpose()?,
        })
    }

    /// The term that a majority last gave a claim with no command. A command's guard keeps its own.
    pub fn granted(&self, claim: ClaimRef) -> Result<Term> {
        let stored = self.tables.get::<(u64, Term)>(&claim.under(Table::Terms.key()))?;
        let boot = self.uptime.map(|uptime| uptime.boot);
        Ok(stored.filter(|stored| Some(stored.0) == boot).map(|it| it.1).unwrap_or_default())
    }

    pub(crate) fn stage_grant(&mut self, own: &ClaimView, term: Term) -> Result<()> {
        if self.answers_for(own)? && term.ends() > self.granted(own.name())?.ends() {
            let boot = self.uptime.unwrap_or_default().boot;
            self.tables.put(own.name().under(Table::Terms.key()), &(boot, term));
        }
        Ok(())
    }

    /// Whether this vessel's claim is told yes only within a term that is kept here.
    pub(crate) fn answers_for(&self, own: &ClaimView) -> Result<bool> {
        let is_exempt = own.is_guarded || own.is_offline || own.certainty != Certainty::Confirmed;
        Ok(!is_exempt && !self.suffices(own.holder.vessel, own.witness)?)
    }

    /// The holder's work whose term is over, so that it must be confirmed again before it is told
    /// yes: among `works` or, with none, all that it has.
    pub fn lapsed(
        &self,
        cell: &CellKey,
        session: Option<&Name>,
        works: Option<&[&Work]>,
        now: Timestamp,
    ) -> Result<Vec<Work>> {
        let mut ids = std::collections::BTreeSet::new();
        for work in works.unwrap_or_default() {
            ids.extend(self.ids(work)?.into_iter().chain([work.global().id()]));
        }
        let lists = ids.iter().map(|id| Table::Active.at(id).and(&cell.id().0));
        let lists = lists.chain(works.is_none().then(|| held_key(cell.vessel, cell.id(), session)));
        let mut lapsed = Vec::new();
        for list in lists {
            for claim in self.claims_under(&list)? {
                if self.granted(claim)?.ends() <= self.uptime()
                    && let Some(own) = self.claim(claim, now)?
                    && own.is_by(cell.id(), session)
                    && self.answers_for(&own)?
                {
                    lapsed.push(own.work);
                }
            }
        }
        Ok(lapsed)
    }
}
