//! Redeeming a ticket, as the machine that joins.

use std::time::Duration;

use creatura_ledger::trust::{JoinRequest, Membership, Ticket};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::wire::{self, Answer, FRAME_BYTES_MAX, JoinRefusal, Request};
use crate::{Command, Driver, DriverError, Event, Link, Target};

const RETRY: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(20);

/// Why a ticket brought no endorsement. After any but a refusal, the same key may try again.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// The inviter said no.
    #[error(transparent)]
    Refused(JoinRefusal),
    /// The inviter was not reached, or did not answer.
    #[error(
        "can't reach the inviting machine ({0}); check that its node is up and that a firewall \
         lets its port through, then run this again, or join by files with `creatura cell request`"
    )]
    Unreachable(String),
    /// The inviter's answer could not be read.
    #[error("the inviting machine speaks another protocol version; upgrade the older Creatura")]
    Incompatible,
    /// This machine's network would not start.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

/// Shows the ticket to its inviter, and to nobody else: the driver proves the inviter's key.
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
    let dial = Command::Dial(Target::Vessel(inviter), ticket.inviter.addresses.clone());
    let ask =
        Command::Request(inviter, wire::frame(&Request::Join { secret: ticket.secret, request }));
    loop {
        let command = match timeout(RETRY, events.recv()).await {
            Ok(Some(Event::Listening(_) | Event::Disconnected(_))) => &dial,
            Ok(Some(Event::Connected { .. })) | Err(_) => &ask,
            Ok(Some(Event::DialFailed(_, cause))) => return Err(JoinError::Unreachable(cause)),
            Ok(Some(Event::Answer(_, frame))) => match wire::unframe(&frame, FRAME_BYTES_MAX) {
                Ok(Answer::Joined(joined)) => return joined.map_err(JoinError::Refused),
                Ok(Answer::Busy) => continue,
                _ => return Err(JoinError::Incompatible),
            },
            Ok(Some(_)) => continue,
            Ok(None) => return Err(JoinError::Unreachable("the network stopped".to_owned())),
        };
        _ = commands.send(command.clone());
    }
}
