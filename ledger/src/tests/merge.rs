use super::*;
use crate::entry::Entry;

fn writer(count: u64) -> Machine {
    let mut laptop = Machine::founder(1);
    for number in 0..count {
        laptop.write(&number.to_string(), number);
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
    let merged = merge(&mut ledger, batch, 9);
    assert_eq!((merged.refused.of(flaw), merged.refused.total()), (1, 1), "{merged:?}");
    assert_eq!((merged.entries, ledger.entry_count()), (3, 3));
}

#[test]
fn a_bad_entry_is_counted_and_the_rest_of_its_batch_merges() {
    check(Flaw::Tampered, |_, it| RawEntry { payload: flip(&it.payload, 0), ..it });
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
        other.write("x", 1);
        everything(&other.ledger).entries.remove(0)
    });
    check(Flaw::Newer, |_, it| {
        let mut bytes = it.header.0.to_vec();
        bytes[9] = 3;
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
    let merged = merge(&mut ledger, batch, 9);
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
        let merged = merge(&mut ledger, batch.clone(), 9);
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
fn a_restored_backup_forks_and_the_cell_goes_on() {
    let mut laptop = writer(2);
    let mut restored = laptop.twin();
    laptop.write("a", 5);
    laptop.write("b", 6);
    restored.write("c", 7);
    restored.ledger.take_changes();

    assert_eq!(restored.hear(&laptop, 8).entries, 2);
    assert_eq!(restored.ledger.take_changes().forks, [restored.shell().id()]);
    assert_eq!(restored.ledger.forks().unwrap()[0].seq, 2);
    restored.write("d", 9);
    let seqs: Vec<_> = lines(&restored.ledger).iter().map(|line| line.order.place.seq).collect();
    assert_eq!(seqs, [0, 1, 2, 3, 2, 4]);
}

#[test]
fn a_gap_is_wanted_until_it_is_filled() {
    let laptop = writer(10);
    let mut batch = everything(&laptop.ledger);
    batch.entries.drain(3..7);
    let mut ledger = laptop.blank();
    assert!(merge(&mut ledger, batch, 20).opened_gap);
    assert_eq!(ledger.verify(None).unwrap().bad, 0);

    let tip = Item::Entry(lines(&ledger).last().unwrap().order.place);
    let wants = ledger.wants(&[tip]).unwrap();
    let page = laptop.ledger.serve(&wants, usize::MAX).unwrap();
    assert_eq!(page.batch.entries.len(), 4);
    merge(&mut ledger, page.batch, 20);
    assert_eq!(ledger.digest(), laptop.ledger.digest());
    assert_eq!(ledger.wants(&page.more).unwrap(), []);
}

#[test]
fn a_full_disk_or_a_crash_leaves_no_trace_of_the_write() {
    let mut laptop = writer(2);
    let digest = laptop.ledger.digest();
    laptop.disk.set_full(true);
    assert_eq!(laptop.try_write("refused", 5), Err(StoreError::Full));
    assert_eq!((laptop.ledger.digest(), laptop.ledger.entry_count()), (digest, 2));

    laptop.disk.set_full(false);
    laptop.write("kept", 6);
    laptop.disk.crash(0);
    assert!(laptop.try_write("lost", 7).is_err());
    let after = Machine::new(laptop.me, laptop.disk).ledger;
    after.assert_invariants().unwrap();
    assert_eq!((after.entry_count(), &lines(&after)[2].payload[..]), (3, &b"kept"[..]));
}

#[test]
fn a_length_prefix_alone_allocates_nothing_huge() {
    let bytes = [&[253][..], &(1u64 << 60).to_le_bytes()].concat();
    assert_eq!(codec::decode::<Blob>(&bytes), None);
    assert_eq!(codec::decode::<Batch>(&bytes), None);
}

#[test]
fn a_gap_that_any_batch_has_opened_counts_for_all() {
    for (first, second) in [(true, false), (false, true)] {
        let mut all = Merged { opened_gap: first, ..Merged::default() };
        all.add(&Merged { opened_gap: second, ..Merged::default() });
        assert!(all.opened_gap);
    }
}

#[test]
fn a_store_does_not_open_for_another_fleet() {
    let (laptop, other) = (Machine::founder(1), Machine::founder(2));
    let opened = Ledger::open(laptop.disk.backup().open(), other.me.owner());
    assert!(opened.err().unwrap().to_string().contains("another fleet"));
}
