//! An ask from its arrival to its end.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use creatura_actors::{Error, Result};
use creatura_agent::Halt;
use creatura_agent::contract::Hosted;
use creatura_ledger::{Digest, Name, VesselId};
use serde_json::{Value, json};

use super::recorder::Receipt;
use super::{KernelState, lock, log};
use crate::manifest::Plan;
use crate::storage::purses::Toll;
use crate::storage::talks::Seen;
use crate::text::{clip, word_for};
use crate::wire::{self, Ask, Ending, Fate, Heard, Line, Service, ToBody};
use crate::{CrewEntry, parcels};

const TEXT_BYTES_MAX: usize = 64 << 10;
/// Of one seat, at once.
const ASKS_MAX: usize = 16;
/// How long a cancellation waits for each of its entries. The stop itself waits for nothing.
const CANCEL_NOTE_TIME: Duration = Duration::from_secs(1);

/// How an ask came about.
#[derive(Clone, Default)]
pub(super) struct Source {
    /// The marker that it answers, and how many markers lie behind it.
    pub(super) parent: Option<Name>,
    pub(super) depth: u32,
    /// Another vessel, which has recorded it.
    pub(super) from: Option<VesselId>,
    /// The other vessel at whose word it is made, even by way of markers.
    pub(super) guest: Option<VesselId>,
    /// The cell and the machine that began it all, unless that is its own asker, here.
    pub(super) asker: Option<(Name, Name)>,
    pub(super) is_scheduled: bool,
    /// The records whose words its own may repeat.
    pub(super) seen: Seen,
}

/// What is known of an ask from its start.
#[derive(Clone)]
pub(super) struct AskRecord {
    pub(super) ask: Ask,
    pub(super) source: Source,
    pub(super) plan: Arc<Plan>,
    pub(super) halt: Halt,
    /// By service: the control layer on its contract, once that has been needed.
    pub(super) layers: Arc<Mutex<BTreeMap<String, Hosted>>>,
}

pub(super) struct Running {
    pub(super) job: AskRecord,
    pub(super) lease: Digest,
    pub(super) began: Instant,
    asker: Sender<Heard>,
    pub(super) reply: String,
    /// What is to be disclosed at its end.
    pub(super) note: Option<String>,
    /// The most that its request to a model, if one is under way, should cost.
    pub(super) reserved: Toll,
    pub(super) seen: Seen,
}

/// The asks that are under way, and when each of the last hour failed.
#[derive(Default)]
pub(super) struct Asks {
    running: Mutex<BTreeMap<Name, Running>>,
    failures: Mutex<Vec<Instant>>,
}

impl Asks {
    pub(super) fn tell(&self, ask: &Name, heard: Heard) {
        self.change(ask, |running| running.tell(heard));
    }

    /// Does nothing to one that is over.
    pub(super) fn change(&self, ask: &Name, change: impl FnOnce(&mut Running)) {
        lock(&self.running).get_mut(ask).map(change);
    }

    /// What `read` finds in each.
    pub(super) fn each<T>(&self, read: impl Fn(&Running) -> Option<T>) -> Vec<T> {
        lock(&self.running).values().filter_map(read).collect()
    }

    pub(super) fn failures_within(&self, span: Duration) -> usize {
        let mut failures = lock(&self.failures);
        failures.retain(|time| time.elapsed() < span);
        failures.len()
    }
}

impl Running {
    fn new(job: AskRecord, lease: Digest, asker: Sender<Heard>) -> Self {
        let (began, reply, seen) = (Instant::now(), String::new(), job.source.seen.clone());
        Self { job, lease, began, asker, reply, note: None, reserved: Toll::default(), seen }
    }

    pub(super) fn tell(&mut self, heard: Heard) {
        if let Heard::Words(words) = &heard {
            self.reply += words;
        }
        _ = self.asker.send(heard);
    }
}

impl KernelState {
    /// An asker that goes away has cancelled.
    pub(super) fn serve_asker(self: &Arc<Self>, line: Line, ask: Ask) -> Result<()> {
        let (id, by) = (ask.id.to_string(), ask.by.clone());
        let heard = self.begin(ask, Source::default());
        _ = line.send(&heard.as_ref().map(drop));
        let (heard, mut stream) = (heard?, line.stream().try_clone().map_err(Error::other)?);
        _ = stream.set_read_timeout(None);
        self.spawn(move |core| {
            _ = stream.read(&mut [0]);
            core.cancel(Some(&id), Some(&by));
        });
        let sent = heard.iter().try_for_each(|heard| line.send(&heard));
        _ = line.stream().shutdown(std::net::Shutdown::Both);
        sent
    }

    /// Records it and gives it to its seat. Nothing runs that the ledger has not taken.
    pub(super) fn begin(&self, ask: Ask, source: Source) -> Result<Receiver<Heard>> {
        let (seat, id, (asker, heard)) = (ask.seat.clone(), ask.id.clone(), mpsc::channel());
        let ((plan, lease), mut asks) = (self.seats.serving(&seat)?, lock(&self.asks.running));
        let under_way = asks.values().filter(|other| other.job.ask.seat == seat).count();
        if !plan.capabilities.iter().any(|capability| capability == "ask") {
            bail!("{seat} does not declare `ask`; add that to its capabilities");
        } else if ask.text.len() + ask.session.len() > TEXT_BYTES_MAX || ask.text.trim().is_empty()
        {
            bail!("an ask has some words, and up to 64 KiB");
        } else if asks.contains_key(&id) || under_way >= ASKS_MAX {
            bail!(
                "{seat} has {ASKS_MAX} asks under way; wait, or run `creatura crew cancel {seat}`"
            );
        } else if self.halt.is_pulled() {
            bail!("the crew is stopping");
        }
        let (to, parent) = (self.me.vessel(), source.parent.clone());
        let entry =
            CrewEntry::Ask { ask: id.clone(), seat: seat.clone(), to, parent, sealed: None };
        let recorded = source.from.is_none().then(|| self.record(&ask.by, entry));
        let job = AskRecord { ask, source, plan, halt: Halt::default(), layers: Arc::default() };
        self.storage.open_ask(&id, &seat).unwrap_or_else(log);
        asks.insert(id.clone(), Running::new(job.clone(), lease.token, asker));
        drop(asks);
        recorded.map_or(Ok(()), Receipt::wait).inspect_err(|_| {
            lock(&self.asks.running).remove(&id);
            self.storage.close_ask(&id);
        })?;

        self.step(&job, "received".into());
        let sent = self.before(&job).and_then(|before| {
            let functions = self.functions(&job.plan)?;
            let order = ToBody::Serve { ask: id.clone(), text: job.ask.text, before, functions };
            // Its lease may have lapsed before this ask was there to be ended with it.
            self.seats.serving(&seat).and_then(|_| wire::send(&lock(&lease.line), &order))
        });
        if let Err(why) = sent {
            self.end_asks(|running| running.job.ask.id == id, Fate::Failed, &why.to_string());
        }
        Ok(heard)
    }

    /// `by` is `None` if the cancellation is on the record already.
    pub(super) fn cancel(&self, which: Option<&str>, by: Option<&Name>) -> Vec<Name> {
        let is_seat = self.seats.plans().iter().any(|plan| Some(plan.name.as_str()) == which);
        let is_meant = |ask: &Ask| match which {
            None => true,
            Some(seat) if is_seat => ask.seat.as_str() == seat,
            Some(start) => !start.is_empty() && ask.id.as_str().starts_with(start),
        };
        let ids = self.asks.each(|Running { job, .. }| {
            let is_due = is_meant(&job.ask) && !job.halt.is_pulled();
            is_due.then(|| job.halt.pull()).map(|()| job.ask.id.clone())
        });
        if let Some(by) = by {
            let cancel = |id: &Name| self.record(by, CrewEntry::Cancel { ask: id.clone() });
            let last = ids.iter().map(cancel).reduce(|_, later| later);
            let deadline = Instant::now() + CANCEL_NOTE_TIME;
            last.map_or(Ok(()), |last| last.wait_until(deadline)).unwrap_or_else(log);
        }
        self.end_asks(|running| ids.contains(&running.job.ask.id), Fate::Cancelled, "");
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
        let ended = Vec::from_iter(lock(&self.asks.running).extract_if(.., |_, it| is_meant(it)));
        let deadline = Instant::now() + CANCEL_NOTE_TIME;
        for (id, Running { job, asker, mut reply, note, seen, .. }) in ended {
            job.halt.pull();
            let is_mute = reply.trim().is_empty() && last_words.is_empty();
            let (outcome, last_words) = match outcome {
                Fate::Replied if is_mute => (Fate::Failed, "My mind gave no answer."),
                _ => (outcome, last_words),
            };
            let note = note.filter(|_| outcome == Fate::Replied).unwrap_or_default();
            for words in [last_words, &note].into_iter().filter(|it| !it.is_empty()) {
                let words = format!("{}{words}", if reply.is_empty() { "" } else { "\n\n" });
                reply += &words;
                _ = asker.send(Heard::Words(words));
            }
            if outcome == Fate::Failed {
                lock(&self.asks.failures).push(Instant::now());
            }
            let ending = Ending { outcome, reply };
            let sealed = job.source.from.map(|to| parcels::pack(&self.home, &[to], &id, &ending));
            let sealed = sealed.and_then(|sealed| sealed.map_err(log).ok());
            let step = word_for(outcome);
            self.storage.keep_talk(job.ask.clone(), ending.clone(), seen).unwrap_or_else(log);
            // A kill between these two leaves it with no ending, and not with two.
            self.storage.close_ask(&id);
            let last = CrewEntry::Journey { ask: id, step: step.clone(), sealed };
            let noted = self.record(&job.ask.seat, last);
            let is_hasty = outcome == Fate::Cancelled;
            if is_hasty { noted.wait_until(deadline) } else { noted.wait() }.unwrap_or_else(log);
            _ = asker.send(Heard::Step(step)).and(asker.send(Heard::Ended(ending)));
        }
    }

    pub(super) fn check_allowed(&self, vessel: VesselId) -> Result<()> {
        let (here, id) = (self.me.name(), vessel.short());
        match self.storage.allowed()?.contains(&vessel) {
            true => Ok(()),
            false => bail!(
                "The crew on {here} does not take asks from this machine. To change that, run there: creatura crew allow {id}"
            ),
        }
    }

    /// The cell and the machine at whose word it is done.
    pub(super) fn asker(&self, job: &AskRecord) -> (Name, Name) {
        job.source.asker.clone().unwrap_or_else(|| (job.ask.by.clone(), self.me.name().clone()))
    }

    /// Records as failed what an earlier kernel had under way when it was killed.
    pub(super) fn end_orphaned_asks(&self) {
        for (ask, seat) in self.storage.open_asks() {
            self.storage.close_ask(&ask);
            self.note(&seat, CrewEntry::Journey { ask, step: "failed".into(), sealed: None });
        }
    }

    pub(super) fn step(&self, job: &AskRecord, step: String) {
        let entry =
            CrewEntry::Journey { ask: job.ask.id.clone(), step: step.clone(), sealed: None };
        self.note(&job.ask.seat, entry);
        self.asks.tell(&job.ask.id, Heard::Step(step));
    }

    pub(super) fn serve_body(
        self: &Arc<Self>,
        lease: Digest,
        ask: &Name,
        service: Service,
    ) -> Result<Value> {
        let found = lock(&self.asks.running).get(ask).map(|it| (it.lease, it.job.clone()));
        let Some((_, job)) = found.filter(|(own, job)| *own == lease && !job.halt.is_pulled())
        else {
            bail!("that ask is over");
        };
        Ok(match service {
            Service::Think(turns, functions) => json!(self.think(&job, &turns, &functions)?),
            Service::Use(tool, arguments) => json!(self.use_tool(&job, &tool, arguments)),
            Service::Step(step) => json!(self.step(&job, clip(&step, 200))),
            Service::End(fate, words) => {
                json!(self.end_asks(|running| running.job.ask.id == *ask, fate, &words))
            }
        })
    }
}
