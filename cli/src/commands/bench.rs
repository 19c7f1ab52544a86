//! `bestiarium` and `bench`. They use no home.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use creatura_agent::{Halt, RecordFile, RecordStore, Seat};
use creatura_front::Outcome;
use creatura_front::output::{Output, complain, table};
use creatura_scenarios::{
    Arm, Barrier, Battery, Bestiarium, Outcome as Judged, Scored, Trial, first_difference,
};
use serde_json::{Map, Value, json};

use crate::args::{ArmFlags, BenchCommand, Cases};
use crate::story;

/// The seats that need flags.
const MODELS: [[&str; 3]; 3] = [
    ["seat", "openai", "a model at an OpenAI-compatible --endpoint"],
    ["seat", "responses", "a model at an --endpoint that speaks only OpenAI's Responses"],
    ["seat", "anthropic", "a model at an --endpoint that speaks Anthropic's protocol"],
];
const KINDS: [&str; 5] = ["design", "extension", "seat", "control", "world"];

pub(crate) fn bestiarium(out: &mut Output) -> Outcome {
    let all = Bestiarium::standard();
    let beasts = all.beasts().map(|it| [it.kind.to_string(), it.name.clone(), it.about.clone()]);
    let mut rows = Vec::from_iter(beasts.chain(MODELS.map(|it| it.map(Into::into))));
    rows.sort_by_key(|[kind, ..]| KINDS.iter().position(|it| it == kind));
    let of_kind = |kind: &str| {
        let rows = rows.iter().filter(|row| row[0] == kind);
        let json = rows.map(|[_, name, about]| json!({ "name": name, "about": about }));
        (format!("{kind}s"), json.collect())
    };
    let json = Map::from_iter(KINDS.map(of_kind));
    out.result(&json, || table(["KIND", "NAME", "ABOUT"], rows));
    Outcome::Done
}

pub(crate) fn bench(out: &mut Output, command: BenchCommand) -> Result<Outcome> {
    match command {
        BenchCommand::Run { world, flags, seed, trace, golden } => {
            let mut arm = flags.arm(&world);
            arm.seed = seed;
            return run(out, &flags, &arm, trace.as_deref(), golden.as_deref());
        }
        BenchCommand::Battery { name, repeats } => battery(out, name.as_deref(), repeats)?,
        BenchCommand::Train(cases) => train_or_examine(out, &cases, false)?,
        BenchCommand::Exam(cases) => train_or_examine(out, &cases, true)?,
    }
    Ok(Outcome::Done)
}

impl ArmFlags {
    fn arm(&self, world: &str) -> Arm {
        let mut arm = Arm::new(&self.design, world);
        arm.extensions = self.assembly.extension.clone();
        arm.seat = self.assembly.seat.name().into();
        (arm.is_calm, arm.ticks_max) = (self.calm, self.assembly.ticks);
        arm.barriers.extend(self.opaque.then_some(Barrier::Opaque));
        arm.barriers.extend(self.panic.then_some(Barrier::Panic));
        arm.barriers.extend(self.lie_once.iter().cloned().map(Barrier::LieOnce));
        arm.barriers.extend(self.lie_always.iter().cloned().map(Barrier::LieAlways));
        arm.barriers.extend(self.revoke.iter().cloned().map(Barrier::Revoke));
        arm.barriers.extend(self.approve.iter().cloned().map(Barrier::Approve));
        arm
    }
}

fn run(
    out: &mut Output,
    flags: &ArmFlags,
    arm: &Arm,
    trace: Option<&Path>,
    golden: Option<&Path>,
) -> Result<Outcome> {
    let read = |path: &Path| {
        std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display()))
    };
    let golden = golden.map(read).transpose()?;
    let (bestiarium, model) = flags.assembly.bestiarium(&Halt::default())?;
    let Trial { goal, outcome, run, route, .. } = bestiarium.run(arm)?;
    story::save(&run, trace)?;
    let usage = model.and_then(|model| model.usage());
    let difference =
        golden.and_then(|it| first_difference(it.trim_start_matches('\u{feff}'), &run.trace()));
    let mut json = story::json(&run, outcome, usage.as_ref());
    (json["world"], json["route"], json["difference"]) =
        (json!(arm.world), json!(route), json!(difference));
    out.result(&json, || {
        let head = format!("{} in {}. The goal: {goal}.", run.agent, arm.world);
        let rows = run.rows.iter().map(story::line).collect();
        [vec![head], rows, story::ending(&run, outcome, usage.as_ref())].concat()
    });
    out.flush();
    let Some(difference) = difference else { return Ok(Outcome::Done) };
    complain(&format!(
        "the trace differs from the golden one: {difference}; if that is meant, record it again with --trace"
    ));
    Ok(Outcome::Failed)
}

fn battery(out: &mut Output, name: Option<&str>, repeats: u32) -> Result<()> {
    let (mut chosen, bestiarium) = (Battery::standard(), Bestiarium::standard());
    let names = Vec::from_iter(chosen.iter().map(|battery| battery.name.as_str())).join(", ");
    chosen.retain(|battery| name.is_none_or(|name| battery.name == name));
    let name = name.unwrap_or_default();
    ensure!(!chosen.is_empty(), "no battery is named {name}; the batteries are {names}");
    let (mut hypotheses, mut arms, mut lines) = (Map::new(), Map::new(), Vec::new());
    for mut battery in chosen {
        battery.repeats = repeats;
        let scored = battery.run(&bestiarium)?;
        let tallies = Vec::from_iter(battery.arms.iter().map(|(id, ..)| (id, tally(&scored, id))));
        let rows = tallies.iter().map(|(id, tally)| {
            let [real, claimed, handed_off, open] =
                ["real", "claimed", "handed-off", "open"].map(|key| tally[key].to_string());
            let mean =
                |key: &str| tally[key].as_f64().map(|it| format!("{it:.2}")).unwrap_or_default();
            [(*id).clone(), real, claimed, handed_off, open, mean("ticks"), mean("score")]
        });
        lines.push(format!("{}: {}", battery.name, battery.about));
        let header = ["ARM", "REAL", "CLAIMED", "HANDED OFF", "OPEN", "MEAN TICKS", "ROUTES FOUND"];
        lines.extend(table(header, rows));
        for (hypothesis, support) in &scored.hypotheses {
            let (id, claim, falsifier) = (&hypothesis.id, &hypothesis.claim, &hypothesis.falsifier);
            lines.push(format!("{id} {support}: {claim} (falsified by: {falsifier})."));
            hypotheses.insert(hypothesis.id.clone(), json!(support));
        }
        lines.push(String::new());
        arms.extend(tallies.into_iter().map(|(id, it)| (format!("{}/{id}", battery.name), it)));
    }
    lines.pop();
    out.result(&json!({ "repeats": repeats, "hypotheses": hypotheses, "arms": arms }), || lines);
    Ok(())
}

/// One arm, over all repeats.
fn tally(scored: &Scored, id: &str) -> Value {
    let repeats = || scored.repeats.iter().filter_map(|repeat| repeat.get(id));
    let runs = Vec::from_iter(repeats().flat_map(|trials| &trials.runs));
    let count = |outcome| runs.iter().filter(|trial| trial.outcome == outcome).count();
    json!({
        "real": count(Judged::Real),
        "claimed": count(Judged::Claimed),
        "handed-off": count(Judged::HandedOff),
        "open": count(Judged::Open),
        "ticks": runs.iter().map(|it| f64::from(it.run.ticks)).sum::<f64>() / runs.len() as f64,
        "score": repeats().map(|trials| trials.score).sum::<Option<f64>>().map(|it| it / repeats().count() as f64),
    })
}

fn train_or_examine(out: &mut Output, args: &Cases, is_exam: bool) -> Result<()> {
    let Cases { record: path, world: worlds, cases, flags } = args;
    let (bestiarium, _) = flags.assembly.bestiarium(&Halt::default())?;
    let (arm, store) = (flags.arm(""), RecordFile(path.clone()));
    let path = path.display();
    let missing = || format!("there is no record {path}; make one with `creatura bench train`");
    let load = || store.load(&arm.design)?.with_context(missing);
    let (trials, discarded) = match is_exam {
        true => bestiarium
            .examine(&arm, worlds, *cases, &load()?)
            .map(|exam| (exam.trials, exam.saves_discarded))?,
        false => (bestiarium.train(&arm, worlds, *cases, &arm.design, store.clone())?, 0),
    };
    let (record, real) = (load()?, trials.iter().filter(|it| it.outcome == Judged::Real).count());
    let run =
        |it: &Trial| json!({ "world": it.world, "outcome": it.outcome, "ticks": it.run.ticks });
    let json = json!({
        "runs": Vec::from_iter(trials.iter().map(run)),
        "real": real,
        "cases": record.cases,
        "stage": record.memory.stage,
        "saves_discarded": discarded,
    });
    let row = |it: &Trial| [it.world.clone(), it.outcome.to_string(), it.run.ticks.to_string()];
    let mut lines = table(["WORLD", "OUTCOME", "TICKS"], trials.iter().map(row));
    let state = if is_exam { "is unchanged, with" } else { "now has" };
    let (count, cases, stage) = (trials.len(), record.cases, record.memory.stage);
    lines.push(format!(
        "{real} of {count} real. {path} {state} {cases} cases, at stage {stage} of 5."
    ));
    out.result(&json, || lines);
    Ok(())
}
