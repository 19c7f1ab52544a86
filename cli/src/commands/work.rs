//! `cell claim`, `progress`, `release`, `handoff`, `heartbeat` and `warn`.

use std::time::Duration;

use anyhow::{Result, bail};
use creatura_actors::api::{Review, Write, Written};
use creatura_ledger::{Act, Bid, Denial, Name, Standing, WorkKey};
use serde_json::{Value, json};

use super::board::holder_json;
use super::runner;
use crate::output::note;
use crate::{Context, Outcome, words};

/// The cell and session that a command speaks for.
pub(crate) struct Writer {
    pub(crate) cell: Name,
    pub(crate) session: Option<Name>,
}

impl Writer {
    pub(super) fn write(&self, cx: &Context, acts: Vec<Act>, review: Review) -> Result<Written> {
        let mut written =
            cx.home.call(Write::new(self.cell.clone(), self.session.clone(), acts, review))?;
        if !written.acted.entries.is_empty() && runner::deliver(cx)? {
            written.unheard = false;
        }
        Ok(written)
    }

    pub(crate) fn claim(
        &self,
        cx: &mut Context,
        key: WorkKey,
        goal: Option<String>,
        lease: Option<Duration>,
        again: bool,
    ) -> Result<Outcome> {
        let mut bid = Bid::new(key.clone());
        (bid.goal, bid.lease_ms, bid.again) = (goal, lease.map(|it| it.as_millis() as u64), again);
        let Written { acted, row, unheard, .. } =
            self.write(cx, vec![Act::Claim(bid)], Review::Key(key.clone()))?;
        let standing = row.map(|row| row.standing);
        let json = json!({
            "claim": acted.entries.first(),
            "key": key,
            "held": acted.denial.is_none(),
            "state": standing.as_ref().map(|it| it.state),
            "confirmed": false,
            "generation": standing.as_ref().map(|it| it.generation),
            "holder": standing.as_ref().map(holder_json),
        });
        if let Some(denial) = &acted.denial {
            return refuse(cx, denial, &json);
        }
        let by = standing.as_ref().map(words::holder).unwrap_or_default();
        cx.out.result(&json, || vec![format!("{key} is yours ({by}).")]);
        if unheard {
            cx.out.flush();
            note(
                "This machine is not in step with the fleet, so another may have claimed it too. The earlier claim wins when they sync.",
            );
        }
        Ok(Outcome::Done)
    }

    pub(crate) fn progress(
        &self,
        cx: &mut Context,
        key: WorkKey,
        text: String,
        delivered: bool,
    ) -> Result<Outcome> {
        self.say(cx, format!("Recorded a step on {key}."), Act::Progress { key, text, delivered })
    }

    pub(crate) fn release(
        &self,
        cx: &mut Context,
        key: WorkKey,
        evidence: Option<String>,
    ) -> Result<Outcome> {
        self.say(cx, format!("{key} is done."), Act::Release { key, evidence })
    }

    pub(crate) fn handoff(
        &self,
        cx: &mut Context,
        key: WorkKey,
        reason: Option<String>,
    ) -> Result<Outcome> {
        self.say(cx, format!("Gave {key} back."), Act::Handoff { key, reason })
    }

    pub(crate) fn warn(
        &self,
        cx: &mut Context,
        subject: String,
        evidence: String,
    ) -> Result<Outcome> {
        self.say(
            cx,
            format!("Recorded a warning about {subject}."),
            Act::Warning { subject, evidence },
        )
    }

    pub(crate) fn heartbeat(&self, cx: &mut Context) -> Result<Outcome> {
        self.say(cx, "Recorded a heartbeat.".to_owned(), Act::Heartbeat {})
    }

    fn say(&self, cx: &mut Context, done: String, act: Act) -> Result<Outcome> {
        let review =
            if matches!(act, Act::Heartbeat {}) { Review::Losses } else { Review::Nothing };
        let Written { acted, lost, .. } = self.write(cx, vec![act], review)?;
        let mut json = json!({ "entry": acted.entries.first() });
        let Some(denial) = acted.denial.or(lost) else {
            cx.out.result(&json, || vec![done]);
            return Ok(Outcome::Done);
        };
        if let Some(claim) = standing_in(&denial) {
            (json["key"], json["state"], json["holder"]) =
                (json!(claim.key), json!(claim.state), holder_json(claim));
        }
        refuse(cx, &denial, &json)
    }
}

fn standing_in(denial: &Denial) -> Option<&Standing> {
    match denial {
        Denial::Taken(claim) | Denial::Lost(claim) | Denial::Done(claim) => Some(claim),
        _ => None,
    }
}

/// Whether the board refused the act, and not its form.
pub(super) fn is_not_yours(denial: &Denial) -> bool {
    standing_in(denial).is_some() || matches!(denial, Denial::Unclaimed(_))
}

fn refuse(cx: &mut Context, denial: &Denial, json: &Value) -> Result<Outcome> {
    if !is_not_yours(denial) {
        bail!(words::denial(denial));
    }
    let mut json = json.clone();
    json["error"] = json!(words::denial(denial));
    cx.out.result(&json, Vec::new);
    note(&words::denial(denial));
    Ok(Outcome::NotYours)
}
