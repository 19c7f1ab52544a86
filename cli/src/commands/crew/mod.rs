//! `crew`.

mod ask;
mod books;
mod muster;
mod roster;

use std::path::Path;

use anyhow::{Result, bail};
use creatura_crew::{CrewClient, Origin, Pending, Presence, live, write_default};
use creatura_front::output::complain;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Name;
use serde_json::json;

use crate::args::{CrewCommand, MindCommand, ScheduleCommand, ServiceCommand, WatchCommand};

pub(crate) fn crew(cx: &mut Context, command: CrewCommand) -> Result<Outcome> {
    let client = &CrewClient::new(cx.home.clone());
    match command {
        CrewCommand::Up(args) => muster::up(cx, &args),
        CrewCommand::Down => muster::down(cx, client),
        CrewCommand::Init { dir } => init(cx, &dir),
        CrewCommand::Roster => roster::roster(cx, client),
        CrewCommand::Card { name } => roster::card(cx, client, &name),
        CrewCommand::Ask(question) => ask::ask(cx, client, question),
        CrewCommand::Cancel { which, asker } => ask::cancel(cx, client, which, asker.cell()),
        CrewCommand::Approve { id: Some(id), no } => settle(cx, client, &id, !no),
        CrewCommand::Approve { id: None, .. } => pending(cx, client),
        CrewCommand::Restart { name } => restart(cx, client, name),
        CrewCommand::Minds { order } => {
            books::order(cx, client, "minds", order.unwrap_or(MindCommand::List), books::minds)
        }
        CrewCommand::Services { order } => books::order(
            cx,
            client,
            "services",
            order.unwrap_or(ServiceCommand::List),
            books::services,
        ),
        CrewCommand::Schedules { order } => books::order(
            cx,
            client,
            "schedules",
            order.unwrap_or(ScheduleCommand::List),
            books::schedules,
        ),
        CrewCommand::Watches { order } => {
            books::order(cx, client, "watches", order.unwrap_or(WatchCommand::List), books::watches)
        }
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
    cx.out.result(&json!({ "manifest": manifest }), || {
        vec![format!("Wrote the default crew to {}. Edit it, then: {next}", dir.display())]
    });
    Ok(Outcome::Done)
}

fn pending(cx: &mut Context, client: &CrewClient) -> Result<Outcome> {
    let (all, next) = (client.pending()?, cx.command("crew approve ID"));
    // Not a table, which would cut what the person must read whole.
    let line = |pending: &Pending| format!("{}  {}  {}", pending.id, pending.seat, pending.what);
    cx.out.result(&json!({ "pending": all }), || match all.is_empty() {
        true => vec!["Nothing waits for a yes.".into()],
        false => {
            all.iter().map(line).chain([format!("`{next}` says yes, and with --no, no.")]).collect()
        }
    });
    Ok(Outcome::Done)
}

fn settle(cx: &mut Context, client: &CrewClient, id: &str, is_yes: bool) -> Result<Outcome> {
    let Pending { id, seat, what, .. } = client.settle(id, is_yes)?;
    let json = json!({ "id": id, "seat": seat, "what": what, "approved": is_yes });
    cx.out
        .result(&json, || vec![format!("{} to {seat}: {what}", if is_yes { "Yes" } else { "No" })]);
    Ok(Outcome::Done)
}

fn restart(cx: &mut Context, client: &CrewClient, name: Name) -> Result<Outcome> {
    client.restart(name.clone())?;
    let me = cx.home.identity()?.vessel();
    let seat = roster::find(cx, client, &format!("{name}@{me}"))?;
    if seat.status.state != Presence::Alive {
        bail!(
            "{name} is {}: {}",
            words::label(seat.status.state),
            seat.status.why.unwrap_or_default()
        );
    }
    cx.out.result(&creatura_crew::SeatAnswer::new(&seat.status, seat.pid), || {
        roster::lines(std::slice::from_ref(&seat))
    });
    Ok(Outcome::Done)
}
