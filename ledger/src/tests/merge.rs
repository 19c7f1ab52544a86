use super::*;
use crate::entry::Entry;
use crate::store::StoreError;

fn writer(count: u64) -> Machine {
    let mut laptop = Machine::founder(1);
    for number in 0..count {
        laptop.act(warning(&number.to_string()), number).unwrap();
    }
    laptop
}

/// Merges three good entries with `bad` in their midst.
#[track_caller]
fn check(flaw: Flaw, bad: impl FnOnce(&Machine, RawEntry) -> RawEntry) {
    let laptop = writer(4);
    let mut batch = everything(&laptop.ledger);
    let last = batch.entries.pop().unwrap();
    batch.entries.insert(1, bad(&laptop, last));
    let mut ledger = laptop.blank();
    let merged = ledger.merge(batch, at(9)).unwrap();
    assert_eq!((merged.refused.of(flaw), merged.refused.total()), (1, 1), "{merged:?}");
    assert_eq!((merged.entries, ledger.entry_count()), (3, 3));
}

#[test]
fn a_bad_entry_is_counted_and_the_rest_of_its_batch_merges() {
    check(Flaw::Tampered, |_, it| RawEntry { payload: flip(&it.payload, 3), ..it });
    check(Flaw::Tampered, |_, it| RawEntry {
        header: Signed(flip(&it.header.0, it.header.0.len() - 40)),
        ..it
    });
    check(Flaw::Malformed, |_, it| RawEntry {
        header: Signed(it.header.0[..150].to_vec().into()),
        ..it
    });
    check(Flaw::Oversized, |laptop, _| {
        let payload = vec![b' '; PAYLOAD_BYTES_MAX + 1];
        Entry::sign(&laptop.shell(), laptop.me.fleet(), None, at(1), "x-big", payload).raw
    });
    check(Flaw::Unendorsed, |laptop, _| {
        let cell = VesselKeys::from_seed([9; 32]).cell(laptop.me.fleet(), &name("shell"));
        Entry::sign(&cell, laptop.me.fleet(), None, at(1), "heartbeat", b"{}".to_vec()).raw
    });
    check(Flaw::OtherFleet, |_, _| {
        let mut other = Machine::founder(2);
        other.act(warning("x"), 1).unwrap();
        everything(&other.ledger).entries.remove(0)
    });
    check(Flaw::Newer, |_, it| {
        let mut bytes = it.header.0.to_vec();
        bytes[9] = 2;
        RawEntry { header: Signed(bytes.into()), ..it }
    });
}

#[test]
fn every_entry_of_a_large_batch_is_checked() {
    let laptop = writer(600);
    let mut batch = everything(&laptop.ledger);
    for entry in batch.entries.iter_mut().step_by(3) {
        entry.header = Signed(flip(&entry.header.0, entry.header.0.len() - 40));
    }
    let mut ledger = laptop.blank();
    let merged = ledger.merge(batch, at(9)).unwrap();
    assert_eq!((merged.refused.of(Flaw::Tampered), ledger.entry_count()), (200, 400));
}

#[test]
fn no_changed_bit_of_a_header_gets_in() {
    let laptop = writer(2);
    let mut batch = everything(&laptop.ledger);
    let good = batch.entries.pop().unwrap();
    let changed = |index| RawEntry { header: Signed(flip(&good.header.0, index)), ..good.clone() };
    batch.entries = (0..good.header.0.len()).map(changed).collect();
    // Also where the true entry is already held.
    for mut ledger in [laptop.blank(), laptop.twin().ledger] {
        let merged = ledger.merge(batch.clone(), at(9)).unwrap();
        assert_eq!(merged.refused.total(), batch.entries.len() as u64);
    }
}

#[test]
fn a_stranger_cannot_endorse_itself_or_pose_as_a_members_cell() {
    let mut laptop = Machine::founder(1);
    let (fleet, stranger) = (laptop.me.fleet(), VesselKeys::from_seed([9; 32]));
    let cell = stranger.cell(fleet, &name("shell"));
    let entry = Entry::sign(&cell, fleet, None, at(1), "heartbeat", b"{}".to_vec()).raw;

    let request = JoinRequest::new(&stranger, name("evil")).verify(at(1)).unwrap();
    let article =
        stranger.node().sign(Purpose::Article, fleet, &("endorsement", codec::encode(&request)));
    let body = (laptop.me.vessel(), cell.signing.verifying_key().to_bytes(), "shell");
    let cells = vec![cell.endorsement.clone(), stranger.node().sign(Purpose::Cell, fleet, &body)];
    let batch = Batch { articles: vec![article], cells, entries: vec![entry] };
    let merged = laptop.ledger.merge(batch, at(1)).unwrap();
    assert_eq!((merged.refused.of(Flaw::Tampered), merged.refused.of(Flaw::Unendorsed)), (2, 2));
    assert_eq!((merged.articles, merged.entries), (0, 0));
}

#[test]
fn what_this_release_cannot_read_is_kept_and_relayed() {
    let mut laptop = Machine::founder(1);
    laptop.scrawl("from-the-future", &[0xff, 0]);
    laptop.scrawl("claim", b"[]");
    laptop.scrawl("claim", br#"{"key":"k","lease_ms":9000,"generation":1,"novelty":["src"]}"#);
    let article = crate::trust::charter::sign(laptop.me.owner_key().unwrap(), "novelty", vec![1]);
    let batch = Batch { articles: vec![article], ..Batch::default() };
    assert_eq!(laptop.ledger.merge(batch, at(1)).unwrap().articles, 1);

    let mut other = laptop.blank();
    other.merge(everything(&laptop.ledger), at(2)).unwrap();
    assert_eq!(other.digest(), laptop.ledger.digest());
    let read: Vec<_> =
        lines(&other).iter().map(|it| Payload::read(&it.kind, &it.payload)).collect();
    assert!(matches!(read[..], [Payload::Unknown, Payload::Unreadable, Payload::Claim(_)]));
    assert_eq!(other.board(false, None, at(2)).unwrap().rows.len(), 1);
}

#[test]
fn a_restored_backup_forks_and_the_cell_goes_on() {
    let mut laptop = writer(2);
    let mut restored = laptop.twin();
    laptop.act(warning("a"), 5).unwrap();
    laptop.act(warning("b"), 6).unwrap();
    restored.act(warning("c"), 7).unwrap();
    restored.ledger.take_changes();

    assert_eq!(restored.hear(&laptop, 8).entries, 2);
    assert_eq!(restored.ledger.take_changes().forks, [restored.shell().id()]);
    assert_eq!(restored.ledger.forks().unwrap()[0].seq, 2);
    restored.act(warning("d"), 9).unwrap();
    let seqs: Vec<_> = lines(&restored.ledger).iter().map(|line| line.order.place.seq).collect();
    assert_eq!(seqs, [0, 1, 2, 3, 2, 4]);
}

#[test]
fn a_gap_is_wanted_until_it_is_filled() {
    let mut laptop = writer(10);
    let mut batch = everything(&laptop.ledger);
    batch.entries.drain(3..7);
    let mut ledger = laptop.blank();
    assert!(ledger.merge(batch, at(20)).unwrap().opened_gap);
    assert_eq!(ledger.verify(None).unwrap().bad, 0);

    let tip = Item::Entry(lines(&ledger).last().unwrap().order.place);
    let wants = ledger.wants(&[tip]).unwrap();
    let page = laptop.ledger.serve(&wants, usize::MAX).unwrap();
    assert_eq!(page.batch.entries.len(), 4);
    ledger.merge(page.batch, at(20)).unwrap();
    assert_eq!(ledger.digest(), laptop.ledger.digest());
    assert_eq!(ledger.wants(&page.more).unwrap(), []);
}

#[test]
fn a_full_disk_or_a_crash_leaves_no_trace_of_the_write() {
    let mut laptop = writer(2);
    let (cell, digest) = (laptop.shell(), laptop.ledger.digest());
    laptop.disk.set_full(true);
    assert_eq!(laptop.ledger.act(&cell, None, [claim("k")], at(5)).unwrap_err(), StoreError::Full);
    assert_eq!((laptop.ledger.digest(), laptop.ledger.entry_count()), (digest, 2));

    laptop.disk.set_full(false);
    laptop.act(claim("k"), 6).unwrap();
    laptop.disk.crash();
    assert!(laptop.ledger.act(&cell, None, [release("k")], at(7)).is_err());
    let after = Machine::new(laptop.me, laptop.disk);
    assert_eq!((after.ledger.entry_count(), after.row("k", 7).standing.state), (3, State::Held));
}
