//! Entries. An input is a batch as it travels, and also lines of `KIND PAYLOAD`, which are signed
//! as one cell's chain. In a payload, `$0` to `$9` stand for the ids of earlier lines, `$c` for
//! the cell's, and `$a` for its vessel's allowance. A line whose kind begins with `!` is signed badly.

use creatura_ledger::fleet::Keep;
use creatura_ledger::sync::{Batch, RawEntry, Want};
use creatura_ledger::trust::{NodeKey, Purpose};
use creatura_ledger::{CellId, Digest, EntryId, codec};

use crate::fleet::{FLEET, NOW};

const LINES_MAX: usize = 10;

/// Whether any entry was accepted.
pub fn feed(input: &[u8]) -> bool {
    let mut ledger = FLEET.ledger();
    let batch = codec::decode(input).unwrap_or_else(|| sign(input));
    let sent = batch.entries.len() as u64;
    let merged = ledger.merge(batch, NOW).unwrap();
    assert!(merged.entries <= sent);
    if merged.entries == 0 {
        return false;
    }
    FLEET.examine(&mut ledger);
    // A revocation works out all that they meant a second time.
    let (owner, sender) = (FLEET.owner.owner_key().unwrap(), FLEET.sender.vessel());
    let tips = ledger.weigh_revocation(sender, &Keep::default()).unwrap().unwrap().tips;
    ledger.revoke(owner, sender, "", &tips, NOW).unwrap();
    ledger.page(true, None, NOW).unwrap();
    true
}

fn sign(input: &[u8]) -> Batch {
    let (key, vessel, fleet) =
        (NodeKey::from([4; 32]), FLEET.sender.vessel(), FLEET.sender.fleet());
    let endorsed = FLEET.sender.keys().node().sign(Purpose::Cell, fleet, &(vessel, key.id(), "x"));
    let cell = CellId(Digest::of("creatura cell", &[&vessel.0, &key.id().0, b"x"]).0);
    let (mut batch, mut ids) = (Batch { cells: vec![endorsed], ..Batch::default() }, Vec::new());
    let (text, other) = (String::from_utf8_lossy(input), NodeKey::from([5; 32]));
    for (kind, payload) in text.lines().filter_map(|line| line.split_once(' ')).take(LINES_MAX) {
        let mut payload =
            payload.replace("$c", &cell.to_string()).replace("$a", &FLEET.allowance.to_string());
        for (number, id) in ids.iter().enumerate() {
            payload = payload.replace(&format!("${number}"), &EntryId::to_string(id));
        }
        let hash = Digest::of("creatura payload", &[payload.as_bytes()]);
        let (signer, kind) = kind.strip_prefix('!').map_or((&key, kind), |kind| (&other, kind));
        let header =
            signer.sign(Purpose::Entry, fleet, &(cell, ids.len(), ids.last(), NOW, kind, hash));
        ids.push(EntryId(header.hash().0));
        batch.entries.push(RawEntry { header, payload: payload.into_bytes().into() });
    }
    batch
}

/// A batch, and every kind of entry.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut ledger = FLEET.later_ledger();
    let wants: Vec<Want> = ledger.take_changes().wants();
    let texts = [
        r#"claim {"key":"job","session":"s","lease_ms":9,"stall_ms":9,"generation":1,"cycle":0,"footing":"asking"}
stand {"key":"job","claim":"$0"}
progress {"key":"job","claim":"$0","text":"t","delivered":true}
claim {"key":"job","lease_ms":0,"generation":9007199254740991,"cycle":1,"witness":"$c"}
confirm {"key":"job","claim":"$3","witnesses":["$c"],"takes":[{"key":"job","cell":"$c","claim":"$0"}]}
release {"key":"job","claim":"$3","evidence":"e"}"#,
        r#"claim {"key":"task","repo":"h/r","paths":{"repo":"h/r","globs":["a/**/[b-c]?*.rs"]},"lease_ms":9,"generation":1,"offer":"$c"}
handoff {"key":"task","repo":"h/r","claim":"$0","reason":"r"}
yield {"key":"task","claim":"$0","to":{"key":"job","cell":"$c","claim":"$1"}}
decline {"key":"task","offer":"$c"}"#,
        r#"task {"key":"a","number":1,"allowance":"$a","set":[{"added":1},{"offered":1},{"title":"t"},{"after":[{"key":"b"},true]},{"parent":{"key":"task"}},{"label":["l",true]}]}
task {"key":"b","number":1,"allowance":"$a","set":[{"added":2},{"defer":9},{"expires":9},{"after":[{"key":"a"},true]},{"priority":0},{"cycle":1}],"imported":"open"}
task {"key":"task","number":7,"set":[{"body":"b"},{"cancelled":true},{"parent":{"key":"a"}},{"attempts":1},{"aside":"why"}],"seen":["$0"]}
task {"key":"task","number":2,"allowance":"$a","set":[{"paths":{"repo":"h/r","globs":["a"]}}],"settles":["$1"]}
comment {"key":"a","text":"t","by":"b","time":3}
handoff {"key":"a","claim":"$0","review":"$0","branch":"b","commit":"c"}"#,
        r#"hello {"name":"n","hardware":{"os":"o","cpus":1,"machine":"$c"},"addresses":["/ip4/192.0.2.1/udp/1/quic-v1"]}
warning {"subject":"job","evidence":"e"}
!heartbeat {"session":"s"}
file {"artifact":"$c","size":1,"recipients":["$c"]}
x-own {}"#,
    ];
    let batch = codec::encode(&ledger.serve(&wants, usize::MAX).unwrap().batch);
    texts.into_iter().map(|text| text.as_bytes().to_vec()).chain([batch]).collect()
}
