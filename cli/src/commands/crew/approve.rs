//! `crew approve`, `allow` and `deny`.

use anyhow::Result;
use creatura_crew::{CrewClient, Pending};
use creatura_front::{Context, Outcome};
use creatura_ledger::Name;
use pollster::FutureExt;
use serde_json::json;

/// Not a table, which would cut what the person must read whole.
pub(super) fn lines(
    Pending { id, seat, on, by, machine, what, change, text, .. }: &Pending,
) -> [String; 3] {
    let text = text.as_ref().map(|text| format!("; it is now {text:?}")).unwrap_or_default();
    [
        format!("{id}  {seat} on {on}, asked by {by} on {machine}"),
        format!("  wants: {what}"),
        format!("  which {change}{text}"),
    ]
}

pub(super) fn pending(cx: &mut Context, client: &CrewClient) -> Result<Outcome> {
    cx.client.refresh().block_on()?;
    let (all, next) = (client.pending()?, cx.command("crew approve ID"));
    let last = match all.is_empty() {
        true => "Nothing waits for a yes.".to_owned(),
        false => format!("`{next}` says yes, and with --no, no."),
    };
    cx.out
        .result(&json!({ "pending": all }), || all.iter().flat_map(lines).chain([last]).collect());
    Ok(Outcome::Done)
}

pub(super) fn settle(
    cx: &mut Context,
    client: &CrewClient,
    id: &str,
    is_yes: bool,
    by: &Name,
) -> Result<Outcome> {
    if !client.is_up() {
        cx.client.refresh().block_on()?;
    }
    let settled = client.settle(id, is_yes, by)?;
    let mut json = json!(settled);
    json["approved"] = is_yes.into();
    let answer = if is_yes { "Yes" } else { "No" };
    cx.out.result(&json, || vec![format!("{answer} to {}: {}", settled.seat, settled.what)]);
    Ok(Outcome::Done)
}

pub(super) fn allow(
    cx: &mut Context,
    client: &CrewClient,
    action: &str,
    vessels: &[String],
) -> Result<Outcome> {
    let answer = client.order("allowed", json!({ "action": action, "vessels": vessels }))?;
    let names =
        answer["allowed"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    let line = match Vec::from_iter(names).join(", ") {
        none if none.is_empty() => {
            format!(
                "Only this machine may ask its crew. `{}` adds another.",
                cx.command("crew allow VESSEL")
            )
        }
        names => {
            format!("Besides this machine, these may ask its crew and say yes for it: {names}.")
        }
    };
    cx.out.result(&answer, || vec![line]);
    Ok(Outcome::Done)
}
