//! `agent run`: one creatura on a contract's real tools.

mod dry_run;
mod person;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_actors::client::{HeldClaim, Signals};
use creatura_actors::creatura::{Charge, Event, Finish, GuardedTools, Life, Releases};
use creatura_actors::{Error, block_on};
use creatura_agent::contract::{Contract, Runner, Workplace};
use creatura_agent::extensions::{Critic, Distrust, Honest};
use creatura_agent::seats::Planner;
use creatura_agent::{Creatura, Ending, Halt, RecordFile, RecordStore, Run, Seat, World};
use creatura_board::Tenure;
use creatura_front::claiming::explain_stop;
use creatura_front::contract::{self, folder_of};
use creatura_front::output::note;
use creatura_front::{Context, Outcome, words};
use creatura_scenarios::{Bestiarium, Outcome as Judged};
use serde_json::json;

use self::person::Question;
use crate::args::{AgentRun, Assembly, Who};
use crate::story;

/// How often it looks for a signal, and for more of the story.
const POLL: Duration = Duration::from_millis(20);
/// Unless `--ticks` is given: this many, or more for a contract with many tools.
const TICKS: u32 = 40;
const TICKS_PER_TOOL: u32 = 4;

/// All that each life of the loop is made from.
struct Recipe {
    job: AgentRun,
    contract: Contract,
    name: String,
    bestiarium: Bestiarium,
    world: Workplace,
    held: Option<HeldClaim>,
    critic: Option<Critic>,
}

pub(crate) fn run(cx: &mut Context, mut job: AgentRun) -> Result<Outcome> {
    let terms = job.terms.resolve();
    let (contract, name) = contract::read(&job.file, Runner::Creatura, &terms)?;
    let (halt, trace, critic_log) = (Halt::default(), job.trace.clone(), job.critic_log.clone());
    let critic = (job.critic.is_some() || critic_log.is_some()).then(|| Critic::new(""));
    if let Some(critic) = &critic {
        critic.switch("", job.critic.as_deref() != Some("off"));
        job.assembly.extension.retain(|name| name != "critic");
    }
    let (bestiarium, model) = job.assembly.bestiarium(&halt)?;
    let bestiarium = bestiarium.seat("planner", "", Planner::tireless);
    let secrets = Vec::from_iter(job.assembly.seat.key_env.clone());
    let world = Workplace::new(contract.clone(), folder_of(&job.file), secrets, halt.clone())?;
    let mut recipe =
        Recipe { job, contract, name, bestiarium, world, held: None, critic: critic.clone() };
    // Whatever is wrong with a name or a file is said before anything is claimed.
    recipe.creatura()?;
    check_files(&recipe.job)?;
    if recipe.job.dry_run {
        return dry_run::show(cx, &recipe.job, &recipe.contract, recipe.world);
    }

    let mut signals = Signals::new()?;
    if let Some(claiming) = recipe.job.claiming.resolve(cx)? {
        let named = (&recipe.contract, recipe.name.as_str());
        let held = match contract::hold(cx, claiming, named, Some(&mut signals))? {
            Ok(held) => held,
            Err(refused) => return Ok(refused),
        };
        recipe.world.launch_with(GuardedTools(held.clone()));
        recipe.held = Some(held);
    }
    let (held, goal) = (recipe.held.clone(), recipe.contract.task.text.clone());
    let design = recipe.job.design.clone();
    let ((asking, questions), read) =
        (person::asking(&halt), (&*recipe.job.file, &recipe.contract));
    let mut releases = contract::releases(read, &terms, held.clone(), asking)?;
    releases.starts_tools = true;
    let releases = Arc::new(releases);
    recipe.world.oversee_with(releases.clone());
    let mut charge = Charge::new(halt.clone(), move || recipe.life(&releases));
    charge.held.clone_from(&held);
    if !cx.out.json {
        cx.out.line(&format!("The goal: {goal}."));
    }
    let Finish { run, tenure, stop, .. } = watch(cx, charge, &questions, &mut signals)?;

    let lost = match tenure {
        Some(Tenure::Lost(lost)) => Some(words::denial(&lost)),
        Some(Tenure::Over) => Some("its claim was ended from outside, so it stopped".to_owned()),
        _ => held.zip(stop).map(|(held, stop)| explain_stop(cx, &held, &stop)),
    };
    // A probe that was stopped before the first tick leaves no run.
    let run = run.or_else(|why| if halt.is_pulled() { Ok(Run::new(&design)) } else { Err(why) })?;
    let usage = model.and_then(|model| model.usage());
    let (judged, mut outcome) = match run.ending {
        Ending::Goal => (Judged::Real, Outcome::Done),
        Ending::HandedOff(_) => (Judged::HandedOff, Outcome::Failed),
        _ => (Judged::Open, Outcome::Failed),
    };
    let mut json = story::json(&run, judged, usage.as_ref());
    if let Some(lost) = &lost {
        (json["error"], outcome) = (json!(lost), Outcome::NotYours);
    }
    cx.out.result(&json, || story::ending(&run, judged, usage.as_ref()));
    cx.out.flush();
    lost.iter().for_each(|lost| note(lost));
    story::save(&run, trace.as_deref()).unwrap_or_else(|why| note(&format!("{why:#}")));
    if let Some((path, log)) = critic_log.zip(critic.and_then(|critic| critic.log(""))) {
        let lines = String::from_iter(log.iter().map(|remark| format!("{}\n", json!(remark))));
        _ = std::fs::write(&path, lines)
            .inspect_err(|why| note(&format!("can't write {}: {why}", path.display())));
    }
    if let Some(signal) = signals.pause(Duration::ZERO).filter(|_| judged == Judged::Open) {
        outcome = Outcome::Code(128 + signal as u8);
    }
    signals.finish(outcome.code());
    Ok(outcome)
}

/// What is written at the end must be writable, and be no other file of the run.
fn check_files(job: &AgentRun) -> Result<()> {
    let mut taken = Vec::from_iter(job.file.canonicalize());
    for path in job.record.iter().chain(&job.trace).chain(&job.critic_log) {
        let (folder, name) = (folder_of(path), path.display());
        tempfile::tempfile_in(folder).with_context(|| format!("can't write {name}"))?;
        let fresh = folder.canonicalize()?.join(path.file_name().unwrap_or_default());
        let whole = path.canonicalize().unwrap_or(fresh);
        ensure!(
            !taken.contains(&whole) && !whole.is_dir(),
            "{name} is a folder, or another file of this run; choose a new name"
        );
        taken.push(whole);
    }
    Ok(job.record.clone().map(|path| RecordFile(path).load("")).transpose().map(drop)?)
}

/// Tells the story as it goes, and stops the agent at a signal.
fn watch(
    cx: &mut Context,
    mut charge: Charge,
    questions: &Receiver<Question>,
    signals: &mut Signals,
) -> Result<Finish> {
    let ((sender, events), halt) = (mpsc::channel(), charge.halt.clone());
    charge.on_event = Box::new(move |event| _ = sender.send(event));
    let actor = std::thread::spawn(|| block_on(charge.see_through()));
    let mut is_over = false;
    while !is_over {
        is_over = actor.is_finished();
        // A question comes after all that led to it.
        let question = questions.try_recv();
        for event in events.try_iter() {
            match event {
                Event::Row(row) if !cx.out.json => cx.out.line(&story::line(&row)),
                Event::Restart => note("The loop has failed, and starts again from the facts."),
                Event::Trouble(why) => note(&format!(
                    "The ledger is out of reach, and the work goes on while its lease lasts: {why}"
                )),
                _ => {}
            }
        }
        cx.out.flush();
        question.into_iter().for_each(Question::put);
        // Once there has been a signal, `pause` no longer waits.
        if halt.is_pulled() {
            std::thread::sleep(POLL);
        } else if !is_over && signals.pause(POLL).is_some() {
            halt.pull();
        }
    }
    Ok(actor.join().map_err(|_| anyhow!("the agent's supervisor failed"))???)
}

impl Recipe {
    fn creatura(&self) -> Result<Creatura> {
        let AgentRun { design, assembly, record, claiming, who, .. } = &self.job;
        let Assembly { extension, ticks, seat } = assembly;
        let mut creatura = self.bestiarium.creatura(design, extension, seat.name())?;
        let warnings = |held| contract::warnings(held, &self.name, claiming.heed);
        let distrust = self.held.as_ref().map(warnings).map(Distrust::sharing);
        let tools = self.contract.tools().cloned().collect();
        creatura.extensions.push(Box::new(story::Obstacles(tools)));
        creatura.extensions.insert(0, Box::new(Honest));
        creatura.extensions.insert(1, Box::new(distrust.unwrap_or_default()));
        let usual = TICKS.max(TICKS_PER_TOOL * self.contract.tools().count() as u32);
        creatura.ticks_max = ticks.unwrap_or(usual);
        creatura.extensions.extend(self.critic.clone().map(|critic| Box::new(critic) as _));
        let (Who { role, principal, commitment, scope }, identity) = (who, &mut creatura.identity);
        identity.is_always_shown =
            [role, principal, scope].iter().any(|it| it.is_some()) || !commitment.is_empty();
        identity.role = role.clone().unwrap_or(self.name.clone());
        identity.principal = principal.clone().unwrap_or_default();
        (identity.commitments, identity.scope) = (commitment.clone(), scope.clone());
        let vessel = &mut creatura.identity.vessel;
        (vessel.model, vessel.os) = (seat.model.clone(), Some(std::env::consts::OS.into()));
        vessel.protocol = seat.model.as_ref().map(|_| seat.name().into());
        record.iter().for_each(|path| creatura.keep_record(&self.name, RecordFile(path.clone())));
        Ok(creatura)
    }

    fn life(&self, releases: &Releases) -> Result<Life, Error> {
        let mut world = self.world.clone();
        world.probe().map_err(Error::other)?;
        releases.forget_landed(&self.contract, world.facts())?;
        Ok(Life::new(self.creatura().map_err(Error::other)?, world, self.contract.task.clone()))
    }
}
