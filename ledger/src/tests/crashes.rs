use std::ops::Bound::{Excluded, Unbounded};

use super::*;
use crate::store::{HEADING_BYTES, Record, Result, Row, Store};
use crate::view::{Key, View};

/// Keeps what only the moment of an entry's arrival can tell.
static CLOCKED: View = View {
    name: "clocked",
    derived: b"!",
    local: b"?",
    add_entry: |ledger, entry, arrival| {
        let seen = (ledger.transaction_time(), ledger.uptime, arrival.is_replay);
        ledger.tables.put(Key::of(b'!').and(&entry.place().id.0), &seen);
        ledger.tables.remove(Key::of(b'?').and(entry.payload())).map(drop)
    },
    ..View::EMPTY
};

fn open(disk: &MemoryDisk, me: &Identity) -> Result<Ledger> {
    let mut ledger = Ledger::open_with(disk.try_open()?, me.owner(), &[&CLOCKED])?;
    ledger.uptime = Some(Uptime { boot: 3, ..Uptime::default() });
    ledger.step_entries = 16;
    Ok(ledger)
}

fn rows(ledger: &Ledger) -> Vec<Row> {
    ledger.tables.rows((Excluded(vec![1]), Unbounded)).map(Result::unwrap).collect()
}

type Step = Box<dyn Fn(&mut Ledger) -> Result<()>>;

/// Each step is one transaction.
fn story() -> (Identity, Vec<Step>) {
    let mut laptop = Machine::founder(1);
    let (mut desk, me) = (laptop.invite(2, "desk"), laptop.me.clone());
    (0..60).for_each(|number| _ = desk.write(&"x".repeat(300), number));
    let (lost, tip, whole) =
        (desk.me.vessel(), lines(&desk.ledger)[40].order.place, everything(&desk.ledger));

    let (article, owner) = (me.article().clone(), me.owner_key().unwrap().clone());
    let mut steps: Vec<Step> =
        vec![Box::new(move |it| it.enrol(&article)), Box::new(|it| it.incarnate(7))];
    for (number, part) in whole.entries.rchunks(20).enumerate() {
        let (cell, owner) = (laptop.shell(), owner.clone());
        let batch = Batch { entries: part.to_vec(), ..whole.clone() };
        steps.push(Box::new(move |it| it.merge(batch.clone(), at(70)).map(drop)));
        steps.push(Box::new(move |it| it.issue_ticket(&[number as u8; 16], at(99))));
        steps.push(Box::new(move |it| {
            it.transact(at(80), |it| {
                it.tables.put(Key::of(b'?').and(b"undone"), &1u8);
                it.append(&cell, at(80), "x-note", b"undone".to_vec())?.unwrap();
                it.append(&cell, at(80), "x-note", b"kept".to_vec())?.unwrap();
                it.tables.put(Key::of(b'?').and(b"kept"), &number);
                Ok(())
            })
        }));
        if number == 1 {
            steps.push(Box::new(move |it| it.revoke(&owner, lost, "lost", &[tip], at(90))));
        }
    }
    for _ in 0..3 {
        steps.push(Box::new(|it| it.resettle(at(91)).map(drop)));
    }
    (me, steps)
}

#[test]
fn a_crash_at_any_write_leaves_every_row_as_after_the_last_acknowledged_step_or_the_next() {
    let (me, steps) = story();
    let mut calm = open(&MemoryDisk::default(), &me).unwrap();
    let mut states = vec![rows(&calm)];
    states.extend(steps.iter().map(|step| step(&mut calm).map(|()| rows(&calm)).unwrap()));

    let (mut kept_unacknowledged, mut crashes) = (0, 0);
    for writes in 0.. {
        let mut is_past_the_end = false;
        for chance in 0..8 {
            let disk = MemoryDisk::default();
            disk.crash_after(writes, chance);
            let mut ledger = open(&disk, &me).unwrap();
            let done = steps.iter().take_while(|step| step(&mut ledger).is_ok()).count();
            is_past_the_end = ledger.failure().is_none();
            drop(ledger);
            // And again while it recovers.
            disk.crash_after(chance % 4, writes);
            drop(open(&disk, &me));
            disk.crash(chance);

            let mut ledger = open(&disk, &me).unwrap();
            let found = rows(&ledger);
            let at = (done..states.len()).take(2).find(|at| states[*at] == found);
            let at = at.unwrap_or_else(|| panic!("write {writes}, chance {chance}, step {done}"));
            (kept_unacknowledged, crashes) = (kept_unacknowledged + at - done, crashes + 1);
            steps[at..].iter().for_each(|step| step(&mut ledger).unwrap());
            assert!(rows(&ledger) == states[steps.len()]);
        }
        if is_past_the_end {
            break;
        }
    }
    assert!(crashes > 8 * 3 * steps.len() && kept_unacknowledged > 0, "{crashes}");
}

#[test]
fn a_changed_byte_anywhere_is_damage_and_never_taken_for_a_torn_tail() {
    let mut laptop = Machine::founder(1);
    (0..4).for_each(|number| _ = laptop.write("x", number));
    let (log, mark) = (laptop.disk.log(0), laptop.disk.parts().0.mark());
    let check = |log: Vec<u8>, mark: &[u8]| {
        let disk = MemoryDisk::with_log(log);
        disk.parts().0.set_mark(mark);
        open(&disk, &laptop.me).map(|ledger| ledger.entry_count())
    };
    assert_eq!(check(log.clone(), &mark), Ok(4));
    for at in 0..log.len() {
        let (mut changed, mut zeroed) = (log.clone(), log.clone());
        changed[at] ^= 0x10;
        zeroed[at..].fill(0);
        for harmed in [changed, zeroed, log[..at].to_vec()].into_iter().filter(|it| *it != log) {
            let found = check(harmed, &mark);
            assert!(
                matches!(found, Err(StoreError::Damaged(_) | StoreError::Newer(_))),
                "{at}: {found:?}"
            );
        }
    }
    // With the mark lost too, only what was never written counts as torn.
    let mut changed = log.clone();
    changed[log.len() - 60] ^= 1;
    assert!(matches!(check(changed, &[]), Err(StoreError::Damaged(_))));
    assert_eq!(check(log[..log.len() - 60].to_vec(), &[]), Ok(3));
    let mut holed = log.clone();
    holed[512..1024].fill(0);
    assert!(matches!(check(holed, &[]), Err(StoreError::Damaged(_))));
}

#[test]
fn a_lazy_row_costs_no_write_and_goes_with_the_next() {
    let mut laptop = Machine::founder(1);
    let (key, size) = (Key::of(b'?'), laptop.disk.log(0).len());
    for number in 0..9u8 {
        let put = |ledger: &mut Ledger| {
            ledger.tables.put_lazily(key.clone(), &number);
            Ok(())
        };
        laptop.ledger.transact(at(1), put).unwrap();
    }
    assert_eq!(laptop.disk.log(0).len(), size);
    laptop.write("x", 2);
    let replayed = open(&MemoryDisk::with_log(laptop.disk.log(0)), &laptop.me).unwrap();
    assert_eq!(replayed.tables.get(&key), Ok(Some(8u8)));
}

#[test]
fn verify_finds_an_entry_that_was_changed_along_with_its_checksum() {
    let mut laptop = Machine::founder(1);
    (0..5).for_each(|number| _ = laptop.write("x", number));
    let (log, mut changed) =
        (laptop.disk.log(0), laptop.disk.log(0)[..HEADING_BYTES as usize].to_vec());
    let mut entries = 0;
    while let Some((mut record, _)) = Record::unframe(changed.len() as u64, &log[changed.len()..]) {
        if let Record::Entry(entry) = &mut record {
            entries += 1;
            match entries {
                2 => entry.payload = flip(&entry.payload, 0),
                5 => entry.header.0 = flip(&entry.header.0, entry.header.0.len() - 9),
                _ => {}
            }
        }
        record.frame(changed.len() as u64, &mut changed);
    }
    let ledger = open(&MemoryDisk::with_log(changed), &laptop.me).unwrap();
    assert_eq!(ledger.verify(None).map(|it| (it.entries, it.bad)), Ok((5, 2)));
}

#[test]
fn a_store_of_another_fleet_or_a_later_format_is_refused() {
    let (laptop, other) = (Machine::founder(1), Machine::founder(2).me.owner());
    assert!(matches!(Ledger::open(laptop.disk.open(), other), Err(StoreError::Damaged(_))));
    let mut log = laptop.disk.log(0);
    log[15] += 1;
    assert_eq!(
        MemoryDisk::with_log(log).try_open().as_ref().map(Store::owner),
        Err(&StoreError::Newer(6))
    );
}

#[test]
fn a_hole_anywhere_in_the_index_is_noticed_and_mended() {
    let ((me, steps), disk) = (story(), MemoryDisk::default());
    let mut ledger = open(&disk, &me).unwrap();
    steps.iter().for_each(|step| step(&mut ledger).unwrap());
    let (expected, mut noticed_in_use) = (rows(&ledger), 0);
    drop(ledger);
    for disk in (0..).map_while(|nth| Some(disk.backup()).filter(|disk| disk.lose_node(nth))) {
        let mut ledger = open(&disk, &me).unwrap();
        if let Err(error) = ledger.verify(None) {
            assert_eq!((&error, ledger.failure()), (&StoreError::BadIndex, Some(error.clone())));
            noticed_in_use += 1;
            // Either way mends it.
            assert!(rows(&open(&disk.backup(), &me).unwrap()) == expected);
            ledger.mend().unwrap();
        }
        assert!(rows(&ledger) == expected);
    }
    assert!(noticed_in_use > 0);
}

#[test]
fn what_could_not_be_read_back_is_never_written() {
    let mut laptop = Machine::founder(1);
    let (log, owner) = (laptop.disk.log(0), laptop.me.owner_key().unwrap());
    assert_eq!(laptop.ledger.decree(owner, "x", vec![0; 64 << 10]), Err(StoreError::Oversized));
    let put = |ledger: &mut Ledger| {
        ledger.tables.put(Key::of(b'?'), &Blob::from(vec![0; 1 << 20]));
        Ok(())
    };
    assert_eq!(laptop.ledger.transact(at(1), put), Err(StoreError::Oversized));
    assert_eq!(laptop.disk.log(0), log);

    laptop.write("x", 1);
    let before = Place { seq: NUMBER_MAX - 1, ..lines(&laptop.ledger)[0].order.place };
    let last =
        Entry::sign(&laptop.shell(), laptop.me.fleet(), Some(before), at(1), "x", Vec::new());
    merge(&mut laptop.ledger, Batch { entries: vec![last.raw], ..Batch::default() }, 2);
    assert_eq!(
        laptop.ledger.append(&laptop.shell(), at(3), "x", Vec::new()),
        Ok(Err(Flaw::Oversized))
    );
}
