//! What a person or a model says of a task, turned into its settings.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use creatura_actors::api::{ReadFleet, ReadTask};
use creatura_actors::machine::now;
use creatura_actors::scope::Scope;
use creatura_board::tasks::{FOREVER, Objection, Setting, TaskDetail};
use creatura_board::{Work, WorkKey};
use creatura_ledger::{Timestamp, VesselId};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::Context;

const DURATION_MAX: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// What is not given stays as it is. An empty value clears its field.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Wishes {
    pub title: Option<String>,
    pub body: Option<String>,
    pub acceptance: Option<String>,
    pub priority: Option<u8>,
    pub labels: Vec<String>,
    pub not_labels: Vec<String>,
    pub checks: Vec<String>,
    pub not_checks: Vec<String>,
    pub paths: Option<Vec<String>>,
    pub after: Vec<WorkKey>,
    pub not_after: Vec<WorkKey>,
    pub parent: Option<String>,
    pub found_in: Option<String>,
    pub to: Option<String>,
    pub defer: Option<String>,
    pub attempts: Option<u32>,
    pub never_expires: bool,
    pub has_no_source: bool,
}

impl Wishes {
    /// The settings, with paths and links from `scope`.
    pub fn settings(self, cx: &Context, scope: &Scope) -> Result<Vec<Setting>> {
        let given = |text: String| Some(text).filter(|it| !it.trim().is_empty());
        let link =
            |text: String| given(text).map(|key| anyhow::Ok(scope.work(key.parse()?)?)).transpose();
        let mut set = Vec::from_iter(self.title.map(|it| Setting::Title(it.trim().to_owned())));
        set.extend(self.body.map(tidy).map(Setting::Body));
        set.extend(self.acceptance.map(tidy).map(Setting::Acceptance));
        set.extend(
            self.priority
                .map(Setting::Priority)
                .into_iter()
                .chain(self.attempts.map(Setting::Attempts)),
        );
        for (labels, keys, has) in
            [(self.not_labels, self.not_after, false), (self.labels, self.after, true)]
        {
            set.extend(labels.iter().map(|label| Setting::Label(label.trim().to_owned(), has)));
            for key in keys {
                set.push(Setting::After(scope.work(key)?, has));
            }
        }
        for (names, has) in [(self.not_checks, false), (self.checks, true)] {
            set.extend(names.iter().map(|name| Setting::Check(name.trim().to_owned(), has)));
        }
        set.extend(self.paths.map(|paths| scope.paths(&paths)).transpose()?.map(Setting::Paths));
        set.extend(self.parent.map(link).transpose()?.map(Setting::Parent));
        set.extend(self.found_in.map(link).transpose()?.map(Setting::FoundIn));
        set.extend(
            self.to
                .map(|name| given(name).map(|it| worker_named(cx, &it)).transpose())
                .transpose()?
                .map(Setting::To),
        );
        set.extend(
            self.defer
                .map(|when| given(when).map(|it| time(&it)).transpose())
                .transpose()?
                .map(Setting::Defer),
        );
        set.extend(self.never_expires.then_some(Setting::Expires(None)));
        set.extend(self.has_no_source.then(|| Setting::Source(String::new())));
        Ok(set)
    }
}

/// `text`, however an editor has saved it.
pub fn tidy(text: String) -> String {
    text.trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .trim_end()
        .to_owned()
}

/// The machine of that name, if it can take work.
pub fn worker_named(cx: &Context, name: &str) -> Result<VesselId> {
    let fleet = cx.call(ReadFleet::new())?;
    let to = fleet.find(name)?;
    let can_work = fleet.vessels.iter().any(|it| it.id == to && it.revoked.is_none());
    ensure!(can_work, "`{name}` is a hub or was revoked, so it can take nothing; name another");
    Ok(to)
}

/// A span from now, a date or a time of day here, an RFC 3339 time, or `forever`.
pub fn time(text: &str) -> Result<Timestamp> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("forever") {
        return Ok(FOREVER);
    }
    // To humantime, `5M` is five months.
    let span = humantime::parse_duration(&text.to_lowercase()).ok().map(|span| now().after(span));
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok().map(stamp);
    span.or_else(|| instant(text)).or_else(local).with_context(|| {
        format!("`{text}` is no time; give one such as 3d, 2027-01-31, 2027-01-31T09:00 or forever")
    })
}

/// A span such as `90s`, from 1 ms to a year.
pub fn duration(text: &str) -> Result<Duration, String> {
    // To humantime, `5M` is five months.
    let span = humantime::parse_duration(&text.to_lowercase()).ok();
    span.filter(|span| (Duration::from_millis(1)..=DURATION_MAX).contains(span))
        .ok_or_else(|| "expected a time from 1ms to 366d, such as 90s, 15m or 4h".to_owned())
}

/// An RFC 3339 time.
pub fn instant(text: &str) -> Option<Timestamp> {
    // That is past the last instant that jiff has.
    text.parse().ok().map(stamp).or((text == FOREVER.to_string()).then_some(FOREVER))
}

fn stamp(time: jiff::Timestamp) -> Timestamp {
    Timestamp::from_millis(time.as_millisecond().try_into().unwrap_or_default())
}

/// The task that `work` means, with its last `comments_max` comments.
pub fn read_task(cx: &Context, work: Work, comments_max: usize) -> Result<TaskDetail> {
    Ok(cx.call(ReadTask::new(work.clone(), comments_max))?.ok_or(Objection::NoTask(work))?)
}
