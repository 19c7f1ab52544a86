//! What a task has, one field at a time. Each label, blocker and check is a field of its own, so those
//! merge as sets.

use std::collections::BTreeMap;

use creatura_ledger::{NUMBER_MAX, Timestamp, VesselId};
use serde::{Deserialize, Serialize};

use crate::work::key::short_hash;
use crate::{Paths, Work};

/// The priority of a task that is given none. 0 is the most urgent.
pub const PRIORITY_DEFAULT: u8 = 2;
/// The least urgent.
pub const PRIORITY_MAX: u8 = 4;
/// The failed attempts after which a task is set aside, unless it says otherwise.
pub const ATTEMPTS_DEFAULT: u32 = 3;
/// The checks of one task, and of one repository.
pub const CHECKS_MAX: usize = 100;
const CHECK_NAME_BYTES_MAX: usize = 64;
/// A deferral that only an edit ends.
pub const FOREVER: Timestamp = Timestamp::from_millis(u64::MAX);

/// A value for one field of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// When it was made. A task is nothing until it has this. The earliest counts.
    Added(Timestamp),
    /// When it got a fresh start. Its attempts count from the edit that says so.
    Offered(Timestamp),
    /// How often its key had been done. The next release ends the task. The highest counts.
    Cycle(u64),
    /// What is to be done.
    Title(String),
    /// The details.
    Body(String),
    /// How to tell that it is done.
    Acceptance(String),
    /// Where it was imported from.
    Source(String),
    /// Why no worker is to take it, unless this is empty.
    Aside(String),
    /// From 0 to [`PRIORITY_MAX`].
    Priority(u8),
    /// Whether it has this label. Letter case makes no difference.
    Label(String, bool),
    /// What a claim on it reserves.
    Paths(Option<Paths>),
    /// The only vessel that may take it.
    To(Option<VesselId>),
    /// Before when neither it nor its parts can be taken.
    Defer(Option<Timestamp>),
    /// From when it can't be taken.
    Expires(Option<Timestamp>),
    /// After how many failed attempts it is set aside.
    Attempts(u32),
    /// Whether it waits until that work is done.
    After(Work, bool),
    /// The task of which it is a part.
    Parent(Option<Work>),
    /// The work in which it was found.
    FoundIn(Option<Work>),
    /// Whether it is no longer wanted.
    Cancelled(bool),
    /// Whether its work must pass the check of this name in `creatura.toml`.
    Check(String, bool),
}

/// Names a field. Of two settings with one slot, a task has one.
pub(crate) type Slot = (&'static str, [u8; 16]);

impl Setting {
    /// The name of its field.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Added(_) => "added",
            Self::Offered(_) => "offered",
            Self::Cycle(_) => "cycle",
            Self::Title(_) => "title",
            Self::Body(_) => "body",
            Self::Acceptance(_) => "acceptance",
            Self::Source(_) => "source",
            Self::Aside(_) => "aside",
            Self::Priority(_) => "priority",
            Self::Label(..) => "label",
            Self::Paths(_) => "paths",
            Self::To(_) => "to",
            Self::Defer(_) => "defer",
            Self::Expires(_) => "expires",
            Self::Attempts(_) => "attempts",
            Self::After(..) => "after",
            Self::Parent(_) => "parent",
            Self::FoundIn(_) => "found_in",
            Self::Cancelled(_) => "cancelled",
            Self::Check(..) => "check",
        }
    }

    pub(crate) fn slot(&self) -> Slot {
        let member = match self {
            Self::Label(label, _) => label_hash(label),
            Self::After(work, _) => work.id(),
            Self::Check(name, _) => short_hash("creatura check", name),
            _ => [0; 16],
        };
        (self.field(), member)
    }

    /// Of two values for one field the heavier wins, whichever edit is the later.
    pub(crate) fn weight(&self) -> u64 {
        match self {
            Self::Added(time) => u64::MAX - time.millis(),
            Self::Cycle(cycle) => *cycle,
            _ => 0,
        }
    }

    /// Whether the board writes it, and not a person.
    pub fn is_bookkeeping(&self) -> bool {
        matches!(self, Self::Added(_) | Self::Offered(_) | Self::Cycle(_))
    }

    /// Whether it is part of what a holder is asked to do.
    pub(crate) fn is_pinned(&self) -> bool {
        use Setting::{Acceptance, Body, Check, Paths, Title};
        matches!(self, Title(_) | Body(_) | Acceptance(_) | Paths(_) | Check(..))
    }

    /// What its field has when nothing has been said of it, if there is such a value.
    pub(crate) fn cleared(&self) -> Option<Self> {
        Some(match self {
            Self::Added(_) | Self::Offered(_) | Self::Title(_) => return None,
            Self::Cycle(_) => Self::Cycle(0),
            Self::Body(_) => Self::Body(String::new()),
            Self::Acceptance(_) => Self::Acceptance(String::new()),
            Self::Source(_) => Self::Source(String::new()),
            Self::Aside(_) => Self::Aside(String::new()),
            Self::Priority(_) => Self::Priority(PRIORITY_DEFAULT),
            Self::Label(label, _) => Self::Label(label.clone(), false),
            Self::Paths(_) => Self::Paths(None),
            Self::To(_) => Self::To(None),
            Self::Defer(_) => Self::Defer(None),
            Self::Expires(_) => Self::Expires(None),
            Self::Attempts(_) => Self::Attempts(ATTEMPTS_DEFAULT),
            Self::After(work, _) => Self::After(work.clone(), false),
            Self::Parent(_) => Self::Parent(None),
            Self::FoundIn(_) => Self::FoundIn(None),
            Self::Cancelled(_) => Self::Cancelled(false),
            Self::Check(name, _) => Self::Check(name.clone(), false),
        })
    }

    pub(crate) fn text_mut(&mut self) -> Option<&mut String> {
        use Setting::{Acceptance, Aside, Body, Source, Title};
        match self {
            Title(text) | Body(text) | Acceptance(text) | Source(text) | Aside(text) => Some(text),
            _ => None,
        }
    }

    /// The work to which it makes a link.
    pub fn link(&self) -> Option<&Work> {
        match self {
            Self::After(work, true) | Self::Parent(Some(work)) | Self::FoundIn(Some(work)) => {
                Some(work)
            }
            _ => None,
        }
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Work> {
        match self {
            Self::After(work, true) | Self::Parent(Some(work)) | Self::FoundIn(Some(work)) => {
                Some(work)
            }
            _ => None,
        }
    }
}

/// Whether a check can be called so: up to 64 of ASCII letters, digits, `-`, `_`, `.` and `:`.
pub fn is_check_name(name: &str) -> bool {
    (1..=CHECK_NAME_BYTES_MAX).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

pub(crate) fn label_hash(label: &str) -> [u8; 16] {
    short_hash("creatura label", crate::work::key::fold(label))
}

/// At most one setting for each field. A later one replaces an earlier.
#[derive(Clone, Default)]
pub(crate) struct Settings(BTreeMap<Slot, Setting>);

impl Extend<Setting> for Settings {
    fn extend<I: IntoIterator<Item = Setting>>(&mut self, settings: I) {
        self.0.extend(settings.into_iter().map(|setting| (setting.slot(), setting)));
    }
}

impl FromIterator<Setting> for Settings {
    fn from_iter<I: IntoIterator<Item = Setting>>(settings: I) -> Self {
        Self(settings.into_iter().map(|setting| (setting.slot(), setting)).collect())
    }
}

impl Settings {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.0.values()
    }

    pub(crate) fn get(&self, like: &Setting) -> Option<&Setting> {
        self.0.get(&like.slot())
    }

    /// Whether `setting` would change nothing.
    pub(crate) fn has(&self, setting: &Setting) -> bool {
        self.get(setting)
            .map_or_else(|| setting.cleared().as_ref() == Some(setting), |own| own == setting)
    }

    pub(crate) fn fields(&self) -> Fields {
        Fields::of(self.iter().cloned())
    }
}

/// All that a task's settings say. Each field is the [`Setting`] of its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Fields {
    pub added: Option<Timestamp>,
    pub offered: Timestamp,
    pub(crate) cycle: u64,
    /// An offer may have none.
    pub title: Option<String>,
    pub body: String,
    pub acceptance: String,
    pub source: String,
    pub aside: String,
    pub priority: u8,
    pub labels: Vec<String>,
    pub paths: Option<Paths>,
    pub to: Option<VesselId>,
    pub defer: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub attempts: u32,
    pub after: Vec<Work>,
    pub parent: Option<Work>,
    pub found_in: Option<Work>,
    pub cancelled: bool,
    pub checks: Vec<String>,
}

impl Fields {
    /// No label or blocker may be among `settings` twice.
    pub(crate) fn of(settings: impl IntoIterator<Item = Setting>) -> Self {
        let mut it =
            Self { priority: PRIORITY_DEFAULT, attempts: ATTEMPTS_DEFAULT, ..Self::default() };
        for setting in settings {
            match setting {
                Setting::Added(time) => it.added = Some(time),
                Setting::Offered(time) => it.offered = time,
                Setting::Cycle(cycle) => it.cycle = cycle.min(NUMBER_MAX),
                Setting::Title(text) => it.title = Some(text),
                Setting::Body(text) => it.body = text,
                Setting::Acceptance(text) => it.acceptance = text,
                Setting::Source(text) => it.source = text,
                Setting::Aside(text) => it.aside = text,
                Setting::Priority(priority) => it.priority = priority.min(PRIORITY_MAX),
                Setting::Label(label, has) => it.labels.extend(has.then_some(label)),
                Setting::Paths(paths) => it.paths = paths,
                Setting::To(vessel) => it.to = vessel,
                Setting::Defer(time) => it.defer = time,
                Setting::Expires(time) => it.expires = time,
                Setting::Attempts(count) => it.attempts = count,
                Setting::After(work, has) => it.after.extend(has.then_some(work)),
                Setting::Parent(work) => it.parent = work,
                Setting::FoundIn(work) => it.found_in = work,
                Setting::Cancelled(is) => it.cancelled = is,
                Setting::Check(name, has) => it.checks.extend(has.then_some(name)),
            }
        }
        if it.offered == Timestamp::default() {
            it.offered = it.added.unwrap_or_default();
        }
        it.labels.sort();
        it.checks.sort();
        it.after.sort_by(|a, b| (a.key.as_str(), &a.repo).cmp(&(b.key.as_str(), &b.repo)));
        it
    }
}
