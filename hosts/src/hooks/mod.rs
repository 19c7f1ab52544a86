//! `cell hook` and `cell notify`. Whatever happens they exit 0, and in time.

mod brief;
mod event;

use std::io::Read;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use creatura_actors::scope::Scope;
use creatura_actors::{Home, machine};
use creatura_front::output::{clean, clip, note};
use creatura_front::quote;
use creatura_front::{Context, Outcome};
use creatura_ledger::Name;
use serde_json::{Value, json};

use self::event::{Event, Kind};
use crate::session::{
    Arrival, Attendee, Kinship, Session, Sessions, calling_agent, is_shared_daemon,
};
use crate::tool::{AgentTool, HookOptions, OnConflict};

/// With the start and the end of the process, this stays under a second.
const TIME_MAX: Duration = Duration::from_millis(750);
/// For an event that a busy machine has not yet put in the spool, and for a task that is taken back.
/// The tools are told to wait 3 s.
const LATE_TIME_MAX: Duration = Duration::from_millis(2500);
const SPOOLING_TIME: Duration = Duration::from_millis(150);
const EVENT_BYTES_MAX: u64 = 64 << 20;
/// Of a prompt or a message that the user has chosen to share.
const SHARED_CHARS_MAX: usize = 200;
/// Where each tool gives its shell commands its id for their session.
const SESSION_VARIABLES: [(AgentTool, &str); 3] = [
    (AgentTool::ClaudeCode, "CLAUDE_CODE_SESSION_ID"),
    (AgentTool::Codex, "CODEX_THREAD_ID"),
    (AgentTool::Hermes, "HERMES_SESSION_ID"),
];

/// One call of a hook.
pub struct Hook {
    /// Whose event it is.
    pub tool: AgentTool,
    /// How the user wants it to behave.
    pub options: HookOptions,
    /// The agent that writes, unless that is the tool's name.
    pub cell: Option<Name>,
    /// Its session, unless that is the tool's.
    pub session: Option<Name>,
    /// The event, unless it comes on standard input.
    pub event: Option<String>,
}

#[derive(Default)]
struct Answer {
    model: Option<String>,
    person: Option<String>,
    /// Why the tool's call must not run.
    refusal: Option<String>,
}

type Fallback = Box<dyn FnOnce() -> Option<Answer> + Send>;

/// From the thread that does the work.
enum Stage {
    Read(Kind, String),
    /// The event goes to the spool next, and then to the ledger. If that gives no answer, this may.
    Placed(Option<Fallback>),
    /// The witnesses are asked, or git.
    Asking,
    Done(Result<Answer>),
}

/// Takes one event, and prints the answer that its tool expects.
pub fn hook(cx: &mut Context, hook: Hook) -> Outcome {
    let (start, tool) = (Instant::now(), hook.tool);
    let (sender, stages) = mpsc::channel();
    let worker = cx.fork();
    std::thread::spawn(move || _ = sender.send(Stage::Done(hook.work(&worker, &sender))));
    let (mut kind, mut name, mut deadline, mut fallback) =
        (Kind::Other, String::new(), start + TIME_MAX, None);
    let answer = loop {
        match stages.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Stage::Read(read, called)) => {
                (kind, name, deadline) = (read, called, start + LATE_TIME_MAX)
            }
            Ok(Stage::Placed(last_known)) => {
                (fallback, deadline) =
                    (last_known, (start + TIME_MAX).max(Instant::now() + SPOOLING_TIME))
            }
            Ok(Stage::Asking) => deadline = start + LATE_TIME_MAX,
            Ok(Stage::Done(answer)) => break answer,
            Err(_) if kind == Kind::Other => break Err(anyhow!("no whole event came in time")),
            Err(_) => {
                let doctor = cx.command("doctor");
                break Err(anyhow!(
                    "the ledger did not answer in time, so this agent has not been told of the others; if that goes on, run `{doctor}`"
                ));
            }
        }
    };
    let answer =
        answer.or_else(|why| fallback.and_then(|it| it()).ok_or(why)).unwrap_or_else(|why| {
            let why = format!("Creatura: {why:#}");
            note(&why);
            let is_heard = matches!(kind, Kind::Start | Kind::Prompt) || tool == AgentTool::Generic;
            Answer { person: is_heard.then(|| clean(&why)), ..Answer::default() }
        });
    answer.for_tool(tool, kind, &name).iter().for_each(|value| cx.out.json_line(value));
    Outcome::Done
}

impl Hook {
    fn work(self, cx: &Context, stages: &Sender<Stage>) -> Result<Answer> {
        let mut bytes = self.event.clone().unwrap_or_default().into_bytes();
        if self.event.is_none() {
            std::io::stdin().take(EVENT_BYTES_MAX + 1).read_to_end(&mut bytes)?;
            let fits = bytes.len() as u64 <= EVENT_BYTES_MAX;
            ensure!(fits, "the event is over 64 MiB, and is left out");
        }
        let event = Event::read(self.tool, as_text(&mut bytes))?;
        drop(bytes);
        _ = stages.send(Stage::Read(event.kind, event.name.clone()));
        // Nothing is left in a home that has no fleet.
        let me = cx.home.identity()?;
        let Some(who) = Sessions(cx.home.clone()).register(self.arrival(&event)?)? else {
            return Ok(Answer::default());
        };
        let (call, scope) =
            (&event.call, Scope::at(event.folder.clone(), false).noting(&cx.client));
        let mut session = Session::new(
            cx.client.clone(),
            Sessions(cx.home.clone()),
            who,
            scope,
            self.options.idle,
        );
        let shared = Some(event.text.trim()).filter(|it| self.options.share_text && !it.is_empty());
        let shared = shared.map(|shared| clip(shared, SHARED_CHARS_MAX));
        // Hermes reads an answer only before a request to its model, and before a tool's call.
        let is_heard = self.tool != AgentTool::Hermes;
        let placed = |fallback| _ = stages.send(Stage::Placed(fallback));
        Ok(match event.kind {
            Kind::Edit => {
                let (files, refuses) = (
                    session.locate(&call.files)?,
                    self.options.on_conflict == Some(OnConflict::Refuse),
                );
                let last_known =
                    session.last_known(me.cell(&session.who.cell).id(), &files, call, refuses);
                placed(Some(Box::new(move || brief::stop(&last_known(), refuses))));
                brief::stop(&session.edit(&files, call, refuses)?, refuses).unwrap_or_default()
            }
            Kind::Done => brief::afterwards(cx, &session.done(call, is_heard)?),
            Kind::Turn | Kind::End if session.who.subagent.is_some() => {
                session.dismiss().map(|()| Answer::default())?
            }
            _ if session.who.subagent.is_some() => Answer::default(),
            Kind::Start => {
                session.place().map(|()| placed(None))?;
                brief::start(cx, &session.start(event.is_mid_turn)?)
            }
            Kind::Prompt => {
                session.place().map(|()| placed(None))?;
                let on_claim = || _ = stages.send(Stage::Asking);
                brief::news(cx, &session.prompt(&event.text, shared, !is_heard, on_claim)?)
            }
            Kind::Turn => {
                session.place().map(|()| placed(None))?;
                let on_git = || _ = stages.send(Stage::Asking);
                brief::afterwards(
                    cx,
                    &session.turn(event.turn.as_deref(), shared, event.may_go_on, on_git)?,
                )
            }
            Kind::End => {
                placed(None);
                // `cell run` ends its own claim, by how its command ends.
                let running = std::env::var("CREATURA_KEY").ok().and_then(|it| it.parse().ok());
                session.end(running).map(|()| Answer::default())?
            }
            Kind::Other => Answer::default(),
        })
    }

    fn arrival(&self, event: &Event) -> Result<Arrival> {
        let cell = self.cell.clone().map_or_else(|| self.tool.name().parse(), Ok)?;
        let mut arrival =
            Arrival::new(self.tool.name(), &event.session, cell, event.folder.clone());
        (arrival.parent, arrival.kinship) = (event.parent.clone(), event.kinship);
        arrival.attendee.has_ended = event.kind == Kind::End;
        arrival.session.clone_from(&self.session);
        arrival.attendee.process = match self.tool {
            AgentTool::Generic => event.pid.and_then(machine::process),
            // Codex does not wait for `notify`. If it has gone, its session ends with this process.
            _ if self.event.is_some() => {
                calling_agent("codex").or_else(|| machine::process(std::process::id()))
            }
            _ => calling_agent(""),
        };
        // Nothing says from which of its terminals a new thread comes.
        if arrival.kinship == Kinship::Only && self.tool == AgentTool::Codex && is_shared_daemon() {
            arrival.kinship = Kinship::None;
        }
        Ok(arrival)
    }
}

impl Answer {
    /// To let a call through it says nothing, since "allow" would skip the person's own prompt.
    fn for_tool(self, tool: AgentTool, kind: Kind, name: &str) -> Option<Value> {
        let Self { model, person, refusal } = self;
        let answer = quote::without_nulls(match tool {
            AgentTool::Generic => {
                return Some(json!({ "model": model, "person": person, "refusal": refusal }));
            }
            AgentTool::Hermes => {
                // It has no way to the person but through the model.
                let person = person.map(|it| format!("Tell the user: {}", quote::line(&json!(it))));
                let context = Vec::from_iter(model.into_iter().chain(person)).join("\n");
                let context = (!context.is_empty()).then_some(context);
                let decision = refusal.is_some().then_some("block");
                json!({ "decision": decision, "reason": refusal, "context": context })
            }
            AgentTool::ClaudeCode | AgentTool::Codex if kind == Kind::Turn => {
                json!({ "decision": model.is_some().then_some("block"), "reason": model, "systemMessage": person })
            }
            AgentTool::ClaudeCode | AgentTool::Codex => {
                let context =
                    model.map(|model| json!({ "hookEventName": name, "additionalContext": model }));
                let denial = refusal.map(|why| {
                    json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why })
                });
                json!({ "systemMessage": person, "hookSpecificOutput": denial.or(context) })
            }
        });
        (answer != json!({})).then_some(answer)
    }
}

/// Each byte that is not UTF-8 becomes a `?`, so that no copy is needed.
fn as_text(bytes: &mut [u8]) -> &str {
    let mut sound = 0;
    while let Err(flaw) = str::from_utf8(&bytes[sound..]) {
        sound += flaw.valid_up_to();
        bytes[sound] = b'?';
    }
    str::from_utf8(bytes).unwrap_or_default()
}

/// The session of the agent that runs this command in its shell, if one does.
pub fn attendee(home: &Home) -> Option<Attendee> {
    let id = |(tool, variable): &(AgentTool, &str)| Some((*tool, std::env::var(variable).ok()?));
    Sessions(home.clone()).speaker(&Vec::from_iter(SESSION_VARIABLES.iter().filter_map(id)))
}
