//! Putting a truck's creatura together, and writing down how.

use creatura_agent::extensions::Distrust;
use creatura_agent::regulators::{Colony, MapKeeper, Plain, SelfModel};
use creatura_agent::{Creatura, Extension, Regulator, Seat, Task};

use super::cab::{Claiming, DONE};
use super::hearsay::{Doubt, Notices};
use super::planner::Planner;
use super::seating::SharedAccount;
use super::villages::Villages;
use crate::convoy::arm::{SeatKind, Wariness};
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{DEPOT, RIGS, ROADS, SITES, TICKS_MAX, road_id};
use crate::convoy::replay::{Agent, Roster};
use crate::convoy::swift::{Scheduler, Shares};
use crate::convoy::{Convoy, network};

/// A part, and the very text that makes it.
macro_rules! part {
    ($part:expr) => {
        (Box::new($part), stringify!($part))
    };
}

type Part<T> = (Box<T>, &'static str);

/// All of a truck but its creatura and its antenna.
pub(super) struct Fittings {
    pub(super) roster: Roster,
    pub(super) claiming: Option<Box<dyn Claiming>>,
    pub(super) notices: Notices,
    pub(super) account: SharedAccount,
}

pub(super) fn task() -> Task {
    let road = |(road, [a, b]): (usize, [usize; 2])| {
        format!("{} {}-{}", road_id(road), SITES[a].id, SITES[b].id)
    };
    let mut task = Task::new([DONE]);
    task.text = format!(
        "You are one of three trucks. Claim a village in need, load at the depot, drive there and \
         unload, and keep fuel for the way back. Once all are served, report done. The roads: {}.",
        Vec::from_iter(ROADS.into_iter().enumerate().map(road)).join(", ")
    );
    task
}

/// Its name in a replay, its nature, and its regulator.
fn design(has_designs: bool, truck: usize) -> (&'static str, &'static str, Part<dyn Regulator>) {
    let plain = "the loop and the control layer, with no slot filled";
    let colony = "tries more the further it is from the goal";
    let self_model = "knows its own record, and gives up if too much proves false";
    let map_keeper = "gives a liar a second chance, then sets it aside";
    match truck {
        _ if !has_designs => ("plain", plain, part!(Plain)),
        0 => ("levin", colony, part!(Colony::default())),
        1 => ("bach", self_model, part!(SelfModel)),
        _ => ("peterson", map_keeper, part!(MapKeeper::default())),
    }
}

fn seat<'a>(convoy: &'a Convoy, account: &SharedAccount) -> Result<(&'a str, Part<dyn Seat>)> {
    Ok(match (&convoy.seating, convoy.arm.seat) {
        (Some(seating), _) => (&seating.name, part!(seating.seat(account)?)),
        (None, SeatKind::Planner) => ("planner", part!(Planner)),
        (None, SeatKind::Scheduler) => ("scheduler", part!(Scheduler)),
        (None, SeatKind::Network) => ("network", part!(network::load(network::WEIGHTS)?)),
        (None, SeatKind::Model) => {
            return Err(ConvoyError::other(
                "arm S seats a model; give --seat openai or --seat anthropic, --endpoint and --model",
            ));
        }
    })
}

fn extensions(wariness: Wariness, notices: &Notices) -> Vec<(&'static str, Part<dyn Extension>)> {
    match wariness {
        Wariness::Forgets => Vec::new(),
        Wariness::Avoids => vec![("distrust", part!(Distrust::default()))],
        Wariness::Warns => vec![("shared distrust", part!(Distrust::sharing(notices.clone())))],
        Wariness::Tests => vec![
            ("distrust", part!(Distrust::sharing(notices.for_sending()))),
            ("doubt", part!(Doubt(notices.clone()))),
        ],
    }
}

pub(super) fn assemble(convoy: &Convoy, truck: usize) -> Result<(Creatura, Fittings)> {
    let (arm, rig, (notices, account)) = (convoy.arm, &RIGS[truck], Default::default());
    let (design, about, (regulator, regulator_text)) = design(arm.has_designs, truck);
    let (seat_name, (seat, seat_text)) = seat(convoy, &account)?;
    let mut creatura = Creatura::boxed(regulator, seat);
    let mut definition = format!("let creatura = Creatura::new({regulator_text}, {seat_text})");
    let mut names = Vec::new();
    for (name, (extension, text)) in extensions(arm.wariness, &notices) {
        creatura.extensions.push(extension);
        definition += &format!("\n    .with({text})");
        names.push(name.to_owned());
    }
    definition += ";";
    let claiming: Option<Part<dyn Claiming>> = match arm.seat {
        _ if !arm.has_ledger => None,
        SeatKind::Scheduler => Some(part!(Shares::default())),
        _ => Some(part!(Villages::new(arm))),
    };
    if let Some((_, text)) = &claiming {
        definition += &format!("\n// stalls: {}, hands off: {}", arm.stalls, arm.hands_off);
        definition += &format!("\nlet claiming = {text};");
    }

    creatura.ticks_max = TICKS_MAX;
    creatura.identity.role = format!("{}, which brings supplies to flooded villages", rig.name);
    let machine = &mut creatura.identity.vessel.machine;
    (machine.kind, machine.fuel_per_step) = (Some("truck".into()), Some(1.0));
    (machine.capacity, machine.fuel) = (Some(rig.capacity.into()), Some(rig.tank.into()));
    machine.sensors = ["position", "fuel gauge", "roads"].map(Into::into).into();

    let (regulator, rules) =
        (creatura.regulator.name(), creatura.regulator.rules().unwrap_or_default());
    let agent = Agent {
        design: design.into(),
        title: format!("{regulator} creatura"),
        regulator: regulator.into(),
        about: about.into(),
        seat: seat_name.into(),
        model: convoy.seating.as_ref().and_then(|seating| seating.model.clone()),
        layer: match rules.spares_liars {
            true => "judges each act by the facts, and leaves a liar to the regulator".into(),
            false => "judges each act by the facts, and hides a liar for two ticks".into(),
        },
        extensions: names,
        definition,
    };
    let roster = Roster {
        name: rig.name.into(),
        cell: String::new(),
        design: design.into(),
        capacity: rig.capacity,
        fuel_capacity: rig.tank,
        start: SITES[DEPOT].id.into(),
        agent,
    };
    Ok((creatura, Fittings { roster, claiming: claiming.map(|(it, _)| it), notices, account }))
}
