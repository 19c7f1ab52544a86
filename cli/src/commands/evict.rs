//! `cell evict`.

use std::time::{Duration, Instant};

use anyhow::Result;
use creatura_actors::api::{Evict, ReadKey};
use creatura_actors::now;
use creatura_ledger::{Denial, GRACE_MAX, State, Work};
use serde_json::json;

use super::board::claim_json;
use super::sync;
use super::work::refuse;
use crate::{Context, Outcome, words};

/// Long enough for a guard to hear, even with no node, and to stop its command.
const STOP_TIME_MAX: Duration = GRACE_MAX.saturating_add(Duration::from_secs(4));
const POLL: Duration = Duration::from_millis(100);

pub(crate) fn evict(cx: &mut Context, work: Work, reason: Option<String>) -> Result<Outcome> {
    cx.home.owner_key()?;
    let refusal = json!({ "key": work.key, "evicted": null, "free": false });
    if let Some(denial @ Denial::Unwitnessed(witnesses)) = &sync::tell(&cx.home)?.shortfall {
        let ways = words::ways_on(cx, witnesses);
        let message = format!("nobody was evicted, since {}. {ways}", words::denial(denial));
        return refuse(cx, denial, refusal, &message);
    }
    let held = match cx.home.call(Evict::new(work.clone(), reason))? {
        Ok(held) => held,
        Err(denial) => {
            let message = format!(
                "nobody holds {}; `{}` shows what is held",
                words::work(&work),
                cx.command("cell board")
            );
            return refuse(cx, &denial, refusal, &message);
        }
    };
    let mut opens = None;
    let is_free = await_stop(|| {
        sync::tell(&cx.home)?;
        let row = cx.home.call(ReadKey::new(held.work.clone()))?.map(|it| it.standing);
        opens =
            row.filter(|it| it.claim == held.claim && it.state == State::Held).map(|it| it.opens);
        Ok(opens.is_none())
    })?;
    let (by, key) = (words::holder(&held), &held.work.key);
    let line = match opens {
        None => format!("Evicted {by}. {key} is free."),
        Some(time) => format!(
            "Evicted {by}, which has not answered. Its command is stopped within its lease, and {key} is free in {} at most.",
            words::span(time.since(now()))
        ),
    };
    cx.out.result(&json!({ "key": key, "evicted": claim_json(&held), "free": is_free }), || {
        vec![line]
    });
    Ok(Outcome::Done)
}

/// Whether `is_over` came true in the time that a guard may need.
pub(super) fn await_stop(mut is_over: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_over()? {
        if start.elapsed() > STOP_TIME_MAX {
            return Ok(false);
        }
        std::thread::sleep(POLL);
    }
    Ok(true)
}
