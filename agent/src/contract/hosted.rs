//! A contract whose tools another program runs, at its own model's word.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::command::tail;
use super::{Overseer, Workplace};
use crate::{Act, Facts, HandOff, Host, Memory, Refusal, Report, Tool, World, WorldError};

const NEEDLESS: &str = "what it grants holds already";

/// Whether a call may run.
#[derive(Debug)]
pub enum Admission {
    /// It may, and [`Hosted::judge`] then needs this.
    Judged(Permit),
    /// It may, and the model reads whatever it says.
    Unjudged,
    /// It may not, for this reason.
    Refused(String),
}

/// A call that has been admitted, and what held before it.
#[derive(Debug)]
pub struct Permit {
    tool: Tool,
    before: Facts,
}

impl Permit {
    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool.id
    }
}

/// A [`Host`] with a contract's facts and tools. Once it has stopped, it offers and admits nothing.
#[derive(Debug)]
pub struct Hosted {
    place: Workplace,
    host: Host,
    shunned: BTreeSet<String>,
    /// Why this round is over; and why there is to be no other.
    exhaustion: Option<HandOff>,
    hand_off: Option<HandOff>,
    has_rounds: bool,
}

impl Hosted {
    /// Probes the facts, and begins the first tick.
    pub fn new(mut place: Workplace) -> Result<Self, WorldError> {
        place.probe()?;
        let mut host = Host::new(place.contract.task.clone(), Memory::default(), place.facts());
        host.offer(&place.tools(), place.facts());
        Ok(Self {
            place,
            host,
            shunned: BTreeSet::new(),
            exhaustion: None,
            hand_off: None,
            has_rounds: true,
        })
    }

    /// The same for a caller that has no rounds, and so no loop to end. Unjudged tools always run,
    /// and a call that is merely needless does not count.
    pub fn without_rounds(self) -> Self {
        Self { has_rounds: false, ..self }
    }

    /// See [`Workplace::oversee_with`]. A release that is admitted and never judged was cut off.
    pub fn oversee_with(&mut self, overseer: Arc<dyn Overseer>) {
        self.place.oversee_with(overseer);
    }

    /// What held at the last probe.
    pub fn facts(&self) -> &Facts {
        self.place.facts()
    }

    /// Whether the contract has a tool of this name.
    pub fn judges(&self, name: &str) -> bool {
        self.place.contract.tools().any(|tool| tool.id == name)
    }

    /// Whether the contract lets a tool of this name run at all.
    pub fn knows(&self, name: &str) -> bool {
        self.place.contract.knows(name)
    }

    /// The contract's tools, and then its patterns of those that go unjudged.
    pub fn names(&self) -> Vec<String> {
        let contract = &self.place.contract;
        contract.tools().map(|tool| &tool.id).chain(&contract.unjudged).cloned().collect()
    }

    /// Hides tools that others have caught lying.
    pub fn shun(&mut self, names: impl IntoIterator<Item = String>) {
        self.shunned.extend(names);
    }

    /// Begins a tick, and gives those of `names` that the model may see.
    pub fn offer(&mut self, mut names: Vec<String>) -> Result<Vec<String>, WorldError> {
        if self.stop().is_some() {
            return Ok(Vec::new());
        }
        self.place.refresh()?;
        let mut tools = self.place.tools();
        tools.retain(|tool| !self.shunned.contains(&tool.id));
        let offer = self.host.offer(&tools, self.place.facts()).to_vec();
        names.retain(|name| match self.judges(name) {
            true => offer.iter().any(|tool| tool.id == *name),
            false => self.knows(name),
        });
        Ok(names)
    }

    /// Each refusal counts against the budget.
    pub fn admit(&mut self, name: &str) -> Result<Admission, WorldError> {
        let is_unjudged = self.knows(name) && !self.judges(name);
        if let Some(why) = self.stop().filter(|_| self.has_rounds || !is_unjudged) {
            return Ok(Admission::Refused(format!("the run has stopped, since {why}")));
        } else if is_unjudged {
            return Ok(Admission::Unjudged);
        }
        self.place.refresh()?;
        let facts = &self.place.facts().clone();
        let tool = self.place.contract.tools().find(|tool| tool.id == name);
        // One reply may hold several calls, so what was on offer may have been done since.
        let obstacle = match tool {
            None => Some("it is not in the contract".into()),
            Some(tool) if tool.is_done(facts) && !self.has_rounds => {
                return Ok(Admission::Refused(NEEDLESS.into()));
            }
            Some(tool) if tool.is_done(facts) => Some(NEEDLESS.into()),
            Some(_) if self.shunned.contains(name) => Some("it has been caught lying".into()),
            Some(tool) if !self.place.tools().contains(tool) => {
                Some("it is a release that has run, or that the goal does not need".into())
            }
            Some(tool) if let Some(fact) = tool.lacks(facts) => Some(format!("it needs {fact}")),
            Some(tool) => tool.is_release.then(|| {
                format!("it is a release, which the person must allow with --approve {name}")
            }),
        };
        let why = match obstacle.map_or_else(|| Ok(self.host.admit(name)), Err) {
            Ok(Ok(tool)) => {
                if let Err(why) = self.begin(&tool) {
                    return Ok(Admission::Refused(why));
                }
                // The other program's model decides whether to try any other tool again.
                if self.place.contract.is_release(name) {
                    self.place.spent().insert(tool.id.clone());
                }
                return Ok(Admission::Judged(Permit { tool, before: facts.clone() }));
            }
            // The layer has counted that one itself.
            Ok(Err(Refusal::NotOnOffer)) => "it is set aside for two ticks, as after a lie".into(),
            Ok(Err(why)) => self.count(why.to_string()),
            Err(why) => self.count(why),
        };
        self.check_budget(HandOff::IllegalAction);
        Ok(Admission::Refused(why))
    }

    /// The call did not run after all, and may be made again.
    pub fn withdraw(&mut self, permit: Permit) {
        self.place.spent().remove(&permit.tool.id);
        self.end(&permit.tool);
    }

    /// Whether what a call was to grant holds now.
    pub fn has_landed(&mut self, permit: &Permit) -> Result<bool, WorldError> {
        self.place.probe().map(|()| permit.tool.is_done(self.place.facts()))
    }

    /// Judges a call that has run, by the facts. `output` is used only if it says that it failed.
    pub fn judge(&mut self, permit: Permit, is_ok: bool, output: &str) -> Result<Act, WorldError> {
        let Permit { tool, before } = permit;
        let report =
            if is_ok { Report::success(&tool.grants, "") } else { Report::failure(tail(output)) };
        self.place.settle(&tool, &report)?;
        self.end(&tool);
        let act = self.host.judge(&tool, before, self.place.facts(), report);
        self.check_budget(HandOff::RepeatedEffectFailure);
        Ok(act)
    }

    /// Ends a turn of the other program's agent. The next has a new budget, unless it hands off.
    pub fn end_round(&mut self) -> Result<(), WorldError> {
        self.place.probe()?;
        let verdict = self.host.end_round(self.place.facts());
        (self.exhaustion, self.hand_off) = (None, self.hand_off.or(verdict));
        Ok(())
    }

    /// Why the loop must end now.
    pub fn stop(&self) -> Option<HandOff> {
        self.hand_off.or(self.exhaustion)
    }

    /// The goal's facts, if they all held at the last probe.
    pub fn goal_met(&self) -> Option<&Facts> {
        let task = &self.place.contract.task;
        task.is_met(self.place.facts()).then_some(&task.goal)
    }

    fn begin(&mut self, tool: &Tool) -> Result<(), String> {
        self.place.clear(tool, false)?;
        self.place.overseer_of(&tool.id).map_or(Ok(()), |overseer| overseer.begin(&tool.id))
    }

    fn end(&self, tool: &Tool) {
        self.place.overseer_of(&tool.id).inspect(|overseer| overseer.end(&tool.id));
    }

    fn count(&mut self, why: String) -> String {
        self.host.count_refusal();
        why
    }

    /// A call that lands afterwards does not undo this.
    fn check_budget(&mut self, cause: HandOff) {
        self.exhaustion = self.exhaustion.or(self.host.is_exhausted().then_some(cause));
    }
}
