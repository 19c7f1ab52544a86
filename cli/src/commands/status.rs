//! `status`.

use anyhow::Result;
use creatura_actors::api::{GetStatus, Status};
use creatura_front::answers::StatusAnswer;
use creatura_front::roll::Roll;
use creatura_front::{Context, Outcome, words};
use creatura_mesh::is_loopback;

pub(crate) fn status(cx: &mut Context) -> Result<Outcome> {
    let status = cx.call(GetStatus::new())?;
    let mut lines = lines(&status);
    if status.node.is_none() && status.revoked.is_none() && !status.runner {
        lines
            .extend([String::new(), format!("Start the node with: {}", cx.command("up --detach"))]);
    }
    cx.out.result(&StatusAnswer::from(&status), || lines);
    Ok(Outcome::Done)
}

pub(super) fn lines(status: &Status) -> Vec<String> {
    let role = if status.owner {
        "owner of"
    } else if status.runner {
        "a runner of"
    } else {
        "in"
    };
    let mut rows = vec![(
        "vessel",
        format!(
            "{} ({}), {role} fleet {}",
            status.name,
            status.vessel.short(),
            status.fleet.short()
        ),
    )];
    let mut ledger =
        format!("{}, digest {}", words::entries(status.entries), status.digest.short());
    let mut troubles = Vec::new();
    if let Some(node) = &status.node {
        rows.push(("node", format!("running, pid {}", node.pid)));
        rows.extend(node.page.iter().map(|url| ("page", url.clone())));
        let nowhere = node.listen.is_empty().then(|| "nowhere; it only dials".to_owned());
        let listen = node.listen.iter().cloned().chain(nowhere);
        rows.extend(
            listen.enumerate().map(|(index, it)| (if index == 0 { "listens" } else { "" }, it)),
        );

        let mut names: Vec<_> = node.mesh.peers.iter().map(|(id, _)| status.name_of(*id)).collect();
        names.sort();
        rows.push((
            "peers",
            match (names.len(), status.others.len() + status.hubs.len()) {
                (_, 0) => "none: the fleet has no other machine".to_owned(),
                (0, _)
                    if status.hubs.is_empty() && node.listen.iter().all(|it| is_loopback(it)) =>
                {
                    "none connected (and other machines can't dial this one: see `up --listen`)"
                        .to_owned()
                }
                (0, _) => "none connected".to_owned(),
                (connected, others) => {
                    format!("{} ({connected} of {others} connected)", names.join(", "))
                }
            },
        ));
        if node.mesh.missing > 0 {
            ledger += &format!("; catching up, about {} to go", node.mesh.missing);
        }
        for (id, problem) in &node.mesh.peers {
            troubles.extend(
                problem.iter().map(|why| {
                    ("problem", format!("can't sync with {}: {why}", status.name_of(*id)))
                }),
            );
        }
        let refused = &node.mesh.refused;
        for (what, flaws) in [("entries", &refused.entries), ("frames", &refused.frames)] {
            troubles.extend((flaws.total() > 0).then(|| ("refused", format!("{what}: {flaws}"))));
        }
        troubles.extend(
            (refused.requests > 0)
                .then(|| ("refused", format!("requests: {} (see the log)", refused.requests))),
        );
    } else {
        rows.push(("node", "not running".to_owned()));
    }
    let roll = Roll::of(status);
    // With no node, nobody has been asked.
    rows.push(("witness", if status.node.is_some() { roll.summary() } else { roll.names() }));
    rows.push(("ledger", ledger));
    rows.extend(status.revoked.iter().map(|revoked| ("revoked", words::revoked(revoked))));
    rows.extend(troubles.into_iter().filter(|_| status.revoked.is_none()));
    rows.extend(status.forks.iter().map(|fork| ("fork", words::fork(fork))));
    rows.into_iter().map(|(label, text)| format!("{label:<9}{text}")).collect()
}
