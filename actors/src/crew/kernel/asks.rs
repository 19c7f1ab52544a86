//! An ask from its arrival to its end.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use creatura_agent::Halt;
use creatura_ledger::{CrewEntry, Digest, Name, Presence, VesselId};
use serde_json::{Value, json};

use super::{Core, State, log};
use crate::Error;
use crate::crew::manifest::Plan;
use crate::crew::wire::{self, Ask, Ending, Errand, Fate, Heard, Line, Service};
use crate::crew::{clip, parcels};

const TEXT_BYTES_MAX: usize = 64 << 10;
/// Of one seat, at once.
const ASKS_MAX: usize = 16;

/// How an ask came about.
#[derive(Clone, Default)]
pub(super) struct Source {
    /// The marker that it answers, and how many markers lie behind it.
    pub(super) parent: Option<Name>,
    pub(super) depth: u32,
    /// Another vessel, which has recorded it.
    pub(super) from: Option<VesselId>,
    pub(super) is_scheduled: bool,
}

/// What is known of an ask from its start.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) ask: Ask,
    pub(super) source: Source,
    pub(super) plan: Arc<Plan>,
    pub(super) halt: Halt,
}

pub(super) struct Running {
    pub(super) job: Job,
    pub(super) lease: Digest,
    pub(super) began: Instant,
    asker: Sender<Heard>,
    pub(super) reply: String,
    /// What is to be disclosed at its end.
    pub(super) note: Option<String>,
    /// The most that its request to a model, if one is under way, should cost.
    pub(super) reserved: f64,
    /// Whether it has purged a record, which its own words may repeat.
    pub(super) is_off_record: bool,
}

impl State {
    pub(super) fn tell(&mut self, ask: &Name, heard: Heard) {
        if let Some(running) = self.asks.get_mut(ask) {
            if let Heard::Words(words) = &heard {
                running.reply += words;
            }
            _ = running.asker.send(heard);
        }
    }
}

impl Core {
    /// An asker that goes away has cancelled.
    pub(super) fn serve_asker(self: &Arc<Self>, line: Line, ask: Ask) -> Result<(), Error> {
        let (id, by) = (ask.id.to_string(), ask.by.clone());
        let heard = self.begin(ask, Source::default());
        _ = line.send(&heard.as_ref().map(drop));
        let (heard, mut stream) = (heard?, line.stream().try_clone().map_err(Error::other)?);
        _ = stream.set_read_timeout(None);
        self.spawn(move |core| {
            _ = stream.read(&mut [0]);
            core.cancel(Some(&id), Some(&by));
        });
        let sent = heard.iter().try_for_each(|it| line.send(&it));
        _ = line.stream().shutdown(std::net::Shutdown::Both);
        sent
    }

    /// Records it and gives it to its seat. Nothing runs that the ledger has not taken.
    pub(super) fn begin(&self, ask: Ask, source: Source) -> Result<Receiver<Heard>, Error> {
        let (seat, id, (asker, heard)) = (ask.seat.clone(), ask.id.clone(), mpsc::channel());
        let mut state = self.state();
        let place = state.places.get(&seat).ok_or_else(|| {
            Error::other(format!(
                "the crew that runs here has no {seat}; `creatura crew roster` shows who is alive"
            ))
        })?;
        let Some(lease) = place
            .lease
            .as_ref()
            .filter(|_| place.state == Presence::Alive && !self.halt.is_pulled())
        else {
            return Err(Error::other(format!(
                "{seat} is {}; if it stays so, `creatura crew restart {seat}` starts it",
                json!(place.state).as_str().unwrap_or_default()
            )));
        };
        if !place.plan.capabilities.iter().any(|it| it == "ask") {
            return Err(Error::other(format!(
                "{seat} does not declare `ask`; add that to its capabilities"
            )));
        } else if ask.text.len() + ask.session.len() > TEXT_BYTES_MAX || ask.text.trim().is_empty()
        {
            return Err(Error::other("an ask has some words, and up to 64 KiB"));
        } else if state.asks.contains_key(&id)
            || state.asks.values().filter(|it| it.job.ask.seat == seat).count() >= ASKS_MAX
        {
            return Err(Error::other(format!(
                "{seat} has {ASKS_MAX} asks under way; wait, or run `creatura crew cancel {seat}`"
            )));
        } else if source.from.is_none() {
            let (to, parent) = (self.me.vessel(), source.parent.clone());
            self.home.record(
                &ask.by,
                CrewEntry::Ask { ask: id.clone(), seat: seat.clone(), to, parent, sealed: None },
            )?;
        }
        let (job, line) = (
            Job { ask, source, plan: place.plan.clone(), halt: Halt::default() },
            lease.line.clone(),
        );
        let running = Running {
            job: job.clone(),
            lease: lease.token,
            began: Instant::now(),
            asker,
            reply: String::new(),
            note: None,
            reserved: 0.0,
            is_off_record: false,
        };
        self.works.open_ask(&id, &seat).unwrap_or_else(log);
        state.asks.insert(id.clone(), running);
        drop(state);

        self.step(&job, "received".into());
        let sent = self.before(&job).and_then(|before| {
            let errand = Errand::Serve {
                ask: id.clone(),
                text: job.ask.text,
                before,
                functions: self.functions(&job.plan)?,
            };
            wire::send(&line.lock().unwrap_or_else(PoisonError::into_inner), &errand)
        });
        if let Err(why) = sent {
            self.end_asks(|it| it.job.ask.id == id, Fate::Failed, &why.to_string());
        }
        Ok(heard)
    }

    /// `by` is `None` if the cancellation is on the record already.
    pub(super) fn cancel(&self, which: Option<&str>, by: Option<&Name>) -> Vec<Name> {
        let state = self.state();
        let is_seat = state.places.keys().any(|it| Some(it.as_str()) == which);
        let is_meant = |ask: &Ask| {
            which.is_none_or(|it| {
                if is_seat {
                    ask.seat.as_str() == it
                } else {
                    !it.is_empty() && ask.id.as_str().starts_with(it)
                }
            })
        };
        let meant = Vec::from_iter(
            state
                .asks
                .values()
                .map(|it| &it.job)
                .filter(|it| is_meant(&it.ask) && !it.halt.is_pulled()),
        );
        meant.iter().for_each(|it| it.halt.pull());
        let ids = Vec::from_iter(meant.iter().map(|it| it.ask.id.clone()));
        drop(state);
        for (by, ask) in by.into_iter().flat_map(|by| ids.iter().map(move |it| (by, it.clone()))) {
            self.note(by, CrewEntry::Cancel { ask });
        }
        self.end_asks(|it| ids.contains(&it.job.ask.id), Fate::Cancelled, "");
        ids
    }

    pub(super) fn end_asks(
        &self,
        is_meant: impl Fn(&Running) -> bool,
        outcome: Fate,
        last_words: &str,
    ) {
        // One that is being cancelled ends as that, whatever its body makes of being stopped.
        let is_meant =
            |it: &Running| is_meant(it) && (outcome == Fate::Cancelled || !it.job.halt.is_pulled());
        let ended = Vec::from_iter(self.state().asks.extract_if(.., |_, it| is_meant(it)));
        for (id, Running { job, asker, mut reply, note, is_off_record, .. }) in ended {
            job.halt.pull();
            let is_mute =
                outcome == Fate::Replied && reply.trim().is_empty() && last_words.is_empty();
            let (outcome, last_words) = if is_mute {
                (Fate::Failed, "My mind gave no answer.")
            } else {
                (outcome, last_words)
            };
            let note = note.filter(|_| outcome == Fate::Replied).unwrap_or_default();
            for words in [last_words, &note].into_iter().filter(|it| !it.is_empty()) {
                let words = format!("{}{words}", if reply.is_empty() { "" } else { "\n\n" });
                reply += &words;
                _ = asker.send(Heard::Words(words));
            }
            if outcome == Fate::Failed {
                self.state().failures.push(Instant::now());
            }
            let ending = Ending { outcome, reply };
            let sealed = job
                .source
                .from
                .map(|to| parcels::pack(&self.home, to, &id, &ending, &self.setup.courier));
            let (step, sealed) = (
                json!(outcome).as_str().unwrap_or_default().to_owned(),
                sealed.and_then(|it| it.map_err(log).ok()),
            );
            if !is_off_record {
                self.works.keep_talk(job.ask.clone(), ending.clone()).unwrap_or_else(log);
            }
            // A kill between these two leaves it with no ending, and not with two.
            self.works.close_ask(&id);
            self.note(&job.ask.seat, CrewEntry::Journey { ask: id, step: step.clone(), sealed });
            _ = asker.send(Heard::Step(step)).and(asker.send(Heard::Ended(ending)));
        }
    }

    /// Records as failed what an earlier kernel had under way when it was killed.
    pub(super) fn end_orphaned_asks(&self) {
        for (ask, seat) in self.works.open_asks() {
            self.works.close_ask(&ask);
            self.note(&seat, CrewEntry::Journey { ask, step: "failed".into(), sealed: None });
        }
    }

    pub(super) fn step(&self, job: &Job, step: String) {
        self.note(
            &job.ask.seat,
            CrewEntry::Journey { ask: job.ask.id.clone(), step: step.clone(), sealed: None },
        );
        self.state().tell(&job.ask.id, Heard::Step(step));
    }

    pub(super) fn serve_body(
        self: &Arc<Self>,
        lease: Digest,
        ask: &Name,
        service: Service,
    ) -> Result<Value, Error> {
        let job =
            self.state().asks.get(ask).filter(|it| it.lease == lease).map(|it| it.job.clone());
        let job = job
            .filter(|it| !it.halt.is_pulled())
            .ok_or_else(|| Error::other("that ask is over"))?;
        Ok(match service {
            Service::Think(turns, functions) => self.think(&job, &turns, &functions)?,
            Service::Use(tool, arguments) => json!(self.use_tool(&job, &tool, arguments)),
            Service::Step(step) => json!(self.step(&job, clip(&step, 200))),
            Service::End(fate, words) => {
                json!(self.end_asks(|it| it.job.ask.id == *ask, fate, &words))
            }
        })
    }
}
