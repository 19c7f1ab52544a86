//! `crew minds`, `services`, `schedules` and `watches`. Each order is answered with the whole list.

use std::time::Duration;

use anyhow::Result;
use creatura_crew::CrewClient;
use creatura_front::output::table;
use creatura_front::{Context, Outcome, words};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) fn order(
    cx: &mut Context,
    client: &CrewClient,
    tool: &str,
    order: impl Serialize,
    show: fn(&Value) -> Vec<String>,
) -> Result<Outcome> {
    let answer = client.order(tool, json!(order))?;
    let proposals =
        each(&answer["proposals"]).map(|it| format!("The check finds that {}.", text(&it["why"])));
    let mut lines = Vec::from_iter(show(&answer).into_iter().chain(proposals));
    if each(&answer[tool]).next().is_none() {
        lines = vec![format!(
            "There are no {tool}. `{}` says how to add one.",
            cx.command(&format!("crew {tool} add --help"))
        )];
    } else if each(&answer["proposals"]).next().is_some() && client.is_up() {
        lines.push(format!("`{}` lists what is proposed.", cx.command("crew approve")));
    }
    cx.out.result(&answer, || lines);
    Ok(Outcome::Done)
}

pub(super) fn minds(all: &Value) -> Vec<String> {
    let pairs = |name: &str| all[name].as_object().into_iter().flatten();
    let mind = |value: &Value| {
        let seats = pairs("assignments")
            .filter(|(_, mind)| **mind == value["name"])
            .map(|(seat, _)| seat.as_str());
        let price = format!(
            "${} / ${}",
            value["price_in"].as_f64().unwrap_or_default(),
            value["price_out"].as_f64().unwrap_or_default()
        );
        [
            text(&value["name"]),
            text(&value["endpoint"]),
            text(&value["class"]),
            price,
            Vec::from_iter(seats).join(" "),
            state(value),
        ]
    };
    let mut lines = table(
        ["MIND", "ENDPOINT", "CLASS", "PER MILLION IN / OUT", "ASSIGNED", "STATE"],
        each(&all["minds"]).map(mind),
    );
    let dollars = |value: &Value| format!("${:.4}", value.as_f64().unwrap_or_default().max(0.0));
    let purse = |it: &Value| [text(&it["seat"]), dollars(&it["spent"]), dollars(&it["left"])];
    if each(&all["purses"]).next().is_some() {
        lines.push(String::new());
        lines.extend(table(["SEAT", "SPENT TODAY", "LEFT"], each(&all["purses"]).map(purse)));
    }
    lines.extend(
        pairs("budgets").map(|(seat, value)| format!("{seat} may spend {} a day.", dollars(value))),
    );
    let is_free =
        |it: &&Value| it["retired"] == false && it["price_in"] == 0.0 && it["price_out"] == 0.0;
    lines.extend(each(&all["minds"]).filter(is_free).map(|value| {
        format!("{} has no price, so no budget limits it. If it costs money, add it with --price-in and --price-out.", text(&value["name"]))
    }));
    lines
}

pub(super) fn services(all: &Value) -> Vec<String> {
    let row = |value: &Value| {
        [
            text(&value["name"]),
            text(&value["version"]),
            text(&value["tools"]),
            text(&value["command"]),
            state(value),
        ]
    };
    let mut lines =
        table(["SERVICE", "VERSION", "TOOLS", "COMMAND", "STATE"], each(&all["services"]).map(row));
    let clashes =
        each(&all["services"]).filter(|it| it["retired"] == false && it["shadowed"] != json!([]));
    lines.extend(clashes.map(|value| {
        format!(
            "{} also offers {}, but a name stays with whoever had it first.",
            text(&value["name"]),
            text(&value["shadowed"])
        )
    }));
    lines
}

pub(super) fn schedules(all: &Value) -> Vec<String> {
    let row = |value: &Value| {
        let every = words::span(Duration::from_secs(value["every_s"].as_u64().unwrap_or_default()));
        let next = if value["active"] == true { text(&value["next"]) } else { "stopped".into() };
        [
            text(&value["id"]),
            text(&value["seat"]),
            text(&value["kind"]),
            every,
            next,
            text(&value["text"]),
        ]
    };
    let mut lines =
        table(["ID", "SEAT", "KIND", "EVERY", "NEXT", "TEXT"], each(&all["schedules"]).map(row));
    for value in each(&all["schedules"]).filter(|value| value["reply"].is_string()) {
        lines.extend([
            String::new(),
            format!("{} last answered {}:", text(&value["seat"]), text(&value["id"])),
        ]);
        lines.extend(text(&value["reply"]).lines().map(|line| format!("  {line}")));
    }
    lines
}

pub(super) fn watches(all: &Value) -> Vec<String> {
    let row = |value: &Value| {
        let rule = format!(
            "{} {} {}",
            text(&value["metric"]),
            text(&value["op"]),
            value["threshold"].as_f64().unwrap_or_default()
        );
        [text(&value["name"]), rule, if value["red"] == true { "red" } else { "green" }.into()]
    };
    table(["WATCH", "RED WHILE", "STATE"], each(&all["watches"]).map(row))
}

fn state(it: &Value) -> String {
    let now = creatura_actors::machine::now().to_string();
    match it["retired"] == true {
        true => "retired".into(),
        false if it["expires"].as_str().is_some_and(|day| *day <= *now) => "expired".into(),
        false => it["problem"].as_str().unwrap_or("in service").into(),
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(all) => Vec::from_iter(all.iter().map(text)).join(" "),
        other => other.to_string(),
    }
}
