//! The tickets that this vessel has issued.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::Result;
use crate::tables::{self, Key, Table};
use crate::{Digest, Endorsement, Ledger, OwnerKey, Signed, Timestamp, VesselId, codec};

/// How long a ticket is still among [`Ledger::tickets`] once it is spent.
const SPENT_TIME: Duration = Duration::from_secs(120);

/// The hash of a ticket's secret, which is as secret as that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TicketHash(pub Digest);

impl TicketHash {
    /// That of `secret`.
    pub fn of(secret: &[u8; 16]) -> Self {
        Self(Digest::of("creatura ticket", &[secret]))
    }

    fn key(self) -> Key {
        Table::Tickets.at(&self.0.0)
    }

    fn promise_key(self) -> Key {
        self.key().and(&[0])
    }
}

#[derive(Serialize, Deserialize)]
struct TicketRecord {
    expires: Timestamp,
    used_by: Option<VesselId>,
}

/// Why a ticket lets nobody in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum BadTicket {
    /// This node never issued it.
    #[error("the inviting machine does not know this ticket")]
    Unknown,
    /// Another key was endorsed with it.
    #[error("this ticket was already used by another machine")]
    Used,
    /// Its time ran out then.
    #[error("this ticket expired at {0}")]
    Expired(Timestamp),
    /// The key that brought it was revoked.
    #[error("this machine's key was revoked, so run `creatura cell leave` first")]
    Revoked,
}

impl Ledger {
    /// Remembers a ticket. Only its hash is stored, and that never leaves this vessel.
    pub fn issue_ticket(&mut self, secret: &[u8; 16], expires: Timestamp) -> Result<()> {
        self.transact(expires, |ledger| {
            ledger
                .tables
                .put(TicketHash::of(secret).key(), &TicketRecord { expires, used_by: None });
            ledger.stage_fleet_change();
            Ok(())
        })
    }

    /// Has whoever spends this ticket given an article of a view's `kind`, with its key as the content.
    pub fn promise(&mut self, secret: &[u8; 16], kind: &str) -> Result<()> {
        self.transact(Timestamp::default(), |ledger| {
            ledger.tables.put(TicketHash::of(secret).promise_key(), &kind);
            Ok(())
        })
    }

    /// Spends a ticket on `request`, at the request's time. The vessel that spent it may ask
    /// again, even late, since it may have missed the answer.
    pub fn redeem_ticket(
        &mut self,
        owner: &OwnerKey,
        hash: TicketHash,
        request: Endorsement,
    ) -> Result<Result<Signed, BadTicket>> {
        self.transact(request.time, |ledger| {
            let (key, used_by) = (hash.key(), Some(request.vessel));
            let ticket: Option<TicketRecord> = ledger.tables.get(&key)?;
            let Some(ticket) = ticket else { return Ok(Err(BadTicket::Unknown)) };
            if ledger.revoked(request.vessel)?.is_some() {
                return Ok(Err(BadTicket::Revoked));
            }
            match ticket.used_by {
                Some(vessel) if vessel == request.vessel => {}
                Some(_) => return Ok(Err(BadTicket::Used)),
                None if request.time >= ticket.expires => {
                    return Ok(Err(BadTicket::Expired(ticket.expires)));
                }
                None => ledger.tables.put(
                    key,
                    &TicketRecord {
                        used_by,
                        expires: ticket.expires.min(request.time.after(SPENT_TIME)),
                    },
                ),
            }
            if let Some(kind) = ledger.tables.get::<String>(&hash.promise_key())? {
                ledger.decree(owner, &kind, codec::encode(&request.vessel))?;
            }
            ledger.stage_endorsement(owner, request).map(Ok)
        })
    }

    /// Each with when it expires, the latest first.
    pub fn tickets(&self) -> Result<Vec<(TicketHash, Timestamp)>> {
        let mut tickets = Vec::new();
        for row in self.tables.rows(Table::Tickets.key().all()) {
            let (key, record) = row?;
            if let Ok(hash) = key[1..].try_into() {
                tickets.push((
                    TicketHash(Digest(hash)),
                    tables::value::<TicketRecord>(&record)?.expires,
                ));
            }
        }
        tickets.sort_by_key(|(_, expires)| std::cmp::Reverse(*expires));
        Ok(tickets)
    }
}
