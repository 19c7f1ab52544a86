//! What a worker makes of its jobs' news: its standing, its pauses, and telling a person.

use std::process::Command;
use std::time::Duration;

use creatura_actors::client::HeldClaim;
use creatura_actors::machine::now;
use creatura_board::WorkKey;
use creatura_board::payload::{Assurance, CheckStatus};
use creatura_front::output::clip;
use creatura_front::words;
use creatura_ledger::Timestamp;
use pollster::FutureExt;
use serde::Serialize;

use super::{Worker, lock};
use crate::job::{End, Ended, Fate, News, Purpose};
use crate::roster::JobStanding;
use crate::runner::Launch;

/// For an agent that is out of quota, and does not say for how long.
const QUOTA_PAUSE: Duration = Duration::from_secs(15 * 60);
/// After trouble: the first pause, which doubles, and the longest. From the second on a person is told.
const TROUBLE_PAUSES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(30), Duration::from_secs(5 * 60)];
/// Tasks at which, in a row, an agent may fail without changing anything.
const BARREN_MAX: usize = 3;
pub(super) const BROKEN: &str = "its agent fails at every task, and changes nothing";
const NOTIFY_TIME_MAX: Duration = Duration::from_secs(30);
const OUTPUT_CHARS_MAX: usize = 300;

/// What an [`Event`] tells of.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is its word in the JSON")]
pub enum EventKind {
    Started,
    Step,
    Done,
    Review,
    Failed,
    SetAside,
    Returned,
    Paused,
    Note,
}

/// Something that a worker's user may want to hear as it happens.
#[derive(Serialize)]
pub struct Event {
    /// What it is.
    pub event: EventKind,
    /// The task, if it is about one.
    pub key: Option<WorkKey>,
    /// How sure it is that the work is finished.
    pub assurance: Option<Assurance>,
    /// A sentence with no task's text in it.
    pub text: String,
    /// What the agent has said, or the last line of what has failed.
    pub words: Option<String>,
}

impl Worker {
    pub(super) fn tell(&self, event: EventKind, key: Option<&WorkKey>, text: &str) {
        _ = self.events.send(Event {
            event,
            key: key.cloned(),
            assurance: None,
            text: text.to_owned(),
            words: None,
        });
    }

    pub(super) fn began(&self, place: usize, held: &HeldClaim, purpose: &Purpose, crashes: u32) {
        let key = &held.claim().work.key;
        self.state().standing.jobs[place] = Some(JobStanding {
            key: key.clone(),
            since: now(),
            phase: String::new(),
            output: String::new(),
        });
        let text = match purpose {
            _ if crashes > 0 => format!("Started {key} again, since its job has crashed."),
            Purpose::Fresh => format!("Started {key}."),
            _ => format!("Looking at {key} again, since the base has moved."),
        };
        self.tell(EventKind::Started, Some(key), &text);
    }

    pub(super) fn hear(&self, place: usize, news: News<'_>) {
        let mut state = self.state();
        let Some(job) = &mut state.standing.jobs[place] else { return };
        match news {
            News::Phase(phase) => (job.phase, job.output) = (phase.to_owned(), String::new()),
            News::Output(line) => job.output = clip(line.trim(), OUTPUT_CHARS_MAX),
            News::Step(text) => {
                self.tell(EventKind::Step, Some(&job.key), &format!("{}: {text}.", job.key))
            }
        }
    }

    /// Gives how many jobs have ended.
    pub(super) fn ended(
        &self,
        place: usize,
        held: &HeldClaim,
        purpose: &Purpose,
        ended: &Ended,
    ) -> u64 {
        let (key, End { fate, why, words, detail }) = (&held.claim().work.key, &ended.end);
        let proof = ended.head.proof.clone().unwrap_or_default();
        let task = held.grant().briefing.task.as_ref().map(|it| &it.task);
        let (attempt, attempts) =
            task.map_or((1, 1), |it| (it.failures.saturating_add(1), it.fields.attempts));
        let sure = proof.assurance.map(|it| format!(" ({})", words::label(it))).unwrap_or_default();
        let (event, mut text) = match fate {
            Fate::Done => (EventKind::Done, format!("{key} is done{sure}: {why}")),
            Fate::Review => (EventKind::Review, format!("{key} waits for a person{sure}: {why}")),
            Fate::Failed if attempt >= attempts => {
                (EventKind::SetAside, format!("{key} is set aside after attempt {attempt}: {why}"))
            }
            Fate::Failed => (
                EventKind::Failed,
                format!("{key} has failed attempt {attempt} of {attempts}: {why}"),
            ),
            _ => (EventKind::Returned, format!("Gave {key} back: {why}")),
        };
        text.extend(
            proof
                .checks
                .iter()
                .filter(|it| it.status == CheckStatus::Flaky)
                .map(|it| format!("; `{}` is flaky", it.name)),
        );
        text.extend(
            detail.iter().filter(|_| event != EventKind::Returned).map(|it| format!(" ({it})")),
        );
        text.extend(
            ended.unrecorded.iter().map(|it| format!("; that is not recorded, since {it}")),
        );
        let words =
            &words.clone().or(ended.last_line.as_ref().map(|it| {
                format!("`task logs` ends with {:?}", clip(it.trim(), OUTPUT_CHARS_MAX))
            }));
        text.extend(words.is_none().then_some('.'));
        let said = words.as_ref().map_or(text.clone(), |words| format!("{text}: {words}"));
        _ = self.events.send(Event {
            event,
            key: Some(key.clone()),
            assurance: proof.assurance,
            text,
            words: words.clone(),
        });

        match fate {
            Fate::Unavailable(span) => self.pause(span.unwrap_or(QUOTA_PAUSE), why, detail.clone()),
            Fate::Trouble => self.trouble(detail.clone().unwrap_or_default()),
            Fate::Failed if ended.is_barren => self.note_barren(key),
            Fate::Later => {}
            _ => {
                let mut state = self.state();
                (state.troubles, state.barren, state.notified) = Default::default();
                state.breakdowns = 0;
            }
        }
        // A base that is still red is no news.
        if event == EventKind::SetAside
            || event == EventKind::Review && (*purpose == Purpose::Fresh || !proof.awaits_base)
        {
            self.notify(event, Some(key), &said);
        }
        let state = &mut *self.state();
        state.standing.jobs[place] = None;
        state.standing.done += u64::from(*fate == Fate::Done);
        state.standing.review += u64::from(*fate == Fate::Review);
        state.standing.failed += u64::from(*fate == Fate::Failed);
        state.epoch += 1;
        state.epoch
    }

    /// A broken agent must not use up the attempts of a whole backlog in minutes.
    fn note_barren(&self, key: &WorkKey) {
        let mut state = self.state();
        let is_new = !state.barren.contains(key);
        state.barren.extend(is_new.then(|| key.clone()));
        if state.barren.len() < BARREN_MAX {
            return;
        }
        state.breakdowns = state.breakdowns.saturating_add(1);
        let span = TROUBLE_PAUSES[2].min(TROUBLE_PAUSES[1].saturating_mul(state.breakdowns));
        drop(state);
        match self.orders.until_empty {
            true => self.site.halt.pull(),
            false => self.pause(span, BROKEN, None),
        }
    }

    pub(super) fn trouble(&self, detail: String) {
        let mut state = self.state();
        (state.troubles, state.is_in_doubt) = (state.troubles.saturating_add(1), true);
        let span = backoff(state.troubles);
        drop(state);
        self.pause(span, "something on its machine does not work", Some(detail));
    }

    /// `why` is for the fleet, and `detail` for this machine.
    pub(super) fn pause(&self, span: Duration, why: &str, detail: Option<String>) {
        let (until, cause, mut state) =
            (now().after(span), detail.unwrap_or(why.to_owned()), self.state());
        let before = state.standing.pause.take().filter(|(until, _)| *until > now());
        let is_new = before.is_none();
        state.standing.pause = before.max(Some((until, cause.clone())));
        let is_news = is_new
            && span >= TROUBLE_PAUSES[1]
            && state.notified.replace(why.to_owned()).as_deref() != Some(why);
        drop(state);
        let text = format!("Paused for {}: {}.", words::span(span), cause.trim_end_matches('.'));
        is_new.then(|| self.tell(EventKind::Paused, None, &text));
        (is_new && span >= TROUBLE_PAUSES[1]).then(|| self.show(&format!("paused, since {why}")));
        is_news.then(|| self.notify(EventKind::Paused, None, &text));
    }

    /// Ends that pause, unless another has followed.
    pub(super) fn resume(&self, pause: Option<(Timestamp, String)>) {
        let mut state = self.state();
        if pause.is_some() && state.standing.pause == pause {
            (state.standing.pause, state.is_in_doubt) = (None, false);
            let was_shown = state.notified.is_some();
            drop(state);
            was_shown.then(|| self.show("at work again"));
        }
    }

    /// Says why it can't claim, if that is new.
    pub(super) fn waits(&self, why: Option<String>) {
        if std::mem::replace(&mut self.state().waiting, why.clone()) != why {
            why.inspect(|why| self.tell(EventKind::Note, None, &format!("Waiting: {why}.")));
        }
    }

    fn show(&self, step: &str) {
        lock(&self.presence).iter().for_each(|it| _ = it.progress(step, false).block_on());
    }

    /// All that it is told is in variables, so no text can become part of the command.
    fn notify(&self, event: EventKind, key: Option<&WorkKey>, text: &str) {
        let Some(script) = &self.orders.notify else { return };
        let (mut shell, plain) =
            (Command::new("/bin/sh"), |text: &str| text.replace('\0', "\u{fffd}"));
        shell
            .args(["-c", script])
            .current_dir(self.site.repository.root())
            .env("CREATURA_HOME", self.site.home.path());
        shell
            .env("CREATURA_EVENT", words::label(event))
            .env("CREATURA_MESSAGE", plain(text))
            .env("CREATURA_KEY", plain(key.map_or("", WorkKey::as_str)));
        let launch = Launch {
            input: format!("{text}\n"),
            afterwards: creatura_actors::guard::Afterwards::Ends,
            ..Launch::new(shell, NOTIFY_TIME_MAX)
        };
        let failure = match self.site.last_runner().run_quietly(launch) {
            Ok(ran) if ran.is_success() => return,
            Ok(ran) => ran.complaint(),
            Err(why) => format!("{why:#}"),
        };
        self.tell(EventKind::Note, None, &format!("--notify has failed: {failure}"));
    }
}

fn backoff(count: u32) -> Duration {
    TROUBLE_PAUSES[2].min(TROUBLE_PAUSES[0] * (1 << count.saturating_sub(1).min(16)))
}
