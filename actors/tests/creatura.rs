//! A creatura's actor, with a loop that panics.

use std::sync::{Arc, Mutex};

use creatura_actors::block_on;
use creatura_actors::creatura::{Charge, Finish, Life};
use creatura_agent::regulators::Plain;
use creatura_agent::seats::Planner;
use creatura_agent::{
    Creatura, Ending, Facts, Halt, Record, RecordStore, Records, Report, Task, Tool, World,
    WorldError,
};

/// `pay` works, and then panics. `ship` works, or else always panics.
struct Shop {
    acts: Arc<Mutex<Vec<String>>>,
    facts: Facts,
    can_ship: bool,
}

impl World for Shop {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn tools(&self) -> Vec<Tool> {
        vec![
            Tool::new("pay").granting(["pay"]),
            Tool::new("ship").requiring(["pay"]).granting(["shipped"]).released(),
        ]
    }

    fn act(&mut self, tool: &str, _: Option<&str>) -> Result<Report, WorldError> {
        self.acts.lock().unwrap().push(tool.to_owned());
        assert!(tool == "ship" && self.can_ship, "a planned panic");
        self.facts.insert("shipped".into());
        Ok(Report::success(["shipped"], ""))
    }
}

fn see_through(can_ship: bool) -> (Finish, Vec<String>) {
    let (acts, mut records, mut record) =
        (Arc::new(Mutex::new(Vec::new())), Records::default(), Record::new("me"));
    // Without its record, it could not pass the gate.
    record.memory.stage = 4;
    records.save(&record, &record).unwrap();
    let done = acts.clone();
    let charge = Charge::new(Halt::default(), move || {
        let mut creatura = Creatura::new(Plain, Planner::default());
        creatura.keep_record("me", records.clone());
        let facts = done.lock().unwrap().iter().cloned().collect();
        Ok(Life::new(
            creatura,
            Shop { acts: done.clone(), facts, can_ship },
            Task::new(["shipped"]),
        ))
    });
    let finish = block_on(charge.see_through()).unwrap().unwrap();
    (finish, acts.lock().unwrap().clone())
}

#[test]
fn a_loop_that_panics_starts_again_with_its_record_and_does_not_repeat_what_landed() {
    let (finish, acts) = see_through(true);
    assert_eq!(
        (finish.run.unwrap().ending, acts),
        (Ending::Goal, vec!["pay".into(), "ship".into()])
    );
}

#[test]
fn one_that_keeps_panicking_is_given_up() {
    let (finish, acts) = see_through(false);
    assert!(finish.run.unwrap_err().to_string().contains("keeps panicking"));
    assert_eq!(acts.len(), 4);
}
