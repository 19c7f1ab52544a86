//! The store's log. An input is a log as it lies on disk. It is also read as frames whose checksums
//! are put right, as if another program had written them.

use creatura_board::Board;
use creatura_ledger::store::{HEADING_BYTES, MemoryDisk, Record, Result};
use creatura_ledger::{Filter, codec};

use crate::fleet::{FLEET, NOW};

/// Whether any entry was read back.
pub fn feed(input: &[u8]) -> bool {
    let [plain, mended] = [input.to_vec(), mend(input)].map(|log| read(MemoryDisk::with_log(log)));
    plain.or(mended).is_ok_and(|entries| entries > 0)
}

fn read(disk: MemoryDisk) -> Result<usize> {
    let ledger = Board::open(disk.try_open()?, FLEET.owner.owner())?;
    let (digest, lines) = (ledger.digest()?, ledger.lines(&Filter::default(), None)?.lines);
    ledger.verify(None)?;
    ledger.page(true, None, NOW)?;
    drop(ledger);
    // A tail that was cut stays cut, and the index gives what the replay gave.
    let again = Board::open(disk.open(), FLEET.owner.owner()).unwrap();
    assert_eq!(again.digest(), Ok(digest));
    Ok(lines.len())
}

/// The heading, and each frame whose body is some record.
fn mend(input: &[u8]) -> Vec<u8> {
    let (mut log, mut rest) = (MemoryDisk::default().log(0), input.get(HEADING_BYTES as usize..));
    while let Some((&[a, b, ..], after)) = rest.and_then(<[u8]>::split_first_chunk::<8>) {
        let (body, after) =
            after.split_at(usize::from(u16::from_le_bytes([a, b])).min(after.len()));
        codec::decode(body).inspect(|record: &Record| record.frame(log.len() as u64, &mut log));
        rest = Some(after);
    }
    log
}

/// A log with every kind of record, whole and torn.
pub fn seeds() -> Vec<Vec<u8>> {
    let disk = FLEET.disk.backup();
    let mut ledger = Board::open(disk.open(), FLEET.owner.owner()).unwrap();
    let mut batch = creatura_ledger::sync::Batch::default();
    FLEET.later_ledger().export(None).unwrap().records.into_iter().for_each(|it| batch.push(it));
    ledger.merge(batch, NOW).unwrap();
    ledger.issue_ticket(&[1; 16], NOW).unwrap();
    ledger.revoke(FLEET.owner.owner_key().unwrap(), FLEET.sender.vessel(), "", &[], NOW).unwrap();
    let log = disk.log(0);
    vec![log[..log.len() - 9].to_vec(), log]
}
