//! The one way to a model. It meters every request, and keeps none of its words.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use creatura_actors::{Error, Result};
use creatura_agent::models::{Answer, Function, Manner, Model, Round, Turn};
use serde_json::json;

use super::asks::{AskRecord, Running};
use super::{KernelState, POLL, lock};
use crate::CrewEntry;
use crate::storage::models::{Choice, Mind};
use crate::storage::purses::Toll;
use crate::text::clip;
use crate::wire::{Ask, Heard};

/// By which tokens are reckoned where an endpoint has not counted them.
const BYTES_PER_TOKEN: usize = 4;
/// With room for fewer tokens than this, no request is made.
const TOKENS_OUT_MIN: u32 = 16;
/// That one request may go to, one after another.
const MINDS_MAX: usize = 4;
/// With a mind that is overloaded, if there is another to go to.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
/// For this long after a failure, a mind is tried last.
const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Gateway {
    /// Held while what a seat has left is weighed against what its requests have reserved.
    weighing: Mutex<()>,
    /// By endpoint and model.
    manners: Mutex<BTreeMap<(String, String), Manner>>,
    /// By mind: when it last failed, and why.
    failures: Mutex<BTreeMap<String, (Instant, String)>>,
}

/// One request to one mind.
struct Request<'a> {
    job: &'a AskRecord,
    mind: &'a Mind,
    turns: &'a [Turn],
    functions: &'a [Function],
    /// As reckoned in, and at most out.
    tokens: [u64; 2],
    /// What the asker is told, if this mind answers.
    note: Option<String>,
    is_last: bool,
}

impl KernelState {
    /// A mind that is down before it has said anything leaves the request to the next.
    pub(super) fn think(
        &self,
        job: &AskRecord,
        turns: &[Turn],
        functions: &[Function],
    ) -> Result<Round> {
        let (seat, preferred) = (&job.ask.seat, job.plan.mind.as_ref().map(|it| it.model.as_str()));
        let Choice { mut minds, meant } = self.storage.choose_minds(&job.ask, preferred)?;
        let failed = lock(&self.gateway.failures).clone();
        minds.sort_by_key(|mind| failed.get(&mind.name).is_some_and(|(at, _)| at.elapsed() < REST));
        minds.truncate(MINDS_MAX);
        let tokens_in = reckon(json!((turns, functions)).to_string().len());
        let mut failures = String::new();
        for (index, mind) in minds.iter().enumerate() {
            let name = &mind.name;
            let cap = self.reserve(job, mind, tokens_in).map_err(|why| err!("{failures}{why}"))?;
            let note = (!mind.is_called(&meant)).then(|| {
                let own = minds.iter().find(|mind| mind.is_called(&meant));
                match own.and_then(|mind| lock(&self.gateway.failures).get(&mind.name).cloned()) {
                    Some((_, why)) => format!("(Answered by {name}, since {meant} is not available: {why})"),
                    None => format!("(Answered by {name}, since {meant} is not available. `creatura crew minds assign {seat} {name}` makes that the rule.)"),
                }
            });
            let (tokens, is_last) = ([tokens_in, cap.into()], index + 1 == minds.len());
            let answer =
                self.request(Request { job, mind, turns, functions, tokens, note, is_last });
            let weighing = lock(&self.gateway.weighing);
            self.asks.change(&job.ask.id, |running| running.reserved = Toll::default());
            drop(weighing);
            let (why, has_spoken) = match answer {
                Ok(Answer { failure: None, round, capped_at, .. }) => {
                    lock(&self.gateway.failures).remove(name);
                    return self.unless_cut_off(job, mind, round, capped_at, cap);
                }
                Ok(Answer { failure: Some(why), is_declined: true, .. }) => {
                    bail!("{failures}My mind, {name}, declined this: {why}.")
                }
                Ok(Answer { failure: Some(why), round, .. }) => {
                    (why.to_string(), !round.text.is_empty())
                }
                Err(why) => (why.to_string(), false),
            };
            if job.halt.is_pulled() {
                bail!("that ask is over");
            }
            self.step(job, format!("found the mind {name} down"));
            lock(&self.gateway.failures).insert(name.clone(), (Instant::now(), why.clone()));
            failures += &format!("My mind, {name}, failed: {why}. ");
            if has_spoken {
                break;
            }
        }
        bail!("{failures}`creatura crew minds assign {seat} MIND` gives me another.")
    }

    fn unless_cut_off(
        &self,
        job: &AskRecord,
        mind: &Mind,
        round: Round,
        capped_at: Option<u32>,
        paid_for: u32,
    ) -> Result<Round> {
        let Some(cap) = capped_at else { return Ok(round) };
        let remedy = match paid_for < mind.tokens_max() {
            true => format!(
                "My budget pays for no more; `creatura crew minds refill {}` adds to it.",
                job.ask.seat
            ),
            false => {
                format!("Ask me to go on, or add {} again with a higher --max-tokens.", mind.name)
            }
        };
        if round.text.trim().is_empty() {
            bail!("I was cut off at {cap} tokens, before I had said anything. {remedy}");
        }
        self.asks
            .tell(&job.ask.id, Heard::Words(format!("\n\n(Cut off at {cap} tokens. {remedy})")));
        Ok(round)
    }

    /// Sets aside the price of a request, and gives the most tokens that its answer may have. That is
    /// as many as the seat can pay for, once its other requests have been paid.
    fn reserve(&self, job: &AskRecord, mind: &Mind, tokens_in: u64) -> Result<u32> {
        let seat = job.ask.seat.as_str();
        let (reading, each) = (mind.toll([tokens_in, 0]), mind.toll([0, 1]));
        let unit = usize::from(each[1] > 0.0);
        while !job.halt.is_pulled() {
            let weighing = lock(&self.gateway.weighing);
            let of_seat =
                |it: &Running| (it.job.ask.seat == job.ask.seat).then_some(it.reserved[unit]);
            let others: f64 = self.asks.each(of_seat).iter().sum();
            let left = self.storage.with_purses(|purses| purses.left(seat))?[unit];
            let cap =
                (((left - others - reading[unit]) / each[unit]) as u32).min(mind.tokens_max());
            if cap == mind.tokens_max() || others == 0.0 && cap >= TOKENS_OUT_MIN {
                let toll = mind.toll([tokens_in, cap.into()]);
                self.asks.change(&job.ask.id, |running| running.reserved = toll);
                return Ok(cap);
            } else if others == 0.0 {
                self.storage.with_purses(|purses| purses.fall_short(seat))?;
                let budget = ["budget", "budget of tokens"][unit];
                bail!(
                    "I have spent my {budget} for today, or have too little left for this. `creatura crew minds refill {seat}` gives me more."
                );
            }
            drop(weighing);
            std::thread::sleep(10 * POLL);
        }
        Err(err!("that ask is over"))
    }

    fn request(&self, request: Request<'_>) -> Result<Answer> {
        let Request { job, mind, turns, functions, tokens: [tokens_in, cap], note, is_last } =
            request;
        let (Ask { id, seat, .. }, mut endpoint) = (&job.ask, mind.endpoint()?);
        let known = (endpoint.url.clone(), endpoint.model.clone());
        endpoint.manner = lock(&self.gateway.manners).entry(known).or_default().clone();
        (endpoint.halt, endpoint.tokens_max) = (job.halt.clone(), cap as u32);
        // An endpoint's words may repeat the ask's, which stay out of the log.
        endpoint.on_wait = |_| tracing::warn!("a mind is overloaded, and is waited for");
        endpoint.patience = if is_last { endpoint.patience } else { SHORT_PATIENCE };
        let (model, mut is_new) = (Model::new(endpoint).map_err(Error::other)?, true);
        let answer = model.talk(turns, functions, &mut |words| {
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
        let was_heard = answer.failure.is_none() || answer.is_accepted || job.halt.is_pulled();
        if let Some(tokens) =
            answer.tokens.or(was_heard.then_some([tokens_in, reckon(answer.bytes)]))
        {
            let toll = mind.toll(tokens);
            self.storage.with_purses(|purses| purses.charge(seat.as_str(), toll))?;
            let (model, [tokens_in, tokens_out]) = (clip(mind.model(), 200), tokens);
            let dollars = toll[0];
            self.note(
                seat,
                CrewEntry::Meter { ask: id.clone(), model, tokens_in, tokens_out, dollars },
            );
        }
        Ok(answer)
    }
}

fn reckon(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
