//! Redeeming a ticket, as the machine that joins.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_ledger::fleet::TicketHash;
use creatura_ledger::trust::{JoinRequest, Membership, Ticket};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use crate::wire::{self, Answer, FRAME_BYTES_MAX, JoinRefusal, Knock, Request};
use crate::{Command, Driver, DriverError, Event, Link, Target};

const RETRY: Duration = Duration::from_millis(500);
/// How long the inviter alone is tried, before its hubs are too.
const HEAD_START: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(20);

/// Why a ticket brought no endorsement. After any but a refusal, the same key may try again.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// The inviter said no.
    #[error(transparent)]
    Refused(JoinRefusal),
    /// The inviter was not reached, or did not answer.
    #[error(
        "can't reach the inviting machine ({0}); check that its node is up, and that it has a hub or a \
         firewall lets its port through, then run this again, or join by files with `creatura cell request`"
    )]
    Unreachable(String),
    /// The inviter's answer could not be read.
    #[error("the inviting machine speaks another protocol version; upgrade the older Creatura")]
    Incompatible,
    /// This machine's network would not start.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

/// Shows the ticket to its inviter, and to nobody else: the driver proves the inviter's key. If
/// that is out of reach, it knocks at the ticket's hubs.
/// The driver's own key must be the one in `request`.
pub async fn join(
    driver: &dyn Driver,
    ticket: &Ticket,
    request: JoinRequest,
) -> Result<Membership, JoinError> {
    let (link, commands, events) = Link::new();
    let asking = timeout(PATIENCE, ask(ticket, request, commands, events));
    let (ran, asked) = futures::future::join(driver.run(link), asking).await;
    ran?;
    let membership = asked.map_err(|_| JoinError::Unreachable("no answer".to_owned()))??;
    let contacts = [std::slice::from_ref(&ticket.inviter), &ticket.hubs].concat();
    Ok(Membership { owner: ticket.owner, contacts, ..membership })
}

async fn ask(
    ticket: &Ticket,
    request: JoinRequest,
    commands: mpsc::UnboundedSender<Command>,
    mut events: mpsc::Receiver<Event>,
) -> Result<Membership, JoinError> {
    let inviter = ticket.inviter.vessel;
    let knock =
        wire::frame(&Request::Knock(Knock::new(TicketHash::of(&ticket.secret), request.clone())));
    let join = wire::frame(&Request::Join { secret: ticket.secret, request });
    let ways =
        [&ticket.inviter].into_iter().chain(&ticket.hubs).filter(|it| !it.addresses.is_empty());
    let mut ways = BTreeMap::from_iter(ways.map(|it| (it.vessel, &it.addresses)));
    let (began, mut connected, mut retry) =
        (Instant::now(), BTreeSet::new(), Instant::now() + RETRY);
    loop {
        let (mut dialed, mut asked) = (Vec::new(), Vec::new());
        match timeout_at(retry, events.recv()).await {
            Ok(Some(Event::Listening(_))) => dialed.extend(ways.keys()),
            Ok(Some(Event::Disconnected(peer))) => dialed.extend(connected.take(&peer)),
            Ok(Some(Event::Connected { peer, .. })) if ways.contains_key(&peer) => {
                connected.insert(peer);
                asked.push(peer);
            }
            Ok(Some(Event::DialFailed(Target::Vessel(peer), cause))) => {
                ways.remove(&peer);
                if ways.is_empty() {
                    return Err(JoinError::Unreachable(cause));
                }
            }
            Ok(Some(Event::Answer(peer, frame))) => match wire::unframe(&frame, FRAME_BYTES_MAX) {
                Ok(Answer::Joined(joined)) => return joined.map_err(JoinError::Refused),
                Ok(Answer::Busy) => {}
                _ if peer == inviter || ways.len() == 1 => return Err(JoinError::Incompatible),
                _ => _ = ways.remove(&peer),
            },
            Ok(Some(_)) => {}
            Ok(None) => return Err(JoinError::Unreachable("the network stopped".to_owned())),
            Err(_) => {
                (asked, retry) = (connected.iter().copied().collect(), Instant::now() + RETRY)
            }
        }
        for (peer, addresses) in dialed.iter().filter_map(|peer| ways.get_key_value(peer)) {
            _ = commands.send(Command::Dial(Target::Vessel(*peer), addresses.to_vec()));
        }
        let knocks = !connected.contains(&inviter)
            && (!ways.contains_key(&inviter) || began.elapsed() >= HEAD_START);
        for peer in asked.into_iter().filter(|peer| *peer == inviter || knocks) {
            _ = commands
                .send(Command::Request(peer, if peer == inviter { &join } else { &knock }.clone()));
        }
    }
}
