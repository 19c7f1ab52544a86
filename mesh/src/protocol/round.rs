//! One round of sync with one peer, as the side that asks.
//!
//! 1. **Compare**: descend both frontiers where their digests differ, down to the marks that only
//!    one side has.
//! 2. **Pull** the peer's articles and tips, and this side's gaps, a page at a time.
//! 3. **Push**, in a round that someone is waiting for: offer the reverse, and send what the peer
//!    asks for. In the background each node only pulls, so nothing travels twice.
//! 4. Such a round then compares and pulls once more, unless the ledgers were equal.
//!
//! After one such round, a claim's next can be one **swap** of what each side has gained since. If
//! either side says that this won't do, the round goes on from step 1.
//!
//! A runner only pushes what it has written, and then pulls by [`Following`] its hub, for as long as
//! that will do.
//!
//! When a round ends, this side holds all that the peer held when it began. After one that pushes,
//! the peer has flushed all that this side held, and this side holds all that the peer held *at
//! that point*. So of two nodes that each write and then sync with a third, one sees both writes.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::fleet::Incarnation;
use creatura_ledger::sync::{Batch, Branch, Item, Mark, Outline, Page, Want};
use creatura_ledger::{Ledger, VesselId, store};

use super::following::{Followed, Following};
use super::levelling::{Basis, Levelling};
use super::shared::{Context, Failure, Result};
use crate::wire::{BRANCHES_MAX, OFFERS_MAX, Op, Reply, StoreState, Then, WANTS_MAX};

/// Wanting more entries than this at once is a catch-up, which takes turns between peers.
const BULK_ENTRIES_MIN: u64 = 256;
/// How far the first want on a forked chain reaches back. It doubles with each such want.
const FORK_SPAN_FIRST: u64 = 8;
/// Branches and marks that a peer may describe in one round.
const FINDINGS_MAX: usize = 1 << 21;
/// Pages in a row that may promise more and bring nothing new.
const BARREN_PAGES_MAX: u32 = 32;
/// Pages that a quick peer brings in one turn.
const TURN_PAGES_MAX: u32 = 16;

#[derive(Default)]
pub(super) struct Round {
    levelling: Levelling,
    then: Then,
    compare: Vec<Branch>,
    pull: BTreeSet<Item>,
    offer: BTreeSet<Item>,
    give: Vec<Want>,
    asked: Option<Asked>,
    unmerged: Option<Pulled>,
    /// Pages that were asked for ahead, in this turn.
    ahead: u32,
    /// Whether step 4 is still to come, and whether it has begun.
    look_again: bool,
    last_look: bool,
    /// What either side refused of the other's pages.
    refused: u64,
    fork_span: u64,
    findings: usize,
    barren: u32,
    given: u64,
    /// About how many entries are still to be pulled.
    pub(super) missing: u64,
    /// The store that gave the first reply, unless a later one came from another.
    store: Option<Option<Incarnation>>,
    /// While it goes by a checkpoint; with whether it has begun to.
    following: Option<(Following, bool)>,
}

/// The request in flight.
enum Asked {
    Compare(Vec<Branch>),
    /// With the first item that was wanted.
    Pull(Item),
    /// With this many entries and articles.
    Push(u64, u64),
    Follow,
    Swap,
}

/// A page that has come.
struct Pulled {
    /// The first item that was wanted.
    first: Item,
    batch: Batch,
    promises_more: bool,
    at: Duration,
}

pub(super) enum Step {
    Ask {
        op: Op,
        bulk: bool,
    },
    /// Another peer is bringing a large page, which may be the same one.
    AwaitTurn,
    Done,
}

impl Round {
    pub(super) fn new(then: Then) -> Self {
        Self { then, compare: vec![Branch::ROOT], fork_span: FORK_SPAN_FIRST, ..Self::default() }
    }

    /// One for a runner, which pushes.
    pub(super) fn following(hub: VesselId) -> Self {
        Self { following: Some((Following::new(hub), false)), ..Self::new(Then::AwaitPush) }
    }

    /// One that pushes, and first tries a swap.
    pub(super) fn swapping(basis: Option<Basis>) -> Self {
        Self { levelling: Levelling::from(basis), ..Self::new(Then::AwaitPush) }
    }

    /// What is known of the two ledgers once it has succeeded.
    pub(super) fn outcome(&self, peer: VesselId) -> Option<Basis> {
        self.levelling.outcome(peer).filter(|_| self.pushes() && !self.is_following())
    }

    /// Whether it has taken on trust that the ledgers were level before.
    pub(super) fn has_swapped(&self) -> bool {
        self.levelling.has_swapped()
    }

    /// Whether it has gone by a checkpoint throughout.
    pub(super) fn is_following(&self) -> bool {
        self.following.is_some()
    }

    /// Whether it will end with all that the peer has said it holds so far.
    pub(super) fn is_at_root(&self) -> bool {
        matches!(&self.asked, Some(Asked::Compare(branches)) if branches[..] == [Branch::ROOT])
    }

    pub(super) fn pushes(&self) -> bool {
        self.then == Then::AwaitPush
    }

    /// Notes which store has given a reply.
    pub(super) fn note_store(&mut self, store: Option<StoreState>) {
        self.levelling.note(store, self.is_at_root() || matches!(self.asked, Some(Asked::Swap)));
        let incarnation = store.map(|it| it.incarnation);
        let is_same = self.store.is_none_or(|first| first == incarnation);
        self.store = Some(incarnation.filter(|_| is_same));
    }

    /// The one store that has given every reply. Only that can be counted as a witness.
    pub(super) fn incarnation(&self) -> Option<Incarnation> {
        self.store.flatten()
    }

    /// What to ask next. Its reply must reach [`Round::absorb`] before this is called again.
    pub(super) fn next(&mut self, cx: &mut Context, page_bytes: usize) -> Result<Step> {
        if let Some(op) = self.levelling.swap(cx.ledger)? {
            self.asked = Some(Asked::Swap);
            return Ok(Step::Ask { op, bulk: false });
        }
        if let Some((_, has_begun @ false)) = &mut self.following {
            *has_begun = true;
            match cx.ledger.is_whole()? {
                true => self.following = None,
                false => {
                    (self.compare, self.offer) =
                        (Vec::new(), cx.ledger.own_tips()?.into_iter().collect())
                }
            }
        }
        if !self.compare.is_empty() {
            let asked = self.compare.split_off(self.compare.len().saturating_sub(BRANCHES_MAX));
            let digest = |&branch| Ok((branch, cx.ledger.frontier().digest(branch)?));
            let branches = asked.iter().map(digest).collect::<Result<_>>()?;
            self.asked = Some(Asked::Compare(asked));
            return Ok(Step::Ask { op: Op::Compare { branches, then: self.then }, bulk: false });
        }
        while !self.pull.is_empty() {
            let items = take(&mut self.pull);
            let wants = cx.ledger.wants(&items)?;
            if wants.is_empty() {
                continue;
            }
            let count = total(&wants);
            self.missing = count.saturating_add(self.pull.len() as u64);
            let bulk = count > BULK_ENTRIES_MIN;
            if bulk && cx.shared.bulk.is_some() {
                self.pull.extend(items);
                return Ok(Step::AwaitTurn);
            }
            return Ok(Step::Ask { op: self.pull_op(wants, page_bytes), bulk });
        }
        self.missing = 0;
        if self.offer.is_empty() && self.give.is_empty() {
            match self.following.as_mut().map(|it| it.0.next(cx, page_bytes)).transpose()? {
                Some(Followed::Ask(op)) => {
                    self.asked = Some(Asked::Follow);
                    return Ok(Step::Ask { op, bulk: false });
                }
                Some(Followed::InVain) => {
                    self.stop_following();
                    return self.next(cx, page_bytes);
                }
                _ => {}
            }
            if std::mem::take(&mut self.look_again) {
                (self.last_look, self.compare) = (true, vec![Branch::ROOT]);
                return self.next(cx, page_bytes);
            }
            return match self.refused {
                _ if self.findings > FINDINGS_MAX => Err(Failure::Stalled),
                0 => Ok(Step::Done),
                refused => Err(Failure::Partial(refused)),
            };
        }
        let Page { batch, more } = cx.ledger.serve(&std::mem::take(&mut self.give), page_bytes)?;
        let (entries, articles) = (batch.entries.len() as u64, batch.articles.len() as u64);
        self.asked = Some(Asked::Push(entries, articles));
        self.given += entries.max(articles);
        // A peer that claims to take everything and asks for it again would never be done.
        if self.given > 4 * (cx.ledger.entry_count() + cx.ledger.frontier().mark_count()?) {
            return Err(Failure::Stalled);
        }
        self.offer.extend(more);
        Ok(Step::Ask { op: Op::Push(Page { batch, more: take(&mut self.offer) }), bulk: false })
    }

    /// In a catch-up, what to ask before the page that has just come is merged, so that the peer
    /// packs and sends the next one meanwhile.
    pub(super) fn next_ahead(&mut self, ledger: &Ledger, page_bytes: usize) -> Result<Option<Op>> {
        let pages = std::mem::take(&mut self.ahead) + 1;
        if self.unmerged.is_none() || self.barren > 0 || pages >= TURN_PAGES_MAX {
            return Ok(None);
        }
        let wants = ledger.wants(&Vec::from_iter(self.pull.iter().take(OFFERS_MAX).copied()))?;
        let count = total(&wants);
        if count <= BULK_ENTRIES_MIN {
            return Ok(None);
        }
        // The rest stay, since that page may yet show a revoked vessel's entry to be trusted.
        wants.iter().for_each(|want| _ = self.pull.remove(&want.item));
        (self.ahead, self.missing) = (pages, count.saturating_add(self.pull.len() as u64));
        Ok(Some(self.pull_op(wants, page_bytes)))
    }

    /// When the page that waits is due: just after the next request has left.
    pub(super) fn merge_at(&self) -> Option<Duration> {
        self.unmerged.as_ref().map(|page| page.at + Duration::from_nanos(1))
    }

    /// Merges the page that waits, if any. That must come before the next step or reply.
    pub(super) fn merge(&mut self, cx: &mut Context) -> Result<()> {
        let Some(page) = self.unmerged.take() else { return Ok(()) };
        let merged = cx.merge(page.batch)?;
        cx.shared.totals.received += merged.entries;
        self.refused += merged.refused.total();
        // A revocation's proofs are progress too. Entries that are only set aside are not.
        let proofs = if cx.ledger.holds(page.first)? { merged.void } else { 0 };
        self.count_progress(merged.entries + merged.articles + proofs, page.promises_more)
    }

    /// A page that it brings is left for [`Round::merge`].
    pub(super) fn absorb(&mut self, cx: &mut Context, reply: Reply) -> Result<()> {
        self.merge(cx)?;
        match (self.asked.take().ok_or(Failure::Nonsense)?, reply) {
            (Asked::Compare(branches), Reply::Compared(outlines))
                if outlines.len() == branches.len() =>
            {
                for (branch, outline) in branches.into_iter().zip(outlines) {
                    outline.map_or(Ok(()), |outline| self.compare(cx.ledger, branch, outline))?;
                }
                // A thief may have flooded the peer, which must still hear of its revocation.
                if self.findings > FINDINGS_MAX {
                    (self.compare, self.pull, self.look_again) = Default::default();
                    let revocations = cx.ledger.revocations()?.into_iter().map(Item::Article);
                    self.offer = revocations.filter(|_| self.pushes()).collect();
                }
                Ok(())
            }
            (Asked::Pull(first), Reply::Pulled(Page { batch, more }))
                if more.len() <= WANTS_MAX =>
            {
                // The peer holds these, so they need no offer. Usually one is this side's old tip.
                more.iter().for_each(|item| _ = self.offer.remove(item));
                self.pull.extend(&more);
                let promises_more = !more.is_empty();
                self.unmerged = Some(Pulled { first, batch, promises_more, at: cx.now.steady });
                Ok(())
            }
            (
                Asked::Push(entries_max, articles_max),
                Reply::Pushed { entries, articles, refused, mut wants },
            ) if wants.len() <= WANTS_MAX => {
                let (entries, articles) = (entries.min(entries_max), articles.min(articles_max));
                cx.shared.totals.sent += entries;
                self.refused += refused.min(entries_max + articles_max);
                self.widen_forks(&mut wants);
                self.give = wants;
                self.count_progress(entries + articles, !self.give.is_empty())
            }
            (Asked::Swap, Reply::Swapped(gains)) => {
                if self.levelling.absorb(cx, gains)? {
                    self.compare.clear();
                }
                Ok(())
            }
            (Asked::Follow, reply) if let Some((following, _)) = &mut self.following => {
                if !following.absorb(cx, reply)? {
                    self.stop_following();
                }
                Ok(())
            }
            _ => Err(Failure::Nonsense),
        }
    }

    fn stop_following(&mut self) {
        (self.following, self.compare) = (None, vec![Branch::ROOT]);
    }

    fn pull_op(&mut self, mut wants: Vec<Want>, page_bytes: usize) -> Op {
        self.widen_forks(&mut wants);
        self.asked = Some(Asked::Pull(wants[0].item));
        Op::Pull { wants, bytes_max: page_bytes as u32 }
    }

    fn count_progress(&mut self, gained: u64, goes_on: bool) -> Result<()> {
        self.barren = if gained > 0 { 0 } else { self.barren + u32::from(goes_on) };
        let endless = self.barren > BARREN_PAGES_MAX || self.pull.len() > FINDINGS_MAX;
        if endless { Err(Failure::Stalled) } else { Ok(()) }
    }

    fn compare(&mut self, ledger: &Ledger, branch: Branch, theirs: Outline) -> Result<()> {
        let offers = self.pushes() && !self.last_look;
        self.look_again = offers;
        let frontier = ledger.frontier();
        match theirs {
            Outline::Children(digests) => {
                self.findings += digests.len();
                for (child, theirs) in branch.children().zip(*digests) {
                    self.compare.extend((frontier.digest(child)? != theirs).then_some(child));
                }
            }
            Outline::Marks(marks) => {
                self.findings += marks.len();
                let theirs = BTreeSet::from_iter(marks);
                let mine = frontier.marks(branch).collect::<store::Result<BTreeSet<_>>>()?;
                for &mark in mine.symmetric_difference(&theirs) {
                    let is_mine = mine.contains(&mark);
                    // A tip or an article is held by the side that has the mark. A gap may be
                    // held by the other.
                    let (item, held_here) = match mark {
                        Mark::Article(id) => (Item::Article(id), is_mine),
                        Mark::Tip(place) => (Item::Entry(place), is_mine),
                        Mark::Gap(place) => (Item::Entry(place), !is_mine),
                    };
                    if !held_here {
                        self.pull.insert(item);
                    } else if offers && ledger.holds(item)? {
                        self.offer.insert(item);
                    }
                }
            }
        }
        Ok(())
    }

    /// Doubling finds where two branches part, and fetches at most as much again as was missing.
    fn widen_forks(&mut self, wants: &mut [Want]) {
        if wants.iter().any(|want| want.forked) {
            let forked = wants.iter_mut().filter(|want| want.forked);
            forked.for_each(|want| want.count = self.fork_span);
            self.fork_span = self.fork_span.saturating_mul(2);
        }
    }
}

/// As many items as one frame may carry, articles first.
fn take(items: &mut BTreeSet<Item>) -> Vec<Item> {
    std::iter::from_fn(|| items.pop_first()).take(OFFERS_MAX).collect()
}

pub(super) fn total(wants: &[Want]) -> u64 {
    wants.iter().fold(0, |sum, want| sum.saturating_add(want.count))
}

#[cfg(test)]
#[test]
fn a_peer_whose_last_page_brought_nothing_is_not_asked_ahead() {
    use creatura_ledger::{CellId, EntryId, OwnerKey, Place, store::MemoryDisk};
    let ledger = Ledger::open(MemoryDisk::default().open(), OwnerKey::from([1; 32]).id()).unwrap();
    let first = Item::Entry(Place { cell: CellId([1; 32]), seq: 9999, id: EntryId([1; 32]) });
    let asks_ahead = |gained| {
        let (mut round, batch) = (Round::new(Then::AwaitPush), Batch::default());
        round.count_progress(gained, true).unwrap();
        round.pull.insert(first);
        round.unmerged = Some(Pulled { first, batch, promises_more: true, at: Duration::ZERO });
        round.next_ahead(&ledger, 1 << 16).unwrap().is_some()
    };
    assert_eq!([1, 0].map(asks_ahead), [true, false]);
}
