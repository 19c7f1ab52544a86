//! `cell verify`.

use anyhow::Result;
use creatura_actors::api::{GetStatus, Verify};
use creatura_actors::{Error, ErrorKind};
use creatura_front::output::{Bar, complain, note};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

pub(crate) fn verify(cx: &mut Context, repair: bool) -> Result<Outcome> {
    let has_no_fleet = || cx.home.identity().is_err_and(|error| error.kind() == ErrorKind::NoFleet);
    if repair && has_no_fleet() && cx.home.has_remains() {
        let is_back = cx.home.recover_membership(&cx.home.lock()?)?;
        is_back.then(|| note("Wrote the missing `membership` again."));
    }
    let (entries, bad) = match check(cx) {
        Ok((_, 1..)) if repair => return mend(cx),
        Err(error) if repair && error.kind() == ErrorKind::Damaged => return mend(cx),
        checked => checked?,
    };
    let checked = words::entries(entries);
    let sound = (bad == 0).then(|| format!("Checked {checked}: all sound."));
    cx.out.result(&json!({ "entries": entries, "bad": bad }), || Vec::from_iter(sound));
    if bad > 0 {
        let remedy = cx.command("cell verify --repair");
        complain(&format!("checked {checked}, and found {bad} damaged or missing; run `{remedy}`"));
        return Ok(Outcome::Failed);
    }
    Ok(Outcome::Done)
}

/// How many entries there are, and how many are bad.
pub(super) fn check(cx: &Context) -> Result<(u64, u64), Error> {
    let (bar, total) = (Bar::new("checking"), cx.call(GetStatus::new())?.entries);
    let (mut entries, mut bad) = (0, 0);
    let checking = cx.client.each_page(Verify::new(None), |pages| {
        pages.iter().for_each(|page| (entries, bad) = (entries + page.entries, bad + page.bad));
        bar.show(entries, total);
        true
    });
    checking.block_on().map(|_| (entries, bad))
}

fn mend(cx: &mut Context) -> Result<Outcome> {
    let stopped = cx.home.stop_node()?;
    let kept = cx.home.repair(&cx.home.lock()?)?;
    let saved = cx.call(GetStatus::new())?.entries;
    let fetched = cx.client.sync(Vec::new()).block_on().map(|done| done.synced.received);
    let (entries, bad) = check(cx)?;

    let kept = kept.as_ref().map(|path| path.to_string_lossy());
    let mut lines = Vec::new();
    lines.extend(kept.iter().map(|path| format!("The damaged store is kept in {path}.")));
    lines.push(format!("Saved {} from it.", words::entries(saved)));
    match &fetched {
        Ok(count) => lines.push(format!("Fetched {count} from the fleet.")),
        Err(error) => note(&format!(
            "The ledger may still lack entries, so its board may be out of date. Run `{}` before \
             you write: {error:#}",
            cx.command("cell sync")
        )),
    }
    let up = cx.command("up --detach");
    lines.extend(stopped.map(|_| format!("The node was stopped for this. Start it with: {up}")));
    let json = json!({ "entries": entries, "bad": bad, "kept": kept, "saved": saved, "received": fetched.ok() });
    cx.out.result(&json, || lines);
    Ok(if bad == 0 { Outcome::Done } else { Outcome::Failed })
}
