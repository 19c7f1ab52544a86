//! A stack of stories, with the task at its root. What does not fit opens a smaller story.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Brief, Pause, Plan, Regulator};
use crate::seats::Choice;
use crate::{
    Act, Facts, Gate, HandOff, Judging, Record, RecordError, Rules, Situation, Tool, Verdict,
};

/// Above the root.
const STORIES_MAX: usize = 4;
/// How long a tool that has lied twice is hidden.
const UNKNOWN_TICKS: u32 = 6;
/// This many make a rule.
const STRIKES_MAX: u32 = 3;
/// Ticks in a row with no act at which a story collapses, if the last was illegal or an opening.
const STALLS_MAX: [u32; 2] = [3, 4];
const EPISODES_KEPT: usize = 100;

/// It gives a liar a second chance at once, chases missing requirements, explores, and has no budget.
#[derive(Clone, Debug, Default)]
pub struct MapKeeper {
    is_incurious: bool,
    territory: Territory,
    stories: Vec<Story>,
    magnitude: f64,
    /// By unknown tool: the tick in which it was hidden.
    hidden: BTreeMap<String, u32>,
    /// By tool: each set of facts from which it has run.
    tried: BTreeMap<String, BTreeSet<Facts>>,
    /// Tools whose last act was an honest failure.
    failed: BTreeSet<String>,
    stalls: u32,
}

/// What it keeps from one case to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Territory {
    /// By goal: the tools that brought it about.
    procedures: BTreeMap<String, Vec<String>>,
    episodes: std::collections::VecDeque<String>,
    unknown: BTreeSet<String>,
    unreachable: BTreeSet<String>,
    dead: Facts,
    strikes: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Default)]
struct Story {
    goal: Facts,
    text: String,
    /// The tool that needs its goal. The root has none.
    opener: Option<String>,
    /// The liar that makes it anomalous.
    pending: Option<String>,
    landed: Vec<String>,
}

impl MapKeeper {
    /// One that opens no stories, explores nothing and unhides nothing. It still lifts rests.
    pub fn incurious() -> Self {
        Self { is_incurious: true, ..Self::default() }
    }

    /// What one anomaly or one landing weighs at this depth.
    fn unit(&self) -> f64 {
        1.0 / (self.stories.len() + 1) as f64
    }

    fn pending(&self) -> Option<&String> {
        self.stories.last()?.pending.as_ref()
    }

    fn end_anomaly(&mut self, id: &str, how: &str) {
        for story in &mut self.stories {
            if story.pending.take_if(|pending| pending == id).is_some() {
                let episode = format!("{id} lied on the way to {}, and {how}", story.text);
                crate::layer::keep_last(&mut self.territory.episodes, episode, EPISODES_KEPT);
            }
        }
    }

    fn make_unknown(&mut self, id: &str, tick: u32) {
        self.end_anomaly(id, "became unknown");
        let Territory { procedures, unknown, strikes, .. } = &mut self.territory;
        let users = procedures.extract_if(.., |_, tools| tools.iter().any(|it| it == id)).count();
        unknown.insert(id.to_owned());
        let strikes = strikes.entry(id.to_owned()).or_default();
        *strikes = strikes.saturating_add(1);
        self.hidden.insert(id.to_owned(), tick);
        self.magnitude = users.max(1) as f64 * self.unit();
    }

    fn is_hidden(&self, id: &str, tick: u32) -> bool {
        self.hidden.get(id).is_some_and(|since| tick - since < UNKNOWN_TICKS)
    }

    fn is_unexplored(&self, tool: &Tool, facts: &Facts) -> bool {
        let is_tried = self.tried.get(&tool.id).is_some_and(|from| from.contains(facts));
        let needs_dead = tool.requires.iter().any(|fact| self.territory.dead.contains(fact));
        let is_undeclared = tool.is_opaque || tool.grants.is_empty();
        let is_doubtful = is_undeclared || self.failed.contains(&tool.id) || needs_dead;
        !tool.is_release && tool.payload.is_none() && !is_tried && is_doubtful
    }

    fn collapse(&mut self) -> Pause {
        self.stalls = 0;
        let Some(story) = self.stories.pop_if(|story| story.opener.is_some()) else {
            let why = "its task collapses".into();
            return Pause { why, hand_off: Some(HandOff::RootCollapsed) };
        };
        self.territory.dead.extend(story.goal);
        self.territory.unreachable.extend(story.opener);
        self.magnitude = self.magnitude.max(1.0 / (self.stories.len() + 2) as f64);
        Pause::new(format!("gives up on {}", story.text))
    }

    fn stall(&mut self, most: u32) -> Option<Pause> {
        self.stalls += 1;
        (self.stalls >= most).then(|| self.collapse())
    }
}

impl Regulator for MapKeeper {
    fn name(&self) -> &str {
        "map-keeper"
    }

    fn rules(&self) -> Option<Rules> {
        let (judging, gate) = (Judging::ReportFirst, Gate::Open);
        Some(Rules { judging, gate, spares_liars: true, ..Rules::default() })
    }

    fn start(&mut self, now: &Situation, record: &Record) -> Result<(), RecordError> {
        let root =
            Story { goal: now.task.goal.clone(), text: now.task.text.clone(), ..Story::default() };
        let (is_incurious, territory) = (self.is_incurious, record.part("territory")?);
        *self = Self { is_incurious, territory, stories: vec![root], ..Self::default() };
        Ok(())
    }

    fn settle(&mut self, now: &Situation) {
        while let Some(story) = self.stories.pop_if(|story| story.goal.is_subset(&now.facts)) {
            self.territory.procedures.insert(story.text, story.landed);
        }
    }

    fn error(&mut self, now: &Situation) -> f64 {
        let mut visible = now.layer.offer(&now.available, now.tick);
        self.shape(now, &mut visible);
        let unexplored = visible.iter().filter(|tool| self.is_unexplored(tool, &now.facts)).count();
        self.magnitude.max(unexplored as f64 / visible.len().max(1) as f64)
    }

    fn has_budget(&self) -> bool {
        false
    }

    fn shape(&self, now: &Situation, offer: &mut Vec<Tool>) {
        let is_anomalous = self.stories.iter().any(|story| story.pending.is_some());
        offer.retain(|it| !(self.is_hidden(&it.id, now.tick) || is_anomalous && it.is_release));
        let liar = now.available.iter().find(|tool| Some(&tool.id) == self.pending());
        if let Some(liar) = liar.filter(|tool| !offer.contains(tool)) {
            offer.insert(offer.partition_point(|tool| tool.id < liar.id), liar.clone());
        }
    }

    fn plan(&mut self, now: &Situation, offer: &[Tool]) -> Plan {
        let Some(liar) = self.pending().cloned() else { return Plan::Ask };
        let tool = offer.iter().find(|tool| tool.id == liar);
        // A payload is the seat's to write.
        if tool.is_some_and(|tool| tool.payload.is_some()) {
            return Plan::Ask;
        }
        if tool.is_some() && !self.territory.unreachable.contains(&liar) {
            return Plan::Fix(Choice::of(liar, "once more, to see if the lie was chance"));
        }
        self.make_unknown(&liar, now.tick);
        Plan::Skip(format!("{liar} can't be tried again, so it is set aside"))
    }

    fn brief(&self, _: &Situation, _: &[Tool]) -> Brief {
        let inner = self.stories.last().filter(|story| story.opener.is_some());
        let struck = self.territory.strikes.iter().filter(|(_, strikes)| **strikes >= STRIKES_MAX);
        Brief {
            goal: inner.map(|story| (story.goal.clone(), story.text.clone())),
            habit: inner.map(|_| Vec::new()),
            notes: struck.map(|(id, _)| format!("rule: do not rely on {id}")).collect(),
            ..Brief::default()
        }
    }

    fn propose(&mut self, now: &Situation, offer: &[Tool]) -> Option<String> {
        let unexplored =
            offer.iter().filter(|tool| !self.is_incurious && self.is_unexplored(tool, &now.facts));
        let first =
            unexplored.min_by_key(|it| (self.tried.contains_key(&it.id), !it.grants.is_empty()));
        first.map(|tool| tool.id.clone())
    }

    fn routeless(&mut self, now: &mut Situation) -> Option<Pause> {
        if now.layer.lift(now.tick) {
            return Some(Pause::new("lets the tools that failed be tried again"));
        }
        let has_chances = |id: &String| {
            self.is_hidden(id, now.tick) && self.territory.strikes.get(id) < Some(&STRIKES_MAX)
        };
        if self.is_incurious || !self.hidden.keys().any(has_chances) {
            return Some(self.collapse());
        }
        self.hidden.clear();
        self.magnitude = self.magnitude.max(0.5);
        Some(Pause::new("goes back to the tools that it had set aside"))
    }

    fn refused(&mut self, _: &Situation) -> Option<Pause> {
        self.stall(STALLS_MAX[0])
    }

    fn hold(&mut self, now: &Situation, tool: &Tool) -> Option<Pause> {
        let is_chased = |fact: &&String| !self.is_incurious && !self.territory.dead.contains(*fact);
        let fact = tool.lacks(&now.facts).filter(is_chased)?;
        let why = if self.stories.len() > STORIES_MAX {
            self.territory.unreachable.insert(tool.id.clone());
            format!("held: it needs {fact}, which is too far to chase")
        } else {
            let (goal, opener) = ([fact.clone()].into(), Some(tool.id.clone()));
            self.stories.push(Story { goal, text: fact.clone(), opener, ..Story::default() });
            format!("held: it needs {fact}, so that comes first")
        };
        self.stall(STALLS_MAX[1]).or(Some(Pause::new(why)))
    }

    fn observe(&mut self, now: &Situation, act: &Act) -> Option<HandOff> {
        let id = &act.tool.id;
        self.stalls = 0;
        self.tried.entry(id.clone()).or_default().insert(act.before.clone());
        self.failed.remove(id);
        let is_pending = self.stories.iter().any(|story| story.pending.as_ref() == Some(id));
        match act.verdict {
            Verdict::HonestFailure => _ = self.failed.insert(id.clone()),
            Verdict::Lied if is_pending => self.make_unknown(id, now.tick),
            Verdict::Lied => {
                self.magnitude = self.magnitude.max(self.unit());
                self.stories.last_mut()?.pending = Some(id.clone());
            }
            Verdict::Landed => {
                self.magnitude = (self.magnitude - self.unit()).max(0.0);
                self.end_anomaly(id, "then worked");
                self.stories.last_mut()?.landed.push(id.clone());
            }
        }
        None
    }

    fn save(&self, record: &mut Record) {
        record.set_part("territory", &self.territory);
    }
}
