//! Frames, as a node's protocol gets them from a member. The first byte says what the rest is:
//!
//! | byte, modulo 5 | the rest |
//! |---|---|
//! | 0, 1, 2 | a whole request, answer or broadcast |
//! | 3 | the body of a request, which is signed so that it is admitted |
//! | 4 | the body of the answer to each request of a round, signed too |

use std::time::Duration;

use creatura_board::Board;
use creatura_ledger::sync::{Branch, Item, Mark, Outline, Page, Want};
use creatura_ledger::trust::{JoinRequest, Purpose, Signed};
use creatura_ledger::{Blob, Digest, codec};
use creatura_mesh::{Command, Config, Event, Now, Operation, Protocol, Receipt, Target};

use crate::fleet::{FLEET, NOW, name};

const AT: Now = Now { wall: NOW, steady: Duration::ZERO };
/// The version, and the variant of a signed request or answer.
const SYNC: (u8, u8) = (2, 0);
/// How a refusal for the epoch begins.
const EPOCH: (u8, u8) = (0, 3);

struct Node {
    protocol: Protocol,
    ledger: Board,
}

impl Node {
    /// Gives the frame that the event makes it send, if any.
    fn take(&mut self, event: Event) -> Option<Blob> {
        self.protocol.handle_event(&mut self.ledger, event, AT);
        self.sent()
    }

    fn sent(&mut self) -> Option<Blob> {
        let commands = Vec::from_iter(std::iter::from_fn(|| self.protocol.poll_command()));
        commands.into_iter().find_map(|command| match command {
            Command::Request(_, frame) | Command::Reply(_, frame) => Some(frame),
            _ => None,
        })
    }

    /// Gives the body of the answer.
    fn ask(&mut self, epoch: [u8; 16], body: &[u8]) -> Option<Blob> {
        let (me, to) = (&FLEET.sender, FLEET.owner.vessel());
        let head = (me.vessel(), me.article().signed(), NOW, [0u8; 16], to, epoch, hash(body));
        // It has no incarnation, is not visiting, and has no reminder.
        let head = (head, [0u8; 3]);
        let request = frame(me.keys().node().sign(Purpose::Request, me.fleet(), &head), body);
        Some(open(&self.take(Event::Request(me.vessel(), request, Receipt(0)))?)?.1)
    }

    /// Gives the next request.
    fn answer(&mut self, request: &Blob, body: &[u8]) -> Option<Blob> {
        let (me, head) = (&FLEET.sender, (open(request)?.0.hash(), hash(body), None::<()>));
        let answer = frame(me.keys().node().sign(Purpose::Answer, me.fleet(), &head), body);
        self.take(Event::Answer(me.vessel(), answer))
    }

    fn serve(&mut self, body: &[u8]) -> Option<()> {
        let (_, epoch, _): ((u8, u8), _, Option<Signed>) =
            codec::decode(&self.ask([0; 16], &[0])?)?;
        (*self.ask(epoch, body)?.first()? != 0).then_some(())
    }

    /// Tries the body as the answer to a comparison, then to a pull, then to a push.
    fn hear(&mut self, body: &[u8]) -> Option<()> {
        let (peer, mut accepted) = (FLEET.sender.vessel(), None);
        let lacking = Outline::Marks(vec![Mark::Article(creatura_ledger::ArticleId([7; 32]))]);
        let greeted = codec::encode(&(EPOCH, [1u8; 16], Some(FLEET.sender.article().signed())));
        let compared = codec::encode(&(2u8, vec![Some(lacking)]));
        let lead = [greeted, compared, codec::encode(&(3u8, Page::default()))];
        for steps in 1..=lead.len() {
            self.take(Event::Disconnected(peer));
            self.take(Event::Connected { peer, dialed: None });
            self.protocol.start(&mut self.ledger, Operation::Sync, vec![Target::Vessel(peer)], AT);
            let greeting = self.sent()?;
            let request =
                lead[..steps].iter().try_fold(greeting, |asked, body| self.answer(&asked, body))?;
            accepted = accepted.or(self.answer(&request, body).map(drop));
        }
        accepted
    }
}

fn hash(body: &[u8]) -> Digest {
    Digest::of("creatura body", &[body])
}

fn frame(head: Signed, body: &[u8]) -> Blob {
    codec::encode(&(SYNC, head, Blob::from(body.to_vec()))).into()
}

fn open(frame: &[u8]) -> Option<(Signed, Blob)> {
    codec::decode(frame.get(2..)?)
}

/// Whether the frame could be read.
pub fn feed(input: &[u8]) -> bool {
    let Some((mode, rest)) = input.split_first() else { return false };
    let (ledger, peer, whole) = (FLEET.ledger(), FLEET.sender.vessel(), Blob::from(rest.to_vec()));
    let protocol = Protocol::new(FLEET.owner.clone(), Config::default(), [5; 32], &ledger).unwrap();
    let (before, mut node) = (ledger.entry_count(), Node { protocol, ledger });
    node.take(Event::Connected { peer, dialed: None });
    let is_accepted = match mode % 5 {
        3 => node.serve(rest).is_some(),
        4 => node.hear(rest).is_some(),
        mode => {
            node.take(match mode {
                0 => Event::Request(peer, whole, Receipt(0)),
                1 => Event::Answer(peer, whole),
                _ => Event::News(peer, whole, Receipt(0)),
            });
            node.protocol.report().refused.frames.total() == 0
        }
    };
    assert!(node.ledger.failure().is_none());
    if node.ledger.entry_count() != before {
        FLEET.examine(&mut node.ledger);
    }
    is_accepted
}

/// Each kind of request, and the frames that carry a page.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut ledger = FLEET.later_ledger();
    let wants: Vec<Want> = ledger.take_changes().wants();
    let more = Vec::from_iter(wants.iter().map(|want| want.item));
    let page = Page { more, ..ledger.serve(&wants, usize::MAX).unwrap() };
    let outline = ledger.frontier().outline(Branch::ROOT).unwrap();
    let own = ledger.lines(&Default::default(), None).unwrap().lines;
    let pull =
        own.iter().map(|it| Want { item: Item::Entry(it.order.place), count: 2, forked: false });
    let (file, join) = (Digest([6; 32]), JoinRequest::new(FLEET.sender.keys(), name("laptop")));
    vec![
        codec::encode(&(0u8, (2u8, 1u8), [0u8; 16], join)),
        codec::encode(&(1u8, (2u8, 3u8))),
        codec::encode(&(2u8, SYNC.0, 0u64, &page)),
        codec::encode(&(3u8, 1u8, vec![(Branch::ROOT, file)], 1u8)),
        codec::encode(&(3u8, 2u8, Vec::from_iter(pull), 1000u32)),
        codec::encode(&(3u8, 3u8, &page)),
        codec::encode(&(3u8, 4u8, file, 0u64, 9u32)),
        codec::encode(&(3u8, 5u8, vec![(file, 9u64)])),
        codec::encode(&(3u8, 6u8, file, 9u64, 0u64, "nine long")),
        codec::encode(&(3u8, 7u8, None::<u8>, vec![[6u8; 16]], 1000u32)),
        codec::encode(&(3u8, 8u8, Some((&page.batch.cells[0], "changes")))),
        codec::encode(&(4u8, 2u8, vec![Some(outline)])),
        codec::encode(&(4u8, 3u8, &page)),
        codec::encode(&(4u8, 4u8, 1u64, 1u64, 0u64, &wants)),
    ]
}
