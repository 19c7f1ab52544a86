use std::sync::{Arc, Mutex};

use creatura_agent::extensions::{Carry, Critic, Distrust, Finding, Warnings, Withheld};
use creatura_agent::regulators::Colony;
use creatura_agent::seats::{Planner, View};
use creatura_agent::{Creatura, Seat, Tool};

use super::{DESIGNS, Puppet, run, tools, trial};
use crate::{Arm, Behaviour, Rule, Scripted};

fn colony() -> Creatura {
    Creatura::new(Colony::default(), Planner::default())
}

/// `a` and `b` share a road, and `a` lies.
fn roads() -> Scripted {
    let tools = [("a", "north"), ("b", "north"), ("c", "south")].map(|(id, road)| {
        let mut tool = Tool::new(id).granting(["goal"]);
        tool.route = Some(road.into());
        tool
    });
    tools.into_iter().fold(Scripted::new(""), Scripted::with).rule(Rule::new("a", Behaviour::Lie))
}

#[derive(Clone, Default)]
struct Wall(Arc<Mutex<Vec<String>>>);

impl Warnings for Wall {
    fn read(&mut self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn share(&mut self, route: &str, _: &str) {
        self.0.lock().unwrap().push(route.into());
    }
}

#[test]
fn distrust_bans_a_whole_route_and_another_agent_adopts_the_ban() {
    assert_eq!(tools(&run(&mut colony(), roads())), ["a", "b"]);
    let wall = Wall::default();
    let [first, second] =
        [(); 2].map(|()| run(&mut colony().with(Distrust::sharing(wall.clone())), roads()));
    assert_eq!((tools(&first), tools(&second)), (vec!["a", "c"], vec!["c"]));
}

#[test]
fn the_record_extension_shows_skills_and_suggests_an_idle_imperfect_tool() {
    let notes = Arc::new(Mutex::new(Vec::new()));
    let seen = notes.clone();
    let seat = Puppet(move |view: &View<'_>| {
        *seen.lock().unwrap() = view.notes.to_vec();
        Planner::default().choose(view).unwrap()
    });
    let mut creatura = Creatura::new(Colony::default(), seat).with(Carry::resampling());
    run(&mut creatura, roads());
    let suggested = [(); 4].map(|()| {
        run(&mut creatura, roads().without("a"));
        notes.lock().unwrap().iter().any(|it| it.starts_with("a has lain idle"))
    });
    assert_eq!(suggested, [false, false, false, true]);
    assert_eq!(notes.lock().unwrap()[0], "b has landed 4 times of 4");
}

#[test]
fn the_critic_changes_no_row() {
    for design in DESIGNS {
        let arm = Arm::new(design, "permit");
        let (alone, watched) = (trial(arm.clone()).run, trial(arm.with("critic")).run);
        assert_eq!(alone.rows, watched.rows);
        assert_eq!(watched.notes.is_empty(), !tools(&alone).contains(&"zoning-quick"), "{design}");
    }
}

#[test]
fn a_dismissed_critic_falls_silent_and_earns_its_voice_back() {
    let critic = Critic::new("owner");
    let mut creatura = colony().with(critic.clone());
    (0..4).for_each(|_| _ = run(&mut creatura, roads()));
    assert_eq!(critic.shown().len(), 4);
    assert!(!critic.dismiss("agent", 0) && critic.dismiss("owner", 0));
    // 19 of 20 is the first share to reach 95%.
    let silent = (0..30).take_while(|_| run(&mut creatura, roads()).notes.is_empty()).count();
    assert_eq!(silent, 16);
}

#[test]
fn only_its_owner_switches_the_critic_off_and_it_goes_on_logging() {
    let critic = Critic::new("owner");
    assert!(!critic.switch("agent", false) && critic.switch("owner", false));
    assert!(run(&mut colony().with(critic.clone()), roads()).notes.is_empty());
    assert!(critic.log("agent").is_none());
    let withheld = Vec::from_iter(critic.log("owner").unwrap().iter().flat_map(|it| it.withheld));
    assert_eq!(withheld[..2], [Withheld::NotTheOwner, Withheld::SwitchedOff]);
}

#[test]
fn a_judge_that_cites_what_is_not_so_flags_nothing() {
    let invented = Finding::Contradicted { fact: "fire".into(), is_present: true };
    let critic = Critic::judging("", Box::new(move |_, _| invented.clone()));
    run(&mut colony().with(critic.clone()), roads());
    assert!(critic.log("").unwrap().iter().all(|it| it.finding == Finding::Unchecked));
}
