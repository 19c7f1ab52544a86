//! `status`.

use anyhow::Result;
use creatura_actors::api::{GetStatus, Status};
use creatura_front::answers::StatusAnswer;
use creatura_front::roll::Roll;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::fleet::Keyed;
use creatura_ledger::store::StoreError;
use creatura_mesh::is_loopback;

pub(crate) fn status(cx: &mut Context) -> Result<Outcome> {
    let status = cx.call(GetStatus::new())?;
    let mut lines = lines(&status);
    if status.node.is_none() && status.revoked.is_none() && !status.runner {
        let up = cx.command("up --detach");
        lines.extend([String::new(), format!("Start the node with: {up}")]);
    }
    cx.out.result(&StatusAnswer::from(&status), || lines);
    Ok(Outcome::Done)
}

/// What is wrong with its keys or its erasures, each with the remedy.
pub(super) fn privacy(status: &Status) -> Vec<String> {
    let key = match status.keyed {
        _ if status.revoked.is_some() || status.runner => None,
        Keyed::Soundly => None,
        Keyed::Lacking => Some(StoreError::NoKey.to_string()),
        Keyed::ByRivals => Some("two copies of the owner's key have each revoked another machine, and one of those can read what is written; run `creatura cell sync` on the owner's machine, and then here".to_owned()),
    };
    let erasure = "redacted text is still on this disk, which was full; free some space, and it goes with the next write";
    key.into_iter().chain(status.owes_erasures.then(|| erasure.to_owned())).collect()
}

pub(super) fn lines(status: &Status) -> Vec<String> {
    let role = match (status.owner, status.runner) {
        (true, _) => "owner of",
        (_, true) => "a runner of",
        _ => "in",
    };
    let (id, fleet, digest) = (status.vessel.short(), status.fleet.short(), status.digest.short());
    let mut rows = vec![("vessel", format!("{} ({id}), {role} fleet {fleet}", status.name))];
    let mut ledger = format!("{}, digest {digest}", words::entries(status.entries));
    let mut troubles = Vec::new();
    if let Some(node) = &status.node {
        rows.push(("node", format!("running, pid {}", node.pid)));
        rows.extend(node.page.iter().map(|url| ("page", url.clone())));
        let nowhere = node.listen.is_empty().then(|| "nowhere; it only dials".to_owned());
        let labels = ["listens"].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(node.listen.iter().cloned().chain(nowhere)));

        let mut names: Vec<_> = node.mesh.peers.iter().map(|(id, _)| status.name_of(*id)).collect();
        names.sort();
        let is_unreachable = status.hubs.is_empty() && node.listen.iter().all(|it| is_loopback(it));
        let peers = match (names.len(), status.others.len() + status.hubs.len()) {
            (_, 0) => "none: the fleet has no other machine".to_owned(),
            (0, _) if is_unreachable => {
                "none connected (and other machines can't dial this one: see `up --listen`)".into()
            }
            (0, _) => "none connected".to_owned(),
            (connected, all) => format!("{} ({connected} of {all} connected)", names.join(", ")),
        };
        rows.push(("peers", peers));
        if node.mesh.is_resettling {
            ledger += "; carrying out a revocation";
        }
        if node.mesh.missing > 0 {
            ledger += &format!("; catching up, about {} to go", node.mesh.missing);
        }
        for (id, problem) in &node.mesh.peers {
            let Some(why) = problem else { continue };
            troubles.push(("problem", format!("can't sync with {}: {why}", status.name_of(*id))));
        }
        let refused = &node.mesh.refused;
        for (what, flaws) in [("entries", &refused.entries), ("frames", &refused.frames)] {
            troubles.extend((flaws.total() > 0).then(|| ("refused", format!("{what}: {flaws}"))));
        }
        if refused.requests > 0 {
            troubles.push(("refused", format!("requests: {} (see the log)", refused.requests)));
        }
    } else {
        rows.push(("node", "not running".to_owned()));
    }
    let roll = Roll::of(status);
    // With no node, nobody has been asked.
    rows.push(("witness", if status.node.is_some() { roll.summary() } else { roll.names() }));
    rows.push(("ledger", ledger));
    rows.extend(status.revoked.iter().map(|revoked| ("revoked", words::revoked(revoked))));
    troubles.extend(privacy(status).into_iter().map(|it| ("problem", it)));
    troubles.extend(status.half_revoked.iter().map(|it| ("problem", words::half_revoked(*it))));
    rows.extend(troubles.into_iter().filter(|_| status.revoked.is_none()));
    rows.extend(status.forks.iter().map(|fork| ("fork", words::fork(fork))));
    rows.into_iter().map(|(label, text)| format!("{label:<9}{text}")).collect()
}
