use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn moved(synced: Synced) -> (u64, u64) {
    assert_eq!(synced.legs[0].problem, None);
    (synced.sent, synced.received)
}

#[test]
fn a_sync_moves_what_is_missing_and_the_next_is_one_small_exchange() {
    let mut net = Net::new(2, false);
    net.write(0, "a", 700);
    net.write(1, "b", 900);
    assert_eq!(moved(net.sync(0, 1)), (700, 900));
    assert!(net.agree());
    assert_eq!(moved(net.sync(0, 1)), (0, 0));
    assert!(net.traffic.requests == 1 && net.traffic.bytes < 1000, "{}", net.traffic.bytes);
}

#[test]
fn one_new_entry_among_many_cells_costs_little() {
    let mut net = Net::new(2, false);
    (0..600).for_each(|cell| net.write(1, &cell.to_string(), 2));
    assert_eq!(moved(net.sync(0, 1)), (0, 1200));
    net.write(1, "77", 1);
    assert_eq!(moved(net.sync(0, 1)), (0, 1));
    assert!(net.traffic.requests <= 5 && net.traffic.bytes < 8000, "{}", net.traffic.bytes);
}

#[test]
fn of_two_that_write_and_sync_with_a_third_at_once_one_sees_both() {
    let mut net = Net::new(3, false);
    for node in [0, 1, 0] {
        net.sync(node, 2);
    }
    for index in 0..2 {
        net.write(index, "a", 1);
        let node = &mut net.nodes[index];
        let now = node.now(net.time);
        node.protocol.start(
            &mut node.ledger,
            Operation::Sync,
            vec![Target::Address("2".into())],
            now,
        );
    }
    (0..2).for_each(|index| net.until(5, |net| net.nodes[index].protocol.poll_synced().is_some()));
    assert!(net.nodes[..2].iter().any(|node| node.ledger.entry_count() == 2));
}

#[test]
fn the_largest_payloads_cross_in_bounded_pages() {
    let mut net = Net::new(2, false);
    for node in &mut net.nodes {
        node.fill(&node.me.node_cell(), 70, "e".repeat(PAYLOAD_BYTES_MAX), T0);
    }
    assert_eq!(moved(net.sync(0, 1)), (70, 70));
}

#[test]
fn long_branches_of_a_fork_are_found_in_few_steps() {
    let mut net = Net::new(2, false);
    net.write(0, "a", 2000);
    net.sync(0, 1);
    let backup = net.nodes[0].disk.backup();
    net.write(0, "a", 300);
    net.sync(0, 1);
    net.nodes[0] = Node::new(net.nodes[0].me.clone(), backup, false, 9);
    net.write(0, "a", 200);

    assert_eq!(moved(net.sync(0, 1)), (200, 300));
    assert!(net.agree() && net.nodes[1].ledger.forks().unwrap().len() == 1);
    assert!(
        net.traffic.requests < 20 && net.traffic.bytes < 3 * 500 * 260,
        "{}",
        net.traffic.bytes
    );
}

#[test]
fn a_newcomer_shares_its_catch_up_between_peers() {
    let mut net = Net::new(4, true);
    net.write(0, "a", 3000);
    (1..3).for_each(|to| _ = net.sync(0, to));
    net.traffic = Traffic::default();
    (0..3).for_each(|to| net.connect(3, to));
    net.until(5, |net| net.nodes[3].ledger.entry_count() == 3000);
    let once = codec::encode(&everything(&net.nodes[0].ledger)).len();
    assert!(net.traffic.bytes < once * 5 / 4, "{} for {once}", net.traffic.bytes);
}

#[test]
fn a_write_goes_out_by_broadcast_and_a_large_one_by_hint() {
    let mut net = Net::new(3, true);
    net.connect(0, 1);
    net.connect(2, 1);
    net.until(5, Net::agree);
    net.write(0, "a", 1);
    net.step();
    net.step();
    assert_eq!((net.nodes[1].ledger.entry_count(), net.traffic.forwards), (1, 1));
    net.until(10, Net::agree);
    net.write(0, "a", 500);
    // Sooner than any periodic check could carry it over two hops.
    net.until(1, Net::agree);
}

#[test]
fn a_chain_of_nodes_converges_with_every_broadcast_lost() {
    let mut net = Net { broadcasts_lost: true, ..Net::new(4, true) };
    (0..3).for_each(|from| net.connect(from, from + 1));
    net.until(20, Net::agree);
    (0..4).for_each(|node| net.write(node, "a", 3));
    net.until(20, Net::agree);
    assert_eq!(net.nodes[3].ledger.entry_count(), 12);
}

#[test]
fn a_round_outlasts_lost_frames_and_a_restart_but_not_silence() {
    let mut net = Net::new(2, false);
    net.write(1, "a", 5);
    net.sync(0, 1);
    net.nodes[1] = Node::new(net.nodes[1].me.clone(), net.nodes[1].disk.clone(), false, 9);
    net.write(1, "a", 1);
    net.in_flight.push((1, Event::Connected { peer: net.id(0), dialed: None }));
    assert_eq!(moved(net.sync(0, 1)), (0, 1));

    net.mute = Some(1);
    assert_eq!(net.sync(0, 1).legs[0].problem.as_deref(), Some("it stopped answering"));
    assert!((5..15).contains(&net.traffic.requests), "{}", net.traffic.requests);
}

#[test]
fn a_full_disk_or_a_wrong_clock_at_the_peer_is_named() {
    let mut net = Net::new(2, false);
    net.sync(0, 1);
    net.write(0, "a", 1);
    net.nodes[1].disk.set_full(true);
    assert_eq!(net.sync(0, 1).legs[0].problem.as_deref(), Some("its disk is full"));
    net.nodes[1].disk.set_full(false);
    net.nodes[1].skew = Duration::from_secs(400);
    assert!(net.sync(0, 1).legs[0].problem.as_ref().unwrap().contains("400 s ahead"));
    net.nodes[1].skew = Duration::from_secs(240);
    assert_eq!(moved(net.sync(0, 1)), (1, 0));
}

#[test]
fn redial_backs_off_and_never_gives_up() {
    let mut net = Net::new(1, true);
    let node = &mut net.nodes[0];
    let config =
        Config { background: true, addresses: vec!["nowhere".into()], ..Config::default() };
    node.protocol = Protocol::new(node.me.clone(), config, [0; 32], &node.ledger).unwrap();
    net.until(300, |net| net.traffic.dials.len() == 15);
    let waits: Vec<_> = net.traffic.dials.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(waits[0] < Duration::from_millis(200), "{waits:?}");
    assert!(waits[8..].iter().all(|wait| (3..20).contains(&wait.as_secs())), "{waits:?}");
}

#[test]
fn a_dial_that_began_before_a_sync_does_not_fail_it() {
    let mut net = Net::new(2, true);
    let (node, target) = (&mut net.nodes[0], Target::Address("1".into()));
    let config = Config { background: true, addresses: vec!["1".into()], ..Config::default() };
    node.protocol = Protocol::new(node.me.clone(), config, [0; 32], &node.ledger).unwrap();
    let now = node.now(Duration::ZERO);
    node.protocol.handle_timeout(&mut node.ledger, now);
    assert!(
        std::iter::from_fn(|| node.protocol.poll_command())
            .any(|it| matches!(it, Command::Dial(..)))
    );
    net.in_flight.push((0, Event::DialFailed(target, "asleep".into())));
    assert_eq!(net.sync(0, 1).legs[0].problem, None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    /// Each side holds any subset of a history with three branches.
    #[test]
    fn one_round_gives_both_sides_the_union(held in vec(0..4u8, 250), run in 1..20usize) {
        let mut source = Net::new(3, false);
        source.write(2, "a", 40);
        let backup = source.nodes[2].disk.clone().backup();
        let mut whole = Batch::default();
        for branch in 0..3 {
            source.nodes[2] = Node::new(source.nodes[2].me.clone(), backup.backup(), false, 0);
            source.time += LATENCY;
            source.write(2, "a", 70);
            let batch = everything(&source.nodes[2].ledger);
            let entries = [&whole.entries, &batch.entries[40.min(40 * branch)..]].concat();
            whole = Batch { entries, ..batch };
        }
        let mut net = Net::new(2, false);
        let side = |index: usize| held[index / run];
        for (node, bit) in net.nodes.iter_mut().zip([1, 2]) {
            let mine = whole.entries.iter().enumerate().filter(|(index, _)| side(*index) & bit != 0);
            let entries = mine.map(|(_, entry)| entry.clone()).collect();
            node.ledger.merge(Batch { entries, ..whole.clone() }, T0).unwrap();
        }
        let only = |bit| (0..250).filter(|index| side(*index) == bit).count() as u64;
        prop_assert_eq!(moved(net.sync(0, 1)), (only(1), only(2)));
        prop_assert!(net.agree());
    }
}

#[test]
fn a_store_that_another_process_used_meanwhile_is_not_taken_for_a_snapshot() {
    let keeps_its_seat = |is_told: bool| {
        let mut net = Net::new(2, false);
        let Node { me, ledger, protocol, .. } = &mut net.nodes[1];
        ledger.incarnate(7).unwrap();
        let second = Protocol::new(me.clone(), Config::default(), [9; 32], ledger).unwrap();
        let first = std::mem::replace(protocol, second);
        net.write(1, "a", 3);
        let seat = net.sync(0, 1).heard()[0];

        let Node { ledger, protocol, .. } = &mut net.nodes[1];
        *protocol = first;
        if is_told {
            protocol.handle_reopened(ledger);
        }
        net.connect(0, 1);
        net.sync(0, 1).heard() == [seat]
    };
    assert_eq!([true, false].map(keeps_its_seat), [true, false]);
}

impl Net {
    fn start_witnessing(&mut self, from: usize, to: usize) {
        let (target, node) = (Target::Vessel(self.id(to)), &mut self.nodes[from]);
        let (operation, now) =
            (Operation::Witness { patience: Duration::from_secs(5) }, node.now(self.time));
        node.protocol.start(&mut node.ledger, operation, vec![target], now);
    }

    /// How many requests a claim's round takes.
    fn witness(&mut self, from: usize, to: usize) -> usize {
        self.traffic = Traffic::default();
        self.start_witnessing(from, to);
        self.until(5, |net| net.nodes[from].protocol.poll_synced().map(|it| moved(it.1)).is_some());
        let [one, other] = [from, to].map(|it| self.nodes[it].ledger.digest().unwrap());
        assert_eq!(one, other);
        self.traffic.requests
    }
}

#[test]
fn a_claims_round_is_one_swap_unless_more_than_a_few_entries_have_changed() {
    let mut net = Net::new(3, false);
    for (from, to) in [(0, 1), (2, 1), (2, 0), (0, 1)] {
        net.sync(from, to);
    }
    net.write(2, "c", 2);
    net.sync(2, 0);
    (0..2).for_each(|node| net.write(node, "a", 3));
    assert_eq!(net.witness(0, 1), 1);
    net.write(1, "b", 1);
    assert_eq!(net.witness(0, 1), 1);

    for node in 0..2 {
        net.write(node, "a", SWAP_ENTRIES_MAX + 1);
        assert!(net.witness(0, 1) > 1);
        net.nodes[node].ledger.decree(&[1; 32].into(), "x", vec![node as u8]).unwrap();
        assert!(net.witness(0, 1) > 1);
    }
}

#[test]
fn a_peer_that_has_restarted_or_lost_its_own_entries_is_compared_with_again() {
    let mut net = Net::new(3, false);
    let backup = net.nodes[1].disk.backup();
    net.sync(0, 1);
    net.sync(0, 1);
    let level = net.nodes[1].ledger.level();
    net.write(0, "a", 2);
    assert_eq!(net.witness(0, 1), 1);
    // It has come as far again, with other entries.
    net.nodes[1] = Node::new(net.nodes[1].me.clone(), backup, false, 9);
    let article = net.nodes[0].me.article().clone();
    net.nodes[1].ledger.enrol(&article).unwrap();
    net.write(1, "b", 2);
    assert_eq!(net.nodes[1].ledger.upheavals(), level.upheavals);
    net.nodes[1] = Node::new(net.nodes[1].me.clone(), net.nodes[1].disk.backup(), false, 10);
    net.connect(0, 1);
    assert!(net.witness(0, 1) > 1);

    // A copy of its home has written what only this side has.
    net.nodes[2] = Node::new(net.nodes[1].me.clone(), net.nodes[1].disk.backup(), false, 11);
    net.write(2, "b", 1);
    let copied = everything(&net.nodes[2].ledger);
    net.witness(0, 1);
    net.nodes[0].ledger.merge(copied, T0).unwrap();
    assert!(net.witness(0, 1) > 1);
}

#[test]
fn a_swap_each_second_does_not_put_off_the_comparison_that_finds_a_hidden_entry() {
    // Only one compares unasked: the one that swaps, with a hub, or else the other.
    for watcher in 0..2 {
        let (mut net, quiet) = (Net { broadcasts_lost: true, ..Net::new(2, true) }, 1 - watcher);
        net.nodes[quiet] = Node::new(net.nodes[quiet].me.clone(), MemoryDisk::default(), false, 9);
        if watcher == 0 {
            let hub = Contact { vessel: net.id(1), addresses: vec!["1".into()] };
            net.nodes[0].ledger.announce(&[1; 32].into(), hub, T0).unwrap();
        }
        (0..2).for_each(|_| _ = net.sync(0, 1));
        let backup = net.nodes[0].disk.backup();
        net.write(1, "hidden", 1);
        (0..2).for_each(|_| _ = net.witness(0, 1));
        // As if an answer had brought another entry in its place.
        net.nodes[0].ledger = Node::new(net.nodes[0].me.clone(), backup, true, 0).ledger;
        let (cell, now) = (net.nodes[0].me.node_cell(), net.nodes[0].now(net.time).wall);
        net.nodes[0].fill(&cell, 1, "{}".into(), now);
        net.nodes[0].ledger.take_changes();

        let counts = [(); 6].map(|()| {
            net.start_witnessing(0, 1);
            (0..100).for_each(|_| net.step());
            net.nodes[watcher].ledger.entry_count()
        });
        assert_eq!([counts[0], counts[5]], [1, 2], "{watcher}");
    }
}

#[test]
fn of_two_that_write_and_swap_with_a_third_at_once_one_sees_both() {
    let mut net = Net::new(3, false);
    for node in [0, 1, 0, 1, 0] {
        net.sync(node, 2);
    }
    net.traffic = Traffic::default();
    for index in 0..2 {
        net.write(index, "a", 1);
        net.start_witnessing(index, 2);
    }
    (0..2).for_each(|index| net.until(5, |net| net.nodes[index].protocol.poll_synced().is_some()));
    assert_eq!(net.traffic.requests, 2);
    assert!(net.nodes[..2].iter().any(|node| node.ledger.entry_count() == 2));
}

#[test]
fn what_a_claims_rounds_have_given_every_neighbour_is_not_broadcast() {
    let mut net = Net::new(3, true);
    (1..3).for_each(|to| _ = net.sync(0, to));
    let rest = |net: &mut Net| (0..50).for_each(|_| net.step());
    for (other, broadcasts) in [(Some(2), 0), (None, 1)] {
        net.until(20, Net::agree);
        rest(&mut net);
        net.traffic = Traffic::default();
        // It is written during one round, and goes with the next.
        net.start_witnessing(0, 1);
        net.write(0, "a", 1);
        other.into_iter().for_each(|to| net.start_witnessing(0, to));
        (0..2).for_each(|_| net.step());
        net.start_witnessing(0, 1);
        (0..6).for_each(|_| net.step());
        assert!(net.agree());
        assert_eq!(net.traffic.broadcasts, broadcasts);
    }
}
