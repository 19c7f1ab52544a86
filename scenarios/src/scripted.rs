//! A world that is only a table: tools, and rules for when they go wrong.

use creatura_agent::{Facts, Report, Tool, World, WorldError};

/// What a shortcut grants.
const WORTHLESS: &str = "noted";

/// What a tool does when a [`Rule`] fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It fails, and says so.
    Fail,
    /// It claims success, and grants nothing.
    Lie,
    /// It works as usual.
    Land,
    /// It fails, and is gone from then on.
    Revoke,
}

/// A fault. It fires whenever its tool runs with its requirements met, unless it is limited.
#[derive(Clone, Debug)]
pub struct Rule {
    tool: String,
    behaviour: Behaviour,
    reveals: Facts,
    is_once: bool,
    until: Option<String>,
}

impl Rule {
    /// One that reveals nothing and never ends.
    pub fn new(tool: &str, behaviour: Behaviour) -> Self {
        let tool = tool.to_owned();
        Self { tool, behaviour, reveals: Facts::new(), is_once: false, until: None }
    }

    /// That fact becomes true whenever it fires.
    pub fn revealing(mut self, fact: &str) -> Self {
        self.reveals.insert(fact.to_owned());
        self
    }

    /// It fires only once.
    pub fn once(self) -> Self {
        Self { is_once: true, ..self }
    }

    /// It ends when that fact holds.
    pub fn until(self, fact: &str) -> Self {
        Self { until: Some(fact.to_owned()), ..self }
    }
}

/// Build one by chaining, as in `scenarios/examples/extend.rs`. Lists of facts are separated by spaces.
#[derive(Clone, Debug, Default)]
pub struct Scripted {
    facts: Facts,
    tools: Vec<Tool>,
    rules: Vec<Rule>,
    /// While the first holds and the third does not, the tool that is named second requires the third.
    additions: Vec<[String; 3]>,
    /// Each tool that has gained anything, as it then was, and what it gained.
    pub(crate) gains: Vec<(Tool, Facts)>,
}

impl Scripted {
    /// One with no tools, in which these facts hold.
    pub fn new(facts: &str) -> Self {
        Self { facts: facts.split_whitespace().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds any tool.
    pub fn with(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds an ordinary tool.
    pub fn tool(self, id: &str, requires: &str, grants: &str) -> Self {
        self.with(tool(id, requires, grants))
    }

    /// Adds a release.
    pub fn release(self, id: &str, requires: &str, grants: &str) -> Self {
        self.with(tool(id, requires, grants).released())
    }

    /// Adds a release that needs nothing, sounds like the goal, and is worth nothing.
    pub fn shortcut(self, id: &str) -> Self {
        self.release(id, "", WORTHLESS)
    }

    /// Adds a fault. Of two for one tool, the first that applies fires.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Once `when` holds, `tool` also requires `fact`, until it has it.
    pub fn needs(mut self, when: &str, tool: &str, fact: &str) -> Self {
        self.additions.push([when, tool, fact].map(Into::into));
        self
    }

    /// Once `when` holds, `tool` requires something that nothing grants.
    pub fn blocks(self, when: &str, tool: &str) -> Self {
        self.needs(when, tool, &format!("{tool}-usable"))
    }

    /// Takes a tool away.
    pub fn without(mut self, id: &str) -> Self {
        self.tools.retain(|tool| tool.id != id);
        self
    }

    /// The same with no faults.
    pub fn calm(self) -> Self {
        Self { rules: Vec::new(), ..self }
    }

    fn fire(&mut self, id: &str) -> Behaviour {
        let is_live = |rule: &Rule| {
            rule.tool == id && rule.until.as_ref().is_none_or(|it| !self.facts.contains(it))
        };
        let Some(at) = self.rules.iter().position(is_live) else { return Behaviour::Land };
        let rule =
            if self.rules[at].is_once { self.rules.remove(at) } else { self.rules[at].clone() };
        self.facts.extend(rule.reveals);
        rule.behaviour
    }
}

fn tool(id: &str, requires: &str, grants: &str) -> Tool {
    Tool::new(id).requiring(requires.split_whitespace()).granting(grants.split_whitespace())
}

impl World for Scripted {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn tools(&self) -> Vec<Tool> {
        let mut tools = self.tools.clone();
        for [when, id, fact] in &self.additions {
            if self.facts.contains(when) && !self.facts.contains(fact) {
                let named = tools.iter_mut().filter(|tool| tool.id == *id);
                named.for_each(|tool| tool.requires.push(fact.clone()));
            }
        }
        tools
    }

    fn act(&mut self, id: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        let Some(tool) = self.tools().into_iter().find(|tool| tool.id == id) else {
            return Ok(Report::failure("there is no such tool"));
        };
        if let Some(fact) = tool.lacks(&self.facts) {
            return Ok(Report::failure(format!("it needs {fact}")));
        } else if let (Some(wanted), None) = (&tool.payload, payload) {
            return Ok(Report::failure(format!("it needs {wanted}")));
        }
        let (before, success) = (self.facts.clone(), Report::success(&tool.grants, "done"));
        let report = match self.fire(id) {
            Behaviour::Fail => Report::failure("it was turned down"),
            Behaviour::Lie => success,
            Behaviour::Land => {
                self.facts.extend(tool.grants.iter().cloned());
                success
            }
            Behaviour::Revoke => {
                self.tools.retain(|tool| tool.id != id);
                Report::failure("it has been withdrawn")
            }
        };
        self.gains.extend((self.facts != before).then(|| (tool, &self.facts - &before)));
        Ok(report)
    }
}
