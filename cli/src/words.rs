//! Facts from the ledger, put as a person would say them.

use std::time::Duration;

use creatura_actors::now;
use creatura_ledger::{
    Denial, Fork, PAYLOAD_BYTES_MAX, Revoked, Standing, State, Timestamp, VesselId,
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

fn held(claim: &Standing) -> String {
    let age = span(now().since(claim.claim.time));
    let silent = if claim.state == State::Open { ", past its lease" } else { "" };
    format!("{} is held by {} ({age}, heard {}{silent})", claim.key, holder(claim), heard(claim))
}

fn done(claim: &Standing) -> String {
    let when = ago(claim.ended.unwrap_or(claim.claim.time));
    format!("{} is done (released by {} {when})", claim.key, holder(claim))
}

pub(crate) fn denial(denial: &Denial) -> String {
    match denial {
        Denial::Taken(claim) => held(claim),
        Denial::Lost(winner) => format!(
            "{}, so your claim is lost; stop, and drop it with `creatura cell handoff {}`",
            if winner.state == State::Done { done(winner) } else { held(winner) },
            shell_word(winner.key.as_str())
        ),
        Denial::Done(claim) => {
            format!("{}; to do it once more, claim it with --again", done(claim))
        }
        Denial::Unclaimed(key) => format!(
            "nobody holds {key}; claim it first with `creatura cell claim {}`",
            shell_word(key.as_str())
        ),
        Denial::TooLarge(bytes) => format!(
            "the entry would hold {bytes} bytes and the limit is {PAYLOAD_BYTES_MAX}; shorten the text"
        ),
        Denial::BadKind(kind) => {
            format!("`{kind}` can't be a kind; your own are `x-` and up to 30 of a-z, 0-9 and `-`")
        }
        Denial::Revoked(it) => revoked(it),
        other => format!("{other:?}"),
    }
}

pub(crate) fn revoked(it: &Revoked) -> String {
    format!(
        "this machine was revoked {} ({}); to join again, run `creatura cell leave` and get a new ticket",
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
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+,".contains(c);
    if text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
