//! What the kernel does unasked: its own duties, the seats' schedules, and other vessels' asks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creatura_actors::Result;
use creatura_actors::api::ReadArrivals;
use creatura_actors::machine::now;
use creatura_ledger::{Filter, Line, Name};
use serde_json::json;

use super::asks::Source;
use super::consent::Wish;
use super::{KernelState, log};
use crate::entries::call;
use crate::parcels::{self, ASK_TIME_MAX};
use crate::storage::models::{DAY, MindOrder};
use crate::storage::schedules::{DUTIES, Schedule};
use crate::storage::services::ServiceOrder;
use crate::storage::watches::{Metrics, Watch};
use crate::text::clip;
use crate::wire::{Ask, Ending, Fate, Heard};
use crate::{CrewEntry, Parcel, Presence};

/// How often it looks for due schedules and for other vessels' asks.
const TICK: Duration = Duration::from_millis(250);
const SERVER_PERIOD: Duration = Duration::from_secs(1);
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
        self.storage.forget_old_talks();
        self.every(HOUR, |core| {
            core.storage.forget_old_talks();
            parcels::forget_old(&core.home);
            Ok(())
        });
        self.every(TICK, |core| {
            let words = "This has taken an hour, and is given up.";
            core.end_asks(|running| running.began.elapsed() > ASK_TIME_MAX, Fate::Failed, words);
            let guests = core.asks.each(|running| running.job.source.guest);
            for guest in guests {
                if let Err(why) = core.check_allowed(guest) {
                    core.end_asks(
                        |it| it.job.source.guest == Some(guest),
                        Fate::Failed,
                        &why.to_string(),
                    );
                }
            }
            core.run_schedules()
        });
        self.every(SERVER_PERIOD, |core| core.storage.tend_servers());
        let mut announced = self.announced()?;
        self.every(TICK, move |core| core.announce(&mut announced));
        let arrivals = |from| ReadArrivals::new(Filter::default(), from);
        let (_, mut from) = call(&self.home, arrivals(None))?;
        self.every(TICK, move |core| {
            // With no node nothing arrives, and each look would open the store.
            if core.home.node_pid().is_some() {
                let (lines, next) = call(&core.home, arrivals(Some(from)))?;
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
        let alive = self.seats.pids();
        let busy = self.asks.each(|running| Some(running.job.ask.session.clone()));
        let is_free =
            |it: &Schedule| alive.contains_key(&it.runner) && !busy.contains(&it.session());
        for schedule in self.storage.take_due(is_free)? {
            let session = schedule.session();
            let today = self.storage.talks().take_while(|talk| now().since(talk.time) < DAY);
            let earlier =
                Vec::from_iter(today.filter(|talk| talk.ask.session == session).take(NOTES_MAX));
            let mut source = Source { is_scheduled: true, ..Source::default() };
            self.storage.show_talks(&earlier, &mut source.seen)?;
            let notes =
                Vec::from_iter(earlier.iter().map(|it| clip(&it.ending.reply, NOTE_CHARS_MAX)));
            let data = json!({ "every_s": schedule.duty.every_s, "cron": schedule.duty.cron, "last_run": schedule.last.map(|time| time.to_string()), "your_notes": notes });
            let text = format!(
                "{}\nThis is a standing duty. About it, as data: {data}",
                schedule.duty.text
            );
            let ask = Ask { session, ..Ask::new(schedule.runner, self.cell.clone(), text) };
            _ = self.begin(ask, source).map_err(log);
        }
        Ok(())
    }

    pub(super) fn metrics(&self) -> Result<Metrics> {
        let minds = self.storage.minds(MindOrder::List)?;
        let seats = |state| self.seats.named(state).len();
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
            services_down: self.storage.services(ServiceOrder::List)?.down(),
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
        let ask =
            Ask { session: "watches".into(), ..Ask::new(planner.clone(), self.cell.clone(), text) };
        let (id, mut heard) = (ask.id.clone(), self.begin(ask, Source::default())?.into_iter());
        let ending =
            heard.find_map(|it| if let Heard::Ended(ending) = it { Some(ending) } else { None });
        let Some(Ending { outcome: Fate::Replied, reply }) = ending else { return Ok(()) };
        let named =
            LEVERS.iter().filter_map(|&(lever, what)| Some((reply.find(lever)?, lever, what)));
        let step =
            |step| self.note(&planner, CrewEntry::Journey { ask: id.clone(), step, sealed: None });
        let Some((_, lever, what)) = named.min() else {
            step("named no lever of the catalogue".into());
            return Ok(());
        };
        step(format!("chose the lever {lever}"));
        let wish =
            Wish::new(format!("{lever}: {what}"), format!("answers the red watch {}", watch.name));
        if lever != "do-nothing" && self.ask_consent(&planner, wish, None) {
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
                    self.storage.minds(MindOrder::Refill { seat, dollars: None, tokens: None })
                };
                let minds = self.storage.minds(MindOrder::List)?;
                minds.drained().try_for_each(|seat| refill(seat).map(drop))
            }
            None => {
                let down = [Presence::Parked, Presence::Dormant].map(|it| self.seats.named(it));
                let down = down.concat();
                let own = self.setup.manifest.seats.iter().map(|(_, plan)| &plan.name);
                own.filter(|seat| down.contains(seat)).try_for_each(|seat| self.restart(seat))
            }
        }
    }

    fn hear(self: &Arc<Self>, line: Line) {
        let me = self.me.vessel();
        if line.author.vessel == me || now().since(line.order.time) > ASK_AGE_MAX {
            return;
        }
        let running = || self.asks.each(|running| Some(running.job.ask.id.clone()));
        let is_allowed = || self.check_allowed(line.author.vessel).is_ok();
        match CrewEntry::read(&line.kind, &line.payload) {
            // One at a time, so that a cancellation which follows finds its ask.
            Some(CrewEntry::Ask { ask, seat, to, sealed: Some(parcel), .. }) if to == me => {
                self.take_ask(&line, ask, seat, parcel).unwrap_or_else(log);
            }
            Some(CrewEntry::Cancel { ask }) if running().contains(&ask) && is_allowed() => {
                self.cancel(Some(ask.as_str()), None);
            }
            // Only a whole id, which was sealed with what it names.
            Some(CrewEntry::Consent { id, on, yes })
                if on == me
                    && self.consents.pending().iter().any(|it| it.id == id)
                    && is_allowed() =>
            {
                self.consents.settle(id.as_str(), yes);
            }
            _ => {}
        }
    }

    fn take_ask(&self, line: &Line, id: Name, seat: Name, parcel: Parcel) -> Result<()> {
        let from = line.author.vessel;
        let opened =
            self.check_allowed(from).and_then(|()| parcels::unpack(&self.home, from, &id, parcel));
        let begun = opened.and_then(|ask: Ask| {
            // Another machine's conversations are its own.
            let session = format!("{}@{}", ask.session, from.short());
            let ask = Ask { id: id.clone(), seat, by: line.author.name.clone(), session, ..ask };
            let asker = Some((ask.by.clone(), line.author.vessel_name.clone()));
            self.begin(
                ask,
                Source { from: Some(from), guest: Some(from), asker, ..Source::default() },
            )
        });
        let Err(why) = begun else { return Ok(()) };
        let ending = Ending { outcome: Fate::Failed, reply: why.to_string() };
        let sealed = Some(parcels::pack(&self.home, &[from], &id, &ending)?);
        self.record(&self.cell, CrewEntry::Journey { ask: id, step: "failed".into(), sealed })
            .wait()
    }
}
