//! A claim that this process holds and keeps alive.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use creatura_board::{Act, ClaimView, Closing, Denial, Head, Process, Tenure};

use super::lending::Lending;
use super::{Client, Grant};
use crate::api::{Close, Hold, Review, Write};
use crate::claiming::{Deadline, Lease, Stop};
use crate::guard::GuardHandle;
use crate::{Result, machine, runtime};

/// A claim that is held. Its client renews it, until it is closed or lost, or its last
/// clone is dropped.
#[derive(Clone)]
pub struct HeldClaim(pub(super) Arc<Held>);

pub(super) struct Held {
    client: Client,
    grant: Grant,
    agent: Option<Process>,
    renewal: Mutex<Renewal>,
    lending: Mutex<Lending>,
}

struct Renewal {
    lease: Lease,
    /// That of the guard of the command that runs now.
    handle: Option<GuardHandle>,
    /// Why the last one failed.
    trouble: Option<Result<Denial>>,
    is_closed: bool,
}

/// How a claim was ended.
#[derive(Clone, Debug)]
pub struct Closed {
    /// How it stood until then.
    pub tenure: Tenure,
    /// Whether a majority knows. If not, the fleet hears at this vessel's next sync.
    pub is_told: bool,
}

impl Client {
    /// Keeps a claim from [`Client::ask`]. Its holder must stop after `timeout`, or when the `agent`
    /// for which it works has ended.
    pub fn hold(
        &self,
        grant: Grant,
        timeout: Option<Duration>,
        agent: Option<Process>,
    ) -> HeldClaim {
        let times_out = timeout.map(|timeout| self.connection.uptime() + timeout);
        let lease = Lease::new(grant.claim.clone(), grant.term, times_out);
        let renewal = Mutex::new(Renewal { lease, handle: None, trouble: None, is_closed: false });
        let (client, lending) = (self.clone(), Mutex::default());
        let held = HeldClaim(Arc::new(Held { client, grant, agent, renewal, lending }));
        if self.home().is_some() {
            self.renewer.add(&held);
            return held;
        }
        let weak = Arc::downgrade(&held.0);
        runtime::spawn(async move {
            while let Some(pace) = weak.upgrade().map(|held| HeldClaim(held).pace()) {
                runtime::sleep(pace).await;
                let Some(held) = weak.upgrade().map(HeldClaim) else { break };
                if !held.keep().await {
                    break;
                }
            }
        });
        held
    }

    /// Where a guard of this process shows that it is at work.
    pub fn guard_lock(&self) -> PathBuf {
        let home = self.home();
        home.map(|home| home.guard_lock(machine::this_process())).unwrap_or_default()
    }
}

impl HeldClaim {
    /// What its holder was told.
    pub fn grant(&self) -> &Grant {
        &self.0.grant
    }

    /// The claim, as it was granted.
    pub fn claim(&self) -> &ClaimView {
        &self.0.grant.claim
    }

    /// The client that holds it.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// Records a step, which may have `delivered` something. A denial means that the claim is lost.
    pub async fn progress(
        &self,
        text: impl Into<String>,
        delivered: bool,
    ) -> Result<Option<Denial>> {
        self.write(Act::Progress { work: self.claim().work.clone(), text: text.into(), delivered })
            .await
    }

    /// Marks the work done.
    pub async fn release(&self, evidence: impl Into<String>) -> Result<Closed> {
        self.close(Closing::Release(evidence.into())).await
    }

    /// Ends the claim, and tells a majority. No command may be running under it.
    pub async fn close(&self, closing: Closing) -> Result<Closed> {
        let tenure = self.end(closing).await?;
        let told = self.client().tell().await;
        let told = told.inspect_err(|why| tracing::warn!("can't tell the witnesses: {why}"));
        Ok(Closed { tenure, is_told: told.is_ok_and(|told| told.shortfall.is_none()) })
    }

    /// The same without telling the witnesses, for a caller that ends many.
    pub async fn end(&self, closing: Closing) -> Result<Tenure> {
        self.end_at(closing, self.client().head()).await
    }

    /// The same for a holder that knows better where its work stands.
    pub async fn end_at(&self, closing: Closing, head: Head) -> Result<Tenure> {
        self.renewal().is_closed = true;
        let ClaimView { holder, session, work, .. } = self.claim().clone();
        self.client().call(Close { head, ..Close::new(holder.name, session, work, closing) }).await
    }

    /// Why its holder must stop, if it must.
    pub fn stop(&self) -> Option<Stop> {
        let now = self.now();
        self.renewal().lease.stop(now)
    }

    /// When a command under it must be stopped, unless a later renewal says otherwise.
    pub fn deadline(&self) -> Option<Deadline> {
        self.renewal().lease.deadline()
    }

    /// Why the last renewal failed, if it did: a refusal, or an error.
    pub fn trouble(&self) -> Option<Result<Denial>> {
        self.renewal().trouble.clone()
    }

    /// As [`HeldClaim::stop`], by what this vessel knows now. A lease that has lapsed is renewed first.
    pub async fn check(&self) -> Option<Stop> {
        let ClaimView { holder, session, work, .. } = self.claim().clone();
        let is_in_doubt =
            matches!(self.client().call(Hold::new(holder.name, session, work)).await, Ok(Err(_)));
        let now = self.now();
        let has_lapsed = self.renewal().lease.has_lapsed(now);
        let is_refused = (is_in_doubt || has_lapsed) && !self.renew().await;
        self.stop().or(is_refused.then_some(Stop::Lapsed))
    }

    /// Has `start` start a guarded command by the present deadline, and keeps that up to date.
    pub fn guard<E>(
        &self,
        start: impl FnOnce(Option<Deadline>) -> Result<GuardHandle, E>,
    ) -> Result<GuardHandle, E> {
        let first = self.deadline();
        let (handle, mut renewal) = (start(first)?, self.renewal());
        renewal.lease.deadline().filter(|now| Some(*now) != first).inspect(|now| handle.set(*now));
        Ok(renewal.handle.insert(handle).clone())
    }

    /// True if that was granted.
    pub(crate) async fn renew(&self) -> bool {
        let request = self.renewal().lease.renewal();
        let answer = self.client().call(request).await;
        self.change(|renewal, now| {
            answer.iter().for_each(|claimed| renewal.lease.hear(claimed, now));
            renewal.trouble = answer.map(|claimed| claimed.outcome.err()).transpose();
            renewal.trouble.is_none()
        })
    }

    pub(crate) async fn write(&self, act: Act) -> Result<Option<Denial>> {
        let ClaimView { holder, session, .. } = self.claim().clone();
        let write = Write::new(holder.name, session, vec![act], Review::Nothing);
        Ok(self.client().call(Write { is_renewed: true, ..write }).await?.acted.denial)
    }

    pub(super) fn pace(&self) -> Duration {
        let has_node = self.client().has_node();
        self.renewal().lease.pace(has_node)
    }

    /// One renewal. False once there is nothing to keep: a command that is being stopped still
    /// needs its claim.
    pub(super) async fn keep(&self) -> bool {
        if self.renewal().is_closed {
            return false;
        } else if let Some(gone) =
            self.0.agent.filter(|agent| machine::lives(*agent) == Some(false))
        {
            self.change(|renewal, now| renewal.lease.order(Stop::Orphaned(gone.pid), now));
        }
        self.follow_redactions().await;
        self.renew().await || !matches!(self.stop(), Some(Stop::Lost(_) | Stop::Ended))
    }

    /// Whatever changes, the guard hears of it.
    fn change<T>(&self, change: impl FnOnce(&mut Renewal, Duration) -> T) -> T {
        let (now, mut renewal) = (self.now(), self.renewal());
        let before = renewal.lease.deadline();
        let outcome = change(&mut renewal, now);
        if let Some((handle, deadline)) = renewal.handle.as_ref().zip(renewal.lease.deadline())
            && before != Some(deadline)
        {
            handle.set(deadline);
        }
        outcome
    }

    fn now(&self) -> Duration {
        self.client().connection.uptime()
    }

    pub(super) fn lending(&self) -> MutexGuard<'_, Lending> {
        self.0.lending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn renewal(&self) -> MutexGuard<'_, Renewal> {
        self.0.renewal.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
