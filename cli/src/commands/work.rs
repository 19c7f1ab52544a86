//! `cell progress`, `release`, `handoff`, `decline`, `heartbeat` and `warn`, and the way to the
//! other commands about work.

use anyhow::{Result, bail};
use creatura_actors::api::{Hold, Review, Write, Written};
use creatura_ledger::{Act, Denial, EntryId, Name, Process, Standing, Tenure};
use serde_json::{Value, json};

use super::board::{self, holder_json};
use super::{claim, offers, run, runner, sync};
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
    /// Whether no other machine could be told of it.
    is_unsent: bool,
}

pub(crate) fn work(cx: &mut Context, writer: &Writer, command: WorkCommand) -> Result<Outcome> {
    let work = |key| writer.scope.work(key);
    let (said, act) = match command {
        WorkCommand::Claim(asking) => return claim::claim(cx, writer, asking),
        WorkCommand::Run { asking, conflict_exit, command } => {
            return run::run(cx, writer, asking, conflict_exit, &command);
        }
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
        WorkCommand::Handoff(it) => (
            format!("Gave {} back.", it.key),
            Act::Handoff { work: work(it.key)?, reason: it.reason },
        ),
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
    let Said { entry, denial, is_unsent } = writer.say(cx, act)?;
    let mut json = json!({ "entry": entry });
    let Some(denial) = denial else {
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
    refuse(cx, &denial, json, &words::denial(&denial))
}

impl Writer {
    pub(super) fn write(&self, cx: &Context, acts: Vec<Act>, review: Review) -> Result<Written> {
        let mut written =
            cx.home.call(Write::new(self.cell.clone(), self.session.clone(), acts, review))?;
        if !written.acted.entries.is_empty() && runner::deliver(cx)? {
            written.unheard = false;
        }
        Ok(written)
    }

    /// What `act` would have been told, had it known what has arrived since.
    fn loss(&self, cx: &Context, act: Act) -> Result<Option<Denial>> {
        Ok(match act {
            Act::Heartbeat {} => self.write(cx, Vec::new(), Review::Losses)?.lost,
            Act::Progress { work, .. } => {
                match cx.home.call(Hold::new(self.cell.clone(), self.session.clone(), work))? {
                    Tenure::Lost(denial) => Some(denial),
                    _ => None,
                }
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
        let is_holders = holds
            || matches!(act, Act::Progress { .. } | Act::Release { .. } | Act::Handoff { .. });
        let mut unsent =
            is_holders && unheard && acted.denial.is_none() && cx.home.node_pid().is_none();
        if unsent {
            unsent = sync::tell(&cx.home)?.is_empty();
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
    note(&format!("No other machine has heard of it; `{}` tells them.", cx.command("cell sync")));
}

/// The claim that is in the way.
pub(super) fn standing_in(denial: &Denial) -> Option<&Standing> {
    match denial {
        Denial::Taken(claim)
        | Denial::OtherPaths(claim)
        | Denial::Lost(claim)
        | Denial::Done(claim) => Some(claim),
        Denial::Unavailable(offered) => offered.claim.as_ref(),
        _ => None,
    }
}

/// Whether the board refused the act, and not its form or the network.
pub(super) fn is_not_yours(denial: &Denial) -> bool {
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
    if !is_not_yours(denial) {
        bail!("{message}");
    }
    json["error"] = json!(message);
    cx.out.result(&json, Vec::new);
    note(message);
    Ok(Outcome::NotYours)
}
