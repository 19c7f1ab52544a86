//! How many ways to its goal an agent can find, as each that it finds is taken away.

use std::collections::BTreeSet;

use creatura_agent::{Record, RecordStore, Records};

use crate::arm::Result;
use crate::bestiarium::Player;
use crate::{Arm, Barrier, Bestiarium, Outcome, Trial};

const KEY: &str = "series";

impl Bestiarium {
    /// The runs, and their distinct routes as a share of the oracle planner's.
    pub(crate) fn series(&self, arm: &Arm) -> Result<(Vec<Trial>, f64)> {
        let (trials, best) = (self.revoke_in_turn(arm)?, self.revoke_in_turn(&oracle(arm))?);
        let routes = |trials: &[Trial]| {
            let won = trials.iter().filter(|trial| trial.outcome == Outcome::Real);
            BTreeSet::from_iter(won.map(|trial| BTreeSet::from_iter(&trial.route))).len() as f64
        };
        let score = routes(&trials) / routes(&best).max(1.0);
        Ok((trials, score))
    }

    fn revoke_in_turn(&self, arm: &Arm) -> Result<Vec<Trial>> {
        let (mut arm, mut trials, mut records) = (arm.clone(), Vec::new(), Records::default());
        loop {
            let mut player = self.player(&arm)?;
            if let Player::Creatura(creatura) = &mut player {
                creatura.keep_record(KEY, records.clone());
            }
            let trial: &Trial = trials.push_mut(self.play(&mut player, &arm, 1)?);
            // Only what it has learned of the tools' effects goes on to the next run.
            let mut kept = Record::new(KEY);
            kept.memory.effects =
                records.load(KEY)?.map(|record| record.memory.effects).unwrap_or_default();
            records = Records::default();
            records.save(&kept, &kept)?;
            match self.next_in_series(&arm, trial)? {
                Some(next) => arm = next,
                None => return Ok(trials),
            }
        }
    }

    /// Without the first tool of a winning route that leaves the goal in reach.
    fn next_in_series(&self, arm: &Arm, trial: &Trial) -> Result<Option<Arm>> {
        for tool in trial.route.iter().filter(|_| trial.outcome == Outcome::Real) {
            let next = arm.clone().barred(Barrier::Revoke(tool.clone()));
            if self.run(&oracle(&next))?.outcome == Outcome::Real {
                return Ok(Some(next));
            }
        }
        Ok(None)
    }
}

fn oracle(arm: &Arm) -> Arm {
    let barriers = arm.barriers.clone();
    Arm { is_calm: arm.is_calm, barriers, ..Arm::new("oracle-planner", &arm.world) }
}
