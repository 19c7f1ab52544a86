//! Redeeming a ticket, also through a hub.
//!
//! While a ticket is good, the inviter keeps a **door** for it at each hub, and asks there who has
//! **knocked**. A knock proves the ticket's secret without giving it, so a hub can't spend the ticket
//! on a key of its own. The fleet's keys come back sealed for the joiner.

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_ledger::fleet::{BadTicket, TicketHash};
use creatura_ledger::store::StoreError;
use creatura_ledger::trust::{JoinRequest, Membership};
use creatura_ledger::{Digest, Flaw, Ledger, VesselId, codec};

use super::shared::{Context, Failure, Result};
use super::{Now, Shared};
use crate::wire::{Answer, JoinRefusal, Joined, Knock, Op, Reply};

/// Of one inviter. The tickets that expire last have them.
pub(super) const DOORS_MAX: usize = 32;
/// Knocks that wait at one door.
const KNOCKS_MAX: usize = 4;
const ANSWER_BYTES_MAX: usize = 256 << 10;
const ASK_INTERVAL: Duration = Duration::from_secs(1);

impl Knock {
    pub(crate) fn new(ticket: TicketHash, request: JoinRequest) -> Self {
        let proof = Digest::of("creatura knock", &[&ticket.0.0, &codec::encode(&request)]);
        Self { door: door_of(ticket), proof, request }
    }
}

fn door_of(ticket: TicketHash) -> Digest {
    Digest::of("creatura door", &[&ticket.0.0])
}

/// `from` is the key of the connection, if the joiner has one to this node.
pub(super) fn redeem(
    shared: &Shared,
    ledger: &mut Ledger,
    from: Option<VesselId>,
    ticket: TicketHash,
    request: &JoinRequest,
    now: Now,
) -> Joined {
    let request = request.verify(now.wall).map_err(JoinRefusal::Flawed)?;
    let (vessel, unknown) = (request.vessel, JoinRefusal::Ticket(BadTicket::Unknown));
    if from.is_some_and(|from| from != vessel) || shared.hubs.contains(&vessel) {
        return Err(JoinRefusal::Flawed(Flaw::Tampered));
    }
    let me = shared.vessel.as_ref().ok_or(unknown)?;
    let owner = me.owner_key().ok_or(unknown)?;
    let welcome = |ledger: &mut Ledger| -> Result<Result<Membership, BadTicket>, StoreError> {
        let endorsement = ledger.redeem_ticket(owner, ticket, request)?;
        let articles = [ledger.hub_articles()?, ledger.key_articles(vessel)?].concat();
        // The ticket has this node's addresses, and the others' come with the ledger.
        Ok(endorsement.map(|it| me.welcome(it, articles, Vec::new())))
    };
    let failed = |error: StoreError| {
        tracing::error!(%error, "could not redeem a ticket");
        JoinRefusal::Store
    };
    let joined = welcome(ledger).map_err(failed)?.map_err(JoinRefusal::Ticket);
    joined.inspect(|_| tracing::info!("endorsed a machine that brought a ticket"))
}

/// A hub's side: by inviter, its doors. They are only in memory.
#[derive(Default)]
pub(super) struct Doors(BTreeMap<VesselId, BTreeMap<Digest, Door>>);

#[derive(Default)]
struct Door {
    knocks: BTreeMap<Digest, Knock>,
    /// The last, with the proof of the knock that it answers.
    answer: Option<(Digest, Joined)>,
}

impl Doors {
    /// Leaves `inviter` just the doors that are `open`, and gives it the knocks at those.
    pub(super) fn tend(
        &mut self,
        inviter: VesselId,
        open: Vec<(Digest, Option<(Digest, Joined)>)>,
    ) -> Vec<Knock> {
        let (mut old, mut knocks) = (self.0.remove(&inviter).unwrap_or_default(), Vec::new());
        for (id, answer) in open {
            let mut door = old.remove(&id).unwrap_or_default();
            door.answer =
                answer.filter(|it| codec::encode(it).len() <= ANSWER_BYTES_MAX).or(door.answer);
            let answered = door.answer.as_ref().map(|it| it.0);
            knocks.extend(
                std::mem::take(&mut door.knocks)
                    .into_values()
                    .filter(|it| Some(it.proof) != answered),
            );
            self.0.entry(inviter).or_default().insert(id, door);
        }
        knocks
    }

    /// `Busy` until the inviter has answered.
    pub(super) fn knock(&mut self, knock: Knock) -> Answer {
        for door in self.0.values_mut().filter_map(|doors| doors.get_mut(&knock.door)) {
            if let Some((_, joined)) = door.answer.as_ref().filter(|it| it.0 == knock.proof) {
                return Answer::Joined(joined.clone());
            } else if door.knocks.len() < KNOCKS_MAX {
                door.knocks.insert(knock.proof, knock.clone());
            }
        }
        Answer::Busy
    }
}

/// The inviter's side, at one hub.
#[derive(Default)]
pub(super) struct Doorkeeping {
    next: Duration,
    /// By door, those that the hub has yet to be given.
    answers: BTreeMap<Digest, (Digest, Joined)>,
}

impl Doorkeeping {
    pub(super) fn is_due(&self, cx: &Context) -> bool {
        cx.now.wall < cx.shared.tickets_expire
            && (self.next <= cx.now.steady || !self.answers.is_empty())
    }

    pub(super) fn ask(&mut self, cx: &Context) -> Result<Op> {
        self.next = cx.now.steady + ASK_INTERVAL;
        let mut answers = std::mem::take(&mut self.answers);
        let doors = tickets(cx)?.into_keys().map(|door| (door, answers.remove(&door)));
        Ok(Op::Doors(doors.collect()))
    }

    /// After a failure.
    pub(super) fn rest(&mut self, now: Now) {
        (self.next, self.answers) = (now.steady + ASK_INTERVAL, BTreeMap::new());
    }

    pub(super) fn absorb(&mut self, cx: &mut Context, reply: Reply) -> Result<()> {
        let Reply::Knocks(knocks) = reply else { return Err(Failure::Nonsense) };
        let tickets = tickets(cx)?;
        for Knock { door, proof, request } in knocks.into_iter().take(DOORS_MAX * KNOCKS_MAX) {
            let is_proved =
                |ticket: &&TicketHash| Knock::new(**ticket, request.clone()).proof == proof;
            if let Some(ticket) = tickets.get(&door).filter(is_proved) {
                self.answers.insert(
                    door,
                    (proof, redeem(cx.shared, cx.ledger, None, *ticket, &request, cx.now)),
                );
            }
        }
        Ok(())
    }
}

/// By door, those that have not expired.
fn tickets(cx: &Context) -> Result<BTreeMap<Digest, TicketHash>> {
    let good = cx.ledger.tickets()?.into_iter().take_while(|(_, expires)| cx.now.wall < *expires);
    Ok(good.take(DOORS_MAX).map(|(ticket, _)| (door_of(ticket), ticket)).collect())
}
