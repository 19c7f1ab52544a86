//! A scenario: the bounds within which each seed draws its fleet, its work and its faults.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::fault::{Defect, Fault};

/// Of any scenario.
pub const NODES_MAX: usize = 1000;
/// Of one in which each needs a host of its own. turmoil's work at each step grows with the cube of those.
const HOSTS_MAX: usize = 200;
/// The longest scenario file.
pub const SCENARIO_BYTES_MAX: usize = 64 << 10;

macro_rules! named {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../scenarios/", $name, ".toml")))),*] };
}

/// Each scenario's name, and its TOML.
const NAMED: &[(&str, &str)] = &named!(
    "revocation",
    "replay",
    "lying-hub",
    "partition",
    "crash",
    "fork",
    "claim-race",
    "takeover",
    "one-winner",
    "witness-change",
    "tasks",
    "keys",
    "everything",
    "scale"
);

/// What carries frames between the simulated machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    /// Each frame is one datagram, so the protocol meets every fault itself.
    #[default]
    Frames,
    /// Each frame is a stream of a real QUIC connection.
    Quic,
}

/// Why text is not a scenario.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadScenario(String);

/// Parse one from TOML, as [`Scenario::text`] gives it. `docs/testing.md` gives the keys.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// What it tests, in a line.
    pub about: String,
    /// The link that it runs on.
    pub link: LinkKind,
    pub(crate) nodes: Span,
    pub(crate) hubs: Span,
    pub(crate) duration: Span,
    pub(crate) settle: Duration,
    pub(crate) bytes_per_entry: u64,
    pub(crate) lasting_loss: bool,
    pub(crate) defect: Option<Defect>,
    pub(crate) work: BTreeMap<WorkKind, Span>,
    pub(crate) faults: BTreeMap<Fault, Span>,
}

/// One kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WorkKind {
    Warnings,
    Claims,
    Races,
    Commands,
    Offers,
    Graphs,
    Redactions,
    Files,
    Joins,
}

/// The least and the most of something. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) least: f64,
    pub(crate) most: f64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct File {
    about: String,
    nodes: Option<Value>,
    hubs: Option<Value>,
    duration: Option<Value>,
    settle: Option<Value>,
    bytes_per_entry: Option<Value>,
    lasting_loss: bool,
    defect: Option<Defect>,
    work: Option<BTreeMap<WorkKind, Value>>,
    faults: BTreeMap<Fault, Value>,
}

/// What a value measures, with its limits.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Count(usize, usize),
    Share,
    Time(u64),
    Size,
}

impl Fault {
    /// Whether it comes at some moment, and is not there throughout.
    pub(crate) fn is_episode(self) -> bool {
        matches!(self.unit(), Unit::Count(..)) && self != Self::Stranger
    }

    pub(crate) fn unit(self) -> Unit {
        match self {
            Self::Loss | Self::BroadcastLoss | Self::Duplication => Unit::Share,
            Self::Reordering | Self::Replay => Unit::Share,
            Self::Delay => Unit::Time(10),
            // Past five minutes, nodes refuse each other by design.
            Self::Skew => Unit::Time(290),
            Self::Stranger => Unit::Count(0, 8),
            _ => Unit::Count(0, 1000),
        }
    }
}

impl Unit {
    fn read(self, value: &Value) -> Option<f64> {
        let plain = value.as_float().or(value.as_integer().map(|it| it as f64));
        let (number, least, most) = match self {
            Self::Count(least, most) => {
                (plain.filter(|it| it.fract() == 0.0)?, least as f64, most as f64)
            }
            Self::Share => (plain?, 0.0, 1.0),
            Self::Time(_) if value.as_integer() == Some(0) => return Some(0.0),
            Self::Time(most) => {
                let time = humantime::parse_duration(&value.as_str()?.to_lowercase()).ok()?;
                (time.as_secs_f64(), 0.0, most as f64)
            }
            Self::Size => (value.as_str()?.parse::<ByteSize>().ok()?.as_u64() as f64, 0.0, 1e12),
        };
        (least..=most).contains(&number).then_some(number)
    }

    fn span(self, key: &str, value: &Value) -> Result<Span, BadScenario> {
        let ends = match value.as_array().map(Vec::as_slice) {
            Some([least, most]) => self.read(least).zip(self.read(most)),
            _ => self.read(value).map(|it| (it, it)),
        };
        let span =
            ends.filter(|(least, most)| least <= most).map(|(least, most)| Span { least, most });
        let why = || format!("`{key}` must be {}, or two of them as [least, most]", self.wanted());
        span.ok_or_else(|| BadScenario(why()))
    }

    fn one(self, key: &str, value: &Value) -> Result<f64, BadScenario> {
        self.read(value).ok_or_else(|| BadScenario(format!("`{key}` must be {}", self.wanted())))
    }

    fn wanted(self) -> String {
        match self {
            Self::Count(least, most) => format!("a whole number from {least} to {most}"),
            Self::Share => "a share from 0 to 1, such as 0.3".to_owned(),
            Self::Time(most) => format!("a time of up to {most} s in quotes, such as \"2s\""),
            Self::Size => "a size in quotes, such as \"16KiB\"".to_owned(),
        }
    }
}

impl FromStr for Scenario {
    type Err = BadScenario;

    fn from_str(text: &str) -> Result<Self, BadScenario> {
        if text.len() > SCENARIO_BYTES_MAX {
            return Err(BadScenario(format!("it is over {SCENARIO_BYTES_MAX} bytes; shorten it")));
        }
        if text.parse::<toml::Table>().is_ok_and(|table| table.is_empty()) {
            return Err(BadScenario(
                "it is empty; `creatura chaos show crash` prints one to start from".into(),
            ));
        }
        let file: File = toml::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            let why = error.message().replace("variant", "name");
            let advice = match () {
                () if why.starts_with("unknown") => "; a key belongs to the last [table] above it",
                () if why.contains("quoted") => "; use straight quotes",
                () => "",
            };
            BadScenario(format!("line {line}: {why}{advice}"))
        })?;
        let span = |key, value: Option<Value>, usual: Value, unit: Unit| {
            unit.span(key, &value.unwrap_or(usual))
        };
        let usual =
            || BTreeMap::from([(WorkKind::Warnings, 10.into()), (WorkKind::Claims, 4.into())]);
        let work = file.work.unwrap_or_else(usual).into_iter().map(|(job, value)| {
            let key = format!("work.{job:?}").to_lowercase();
            Ok((job, Unit::Count(0, 10_000).span(&key, &value)?))
        });
        let faults = file.faults.into_iter().map(|(fault, value)| {
            Ok((fault, fault.unit().span(&format!("faults.{fault}"), &value)?))
        });
        // While loss lasts, the protocol's own time-outs bound nothing.
        let settle = file.settle.unwrap_or(if file.lasting_loss { "10m" } else { "40s" }.into());
        let budget = file.bytes_per_entry.unwrap_or("16KiB".into());
        let scenario = Self {
            about: file.about,
            link: LinkKind::default(),
            nodes: span("nodes", file.nodes, 5.into(), Unit::Count(1, NODES_MAX))?,
            hubs: span("hubs", file.hubs, vec![0, 1].into(), Unit::Count(0, 4))?,
            duration: span("duration", file.duration, "15s".into(), Unit::Time(3600))?,
            settle: Duration::from_secs_f64(Unit::Time(3600).one("settle", &settle)?),
            bytes_per_entry: Unit::Size.one("bytes-per-entry", &budget)? as u64,
            lasting_loss: file.lasting_loss,
            defect: file.defect,
            work: work.collect::<Result<_, _>>()?,
            faults: faults.collect::<Result<_, _>>()?,
        };
        scenario.check_nodes(scenario.nodes.most as usize).map(|()| scenario)
    }
}

impl Scenario {
    /// The scenarios that come with Creatura.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|(name, _)| *name)
    }

    /// The TOML of one of them.
    pub fn text(name: &str) -> Option<&'static str> {
        NAMED.iter().find(|(it, _)| *it == name).map(|(_, text)| *text)
    }

    /// One of them.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self::text(name)?.parse().expect("a test runs each named scenario"))
    }

    /// The same with this many vessels, or the nearest number from 1 to [`NODES_MAX`]. See [`Scenario::check_nodes`].
    pub fn with_nodes(self, nodes: usize) -> Self {
        let nodes = nodes.clamp(1, NODES_MAX) as f64;
        Self { nodes: Span { least: nodes, most: nodes }, ..self }
    }

    /// Fails if it can't have that many vessels.
    pub fn check_nodes(&self, nodes: usize) -> Result<(), BadScenario> {
        let why = format!("with `joins` or a counted fault, `nodes` may be up to {HOSTS_MAX}");
        (nodes <= HOSTS_MAX || self.is_steady()).then_some(()).ok_or(BadScenario(why))
    }

    /// Whether every machine runs from the start to the end.
    pub(crate) fn is_steady(&self) -> bool {
        !self.faults().any(Fault::is_episode)
            && self.work.get(&WorkKind::Joins).is_none_or(|it| it.most == 0.0)
    }

    /// The faults that its seeds may draw.
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.faults.iter().filter(|(_, span)| span.most > 0.0).map(|(fault, _)| *fault)
    }
}
