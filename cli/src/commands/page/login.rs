//! The page's secret, and `creatura page`. A link has it after the `#`, which a browser sends nowhere.
//! A cookie would also go to any other user's server on loopback.

use std::io::Write;

use anyhow::{Context as _, Result};
use creatura_actors::api::GetStatus;
use creatura_actors::{Home, files, machine};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_ledger::Digest;
use serde_json::json;

const SECRET: &str = "page.secret";
const OPENER: &str = "page.html";

/// Each start has its own. While the node is down another user can take its port, and an open page then
/// gives that one its secret.
pub(super) fn make_secret(home: &Home) -> Digest {
    let fresh = Digest(machine::random());
    // On a full disk the node should still start, though nobody can then log in.
    if let Err(error) = files::write(&home.path().join(SECRET), &fresh.to_string()) {
        tracing::warn!("can't keep the page's secret: {error}");
    }
    fresh
}

fn secret(home: &Home) -> Option<Digest> {
    std::fs::read_to_string(home.path().join(SECRET)).ok()?.trim().parse().ok()
}

/// The link that logs in to the page at `url`.
pub(crate) fn link(home: &Home, url: &str) -> Option<String> {
    secret(home).map(|secret| format!("{url}#secret={secret}"))
}

pub(crate) fn open(cx: &mut Context, only_prints: bool) -> Result<Outcome> {
    let up = cx.command("up --detach");
    let node = cx
        .call(GetStatus::new())?
        .node
        .with_context(|| format!("the node is not running; start it with `{up}`"))?;
    let url = node
        .page
        .with_context(|| format!("the page is off; stop the node, and run `{up} --page 7559`"))?;
    let link = link(&cx.home, &url)
        .with_context(|| format!("the page's secret is gone; stop the node, and run `{up}`"))?;
    if !only_prints && !cx.out.json {
        // Other users can read a browser's arguments, so it is given a file that only this one can.
        let path = cx.home.path().join(OPENER);
        let text = format!("<!doctype html><meta http-equiv=refresh content=\"0;url={link}\">");
        creatura_front::files::write(
            None,
            &path,
            creatura_front::files::Readers::User,
            |file: &mut dyn Write| Ok(file.write_all(text.as_bytes())?),
        )?;
        if let Err(why) = opener::open_browser(&path) {
            note(&format!("Can't start a browser: {why}. Open this link in one:"));
        }
    }
    cx.out.result(&json!({ "page": url, "link": link }), || vec![link.clone()]);
    Ok(Outcome::Done)
}
