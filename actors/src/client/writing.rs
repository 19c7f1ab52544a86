//! Writing a holder's acts.

use creatura_board::lease::Term;
use creatura_board::{Act, Acted, Bid, ClaimView, Denial, Head, Work};
use creatura_ledger::EntryId;
use creatura_mesh::Operation;

use super::{ClaimRequest, Client};
use crate::Result;
use crate::api::{Claim, Hold, Review, Wanted, Write, Written};

/// What came of an act.
#[derive(Clone, Debug)]
pub struct Said {
    /// Its entry, if it was written.
    pub entry: Option<EntryId>,
    /// Why it was not, or else a claim that the writer turns out to have lost.
    pub denial: Option<Denial>,
    /// Whether it should have reached a majority, and did not.
    pub is_unsent: bool,
}

impl Client {
    /// Writes one act, and takes it to the witnesses if they need to know now.
    pub async fn say(&self, act: Act) -> Result<Said> {
        let review =
            if matches!(act, Act::Heartbeat {}) { Review::Losses } else { Review::Nothing };
        let Written { acted, mut lost, holds, unheard, .. } =
            self.write(vec![act.clone()], review).await?;
        // With no node, what a holder writes is sent now, or the others would take it for dead.
        let is_holders =
            holds || matches!(act, Act::Progress { .. } | Act::Handoff { .. } | Act::Stop { .. });
        // Work is finished for the fleet only once a majority knows.
        let mut is_unsent = acted.denial.is_none()
            && (matches!(act, Act::Release { .. }) || is_holders && unheard && !self.has_node());
        if is_unsent {
            is_unsent = self.tell().await?.shortfall.is_some();
            lost = match act {
                Act::Heartbeat {} => self.write(Vec::new(), Review::Losses).await?.lost,
                Act::Progress { work, .. } => match self.check_held(work).await? {
                    Ok(_) | Err(Denial::Unclaimed(_)) => None,
                    Err(denial) => Some(denial),
                },
                _ => None,
            };
        }
        Ok(Said { entry: acted.entries.first().copied(), denial: acted.denial.or(lost), is_unsent })
    }

    /// Writes many acts, up to the first that is denied, and adds each to `acted` as it goes. All go
    /// in one request, until a claim turns out to need witnesses. From then on each claim is a
    /// request of its own. False if there was a release, and no majority has heard of it.
    pub async fn say_all(&self, acts: &[Act], acted: &mut Acted) -> Result<bool> {
        let (mut rest, mut asks_witnesses) = (acts, false);
        while let Some(first) = rest.first().filter(|_| acted.denial.is_none()) {
            let part = match first {
                Act::Claim(bid) if asks_witnesses => {
                    let request = ClaimRequest::key(Bid { guarded: false, ..bid.clone() });
                    let grant = self.ask(&request, None, |_| {}).await?;
                    let entries = grant.iter().map(|grant| grant.claim.claim.place.id).collect();
                    Acted { entries, denial: grant.err() }
                }
                _ => {
                    let goes_along = |act: &&Act| !(asks_witnesses && matches!(act, Act::Claim(_)));
                    let batch = rest.iter().take_while(goes_along).cloned().collect();
                    self.write(batch, Review::Nothing).await?.acted
                }
            };
            (rest, asks_witnesses, acted.denial) = (&rest[part.entries.len()..], true, part.denial);
            acted.entries.extend(part.entries);
        }
        let releases =
            acts[..acts.len() - rest.len()].iter().any(|act| matches!(act, Act::Release { .. }));
        Ok(!releases || self.tell().await?.shortfall.is_none())
    }

    /// The act that gives `work` back, perhaps for `review`. A command that hands its own work off is about to end. From
    /// anyone else, it stops that command.
    pub fn handoff(&self, work: Work, reason: Option<String>, review: bool) -> Act {
        let session = self.session.as_ref().map(|name| name.as_str().into());
        let is_inside = std::env::var_os("CREATURA_CLAIM").is_some()
            && std::env::var_os("CREATURA_SESSION") == session;
        let head = Head::default();
        if is_inside {
            Act::Handoff { work, reason, review, head }
        } else {
            Act::Stop { work, reason, review, head }
        }
    }

    /// Whether the claim that `act` was to end stays until its command has ended. After a stop, it
    /// first waits a little for that.
    pub async fn outlasts(&self, act: &Act) -> Result<bool> {
        let stays = async |work: &Work| Ok(self.check_held(work.clone()).await?.ok());
        Ok(match act {
            Act::Release { work, .. } | Act::Handoff { work, .. } => stays(work).await?.is_some(),
            Act::Stop { work, .. } => self.await_stop(async || stays(work).await).await?.is_some(),
            _ => false,
        })
    }

    async fn check_held(&self, work: Work) -> Result<Result<ClaimView, Denial>> {
        self.call(Hold::new(self.cell.clone(), self.session.clone(), work)).await
    }

    /// Renews first whatever has lapsed. On a runner, it then takes the entries to a hub.
    async fn write(&self, mut acts: Vec<Act>, review: Review) -> Result<Written> {
        let claimed = acts.iter().filter_map(|act| match act {
            Act::Claim(bid) => Some(Some(&bid.work)),
            _ => None,
        });
        self.refuse_a_second_task(claimed.collect()).await?;
        let mut here = None;
        for head in acts.iter_mut().filter_map(Act::head_mut).filter(|it| **it == Head::default()) {
            head.clone_from(here.get_or_insert_with(|| self.head()));
        }
        let call = Write::new(self.cell.clone(), self.session.clone(), acts, review);
        let mut written = self.call(call.clone()).await?;
        if !written.lapsed.is_empty() {
            for work in written.lapsed {
                let wanted = Wanted::Renewal(work, Term::default());
                let renewal = Claim::new(self.cell.clone(), self.session.clone(), wanted);
                let denial = self.call(renewal).await?.outcome.err();
                // The write itself tells of a loss.
                if matches!(denial, Some(Denial::Unwitnessed(_) | Denial::Contested)) {
                    let acted = Acted { entries: Vec::new(), denial };
                    return Ok(Written { acted, ..Written::default() });
                }
            }
            written = self.call(Write { is_renewed: true, ..call }).await?;
        }
        if !written.acted.entries.is_empty() && self.report_if_runner().await? {
            written.unheard = false;
        }
        Ok(written)
    }

    /// True if it is one, and a hub now has what it has written.
    pub(super) async fn report_if_runner(&self) -> Result<bool> {
        if !self.is_runner()? {
            return Ok(false);
        }
        let at_stake = "it is written only on this runner, and is lost with it unless `creatura cell sync` succeeds";
        self.insist(Operation::Report, Vec::new()).await.map_err(|why| why.during(at_stake))?;
        Ok(true)
    }

    /// Where the work tree stands that its agent works in.
    pub(super) fn head(&self) -> Head {
        self.folder.as_deref().map(crate::git::head_at).unwrap_or_default()
    }
}
