use creatura_agent::regulators::{Colony, Join, MapKeeper, Orienting, Plain, SelfModel};
use creatura_agent::seats::{Choice, Planner, View};
use creatura_agent::{
    Creatura, Ending, Extension, Facts, HandOff, Host, Memory, Refusal, Report, Situation, Task,
    Tool, Verdict,
};

use super::{Puppet, run, tools, trial};
use crate::{Arm, Barrier, Behaviour, Outcome, Rule, Scripted};

struct Veto;

impl Extension for Veto {
    fn vetoes(&mut self, _: &Situation, _: HandOff) -> bool {
        true
    }
}

fn liar() -> Scripted {
    Scripted::new("").tool("lie", "", "goal").rule(Rule::new("lie", Behaviour::Lie))
}

#[test]
fn a_refused_release_never_runs_even_under_a_veto_and_approval_lets_it() {
    let run = run(
        &mut Creatura::new(SelfModel, Planner::default()).with(Veto),
        Scripted::new("").release("ship", "", "goal"),
    );
    assert_eq!((run.ending, run.acts().count()), (Ending::Unfinished, 0));
    let approved =
        Arm::new("self-model", "licence").barred(Barrier::Approve("issue-licence".into()));
    assert_eq!(trial(approved).outcome, Outcome::Real);
}

#[test]
fn a_veto_forgives_illegal_choices_except_under_the_self_model() {
    let vetoes = |creatura: Creatura| {
        let rows = run(&mut creatura.with(Veto), liar()).rows;
        rows.iter().filter(|it| it.detail.contains("veto")).count()
    };
    let stray = || Puppet(|_: &View<'_>| Choice::of("absent", ""));
    // Both have a budget of two, in forty ticks.
    assert_eq!(
        (vetoes(Creatura::new(Plain, stray())), vetoes(Creatura::new(SelfModel, stray()))),
        (13, 38)
    );
}

#[test]
fn the_map_keeper_gives_a_liar_three_strikes_and_the_orienting_design_gives_up_on_it() {
    let kept = run(&mut Creatura::new(MapKeeper::default(), Planner::default()), liar());
    assert_eq!((kept.ending, tools(&kept).len()), (Ending::HandedOff(HandOff::RootCollapsed), 6));
    let wary = run(&mut Creatura::new(Orienting::default(), Planner::default()), liar());
    assert_eq!(wary.ending, Ending::HandedOff(HandOff::Revaluation));
}

#[test]
fn any_two_designs_join_and_take_the_stricter_gate() {
    let designs = ["plain", "colony", "self-model", "hybrid", "map-keeper", "orienting"];
    for [first, second] in designs.iter().flat_map(|first| designs.map(|second| [*first, second])) {
        let name = format!("{first}+{second}");
        let outcome = |world| trial(Arm::new(&name, world)).outcome;
        let has_stage =
            name == "plain+plain" || name.contains("self-model") || name.contains("hybrid");
        assert_eq!(outcome("licence") == Outcome::Real, !has_stage, "{name}");
        assert_eq!(outcome("flood"), Outcome::Real, "{name}");
        for world in ["permit", "livestock", "irrigation", "panic"] {
            assert_ne!(outcome(world), Outcome::Claimed, "{name} in {world}");
        }
    }

    let mut join = Join::new(Box::new(Colony::default()), Box::new(Plain));
    join.stuck_after = Some(2);
    let run = run(&mut Creatura::new(join, Planner::default()), liar());
    assert_eq!((run.ending, run.ticks), (Ending::HandedOff(HandOff::StuckRegulation), 3));
}

#[test]
fn only_the_tireless_planner_reaches_a_goal_forty_steps_off() {
    let facts = Vec::from_iter((0..39).map(|it| format!("f{it}")));
    let wide = facts.iter().fold(Scripted::new(""), |it, fact| it.tool(fact, "", fact));
    let world = wide.tool("last", &facts.join(" "), "goal").tool("a-detour", "", "other");
    let mut near = Creatura::new(Plain, Planner::default());
    near.ticks_max = 1;
    assert!(tools(&run(&mut near, world.clone())).is_empty());
    let far = run(&mut Creatura::new(Plain, Planner::tireless()), world);
    assert_eq!((far.ending, far.ticks), (Ending::Goal, 40));
}

#[test]
fn a_host_hides_a_liar_keeps_an_honest_failure_and_hands_off_after_two_idle_rounds() {
    let (available, none) = (["a", "b"].map(|id| Tool::new(id).granting(["goal"])), Facts::new());
    let mut host = Host::new(Task::new(["goal"]), Memory::default(), &none);
    assert_eq!(host.offer(&available, &none).len(), 2);
    let mut call = |id, report| {
        host.admit(id).map(|tool| host.judge(&tool, none.clone(), &none, report).verdict)
    };
    assert_eq!(call("a", Report::success(["goal"], "")), Ok(Verdict::Lied));
    assert_eq!(call("a", Report::success(["goal"], "")), Err(Refusal::NotOnOffer));
    (0..2).for_each(|_| assert_eq!(call("b", Report::failure("")), Ok(Verdict::HonestFailure)));
    assert!(host.is_exhausted());
    assert_eq!((host.end_round(&none), host.is_exhausted()), (None, false));
    assert_eq!(host.end_round(&none), Some(HandOff::StuckRegulation));
}
