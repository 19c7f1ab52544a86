use std::collections::BTreeSet;

use ed25519_dalek::Signer;
use proptest::prelude::*;

use super::*;
use crate::entry::Entry;

/// An entry of `machine`'s shell after `parent`, in an envelope of that version.
fn craft(
    machine: &Machine,
    parent: Option<Place>,
    number: usize,
    version: u8,
    is_signed_well: bool,
) -> (Place, RawEntry) {
    let (cell, payload) = (machine.shell(), number.to_string().into_bytes());
    let raw = Entry::sign(&cell, machine.me.fleet(), parent, at(1), "x-note", payload).raw;
    let mut bytes = raw.header.0[..raw.header.0.len() - 64].to_vec();
    bytes[9] = version;
    bytes.extend(cell.signing.sign(if is_signed_well { &bytes } else { b"other" }).to_bytes());
    let header = Signed(bytes.into());
    let place = Place {
        cell: cell.id(),
        seq: parent.map_or(0, |it| it.seq + 1),
        id: EntryId(header.hash().0),
    };
    (place, RawEntry { header, ..raw })
}

fn listed(ledger: &Ledger) -> BTreeSet<Place> {
    lines(ledger).iter().map(|line| line.order.place).collect()
}

#[test]
fn a_relay_can_change_no_signature_inside_a_chain_of_either_version() {
    for version in [1, 2] {
        let mut laptop = Machine::founder(1);
        let first = laptop.write("first", 0);
        let mut batch = everything(&laptop.ledger);
        let mut place = Place { cell: laptop.shell().id(), seq: 0, id: first };
        for number in 1..4 {
            let (next, mut raw) =
                craft(&laptop, Some(place), number, if number == 2 { version } else { 2 }, true);
            if number == 2 {
                raw.header.0 = flip(&raw.header.0, raw.header.0.len() - 9);
            }
            place = next;
            batch.entries.push(raw);
        }
        let merged = merge(&mut laptop.blank(), batch, 9);
        assert_eq!((merged.entries, merged.refused.of(Flaw::Tampered)), (3, 1));
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// Each entry picks its parent among the last three, so there are forks. Some are signed badly,
    /// some are of version 1, and some never arrive.
    #[test]
    fn the_same_entries_belong_in_any_order_though_a_member_signs_badly(
        shapes in proptest::collection::vec((0..3usize, 0..10u8, proptest::bool::weighted(0.9)), 1..14),
        order in Just(Vec::from_iter(0..15usize)).prop_shuffle(),
        size in 1..16usize,
        trusted in proptest::option::of(0..14usize),
    ) {
        let mut laptop = Machine::founder(1);
        let mut desk = laptop.invite(2, "desk");
        desk.write("only for its cell's endorsement", 0);
        let proofs = Batch { entries: Vec::new(), ..everything(&desk.ledger) };
        let mut all: Vec<(Place, RawEntry, Option<usize>)> = Vec::new();
        let (is_good, is_new) = (|at: usize| shapes[at].1 % 2 == 0, |at: usize| shapes[at].1 > 1);
        for (at, (back, ..)) in shapes.iter().enumerate() {
            let parent = at.checked_sub(1 + back / 2);
            let (place, raw) = craft(&desk, parent.map(|it| all[it].0), at, 1 + u8::from(is_new(at)), is_good(at));
            all.push((place, raw, parent));
        }

        let tip = trusted.map(|at| at % all.len());
        let (mut named, mut expected) = (BTreeSet::from_iter(tip), BTreeSet::new());
        for at in (0..all.len()).rev() {
            let is_named = named.contains(&at);
            let is_sound = shapes[at].2 && (is_good(at) || is_new(at) && is_named);
            if is_sound && (tip.is_none() || is_named) {
                expected.insert(all[at].0);
                named.extend(all[at].2);
            }
        }
        let mut revocation = Batch::default();
        if let Some(tip) = tip {
            let owner = laptop.me.owner_key().unwrap();
            laptop.ledger.revoke(owner, desk.me.vessel(), "lost", &[all[tip].0], at(5)).unwrap();
            revocation = everything(&laptop.ledger);
        }

        // What was refused comes again, as it does when a gap is asked for.
        let mut ledger = laptop.blank();
        let sent = Vec::from_iter(order.iter().filter(|at| **at == 14 || shapes.get(**at).is_some_and(|it| it.2)));
        for part in (0..=all.len()).flat_map(|_| sent.chunks(size)) {
            let entries = part.iter().filter_map(|at| Some(all.get(**at)?.1.clone())).collect();
            merge(&mut ledger, Batch { entries, ..proofs.clone() }, 9);
            if part.contains(&&14) {
                merge(&mut ledger, revocation.clone(), 9);
            }
        }
        prop_assert_eq!(listed(&ledger), expected);
        prop_assert_eq!(ledger.verify(None).unwrap().bad, 0);
    }
}
