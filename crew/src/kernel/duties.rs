//! What the kernel does unasked: its own duties, the seats' schedules, and other vessels' asks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creatura_actors::api::ReadArrivals;
use creatura_actors::machine::now;
use creatura_actors::{Client, Result};
use creatura_ledger::{Filter, Line, Name};
use serde_json::json;

use super::asks::Source;
use super::context::DAY;
use super::{KernelState, log};
use crate::parcels::{self, ASK_TIME_MAX};
use crate::storage::schedules::DUTIES;
use crate::storage::watches::{Metrics, Watch};
use crate::storage::{models, services};
use crate::text::clip;
use crate::wire::{Ask, Ending, Fate, Heard};
use crate::{CrewEntry, Parcel, Presence};

/// How often it looks for due schedules and for other vessels' asks.
const TICK: Duration = Duration::from_millis(250);
const HOUR: Duration = Duration::from_secs(60 * 60);
/// An ask that was written longer ago has been given up by its asker, whatever its clock.
const ASK_AGE_MAX: Duration = Duration::from_secs(6 * 60);
const NOTES_MAX: usize = 3;
const NOTE_CHARS_MAX: usize = 160;
const LEVERS: [(&str, &str); 5] = [
    ("restart-seats", "start each seat that is parked or dormant"),
    ("refill-drained", "give each drained seat another day's budget"),
    ("check-minds", "check the models now"),
    ("check-services", "check the shelf now"),
    ("do-nothing", "leave it red"),
];

impl KernelState {
    pub(super) fn start_duties(self: &Arc<Self>) -> Result<()> {
        for (id, seconds, _) in DUTIES {
            self.every(Duration::from_secs(seconds), move |core| match id {
                "leases" => {
                    core.sweep();
                    Ok(())
                }
                "watches" => core.read_watches(),
                tool => core.order(tool, json!({ "action": "check" })).map(drop),
            });
        }
        self.storage.forget_talks(None);
        self.every(HOUR, |core| {
            core.storage.forget_talks(None);
            parcels::forget_old(&core.home);
            Ok(())
        });
        self.every(TICK, |core| {
            core.end_asks(
                |running| running.began.elapsed() > ASK_TIME_MAX,
                Fate::Failed,
                "This has taken an hour, and is given up.",
            );
            core.run_schedules()
        });
        let mut from = Client::new(self.home.clone())
            .call_blocking(ReadArrivals::new(Filter::default(), None))?
            .1;
        self.every(TICK, move |core| {
            // With no node nothing arrives, and each look would open the store.
            if core.home.node_pid().is_some() {
                let (lines, next) = Client::new(core.home.clone())
                    .call_blocking(ReadArrivals::new(Filter::default(), Some(from)))?;
                from = next;
                lines.into_iter().for_each(|line| core.hear(line));
            }
            Ok(())
        });
        Ok(())
    }

    /// Each has a thread, so that a slow check holds up no sweep.
    fn every(
        self: &Arc<Self>,
        period: Duration,
        mut work: impl FnMut(&Arc<Self>) -> Result<()> + Send + 'static,
    ) {
        self.spawn(move |core| {
            let (mut last, mut was_failing) = (Instant::now(), false);
            while !core.halt.is_pulled() {
                if last.elapsed() >= period {
                    was_failing =
                        work(&core).map_err(|why| (!was_failing).then(|| log(why))).is_err();
                    last = Instant::now();
                }
                std::thread::sleep(TICK);
            }
        });
    }

    fn run_schedules(&self) -> Result<()> {
        let (alive, busy) =
            (self.seats.pids(), self.asks.each(|running| Some(running.job.ask.session.clone())));
        for schedule in self.storage.take_due(|schedule| {
            alive.contains_key(&schedule.runner) && !busy.contains(&schedule.session())
        })? {
            let earlier = self
                .storage
                .talks()
                .take_while(|talk| now().since(talk.time) < DAY)
                .filter(|talk| talk.ask.session == schedule.session());
            let notes = Vec::from_iter(
                earlier.take(NOTES_MAX).map(|talk| clip(&talk.ending.reply, NOTE_CHARS_MAX)),
            );
            let data = json!({ "every_s": schedule.every_s, "last_run": schedule.last.map(|time| time.to_string()), "your_notes": notes });
            let mut ask = Ask::new(
                schedule.runner.clone(),
                self.cell.clone(),
                format!("{}\nThis is a standing duty. About it, as data: {data}", schedule.text),
            );
            ask.session = schedule.session();
            _ = self.begin(ask, Source { is_scheduled: true, ..Source::default() }).map_err(log);
        }
        Ok(())
    }

    pub(super) fn metrics(&self) -> Result<Metrics> {
        let (minds, seats) =
            (self.storage.minds(models::MindOrder::List)?, |state| self.seats.named(state).len());
        Ok(Metrics {
            alive: seats(Presence::Alive),
            dormant: seats(Presence::Dormant),
            parked: seats(Presence::Parked),
            asks_running: self.asks.each(|_| Some(())).len(),
            asks_failed: self.asks.failures_within(HOUR),
            waiting: self.consents.pending().len(),
            spent_today: minds.purses.iter().fold(0.0, |sum, purse| sum + purse.spent),
            drained: minds.drained().count(),
            minds_down: minds.down(),
            services_down: self.storage.services(services::ServiceOrder::List)?.down(),
        })
    }

    fn read_watches(self: &Arc<Self>) -> Result<()> {
        let metrics = self.metrics()?;
        for watch in self.storage.read_watches(&metrics)? {
            let metrics = metrics.clone();
            self.spawn(move |core| core.answer_watch(&watch, &metrics).unwrap_or_else(log));
        }
        Ok(())
    }

    /// Has the planner choose one lever, which is pulled if the person says yes.
    fn answer_watch(self: &Arc<Self>, watch: &Watch, metrics: &Metrics) -> Result<()> {
        let data = json!({ "watch": watch, "metrics": metrics });
        self.mark("watch-red", &data.to_string(), None)?;
        let Some(planner) = self.seat_that_does("plan") else { return Ok(()) };
        let levers = String::from_iter(LEVERS.map(|(name, what)| format!("\n{name}: {what}")));
        let text = format!(
            "A watch has turned red. As data: {data}\nBegin your answer with the name of one lever, then say why:{levers}"
        );
        let mut ask = Ask::new(planner.clone(), self.cell.clone(), text);
        ask.session = "watches".into();
        let (id, mut heard) = (ask.id.clone(), self.begin(ask, Source::default())?.into_iter());
        let ending =
            heard.find_map(|it| if let Heard::Ended(ending) = it { Some(ending) } else { None });
        let Some(Ending { outcome: Fate::Replied, reply }) = ending else { return Ok(()) };
        let named =
            LEVERS.iter().filter_map(|it| Some((reply.find(it.0)?, it))).min().map(|(_, it)| it);
        let step =
            |step| self.note(&planner, CrewEntry::Journey { ask: id.clone(), step, sealed: None });
        step(named.map_or("named no lever of the catalogue".into(), |(lever, _)| {
            format!("chose the lever {lever}")
        }));
        let Some((lever, what)) = named.filter(|it| it.0 != "do-nothing") else { return Ok(()) };
        if self.ask_consent(&planner, format!("{lever}: {what}"), None, &self.halt) {
            self.pull(lever)?;
            step(format!("had a yes, and pulled {lever}"));
        }
        Ok(())
    }

    fn pull(self: &Arc<Self>, lever: &str) -> Result<()> {
        match lever.strip_prefix("check-") {
            Some(tool) => self.order(tool, json!({ "action": "check" })).map(drop),
            None if lever == "refill-drained" => {
                let refill = |seat| {
                    self.storage.minds(models::MindOrder::Refill { seat, dollars: None }).map(drop)
                };
                self.storage.minds(models::MindOrder::List)?.drained().try_for_each(refill)
            }
            None => {
                let down = [Presence::Parked, Presence::Dormant]
                    .map(|state| self.seats.named(state))
                    .concat();
                let own = self.setup.manifest.seats.iter().map(|(_, plan)| &plan.name);
                own.filter(|seat| down.contains(seat)).try_for_each(|seat| self.restart(seat))
            }
        }
    }

    fn hear(self: &Arc<Self>, line: Line) {
        if line.author.vessel == self.me.vessel() || now().since(line.order.time) > ASK_AGE_MAX {
            return;
        }
        match CrewEntry::read(&line.kind, &line.payload) {
            // One at a time, so that a cancellation which follows finds its ask.
            Some(CrewEntry::Ask { ask, seat, to, sealed: Some(parcel), .. })
                if to == self.me.vessel() =>
            {
                self.take_ask(&line, ask, seat, parcel).unwrap_or_else(log);
            }
            Some(CrewEntry::Cancel { ask })
                if self.asks.each(|running| Some(running.job.ask.id.clone())).contains(&ask) =>
            {
                _ = self.cancel(Some(ask.as_str()), None)
            }
            _ => {}
        }
    }

    fn take_ask(&self, line: &Line, id: Name, seat: Name, parcel: Parcel) -> Result<()> {
        let from = line.author.vessel;
        let begun = parcels::unpack(&self.home, from, &id, parcel).and_then(|ask: Ask| {
            // Another machine's conversations are its own.
            let session = format!("{}@{}", ask.session, from.short());
            let ask = Ask { id: id.clone(), seat, by: line.author.name.clone(), session, ..ask };
            self.begin(ask, Source { from: Some(from), ..Source::default() })
        });
        let Err(why) = begun else { return Ok(()) };
        let sealed = parcels::pack(
            &self.home,
            from,
            &id,
            &Ending { outcome: Fate::Failed, reply: why.to_string() },
        )?;
        self.record(
            &self.cell,
            CrewEntry::Journey { ask: id, step: "failed".into(), sealed: Some(sealed) },
        )
        .wait()
    }
}
