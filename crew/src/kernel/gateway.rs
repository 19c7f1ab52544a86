//! The one way to a model. It meters every request, and keeps none of its words.

use creatura_actors::Result;
use creatura_agent::seats::{Function, Model, Turn};
use serde_json::{Value, json};

use super::asks::{AskRecord, Running};
use super::{KernelState, POLL, lock};
use crate::CrewEntry;
use crate::storage::models::Mind;
use crate::text::clip;
use crate::wire::{Ask, Heard};

const TOKENS_OUT_MAX: u32 = 1024;
/// By which tokens are reckoned where an endpoint has not counted them.
const BYTES_PER_TOKEN: usize = 4;

impl KernelState {
    pub(super) fn think(
        &self,
        job: &AskRecord,
        turns: &[Turn],
        functions: &[Function],
    ) -> Result<Value> {
        let tokens_in = reckon(json!((turns, functions)).to_string().len());
        let (mind, note) = self.reserve(job, tokens_in)?;
        let thought = self.request(job, &mind, note, turns, functions, tokens_in);
        let _turn = lock(&self.purse);
        self.asks.change(&job.ask.id, |running| running.reserved = 0.0);
        thought
    }

    /// Chooses a mind, and waits while the seat's other requests may spend all that it has left.
    fn reserve(&self, job: &AskRecord, tokens_in: u64) -> Result<(Mind, Option<String>)> {
        let Some(preferred) = &job.plan.mind else {
            bail!("My template names no `mind`, so I can't think.");
        };
        while !job.halt.is_pulled() {
            let turn = lock(&self.purse);
            let (mind, note, left) = self.storage.choose_mind(&job.ask, &preferred.model)?;
            let of_seat =
                |other: &Running| (other.job.ask.seat == job.ask.seat).then_some(other.reserved);
            if self.asks.each(of_seat).iter().sum::<f64>() < left {
                let cost = mind.cost([tokens_in, TOKENS_OUT_MAX.into()]);
                self.asks.change(&job.ask.id, |running| running.reserved = cost);
                return Ok((mind, note));
            }
            drop(turn);
            std::thread::sleep(10 * POLL);
        }
        Err(err!("that ask is over"))
    }

    fn request(
        &self,
        job: &AskRecord,
        mind: &Mind,
        note: Option<String>,
        turns: &[Turn],
        functions: &[Function],
        tokens_in: u64,
    ) -> Result<Value> {
        let Ask { id, seat, .. } = &job.ask;
        let unreached = |why: &dyn std::fmt::Display| {
            err!(
                "My mind, {}, failed: {why}. `creatura crew minds assign {seat} MIND` gives me another.",
                mind.name
            )
        };
        let mut endpoint = mind.endpoint().map_err(|why| unreached(&why))?;
        endpoint.halt = job.halt.clone();
        let model = Model::new(endpoint).map_err(|why| unreached(&why))?;
        let mut is_new = true;
        let answer = model.talk(turns, functions, TOKENS_OUT_MAX, &mut |words| {
            if words.is_empty() {
                return;
            }
            self.asks.change(id, |running| {
                running.note.clone_from(&note);
                let needs_gap = std::mem::take(&mut is_new) && !running.reply.is_empty();
                let gap = if needs_gap { "\n\n" } else { "" };
                running.tell(Heard::Words(format!("{gap}{words}")));
            });
        });
        if answer.is_capped {
            let words = format!("\n\n(Cut off at {TOKENS_OUT_MAX} tokens. Ask me to go on.)");
            self.asks.tell(id, Heard::Words(words));
        }
        let was_heard = answer.failure.is_none() || !answer.text.is_empty() || job.halt.is_pulled();
        let bytes_out = answer.text.len() + json!(answer.calls).to_string().len();
        if let Some(tokens) = answer.tokens.or(was_heard.then_some([tokens_in, reckon(bytes_out)]))
        {
            let dollars = self.storage.charge(seat, mind, tokens)?;
            let (model, [tokens_in, tokens_out]) = (clip(mind.model(), 200), tokens);
            let meter = CrewEntry::Meter { ask: id.clone(), model, tokens_in, tokens_out, dollars };
            self.note(seat, meter);
        }
        answer.failure.map_or(Ok(json!(answer.calls)), |why| Err(unreached(&why)))
    }
}

fn reckon(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
