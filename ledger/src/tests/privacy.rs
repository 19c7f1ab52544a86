use proptest::prelude::*;

use super::*;
use crate::view::{Key, View};

/// Lists each payload that it is shown.
static SEEN: View = View {
    name: "seen",
    derived: b"!",
    add_entry: |ledger, entry, _| {
        ledger
            .tables
            .put(Key::of(b'!').and(&entry.place().id.0), &Blob::from(entry.payload().to_vec()));
        Ok(())
    },
    add_article: |ledger, article| {
        (article.body().0 == "private").then(|| {
            ledger
                .tables
                .put(Key::of(b'!').and(&article.id().0), &Blob::from(article.body().1.to_vec()))
        });
        Ok(())
    },
    ..View::EMPTY
};

fn open(disk: &MemoryDisk, me: &Identity, seed: u8) -> Result<Ledger, StoreError> {
    Ledger::open_as(disk.try_open()?, me.owner(), (me.keys(), [seed; 32]), &[&SEEN])
}

impl Machine {
    fn private(me: Identity, disk: MemoryDisk, seed: u8) -> Self {
        let mut ledger = open(&disk, &me, seed).unwrap();
        ledger.enrol(me.article()).unwrap();
        me.owner_key().inspect(|owner| ledger.tend_keys(owner, at(9)).unwrap());
        Self { me, disk, ledger }
    }

    fn owner(&self) -> OwnerKey {
        self.me.owner_key().unwrap().clone()
    }

    fn admit(&mut self, seed: u8) -> Self {
        let mut other = Self::private(self.invite(seed, "desk").me, MemoryDisk::default(), seed);
        other.take(everything(&self.ledger));
        other
    }

    fn take(&mut self, batch: Batch) -> Merged {
        self.ledger.merge(batch, at(9)).unwrap()
    }

    fn say(&mut self, text: &str) -> Result<Place, StoreError> {
        let payload = format!(r#"{{"subject":"s","evidence":"{text}"}}"#);
        let id = self.ledger.append(&self.shell(), at(1), "warning", payload.into())?.unwrap();
        Ok(lines(&self.ledger).iter().map(|it| it.order.place).find(|it| it.id == id).unwrap())
    }

    fn reads(&self, text: &str) -> bool {
        lines(&self.ledger).iter().any(|it| String::from_utf8_lossy(&it.payload).contains(text))
    }

    fn shown(&self) -> Vec<([u8; 32], Blob)> {
        self.ledger.tables.pairs(&Key::of(b'!'), view::id_in).unwrap()
    }

    fn ban(&mut self, other: &Self) {
        self.ledger.ban(&self.owner(), other.me.vessel(), "stolen", at(2)).unwrap();
    }
}

fn laptop() -> Machine {
    Machine::private(Machine::founder(1).me, MemoryDisk::default(), 1)
}

/// The articles of a kind, and the rest.
fn apart(mut batch: Batch, kind: &str, me: &Identity) -> [Batch; 2] {
    let is_it = |it: &mut Signed| Article::stored(it.clone(), me.fleet()).unwrap().body().0 == kind;
    [Batch { articles: batch.articles.extract_if(.., is_it).collect(), ..Batch::default() }, batch]
}

#[test]
fn a_vessel_that_knows_of_a_ban_writes_nothing_until_the_new_key_has_come() {
    let mut laptop = laptop();
    let (mut desk, mut lost) = (laptop.admit(2), laptop.admit(3));
    desk.say("before").unwrap();
    laptop.ban(&lost);
    let [keys, rest] = apart(everything(&laptop.ledger), "key", &laptop.me);
    desk.take(rest);
    assert_eq!(
        (desk.say("early"), desk.ledger.keyed()),
        (Err(StoreError::NoKey), Ok(Keyed::Lacking))
    );
    desk.take(keys);
    desk.say("after").unwrap();
    lost.take(everything(&desk.ledger));
    assert!(lost.reads("before") && !lost.reads("after") && lost.ledger.entry_count() == 2);
    assert_eq!(lost.ledger.revoked(lost.me.vessel()).unwrap().unwrap().reason, "stolen");
}

#[test]
fn a_vessel_that_hears_of_its_revocation_and_not_of_its_ban_reads_the_reason() {
    let mut laptop = laptop();
    let mut lost = laptop.admit(2);
    laptop.ban(&lost);
    laptop.ledger.revoke(&laptop.owner(), lost.me.vessel(), "stolen", &[], at(2)).unwrap();
    let [revocation, _] = apart(everything(&laptop.ledger), "revocation", &laptop.me);
    lost.take(revocation);
    assert_eq!(lost.ledger.revoked(lost.me.vessel()).unwrap().unwrap().reason, "stolen");
}

#[test]
fn what_is_under_a_late_key_counts_for_nothing_and_blinds_only_once_the_charter_has_that() {
    let mut laptop = laptop();
    let (lost, backup) = (laptop.admit(2), laptop.disk.backup());
    let mut restored = Machine::private(laptop.me.clone(), backup, 7);
    let mut desk = restored.admit(3);
    laptop.ban(&lost);
    laptop.say("hidden").unwrap();
    laptop.ledger.decree_privately(&laptop.owner(), "private", b"word".to_vec()).unwrap();
    let [keys, rest] = apart(everything(&laptop.ledger), "key", &laptop.me);
    desk.take(rest);
    assert_eq!((desk.ledger.is_blind(), desk.shown().len()), (Ok(false), 0));
    desk.take(keys.clone());
    assert_eq!((desk.ledger.is_blind(), desk.shown().len()), (Ok(true), 0));

    // It has not heard of the ban, and still seals that key for the newcomer alone.
    restored.take(keys);
    restored.ledger.tend_keys(&laptop.owner(), at(9)).unwrap();
    assert_eq!(
        [&lost, &desk].map(|it| restored.ledger.key_articles(it.me.vessel()).unwrap().len()),
        [1, 2]
    );
    desk.take(everything(&restored.ledger));
    assert_eq!((desk.ledger.is_blind(), desk.shown()), (Ok(false), laptop.shown()));
    assert!(desk.reads("hidden") && desk.shown().len() == 2);
}

#[test]
fn after_rival_revocations_the_owner_makes_a_key_that_neither_has() {
    let mut laptop = laptop();
    let [mut one, mut two, mut desk] = [2, 3, 4].map(|seed| laptop.admit(seed));
    let mut copy = Machine::private(laptop.me.clone(), laptop.disk.backup(), 7);
    laptop.ban(&one);
    copy.ban(&two);
    for owner in [&laptop, &copy] {
        desk.take(everything(&owner.ledger));
    }
    assert_eq!(desk.ledger.keyed(), Ok(Keyed::ByRivals));
    desk.say("meanwhile").unwrap();
    laptop.take(everything(&desk.ledger));
    laptop.ledger.tend_keys(&laptop.owner(), at(9)).unwrap();
    desk.take(everything(&laptop.ledger));
    desk.say("afterwards").unwrap();
    assert!(desk.ledger.keyed() == Ok(Keyed::Soundly) && laptop.reads("meanwhile"));
    for thief in [&mut one, &mut two] {
        thief.take(everything(&desk.ledger));
        assert!(!thief.reads("afterwards"));
    }
}

#[test]
fn a_backup_that_is_used_again_with_the_same_seed_repeats_no_nonce() {
    let laptop = laptop();
    let nonces = ["one", "two"].map(|text| {
        let mut copy = Machine::private(laptop.me.clone(), laptop.disk.backup(), 7);
        copy.say(text).unwrap();
        let payload = everything(&copy.ledger).entries.remove(0).payload;
        let facts = u32::from_le_bytes(*payload[9..].first_chunk().unwrap()) as usize;
        payload[13 + facts..][..24].to_vec()
    });
    assert_ne!(nonces[0], nonces[1]);
}

#[test]
fn text_may_be_absent_only_under_a_redaction_and_facts_never() {
    let mut laptop = laptop();
    laptop.say("one").unwrap();
    laptop.say("two").unwrap();
    let places = Vec::from_iter(lines(&laptop.ledger).iter().map(|it| it.order.place));
    laptop.ledger.redact(&laptop.owner(), &places, at(2)).unwrap();
    let [redaction, blanked] = apart(everything(&laptop.ledger), "redaction", &laptop.me);
    let mut hub = laptop.blank();
    assert_eq!(hub.merge(blanked.clone(), at(3)).unwrap().refused.of(Flaw::Tampered), 2);
    hub.merge(redaction, at(3)).unwrap();
    let mut emptied = blanked.clone();
    emptied.entries.iter_mut().for_each(|it| it.payload = Blob::default());
    assert_eq!(hub.merge(emptied, at(3)).unwrap().refused.of(Flaw::Tampered), 2);
    assert_eq!(hub.merge(blanked, at(3)).unwrap().entries, 2);

    let wants = Vec::from_iter(places.iter().map(|it| Want {
        item: Item::Entry(*it),
        count: 1,
        forked: false,
    }));
    assert_eq!(
        laptop.blank().merge(hub.serve(&wants, usize::MAX).unwrap().batch, at(3)).unwrap().entries,
        2
    );
    assert_eq!([&hub, &laptop.ledger].map(|it| it.verify(None).unwrap().bad), [0, 0]);
}

#[test]
fn a_crash_during_an_erasure_loses_nothing_else_and_it_is_finished_later() {
    let mut laptop = laptop();
    let places = ["kept", "secret", "secret"].map(|it| laptop.say(&it.repeat(300)).unwrap());
    let (before, me) = (laptop.disk.backup(), laptop.me.clone());
    laptop.ledger.redact(&laptop.owner(), &places[1..], at(2)).unwrap();
    let [redaction, _] = apart(everything(&laptop.ledger), "redaction", &me);
    for (writes, chance) in (0..10).flat_map(|writes| (0..12).map(move |chance| (writes, chance))) {
        let disk = before.backup();
        let mut ledger = open(&disk, &me, 2).unwrap();
        disk.crash_after(writes, chance);
        _ = ledger.merge(redaction.clone(), at(3));
        drop(ledger);
        disk.crash(chance);
        let mut again = Machine::private(me.clone(), disk, 3);
        assert_eq!(again.reads("secret"), again.ledger.redacted_count() == Ok(0));
        again.take(redaction.clone());
        let replayed = Machine::private(me.clone(), MemoryDisk::with_log(again.disk.log(0)), 4);
        assert_eq!(everything(&replayed.ledger), everything(&laptop.ledger));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn keys_entries_and_redactions_in_any_order_give_one_ledger(order in Just(Vec::from_iter(0..16)).prop_shuffle()) {
        let mut laptop = laptop();
        let (desk, lost) = (laptop.admit(2), laptop.admit(3));
        let first = laptop.say("secret").unwrap();
        laptop.say("one").unwrap();
        laptop.ban(&lost);
        let places = [first, laptop.say("secret").unwrap()];
        laptop.say("two").unwrap();
        let whole = everything(&laptop.ledger);
        laptop.ledger.redact(&laptop.owner(), &places, at(2)).unwrap();
        let [proofs, rest] = apart(everything(&laptop.ledger), "endorsement", &laptop.me);
        let mut parts = Vec::from_iter(rest.articles.iter().map(|it| Batch { articles: vec![it.clone()], ..Batch::default() }));
        parts.extend(whole.entries.iter().map(|it| Batch { entries: vec![it.clone()], cells: whole.cells.clone(), ..proofs.clone() }));
        let mut desk = Machine::private(desk.me, MemoryDisk::default(), 5);
        order.iter().filter_map(|at: &usize| parts.get(*at)).for_each(|part| _ = desk.take(part.clone()));
        prop_assert_eq!((everything(&desk.ledger), lines(&desk.ledger), desk.shown()), (everything(&laptop.ledger), lines(&laptop.ledger), laptop.shown()));
        prop_assert!(desk.reads("two") && !desk.reads("secret"));
        let erased = br#""[redacted]"}"#;
        prop_assert!(desk.shown().iter().all(|(_, it)| it.ends_with(erased)));
    }
}
