//! A truck's facts, read back into numbers for a seat that is not a model.

use creatura_agent::Facts;
use creatura_agent::seats::{Choice, View};

use super::cab::Intent;
use crate::convoy::map::{Move, Needs, Place, Roads, SITES, place_of, road_of, truck_of};

/// How a village stands on the board.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::convoy) enum Hold {
    #[default]
    Free,
    Mine,
    /// By another truck.
    Claimed,
    /// The same, and open to takeover.
    Quiet,
}

#[derive(Default)]
pub(in crate::convoy) struct Dash {
    pub(in crate::convoy) truck: usize,
    pub(in crate::convoy) at: Place,
    pub(in crate::convoy) gauge: u32,
    pub(in crate::convoy) load: u32,
    pub(in crate::convoy) needs: Needs,
    pub(in crate::convoy) holds: [Hold; SITES.len()],
    pub(in crate::convoy) open: Roads,
    pub(in crate::convoy) avoided: Roads,
}

impl Dash {
    pub(in crate::convoy) fn read(facts: &Facts, notes: &[String]) -> Self {
        let mut dash = Self::default();
        facts.iter().chain(notes).for_each(|line| _ = dash.take_in(line));
        dash
    }

    fn take_in(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(':');
        let (kind, word) = (words.next()?, words.next()?);
        match kind {
            "truck" => self.truck = truck_of(word)?,
            "at" => self.at = place_of(word)?,
            "fuel" => self.gauge = number(word)?,
            "load" => self.load = number(word)?,
            "need" => self.needs[place_of(word)?] = number(words.next()?)?,
            "mine" => self.holds[place_of(word)?] = Hold::Mine,
            "claimed" => self.holds[place_of(word)?] = Hold::Claimed,
            "quiet" => self.holds[place_of(word)?] = Hold::Quiet,
            "road" => _ = self.open.add(road_of(word)?),
            "avoid" => _ = self.avoided.add(road_of(word)?),
            _ => {}
        }
        Some(())
    }
}

pub(in crate::convoy) fn is_offered(view: &View<'_>, step: Move) -> bool {
    let id = step.to_string();
    view.tools.iter().any(|tool| tool.id == id)
}

/// A move that is hidden becomes a wait.
pub(in crate::convoy) fn choose(view: &View<'_>, step: Move, intent: Intent, why: &str) -> Choice {
    let step = if is_offered(view, step) { step } else { Move::Wait };
    Choice { payload: serde_json::to_string(&intent).ok(), ..Choice::of(step, why) }
}

/// No honest amount is larger, and sums of these can't overflow.
pub(in crate::convoy) fn number(word: &str) -> Option<u32> {
    word.parse::<u8>().ok().map(Into::into)
}
