//! `crew`.

mod approve;
mod ask;
mod kept;
mod lists;
mod roster;
mod running;

use std::path::Path;

use anyhow::{Result, bail};
use creatura_crew::{CrewClient, Origin, Presence, live, write_default};
use creatura_front::output::complain;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Name;
use serde_json::json;

use crate::args::CrewCommand;

pub(crate) fn crew(cx: &mut Context, command: CrewCommand) -> Result<Outcome> {
    let client = &CrewClient::new(cx.home.clone());
    match command {
        CrewCommand::Up(args) => running::up(cx, &args),
        CrewCommand::Down => running::down(cx, client),
        CrewCommand::Init { dir } => init(cx, &dir),
        CrewCommand::Roster => roster::roster(cx, client),
        CrewCommand::Card { name } => roster::card(cx, client, &name),
        CrewCommand::Ask(question) => ask::ask(cx, client, question),
        CrewCommand::Cancel { which, asker } => ask::cancel(cx, client, which, asker.cell()),
        CrewCommand::Approve { id: Some(id), no, asker } => {
            approve::settle(cx, client, &id, !no, &asker.cell())
        }
        CrewCommand::Approve { id: None, .. } => approve::pending(cx, client),
        CrewCommand::Allow { vessels } => approve::allow(cx, client, "allow", &vessels),
        CrewCommand::Deny { vessels } => approve::allow(cx, client, "deny", &vessels),
        CrewCommand::Replies { seat, session, last } => {
            kept::replies(cx, client, seat, session, last)
        }
        CrewCommand::Memory { order } => kept::memory(cx, client, order),
        CrewCommand::Restart { name } => restart(cx, client, name),
        CrewCommand::Minds { order } => lists::order(cx, "minds", order, lists::minds),
        CrewCommand::Services { order } => lists::order(cx, "services", order, lists::services),
        CrewCommand::Schedules { order } => lists::order(cx, "schedules", order, lists::schedules),
        CrewCommand::Watches { order } => lists::order(cx, "watches", order, lists::watches),
        CrewCommand::Body { template, binding, policy, ticket } => {
            for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
                let always = std::sync::Arc::new(true.into());
                signal_hook::flag::register_conditional_shutdown(signal, 0, always)?;
            }
            let parting = live(&cx.home, &Origin { template, binding, policy }, ticket).err();
            parting.iter().for_each(|parting| complain(&parting.why.to_string()));
            Ok(parting.map_or(Outcome::Done, |parting| Outcome::Code(parting.code)))
        }
        CrewCommand::Clock => Ok(creatura_crew::serve_clock().map(|()| Outcome::Done)?),
    }
}

fn init(cx: &mut Context, dir: &Path) -> Result<Outcome> {
    let manifest = write_default(dir)?.to_string_lossy().into_owned();
    let next = cx.command(&format!("crew up --manifest {}", words::shell_word(&manifest)));
    let line = format!("Wrote the default crew to {}. Edit it, then: {next}", dir.display());
    cx.out.result(&json!({ "manifest": manifest }), || vec![line]);
    Ok(Outcome::Done)
}

fn restart(cx: &mut Context, client: &CrewClient, name: Name) -> Result<Outcome> {
    client.restart(name.clone())?;
    let me = cx.home.identity()?.vessel();
    let seat = roster::find(cx, client, &format!("{name}@{me}"))?;
    if seat.status.state != Presence::Alive {
        let why = seat.status.why.unwrap_or_default();
        bail!("{name} is {}: {why}", words::label(seat.status.state));
    }
    let json = creatura_crew::SeatAnswer::new(&seat.status, seat.pid);
    cx.out.result(&json, || roster::lines(std::slice::from_ref(&seat)));
    Ok(Outcome::Done)
}
