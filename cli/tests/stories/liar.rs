//! A hub that lies: a proxy with the real hub's key, which changes each page and signs it again.
//! It follows `docs/protocol.md`, and uses nothing private to the protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use creatura_actors::Home;
use creatura_ledger::fleet::Incarnation;
use creatura_ledger::sync::{Batch, Page, RawEntry};
use creatura_ledger::trust::{NodeKey, Purpose, Signed, Token};
use creatura_ledger::{Blob, Digest, FleetId, codec};

use crate::harness::*;
use crate::relay::*;

const PULLED: u32 = 3;
const LIES: usize = 6;

fn lie(number: usize, batch: &mut Batch, key: &NodeKey, fleet: FleetId) {
    let payload = Blob::from(br#"{"subject":"forged","evidence":"e"}"#.to_vec());
    let invent = |cell: Digest, seq: u64, previous: Option<Digest>| {
        let header = (
            cell,
            seq,
            previous,
            creatura_actors::machine::now(),
            "warning",
            Digest::of("creatura payload", &[&payload]),
        );
        RawEntry { header: key.sign(Purpose::Entry, fleet, &header), payload: payload.clone() }
    };
    let Some(real) = batch.entries.first().cloned() else { return };
    match number {
        0 => batch.entries[0].payload = payload.clone(),
        1 => {
            let mut header = real.header.0.to_vec();
            let in_the_hash_of_its_payload = header.len() - 70;
            header[in_the_hash_of_its_payload] ^= 1;
            batch.entries[0].header = Signed(header.into());
        }
        // In a member's cell.
        2 => {
            let cell = Digest(real.header.0[42..74].try_into().unwrap());
            batch.entries.push(invent(cell, 999, Some(real.header.hash())));
        }
        // As a vessel that it endorses itself.
        3 => {
            let endorsement = codec::encode(&(
                key.id(),
                [9u8; 32],
                false,
                "forged",
                creatura_actors::machine::now(),
            ));
            batch.articles.push(key.sign(Purpose::Article, fleet, &("endorsement", endorsement)));
            batch.cells.push(key.sign(Purpose::Cell, fleet, &(key.id(), key.id(), "forged")));
            batch.entries.push(invent(
                Digest::of("creatura cell", &[&key.id().0, &key.id().0, b"forged"]),
                0,
                None,
            ));
        }
        4 => {
            batch.entries.reverse();
            batch.entries.rotate_left(1);
        }
        _ => batch.entries = batch.entries.iter().step_by(2).cloned().collect(),
    }
}

#[test]
fn a_lying_hub_gets_nothing_false_into_any_ledger() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    let key = NodeKey::from_token(&std::fs::read_to_string(hub.file("hub.key")).unwrap()).unwrap();
    let fleet = Home::new(&laptop.home).unwrap().identity().unwrap().fleet();
    let telling = Arc::new(AtomicUsize::new(0));
    let number = telling.clone();
    let liar = Proxy::before(&hub, move |mut answer| {
        let (version, variant, head, body): (u8, u32, Signed, Blob) =
            codec::decode(&answer.body).unwrap();
        if let Some((PULLED, mut page)) = codec::decode::<(u32, Page)>(&body) {
            lie(number.load(Ordering::Relaxed), &mut page.batch, &key, fleet);
            let (request, _, store): (Digest, Digest, Option<(Incarnation, [u64; 4])>) =
                head.peek(Purpose::Answer, fleet).unwrap();
            let body = Blob::from(codec::encode(&(PULLED, page)));
            let head = key.sign(
                Purpose::Answer,
                fleet,
                &(request, Digest::of("creatura body", &[&body]), store),
            );
            answer.body = codec::encode(&(version, variant, head, body));
        }
        Some(answer)
    });
    laptop.run(&format!("cell add-hub --yes {}", liar.url)).ok();
    let desk = laptop.by_files("desk");

    for number in 0..LIES {
        telling.store(number, Ordering::Relaxed);
        for (writer, reader) in [(&laptop, &desk), (&desk, &laptop)] {
            writer.write(warnings(&format!("true-{number}"), 20)).ok();
            writer.run("cell sync");
            let ran = reader.run("cell sync");
            if number < 4 {
                ran.fails(1, "did not pass the checks");
            }
            assert!(
                !reader.ledger().contains("forged")
                    && !reader.run("cell vessels").ok().contains("forged")
            );
        }
    }
    assert_ne!(laptop.ledger(), desk.ledger());

    let address = laptop.up("")["listen"][0].as_str().unwrap().to_owned();
    desk.up(&format!("--peer {address}"));
    converge(&[&laptop, &desk]);
    assert_eq!(laptop.ledger(), desk.ledger());
    assert_eq!(desk.entries("--kind warning").len(), LIES * 2 * 20);
    assert_eq!(desk.json("cell verify")["bad"], 0);
}
