//! Asks on a cadence.

use std::collections::BTreeMap;

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use creatura_ledger::{Name, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ITEMS_MAX, Storage};
use crate::duty::Duty;
use crate::text::fresh_id;

const FILE: &str = "schedules";
/// How the session of a schedule's asks begins.
const SESSION: &str = "schedule:";
/// The kernel's own, each with its period in seconds. They are not in the file, so nobody can edit them.
pub(crate) const DUTIES: [(&str, u64, &str); 4] = [
    ("leases", 5, "sweep the leases"),
    ("watches", 5, "read the watches"),
    ("minds", 600, "check the minds"),
    ("services", 600, "check the shelf"),
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) id: Name,
    pub(crate) runner: Name,
    kind: Kind,
    #[serde(flatten)]
    pub(crate) duty: Duty,
    /// False if the person has stopped it.
    is_active: bool,
    /// Whether its seat's template no longer has it.
    is_dropped: bool,
    next: Timestamp,
    pub(crate) last: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Human,
    Role,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(super) enum ScheduleOrder {
    List,
    Add {
        seat: Name,
        #[serde(flatten)]
        duty: Duty,
    },
    Stop {
        id: String,
    },
    Start {
        id: String,
    },
    Remove {
        id: String,
    },
}

impl Schedule {
    pub(crate) fn session(&self) -> String {
        format!("{SESSION}{}", self.id)
    }

    fn set_active(&mut self, is_active: bool) {
        self.is_active = is_active;
        self.advance();
    }

    /// One whose times have all passed is stopped.
    fn advance(&mut self) {
        match self.duty.next(now()) {
            Ok(next) => self.next = next,
            Err(_) => self.is_active = false,
        }
    }

    fn runs(&self) -> bool {
        self.is_active && !self.is_dropped
    }
}

impl Storage {
    pub(super) fn schedules(&self, order: ScheduleOrder) -> Result<Value> {
        let all = self.change(FILE, |all: &mut Vec<Schedule>| {
            match order {
                ScheduleOrder::List => {}
                ScheduleOrder::Add { seat, duty } => {
                    let known = crate::entries::roster(&self.home)?;
                    let me = self.home.identity()?.vessel();
                    if !known.iter().any(|it| it.author.name == seat && it.author.vessel == me) {
                        bail!("no seat here is named {seat}; `creatura crew roster` lists them");
                    }
                    register(all, &seat, Kind::Human, &duty)?.is_active = true;
                }
                ScheduleOrder::Stop { id } => find(all, &id)?.set_active(false),
                ScheduleOrder::Start { id } => find(all, &id)?.set_active(true),
                ScheduleOrder::Remove { id } => {
                    let schedule = find(all, &id)?;
                    if schedule.kind == Kind::Role && !schedule.is_dropped {
                        bail!("its template would bring it back; stop it instead");
                    }
                    all.retain(|schedule| !schedule.id.as_str().starts_with(&id));
                }
            }
            Ok(all.clone())
        })?;
        let duties = DUTIES.map(|(id, every_s, text)| json!({ "id": id, "seat": "kernel", "kind": "kernel", "text": text, "every_s": every_s, "cron": null, "active": true, "next": null, "last": null, "reply": null }));
        let mut replies = BTreeMap::new();
        for talk in self.talks().filter(|talk| talk.ask.session.starts_with(SESSION)) {
            replies.entry(talk.ask.session).or_insert(talk.ending.reply);
        }
        let shown = |schedule: Schedule| {
            let next = schedule.runs().then(|| schedule.next.to_string());
            let last = schedule.last.map(|time| time.to_string());
            json!({ "id": schedule.id, "seat": schedule.runner, "kind": schedule.kind, "text": schedule.duty.text, "every_s": schedule.duty.every_s, "cron": schedule.duty.cron, "active": schedule.runs(), "next": next, "last": last, "reply": replies.get(&schedule.session()) })
        };
        let rows = Vec::from_iter(duties.into_iter().chain(all.into_iter().map(shown)));
        Ok(json!({ "schedules": rows }))
    }

    /// A body has joined with these. One that its template no longer has is stopped.
    pub(crate) fn register_duties(&self, seat: &Name, duties: &[Duty]) -> Result<()> {
        self.change(FILE, |all: &mut Vec<Schedule>| {
            for own in all.iter_mut().filter(|it| it.runner == *seat && it.kind == Kind::Role) {
                own.is_dropped = !duties.iter().any(|duty| duty.is_like(&own.duty));
            }
            duties.iter().try_for_each(|duty| register(all, seat, Kind::Role, duty).map(drop))
        })
    }

    /// Those that are due and of which `is_free` holds, as they were. Each is next due as from now.
    pub(crate) fn take_due(&self, is_free: impl Fn(&Schedule) -> bool) -> Result<Vec<Schedule>> {
        self.change(FILE, |all: &mut Vec<Schedule>| {
            let due = all.iter_mut().filter(|it| it.runs() && it.next <= now() && is_free(it));
            let take = |schedule: &mut Schedule| {
                let taken = schedule.clone();
                schedule.last = Some(now());
                schedule.advance();
                taken
            };
            Ok(due.map(take).collect())
        })
    }
}

/// The one whose id begins so.
fn find<'a>(all: &'a mut [Schedule], id: &str) -> Result<&'a mut Schedule> {
    if DUTIES.iter().any(|(duty, ..)| *duty == id) {
        bail!("{id} is the kernel's own duty, and can't be changed");
    }
    let mut found = all.iter_mut().filter(|schedule| schedule.id.as_str().starts_with(id));
    match (found.next(), found.next()) {
        (Some(schedule), None) => Ok(schedule),
        _ => bail!("`{id}` names no one schedule; `creatura crew schedules` lists them"),
    }
}

fn register<'a>(
    all: &'a mut Vec<Schedule>,
    runner: &Name,
    kind: Kind,
    duty: &Duty,
) -> Result<&'a mut Schedule> {
    let next = duty.next(now()).map_err(Error::other)?;
    let is_same = |it: &Schedule| it.runner == *runner && it.kind == kind && it.duty.is_like(duty);
    if let Some(index) = all.iter().position(is_same) {
        let known = &mut all[index];
        (known.next, known.duty) = (known.next.min(next), duty.clone());
        return Ok(known);
    } else if all.len() >= ITEMS_MAX {
        bail!("there are {ITEMS_MAX} schedules, which is the limit");
    }
    let (id, runner, duty) = (fresh_id(), runner.clone(), duty.clone());
    let (is_active, is_dropped, last) = (true, false, None);
    Ok(all.push_mut(Schedule { id, runner, kind, duty, is_active, is_dropped, next, last }))
}
