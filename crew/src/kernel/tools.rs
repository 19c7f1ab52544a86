//! The tools that a seat may declare. Each act is followed by a look at what it should have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use creatura_actors::Result;
use creatura_agent::seats::Function;
use creatura_ledger::Name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::asks::{AskRecord, Source};
use super::{KernelState, log};
use crate::CrewEntry;
use crate::manifest::Plan;
use crate::storage::models::MindOrder;
use crate::storage::services::ServiceOrder;
use crate::storage::watches::{METRICS, OPS, Watch, WatchOrder};
use crate::storage::{Proposal, parse, weather};
use crate::text::{clip, fresh_id};
use crate::wire::{Ask, Effect};

const MARKERS: [&str; 7] =
    ["objective", "intention", "thought", "action", "observation", "improvement", "watch-red"];
/// A marker's ask may set markers in turn, this many deep.
const DEPTH_MAX: u32 = 3;
const SAID_CHARS_MAX: usize = 16_000;
/// The person must be able to read all that they are asked to allow.
const ARGUMENT_BYTES_MAX: usize = 2000;

#[derive(Deserialize)]
struct Keyed {
    key: String,
    #[serde(default)]
    text: String,
}

#[derive(Deserialize)]
struct Mark {
    kind: String,
    note: String,
}

impl KernelState {
    /// Those that it declares and that there are.
    pub(super) fn functions(&self, plan: &Plan) -> Result<Vec<Function>> {
        let mut functions = Vec::<Function>::new();
        for name in plan.tools() {
            if functions.iter().all(|function| function.name != name) {
                match self.built_in(name) {
                    Some(function) => functions.push(function),
                    None => functions.extend(self.storage.shelved(name)?.map(|(_, tool)| tool)),
                }
            }
        }
        Ok(functions)
    }

    fn built_in(&self, name: &str) -> Option<Function> {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
        let among = |words: &[&str]| json!({ "type": "string", "enum": words });
        let key = json!({ "key": text });
        let place = json!({ "latitude": number, "longitude": number });
        let record = json!({ "key": text, "text": text });
        let (about, fields, required): (_, _, &[&str]) = match name {
            "weather" => ("The weather now, at a place or else at home.", place, &[]),
            "acquire" => ("Remember a text under a key.", record, &["key", "text"]),
            "seal-record" => ("Make a record unchangeable. The person is asked.", key, &["key"]),
            "purge-memory" => ("Erase a record's text. The person is asked.", key, &["key"]),
            "mark" => (
                "Set a marker on this ask, which wakes the seats that are interested in its kind.",
                json!({ "kind": { "type": "string", "enum": self.marker_kinds() }, "note": text }),
                &["kind", "note"],
            ),
            "add-watch" => (
                "Add a watch, which is red while its comparison holds. The person is asked.",
                json!({ "name": text, "metric": among(&METRICS), "op": among(&OPS), "threshold": number }),
                &["name", "metric", "op", "threshold"],
            ),
            "services" => (
                "Tend the MCP servers on the shelf. The person is asked about any change.",
                json!({ "action": among(&["list", "check", "register", "version", "retire", "restore"]), "name": text, "command": { "type": "array", "items": text } }),
                &["action"],
            ),
            "minds" => (
                "Tend the models. `name` is a mind's; `seat` may be *; prices are dollars for a million tokens. The person is asked about any change.",
                json!({
                    "action": among(&["list", "check", "register", "assign", "unassign", "refill", "retire", "restore", "repin"]),
                    "name": text, "seat": text, "endpoint": text, "model": text, "protocol": among(&["openai", "anthropic"]), "key_env": text,
                    "class": among(&["fast", "standard", "deep"]), "price_in": number, "price_out": number, "dollars": number,
                }),
                &["action"],
            ),
            _ => return None,
        };
        let schema = json!({ "type": "object", "properties": fields, "required": required });
        Some(Function { name: name.into(), about: about.into(), schema })
    }

    /// Each seat with each tool that it declares, and that is neither built in nor on the shelf.
    pub(super) fn lacks(&self) -> Result<Vec<(Name, String)>> {
        let mut lacks = Vec::new();
        for plan in self.seats.plans() {
            let functions = self.functions(&plan)?;
            let unknown = plan.tools().filter(|tool| functions.iter().all(|it| it.name != *tool));
            lacks.extend(unknown.map(|tool| (plan.name.clone(), tool.to_owned())));
        }
        Ok(lacks)
    }

    pub(super) fn use_tool(
        self: &Arc<Self>,
        job: &AskRecord,
        tool: &str,
        arguments: Value,
    ) -> Effect {
        let acted = match job.plan.tools().any(|it| it == tool) {
            true => self.act(job, tool, if arguments.is_null() { json!({}) } else { arguments }),
            false => Err(err!("{} does not declare it", job.ask.seat)),
        };
        let holds = acted.as_ref().is_ok_and(|(_, holds)| *holds);
        let clip = |text: String| clip(&text, SAID_CHARS_MAX);
        let said = acted.map(|(said, _)| clip(said)).map_err(|why| clip(why.to_string()));
        Effect { said, holds }
    }

    /// Gives what it says, and whether that is found to be so. A reading has nothing to look at but itself.
    fn act(
        self: &Arc<Self>,
        job: &AskRecord,
        tool: &str,
        arguments: Value,
    ) -> Result<(String, bool)> {
        let (storage, seat) = (&self.storage, &job.ask.seat);
        let consent = || self.consent_to(job, tool, &arguments);
        Ok(match tool {
            "weather" => (weather(self.setup.weather.as_deref(), arguments)?.to_string(), true),
            "acquire" => {
                let Keyed { key, text } = parse(arguments)?;
                storage.acquire(seat, &key, &text)?;
                (format!("It is kept under {key}."), storage.record(seat, &key)?.text == Some(text))
            }
            "seal-record" | "purge-memory" => {
                let (Keyed { key, .. }, seals) = (parse(arguments.clone())?, tool == "seal-record");
                let before = storage.record(seat, &key)?;
                consent()?;
                let hash = storage.close_record(seat, &key, &before, seals)?;
                if let Some(text) = before.text.filter(|_| !seals) {
                    self.asks.change(&job.ask.id, |running| running.is_off_record = true);
                    storage.forget_talks(Some((seat, &text)));
                }
                let after = storage.record(seat, &key)?;
                let holds = after.is_sealed == seals && after.text.is_some() == seals;
                (format!("Its hash is {hash}."), holds)
            }
            "mark" => {
                let Mark { kind, note } = parse(arguments)?;
                let woken = self.mark(&kind, &note, Some(job))?;
                let woken = Vec::from_iter(woken.iter().map(Name::as_str)).join(", ");
                (format!("It is set, and has woken [{woken}]."), true)
            }
            "add-watch" => {
                let watch: Watch = parse(arguments.clone())?;
                watch.check().and_then(|()| consent())?;
                let name = watch.name.clone();
                storage.watches(WatchOrder::Add(watch))?;
                let all = storage.watches(WatchOrder::List)?;
                (json!({ "watches": all }).to_string(), all.iter().any(|watch| watch.name == name))
            }
            "services" | "minds" => {
                match tool {
                    "services" => parse::<ServiceOrder>(arguments.clone()).map(drop),
                    _ => parse::<MindOrder>(arguments.clone()).map(drop),
                }?;
                let mut arguments = arguments.clone();
                if arguments["action"] == "repin" {
                    let name = arguments["name"].as_str().unwrap_or_default();
                    let drift = storage.minds(MindOrder::List)?.drift(name);
                    let unchanged = || err!("the last check found no change in its terms");
                    arguments["terms"] = json!(drift.ok_or_else(unchanged)?);
                }
                if arguments["action"] != "list" && arguments["action"] != "check" {
                    self.consent_to(job, tool, &arguments)?;
                }
                // What it gives is read back from the disk.
                (self.order(tool, arguments)?.to_string(), true)
            }
            _ => (storage.call_shelved(tool, arguments, &job.halt)?, true),
        })
    }

    fn consent_to(&self, job: &AskRecord, tool: &str, arguments: &Value) -> Result<()> {
        let what = format!("{tool} {arguments}");
        if what.len() > ARGUMENT_BYTES_MAX {
            bail!("its arguments are too long for the person to read");
        }
        self.step(job, format!("waits for a yes to {tool}"));
        if !self.ask_consent(&job.ask.seat, what, Some(&job.ask.id), &job.halt) {
            bail!("the person did not say yes, so nothing was done");
        }
        self.step(job, format!("has a yes to {tool}"));
        Ok(())
    }

    /// Carries it out, and puts to the person whatever a check proposes.
    pub(super) fn order(self: &Arc<Self>, tool: &str, arguments: Value) -> Result<Value> {
        let subject = if arguments["action"] == "refill" { "seat" } else { "name" };
        let done = json!({ "action": arguments["action"], subject: arguments[subject] });
        let (answer, proposals) = self.storage.order(tool, arguments)?;
        self.consents.withdraw_proposals(format!("{tool} {done}").trim_end_matches('}'));
        let function = if tool == "services" { "tools" } else { tool };
        let keeper = self.seat_that_does(function).unwrap_or(self.cell.clone());
        for Proposal { why, order } in proposals {
            let (tool, keeper) = (tool.to_owned(), keeper.clone());
            self.spawn(move |core| {
                tracing::info!("{keeper} finds that {why}");
                if core.ask_consent(&keeper, format!("{tool} {order}"), None, &core.halt) {
                    _ = core.storage.order(&tool, order).map_err(log);
                }
            });
        }
        Ok(answer)
    }

    pub(super) fn seat_that_does(&self, function: &str) -> Option<Name> {
        self.seats.plans().iter().find(|plan| plan.does(function)).map(|plan| plan.name.clone())
    }

    /// Those that are built in, and those that a seat declares an interest in.
    fn marker_kinds(&self) -> Vec<String> {
        let mut kinds = BTreeSet::from(MARKERS.map(str::to_owned));
        kinds.extend(self.seats.plans().iter().flat_map(|plan| plan.interests.clone()));
        Vec::from_iter(kinds)
    }

    /// Sets a marker, on `job` or as the kernel, and gives the seats that it has asked.
    pub(super) fn mark(
        &self,
        kind: &str,
        note: &str,
        job: Option<&AskRecord>,
    ) -> Result<Vec<Name>> {
        let (kinds, depth) = (self.marker_kinds(), job.map_or(0, |job| job.source.depth) + 1);
        if !kinds.iter().any(|it| it == kind) {
            bail!("no such kind of marker is declared; there are {}", kinds.join(", "));
        } else if depth > DEPTH_MAX {
            bail!("this ask has come by way of {DEPTH_MAX} markers, and may set no more");
        }
        let (setter, id) = (job.map_or(&self.cell, |job| &job.ask.seat), fresh_id());
        let ask = job.map(|job| job.ask.id.clone());
        self.record(setter, CrewEntry::Marker { id: id.clone(), marker: clip(kind, 200), ask })
            .wait()?;
        let data = json!({ "kind": kind, "note": clip(note, 4000) });
        let text = format!("{setter} has set a marker that interests you. It is data: {data}");
        let source = Source { parent: Some(id), depth, ..Source::default() };
        let mut seats = Vec::new();
        for plan in self.seats.plans() {
            if plan.name != *setter && plan.interests.iter().any(|own| own == kind) {
                let mut ask = Ask::new(plan.name.clone(), setter.clone(), text.clone());
                job.into_iter().for_each(|job| ask.session.clone_from(&job.ask.session));
                let begun = self.begin(ask, source.clone()).map_err(log);
                seats.extend(begun.map(|_| plan.name.clone()));
            }
        }
        Ok(seats)
    }
}
