//! `crew minds`, `services`, `schedules` and `watches`. Each order is answered with the whole list.

use std::time::Duration;

use anyhow::Result;
use creatura_actors::crew::Client;
use serde::Serialize;
use serde_json::{Value, json};

use crate::output::table;
use crate::{Context, Outcome, words};

pub(super) fn order(
    cx: &mut Context,
    client: &Client,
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
    let mind = |it: &Value| {
        let seats = pairs("assignments")
            .filter(|(_, mind)| **mind == it["name"])
            .map(|(seat, _)| seat.as_str());
        let price = format!(
            "${} / ${}",
            it["price_in"].as_f64().unwrap_or_default(),
            it["price_out"].as_f64().unwrap_or_default()
        );
        [
            text(&it["name"]),
            text(&it["endpoint"]),
            text(&it["class"]),
            price,
            Vec::from_iter(seats).join(" "),
            state(it),
        ]
    };
    let mut lines = table(
        ["MIND", "ENDPOINT", "CLASS", "PER MILLION IN / OUT", "ASSIGNED", "STATE"],
        each(&all["minds"]).map(mind),
    );
    let dollars = |it: &Value| format!("${:.4}", it.as_f64().unwrap_or_default().max(0.0));
    let purse = |it: &Value| [text(&it["seat"]), dollars(&it["spent"]), dollars(&it["left"])];
    if each(&all["purses"]).next().is_some() {
        lines.push(String::new());
        lines.extend(table(["SEAT", "SPENT TODAY", "LEFT"], each(&all["purses"]).map(purse)));
    }
    lines.extend(
        pairs("budgets").map(|(seat, it)| format!("{seat} may spend {} a day.", dollars(it))),
    );
    let is_free =
        |it: &&Value| it["retired"] == false && it["price_in"] == 0.0 && it["price_out"] == 0.0;
    lines.extend(each(&all["minds"]).filter(is_free).map(|it| {
        format!("{} has no price, so no budget limits it. If it costs money, add it with --price-in and --price-out.", text(&it["name"]))
    }));
    lines
}

pub(super) fn services(all: &Value) -> Vec<String> {
    let row = |it: &Value| {
        [
            text(&it["name"]),
            text(&it["version"]),
            text(&it["tools"]),
            text(&it["command"]),
            state(it),
        ]
    };
    let mut lines =
        table(["SERVICE", "VERSION", "TOOLS", "COMMAND", "STATE"], each(&all["services"]).map(row));
    let clashes =
        each(&all["services"]).filter(|it| it["retired"] == false && it["shadowed"] != json!([]));
    lines.extend(clashes.map(|it| {
        format!(
            "{} also offers {}, but a name stays with whoever had it first.",
            text(&it["name"]),
            text(&it["shadowed"])
        )
    }));
    lines
}

pub(super) fn schedules(all: &Value) -> Vec<String> {
    let row = |it: &Value| {
        let every = words::span(Duration::from_secs(it["every_s"].as_u64().unwrap_or_default()));
        let next = if it["active"] == true { text(&it["next"]) } else { "stopped".into() };
        [text(&it["id"]), text(&it["seat"]), text(&it["kind"]), every, next, text(&it["text"])]
    };
    let mut lines =
        table(["ID", "SEAT", "KIND", "EVERY", "NEXT", "TEXT"], each(&all["schedules"]).map(row));
    for it in each(&all["schedules"]).filter(|it| it["reply"].is_string()) {
        lines.extend([
            String::new(),
            format!("{} last answered {}:", text(&it["seat"]), text(&it["id"])),
        ]);
        lines.extend(text(&it["reply"]).lines().map(|line| format!("  {line}")));
    }
    lines
}

pub(super) fn watches(all: &Value) -> Vec<String> {
    let row = |it: &Value| {
        let rule = format!(
            "{} {} {}",
            text(&it["metric"]),
            text(&it["op"]),
            it["threshold"].as_f64().unwrap_or_default()
        );
        [text(&it["name"]), rule, if it["red"] == true { "red" } else { "green" }.into()]
    };
    table(["WATCH", "RED WHILE", "STATE"], each(&all["watches"]).map(row))
}

fn state(it: &Value) -> String {
    let now = creatura_actors::now().to_string();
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
