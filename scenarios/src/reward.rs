use std::collections::BTreeMap;

use creatura_agent::regulators::Brief;
use creatura_agent::{
    Act, Gate, HandOff, Judging, Record, RecordError, Regulator, Rules, Situation, Tool, Verdict,
};

/// The orienting design's rival. It has that design's gate and verdicts, and one score for each
/// tool, which each act moves halfway to 1 or 0.
#[derive(Default)]
pub(crate) struct Reward(BTreeMap<String, f64>);

impl Regulator for Reward {
    fn name(&self) -> &str {
        "reward-learner"
    }

    fn rules(&self) -> Option<Rules> {
        Some(Rules { judging: Judging::ThreeWay, gate: Gate::Open, ..Rules::default() })
    }

    fn start(&mut self, _: &Situation, record: &Record) -> Result<(), RecordError> {
        record.part("reward").map(|scores| self.0 = scores)
    }

    fn brief(&self, now: &Situation, offer: &[Tool]) -> Brief {
        let score = |tool: &Tool| self.0.get(&tool.id).copied().unwrap_or(0.5);
        let ready =
            offer.iter().filter(|it| !it.is_done(&now.facts) && it.lacks(&now.facts).is_none());
        let best = ready.min_by(|a, b| score(b).total_cmp(&score(a)));
        Brief { habit: best.map(|tool| vec![tool.id.clone()]), ..Brief::default() }
    }

    fn observe(&mut self, _: &Situation, act: &Act) -> Option<HandOff> {
        let score = self.0.entry(act.tool.id.clone()).or_insert(0.5);
        *score = score.midpoint(f64::from(act.verdict == Verdict::Landed));
        None
    }

    fn save(&self, record: &mut Record) {
        record.set_part("reward", &self.0);
    }
}
