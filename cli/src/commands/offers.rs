//! `cell offer`, `withdraw` and `offers`.

use anyhow::{Result, ensure};
use creatura_actors::api::{GetStatus, MakeOffer, ReadFleet, ReadOffers, Withdraw};
use creatura_actors::now;
use creatura_ledger::{Denial, Offer, OfferState, Offered, WorkKey};
use serde_json::{Value, json};

use super::board::claim_json;
use super::work::{Writer, hint_unsent, refuse};
use super::{fleet, sync};
use crate::args::Offering;
use crate::output::{note, table};
use crate::{Context, Outcome, words};

pub(crate) fn offer(cx: &mut Context, writer: &Writer, args: Offering) -> Result<Outcome> {
    let mut offer = Offer::new(writer.scope.work(args.key)?);
    (offer.goal, offer.max_attempts) = (args.goal, args.max_attempts.get());
    offer.expires = args.expires.map(|span| now().after(span));
    if let Some(name) = &args.to {
        let fleet = cx.home.call(ReadFleet::new())?;
        let to = fleet::find(&fleet, name)?;
        let can_work = fleet.vessels.iter().any(|it| it.id == to && it.revoked.is_none());
        ensure!(can_work, "`{name}` is a hub or was revoked, so it can take nothing; name another");
        offer.to = Some(to);
    }
    let only_there = if offer.work.repo.is_some() { ", to workers in that repository" } else { "" };
    let said = format!("Offered {}{only_there}.", words::work(&offer.work));
    // "Once more" counts from the last release that this machine knows of.
    if args.again && sync::tell(&cx.home)?.shortfall.is_some() {
        note(
            "Too few witnesses answered. If a machine has finished it unheard, that ends this offer too.",
        );
    }
    let made = cx.home.call(MakeOffer::new(offer, args.again))?;
    report(cx, made, |it| match it.claim.as_ref().filter(|_| it.state == OfferState::Taken) {
        Some(claim) if args.again => {
            format!("{said} It is to be done again after {}.", words::holder(claim))
        }
        Some(claim) => format!(
            "{said} It is held by {}, whose release ends the offer; --again asks for another run.",
            words::holder(claim)
        ),
        None => said,
    })
}

pub(crate) fn withdraw(cx: &mut Context, writer: &Writer, key: WorkKey) -> Result<Outcome> {
    let withdrawn = cx.home.call(Withdraw::new(writer.scope.work(key)?))?;
    report(cx, withdrawn, |it| {
        let holder = it.claim.as_ref().filter(|claim| claim.ended.is_none()).map(words::holder);
        let goes_on = holder.map(|by| format!(" It is taken already, and {by} goes on with it."));
        format!("Withdrew {}.{}", words::work(&it.offer.work), goes_on.unwrap_or_default())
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
    cx.out.result(&offer_json(&offered), || vec![said(&offered)]);
    if cx.home.node_pid().is_none() && !cx.home.call(GetStatus::new())?.others.is_empty() {
        hint_unsent(cx);
    }
    Ok(Outcome::Done)
}

pub(crate) fn list(cx: &mut Context, all: bool) -> Result<Outcome> {
    let mut page = cx.home.call(ReadOffers::new(all, None))?;
    let mut offers = Vec::new();
    loop {
        offers.extend(page.offers);
        let Some(next) = page.next else { break };
        page = cx.home.call(ReadOffers::new(all, Some(next)))?;
    }
    offers.sort_by_key(|it| (it.offer.time, it.id));
    if cx.out.json {
        cx.out.json_line(&json!({ "offers": Vec::from_iter(offers.iter().map(offer_json)) }));
        return Ok(Outcome::Done);
    }
    let vessels = cx.home.call(ReadFleet::new())?.vessels;
    let cells = |it: &Offered| {
        let to = vessels.iter().find(|vessel| Some(vessel.id) == it.offer.to);
        let closing = it.claim.as_ref().and_then(|claim| claim.closing.as_ref());
        let notes = it.offer.goal.iter().chain(closing).map(String::as_str);
        [
            words::work(&it.offer.work),
            words::label(it.state),
            format!("{}/{}", it.failures, it.offer.max_attempts),
            to.map_or("anyone", |vessel| vessel.name.as_str()).to_owned(),
            it.claim.as_ref().map(words::holder).unwrap_or_default(),
            Vec::from_iter(notes).join(" → "),
        ]
    };
    let mut lines = if offers.is_empty() {
        vec![format!(
            "Nothing is on offer. The owner offers work with: {}",
            cx.command("cell offer KEY")
        )]
    } else {
        table(["KEY", "STATE", "FAILED", "FOR", "LAST HOLDER", "WORK"], offers.iter().map(cells))
    };
    if offers.iter().any(|it| it.state == OfferState::SetAside) {
        lines.push("To give work that is set aside new attempts, offer it again.".to_owned());
    }
    lines.iter().for_each(|line| cx.out.line(line));
    Ok(Outcome::Done)
}

pub(super) fn offer_json(it: &Offered) -> Value {
    let declined = it.declined.iter().map(|by| {
        json!({ "cell": by.cell, "name": by.name, "vessel": by.vessel, "vessel_name": by.vessel_name })
    });
    json!({
        "offer": it.id,
        "key": it.offer.work.key,
        "repo": it.offer.work.repo,
        "state": it.state,
        "goal": it.offer.goal,
        "to": it.offer.to,
        "time": it.offer.time.to_string(),
        "expires": it.offer.expires.map(|time| time.to_string()),
        "failures": it.failures,
        "max_attempts": it.offer.max_attempts,
        "claim": it.claim.as_ref().map(claim_json),
        "declined": Vec::from_iter(declined),
    })
}
