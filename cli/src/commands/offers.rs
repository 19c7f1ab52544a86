//! `cell offer`, `withdraw` and `offers`.

use anyhow::{Result, ensure};
use creatura_actors::api::{GetStatus, ReadFleet, ReadOffers, Withdraw};
use creatura_actors::machine::now;
use creatura_actors::scope::Scope;
use creatura_board::offers::{Offer, OfferState, Offered};
use creatura_board::{Denial, WorkKey};
use creatura_front::answers::OfferAnswer;
use creatura_front::claiming::{note_unsent, refuse};
use creatura_front::output::{note, tables_by_repo};
use creatura_front::{Context, Outcome, words};
use pollster::FutureExt;
use serde_json::json;

use crate::args::OfferArgs;

pub(crate) fn offer(cx: &mut Context, scope: &Scope, args: OfferArgs) -> Result<Outcome> {
    let mut offer = Offer::new(scope.work(args.key)?);
    (offer.goal, offer.max_attempts) = (args.goal, args.max_attempts.get());
    offer.expires = args.expires.map(|span| now().after(span));
    if let Some(name) = &args.to {
        let fleet = cx.call(ReadFleet::new())?;
        let to = fleet.find(name)?;
        let can_work = fleet.vessels.iter().any(|it| it.id == to && it.revoked.is_none());
        ensure!(can_work, "`{name}` is a hub or was revoked, so it can take nothing; name another");
        offer.to = Some(to);
    }
    let only_there = if offer.work.repo.is_some() { ", to workers in that repository" } else { "" };
    let said = format!("Offered {}{only_there}.", words::work(&offer.work));
    let doubt = || {
        note(
            "Too few witnesses answered. If a machine has finished it unheard, that ends this offer too.",
        )
    };
    let made = cx.client.offer(offer, args.again, doubt).block_on()?;
    report(cx, made, |offered| {
        let claim = offered.claim.as_ref().filter(|_| offered.state == OfferState::Taken);
        match claim.map(words::holder) {
            Some(by) if args.again => format!("{said} It is to be done again after {by}."),
            Some(by) => format!(
                "{said} It is held by {by}, whose release ends the offer; --again asks for another run."
            ),
            None => said,
        }
    })
}

pub(crate) fn withdraw(cx: &mut Context, scope: &Scope, key: WorkKey) -> Result<Outcome> {
    let withdrawn = cx.call(Withdraw::new(scope.work(key)?))?;
    report(cx, withdrawn, |offered| {
        let holder = offered.claim.as_ref().filter(|it| it.ended.is_none()).map(words::holder);
        let goes_on = holder.map(|by| format!(" It is taken already, and {by} goes on with it."));
        format!("Withdrew {}.{}", words::work(&offered.offer.work), goes_on.unwrap_or_default())
    })
}

fn report(
    cx: &mut Context,
    outcome: Result<Offered, Denial>,
    said: impl FnOnce(&Offered) -> String,
) -> Result<Outcome> {
    let offered = match outcome {
        Ok(offered) => offered,
        Err(denial) => return refuse(cx, &denial, json!({}), &words::denial(&denial)),
    };
    cx.out.result(&OfferAnswer::from(&offered), || vec![said(&offered)]);
    if cx.home.node_pid().is_none() && !cx.call(GetStatus::new())?.others.is_empty() {
        note_unsent(cx);
    }
    Ok(Outcome::Done)
}

pub(crate) fn list(cx: &mut Context, all: bool) -> Result<Outcome> {
    let (mut offers, _) = cx.client.read(ReadOffers::new(all, None), usize::MAX).block_on()?;
    offers.sort_by_key(|offered| (offered.offer.time, offered.id));
    if cx.out.json {
        let offers = Vec::from_iter(offers.iter().map(OfferAnswer::from));
        cx.out.json_line(&json!({ "offers": offers }));
        return Ok(Outcome::Done);
    }
    let vessels = cx.call(ReadFleet::new())?.vessels;
    let cells = |offered: &Offered| {
        let to = vessels.iter().find(|vessel| Some(vessel.id) == offered.offer.to);
        let closing = offered.claim.as_ref().and_then(|claim| claim.closing.as_ref());
        let notes = offered.offer.goal.iter().chain(closing).map(String::as_str);
        [
            offered.offer.work.key.to_string(),
            words::label(offered.state),
            format!("{}/{}", offered.failures, offered.offer.max_attempts),
            to.map_or("anyone", |vessel| vessel.name.as_str()).to_owned(),
            offered.claim.as_ref().map(words::short_holder).unwrap_or_default(),
            Vec::from_iter(notes).join(" → "),
        ]
    };
    let mut lines = if offers.is_empty() {
        let offer = cx.command("cell offer KEY");
        vec![format!("Nothing is on offer. The owner offers work with: {offer}")]
    } else {
        let rows = offers.iter().map(|it| (it.offer.work.repo.as_ref(), cells(it)));
        tables_by_repo(["KEY", "STATE", "FAILED", "FOR", "LAST HOLDER", "WORK"], rows)
    };
    if offers.iter().any(|offered| offered.state == OfferState::SetAside) {
        lines.push("To give work that is set aside new attempts, offer it again.".to_owned());
    }
    lines.iter().for_each(|line| cx.out.line(line));
    Ok(Outcome::Done)
}
