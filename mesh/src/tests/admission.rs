use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::protocol::admission::{MEMBER_RATE_MAX, NONCES_MAX, STRANGER_RATE_MAX};
use crate::wire::{self, *};

/// A node with three entries, and a hand that writes requests to it.
struct Door {
    net: Net,
    epoch: Epoch,
    nonces: u128,
}

impl Door {
    fn new() -> Self {
        let mut door = Self { net: Net::new(2, false), epoch: Epoch::default(), nonces: 0 };
        door.net.write(0, "a", 3);
        let member = door.member();
        let Reply::Refused(Refusal::Epoch { epoch, .. }) = door.ask(&member, &Op::Greet, |_| {})
        else {
            panic!()
        };
        Self { epoch, ..door }
    }

    fn member(&self) -> Identity {
        self.net.nodes[1].me.clone()
    }

    fn request(
        &mut self,
        me: &Identity,
        op: &Op,
        change: impl FnOnce(&mut RequestHead),
    ) -> Envelope {
        self.nonces += 1;
        let body = codec::encode(op);
        let mut head = RequestHead {
            sender: me.vessel(),
            endorsement: me.article().signed().clone(),
            time: T0,
            nonce: self.nonces.to_le_bytes(),
            receiver: self.net.id(0),
            epoch: self.epoch,
            body: body_hash(&body),
            incarnation: None,
            is_visiting: false,
            reminder: None,
        };
        change(&mut head);
        Envelope::request(me, &head, body.into())
    }

    fn feed(&mut self, from: VesselId, event: Event) -> Vec<Command> {
        let node = &mut self.net.nodes[0];
        let now = node.now(self.net.time);
        for event in [Event::Connected { peer: from, dialed: None }, event] {
            node.protocol.handle_event(&mut node.ledger, event, now);
        }
        std::iter::from_fn(|| node.protocol.poll_command()).collect()
    }

    fn knock(&mut self, from: VesselId, frame: Blob) -> Answer {
        let commands = self.feed(from, Event::Request(from, frame, Receipt(0)));
        let reply = commands
            .into_iter()
            .find_map(|it| if let Command::Reply(_, it) = it { Some(it) } else { None });
        unframe(&reply.unwrap(), FRAME_BYTES_MAX).unwrap()
    }

    fn send(&mut self, from: VesselId, request: Envelope) -> Reply {
        let Answer::Sync(answer) = self.knock(from, frame(&Request::Sync(request))) else {
            panic!()
        };
        codec::decode(&answer.body).unwrap()
    }

    fn ask(&mut self, me: &Identity, op: &Op, change: impl FnOnce(&mut RequestHead)) -> Reply {
        let request = self.request(me, op, change);
        self.send(me.vessel(), request)
    }

    fn refused(&self) -> Refused {
        self.net.nodes[0].protocol.report().refused
    }
}

#[track_caller]
fn refusal(reply: Reply) -> Refusal {
    let Reply::Refused(refusal) = reply else { panic!("served: {reply:?}") };
    refusal
}

#[test]
fn a_request_is_served_once_and_not_after_a_restart() {
    let mut door = Door::new();
    let member = door.member();
    let request = door.request(&member, &Op::Greet, |_| {});
    assert!(matches!(door.send(member.vessel(), request.clone()), Reply::Greeted));
    assert_eq!(refusal(door.send(member.vessel(), request.clone())), Refusal::Replayed);
    let node = &door.net.nodes[0];
    door.net.nodes[0] = Node::new(node.me.clone(), node.disk.clone(), false, 9);
    assert!(matches!(refusal(door.send(member.vessel(), request)), Refusal::Epoch { .. }));
}

#[test]
fn forgetting_nonces_renews_the_epoch() {
    let mut door = Door::new();
    let member = door.member();
    let first = door.request(&member, &Op::Greet, |_| {});
    assert!(matches!(door.send(member.vessel(), first.clone()), Reply::Greeted));
    door.net.nodes[0]
        .protocol
        .admission
        .nonces
        .extend((1..NONCES_MAX).map(|it| (it as u128).to_be_bytes()));
    assert!(matches!(refusal(door.send(member.vessel(), first)), Refusal::Epoch { .. }));
    assert!(door.net.nodes[0].protocol.admission.nonces.is_empty());
}

#[test]
fn each_wrong_request_is_refused_with_its_reason_and_counted() {
    let mut door = Door::new();
    let (member, other) = (door.member(), door.net.id(1));
    let late = |head: &mut RequestHead| head.time = Timestamp::from_millis(T0.millis() - 360_000);
    assert_eq!(refusal(door.ask(&member, &Op::Greet, late)), Refusal::Clock { ahead_ms: 360_000 });
    assert_eq!(
        refusal(door.ask(&member, &Op::Greet, |head| head.receiver = other)),
        Refusal::OtherReceiver
    );

    let mut changed = door.request(&member, &Op::Greet, |_| {});
    changed.body = codec::encode(&Op::Push(Page::default())).into();
    assert_eq!(refusal(door.send(other, changed)), Refusal::Flawed(Flaw::Tampered));

    let foreigner = identities(2, 1).remove(0);
    assert_eq!(
        refusal(door.ask(&foreigner, &Op::Greet, |_| {})),
        Refusal::Flawed(Flaw::OtherFleet)
    );
    let stolen = door.request(&member, &Op::Greet, |_| {});
    assert_eq!(
        refusal(door.send(foreigner.vessel(), stolen.clone())),
        Refusal::Flawed(Flaw::Unendorsed)
    );
    // A stranger's own signature, over a member's endorsement.
    let mut head: RequestHead = stolen.head.peek(Purpose::Request, member.fleet()).unwrap();
    head.sender = foreigner.vessel();
    let posing = Envelope {
        head: foreigner.keys().node().sign(Purpose::Request, member.fleet(), &head),
        ..stolen.clone()
    };
    assert_eq!(
        refusal(door.send(foreigner.vessel(), posing.clone())),
        Refusal::Flawed(Flaw::Unendorsed)
    );
    head.sender = other;
    let forged = Envelope {
        head: foreigner.keys().node().sign(Purpose::Request, member.fleet(), &head),
        ..posing
    };
    assert_eq!(refusal(door.send(other, forged)), Refusal::Flawed(Flaw::Tampered));

    let want = Want { item: Item::Article(ArticleId([0; 32])), count: 1, forked: false };
    let greedy = Op::Pull { wants: vec![want; WANTS_MAX + 1], bytes_max: 1 };
    assert_eq!(refusal(door.ask(&member, &greedy, |_| {})), Refusal::Flawed(Flaw::Oversized));
    let whole = frame(&Request::Sync(stolen));
    for (from, bad) in [
        (other, whole[..whole.len() - 9].to_vec()),
        (other, vec![2; FRAME_BYTES_MAX + 1]),
        (foreigner.vessel(), vec![2; STRANGER_FRAME_BYTES_MAX + 1]),
        (other, vec![3, 0]),
        (other, vec![1, 0]),
    ] {
        assert!(matches!(door.knock(from, bad.into()), Answer::Unreadable));
    }

    let Refused { frames, requests, .. } = door.refused();
    let kinds = [
        Flaw::Tampered,
        Flaw::OtherFleet,
        Flaw::Unendorsed,
        Flaw::Oversized,
        Flaw::Malformed,
        Flaw::Newer,
        Flaw::Older,
    ];
    assert_eq!((kinds.map(|flaw| frames.of(flaw)), requests), ([2, 1, 2, 3, 1, 1, 1], 2));
    assert!(matches!(door.ask(&member, &Op::Greet, |_| {}), Reply::Greeted));
}

#[test]
fn a_peer_over_its_rate_is_told_to_wait() {
    let mut door = Door::new();
    for (from, rate) in [(VesselId([9; 32]), STRANGER_RATE_MAX), (door.net.id(1), MEMBER_RATE_MAX)]
    {
        door.net.time += Duration::from_secs(5);
        let served =
            (0..3 * rate).filter(|_| !matches!(door.knock(from, Blob::default()), Answer::Busy));
        assert_eq!(served.count() as u32, 2 * rate);
    }
}

#[test]
fn a_bad_entry_in_a_broadcast_or_a_push_is_counted_and_not_passed_on() {
    for by_push in [false, true] {
        let mut door = Door::new();
        let member = door.member();
        door.net.write(1, "b", 3);
        let mut batch = everything(&door.net.nodes[1].ledger);
        batch.entries[1].payload = b"{}".to_vec().into();
        let page = Page { batch, more: vec![] };
        if by_push {
            assert!(matches!(
                door.ask(&member, &Op::Push(page), |_| {}),
                Reply::Pushed { entries: 2, refused: 1, .. }
            ));
        } else {
            let news = frame(&News { nonce: 0, page });
            let stranger = VesselId([9; 32]);
            door.feed(stranger, Event::News(stranger, news.clone(), Receipt(0)));
            assert_eq!(door.net.nodes[0].ledger.entry_count(), 3);
            let commands =
                door.feed(member.vessel(), Event::News(member.vessel(), news, Receipt(0)));
            assert!(matches!(commands[..], [Command::Verdict(_, false)]));
        }
        assert_eq!(
            (door.net.nodes[0].ledger.entry_count(), door.refused().entries.of(Flaw::Tampered)),
            (5, 1)
        );
    }
}

/// Node 0 syncs with a stand-in for `peer`, and this returns the problem and the ops that it saw.
fn sync_with(
    peer: &Identity,
    signer: &Identity,
    reply: impl FnMut(&Op) -> Reply,
) -> (Option<String>, Vec<Op>) {
    let mut net = Net::new(1, false);
    net.write(0, "a", 3);
    run_with(&mut net.nodes[0], Operation::Sync, [peer, signer], reply)
}

pub(super) fn run_with(
    Node { protocol, ledger, .. }: &mut Node,
    operation: Operation,
    [peer, signer]: [&Identity; 2],
    mut reply: impl FnMut(&Op) -> Reply,
) -> (Option<String>, Vec<Op>) {
    let (now, mut seen) = (Now { wall: T0, steady: Duration::ZERO }, Vec::new());
    protocol.start(ledger, operation, vec![Target::Address("there".into())], now);
    let dialed = Some(Target::Address("there".into()));
    protocol.handle_event(ledger, Event::Connected { peer: peer.vessel(), dialed }, now);
    while let Some(command) = protocol.poll_command() {
        let Command::Request(_, request) = command else { continue };
        let Ok(Request::Sync(request)) = unframe(&request, FRAME_BYTES_MAX) else { panic!() };
        seen.push(codec::decode(&request.body).unwrap());
        assert!(seen.len() < 100, "the round does not end");
        let answer = match seen.last().unwrap() {
            Op::Greet => Reply::Refused(Refusal::Epoch {
                epoch: [1; 16],
                endorsement: Some(peer.article().signed().clone()),
            }),
            op => reply(op),
        };
        let answer = frame(&Answer::Sync(Envelope::answer(
            signer.keys().node(),
            signer.fleet(),
            request.head.hash(),
            None,
            &answer,
        )));
        protocol.handle_event(ledger, Event::Answer(peer.vessel(), answer), now);
    }
    (protocol.poll_synced().unwrap().1.legs.remove(0).problem, seen)
}

#[test]
fn a_node_that_is_dialed_learns_nothing_unless_it_proves_itself() {
    let [me, member, third] = &identities(1, 3)[..] else { panic!() };
    let foreigner = &identities(2, 1)[0];
    let empty = |_: &Op| Reply::Compared(vec![Some(Outline::Marks(vec![]))]);
    for (peer, signer, why) in
        [(foreigner, foreigner, "another fleet"), (member, third, "changed since")]
    {
        let (problem, seen) = sync_with(peer, signer, empty);
        assert!(
            problem.as_ref().unwrap().contains(why) && matches!(seen[..], [Op::Greet]),
            "{problem:?}"
        );
    }
    // It signs for this fleet, but shows another vessel's endorsement.
    let mut ledger = Ledger::open(MemoryDisk::default().open(), me.owner()).unwrap();
    let shown = member.article().signed().clone();
    assert!(crate::protocol::admission::introduce(&mut ledger, foreigner.vessel(), shown).is_err());
}

fn samples(door: &mut Door) -> Vec<Vec<u8>> {
    let batch = everything(&door.net.nodes[0].ledger);
    let frontier = door.net.nodes[0].ledger.frontier();
    let outline = frontier.outline(Branch::ROOT).unwrap();
    let Some(Mark::Tip(tip)) =
        frontier.marks(Branch::ROOT).flatten().find(|it| matches!(it, Mark::Tip(_)))
    else {
        panic!()
    };
    let want = Want { item: Item::Entry(tip), count: 2, forked: true };
    let page = Page {
        batch: Batch { entries: batch.entries[..1].to_vec(), ..Batch::default() },
        more: vec![want.item],
    };
    let branches = vec![(Branch::ROOT.children().last().unwrap(), Digest([3; 32]))];
    let endorsement = Some(Signed(vec![1].into()));
    let ops = [
        Op::Greet,
        Op::Compare { branches, then: Then::AwaitPush },
        Op::Pull { wants: vec![want], bytes_max: 70_000 },
        Op::Push(page.clone()),
        Op::ReadFile { artifact: Digest([4; 32]), offset: 1, bytes_max: 2 },
        Op::OfferFiles(vec![(Digest([4; 32]), 3)]),
        Op::WriteFile { artifact: Digest([4; 32]), size: 3, offset: 1, bytes: vec![9].into() },
    ];
    let refusals = [
        Refusal::Flawed(Flaw::Newer),
        Refusal::OtherReceiver,
        Refusal::Clock { ahead_ms: -1 },
        Refusal::Epoch { epoch: [1; 16], endorsement },
        Refusal::Replayed,
        Refusal::Unsupported,
        Refusal::Full,
        Refusal::Broken,
        Refusal::Revoked(Signed(vec![1].into())),
    ];
    let replies = [
        Reply::Greeted,
        Reply::Compared(vec![
            None,
            Some(outline),
            Some(Outline::Children([Digest([0; 32]); 16].into())),
        ]),
        Reply::Pulled(Page::default()),
        Reply::Chunk(Ok(vec![9].into())),
        Reply::Stocks(vec![
            Stock::Part(1),
            Stock::Whole,
            Stock::Expired,
            Stock::NoRoom,
            Stock::Mismatch,
        ]),
        Reply::Pushed { entries: 1, articles: 2, refused: 3, wants: vec![want] },
    ];
    let member = door.member();
    let request = door.request(&member, &Op::Greet, |head| head.epoch = [1; 16]);
    let frames = [
        frame(&Answer::Sync(Envelope::answer(
            member.keys().node(),
            member.fleet(),
            request.head.hash(),
            None,
            &Reply::Greeted,
        ))),
        frame(&Request::Sync(request)),
        frame(&Request::Join {
            secret: [7; 16],
            request: JoinRequest::new(member.keys(), member.name().clone()),
        }),
        frame(&Answer::Joined(Err(JoinRefusal::Ticket(BadTicket::Expired(T0))))),
        frame(&Answer::Unreadable),
        frame(&Answer::Busy),
        frame(&News { nonce: 1, page }),
    ];
    let replies = refusals.map(Reply::Refused).into_iter().chain(replies);
    let bodies = ops.iter().map(codec::encode).chain(replies.map(|it| codec::encode(&it)));
    let level = Level { upheavals: 4, arrivals: 5 };
    let since =
        StoreState { incarnation: Incarnation::MIGRATED, life: 2, arrivals_at_start: 3, level };
    let swap = Op::Swap { page: Page { more: vec![Item::Entry(tip)], ..Page::default() }, since };
    let swaps = [codec::encode(&swap), codec::encode(&Reply::Swapped(Some((1, Batch::default()))))];
    bodies.chain(frames.map(|frame| frame.to_vec())).chain(swaps).collect()
}

/// A difference here breaks fleets that run two versions.
#[test]
fn every_frame_has_its_golden_bytes() {
    let hex =
        |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n";
    let text: String = samples(&mut Door::new()).iter().map(hex).collect();
    assert_eq!(text, include_str!("golden.txt"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    /// Each sample is changed, then sent bare, and as the rightly signed body of a request or an answer.
    #[test]
    fn no_frame_makes_the_protocol_panic(
        edits in vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), 250..=255u8]), 1..4),
    ) {
        let mut door = Door::new();
        let member = door.member();
        let (from, digest) = (member.vessel(), door.net.nodes[0].ledger.digest());
        for mut bytes in samples(&mut door) {
            for (index, byte) in &edits {
                *index.get_mut(&mut bytes) = *byte;
            }
            let blob = Blob::from(bytes);
            door.knock(from, blob.clone());
            door.feed(from, Event::News(from, blob.clone(), Receipt(0)));
            door.feed(from, Event::Answer(from, blob.clone()));
            let signed = door.request(&member, &Op::Greet, |head| head.body = wire::body_hash(&blob));
            door.send(from, Envelope { body: blob.clone(), ..signed });
            if codec::decode::<Reply>(&blob).is_some_and(|it| !matches!(it, Reply::Refused(_))) {
                sync_with(&member, &member, |_| codec::decode(&blob).unwrap());
            }
        }
        prop_assert_eq!(door.net.nodes[0].ledger.digest(), digest);
    }
}
