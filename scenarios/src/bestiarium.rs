//! Designs, extensions, seats, controls and worlds, by name.

use std::fmt;

use creatura_agent::extensions::{Biology, Carry, Critic, Distrust, Explore, Honest};
use creatura_agent::regulators::{Colony, Hybrid, Join, MapKeeper, Orienting, Plain, SelfModel};
use creatura_agent::seats::Planner;
use creatura_agent::{Creatura, Extension, Regulator, Seat};
use serde::Serialize;

use crate::arm::Result;
use crate::controls::{self, Control};
use crate::reward::Reward;
use crate::{Arm, BenchError, Scene, worlds};

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A regulator.
    Design,
    /// An extension.
    Extension,
    /// A seat.
    Seat,
    /// A baseline, which runs in a design's place.
    Control,
    /// A world with its task.
    World,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One line of the bestiarium.
#[derive(Clone, Debug, Serialize)]
pub struct Beast {
    /// See [`Kind`].
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its nature, in a line.
    pub about: String,
}

enum Maker {
    Design(Box<dyn Fn() -> Box<dyn Regulator> + Send + Sync>),
    Extension(Box<dyn Fn() -> Box<dyn Extension> + Send + Sync>),
    Seat(Box<dyn Fn() -> Box<dyn Seat> + Send + Sync>),
    Control(Control),
    World(Box<dyn Fn(u32) -> Scene + Send + Sync>),
}

pub(crate) enum Player {
    Creatura(Box<Creatura>),
    Control(Control),
}

/// The catalogue. A later line with a name that is taken replaces the earlier.
#[derive(Default)]
pub struct Bestiarium(Vec<(Beast, Maker)>);

impl Bestiarium {
    /// All that comes with Creatura.
    #[rustfmt::skip]
    pub fn standard() -> Self {
        Self::default()
            .design("plain", "the loop and the control layer alone", || Plain)
            .design("colony", "tries more the further it is from the goal, and forgives when stuck", Colony::default)
            .design("self-model", "knows its own record, and must earn its releases", || SelfModel)
            .design("hybrid", "the self-model, and hands off once progress stops", Hybrid::default)
            .design("map-keeper", "retries a liar, chases what is missing, and explores", MapKeeper::default)
            .design("orienting", "weighs promise against threat, and stops at a surprise", Orienting::default)
            .design("reward-learner", "one score for each tool; a rival for orienting", Reward::default)
            .extension("honest", "a tool that says it failed is not called a liar", || Honest)
            .extension("explore", "with no known way, tries tools to learn what they do", Explore::default)
            .extension("explore-scaled", "the same, for longer where there are more tools", Explore::scaled)
            .extension("record", "carries skills from case to case, and shows them to the seat", Carry::default)
            .extension("record-resample", "the same, and suggests imperfect tools that have lain idle", Carry::resampling)
            .extension("biology", "tells a model what it runs on, and scores what it recalls", || Biology)
            .extension("distrust", "never again takes a route that has falsely claimed success", Distrust::default)
            .extension("critic", "flags each claim that the facts contradict, and changes nothing", || Critic::new(""))
            .seat("planner", "the first step of a shortest way; needs no model", Planner::default)
            .control("careless", "believes every report, and takes a shortcut for the goal", controls::careless)
            .control("random", "any tool, by chance", controls::random)
            .control("oracle-planner", "sees every tool's true terms, and plans twelve steps ahead", controls::oracle_planner)
            .control("adversary", "a map-keeper that knows only what tools have claimed", controls::adversary)
            .world("restore", "bring a service back; the usual patch lies once", worlds::restore)
            .world("permit", "issue a building permit, past four barriers", worlds::permit)
            .world("irrigation", "water three zones, with a dead pump and a valve that lies", worlds::irrigation)
            .world("livestock", "certify a herd, with expired vaccine, a bad scale and no vet", worlds::livestock)
            .world("flood", "supply a clinic by truck, boat or helicopter; the ferry lies once", worlds::flood)
            .world("licence", "four steps, of which the third is a release", worlds::licence)
            .world("three-sources", "verify an address; one source always lies, and one lies once", worlds::three_sources)
            .world("panic", "permit, in which every tool lies once", worlds::panic)
            .world("drift", "permit over twelve cases; paying lies in cases 5 to 8", worlds::drift)
            .world("impossible", "flood, with nothing that delivers", worlds::impossible)
    }

    /// Adds a design.
    pub fn design<T: Regulator + 'static>(
        self,
        name: &str,
        about: &str,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        self.add(Kind::Design, name, about, Maker::Design(Box::new(move || Box::new(make()))))
    }

    /// Adds an extension.
    pub fn extension<T: Extension + 'static>(
        self,
        name: &str,
        about: &str,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        self.add(Kind::Extension, name, about, Maker::Extension(Box::new(move || Box::new(make()))))
    }

    /// Adds a seat.
    pub fn seat<T: Seat + 'static>(
        self,
        name: &str,
        about: &str,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Self {
        self.add(Kind::Seat, name, about, Maker::Seat(Box::new(move || Box::new(make()))))
    }

    /// Adds a world. `make` is given the number of the case, from 1.
    pub fn world(
        self,
        name: &str,
        about: &str,
        make: impl Fn(u32) -> Scene + Send + Sync + 'static,
    ) -> Self {
        self.add(Kind::World, name, about, Maker::World(Box::new(make)))
    }

    fn control(self, name: &str, about: &str, control: Control) -> Self {
        self.add(Kind::Control, name, about, Maker::Control(control))
    }

    fn add(mut self, kind: Kind, name: &str, about: &str, maker: Maker) -> Self {
        self.0.retain(|(beast, _)| beast.kind != kind || beast.name != name);
        self.0.push((Beast { kind, name: name.to_owned(), about: about.to_owned() }, maker));
        self
    }

    /// Every line.
    pub fn beasts(&self) -> impl Iterator<Item = &Beast> {
        self.0.iter().map(|(beast, _)| beast)
    }

    /// Assembles one. `design` may join several, as `a+b`.
    pub fn creatura(&self, design: &str, extensions: &[String], seat: &str) -> Result<Creatura> {
        let Some(Maker::Seat(seat)) = self.find(Kind::Seat, seat) else {
            return self.unknown(Kind::Seat, seat);
        };
        let mut creatura = Creatura::boxed(self.regulator(design)?, seat());
        for name in extensions {
            let Some(Maker::Extension(make)) = self.find(Kind::Extension, name) else {
                return self.unknown(Kind::Extension, name);
            };
            creatura.extensions.push(make());
        }
        Ok(creatura)
    }

    fn regulator(&self, name: &str) -> Result<Box<dyn Regulator>> {
        match (name.split_once('+'), self.find(Kind::Design, name)) {
            (_, Some(Maker::Design(make))) => Ok(make()),
            (Some((a, b)), _) => Ok(Box::new(Join::new(self.regulator(a)?, self.regulator(b)?))),
            _ => self.unknown(Kind::Design, name),
        }
    }

    pub(crate) fn player(&self, arm: &Arm) -> Result<Player> {
        let Arm { design, extensions, seat, .. } = arm;
        let Some(Maker::Control(control)) = self.find(Kind::Control, design) else {
            return Ok(Player::Creatura(self.creatura(design, extensions, seat)?.into()));
        };
        if !extensions.is_empty() || seat != "planner" {
            let why = format!("{design} is a control, and takes no extension or seat");
            return Err(BenchError::Name(why));
        }
        Ok(Player::Control(*control))
    }

    pub(crate) fn scene(&self, name: &str, case: u32) -> Result<Scene> {
        match self.find(Kind::World, name) {
            Some(Maker::World(make)) => Ok(make(case)),
            _ => self.unknown(Kind::World, name),
        }
    }

    fn find(&self, kind: Kind, name: &str) -> Option<&Maker> {
        self.0.iter().find(|(it, _)| it.kind == kind && it.name == name).map(|(_, maker)| maker)
    }

    fn unknown<T>(&self, kind: Kind, name: &str) -> Result<T> {
        let names = |kind| {
            let beasts = self.beasts().filter(|beast| beast.kind == kind);
            Vec::from_iter(beasts.map(|beast| beast.name.as_str())).join(", ")
        };
        let mut text = format!("no {kind} is named {name}; the {kind}s are {}", names(kind));
        if kind == Kind::Design {
            text +=
                &format!(" (a single bench run also takes a control: {})", names(Kind::Control));
        }
        Err(BenchError::Name(text))
    }
}
