use std::path::Path;

use super::Contract;
use super::command::Site;
use crate::{Facts, Halt, Report, Tool, World, WorldError};

/// A contract as a world. It probes every fact at the start, and after each act or idle tick.
#[derive(Clone, Debug)]
pub struct Workplace {
    contract: Contract,
    site: Site,
    facts: Facts,
    /// Whether the facts have been probed since the last tick began.
    is_fresh: bool,
}

impl Workplace {
    /// Commands run in `folder`, with this process's environment less the variables in `secrets`.
    pub fn open(
        contract: Contract,
        folder: &Path,
        secrets: Vec<String>,
        halt: Halt,
    ) -> Result<Self, WorldError> {
        let folder = folder
            .canonicalize()
            .map_err(|why| WorldError(format!("can't work in {}: {why}", folder.display())))?;
        let mut world = Self {
            contract,
            site: Site { folder, secrets, halt },
            facts: Facts::new(),
            is_fresh: false,
        };
        world.probe().map(|()| world)
    }

    fn probe(&mut self) -> Result<(), WorldError> {
        let mut facts = Facts::new();
        for (name, probe) in &self.contract.probes {
            let holds = probe
                .holds(&self.site)
                .map_err(|why| WorldError(format!("can't tell whether `{name}` holds: {why}")))?;
            facts.extend(holds.then(|| name.clone()));
        }
        (self.facts, self.is_fresh) = (facts, true);
        Ok(())
    }
}

impl World for Workplace {
    fn advance(&mut self, _: u32) -> Result<(), WorldError> {
        if !self.is_fresh {
            self.probe()?;
        }
        self.is_fresh = false;
        Ok(())
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn tools(&self) -> Vec<Tool> {
        self.contract.tools().cloned().collect()
    }

    /// A seat's text is only ever a command's standard input, and only if the tool asks for it.
    fn act(&mut self, id: &str, payload: Option<&str>) -> Result<Report, WorldError> {
        let Some((tool, program)) = self.contract.tools.iter().find(|(it, _)| it.id == id) else {
            return Ok(Report::failure("there is no such tool"));
        };
        if let Some(fact) = tool.lacks(&self.facts) {
            return Ok(Report::failure(format!("it needs {fact}")));
        }
        let input = match (&tool.payload, payload) {
            (Some(wanted), None) => return Ok(Report::failure(format!("it needs {wanted}"))),
            (wanted, given) => wanted.as_ref().and(given).unwrap_or_default(),
        };
        let report = match program.run(&self.site, input) {
            Ok((status, output)) if status.success() => Report::success(&tool.grants, output),
            Ok((status, output)) => Report::failure(format!("{status} {output}").trim()),
            Err(why) if self.site.halt.is_pulled() => return Err(WorldError(why)),
            Err(why) => Report::failure(why),
        };
        self.probe().map(|()| report)
    }
}
