//! A crew, as real processes.

mod afar;
mod files;
mod jobs;
mod lives;
mod memory;
mod minds;
mod model;
mod services;

use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use self::model::Model;
use crate::harness::*;

/// A vessel with a crew, which is stopped when this is dropped.
struct Crew(Vessel);

impl Crew {
    fn up(flags: &str) -> Self {
        Self::on(Vessel::empty("one"), flags)
    }

    fn on(vessel: Vessel, flags: &str) -> Self {
        let crew = Self(vessel);
        crew.json(&format!("crew up --detach {flags}"));
        crew
    }

    /// With one mind, `scripted`, at $1 and $2 for a million tokens.
    fn with_model() -> (Self, Model) {
        let model = Model::start();
        let crew = Self::up(&format!("--weather {}/forecast?latitude=1&longitude=2", model.url));
        crew.give(&model);
        (crew, model)
    }

    /// The same with only these seats.
    fn of(templates: &[&str]) -> (Self, Model) {
        let (crew, model) = (Self::on(with_files(templates), "--manifest mine"), Model::start());
        crew.give(&model);
        (crew, model)
    }

    fn give(&self, model: &Model) {
        self.json(&format!(
            "crew minds add scripted --endpoint {} --price-in 1 --price-out 2",
            model.url
        ));
        self.json("crew minds assign * scripted");
    }

    fn seat(&self, name: &str) -> Value {
        self.json(&format!("crew card {name}"))
    }

    fn pid_of(&self, name: &str) -> u32 {
        self.seat(name)["pid"].as_u64().unwrap() as u32
    }

    #[track_caller]
    fn await_seat(&self, name: &str, state: &str, life: u64) {
        until(&format!("{name} is {state} in life {life}"), || {
            let seat = self.seat(name);
            seat["state"] == state && seat["life"] == life
        });
    }

    #[track_caller]
    fn ask(&self, seat: &str, text: &str) -> String {
        reply(Ran::of(&mut asking(self, seat, text), ""))
    }

    /// Has the scripted model make this call, and gives what it was told of it.
    #[track_caller]
    fn call(&self, seat: &str, tool: &str, arguments: Value) -> String {
        self.ask(seat, &calling(tool, arguments))
    }

    /// The same for a tool that waits for the person, who then says `yes` or no.
    #[track_caller]
    fn call_and_say(&self, yes: bool, seat: &str, tool: &str, arguments: Value) -> String {
        let asked = Started::of(&mut asking(self, seat, &calling(tool, arguments)));
        self.say(yes, tool);
        reply(asked.ended())
    }

    #[track_caller]
    fn say(&self, yes: bool, about: &str) {
        let id = waiting(self, about)["id"].take();
        self.json(&format!(
            "crew approve {} {}",
            id.as_str().unwrap(),
            if yes { "" } else { "--no" }
        ));
    }

    fn payloads(&self, kind: &str) -> Vec<Value> {
        self.entries("")
            .into_iter()
            .filter(|it| it["kind"] == kind)
            .map(|it| it["payload"].clone())
            .collect()
    }
}

impl Deref for Crew {
    type Target = Vessel;

    fn deref(&self) -> &Vessel {
        &self.0
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.run("crew down");
    }
}

/// What waits for this vessel's yes, once something with these words does.
#[track_caller]
fn waiting(vessel: &Vessel, about: &str) -> Value {
    let mut found = None;
    until(&format!("{about} waits for a yes"), || {
        let all = vessel.json("crew approve");
        found = items(&all["pending"])
            .iter()
            .find(|it| it["what"].as_str().unwrap().contains(about))
            .cloned();
        found.is_some()
    });
    found.unwrap()
}

fn asking(vessel: &Vessel, seat: &str, text: &str) -> Command {
    let mut command = vessel.command(&format!("--json crew ask {seat}"));
    command.arg(text);
    command
}

fn calling(tool: &str, arguments: Value) -> String {
    format!("call {}", json!([tool, arguments]))
}

#[track_caller]
fn reply(ran: Ran) -> String {
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.json()["reply"].as_str().unwrap().to_owned()
}

#[track_caller]
fn has(text: impl AsRef<str>, words: &str) {
    assert!(text.as_ref().contains(words), "expected `{words}` in: {}", text.as_ref());
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Changes a JSON file beside the home.
fn edit(vessel: &Vessel, name: &str, change: impl FnOnce(&mut Value)) {
    let mut value = serde_json::from_str(&vessel.read(name)).unwrap();
    change(&mut value);
    std::fs::write(vessel.file(name), value.to_string()).unwrap();
}

/// A vessel with the default crew's files in `mine`, cut down to these templates.
fn with_files(templates: &[&str]) -> Vessel {
    let vessel = Vessel::empty("one");
    vessel.run("crew init mine").ok();
    let seats = templates.iter().map(|it| json!({ "template": format!("templates/{it}.v0.json") }));
    edit(&vessel, "mine/crew.v0.json", |it| it["seats"] = seats.collect());
    vessel
}
