//! A truck: an ordinary creatura, which takes one tick of its loop in each turn.

mod assembly;
mod cab;
mod dash;
mod declaration;
mod hearsay;
mod logbook;
mod planner;
mod seating;
mod villages;

use std::ops::Range;
use std::sync::PoisonError;

use creatura_agent::{Case, Creatura, Ending, Verdict};
use creatura_board::{Act, Payload};
use creatura_ledger::sync::Batch;

use self::assembly::{Fittings, assemble, task};
pub(super) use self::cab::{Beliefs, Claiming, Intent, Moved};
use self::cab::{Cab, Driving};
pub(super) use self::dash::{Dash, Hold, choose, number};
use self::hearsay::Notices;
pub(super) use self::logbook::{LEASE_TICKS, Logbook, tick_of};
use self::seating::SharedAccount;
use super::arm::Wariness;
use super::error::{ConvoyError, Result};
use super::map::{Move, road_id, road_name, road_of};
use super::mesh::Antenna;
use super::replay::{Event, Roster};
use super::run::{Crew, Ground, Settled, Told, Turn, Written};
use super::{Convoy, Fleet};

#[cfg(feature = "train")]
pub(super) use self::planner::Planner;
pub use self::seating::Seating;

struct Truck<'a, A> {
    number: usize,
    wariness: Wariness,
    case: Case<'a>,
    cab: Cab,
    antenna: A,
    roster: Roster,
    notices: Notices,
    account: SharedAccount,
}

/// Builds those trucks, and lends them to `work`.
pub(super) fn with_trucks<A: Antenna, T>(
    convoy: &Convoy,
    fleet: &Fleet,
    numbers: Range<usize>,
    antenna: impl Fn(usize) -> A,
    work: impl FnOnce(Vec<Box<dyn Crew + '_>>) -> Result<T>,
) -> Result<T> {
    let parts = numbers.clone().map(|it| assemble(convoy, it)).collect::<Result<Vec<_>>>()?;
    let (mut creaturas, fittings): (Vec<Creatura>, Vec<Fittings>) = parts.into_iter().unzip();
    let mut crews: Vec<Box<dyn Crew>> = Vec::new();
    for ((number, creatura), fittings) in numbers.zip(&mut creaturas).zip(fittings) {
        let Fittings { mut roster, claiming, notices, account } = fittings;
        let book = claiming.as_ref().map(|_| Logbook::open(fleet, number)).transpose()?;
        roster.cell = book.as_ref().map(|it| it.cell.id().to_string()).unwrap_or_default();
        let mut cab = Cab::new(number, book.zip(claiming));
        let ground =
            &mut |_, _| Err(ConvoyError::other("a truck can't move before its first turn"));
        let parked = Driving { cab: &mut cab, ground, made: None, failure: None };
        let case = Case::open(creatura, &parked, task())?;
        let (wariness, antenna) = (convoy.arm.wariness, antenna(number));
        let truck = Truck { number, wariness, case, cab, antenna, roster, notices, account };
        crews.push(Box::new(truck));
    }
    work(crews)
}

impl<A: Antenna> Truck<'_, A> {
    /// Reads what has arrived, and does what the board then asks of it.
    fn listen(&mut self, written: Written, overheard: Option<Batch>) -> Result<()> {
        let Cab { ledger: Some((book, claiming)), beliefs, tick, .. } = &mut self.cab else {
            return Ok(());
        };
        let mut batches = self.antenna.receive(*tick, written, &mut book.story)?;
        if let Some(batch) = overheard {
            self.antenna.overhear(&batch)?;
            batches.push(batch);
        }
        let (news, merged) = book.merge(batches)?;
        if merged.refused.total() + merged.void > 0 {
            let does = "ignores warnings whose writers are revoked, or were never endorsed";
            book.story.push(Event::of(self.number, "forgery", does));
        }
        for line in news.iter().filter(|line| line.kind == "warning") {
            if let Payload::Warning(warning) = Payload::read(&line.kind, &line.payload)
                && let Some(road) = warning.subject.strip_prefix("road:").and_then(road_of)
                && self.notices.lock().heard.add(road)
            {
                let does =
                    format!("is warned of {} by {}", road_name(road), line.author.vessel_name);
                book.story.push(Event::of(self.number, "warned", &does).on_road(road));
            }
        }
        claiming.begin(book, beliefs, &news)
    }

    /// One tick of the loop. Gives its ending, if that has come.
    fn think(&mut self, ground: Ground<'_>, story: &mut Vec<Event>) -> Result<Option<Ending>> {
        let (rows, tested) = (self.case.run().rows.len(), self.notices.lock().tested);
        let mut driving = Driving { cab: &mut self.cab, ground, made: None, failure: None };
        let ticked = self.case.tick(&mut driving);
        let ending =
            ticked.map_err(|error| driving.failure.take().unwrap_or(ConvoyError::other(error)))?;
        if let Some(why) = &self.account.lock().unwrap_or_else(PoisonError::into_inner).failure {
            return Err(ConvoyError::other(format!("the seat keeps failing: {why}")));
        }
        for road in self.notices.lock().tested.without(tested).iter() {
            let does =
                format!("has no other way, and will test the warning of {}", road_name(road));
            story.push(Event::of(self.number, "doubt", &does).on_road(road));
        }
        let is_lie =
            self.case.run().rows[rows..].iter().any(|row| row.verdict == Some(Verdict::Lied));
        let lie = driving.made.filter(|_| is_lie && !self.cab.senses.is_broken);
        if let Some((step, says_it_worked)) = lie {
            story.extend(self.tell_of_lie(step, says_it_worked));
        }
        Ok(ending)
    }

    fn tell_of_lie(&self, step: Move, says_it_worked: bool) -> Vec<Event> {
        let (kind, does) = match says_it_worked {
            true => ("caught", format!("checks the facts, and catches {step} lying")),
            false => ("refused", format!("sets {step} aside, since it failed")),
        };
        let mut events = vec![Event::of(self.number, kind, &does)];
        events[0].verdict = Some(Verdict::Lied.to_string());
        let remembers = says_it_worked && self.wariness != Wariness::Forgets;
        if remembers && let Move::Drive(road, _) = step {
            let and = if self.wariness == Wariness::Avoids { "" } else { ", and warns the others" };
            let does = format!("avoids {} from now on{and}", road_name(road));
            events.push(Event::of(self.number, "distrust", &does).on_road(road));
        }
        events
    }

    fn take_story(&mut self) -> Vec<Event> {
        self.cab.ledger.as_mut().map(|(it, _)| std::mem::take(&mut it.story)).unwrap_or_default()
    }
}

impl<A: Antenna> Crew for Truck<'_, A> {
    fn roster(&self) -> Roster {
        self.roster.clone()
    }

    fn turn(&mut self, turn: Turn, ground: Ground<'_>) -> Result<Told> {
        let Turn { tick, senses, written, overheard } = turn;
        let (mut told, mut thoughts, mut ending) = (Told::default(), Vec::new(), None);
        (self.cab.tick, self.cab.senses) = (tick, senses);
        self.cab.ledger.iter_mut().for_each(|(book, _)| book.tick = tick);
        if tick > 0 {
            if !senses.is_broken {
                self.listen(written, overheard)?;
            }
            ending = self.think(ground, &mut thoughts)?;
        } else if let Some((book, claiming)) = &mut self.cab.ledger {
            book.greet()?;
            claiming.start(book, &self.cab.beliefs, senses)?;
        }
        told.events = [self.take_story(), thoughts].concat();
        if let Some((book, _)) = &mut self.cab.ledger {
            for (road, evidence) in std::mem::take(&mut self.notices.lock().unsent) {
                book.say(Act::Warning { subject: format!("road:{}", road_id(road)), evidence })?;
            }
            for message in book.outbox.drain(..) {
                self.antenna.send(tick, message, &mut told.events)?;
            }
            told.written = book.written;
        }
        let end = ending.filter(|_| !senses.is_broken).map(|ending| match ending {
            Ending::Goal => ("done", "reports that all are served".into()),
            Ending::HandedOff(why) => ("stopped", format!("gives up: {why}")),
            _ => ("stopped", "is out of time".into()),
        });
        told.events.extend(end.map(|(kind, does)| Event::of(self.number, kind, &does)));
        Ok(Told { claim: self.cab.village(), is_finished: ending.is_some(), ..told })
    }

    fn settle(&mut self, written: Written) -> Result<Settled> {
        let mut digests = None;
        if let Some((book, _)) = &mut self.cab.ledger {
            let (batches, of_node) = self.antenna.settle(written)?;
            book.merge(batches)?;
            digests = Some((book.board.digest()?, of_node));
        }
        let (sent, lost) = self.antenna.traffic();
        let bill = self.account.lock().unwrap_or_else(PoisonError::into_inner).bill.clone();
        Ok(Settled { digests, sent, lost, bill })
    }
}
