//! The published way to share the work: a truck spends a turn to claim a whole village.

use creatura_agent::Facts;
use creatura_board::{Act, ClaimState, ClaimView, Payload};
use creatura_ledger::Line;

use super::cab::{Beliefs, Claiming, Moved};
use super::logbook::{Logbook, tick_of};
use crate::convoy::Arm;
use crate::convoy::error::{ConvoyError, Result};
use crate::convoy::map::{Move, Place, SITES, VILLAGES, place_of};
use crate::convoy::world::Mishap;

/// A truck that has written nothing for this long writes a heartbeat.
const HEARTBEAT_TICKS: u32 = 3;

pub(super) struct Villages {
    arm: &'static Arm,
    /// Its claims that it has not ended itself, oldest first.
    own: Vec<(Place, ClaimView)>,
    /// By place, as the board last had it.
    holders: [Option<ClaimView>; SITES.len()],
    is_stranded: bool,
}

impl Villages {
    pub(super) fn new(arm: &'static Arm) -> Self {
        Self { arm, own: Vec::new(), holders: Default::default(), is_stranded: false }
    }

    fn look(&mut self, book: &Logbook, village: Place) -> Result<()> {
        let work = SITES[village].id.parse().map_err(ConvoyError::other)?;
        self.holders[village] = book.board.unended(&work, book.now())?.into_iter().next();
        Ok(())
    }

    /// Its latest claim, if that holds its village.
    fn mine(&self) -> Option<&(Place, ClaimView)> {
        let holds = |(village, own): &&(Place, ClaimView)| {
            self.holders[*village].as_ref().is_some_and(|claim| claim.claim == own.claim)
        };
        self.own.last().filter(holds)
    }

    fn rival(&self, book: &Logbook, village: Place) -> Option<&ClaimView> {
        self.holders[village].as_ref().filter(|claim| claim.holder.cell != book.cell.id())
    }

    fn claim(
        &mut self,
        book: &mut Logbook,
        village: Place,
        taken: Option<ClaimView>,
    ) -> Result<()> {
        let site = &SITES[village];
        let bid = Logbook::bid(site.id, format!("supply {}", site.name), self.arm.stalls)?;
        self.own.push((village, book.claim(bid, taken.as_ref())?));
        let (kind, does) = match taken.map(|claim| claim.holder.vessel_name) {
            Some(holder) => ("takeover", format!("takes {} over from {holder}", site.name)),
            None => ("claim", format!("claims {}", site.name)),
        };
        book.narrate(village, kind, &does);
        self.look(book, village)
    }

    /// Ends its latest claim.
    fn hand_off(&mut self, book: &mut Logbook, why: &str) -> Result<()> {
        let Some((village, own)) = self.own.pop() else { return Ok(()) };
        book.hand_off(&own, why)?;
        book.narrate(village, "release", &format!("hands off {}: {why}", SITES[village].name));
        self.look(book, village)
    }

    fn report_unloading(&mut self, book: &mut Logbook, village: Place, need: u32) -> Result<()> {
        if self.village() != Some(village) {
            self.claim(book, village, None)?;
        }
        let Some((_, own)) = self.own.last() else { return Ok(()) };
        if need > 0 {
            return book.progress(own, format!("need {need}"), true);
        }
        book.release(own, "need 0".into())?;
        self.own.pop();
        book.narrate(village, "release", &format!("releases {}", SITES[village].name));
        self.look(book, village)
    }
}

/// The village of a progress or a release, and the need that it reports.
fn need_in(line: &Line) -> Option<(Place, u32)> {
    let payload = Payload::read(&line.kind, &line.payload);
    let (Payload::Progress(report) | Payload::Release(report)) = payload else { return None };
    let need = report.words()?.strip_prefix("need ")?.parse().ok()?;
    Some((place_of(report.work.key.as_str())?, need))
}

impl Claiming for Villages {
    fn begin(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, news: &[Line]) -> Result<()> {
        for line in news {
            if let Some((village, need)) = need_in(line) {
                beliefs.hear(village, need, tick_of(line.order.time));
            }
        }
        VILLAGES.into_iter().try_for_each(|it| self.look(book, it))?;
        let rival = self.own.last().and_then(|(village, _)| self.rival(book, *village));
        if let Some(rival) = rival.filter(|claim| claim.state != ClaimState::Open) {
            self.hand_off(book, &format!("{} holds it", rival.holder.vessel_name))?;
        }
        if book.tick - book.last_written >= HEARTBEAT_TICKS {
            book.say(Act::Heartbeat {})?;
        }
        Ok(())
    }

    fn record(&mut self, book: &mut Logbook, beliefs: &mut Beliefs, act: &Moved) -> Result<()> {
        match act.step {
            Move::Claim(village) if self.village() != Some(village) => {
                if self.mine().is_some() {
                    self.hand_off(book, &format!("it turns to {}", SITES[village].name))?;
                }
                let open =
                    self.rival(book, village).filter(|it| it.state == ClaimState::Open).cloned();
                self.claim(book, village, open)
            }
            Move::Drive(..) if act.felt.mishap == Some(Mishap::OutOfFuel) && self.arm.hands_off => {
                let is_first = !std::mem::replace(&mut self.is_stranded, true);
                if is_first && self.mine().is_some() {
                    self.hand_off(book, "it is stranded")?;
                }
                Ok(())
            }
            Move::Drive(_, to) if act.felt.senses.at == to => {
                let Some((village, own)) = self.mine() else { return Ok(()) };
                let need = beliefs.needs[*village];
                beliefs.hear(*village, need, book.tick);
                book.progress(own, format!("need {need}"), false)
            }
            Move::Unload(village) => self.report_unloading(book, village, beliefs.needs[village]),
            _ => Ok(()),
        }
    }

    fn tell(&self, book: &Logbook, facts: &mut Facts) {
        facts.extend(self.village().map(|it| format!("mine:{}", SITES[it].id)));
        facts.extend(self.is_stranded.then(|| "stranded".into()));
        facts.extend(VILLAGES.filter_map(|village| {
            let rival = self.rival(book, village)?;
            let how = if rival.state == ClaimState::Open { "quiet" } else { "claimed" };
            Some(format!("{how}:{}:{}", SITES[village].id, rival.holder.vessel_name))
        }));
    }

    fn village(&self) -> Option<Place> {
        self.mine().map(|(village, _)| *village)
    }
}
