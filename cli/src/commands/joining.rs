//! `cell init`, `invite`, `join`, `request`, `endorse`, `accept` and `leave`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use creatura_actors::ErrorKind;
use creatura_actors::api::{Endorse, GetStatus, Invite};
use creatura_front::files::{self, Readers};
use creatura_front::output::note;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::trust::{Article, Contact, JoinRequest, Membership, Ticket, Token};
use creatura_ledger::{Identity, Name};
use creatura_mesh::is_loopback;
use pollster::FutureExt;
use serde_json::{Value, json};

pub(crate) fn init(cx: &mut Context, name: Option<Name>) -> Result<Outcome> {
    let me = cx.home.init(name)?;
    let fleet = me.fleet().short();
    let lines = vec![
        format!("Founded fleet {fleet}, with this machine, {}, as its owner.", me.name()),
        format!("Start its node with: {}", cx.command("up --detach")),
        format!("Back up the owner's key with: {}", cx.command("cell owner-backup --out FILE")),
    ];
    cx.out.result(&member(&me), || lines);
    Ok(Outcome::Done)
}

pub(crate) fn invite(
    cx: &mut Context,
    lifetime: Duration,
    local: bool,
    tasks: bool,
) -> Result<Outcome> {
    let ticket = cx.call(Invite { tasks, ..Invite::new(lifetime, local) })?;
    let text = ticket.to_token();
    if !cx.out.json {
        let within = words::span(lifetime);
        note(&format!(
            "Whoever first runs `creatura cell join` with this ticket, within {within}, joins the fleet:"
        ));
    }
    // Alone on standard output, so that `$(creatura cell invite)` is the ticket.
    let json = json!({ "ticket": text, "expires": ticket.expires.to_string() });
    cx.out.result(&json, || vec![text]);
    Ok(Outcome::Done)
}

pub(crate) fn join(cx: &mut Context, ticket: &str, name: Option<Name>) -> Result<Outcome> {
    let path = Path::new(ticket);
    let is_file = files::is_stdio(path) || path.exists();
    let ticket = if is_file { files::read_token(path)? } else { Ticket::from_token(ticket)? };
    let me = cx.home.join(&ticket, name)?;
    // The machine has joined whatever happens now, and its node will fetch what this does not.
    let fetched = cx.client.sync(Vec::new()).block_on().map(|done| done.synced.received);
    let mut json = member(&me);
    json["received"] = json!(fetched.as_ref().ok());
    let remark = match fetched {
        Ok(_) => "It has the fleet's ledger.".to_owned(),
        Err(error) => format!("It does not have the fleet's ledger yet: {error:#}"),
    };
    welcome(cx, &me, &[ticket.inviter], &json, Some(remark))
}

pub(crate) fn request(cx: &mut Context, out: &Path, name: Option<Name>) -> Result<Outcome> {
    let request = cx.home.request_to_join(name)?;
    let asked = request.verify(creatura_actors::machine::now())?;
    let who = format!("{} ({})", asked.name, asked.vessel.short());
    let wrote = format!("Wrote the request of {who} to {}.", out.display());
    let next =
        "On the owner's machine, run: creatura cell endorse --request FILE --out ENDORSEMENT";
    let json = json!({ "vessel": asked.vessel, "name": asked.name, "request": request.to_token() });
    hand_over(cx, out, &request, &json, [&wrote, next])
}

pub(crate) fn endorse(cx: &mut Context, request: &Path, out: &Path) -> Result<Outcome> {
    let request: JoinRequest = files::read_token(request)?;
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    let path = out.display();
    ensure!(folder.is_none_or(Path::is_dir), "can't write {path}: its folder does not exist");
    let membership = cx.call(Endorse::new(request))?;
    let article = Article::verify(membership.endorsement.clone(), membership.owner)?;
    let endorsed = article.endorsement().expect("this was just made as an endorsement");
    let who = format!("{} ({})", endorsed.name, endorsed.vessel.short());
    let wrote = format!("Endorsed {who}, and wrote the endorsement to {path}.");
    let next = "On that machine, run: creatura cell accept --endorsement FILE";
    let json = json!({ "vessel": endorsed.vessel, "name": endorsed.name, "endorsement": membership.to_token() });
    hand_over(cx, out, &membership, &json, [&wrote, next])
}

pub(crate) fn accept(cx: &mut Context, endorsement: &Path) -> Result<Outcome> {
    let membership: Membership = files::read_token(endorsement)?;
    let me = cx.home.accept(&membership)?;
    let lost = membership.contacts.iter().all(|contact| contact.addresses.is_empty());
    let remark = "No node of the fleet had an address yet, so give `up` one with --peer.";
    welcome(cx, &me, &membership.contacts, &member(&me), lost.then(|| remark.to_owned()))
}

pub(crate) fn leave(cx: &mut Context) -> Result<Outcome> {
    // A home with damaged keys must be able to leave too.
    let revoked = cx.call(GetStatus::new()).is_ok_and(|status| status.revoked.is_some());
    let owner = match cx.home.identity() {
        Err(error) if error.kind() == ErrorKind::NoFleet && !cx.home.has_remains() => {
            return Err(error.into());
        }
        me => me.is_ok_and(|me| me.owner_key().is_some()),
    };
    cx.home.stop_node()?;
    let archive = cx.home.leave(&cx.home.lock()?)?;
    let archive = archive.to_string_lossy();
    let left =
        format!("Left the fleet. Its keys and ledger are in {archive}, which works as a --home.");
    let mut lines = vec![left];
    let trusted = "The fleet trusts those keys, and any claims made here stay on its board, until the owner runs `creatura cell revoke`.";
    lines.extend((!revoked).then(|| trusted.to_owned()));
    let key = "The owner's key is in there too: keep it, or the fleet can admit no more machines.";
    lines.extend(owner.then(|| key.to_owned()));
    cx.out.result(&json!({ "archive": archive }), || lines);
    Ok(Outcome::Done)
}

pub(super) fn member(me: &Identity) -> Value {
    json!({ "vessel": me.vessel(), "name": me.name(), "fleet": me.fleet() })
}

fn welcome(
    cx: &mut Context,
    me: &Identity,
    contacts: &[Contact],
    json: &Value,
    remark: Option<String>,
) -> Result<Outcome> {
    let mut lines =
        vec![format!("This machine joined fleet {} as {}.", me.fleet().short(), me.name())];
    lines.extend(remark);
    // A fleet that was reached on loopback is on this machine, and needs no open port.
    let mut addresses = contacts.iter().flat_map(|contact| &contact.addresses);
    let remote = addresses.any(|address| !is_loopback(address));
    let up = cx.command(if remote { "up --listen 0.0.0.0 --detach" } else { "up --detach" });
    match cx.home.node_pid() {
        Some(pid) => {
            lines.push(format!("Its node (pid {pid}) now runs in that fleet."));
            let advice = format!(
                "If it listens only on loopback, other machines can't dial it; stop it, and run: {up}"
            );
            lines.extend(remote.then_some(advice));
        }
        None => lines.push(format!("Keep it in step with: {up}")),
    }
    cx.out.result(json, || lines);
    Ok(Outcome::Done)
}

/// Writes `token` to `out`. If that is a file, `lines` say so, and what to do next.
pub(super) fn hand_over(
    cx: &mut Context,
    out: &Path,
    token: &impl Token,
    json: &Value,
    lines: [&str; 2],
) -> Result<Outcome> {
    let token = token.to_token();
    if files::is_stdio(out) {
        cx.out.result(json, || vec![token]);
    } else {
        files::write(&cx.home, out, Readers::Anyone, |file| Ok(writeln!(file, "{token}")?))?;
        cx.out.result(json, || lines.map(String::from).into());
    }
    Ok(Outcome::Done)
}
