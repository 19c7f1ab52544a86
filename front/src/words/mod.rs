//! Facts from the ledger, put as a person would say them.

pub mod tasks;

use std::time::Duration;

use creatura_actors::api::hub_name;
use creatura_actors::client::Grant;
use creatura_actors::machine::now;
use creatura_board::quorum::{Absence, Attendance};
use creatura_board::tasks::TaskState;
use creatura_board::work::Paths;
use creatura_board::{BoardRow, Briefing, Certainty, ClaimState, ClaimView, Denial, Payload, Work};
use creatura_ledger::fleet::Fork;
use creatura_ledger::{ERASED_PAYLOAD, Line, REDACTED, Revoked, Timestamp, VesselId};
use creatura_mesh::hello::{self, Hardware, Hello};

/// `20 s`, `12 min`, `5 h` or `3 days`.
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// `20 s ago`.
pub fn ago(time: Timestamp) -> String {
    format!("{} ago", span(now().since(time)))
}

/// `1 entry`, or `3 entries`.
pub fn entries(count: u64) -> String {
    if count == 1 { "1 entry".to_owned() } else { format!("{count} entries") }
}

/// `claude-code on laptop`, with the session if there is one.
pub fn holder(claim: &ClaimView) -> String {
    let session = claim.session.as_ref().map(|session| format!(", session {session}"));
    format!("{} on {}{}", claim.holder.name, claim.holder.vessel_name, session.unwrap_or_default())
}

/// The same for a table, with only the end of a long session.
pub fn short_holder(claim: &ClaimView) -> String {
    let session =
        claim.session.as_ref().map(|session| match session.as_str().char_indices().nth_back(5) {
            Some((at, _)) if at > 4 => format!(" (…{})", &session.as_str()[at..]),
            _ => format!(" ({session})"),
        });
    format!("{} on {}{}", claim.holder.name, claim.holder.vessel_name, session.unwrap_or_default())
}

/// A holder's silence counts from when its entry arrived, but people ask when it was written.
pub fn heard(claim: &ClaimView) -> String {
    ago(claim.heard.min(claim.last_entry))
}

/// `issue-42`, or `issue-42 in github.com/acme/shop`.
pub fn work(work: &Work) -> String {
    work.repo.as_ref().map_or(work.key.to_string(), |repo| format!("{} in {repo}", work.key))
}

/// The globs, with spaces between them.
pub fn paths(paths: &Paths) -> String {
    Vec::from_iter(paths.globs.iter().map(|glob| glob.as_str())).join(" ")
}

/// The file that a session's reservation is of.
pub fn file(claim: &ClaimView) -> String {
    let key = claim.work.key.as_str();
    key.split_once(':').map_or(key, |(_, path)| path).to_owned()
}

/// A state, as `--json` spells it.
pub fn label(state: impl serde::Serialize) -> String {
    serde_json::json!(state).as_str().unwrap_or_default().to_owned()
}

/// Who has a claim's work, or had it last.
fn stands(claim: &ClaimView) -> String {
    let (key, by) = (&claim.work.key, holder(claim));
    let doubt = match claim.state {
        ClaimState::Open if claim.recall.is_some() => ", evicted",
        ClaimState::Open if now().since(claim.heard) >= claim.lease => ", past its lease",
        ClaimState::Open => ", stalled",
        _ if claim.certainty != Certainty::Confirmed => ", unconfirmed",
        _ if claim.recall.is_some() => ", being stopped",
        _ => "",
    };
    match claim.ended.map(ago) {
        Some(when) if claim.state == ClaimState::Done => {
            format!("{key} is done (released by {by} {when})")
        }
        Some(when) => format!("{key} went to {by}, who gave it up {when}"),
        None => {
            let age = span(now().since(claim.claim.time));
            format!("{key} is held by {by} ({age}, heard {}{doubt})", heard(claim))
        }
    }
}

/// A machine's name, or a hub's key.
pub fn witness(witness: &Attendance) -> String {
    witness.name.as_ref().map_or_else(|| hub_name(witness.node), ToString::to_string)
}

/// What follows its name.
pub fn absence(witness: &Attendance) -> String {
    match &witness.absence {
        None => "answers".to_owned(),
        Some(Absence::Silent(why)) if why == "no answer" => "did not answer".to_owned(),
        Some(Absence::Silent(why)) => format!("did not answer ({why})"),
        Some(Absence::Wiped) => "was wiped or repaired since it became a witness".to_owned(),
        Some(Absence::Copied) => {
            "runs from a copy or a backup, whose original may be running too".to_owned()
        }
        Some(Absence::Revoked) => "was revoked".to_owned(),
    }
}

/// Each that does not count, and why.
pub fn absences(nodes: &[Attendance]) -> String {
    let absent = nodes.iter().filter(|witness| witness.absence.is_some());
    let said =
        Vec::from_iter(absent.map(|it| format!("{} {}", witness(it), absence(it)))).join("; ");
    if said.is_empty() { "the witnesses are being changed".to_owned() } else { said }
}

/// What it means to go on without a majority, and without the `missing`.
pub fn at_risk(missing: &[Attendance]) -> String {
    let who = match missing {
        [] => "nor has any other machine".to_owned(),
        _ => format!("and {}", absences(missing)),
    };
    format!(
        "No majority of the present witnesses has answered, {who}. Work that is held or done there may be done again"
    )
}

/// Why an act was refused, and the remedy if there is just one.
pub fn denial(denial: &Denial) -> String {
    match denial {
        Denial::Taken(claim) => stands(claim),
        Denial::Lost(winner) => {
            format!("{}, so your claim is lost; stop working on it", stands(winner))
        }
        Denial::Evicted(own) => {
            let (key, why) = (&own.work.key, own.recall.as_ref().map_or("", |it| &it.reason));
            format!("{key} was taken back ({why}), so your claim is lost; stop working on it")
        }
        Denial::Done(claim) => format!("{}; to have it done once more, add --again", stands(claim)),
        Denial::OtherPaths(own) => format!(
            "{} is yours already, but without those paths; claim them under another key",
            own.work.key
        ),
        Denial::Unclaimed(wanted) => format!(
            "nobody holds {}; if you claimed it in a repository, run this there, or else claim it with `creatura cell claim {}`",
            work(wanted),
            shell_word(wanted.key.as_str())
        ),
        Denial::NoOffer(None) => "there is nothing to take".to_owned(),
        Denial::NoOffer(Some(wanted)) => format!(
            "{} is not on offer here; outside a work tree, `creatura task list` shows each repository's tasks",
            work(wanted)
        ),
        Denial::Awaited => {
            "there is nothing to take until a task that is held has ended".to_owned()
        }
        Denial::Unavailable(task) => tasks::unavailable(task),
        Denial::Objection(objection) => objection.to_string(),
        Denial::Unwitnessed(witnesses) if witnesses.is_empty() => {
            "this machine knows of no witnesses yet".to_owned()
        }
        Denial::Unwitnessed(witnesses) => {
            format!("too few witnesses answered: {}", absences(witnesses))
        }
        Denial::Contested => {
            "others kept claiming it, and nothing was settled in a minute; try again".to_owned()
        }
        Denial::TooLarge { bytes, bytes_max } => {
            format!("it would take {bytes} bytes and the limit is {bytes_max}; shorten the text")
        }
        Denial::BadKind(kind) => {
            format!("`{kind}` can't be a kind; your own are `x-` and up to 30 of a-z, 0-9 and `-`")
        }
        Denial::Revoked(revocation) => revoked(revocation),
    }
}

/// What a revoked machine is told.
pub fn revoked(revocation: &Revoked) -> String {
    let (when, why) = (ago(revocation.time), &revocation.reason);
    format!(
        "this machine was revoked {when} ({why}); to join again, run `creatura cell leave` and get a new ticket or runner's secret"
    )
}

/// `1.5 MB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// What a fork means, and what to do.
pub fn fork(fork: &Fork) -> String {
    format!(
        "{} on {} has forked at its entry {}: that home was copied, or lost entries and wrote before it had them back. \
         Both branches are kept. If two machines share it, run `creatura cell leave` on one. \
         Then `creatura cell dismiss-forks` on the owner's machine ends this notice.",
        fork.author.name, fork.author.vessel_name, fork.seq
    )
}

/// `text` as one word of a POSIX shell, for commands that the user may paste.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+,=".contains(c);
    if text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// What an entry of the board's says, or a hello.
pub fn entry(line: &Line) -> String {
    let with = |start: String, words: Option<&str>| {
        words.map_or(start.clone(), |it| format!("{start}: {it}"))
    };
    let raw = || String::from_utf8_lossy(&line.payload);
    if let (hello::KIND, Ok(Hello { hardware: machine, addresses, .. })) =
        (&*line.kind, serde_json::from_slice(&line.payload))
    {
        return hardware(&machine)
            + &addresses.first().map(|address| format!(", at {address}")).unwrap_or_default();
    }
    match Payload::read(&line.kind, &line.payload) {
        Payload::Claim(claim) => {
            let paths = claim.paths.map(|it| format!(" [{}]", paths(&it))).unwrap_or_default();
            let start = format!("{}{paths}, generation {}", work(&claim.work), claim.generation);
            with(start, claim.goal.as_deref())
        }
        Payload::Confirm(verdict) | Payload::Stand(verdict) | Payload::Yield(verdict) => {
            let mut parts = vec![format!("{}, claim {}", verdict.work.key, verdict.claim.short())];
            let witnesses = Vec::from_iter(verdict.witnesses.iter().map(|id| id.short())).join(" ");
            parts.extend((!witnesses.is_empty()).then(|| format!("witnessed by {witnesses}")));
            parts.extend(verdict.takes.iter().map(|it| format!("takes over {}", it.claim.short())));
            parts.extend(verdict.to.map(|to| format!("lost to {}", to.claim.short())));
            parts.join(", ")
        }
        Payload::Decline(decline) => with(decline.work.key.to_string(), decline.reason.as_deref()),
        Payload::Progress(report) | Payload::Release(report) | Payload::Handoff(report) => {
            let delivered = if report.delivered { " (delivered)" } else { "" };
            let head = tasks::head(&report.head).map(|it| format!(" ({it})")).unwrap_or_default();
            let review = if report.review.is_some() { ", for review" } else { "" };
            let assurance = report.head.proof.as_ref().and_then(|proof| proof.assurance);
            let found = assurance.map(label).into_iter().chain(tasks::checks(&report.head));
            let found = String::from_iter(found.map(|it| format!(", {it}")));
            with(format!("{}{delivered}{head}{review}{found}", report.work.key), report.words())
        }
        Payload::Intent(intent) => with(
            format!("{} {}", label(intent.wish), intent.report.work.key),
            intent.report.words(),
        ),
        Payload::Wait(wait) => format!("{}, number {}", work(&wait.work), wait.number),
        Payload::Leave(leave) => work(&leave.work),
        Payload::Roll(roll) => format!("for the witnesses that {} proposes", roll.set.short()),
        Payload::Repository(said) => {
            let names = said.names.iter().map(|name| format!(", also {name}"));
            let commits = said.commits.iter().map(|commit| format!(", first commit {commit:.12}"));
            said.repo.to_string() + &String::from_iter(names.chain(commits))
        }
        Payload::Task(edit) => {
            let proposed = if edit.allowance.is_none() { " (proposed)" } else { "" };
            format!("{}{proposed}: {}", work(&edit.work), tasks::edit_said(&edit, usize::MAX))
        }
        Payload::Comment(comment) => with(comment.work.key.to_string(), Some(&comment.text)),
        Payload::Heartbeat(_) => String::new(),
        Payload::Warning(warning) => with(warning.subject, Some(&warning.evidence)),
        Payload::File(file) => {
            let (id, readers) = (file.artifact.short(), file.recipients.len());
            format!("{id}, {}, sealed for {readers}", size(file.size))
        }
        _ if line.payload.is_empty() => {
            "(encrypted under a key that this machine lacks)".to_owned()
        }
        Payload::Unknown if line.kind.starts_with("x-") => raw().into_owned(),
        Payload::Unreadable | Payload::Unknown if *line.payload == *ERASED_PAYLOAD => {
            REDACTED.to_owned()
        }
        Payload::Unreadable => format!("(a payload that this version can't read) {}", raw()),
        Payload::Unknown => format!("(a kind that this version does not know) {}", raw()),
    }
}

/// `linux x86_64, 2 CPUs, 8 GiB`.
pub fn hardware(Hardware { os, arch, cpus, memory_gib, .. }: &Hardware) -> String {
    if os.is_empty() {
        return "unknown hardware".to_owned();
    }
    format!("{os} {arch}, {cpus} CPUs, {memory_gib} GiB")
}

/// Where earlier holders left the work, and what others have warned of.
pub fn briefing(briefing: &Briefing) -> Vec<String> {
    let previous = briefing.previous.iter().map(|claim| {
        let how = claim.closing.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let goal = claim.goal.as_ref().map(|goal| format!(" Its goal: {goal}")).unwrap_or_default();
        let head = tasks::head(&claim.head).map(|it| format!(", on {it}")).unwrap_or_default();
        format!("Held before by {} (last heard {}{head}){how}.{goal}", holder(claim), heard(claim))
    });
    let said = [("step", &briefing.steps), ("warning", &briefing.warnings)].map(|(kind, lines)| {
        lines.iter().map(move |line| format!("  {kind}, {}: {}", ago(line.order.time), entry(line)))
    });
    previous.chain(said.into_iter().flatten()).collect()
}

/// A sentence if the claim is on a task that no worker would be given.
pub fn task_doubt(grant: &Grant) -> Option<String> {
    let mut task = grant.briefing.task.as_ref()?.task.clone();
    task.state = task.unheld;
    (!matches!(task.unheld, TaskState::Ready | TaskState::Done))
        .then(|| format!("As a task, {}.", tasks::stands(&task)))
}

/// A sentence for each claim that may be on the same work as this one.
pub fn near_matches(Grant { claim: own, briefing, .. }: &Grant) -> Vec<String> {
    let remark = |other: &ClaimView| {
        let place = match (&own.work.repo, &other.work.repo) {
            (Some(_), None) => " for the whole fleet",
            _ => "",
        };
        format!(
            "Near match: {}{place} is held by {}. That counts as other work than {}; if it is the same, hand this off.",
            work(&other.work),
            holder(other),
            work(&own.work)
        )
    };
    let namesake = briefing.namesake.iter().map(|task| {
        let (task, own) = (work(task), work(&own.work));
        format!("Near match: there is a task {task}. That counts as other work than {own}; if it is the same, hand this off.")
    });
    briefing.near.iter().map(remark).chain(namesake).collect()
}

/// A sentence for each claim that loses to the row's, or ran beside it. A takeover is no conflict.
pub fn conflicts(row: &BoardRow) -> Vec<String> {
    let BoardRow { standing, rivals, displaced, .. } = row;
    let conflict = |rival: &ClaimView| {
        let (loser, key) = (holder(rival), &rival.work.key);
        if row.twice().any(|claim| claim.claim == rival.claim) {
            let how = if rival.state == ClaimState::Done { "" } else { ", which did not finish" };
            return format!("{key} ran twice: under {}, and under {loser}{how}.", holder(standing));
        }
        let what = if rival.ended.is_some() && rival.generation < standing.generation {
            format!("held {key} before")
        } else if rival.work == standing.work {
            format!("also claimed {key}")
        } else {
            format!("claimed paths of {} for {key}", standing.work.key)
        };
        let how = if rival.ended.is_some() { "lost" } else { "loses" };
        format!("{loser} {what}, and {how} to {}.", holder(standing))
    };
    // One that is still asking has been told nothing, and will yield by itself.
    let told = rivals.iter().filter(|claim| claim.certainty > Certainty::Asking);
    told.chain(displaced.iter().filter(|claim| !claim.is_taken_over)).map(conflict).collect()
}

/// This program, as the user called it.
pub fn program() -> String {
    let program = std::env::args_os().next().unwrap_or_else(|| "creatura".into());
    shell_word(&program.to_string_lossy())
}

/// A node is shut out, and its revocation has not followed.
pub fn half_revoked(node: VesselId) -> String {
    format!(
        "the revocation of {0} was cut short, and has made nothing void; on the owner's machine, run \
         `creatura cell revoke {0} --reason TEXT` again, with any --keep or --drop flags that it had",
        node.short()
    )
}
