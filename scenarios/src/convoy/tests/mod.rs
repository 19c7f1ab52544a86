mod beyond;
mod published;
mod remote;
mod replays;

use super::*;

fn convoy(arm: &str, seed: u32) -> Convoy {
    Convoy::new(Arm::named(arm).unwrap(), seed)
}

fn run(arm: &str, seed: u32) -> Replay {
    convoy(arm, seed).run(&mut |_| {}).unwrap()
}

fn results(arms: &str, seeds: std::ops::Range<u32>) -> Results {
    let arms = Vec::from_iter(arms.split(' ').map(|it| Arm::named(it).unwrap()));
    battery(&arms, seeds, |arm, seed| Convoy::new(arm, seed).run(&mut |_| {})).unwrap()
}

fn verdicts(results: &Results, support: crate::Support) -> String {
    Vec::from_iter(results.hypotheses.iter().filter(|it| it.2 == support).map(|it| it.0)).join(" ")
}

fn count(replay: &Replay, kind: &str) -> usize {
    replay.frames.iter().flat_map(|it| &it.events).filter(|it| it.kind == kind).count()
}
