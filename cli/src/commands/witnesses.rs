//! `witnesses`.

use anyhow::Result;
use creatura_actors::api::{
    CallWitnesses, Choice, GetStatus, Obstacle, ReadFleet, SeatWitnesses, Status,
};
use creatura_board::quorum::{Attendance, WITNESS_COUNTS};
use creatura_front::answers::WitnessesAnswer;
use creatura_front::claiming::ways_on;
use creatura_front::output::{agrees, note, table};
use creatura_front::roll::Roll;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Witness;
use serde_json::json;

use crate::args::WitnessCommand;

const PASSED_OVER: &str = "Others were passed over. A witness must be running, caught up and listening \
    beyond loopback, on a machine of its own, and one with a battery comes last.";

pub(crate) fn witnesses(cx: &mut Context, command: Option<WitnessCommand>) -> Result<Outcome> {
    let picks = matches!(command, Some(WitnessCommand::Auto(_)));
    if let Some(command) = command
        && let Err(obstacle) = change(cx, command)?
    {
        let message = format!("the witnesses were not changed: {}", explain(cx, &obstacle));
        cx.out.result(&json!({ "error": message }), Vec::new);
        note(&message);
        return Ok(Outcome::Unwitnessed);
    }
    let witnesses = cx.call(CallWitnesses::new())?;
    let roll = Roll { status: &cx.call(GetStatus::new())?, witnesses: &witnesses };
    let row = |witness: &Attendance| {
        let no = witness.absence.as_ref().map(|_| format!("no: it {}", words::absence(witness)));
        [words::witness(witness), witness.node.short(), no.unwrap_or("yes".to_owned())]
    };
    let mut lines = vec![format!("Witnesses: {}.", roll.summary())];
    if !witnesses.is_empty() {
        lines.extend(table(["WITNESS", "ID", "ANSWERS"], witnesses.iter().map(row)));
    }
    let Status { revoked, others, hubs, owner, .. } = roll.status;
    let candidates = if hubs.is_empty() { others.len() + 1 } else { hubs.len() };
    lines.extend(match (revoked, roll.spare()) {
        (Some(revoked), _) => {
            Some(format!("No claim can be made here: {}.", words::revoked(revoked)))
        }
        (None, None) if *owner && others.is_empty() && hubs.is_empty() => {
            Some("The next claim seats this machine again, as the fleet's only one.".to_owned())
        }
        (None, None) => Some(ways_on(cx, &witnesses)),
        _ if picks && witnesses.len() + 2 <= candidates.min(WITNESS_COUNTS[2]) => {
            Some(PASSED_OVER.to_owned())
        }
        _ => None,
    });
    cx.out.result(&WitnessesAnswer::from(&roll), || lines);
    Ok(Outcome::Done)
}

fn change(cx: &Context, command: WitnessCommand) -> Result<Result<bool, Obstacle>> {
    let (choice, forcing) = match command {
        WitnessCommand::Auto(forcing) => (Choice::Auto, forcing),
        WitnessCommand::Set { nodes, forcing } => {
            let fleet = cx.call(ReadFleet::new())?;
            let nodes = nodes.iter().map(|it| fleet.find(it.strip_prefix("hub ").unwrap_or(it)));
            let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
            let machines = fleet.vessels.iter().filter(|it| nodes.contains(&it.id)).count();
            let has_runner = fleet.vessels.iter().any(|it| it.runner && it.revoked.is_none());
            if 2 * machines > nodes.len() && has_runner {
                note("Runners reach only hubs, so with these witnesses none of them can claim.");
            }
            (Choice::Nodes(nodes), forcing)
        }
    };
    match cx.call(SeatWitnesses::new(choice.clone(), false))? {
        Err(Obstacle::Missing(missing)) if forcing.force => {
            note(&format!("{}.", words::at_risk(&missing)));
            anyhow::ensure!(
                forcing.yes || agrees("Change the witnesses all the same?"),
                "the witnesses were not changed; to go on, answer y or give --yes"
            );
            Ok(cx.call(SeatWitnesses::new(choice, true))?)
        }
        seated => Ok(seated),
    }
}

fn explain(cx: &Context, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Missing(missing) => {
            let status = cx.call(GetStatus::new());
            let remedy = match status.is_ok_and(|it| it.quorum.sets().any(|set| set.calls_roll)) {
                true => "Run `creatura cell sync` on each of those, and then here",
                false => "Bring the witnesses back, or run `creatura up` on each of those machines",
            };
            format!("{}. {remedy}; to go on without them, add --force", words::at_risk(missing))
        }
        Obstacle::Unseatable(silent) => {
            words::absences(silent) + "; a witness must be running, and in reach of this machine"
        }
        Obstacle::Contested => {
            "another machine with the owner's key kept changing them; try again".to_owned()
        }
    }
}

/// After a sync that `heard` these, says so if the witnesses won't mend by themselves.
pub(super) fn remark(cx: &Context, status: &Status, heard: &[Witness]) {
    let is_gone = |seat: &Witness| {
        let is_known_gone = |witness: &Attendance| witness.node == seat.node && witness.is_gone();
        seat.is_replaced(heard) || status.witnesses.iter().any(is_known_gone)
    };
    let is_stuck = status.quorum.sets().any(|set| set.calls_roll || set.is_lost(is_gone));
    if status.witnesses.is_empty() || is_stuck {
        note(&format!("No claim can be confirmed yet; `{}` says why.", cx.command("witnesses")));
    }
}
