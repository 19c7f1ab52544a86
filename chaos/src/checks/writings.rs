//! Who wrote what, what was acknowledged, and what a revocation voids.
//!
//! A thing is written where it is first flushed. So whatever first reaches any disk but its
//! author's, or reaches the wire before any disk, is not its author's word.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_board::Payload;
use creatura_ledger::store::{self, HEADING_BYTES, MemoryDisk};
use creatura_ledger::sync::{Batch, RawEntry};
use creatura_ledger::trust::{Contact, Purpose, Signed};
use creatura_ledger::{Blob, CellId, Digest, EntryId, Place, Timestamp, VesselId, codec};
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha12Rng;

use super::{Check, Record, Replica, Verdict};
use crate::Measure;
use crate::wire::EntryHead;

/// The ids of entries and articles.
type Ids = BTreeSet<Digest>;
/// A revoked node, and the tips of its chains that are kept.
type Revocation = (VesselId, Vec<Place>);

#[derive(Default)]
pub(super) struct Writings {
    /// Entries and articles, by id.
    written: BTreeMap<Digest, Writing>,
    entries: Vec<(Place, RawEntry)>,
    places: BTreeSet<(CellId, u64)>,
    cells: BTreeMap<CellId, VesselId>,
    /// What was on the wire before it was on any disk.
    invented: BTreeSet<Vec<u8>>,
    /// What was acknowledged, or flushed by its honest author.
    owed: Ids,
    destroyed: Ids,
    /// By article: the vessel or the hub that it lets in.
    pub(super) admitted: BTreeMap<Digest, VesselId>,
    /// By machine and revoked node: since when that is on its disk.
    pub(super) known: BTreeMap<(usize, VesselId), Duration>,
}

struct Writing {
    /// As it is stored.
    kept: Kept,
    author: VesselId,
    what: String,
    previous: Option<Digest>,
    revokes: Option<Revocation>,
    /// By machine: when it first flushed this.
    arrivals: BTreeMap<usize, Duration>,
}

impl Record {
    /// A machine has flushed these in one write.
    pub(crate) fn flushed(
        &mut self,
        me: usize,
        is_honest: bool,
        all: Vec<Kept>,
        now: Duration,
    ) -> Verdict {
        all.into_iter().try_for_each(|kept| self.take_in(me, is_honest, kept, now))?;
        self.check_holders()
    }

    fn take_in(&mut self, me: usize, honest: bool, kept: Kept, now: Duration) -> Verdict {
        let fleet = self.owner.fleet();
        let (signed, payload) = kept.clone();
        let cell = signed.peek::<(VesselId, [u8; 32], String)>(Purpose::Cell, fleet);
        if let Ok((vessel, key, name)) = cell {
            let id = Digest::of("creatura cell", &[&vessel.0, &key, name.as_bytes()]);
            self.writings.cells.insert(CellId(id.0), vessel);
            return Ok(());
        }
        let id = signed.hash();
        if !self.writings.written.contains_key(&id) {
            let is_invented = self.writings.invented.contains(&*signed.0);
            payload.iter().filter(|_| honest).try_for_each(|it| self.check_key(me, id, it))?;
            let writing = match payload {
                Some(payload) => self.read_entry(me, RawEntry { header: signed, payload }, now),
                None => self.read_article(&signed),
            };
            let is_its_own = |writing: &Writing| self.machine_of(writing.author) == Some(me);
            let Some(writing) = writing.filter(|writing| is_its_own(writing) && !is_invented)
            else {
                let who = &self.names[me];
                return Check::Authorship
                    .fails(format!("{who} keeps {}, which its author never wrote", id.short()));
            };
            self.writings.written.insert(id, writing);
            self.writings.owed.extend(honest.then_some(id));
        }
        let Some(writing) = self.writings.written.get_mut(&id) else { return Ok(()) };
        writing.arrivals.entry(me).or_insert(now);
        let is_erased = writing.kept.0 == kept.0 && self.privacy.is_redacted(id);
        if honest && writing.kept != kept && !is_erased {
            return Check::Authorship
                .fails(format!("{} keeps a changed copy of {}", self.names[me], writing.what));
        }
        if let Some((node, _)) = writing.revokes {
            self.writings.known.entry((me, node)).or_insert(now);
        }
        Ok(())
    }

    fn read_entry(&mut self, me: usize, entry: RawEntry, now: Duration) -> Option<Writing> {
        let (cell, seq, previous, _, kind, _): EntryHead =
            entry.header.peek(Purpose::Entry, self.owner.fleet()).ok()?;
        let (id, author) = (EntryId(entry.header.hash().0), *self.writings.cells.get(&cell)?);
        let payload = Payload::read(&kind, &entry.read(&self.privacy.owner)?);
        self.news.extend(super::holders::describe(id, &payload));
        self.holders.note(me, id, payload, now);
        self.writings.places.insert((cell, seq));
        let kept = (entry.header.clone(), Some(entry.payload.clone()));
        self.writings.entries.push((Place { cell, seq, id }, entry));
        let what = format!("the {kind} {} by {}", id.short(), self.names[me]);
        let previous = previous.map(|id| Digest(id.0));
        let (revokes, arrivals) = Default::default();
        Some(Writing { kept, author, what, previous, revokes, arrivals })
    }

    /// Only the first machine has the owner's key.
    fn read_article(&mut self, article: &Signed) -> Option<Writing> {
        let (kind, content): (String, Blob) =
            article.peek(Purpose::Article, self.owner.fleet()).ok()?;
        let mut revokes = None;
        match kind.as_str() {
            "endorsement" => {
                _ = self.writings.admitted.insert(article.hash(), VesselId(*content.first_chunk()?))
            }
            "hub" => {
                let (hub, _): (Contact, Timestamp) = codec::decode(&content)?;
                self.writings.admitted.insert(article.hash(), hub.vessel);
            }
            "revocation" => {
                let (node, _, _, _, tips): (_, Digest, Timestamp, String, _) =
                    codec::decode(&content)?;
                revokes = Some((node, tips));
            }
            "key" => self.note_key(codec::decode(&content)?),
            "redaction" => self.note_redaction(article.hash(), codec::decode(&content)?),
            "witnesses" => self.note_set(codec::decode(&content)?),
            _ => {}
        }
        let (author, _) = self.machines.iter().find(|(_, index)| **index == 0)?;
        let what = format!("the owner's {kind} {}", article.hash().short());
        let (kept, (previous, arrivals)) = ((article.clone(), None), Default::default());
        Some(Writing { kept, author: *author, what, previous, revokes, arrivals })
    }

    pub(super) fn check_cargo(&mut self, me: usize, is_honest: bool, batch: &Batch) -> Verdict {
        let signed = batch.entries.iter().map(|raw| &raw.header).chain(&batch.articles);
        for signed in signed.filter(|signed| !self.writings.written.contains_key(&signed.hash())) {
            if is_honest {
                let (who, id) = (&self.names[me], signed.hash().short());
                return Check::Authorship
                    .fails(format!("{who} sends {id}, which nobody has flushed"));
            }
            self.writings.invented.insert(signed.0.to_vec());
        }
        Ok(())
    }

    /// A caller has been told that this entry or article is written.
    pub(crate) fn acknowledge(&mut self, id: Digest) {
        self.writings.owed.insert(id);
    }

    /// A machine's disk was wiped, restored or stolen, and what only `old` held is gone with it.
    /// `left` are the honest disks from now on, among them its `new` one. True if that lacks anything.
    pub(crate) fn destroy<'a>(
        &mut self,
        me: usize,
        (old, new): (&MemoryDisk, &MemoryDisk),
        left: impl Iterator<Item = &'a MemoryDisk>,
    ) -> bool {
        let left = BTreeSet::from_iter(left.flat_map(ids_on));
        self.writings.destroyed.extend(ids_on(old).difference(&left));
        let kept = ids_on(new);
        let has_lost = !ids_on(old).is_subset(&kept);
        let is_alone = self.machines.iter().any(|(id, at)| *at == me && self.is_alone(*id, &kept));
        if has_lost && is_alone {
            self.commands.forget_leases(me);
            for id in ids_on(old).difference(&kept).map(|id| EntryId(id.0)) {
                self.commands.forgotten.extend(self.holders.forget(id));
                if let Some(key) = self.holders.finished_by(id) {
                    self.commands.finished.remove(key);
                }
            }
        }
        let revoked = BTreeSet::from_iter(self.revocations(&kept).map(|(node, _)| *node));
        self.writings.known.retain(|(machine, node), _| *machine != me || revoked.contains(node));
        has_lost
    }

    /// Whether a machine's disk holds a revocation of `node`, or of anyone.
    pub(crate) fn knows_revoked(&self, me: usize, node: Option<VesselId>) -> bool {
        self.writings.known.keys().any(|it| it.0 == me && node.is_none_or(|node| node == it.1))
    }

    /// All that has been written so far.
    pub(crate) fn written(&self) -> Ids {
        self.writings.written.keys().copied().collect()
    }

    /// Whether, by a disk that has `held` these, `me` is its fleet's only node.
    fn is_alone(&self, me: VesselId, held: &Ids) -> bool {
        let mut nodes =
            BTreeSet::from_iter(held.iter().filter_map(|id| self.writings.admitted.get(id)));
        self.revocations(held).for_each(|(node, _)| _ = nodes.remove(node));
        nodes == [&me].into()
    }

    /// Entries and articles that were ever written.
    pub(crate) fn count(&self) -> u64 {
        self.writings.written.len() as u64
    }

    /// How many machines each of those has reached, in sum.
    pub(crate) fn copies(&self) -> u64 {
        self.writings.written.values().map(|it| it.arrivals.len() as u64).sum()
    }

    /// The median and the longest time from an entry's first disk to its last.
    pub(crate) fn spread(&self) -> Measure<Duration> {
        let times = self.writings.entries.iter().filter_map(|(place, _)| {
            let arrivals = self.writings.written.get(&Digest(place.id.0))?.arrivals.values();
            Some(*arrivals.clone().max()? - *arrivals.min()?)
        });
        let mut times = Vec::from_iter(times);
        times.sort();
        let [usual, most] =
            [times.get(times.len() / 2), times.last()].map(|it| it.copied().unwrap_or_default());
        Measure { usual, most }
    }

    /// Entries that were written at a sequence number that their cell had used.
    pub(crate) fn forks(&self) -> usize {
        self.writings.entries.len() - self.writings.places.len()
    }

    pub(crate) fn any_entry(&self, rng: &mut ChaCha12Rng) -> Option<RawEntry> {
        self.writings.entries.choose(rng).map(|(_, entry)| entry.clone())
    }

    pub(crate) fn any_place(&self, rng: &mut ChaCha12Rng) -> Option<Place> {
        self.writings.entries.choose(rng).map(|(place, _)| *place)
    }

    /// Whether any revocation of `node` was ever flushed.
    pub(crate) fn is_revoked(&self, node: VesselId) -> bool {
        self.writings.written.values().flat_map(|writing| &writing.revokes).any(|it| it.0 == node)
    }

    /// Unless the owner says otherwise, a revocation keeps all that the owner listed of that node.
    /// A restored owner may meanwhile have got back an earlier one, which `disk` then holds.
    pub(crate) fn check_tips(
        &self,
        node: VesselId,
        (listed, earlier): (&Ids, &Ids),
        tips: &[Place],
        disk: &MemoryDisk,
    ) -> Verdict {
        let (written, reached) = (&self.writings.written, self.reached(tips, |_| true));
        let listed = listed - &self.void(&(&ids_on(disk) & earlier));
        let mut dropped = listed.difference(&reached).filter_map(|id| written.get(id));
        let Some(lost) = dropped.find(|writing| writing.author == node) else { return Ok(()) };
        Check::Durability
            .fails(format!("a revocation would void {}, which the owner has", lost.what))
    }

    /// Once a machine has carried out the revocations on its own disk, it lists nothing that they void.
    pub(crate) fn check_revocations(&self, replica: &Replica<'_>) -> Verdict {
        if self.open(replica)?.is_resettling()? {
            return Ok(());
        }
        let void = self.void(&ids_on(replica.disk));
        let Some(id) = self.listed(replica)?.intersection(&void).next().copied() else {
            return Ok(());
        };
        let (who, what) = (&self.names[replica.machine], &self.writings.written[&id].what);
        Check::Revocation.fails(format!("{who} lists {what}, which a revocation on its disk voids"))
    }

    /// Once all agree, each must list all that was acknowledged, unless it is destroyed or void.
    pub(crate) fn check_durability(&self, replica: &Replica<'_>) -> Verdict {
        let Writings { written, owed, destroyed, .. } = &self.writings;
        let held = ids_on(replica.disk);
        let (listed, void) = (self.listed(replica)?, self.void(&held));
        let is_kept = |id: &Digest| match written.get(id) {
            Some(Writing { kept: (_, None), .. }) => held.contains(id),
            _ => listed.contains(id) || void.contains(id),
        };
        let Some(id) = owed.difference(destroyed).find(|id| !is_kept(id)) else { return Ok(()) };
        let what = written.get(id).map_or_else(|| id.short(), |writing| writing.what.clone());
        let who = &self.names[replica.machine];
        Check::Durability.fails(format!("{what} was acknowledged, and {who} does not have it"))
    }

    /// The entries that some revocation among `held` does not reach by way of `held`.
    fn void(&self, held: &Ids) -> Ids {
        let (written, mut void) = (&self.writings.written, BTreeSet::new());
        for (node, tips) in self.revocations(held) {
            let reached = self.reached(tips, |id| held.contains(id));
            let its = written.iter().filter(|(_, it)| it.author == *node).map(|(id, _)| *id);
            void.extend(its.filter(|id| !reached.contains(id)));
        }
        void
    }

    /// The tips and their ancestors, by way of entries that are held.
    fn reached(&self, tips: &[Place], is_held: impl Fn(&Digest) -> bool) -> Ids {
        let previous =
            |id: &Digest| self.writings.written.get(id).filter(|_| is_held(id))?.previous;
        let line = |tip: &Place| std::iter::successors(Some(Digest(tip.id.0)), previous);
        tips.iter().flat_map(line).collect()
    }

    fn revocations<'a>(&'a self, held: &'a Ids) -> impl Iterator<Item = &'a Revocation> {
        held.iter().filter_map(|id| self.writings.written.get(id)?.revokes.as_ref())
    }
}

/// An envelope, with its payload if it is an entry.
type Kept = (Signed, Option<Blob>);

/// All that is signed in a disk's whole and durable transactions from `position`; and their end.
pub(crate) fn logged(disk: &MemoryDisk, start: u64) -> (Vec<Kept>, u64) {
    let (bytes, mut at) = (disk.log(start), 0);
    let (mut kept, mut whole) = (Vec::new(), (0, start));
    while let Some((record, length)) = store::Record::unframe(start + at as u64, &bytes[at..]) {
        at += length;
        match record {
            store::Record::Article(signed) | store::Record::Cell(signed) => {
                kept.push((signed, None))
            }
            store::Record::Entry(entry) => kept.push((entry.header, Some(entry.payload))),
            store::Record::End(_) => whole = (kept.len(), start + at as u64),
            store::Record::Owner(_) | store::Record::Row(..) | store::Record::Step(_) => {}
        }
    }
    kept.truncate(whole.0);
    (kept, whole.1)
}

/// All that is signed on a disk, be it void or not.
pub(crate) fn ids_on(disk: &MemoryDisk) -> Ids {
    logged(disk, HEADING_BYTES).0.iter().map(|(signed, _)| signed.hash()).collect()
}
