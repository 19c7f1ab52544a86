//! `cell progress`, `release`, `handoff`, `decline`, `heartbeat` and `warn`, and the way to the
//! other commands about work.

use anyhow::{Result, bail};
use creatura_actors::api::{Claim, Hold, Review, Wanted, Write, Written};
use creatura_ledger::{Act, Denial, EntryId, Name, Process, Standing, Term, Work};
use serde_json::{Value, json};

use super::board::{self, holder_json};
use super::{claim, evict, offers, run, runner, sync};
use crate::args::WorkCommand;
use crate::output::note;
use crate::scope::Scope;
use crate::{Context, Outcome, words};

/// The cell and session that a command speaks for, and where.
pub(crate) struct Writer {
    pub(crate) cell: Name,
    pub(crate) session: Option<Name>,
    pub(crate) scope: Scope,
    /// What its claims end with, unless they name a process.
    pub(crate) process: Option<Process>,
}

/// What came of an act.
pub(super) struct Said {
    pub(super) entry: Option<EntryId>,
    pub(super) denial: Option<Denial>,
    /// Whether no majority could be told of it.
    is_unsent: bool,
}

pub(crate) fn work(cx: &mut Context, writer: &Writer, command: WorkCommand) -> Result<Outcome> {
    let work = |key| writer.scope.work(key);
    let (said, act) = match command {
        WorkCommand::Claim(asking) => return claim::claim(cx, writer, asking),
        WorkCommand::Run { asking, conflict_exit, timeout, command } => {
            return run::run(cx, writer, asking, run::Job { command, conflict_exit, timeout });
        }
        WorkCommand::Evict(it) => return evict::evict(cx, work(it.key)?, it.reason),
        WorkCommand::Take(taking) => return run::take(cx, writer, taking),
        WorkCommand::Board { all, watch } => return board::board(cx, all, watch),
        WorkCommand::Offer(offering) => return offers::offer(cx, writer, offering),
        WorkCommand::Withdraw { key } => return offers::withdraw(cx, writer, key),
        WorkCommand::Offers { all } => return offers::list(cx, all),
        WorkCommand::Progress { key, text, delivered } => (
            format!("Recorded a step on {key}."),
            Act::Progress { work: work(key)?, text, delivered },
        ),
        WorkCommand::Release { key, evidence } => {
            (format!("{key} is done."), Act::Release { work: work(key)?, evidence })
        }
        WorkCommand::Handoff(it) => {
            (format!("Gave {} back.", it.key), writer.handoff(work(it.key)?, it.reason))
        }
        WorkCommand::Decline(it) => (
            format!("Declined {}.", it.key),
            Act::Decline { work: work(it.key)?, reason: it.reason },
        ),
        WorkCommand::Warn { subject, evidence } => (
            format!("Recorded a warning about {subject}."),
            Act::warning(writer.scope.repo()?, subject, evidence),
        ),
        WorkCommand::Heartbeat => ("Recorded a heartbeat.".to_owned(), Act::Heartbeat {}),
    };
    let Said { entry, denial, is_unsent } = writer.say(cx, act.clone())?;
    let mut json = json!({ "entry": entry });
    let Some(denial) = denial else {
        let said = writer.still_running(cx, &act)?.unwrap_or(said);
        cx.out.result(&json, || vec![said]);
        if is_unsent {
            hint_unsent(cx);
        }
        return Ok(Outcome::Done);
    };
    if let Some(claim) = standing_in(&denial) {
        (json["key"], json["state"], json["holder"]) =
            (json!(claim.work.key), json!(claim.state), holder_json(claim));
    }
    refuse(cx, &denial, json, &explain(cx, &denial))
}

impl Writer {
    pub(super) fn write(&self, cx: &Context, acts: Vec<Act>, review: Review) -> Result<Written> {
        let mut call = Write::new(self.cell.clone(), self.session.clone(), acts, review);
        let mut written = cx.home.call(call.clone())?;
        if !written.lapsed.is_empty() {
            for work in written.lapsed {
                let wanted = Wanted::Renewal(work, Term::default());
                let renewed =
                    sync::claim(cx, Claim::new(self.cell.clone(), self.session.clone(), wanted))?;
                // The write itself tells of a loss.
                if let Err(denial @ (Denial::Unwitnessed(_) | Denial::Contested)) = renewed.outcome
                {
                    let mut refused = Written::default();
                    refused.acted.denial = Some(denial);
                    return Ok(refused);
                }
            }
            call.is_renewed = true;
            written = cx.home.call(call)?;
        }
        if !written.acted.entries.is_empty() && runner::deliver(cx)? {
            written.unheard = false;
        }
        Ok(written)
    }

    fn hold(&self, cx: &Context, work: Work) -> Result<Result<Standing, Denial>> {
        Ok(cx.home.call(Hold::new(self.cell.clone(), self.session.clone(), work))?)
    }

    /// A command that hands its own work off is about to end. From anyone else, that stops it.
    pub(super) fn handoff(&self, work: Work, reason: Option<String>) -> Act {
        let session = self.session.as_ref().map(|it| it.as_str().into());
        let is_inside = std::env::var_os("CREATURA_CLAIM").is_some()
            && std::env::var_os("CREATURA_SESSION") == session;
        if is_inside { Act::Handoff { work, reason } } else { Act::Stop { work, reason } }
    }

    /// What to say of a release or a hand-off whose claim stays until its command has ended.
    fn still_running(&self, cx: &Context, act: &Act) -> Result<Option<String>> {
        let (work, then) = match act {
            Act::Release { work, .. } => (work, "is done if its command succeeds"),
            Act::Handoff { work, .. } => (work, "goes back when its command ends"),
            Act::Stop { work, .. } => (work, "goes back once its command has been stopped"),
            _ => return Ok(None),
        };
        let is_over = || Ok(self.hold(cx, work.clone())?.is_err());
        let is_over =
            if matches!(act, Act::Stop { .. }) { evict::await_stop(is_over)? } else { is_over()? };
        Ok((!is_over).then(|| format!("{} {then}.", work.key)))
    }

    /// What `act` would have been told, had it known what has arrived since.
    fn loss(&self, cx: &Context, act: Act) -> Result<Option<Denial>> {
        Ok(match act {
            Act::Heartbeat {} => self.write(cx, Vec::new(), Review::Losses)?.lost,
            Act::Progress { work, .. } => {
                self.hold(cx, work)?.err().filter(|it| !matches!(it, Denial::Unclaimed(_)))
            }
            _ => None,
        })
    }

    pub(super) fn say(&self, cx: &Context, act: Act) -> Result<Said> {
        let review =
            if matches!(act, Act::Heartbeat {}) { Review::Losses } else { Review::Nothing };
        let Written { acted, mut lost, holds, unheard, .. } =
            self.write(cx, vec![act.clone()], review)?;
        // With no node, a holder's word goes out now, or the others would take it for dead.
        let is_end = matches!(act, Act::Release { .. } | Act::Handoff { .. } | Act::Stop { .. });
        let is_holders = holds || is_end || matches!(act, Act::Progress { .. });
        // Work is finished for the fleet only once a majority knows.
        let mut unsent = acted.denial.is_none()
            && (matches!(act, Act::Release { .. })
                || is_holders && unheard && cx.home.node_pid().is_none());
        if unsent {
            unsent = sync::tell(&cx.home)?.shortfall.is_some();
            lost = self.loss(cx, act)?;
        }
        Ok(Said {
            entry: acted.entries.first().copied(),
            denial: acted.denial.or(lost),
            is_unsent: unsent,
        })
    }
}

pub(super) fn hint_unsent(cx: &mut Context) {
    cx.out.flush();
    note(&format!("The witnesses have not heard of it; `{}` tells them.", cx.command("cell sync")));
}

/// The claim that is in the way.
pub(super) fn standing_in(denial: &Denial) -> Option<&Standing> {
    match denial {
        Denial::Taken(claim)
        | Denial::OtherPaths(claim)
        | Denial::Lost(claim)
        | Denial::Evicted(claim)
        | Denial::Done(claim) => Some(claim),
        Denial::Unavailable(offered) => offered.claim.as_ref(),
        _ => None,
    }
}

/// Whether the board refused the act, and not its form or the network.
fn is_not_yours(denial: &Denial) -> bool {
    use Denial::{Contested, NoOffer, Unavailable, Unclaimed};
    standing_in(denial).is_some()
        || matches!(denial, Unclaimed(_) | NoOffer(_) | Unavailable(_) | Contested)
}

pub(super) fn refuse(
    cx: &mut Context,
    denial: &Denial,
    mut json: Value,
    message: &str,
) -> Result<Outcome> {
    let outcome = outcome_of(denial);
    if outcome == Outcome::Failed {
        bail!("{message}");
    }
    json["error"] = json!(message);
    cx.out.result(&json, Vec::new);
    note(message);
    Ok(outcome)
}

pub(super) fn outcome_of(denial: &Denial) -> Outcome {
    match denial {
        Denial::Unwitnessed(_) => Outcome::Unwitnessed,
        _ if is_not_yours(denial) => Outcome::NotYours,
        _ => Outcome::Failed,
    }
}

/// Why a holder's word was not written.
pub(super) fn explain(cx: &Context, denial: &Denial) -> String {
    let Denial::Unwitnessed(witnesses) = denial else { return words::denial(denial) };
    format!(
        "nothing was written: your lease has lapsed, so another may have the work, and {}. {} Then run this again.",
        words::denial(denial),
        words::ways_on(cx, witnesses)
    )
}
