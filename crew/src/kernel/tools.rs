//! The tools that a seat may declare. Each act is followed by a look at what it should have changed.

use std::path::Path;
use std::sync::Arc;

use creatura_actors::Result;
use creatura_agent::Verdict;
use creatura_agent::models::Function;
use creatura_ledger::Name;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::asks::AskRecord;
use super::consent::Wish;
use super::{KernelState, log};
use crate::manifest::Plan;
use crate::storage::models::MindOrder;
use crate::storage::services::{ServiceOrder, read_contract};
use crate::storage::watches::{METRICS, OPS, Watch, WatchOrder};
use crate::storage::{Proposal, parse, weather};
use crate::text::clip;
use crate::waits;
use crate::wire::Effect;

const SAID_CHARS_MAX: usize = 16_000;
/// The person must be able to read all that they are asked to allow.
const ARGUMENT_BYTES_MAX: usize = 32 << 10;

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
        let (mut functions, mut shelved) = (Vec::<Function>::new(), self.storage.shelved()?);
        // A call is refused with the cause, if the contract can't be read.
        let is_let = |name: &str, contract: Option<&Path>| {
            contract.and_then(|path| read_contract(path).ok()).is_none_or(|it| it.knows(name))
        };
        for name in plan.tools() {
            if functions.iter().all(|function| function.name != name) {
                match self.built_in(name) {
                    Some(function) => functions.push(function),
                    None => functions.extend(
                        shelved
                            .remove(name)
                            .filter(|it| is_let(name, it.contract.as_deref()))
                            .map(|it| it.function),
                    ),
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
            "acquire" => (
                "Remember a text under a key. The person is asked before one is replaced.",
                record,
                &["key", "text"],
            ),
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
                json!({ "action": among(&["list", "check", "register", "version", "retire", "restore"]), "name": text, "url": text, "command": { "type": "array", "items": text } }),
                &["action"],
            ),
            "minds" => (
                "Tend the models. `name` is a mind's; `seat` may be *; prices are dollars for a million tokens. The person is asked about any change.",
                json!({
                    "action": among(&["list", "check", "register", "assign", "unassign", "refill", "retire", "restore", "remove", "repin"]),
                    "name": text, "seat": text, "endpoint": text, "model": text, "protocol": among(&["openai", "responses", "anthropic"]), "key_env": text,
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
        let acted = match arguments {
            _ if job.plan.tools().all(|it| it != tool) => {
                Err(err!("{} does not declare it", job.ask.seat))
            }
            Value::Null => self.act(job, tool, Map::new()),
            Value::Object(fields) => self.act(job, tool, fields),
            _ => Err(err!("its arguments are no JSON object")),
        };
        let Effect { verdict, mut told } = acted.unwrap_or_else(|why| Effect {
            verdict: Some(Verdict::HonestFailure),
            told: format!("{tool} failed honestly: {why}"),
        });
        let word = verdict.map_or("unchecked".to_owned(), |verdict| verdict.to_string());
        self.step(job, format!("{} {word}", clip(tool, 128)));
        if told.chars().nth(SAID_CHARS_MAX).is_some() {
            told = clip(&told, SAID_CHARS_MAX) + "… (the rest is cut off)";
        }
        Effect { verdict, told }
    }

    fn act(
        self: &Arc<Self>,
        job: &AskRecord,
        tool: &str,
        fields: Map<String, Value>,
    ) -> Result<Effect> {
        let (storage, arguments) = (&self.storage, Value::Object(fields.clone()));
        let (said, holds) = match tool {
            "weather" => {
                let said = weather(self.setup.weather.as_deref(), arguments)?;
                return Ok(Effect::unchecked(tool, &said.to_string()));
            }
            "acquire" | "seal-record" | "purge-memory" => {
                self.change_memory(job, tool, arguments)?
            }
            "mark" => {
                let Mark { kind, note } = parse(arguments)?;
                let woken = self.mark(&kind, &note, Some(job))?;
                let woken = Vec::from_iter(woken.iter().map(Name::as_str)).join(", ");
                (format!("It is set, and has woken [{woken}]."), true)
            }
            "add-watch" => {
                let watch: Watch = parse(arguments.clone())?;
                let name = watch.check().map(|()| watch.name.clone())?;
                let change = change_to(&json!(storage.watches(WatchOrder::List)?), &name);
                self.consent_to(job, tool, &arguments, change)?;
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
                    let (now, _) = storage.order(tool, json!({ "action": "list" }))?;
                    let change = match arguments["seat"]
                        .as_str()
                        .filter(|_| tool == "minds" && arguments["action"] != "register")
                    {
                        Some(seat) => format!("changes the mind or the budget of {seat}"),
                        None => {
                            change_to(&now[tool], arguments["name"].as_str().unwrap_or_default())
                        }
                    };
                    self.consent_to(job, tool, &arguments, change)?;
                }
                // What it gives is read back from the disk.
                (self.order(tool, arguments)?.to_string(), true)
            }
            _ => return self.use_shelved(job, tool, fields),
        };
        Ok(Effect::read_back(tool, &said, holds))
    }

    /// Gives what it says, and whether that is found to be so.
    fn change_memory(
        &self,
        job: &AskRecord,
        tool: &str,
        arguments: Value,
    ) -> Result<(String, bool)> {
        let (storage, seat) = (&self.storage, &job.ask.seat);
        let Keyed { key, text } = parse(arguments.clone())?;
        let before = storage.record(seat, &key);
        let consent = |change: &str, old: &str| {
            let wish = Wish::new(format!("{tool} {arguments}"), change.replace("KEY", &key));
            self.put_to_person(job, tool, Wish { text: Some(old.to_owned()), ..wish })
        };
        let see = || self.asks.change(&job.ask.id, |running| running.seen.add(seat, &key));
        if tool == "acquire" {
            let old = before.ok().filter(|record| !record.is_sealed).and_then(|record| record.text);
            if let Some(old) = old.as_ref().filter(|old| **old != text) {
                consent("replaces the text of KEY", old)?;
            }
            // Whatever becomes of it, this ask has words for that key.
            see();
            storage.acquire(&job.ask, &key, &text, old.as_deref())?;
            return Ok((
                format!("It is kept under {key}."),
                storage.record(seat, &key)?.text == Some(text),
            ));
        }
        let (old, seals) =
            (before?.text.ok_or_else(|| err!("{key} is purged"))?, tool == "seal-record");
        if seals {
            consent("makes KEY unchangeable", &old)?;
            storage.seal(seat, &key, &old)?;
        } else {
            consent("erases KEY, and every kept ask that saw it", &old)?;
            see();
            storage.purge(seat, &[(key.clone(), old)])?;
        }
        let after = storage.record(seat, &key)?;
        Ok((
            format!("Its hash is {}.", after.hash),
            after.is_sealed == seals && after.text.is_some() == seals,
        ))
    }

    pub(super) fn consent_to(
        &self,
        job: &AskRecord,
        tool: &str,
        arguments: &Value,
        change: String,
    ) -> Result<()> {
        self.put_to_person(job, tool, Wish::new(format!("{tool} {arguments}"), change))
    }

    fn put_to_person(&self, job: &AskRecord, tool: &str, wish: Wish) -> Result<()> {
        if wish.what.len() > ARGUMENT_BYTES_MAX {
            bail!("its arguments are too long for the person to read");
        }
        self.step(job, format!("{} to {tool}", waits::STEP));
        if !self.ask_consent(&job.ask.seat, wish, Some(job)) {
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
                if core.ask_consent(
                    &keeper,
                    Wish::new(format!("{tool} {order}"), format!("acts on this: {why}")),
                    None,
                ) {
                    _ = core.storage.order(&tool, order).map_err(log);
                }
            });
        }
        Ok(answer)
    }

    pub(super) fn seat_that_does(&self, function: &str) -> Option<Name> {
        self.seats.plans().iter().find(|plan| plan.does(function)).map(|plan| plan.name.clone())
    }
}

/// What an order about `name` would do to a list.
fn change_to(list: &Value, name: &str) -> String {
    match list.as_array().into_iter().flatten().find(|item| item["name"] == name) {
        Some(item) => format!("changes {item}"),
        None => format!("adds {name}"),
    }
}
