//! `witnesses`, and what other commands show of them.

use anyhow::Result;
use creatura_actors::api::{
    CallWitnesses, Choice, GetStatus, Obstacle, ReadFleet, SeatWitnesses, Status,
};
use creatura_ledger::{Attendance, WITNESS_COUNTS, Witness, WitnessSet};
use serde_json::{Value, json};

use super::{fleet, sync};
use crate::args::WitnessCommand;
use crate::output::{agrees, note, table};
use crate::{Context, Outcome, words};

const PASSED_OVER: &str = "Others were passed over. A witness must be running, caught up and listening \
    beyond loopback, on a machine of its own, and one with a battery comes last.";

/// The witnesses, and how each stands.
pub(super) struct Roll<'a> {
    pub(super) status: &'a Status,
    pub(super) witnesses: &'a [Attendance],
}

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
    let witnesses = sync::ask(cx, CallWitnesses::new())?;
    let roll = Roll { status: &cx.home.call(GetStatus::new())?, witnesses: &witnesses };
    let row = |it: &Attendance| {
        let answer = it
            .absence
            .as_ref()
            .map_or("yes".to_owned(), |_| format!("no: it {}", words::absence(it)));
        [words::witness(it), it.node.short(), answer]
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
        (None, None) => Some(words::ways_on(cx, &witnesses)),
        _ if picks && witnesses.len() + 2 <= candidates.min(WITNESS_COUNTS[2]) => {
            Some(PASSED_OVER.to_owned())
        }
        _ => None,
    });
    cx.out.result(&roll.json(), || lines);
    Ok(Outcome::Done)
}

fn change(cx: &Context, command: WitnessCommand) -> Result<Result<bool, Obstacle>> {
    let (choice, forcing) = match command {
        WitnessCommand::Auto(forcing) => (Choice::Auto, forcing),
        WitnessCommand::Set { nodes, forcing } => {
            let fleet = cx.home.call(ReadFleet::new())?;
            let nodes =
                nodes.iter().map(|it| fleet::find(&fleet, it.strip_prefix("hub ").unwrap_or(it)));
            let nodes = nodes.collect::<Result<Vec<_>>>()?;
            let machines = fleet.vessels.iter().filter(|it| nodes.contains(&it.id)).count();
            if 2 * machines > nodes.len()
                && fleet.vessels.iter().any(|it| it.runner && it.revoked.is_none())
            {
                note("Runners reach only hubs, so with these witnesses none of them can claim.");
            }
            (Choice::Nodes(nodes), forcing)
        }
    };
    match sync::ask(cx, SeatWitnesses::new(choice.clone(), false))? {
        Err(Obstacle::Missing(missing)) if forcing.force => {
            note(&format!("{}.", words::at_risk(&missing)));
            anyhow::ensure!(
                forcing.yes || agrees("Change the witnesses all the same?"),
                "the witnesses were not changed; to go on, answer y or give --yes"
            );
            sync::ask(cx, SeatWitnesses::new(choice, true))
        }
        seated => Ok(seated),
    }
}

fn explain(cx: &Context, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Missing(missing) => {
            let status = cx.home.call(GetStatus::new());
            let remedy = match status.is_ok_and(|it| it.quorum.sets().any(|it| it.calls_roll)) {
                true => "Run `creatura cell sync` on each of those, and then here",
                false => "Bring the witnesses back, or run `creatura up` on each of those machines",
            };
            format!("{}. {remedy}; to go on without them, add --force", words::at_risk(missing))
        }
        Obstacle::Unseatable(silent) => {
            format!(
                "{}; a witness must be running, and in reach of this machine",
                words::absences(silent)
            )
        }
        Obstacle::Contested => {
            "another machine with the owner's key kept changing them; try again".to_owned()
        }
    }
}

/// After a sync that `heard` these, says so if the witnesses won't mend by themselves.
pub(super) fn remark(cx: &Context, status: &Status, heard: &[Witness]) {
    let is_gone = |seat: &Witness| {
        let is_known_gone = |it: &Attendance| it.node == seat.node && it.is_gone();
        seat.is_replaced(heard) || status.witnesses.iter().any(is_known_gone)
    };
    if status.witnesses.is_empty()
        || status.quorum.sets().any(|it| it.calls_roll || it.is_lost(is_gone))
    {
        note(&format!("No claim can be confirmed yet; `{}` says why.", cx.command("witnesses")));
    }
}

impl Roll<'_> {
    fn newest(&self) -> Option<&WitnessSet> {
        self.status.quorum.sets().next_back()
    }

    fn answering(&self, set: &WitnessSet) -> usize {
        let answers = |seat: &&Witness| {
            self.witnesses.iter().any(|it| it.node == seat.node && it.absence.is_none())
        };
        set.members.iter().filter(answers).count()
    }

    /// How many more may fail; `None` if no claim can be confirmed.
    pub(super) fn spare(&self) -> Option<usize> {
        let quorum = &self.status.quorum;
        let spare = quorum.sets().map(|set| self.answering(set).checked_sub(set.majority()));
        spare
            .min()
            .flatten()
            .filter(|_| quorum.sets().any(|it| it.is_settled && !self.is_being_replaced()))
    }

    /// The old majority is gone, so the proposed set waits for every machine.
    fn is_being_replaced(&self) -> bool {
        self.newest().is_some_and(|it| it.calls_roll)
    }

    /// Their names, and how they were chosen.
    pub(super) fn names(&self) -> String {
        let Some(set) = self.newest() else { return "none known yet".to_owned() };
        let names = Vec::from_iter(self.witnesses.iter().map(words::witness)).join(", ");
        let how = match () {
            () if self.status.quorum.sets().count() > 1 || !set.is_settled => "being changed",
            () if set.is_chosen => "chosen by the owner",
            () => "picked automatically",
        };
        format!("{names} ({how})")
    }

    /// The same, and whether they can confirm a claim.
    pub(super) fn summary(&self) -> String {
        let Some(set) = self.newest() else { return self.names() };
        let (answering, all) = (self.answering(set), set.members.len());
        let state = match self.spare() {
            None if self.is_being_replaced() => {
                "no claim can be confirmed until every machine has synced".to_owned()
            }
            None => format!("{answering} of {all} answering, so no claim can be confirmed"),
            Some(0) => format!("{answering} of {all} answering, and none may fail"),
            Some(spare) => format!("{answering} of {all} answering, and {spare} may fail"),
        };
        format!("{}: {state}", self.names())
    }

    pub(super) fn json(&self) -> Value {
        let witness = |it: &Attendance| {
            json!({
                "vessel": it.node,
                "name": words::witness(it),
                "hub": it.name.is_none(),
                "answers": it.absence.is_none(),
                "problem": it.absence.as_ref().map(|_| words::absence(it)),
            })
        };
        let set = self.newest();
        json!({
            "witnesses": Vec::from_iter(self.witnesses.iter().map(witness)),
            "number": set.map(|it| it.number),
            "chosen": set.is_some_and(|it| it.is_chosen),
            "settled": set.is_some_and(|it| it.is_settled) && self.status.quorum.sets().count() == 1,
            "needed": set.map(WitnessSet::majority),
            "majority": self.spare().is_some(),
            "may_fail": self.spare().unwrap_or_default(),
        })
    }
}
