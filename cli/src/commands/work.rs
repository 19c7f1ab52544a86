//! `cell progress`, `release`, `handoff`, `decline`, `heartbeat`, `warn` and `evict`, and the way to
//! the other commands about work.

use anyhow::Result;
use creatura_actors::client::{Evicted, Job, Said};
use creatura_actors::machine::now;
use creatura_actors::scope::Scope;
use creatura_board::{Act, Denial, Work};
use creatura_front::answers::{ClaimAnswer, HolderAnswer};
use creatura_front::claiming::{explain_word, note_unsent, refuse, ways_on};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use super::{board, offers, run};
use crate::args::WorkCommand;

pub(crate) fn work(cx: &mut Context, scope: &Scope, command: WorkCommand) -> Result<Outcome> {
    let work = |key| scope.work(key);
    let (said, act) = match command {
        WorkCommand::Claim(asking) => return run::claim(cx, &asking.request(cx, scope)?),
        WorkCommand::Run { asking, conflict_exit, timeout, command } => {
            return run::run(
                cx,
                &asking.request(cx, scope)?,
                Job { command, timeout, repeats: false },
                conflict_exit,
            );
        }
        WorkCommand::Evict(it) => return evict(cx, work(it.key)?, it.reason),
        WorkCommand::Take(taking) => return run::take(cx, scope, taking),
        WorkCommand::Board { all, watch } => return board::board(cx, all, watch),
        WorkCommand::Offer(offering) => return offers::offer(cx, scope, offering),
        WorkCommand::Withdraw { key } => return offers::withdraw(cx, scope, key),
        WorkCommand::Offers { all } => return offers::list(cx, all),
        WorkCommand::Progress { key, text, delivered } => (
            format!("Recorded a step on {key}."),
            Act::Progress { work: work(key)?, text, delivered },
        ),
        WorkCommand::Release { key, evidence } => {
            (format!("{key} is done."), Act::Release { work: work(key)?, evidence })
        }
        WorkCommand::Handoff(it) => {
            (format!("Gave {} back.", it.key), cx.client.handoff(work(it.key)?, it.reason))
        }
        WorkCommand::Decline(it) => (
            format!("Declined {}.", it.key),
            Act::Decline { work: work(it.key)?, reason: it.reason },
        ),
        WorkCommand::Warn { subject, evidence } => (
            format!("Recorded a warning about {subject}."),
            Act::warning(scope.repo()?, subject, evidence),
        ),
        WorkCommand::Heartbeat => ("Recorded a heartbeat.".to_owned(), Act::Heartbeat {}),
    };
    let Said { entry, denial, is_unsent } = cx.client.say(act.clone()).block_on()?;
    let mut json = json!({ "entry": entry });
    if let Some(denial) = denial {
        if let Some(claim) = denial.claim() {
            (json["key"], json["state"], json["holder"]) =
                (json!(claim.work.key), json!(claim.state), json!(HolderAnswer::from(claim)));
        }
        return refuse(cx, &denial, json, &explain_word(cx, &denial));
    }
    let said = match (cx.client.outlasts(&act).block_on()?, act) {
        (true, Act::Release { work, .. }) => {
            format!("{} is done if its command succeeds.", work.key)
        }
        (true, Act::Handoff { work, .. }) => {
            format!("{} goes back when its command ends.", work.key)
        }
        (true, Act::Stop { work, .. }) => {
            format!("{} goes back once its command has been stopped.", work.key)
        }
        _ => said,
    };
    cx.out.result(&json, || vec![said]);
    if is_unsent {
        note_unsent(cx);
    }
    Ok(Outcome::Done)
}

fn evict(cx: &mut Context, work: Work, reason: Option<String>) -> Result<Outcome> {
    cx.home.owner_key()?;
    let Evicted { claim, opens } = match cx.client.evict(work.clone(), reason).block_on()? {
        Ok(evicted) => evicted,
        Err(denial) => {
            let message = match &denial {
                Denial::Unwitnessed(witnesses) => format!(
                    "nobody was evicted, since {}. {}",
                    words::denial(&denial),
                    ways_on(cx, witnesses)
                ),
                _ => format!(
                    "nobody holds {}; `{}` shows what is held",
                    words::work(&work),
                    cx.command("cell board")
                ),
            };
            return refuse(
                cx,
                &denial,
                json!({ "key": work.key, "evicted": null, "free": false }),
                &message,
            );
        }
    };
    let (by, key) = (words::holder(&claim), &claim.work.key);
    let line = match opens {
        None => format!("Evicted {by}. {key} is free."),
        Some(time) => format!(
            "Evicted {by}, which has not answered. Its command is stopped within its lease, and {key} is free in {} at most.",
            words::span(time.since(now()))
        ),
    };
    cx.out.result(
        &json!({ "key": key, "evicted": ClaimAnswer::from(&claim), "free": opens.is_none() }),
        || vec![line],
    );
    Ok(Outcome::Done)
}
