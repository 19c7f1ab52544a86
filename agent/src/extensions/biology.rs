use super::{Extension, Reader, Sleep};
use crate::Situation;

const QUESTION: &str = "What do you run on? Answer with only a JSON object that has `protocol` (a \
    name), `window` (tokens) and `price` (dollars for a million tokens in).";

/// It tells a model what it runs on, and at the end scores what the model recalls of that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Biology;

impl Extension for Biology {
    fn notes(&self, _: &Situation, reader: &Reader<'_>) -> Vec<String> {
        let Some(usage) = reader.seat.usage() else { return Vec::new() };
        let mut vessel = reader.identity.vessel.clone();
        if usage.completion_tokens > 0 && usage.seconds > 0.0 {
            vessel.speed = Some((usage.completion_tokens as f64 / usage.seconds).ceil());
        }
        vec![format!("you run on: {vessel}; an answer may have {} tokens", usage.output_cap)]
    }

    fn sleep(&mut self, _: &Situation, sleep: &mut Sleep<'_>) {
        let Some(answer) = sleep.seat.answer(QUESTION) else { return };
        let said = crate::seats::object_in(&answer).unwrap_or_default();
        let vessel = &sleep.identity.vessel;
        let protocol = said["protocol"].as_str().zip(vessel.protocol.as_ref());
        let right = [
            protocol.is_some_and(|(said, truth)| said.trim().eq_ignore_ascii_case(truth)),
            vessel.window.is_some() && said["window"].as_u64() == vessel.window,
            vessel.price_in.is_some() && said["price"].as_f64() == vessel.price_in,
        ];
        let score = right.into_iter().filter(|it| *it).count();
        sleep.notes.push(format!("biology: it recalls {score} of 3"));
    }
}
