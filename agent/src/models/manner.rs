//! What an endpoint has refused, and so is not sent again. Models' names tell nothing of that.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::locking::lock;

/// Fields that a request can do without.
const OPTIONAL: [&str; 3] = ["tool_choice", "stream_options", "include"];
const CAP_MIN: u32 = 256;

/// What has been learned of one endpoint and model. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Manner(Arc<Mutex<Needs>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Needs {
    pub(super) responses: bool,
    /// `max_completion_tokens`, in place of `max_tokens`.
    pub(super) completion_cap: bool,
    /// `reasoning_content` in each of the model's turns.
    pub(super) reasoning: bool,
    /// No two turns of the user's in a row.
    pub(super) alternation: bool,
    pub(super) cap: Option<u32>,
    /// Whether that cap was for the sake of one long request, and so is not kept.
    is_crowded: bool,
    pub(super) without: Vec<&'static str>,
}

impl Manner {
    pub(super) fn needs(&self) -> Needs {
        lock(&self.0).clone()
    }

    /// A request with these has been answered.
    pub(super) fn keep(&self, needs: Needs) {
        let mut kept = lock(&self.0);
        let cap = if needs.is_crowded { kept.cap } else { needs.cap };
        *kept = Needs { cap, is_crowded: false, ..needs };
    }
}

impl Needs {
    /// Mends the one thing that a `refusal` of what was `sent` names. False if it names none.
    pub(super) fn heed(&mut self, refusal: &str, sent: &Value, cap: u32) -> bool {
        let (before, refusal) = (self.clone(), refusal.to_lowercase());
        let says = |words: &[&str]| words.iter().any(|word| refusal.contains(word));
        let is_too_long = says(&["_tokens", "context length", "context limit"])
            && says(&["too large", "maximum", "exceed", "less than", "valid range"]);
        let unwanted = OPTIONAL.into_iter().find(|field| match *field {
            _ if sent.get(field).is_none() => false,
            "include" => says(&["encrypted content", "encrypted_content"]),
            field => says(&[field, &field.replace('_', " ")]),
        });
        if says(&["/responses", "responses api"]) && sent.get("messages").is_some() {
            self.responses = true;
        } else if is_too_long && cap > CAP_MIN {
            (self.cap, self.is_crowded) =
                (Some(CAP_MIN.max(cap / 2)), self.is_crowded || says(&["context"]));
        } else if says(&["max_completion_tokens"]) && !self.completion_cap {
            self.completion_cap = true;
        } else if let Some(field) = unwanted {
            self.without.push(field);
        } else {
            self.reasoning |= says(&["reasoning_content"]);
            self.alternation |= says(&["must alternate"]);
        }
        *self != before
    }
}
