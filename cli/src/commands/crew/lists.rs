//! `crew minds`, `services`, `schedules` and `watches`. Each order is answered with the whole list.

use std::time::Duration;

use anyhow::Result;
use creatura_crew::CrewClient;
use creatura_front::output::table;
use creatura_front::{Context, Outcome, words};
use serde::Serialize;
use serde_json::{Value, json};

/// With no `order`, the list is only shown.
pub(super) fn order(
    cx: &mut Context,
    tool: &str,
    order: Option<impl Serialize>,
    show: fn(&Value) -> Vec<String>,
) -> Result<Outcome> {
    let client = CrewClient::new(cx.home.clone());
    let order = order.map_or(json!({ "action": "list" }), |order| json!(order));
    let answer = client.order(tool, order)?;
    let proposals =
        each(&answer["proposals"]).map(|it| format!("The check finds that {}.", text(&it["why"])));
    let mut lines = Vec::from_iter(show(&answer).into_iter().chain(proposals));
    if each(&answer[tool]).next().is_none() {
        let help = cx.command(&format!("crew {tool} add --help"));
        lines = vec![format!("There are no {tool}. `{help}` says how to add one.")];
    } else if each(&answer["proposals"]).next().is_some() && client.is_up() {
        lines.push(format!("`{}` lists what is proposed.", cx.command("crew approve")));
    }
    cx.out.result(&answer, || lines);
    Ok(Outcome::Done)
}

pub(super) fn minds(all: &Value) -> Vec<String> {
    let pairs = |name: &str| all[name].as_object().into_iter().flatten();
    let row = |mind: &Value| {
        let [name, endpoint, class] = texts(mind, ["name", "endpoint", "class"]);
        let price = format!("${} / ${}", number(&mind["price_in"]), number(&mind["price_out"]));
        let seats = pairs("assignments").filter(|(_, assigned)| **assigned == mind["name"]);
        let seats = Vec::from_iter(seats.map(|(seat, _)| seat.as_str())).join(" ");
        [name, endpoint, class, price, seats, state(mind)]
    };
    let header = ["MIND", "ENDPOINT", "CLASS", "PER MILLION IN / OUT", "ASSIGNED", "STATE"];
    let mut lines = table(header, each(&all["minds"]).map(row));
    let dollars = |value: &Value| format!("${:.4}", number(value).max(0.0));
    let purse = |it: &Value| {
        let [seat, tokens, tokens_left] = texts(it, ["seat", "tokens", "tokens_left"]);
        [seat, dollars(&it["spent"]), dollars(&it["left"]), tokens, tokens_left]
    };
    if each(&all["purses"]).next().is_some() {
        lines.push(String::new());
        lines.extend(table(
            ["SEAT", "SPENT TODAY", "LEFT", "UNPRICED TOKENS", "LEFT"],
            each(&all["purses"]).map(purse),
        ));
    }
    let budget = |(seat, amount)| format!("{seat} may spend {} a day.", dollars(amount));
    lines.extend(pairs("budgets").map(budget));
    let tokens = |(seat, count)| format!("{seat} may use {count} unpriced tokens a day.");
    lines.extend(pairs("token_budgets").map(tokens));
    let is_free =
        |it: &&Value| it["retired"] == false && it["price_in"] == 0.0 && it["price_out"] == 0.0;
    lines.extend(each(&all["minds"]).filter(is_free).map(|mind| {
        format!("{} has no price, so it is limited in tokens. If it costs money, add it with --price-in and --price-out.", text(&mind["name"]))
    }));
    lines
}

pub(super) fn services(all: &Value) -> Vec<String> {
    let services = || each(&all["services"]);
    let row = |service: &Value| {
        let [name, version, command, url] = texts(service, ["name", "version", "command", "url"]);
        [name, version, command + &url, state(service)]
    };
    let mut lines = table(["SERVICE", "VERSION", "AT", "STATE"], services().map(row));
    for service in services().filter(|it| it["retired"] == false) {
        let is_trusted = |tool: &&Value| each(&service["trusted"]).any(|it| it == *tool);
        let (trusted, others): (Vec<_>, Vec<_>) = each(&service["tools"]).partition(is_trusted);
        let judged = service["contract"].as_str().map(|file| format!("judged by {file}"));
        let judged = judged.unwrap_or("unchecked, with no contract".into());
        lines.extend([String::new(), format!("{}'s tools are {judged}.", text(&service["name"]))]);
        let kinds = [
            (
                if service["contract"].is_null() { "trusted" } else { "trusted, but for releases" },
                trusted,
            ),
            ("wait for a yes", others),
        ]
        .into_iter();
        let kinds = kinds.filter(|(_, tools)| !tools.is_empty());
        lines.extend(kinds.map(|(kind, tools)| format!("  {kind}: {}", text(&json!(tools)))));
    }
    let clashes = services().filter(|it| it["retired"] == false && it["shadowed"] != json!([]));
    lines.extend(clashes.map(|service| {
        let [name, shadowed] = texts(service, ["name", "shadowed"]);
        format!("{name} also offers {shadowed}, but a name stays with whoever had it first.")
    }));
    lines
}

pub(super) fn schedules(all: &Value) -> Vec<String> {
    let schedules = || each(&all["schedules"]);
    let row = |schedule: &Value| {
        let [id, seat, kind, next, text] = texts(schedule, ["id", "seat", "kind", "next", "text"]);
        let every = Duration::from_secs(schedule["every_s"].as_u64().unwrap_or_default());
        let next = if schedule["active"] == true { next } else { "stopped".into() };
        let when =
            schedule["cron"].as_str().map_or(format!("every {}", words::span(every)), Into::into);
        [id, seat, kind, when, next, text]
    };
    let mut lines = table(["ID", "SEAT", "KIND", "WHEN", "NEXT", "TEXT"], schedules().map(row));
    for schedule in schedules().filter(|schedule| schedule["reply"].is_string()) {
        let [seat, id, reply] = texts(schedule, ["seat", "id", "reply"]);
        lines.extend([String::new(), format!("{seat} last answered {id}:")]);
        lines.extend(reply.lines().map(|line| format!("  {line}")));
    }
    lines
}

pub(super) fn watches(all: &Value) -> Vec<String> {
    let row = |watch: &Value| {
        let [name, metric, op] = texts(watch, ["name", "metric", "op"]);
        let rule = format!("{metric} {op} {}", number(&watch["threshold"]));
        [name, rule, if watch["red"] == true { "red" } else { "green" }.into()]
    };
    table(["WATCH", "RED WHILE", "STATE"], each(&all["watches"]).map(row))
}

fn state(item: &Value) -> String {
    let now = creatura_actors::machine::now().to_string();
    match item["retired"] == true {
        true => "retired".into(),
        false if item["expires"].as_str().is_some_and(|day| *day <= *now) => "expired".into(),
        false => item["problem"].as_str().unwrap_or("in service").into(),
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

fn texts<const N: usize>(item: &Value, fields: [&str; N]) -> [String; N] {
    fields.map(|field| text(&item[field]))
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(all) => Vec::from_iter(all.iter().map(text)).join(" "),
        other => other.to_string(),
    }
}
