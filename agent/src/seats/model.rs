//! A language model in the seat.

use super::{Choice, Seat, SeatError, Usage, View, object_in, prompt};
use crate::locking::lock;
use crate::models::{Answer, Form, Function, Model, Turn};

impl Seat for Model {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let turns =
            [Turn::System(prompt::INSTRUCTIONS.into()), Turn::Asked(prompt::situation(view))];
        let mut schema = prompt::schema(view);
        let Answer { round, capped_at, failure, .. } = if self.endpoint.answers_in_json {
            schema["additionalProperties"] = false.into();
            self.ask(&turns, &[], Form::Json(&schema), &mut |_| {})
        } else {
            let about = "Choose the next tool. Always answer by calling this.".into();
            let function = Function { name: prompt::FUNCTION.into(), about, schema };
            self.ask(&turns, &[function], Form::Call, &mut |_| {})
        };
        failure.map_or(Ok(()), |why| Err(SeatError::new(why)))?;
        let called = round.calls.into_iter().next().map(|call| call.arguments);
        let answer = called.or_else(|| object_in(&round.text));
        let answer = answer.unwrap_or_else(|| serde_json::json!({ "why": round.text }));
        Ok(prompt::choice(view, &answer).unwrap_or_else(|why| {
            lock(&self.usage).invalid += 1;
            let why = capped_at.map_or(why, |cap| {
                format!("the model's answer was cut off at {cap} tokens, thinking included; raise --max-tokens")
            });
            Choice { is_void: true, ..Choice::none(why) }
        }))
    }

    fn usage(&self) -> Option<Usage> {
        Some(lock(&self.usage).clone())
    }

    fn answer(&mut self, question: &str) -> Option<String> {
        let answer = self.ask(&[Turn::Asked(question.into())], &[], Form::Whole, &mut |_| {});
        answer.failure.is_none().then_some(answer.round.text)
    }
}
