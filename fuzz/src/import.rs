//! An export, line by line. Nothing here is signed afresh, so nothing but the seed's own entries
//! may ever get in.

use std::sync::LazyLock;

use creatura_ledger::sync::{Batch, EXPORT_VERSION, Record};

use crate::fleet::{FLEET, NOW};

static TRUE: LazyLock<Vec<Record>> =
    LazyLock::new(|| FLEET.later_ledger().export(None).unwrap().records);

/// Whether any entry was new.
pub fn feed(input: &[u8]) -> bool {
    let (mut ledger, mut batch) = (FLEET.ledger(), Batch::default());
    let lines = input.split(|byte| *byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).for_each(|it| batch.push(it));
    let merged = ledger.merge(batch, NOW).unwrap();
    assert!(ledger.export(None).unwrap().records.iter().all(|record| TRUE.contains(record)));
    if merged.entries > 0 {
        FLEET.examine(&mut ledger);
    }
    merged.entries > 0
}

/// One whole export.
pub fn seeds() -> Vec<Vec<u8>> {
    let heading = Record::CreaturaLedger { version: EXPORT_VERSION, fleet: FLEET.owner.fleet() };
    let records = [&[heading][..], &TRUE, &[Record::End { entries: 3 }]].concat();
    let lines = records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n");
    vec![String::from_iter(lines).into_bytes()]
}
