//! Facts from the ledger, put as a person would say them.

use std::time::Duration;

use creatura_actors::now;
use creatura_ledger::{
    Absence, Attendance, Denial, Footing, Fork, OfferState, Paths, Revoked, Standing, State,
    Timestamp, VesselId, Work,
};

/// `20 s`, `12 min`, `5 h` or `3 days`.
pub(crate) fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(crate) fn ago(time: Timestamp) -> String {
    format!("{} ago", span(now().since(time)))
}

pub(crate) fn entries(count: u64) -> String {
    if count == 1 { "1 entry".to_owned() } else { format!("{count} entries") }
}

/// `claude-code on laptop`, with the session if there is one.
pub(crate) fn holder(claim: &Standing) -> String {
    let session = claim.session.as_ref().map(|session| format!(", session {session}"));
    format!("{} on {}{}", claim.holder.name, claim.holder.vessel_name, session.unwrap_or_default())
}

/// A holder's silence counts from when its entry arrived, but people ask when it was written.
pub(crate) fn heard(claim: &Standing) -> String {
    ago(claim.heard.min(claim.last_entry))
}

/// `issue-42`, or `issue-42 in github.com/acme/shop`.
pub(crate) fn work(work: &Work) -> String {
    work.repo.as_ref().map_or(work.key.to_string(), |repo| format!("{} in {repo}", work.key))
}

pub(crate) fn paths(paths: &Paths) -> String {
    Vec::from_iter(paths.globs.iter().map(|glob| glob.as_str())).join(" ")
}

/// The file that a session's reservation is of.
pub(crate) fn file(claim: &Standing) -> String {
    let key = claim.work.key.as_str();
    key.split_once(':').map_or(key, |(_, path)| path).to_owned()
}

/// A state, as `--json` spells it.
pub(crate) fn label(state: impl serde::Serialize) -> String {
    serde_json::json!(state).as_str().unwrap_or_default().to_owned()
}

/// Who has a claim's work, or had it last.
fn stands(claim: &Standing) -> String {
    let (key, by) = (&claim.work.key, holder(claim));
    let doubt = match claim.state {
        State::Open if claim.recall.is_some() => ", evicted",
        State::Open if now().since(claim.heard) >= claim.lease => ", past its lease",
        State::Open => ", stalled",
        _ if claim.footing != Footing::Confirmed => ", unconfirmed",
        _ if claim.recall.is_some() => ", being stopped",
        _ => "",
    };
    match claim.ended.map(ago) {
        Some(when) if claim.state == State::Done => {
            format!("{key} is done (released by {by} {when})")
        }
        Some(when) => format!("{key} went to {by}, who gave it up {when}"),
        None => {
            let age = span(now().since(claim.claim.time));
            format!("{key} is held by {by} ({age}, heard {}{doubt})", heard(claim))
        }
    }
}

pub(crate) fn witness(it: &Attendance) -> String {
    it.name.as_ref().map_or_else(|| hub(it.node), ToString::to_string)
}

/// What follows its name.
pub(crate) fn absence(it: &Attendance) -> String {
    match &it.absence {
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

pub(crate) fn absences(nodes: &[Attendance]) -> String {
    let absent = nodes.iter().filter(|it| it.absence.is_some());
    let said =
        Vec::from_iter(absent.map(|it| format!("{} {}", witness(it), absence(it)))).join("; ");
    if said.is_empty() { "the witnesses are being changed".to_owned() } else { said }
}

/// What it means to go on without a majority, and without the `missing`.
pub(crate) fn at_risk(missing: &[Attendance]) -> String {
    let who = match missing {
        [] => "nor has any other machine".to_owned(),
        _ => format!("and {}", absences(missing)),
    };
    format!(
        "No majority of the present witnesses has answered, {who}. Work that is held or done there may be done again"
    )
}

/// What mends a lack of `witnesses`.
pub(crate) fn ways_on(cx: &crate::Context, witnesses: &[Attendance]) -> String {
    let has = |absence: Absence| witnesses.iter().any(|it| it.absence.as_ref() == Some(&absence));
    let is_silent = |it: &&Attendance| matches!(it.absence, Some(Absence::Silent(_)));
    let silent = Vec::from_iter(witnesses.iter().filter(is_silent));
    let how = match silent.iter().any(|it| it.name.is_some()) {
        true => " (a machine needs `creatura up`)",
        false => "",
    };
    let back = format!(
        "Bring {} back{how}",
        Vec::from_iter(silent.iter().map(|it| witness(it))).join(", ")
    );
    let first = if silent.is_empty() { String::new() } else { format!("{back}, if you can. ") };
    if witnesses.is_empty() && cx.home.identity().is_ok_and(|me| me.is_runner()) {
        "This runner's hub did not answer, or is empty until a machine of the fleet syncs with it. If \
         the hub was replaced, the runner needs a new secret."
            .to_owned()
    } else if witnesses.is_empty() {
        format!(
            "Run `{}` in reach of the fleet. If its owner's machine has not been upgraded, do that first.",
            cx.command("cell sync")
        )
    } else if has(Absence::Copied) {
        format!(
            "{first}If the original is gone for good, run `creatura witnesses auto --force` on the owner's machine."
        )
    } else if has(Absence::Wiped) || has(Absence::Revoked) || silent.is_empty() {
        format!(
            "{first}Run `creatura cell sync` on the owner's machine, on each other, and on the owner's again; \
             or there, `creatura witnesses auto --force`."
        )
    } else {
        format!(
            "{back}, or choose others on the owner's machine with `creatura witnesses set NODE…`."
        )
    }
}

pub(crate) fn denial(denial: &Denial) -> String {
    match denial {
        Denial::Taken(claim) => stands(claim),
        Denial::Lost(winner) => {
            format!("{}, so your claim is lost; stop working on it", stands(winner))
        }
        Denial::Evicted(own) => {
            let why = own.recall.as_ref().map_or("", |it| &it.reason);
            format!(
                "{} was taken back ({why}), so your claim is lost; stop working on it",
                own.work.key
            )
        }
        Denial::Done(claim) => format!("{}; to have it done once more, add --again", stands(claim)),
        Denial::OtherPaths(own) => format!(
            "{} is yours already, but without those paths; claim them under another key",
            own.work.key
        ),
        Denial::Unclaimed(it) => format!(
            "nobody holds {}; if you claimed it in a repository, run this there, or else claim it with `creatura cell claim {}`",
            work(it),
            shell_word(it.key.as_str())
        ),
        Denial::NoOffer(None) => "there is nothing to take".to_owned(),
        Denial::NoOffer(Some(it)) => {
            format!(
                "{} is not on offer here; `creatura cell offers` lists what is, and in which repository",
                work(it)
            )
        }
        Denial::Unavailable(it) => {
            let why = match it.state {
                OfferState::Done => "is done".to_owned(),
                OfferState::Expired => "has expired".to_owned(),
                OfferState::Withdrawn => "was withdrawn".to_owned(),
                _ if it.failures < it.offer.max_attempts => "is for another machine".to_owned(),
                _ => format!(
                    "is set aside: it has failed {} of {} attempts",
                    it.failures, it.offer.max_attempts
                ),
            };
            format!("the offer of {} {why}", it.offer.work.key)
        }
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
        Denial::Revoked(it) => revoked(it),
        other => format!("{other:?}"),
    }
}

pub(crate) fn revoked(it: &Revoked) -> String {
    format!(
        "this machine was revoked {} ({}); to join again, run `creatura cell leave` and get a new ticket or runner's secret",
        ago(it.time),
        it.reason
    )
}

/// A hub has no name but its key.
pub(crate) fn hub(key: VesselId) -> String {
    format!("hub {}", key.short())
}

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

pub(crate) fn fork(fork: &Fork) -> String {
    format!(
        "{} on {} has forked at its entry {}: that home was copied, or lost entries and wrote before it had them back. \
         Both branches are kept. If two machines share it, run `creatura cell leave` on one.",
        fork.author.name, fork.author.vessel_name, fork.seq
    )
}

/// `text` as one word of a POSIX shell, for commands that the user may paste.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+,=".contains(c);
    if text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// This program, as the user typed it.
pub(crate) fn program() -> String {
    let program = std::env::args_os().next().unwrap_or_else(|| "creatura".into());
    shell_word(&program.to_string_lossy())
}
