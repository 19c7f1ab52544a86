//! Telling a person how a claim has fared, or an entry that its holder writes.

use anyhow::{Result, bail};
use creatura_actors::api::Wanted;
use creatura_actors::claiming::Stop;
use creatura_actors::client::{ClaimRequest, Grant, HeldClaim, Signals};
use creatura_actors::machine::now;
use creatura_board::quorum::{Absence, Attendance};
use creatura_board::{Certainty, ClaimState, Denial};
use pollster::FutureExt;
use serde::Serialize;
use serde_json::json;

use crate::answers::RefusalAnswer;
use crate::context::{Context, Outcome};
use crate::output::note;
use crate::words;

/// Asks, and says why it waits. A refusal is printed, and gives the command's outcome.
pub fn ask(
    cx: &mut Context,
    request: &ClaimRequest,
    signals: Option<&mut Signals>,
) -> Result<Result<Grant, Outcome>> {
    match cx.client.ask(request, signals, |denial| note_waiting(cx, request, denial)).block_on()? {
        Ok(grant) => Ok(Ok(grant)),
        Err(denial) => refuse_claim(cx, request, &denial).map(Err),
    }
}

/// Says on standard error why `request` waits.
pub fn note_waiting(cx: &Context, request: &ClaimRequest, denial: &Denial) {
    let is_unwitnessed = matches!(denial, Denial::Unwitnessed(_));
    let why = if is_unwitnessed { words::denial(denial) } else { explain(cx, request, denial) };
    note(&format!("Waiting: {why}"));
}

/// Says on standard error all that a new holder should know.
pub fn note_grant(grant: &Grant) {
    note_doubt(grant);
    words::briefing(&grant.briefing).iter().for_each(|line| note(line));
}

/// Says so if the claim is unconfirmed, its task is not ready, or another may be on the same work.
pub fn note_doubt(grant @ Grant { claim, is_heard, .. }: &Grant) {
    words::near_matches(grant).iter().for_each(|line| note(line));
    words::task_doubt(grant).iter().for_each(|line| note(line));
    if claim.certainty != Certainty::Confirmed {
        let why = if *is_heard { "no majority of witnesses agreed" } else { "no witness answered" };
        note(&format!(
            "The claim on {} is unconfirmed: {why}. It is confirmed or lost when this machine next syncs.",
            claim.work.key
        ));
    }
}

/// Says that what was just written is on this machine alone.
pub fn note_unsent(cx: &mut Context) {
    note_untold(cx, "The witnesses have not");
}

/// The same of others, who are named up to their verb.
pub fn note_untold(cx: &mut Context, who_has_not: &str) {
    cx.out.flush();
    note(&format!("{who_has_not} heard of it; `{}` tells them.", cx.command("cell sync")));
}

/// Prints the refusal of a claim.
pub fn refuse_claim(cx: &mut Context, request: &ClaimRequest, denial: &Denial) -> Result<Outcome> {
    let message = explain(cx, request, denial);
    refuse(cx, denial, RefusalAnswer::new(&request.wanted, denial), &message)
}

/// Prints any refusal: `answer` with `message` as its `error`. One of the act's form is a failure.
pub fn refuse(
    cx: &mut Context,
    denial: &Denial,
    answer: impl Serialize,
    message: &str,
) -> Result<Outcome> {
    let (outcome, mut answer) = (outcome_of(denial), json!(answer));
    if outcome == Outcome::Failed {
        bail!("{message}");
    }
    answer["error"] = json!(message);
    cx.out.result(&answer, Vec::new);
    note(message);
    Ok(outcome)
}

/// How a command ends that meets `denial`.
pub fn outcome_of(denial: &Denial) -> Outcome {
    match denial {
        Denial::Unwitnessed(_) => Outcome::Unwitnessed,
        Denial::TooLarge { .. }
        | Denial::BadKind(_)
        | Denial::Objection(_)
        | Denial::Revoked(_) => Outcome::Failed,
        _ => Outcome::NotYours,
    }
}

/// Why a claim was refused, and what can be done.
pub fn explain(cx: &Context, request: &ClaimRequest, denial: &Denial) -> String {
    let mut said = words::denial(denial);
    if let (Wanted::Key(bid), Some(other)) = (&request.wanted, denial.claim())
        && let Some((own, theirs)) = bid.work.repo.as_ref().zip(other.work.repo.as_ref())
        && own != theirs
    {
        said += &format!(
            "; that claim is in {theirs}, which has this repository's history or remote. If this is \
             another project, run `git remote add creatura URL` in each clone, with a URL of its own"
        );
    }
    let rival = match denial {
        Denial::Taken(rival) => rival,
        Denial::Unwitnessed(witnesses) => {
            let is_runner = cx.client.is_runner().unwrap_or_default();
            let ways = ways_on(cx, witnesses);
            let offline = match () {
                () if is_runner => " A runner can't work --offline.",
                () if request.wanted.terms().witness.is_some() => "",
                () => " To work unconfirmed, and risk that another does too, add --offline.",
            };
            return format!(
                "nothing was claimed, since {said}. {ways} To keep trying, add --wait.{offline}"
            );
        }
        _ => return said,
    };
    let reserved = match (&request.wanted, &rival.paths) {
        (Wanted::Key(bid), Some(theirs))
            if bid.work.key != rival.work.key
                || bid.work.repo.is_some() != rival.work.repo.is_some() =>
        {
            bid.paths.as_ref().and_then(|mine| theirs.overlap(mine))
        }
        _ => None,
    };
    let reserved = reserved.map(|glob| format!("{glob} is reserved: ")).unwrap_or_default();
    let remedy = match rival.state {
        ClaimState::Open => "; a takeover needs a majority of witnesses, so try again in reach of \
                the fleet, or use --force if you know that the holder is gone"
            .to_owned(),
        // Silence counts from when this machine heard, which is later than the message shows.
        _ if now().since(rival.last_entry) > rival.lease / 2 => {
            let left = rival.opens.since(now());
            format!("; if it stays silent, this machine can take over in {}", words::span(left))
        }
        _ => String::new(),
    };
    format!("{reserved}{said}{remedy}")
}

/// Why a holder's entry was not written.
pub fn explain_word(cx: &Context, denial: &Denial) -> String {
    let Denial::Unwitnessed(witnesses) = denial else { return words::denial(denial) };
    format!(
        "nothing was written: your lease has lapsed, so another may have the work, and {}. {} Then run this again.",
        words::denial(denial),
        ways_on(cx, witnesses)
    )
}

/// Why a change to tasks was not written.
pub fn explain_change(denial: &Denial) -> String {
    match denial {
        Denial::Contested => {
            "a revocation is being carried out; try again in a few seconds".to_owned()
        }
        Denial::Unavailable(task) => words::tasks::stands(task),
        other => words::denial(other),
    }
}

/// Why a holder had to stop.
pub fn explain_stop(cx: &Context, held: &HeldClaim, stop: &Stop) -> String {
    let own = held.claim();
    let (key, lease) = (&own.work.key, humantime::format_duration(own.lease));
    match stop {
        Stop::Lost(denial) => words::denial(denial),
        Stop::Recalled(it) if it.is_eviction => format!("{key} was taken back: {}", it.reason),
        Stop::Recalled(recall) => format!("{key} was handed off: {}", recall.reason),
        Stop::Ended => format!("its claim on {key} was ended from outside"),
        Stop::Lapsed => {
            let why = match held.trouble() {
                // That the claim is gone follows from the lapse, and is not its cause.
                None | Some(Ok(Denial::Unclaimed(_))) => "no answer came in time: the witnesses, the node or this process were frozen, cut off or too slow".to_owned(),
                Some(Ok(denial)) => words::denial(&denial),
                Some(Err(error)) => error.to_string(),
            };
            let witnesses = cx.command("witnesses");
            format!(
                "the lease of {lease} on {key} could not be renewed, since {why}; see `{witnesses}`, or give a longer --lease"
            )
        }
        Stop::Stalled => {
            let stall = humantime::format_duration(own.stall.unwrap_or_default());
            format!("{key} stalled: the witnesses heard of no `progress --delivered` for {stall}")
        }
        Stop::TimedOut => format!("{key} has had all of its --timeout"),
        Stop::Orphaned(pid) => format!("process {pid} has ended"),
    }
}

/// What mends a lack of `witnesses`.
pub fn ways_on(cx: &Context, witnesses: &[Attendance]) -> String {
    let has = |absence: Absence| witnesses.iter().any(|it| it.absence.as_ref() == Some(&absence));
    let is_silent = |witness: &&Attendance| matches!(witness.absence, Some(Absence::Silent(_)));
    let silent = Vec::from_iter(witnesses.iter().filter(is_silent));
    let has_machine = silent.iter().any(|witness| witness.name.is_some());
    let how = if has_machine { " (a machine needs `creatura up`)" } else { "" };
    let names = Vec::from_iter(silent.iter().copied().map(words::witness)).join(", ");
    let back = format!("Bring {names} back{how}");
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
