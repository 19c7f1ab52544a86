//! Ledgers of many full pages.

use super::*;

const ENTRIES: u64 = 2500;

/// About 34 pages.
fn fill(node: &mut Node) {
    node.fill(&node.me.node_cell(), ENTRIES as usize, "e".repeat(10_030), T0);
}

#[test]
fn quick_peers_are_asked_ahead_and_still_take_turns() {
    let mut net = Net::new(3, true);
    fill(&mut net.nodes[0]);
    net.sync(0, 1);
    let once = std::mem::take(&mut net.traffic).bytes;
    (0..2).for_each(|to| net.connect(2, to));
    let (mut turns, mut merged_with_a_request_out) = (Vec::new(), 0);
    let deadline = net.time + Duration::from_secs(5);
    while net.nodes[2].ledger.entry_count() < ENTRIES {
        assert!(net.time < deadline);
        let (before, bytes) = (net.nodes[2].ledger.entry_count(), net.traffic.bytes);
        let served = [0, 1].map(|it| net.nodes[it].protocol.report().served);
        net.step();
        assert!(net.nodes[2].ledger.take_changes().wants().is_empty(), "a page was left unseen");
        turns.extend((0..2).filter(|it| net.nodes[*it].protocol.report().served > served[*it]));
        let no_page_came = net.traffic.bytes - bytes < 10_000;
        merged_with_a_request_out +=
            u32::from(no_page_came && net.nodes[2].ledger.entry_count() > before);
    }
    assert!(merged_with_a_request_out > 20, "{merged_with_a_request_out}");
    let longest = turns.chunk_by(|a, b| a == b).map(<[_]>::len).max();
    assert_eq!(longest, Some(16), "{turns:?}");
    // The last 256 entries take no turns, so both peers may send them.
    assert!(
        net.traffic.bytes < once + once * 256 / ENTRIES as usize,
        "{} for {once}",
        net.traffic.bytes
    );
}

#[test]
fn one_round_brings_all_that_a_revocation_trusts() {
    let mut net = Net::new(3, false);
    fill(&mut net.nodes[1]);
    net.sync(0, 1);
    let lost = net.id(1);
    let Node { me, ledger, .. } = &mut net.nodes[0];
    let tips = ledger.weigh_revocation(lost, &Keep::default()).unwrap().unwrap().tips;
    ledger.revoke(me.owner_key().unwrap(), lost, "lost", &tips, T0).unwrap();
    let synced = net.sync(2, 0);
    assert_eq!((synced.received, &synced.legs[0].problem), (ENTRIES, &None));
}

#[test]
fn so_does_one_with_a_peer_that_has_yet_to_cut_the_chain() {
    let mut net = Net::new(3, false);
    net.sync(2, 0);
    net.write(1, "shell", 3);
    net.sync(0, 1);
    let lost = net.id(1);
    let tips = net.nodes[0].ledger.weigh_revocation(lost, &Keep::default()).unwrap().unwrap().tips;
    net.write(1, "shell", 6000);
    net.sync(0, 1);
    let Node { me, ledger, disk, .. } = &mut net.nodes[0];
    ledger.revoke(me.owner_key().unwrap(), lost, "lost", &tips, T0).unwrap();
    // It can take no further step, and the asker has heard of the revocation elsewhere.
    disk.set_full(true);
    let tips = ledger.frontier().marks(Branch::ROOT).flatten().filter_map(|mark| match mark {
        Mark::Article(id) => Some(Item::Article(id)),
        Mark::Tip(place) => Some(Item::Entry(place)),
        Mark::Gap(_) => None,
    });
    let wants = Vec::from_iter(tips.map(|item| Want { item, count: 1, forked: false }));
    let Batch { articles, cells, .. } = ledger.serve(&wants, usize::MAX).unwrap().batch;
    net.nodes[2].ledger.merge(Batch { articles, cells, entries: Vec::new() }, T0).unwrap();
    net.nodes[2].ledger.resettle_all(T0).unwrap();
    let synced = net.sync(2, 0);
    assert!(net.nodes[0].ledger.entry_count() > 3000);
    assert_eq!((synced.received, &synced.legs[0].problem), (3, &None));
}
