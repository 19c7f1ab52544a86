use std::collections::BTreeSet;

use super::*;

/// Logs a transaction of more than one sector, and takes in a row of 100 bytes for it.
fn write(store: &mut Store, key: u8) {
    store.log.stage(&Record::Row(vec![key].into(), Some(vec![1; 1500].into())));
    store.log.commit(Moment::default()).unwrap();
    store.advance(row(key), store.log.end());
}

fn row(key: u8) -> Writes {
    Writes::from([(vec![b'a', key], Some(vec![1; 100]))])
}

fn log_of_two() -> Vec<u8> {
    let disk = MemoryDisk::default();
    let mut store = disk.open();
    [1, 2].into_iter().for_each(|key| write(&mut store, key));
    disk.log(0)
}

#[test]
fn what_a_killed_process_has_not_synced_is_durable_once_it_has_been_read() {
    let (disk, log) = (MemoryDisk::default(), log_of_two());
    disk.parts().0.write(HEADING_BYTES, &log[HEADING_BYTES as usize..]).unwrap();
    let _store = disk.open();
    assert!(disk.log(0) == log);
}

/// After a failed sync, Linux takes those pages for clean.
#[test]
fn the_last_transaction_past_the_mark_is_written_again_before_that_sync() {
    let opens_within = |writes| {
        let disk = MemoryDisk::with_log(log_of_two());
        disk.crash_after(writes, 0);
        disk.try_open().is_ok()
    };
    assert_eq!([1, 2].map(opens_within), [false, true]);
}

#[test]
fn a_hole_in_what_the_index_covers_is_no_torn_tail_even_with_no_mark() {
    let disk = MemoryDisk::default();
    write(&mut disk.open(), 1);
    let (mut file, size) = (disk.parts().0, disk.log(0).len());
    file.overwrite(512, &[0; 512]).unwrap();
    file.set_mark(&[]);
    _ = disk.try_open();
    assert_eq!(disk.log(0).len(), size);
}

#[test]
fn the_index_is_written_only_once_it_has_fallen_behind_by_its_lag() {
    let is_saved = |(rows, closes): (u8, bool)| {
        let disk = MemoryDisk::default();
        let (log, index) = disk.parts();
        let mut store = Store::on(log, index, Lag { open: 4000, closed: 1000 }).unwrap();
        (0..rows).for_each(|key| store.advance(row(key), store.covered()));
        let _open = (!closes).then_some(store);
        disk.parts().1.get(b"a\0").unwrap().is_some()
    };
    let cases = [(20, false), (30, false), (5, true), (7, true)];
    assert_eq!(cases.map(is_saved), [false, true, false, true]);
}

#[test]
fn a_full_disk_is_told_until_the_index_can_be_written() {
    let disk = MemoryDisk::default();
    let mut store = disk.open();
    write(&mut store, 1);
    disk.set_full(true);
    store.save();
    assert_eq!((store.log.has_room(), store.check_room()), (false, Err(StoreError::Full)));
    disk.set_full(false);
    assert_eq!((store.log.has_room(), store.check_room()), (true, Ok(())));
}

#[test]
fn a_record_that_may_be_rolled_back_is_not_remembered() {
    let (store, recent) = (MemoryDisk::default().open(), recent::Recent::default());
    let end = store.log.end().position;
    let second = |at| [1, 2].map(|it| recent.get(&store.log, at, || Ok((it, at, 1))).unwrap())[1];
    assert_eq!([end - 1, end].map(second), [1, 2]);
}

#[test]
fn rows_with_no_value_are_shared_among_nodes_too() {
    let (disk, keys) = (MemoryDisk::default(), (0..5000_u128).map(u128::to_be_bytes));
    disk.parts().1.apply(&keys.map(|key| (key.to_vec(), Some(Vec::new()))).collect()).unwrap();
    assert!(disk.lose_node(8), "80 KB are in fewer than nine nodes");
}

#[test]
fn each_store_on_a_real_disk_has_a_site_of_its_own_and_knows_its_room() {
    let folder = tempfile::tempdir().unwrap();
    let stores = Vec::from_iter(
        (0..8).map(|it| Store::create(&folder.path().join(it.to_string())).unwrap()),
    );
    assert_eq!(BTreeSet::from_iter(stores.iter().map(|it| it.log.site())).len(), stores.len());
    assert!(stores[0].log.has_room() && disk_shelf::room(folder.path()) < u64::MAX);
}
