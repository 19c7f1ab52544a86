use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub(super) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Three vessels and a copy of one of them work on two keys, and now and then hear each other.
pub(super) fn history(script: &[(usize, u8, u8, u64)]) -> Batch {
    let mut laptop = Machine::founder(1);
    let (desk, server) = (laptop.invite(2, "desk"), laptop.invite(3, "server"));
    let mut machines = [desk.twin(), desk, server, laptop];
    for &(who, what, which, seconds) in script {
        let work = ["a", "b"][usize::from(which % 2)];
        let act = match what {
            0 | 1 => claim(work),
            2 => claim_again(work),
            3 => step(work, &seconds.to_string()),
            4 => release(work),
            5 => handoff(work),
            6 => warning(work),
            8 | 9 => {
                let (machine, now) = (&mut machines[who], at(seconds));
                let offered = machine.ledger.task(&key(work), now).unwrap();
                let repo = Repo::at("/r").unwrap();
                let paths = Paths::new(repo, Glob::expand("*").unwrap()).ok().filter(|_| which > 1);
                let bid = Bid { offer: offered.and_then(|it| it.offer), paths, ..bid(work) };
                _ = machine.ask(bid, seconds).map(|claim| machine.decide(claim, seconds));
                continue;
            }
            10 if which == 0 => {
                _ = machines[3].change(Change::Withdraw(key(work)), seconds);
                continue;
            }
            10 => {
                _ = machines[3].offer(key(work), vec![], seconds);
                continue;
            }
            11.. => Act::Decline { work: key(work), reason: None },
            7 => {
                let heard = everything(&machines[usize::from(which)].ledger);
                machines[who].ledger.merge(heard, at(seconds)).unwrap();
                continue;
            }
        };
        _ = machines[who].act(act, seconds);
    }
    let mut all = machines[3].blank();
    for machine in &machines {
        all.merge(everything(&machine.ledger), at(0)).unwrap();
    }
    everything(&all)
}

type Summary = (Digest, Vec<Line>, Vec<BoardRow>, Vec<Fork>, [Vec<Task>; 2]);

pub(super) fn summary(ledger: &mut Board) -> Summary {
    ledger.assert_invariants().unwrap();
    let board = ledger.page(true, None, at(400)).unwrap().rows;
    let offers = [&TaskState::ALL[..], &[]].map(|states| all_tasks(ledger, states, 400));
    (ledger.digest().unwrap(), lines(ledger), board, ledger.forks().unwrap(), offers)
}

fn read_as_everything(bytes: &[u8], ledger: &mut Board) {
    let text = String::from_utf8_lossy(bytes);
    let (_, _) = (Ticket::from_token(&text), serde_json::from_slice::<Record>(bytes));
    let (_, _) = (codec::decode::<Ticket>(bytes), codec::decode::<Outline>(bytes));
    let (_, _) = (codec::decode::<Membership>(bytes), codec::decode::<Branch>(bytes));
    _ = codec::decode::<JoinRequest>(bytes).map(|request| request.verify(at(0)));
    for kind in [
        "hello",
        "claim",
        "confirm",
        "decline",
        "progress",
        "heartbeat",
        "warning",
        "task",
        "comment",
    ] {
        Payload::read(kind, bytes);
    }
    let signed = Signed(bytes.to_vec().into());
    let entry = RawEntry { header: signed.clone(), payload: signed.0.clone() };
    let wrapped =
        Batch { articles: vec![signed.clone()], cells: vec![signed], entries: vec![entry] };
    for batch in codec::decode(bytes).into_iter().chain([wrapped]) {
        ledger.merge(batch, at(0)).unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_order_duplication_and_split_gives_one_digest_and_one_board(
        script in vec((0..4usize, 0..12u8, 0..4u8, 0..200u64), 10..70),
        dropped in vec(any::<prop::sample::Index>(), 0..4),
        repeated in vec(any::<prop::sample::Index>(), 0..20),
        order in vec(any::<u32>(), 170),
        splits in vec(1..9usize, 1..6),
    ) {
        let mut whole = history(&script);
        for index in dropped {
            if whole.entries.len() > 1 {
                whole.entries.remove(index.index(whole.entries.len()));
            }
        }
        prop_assume!(!whole.entries.is_empty());
        let laptop = Machine::founder(1);
        let mut at_once = laptop.blank();
        at_once.merge(whole.clone(), at(300)).unwrap();

        let repeats = repeated.iter().map(|index| index.get(&whole.entries));
        let mut shuffled: Vec<_> = order.iter().zip(whole.entries.iter().chain(repeats)).collect();
        shuffled.sort_by_key(|(rank, _)| **rank);
        let mut shuffled = shuffled.into_iter().map(|(_, entry)| entry.clone()).peekable();
        let disk = MemoryDisk::default();
        let mut piecemeal = Board::open(disk.open(), laptop.me.owner()).unwrap();
        for size in splits.iter().cycle() {
            let entries = shuffled.by_ref().take(*size).collect();
            let merged = piecemeal.merge(Batch { entries, ..whole.clone() }, at(300)).unwrap();
            prop_assert_eq!(merged.refused.total(), 0);
            if shuffled.peek().is_none() {
                break;
            }
        }
        let expected = summary(&mut at_once);
        prop_assert_eq!(expected.1.len(), whole.entries.len());
        prop_assert_eq!(&summary(&mut piecemeal), &expected);
        let mut reopened = Board::open(disk.open(), laptop.me.owner()).unwrap();
        prop_assert_eq!(&summary(&mut reopened), &expected);
    }

    #[test]
    fn leaving_out_any_entry_changes_the_digest(
        script in vec((0..4usize, 0..12u8, 0..4u8, 0..200u64), 20..40),
        dropped in any::<prop::sample::Index>(),
    ) {
        let mut batch = history(&script);
        let (mut whole, mut short) = (Machine::founder(1).blank(), Machine::founder(1).blank());
        whole.merge(batch.clone(), at(0)).unwrap();
        batch.entries.remove(dropped.index(batch.entries.len()));
        short.merge(batch, at(0)).unwrap();
        prop_assert_ne!(whole.digest(), short.digest());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_bytes_make_a_decoder_panic_or_add_an_entry(
        noise in vec(any::<u8>(), 0..300),
        edits in vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), 250..=255u8]), 1..5),
        cut in any::<prop::sample::Index>(),
    ) {
        let mut laptop = Machine::founder(1);
        laptop.act(claim("k"), 1).unwrap();
        let (batch, digest) = (everything(&laptop.ledger), laptop.ledger.digest());
        read_as_everything(&noise, &mut laptop.ledger);
        for mut bytes in [codec::encode(&batch), batch.entries[0].header.0.to_vec(), batch.entries[0].payload.to_vec()] {
            for (index, byte) in &edits {
                *index.get_mut(&mut bytes) = *byte;
            }
            read_as_everything(&bytes, &mut laptop.ledger);
            read_as_everything(&bytes[..cut.index(bytes.len())], &mut laptop.ledger);
        }
        prop_assert_eq!(laptop.ledger.digest(), digest);
    }
}
