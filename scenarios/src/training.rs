//! A trainer earns a record, and an exam freezes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use creatura_agent::{Record, RecordError, RecordStore};

use crate::arm::Result;
use crate::{Arm, Bestiarium, Trial};

/// Runs that all began from one record.
#[derive(Clone, Debug)]
pub struct Exam {
    /// In order.
    pub trials: Vec<Trial>,
    /// How often the creatura tried to save.
    pub saves_discarded: u32,
}

struct Frozen(Record, Arc<AtomicU32>);

impl RecordStore for Frozen {
    fn load(&self, _: &str) -> Result<Option<Record>, RecordError> {
        Ok(Some(self.0.clone()))
    }

    fn save(&mut self, _: &Record, _: &Record) -> Result<(), RecordError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

impl Bestiarium {
    /// Runs cases 1 to `cases` of each world of the curriculum in place of the arm's own, and saves
    /// the record after each.
    pub fn train(
        &self,
        arm: &Arm,
        curriculum: &[String],
        cases: u32,
        key: &str,
        store: impl RecordStore + 'static,
    ) -> Result<Vec<Trial>> {
        let mut player = self.keeper(arm, key, store)?;
        self.each_case(arm, curriculum, cases, |arm, case| self.play(&mut player, arm, case))
    }

    /// The same, but each run is a new creatura's, starts from `record`, and leaves it as it is.
    pub fn examine(
        &self,
        arm: &Arm,
        worlds: &[String],
        cases: u32,
        record: &Record,
    ) -> Result<Exam> {
        let saves = Arc::new(AtomicU32::new(0));
        let trials = self.each_case(arm, worlds, cases, |arm, case| {
            let frozen = Frozen(record.clone(), saves.clone());
            self.play(&mut self.keeper(arm, &record.key, frozen)?, arm, case)
        })?;
        Ok(Exam { trials, saves_discarded: saves.load(Ordering::Relaxed) })
    }

    fn each_case(
        &self,
        arm: &Arm,
        worlds: &[String],
        cases: u32,
        mut play: impl FnMut(&Arm, u32) -> Result<Trial>,
    ) -> Result<Vec<Trial>> {
        // A name that is wrong must not leave a record half trained.
        worlds.iter().try_for_each(|world| self.scene(world, 1).map(drop))?;
        let arms = worlds.iter().map(|world| Arm { world: world.clone(), ..arm.clone() });
        let runs = arms.flat_map(|arm| (1..=cases).map(move |case| (arm.clone(), case)));
        runs.map(|(arm, case)| play(&arm, case)).collect()
    }
}
