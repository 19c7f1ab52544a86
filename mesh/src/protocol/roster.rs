//! Who is in: reading the fleet's vessels, hubs and revocations, and acting on changes to them.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;
use creatura_ledger::{Ledger, VesselId};

use super::{Failure, Now, Protocol, Shared, dialer};
use crate::Command;
use crate::hello::machines;

impl Protocol {
    pub(super) fn read_fleet(&mut self, ledger: &Ledger) -> Result<()> {
        let (me, vessels) = (self.shared.key.id(), machines(ledger)?);
        let hello = vessels.iter().find(|vessel| vessel.id == me).and_then(|it| it.hello.as_ref());
        let machine = hello.and_then(|hello| hello.hardware.machine);
        let mut contacts = dialer::contacts(&vessels, machine);
        contacts.retain(|_| !self.hubs_only);
        let mut revoked: BTreeSet<_> =
            vessels.iter().filter(|it| it.revoked.is_some()).map(|it| it.id).collect();
        let mut hubs = BTreeSet::new();
        for hub in ledger.hubs()? {
            if ledger.is_hub(hub.vessel)? {
                hubs.insert(hub.vessel);
                contacts.push(hub);
            } else {
                revoked.insert(hub.vessel);
            }
        }
        contacts.retain(|contact| contact.vessel != me);
        contacts.into_iter().for_each(|contact| self.dialer.learn(contact));
        revoked.iter().for_each(|node| self.dialer.forget(*node));
        if revoked.contains(&me) && std::mem::take(&mut self.shared.background) {
            tracing::error!("{}", Failure::Revoked);
        }

        let is_owner = self.shared.vessel.as_ref().is_some_and(|me| me.owner_key().is_some());
        self.shared.keeps_checkpoints = is_owner && vessels.iter().any(|it| it.runner);
        self.shared.tickets_expire =
            ledger.tickets()?.first().map(|it| it.1).filter(|_| is_owner).unwrap_or_default();
        let members = vessels.iter().map(|it| it.id).filter(|id| !revoked.contains(id)).collect();
        hubs.extend(self.guests.difference(&revoked));
        if (&members, &hubs) != (&self.shared.members, &self.shared.hubs) {
            (self.shared.members, self.shared.hubs) = (members, hubs);
            self.announce_members();
        }
        self.newly_revoked
            .extend(revoked.difference(&self.revoked).filter(|node| self.peers.contains_key(node)));
        self.revoked = revoked;
        Ok(())
    }

    /// Closes the connections of those who were just revoked. One that calls again is told why.
    pub(super) fn cut_off_revoked(&mut self, now: Now) {
        for node in std::mem::take(&mut self.newly_revoked) {
            tracing::warn!(node = %node.short(), "closing the connection to a revoked node");
            self.shared.out.push_back(Command::Disconnect(node));
            self.jobs.iter_mut().for_each(|job| job.exclude(node));
            self.disconnect(node, now);
        }
    }

    /// Trusts a hub that the user named, until no job is left, unless the owner revoked it.
    pub(super) fn admit_guest(&mut self, ledger: &Ledger, node: VesselId) -> Result<()> {
        if !self.shared.trusts(node) && ledger.revoked(node)?.is_none() {
            self.guests.insert(node);
            self.read_fleet(ledger)?;
        }
        Ok(())
    }

    pub(super) fn dismiss_guests(&mut self, ledger: &Ledger) -> Result<()> {
        if self.jobs.is_empty() && !self.guests.is_empty() {
            let guests = std::mem::take(&mut self.guests);
            self.read_fleet(ledger)?;
            let gone = Vec::from_iter(guests.into_iter().filter(|id| !self.shared.trusts(*id)));
            self.shared.out.extend(gone.into_iter().map(Command::Disconnect));
        }
        Ok(())
    }

    pub(super) fn announce_members(&mut self) {
        let Shared { members, hubs, background, out, .. } = &mut self.shared;
        out.push_back(Command::Members(members.union(hubs).copied().collect()));
        if *background {
            out.push_back(Command::Relays(hubs.difference(&self.guests).copied().collect()));
        }
    }
}
