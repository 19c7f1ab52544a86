//! `cell progress`, `release`, `handoff`, `decline`, `heartbeat`, `warn` and `evict`, and the way to
//! the other commands about work.

use anyhow::Result;
use creatura_actors::client::{Evicted, Job, Said};
use creatura_actors::machine::now;
use creatura_actors::scope::Scope;
use creatura_board::{Act, Denial, Work};
use creatura_front::answers::{ClaimAnswer, HolderAnswer, task_file};
use creatura_front::claiming::{explain_word, note_unsent, refuse, ways_on};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use super::{board, offers, run};
use crate::args::{KeyAndReason, WorkCommand};

pub(crate) fn work(cx: &mut Context, scope: &Scope, command: WorkCommand) -> Result<Outcome> {
    let work = |key| scope.work(key);
    let (said, act) = match command {
        WorkCommand::Claim(args) => return run::claim(cx, &args.request(cx, scope)?),
        WorkCommand::Run { args, conflict_exit, timeout, command } => {
            let job = Job { command, timeout, repeats: false, describe: task_file };
            return run::run(cx, &args.request(cx, scope)?, job, conflict_exit);
        }
        WorkCommand::Evict(KeyAndReason { key, reason }) => return evict(cx, work(key)?, reason),
        WorkCommand::Take(args) => return run::take(cx, scope, args),
        WorkCommand::Board { all, watch } => return board::board(cx, all, watch),
        WorkCommand::Offer(args) => return offers::offer(cx, scope, args),
        WorkCommand::Withdraw { key } => return offers::withdraw(cx, scope, key),
        WorkCommand::Offers { all } => return offers::list(cx, all),
        WorkCommand::Progress { key, text, delivered } => (
            format!("Recorded a step on {key}."),
            Act::Progress { work: work(key)?, text, delivered },
        ),
        WorkCommand::Release { key, evidence } => {
            (format!("{key} is done."), Act::release(work(key)?, evidence))
        }
        WorkCommand::Handoff { args: KeyAndReason { key, reason }, review } => {
            let said = format!(
                "Gave {key} back{}.",
                if review { ", for a person to look at" } else { "" }
            );
            (said, cx.client.handoff(work(key)?, reason, review))
        }
        WorkCommand::Decline(KeyAndReason { key, reason }) => {
            (format!("Declined {key}."), Act::Decline { work: work(key)?, reason })
        }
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
    let said = match act {
        _ if !cx.client.outlasts(&act).block_on()? => said,
        Act::Release { work, .. } => format!("{} is done if its command succeeds.", work.key),
        Act::Handoff { work, .. } => format!("{} goes back when its command ends.", work.key),
        Act::Stop { work, .. } => {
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
            let message = if let Denial::Unwitnessed(witnesses) = &denial {
                let why = words::denial(&denial);
                format!("nobody was evicted, since {why}. {}", ways_on(cx, witnesses))
            } else {
                let board = cx.command("cell board");
                format!("nobody holds {}; `{board}` shows what is held", words::work(&work))
            };
            let json = json!({ "key": work.key, "evicted": null, "free": false });
            return refuse(cx, &denial, json, &message);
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
    let json = json!({ "key": key, "evicted": ClaimAnswer::from(&claim), "free": opens.is_none() });
    cx.out.result(&json, || vec![line]);
    Ok(Outcome::Done)
}
