//! A streaming model on loopback that does as its ask says, with a list of models and a forecast.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::{self, Request};

#[derive(Clone, Default)]
pub(super) struct Model {
    pub(super) url: String,
    /// Each one's head and body.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    /// Its entry, which is on the second page.
    pub(super) listing: Arc<Mutex<Value>>,
    /// What its next requests fail with, last first.
    pub(super) statuses: Arc<Mutex<Vec<u16>>>,
    /// How many of its streams are over.
    pub(super) ended: Arc<AtomicUsize>,
}

impl Model {
    pub(super) fn start() -> Self {
        let model = Self::default();
        let served = model.clone();
        Self { url: http::serve(move |request| served.serve(request)) + "/v1", ..model }
    }

    pub(super) fn heads(&self) -> String {
        self.requests.lock().unwrap().iter().map(|it| it.0.as_str()).collect()
    }

    /// The requests for a completion.
    pub(super) fn asked(&self) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|it| it.1.clone())
            .filter(|it| !it.is_null())
            .collect()
    }

    /// All the words that `seat` was last sent with.
    pub(super) fn shown_to(&self, seat: &str) -> String {
        let words = |it: &Value| {
            String::from_iter(
                it["messages"].as_array().unwrap().iter().filter_map(|it| it["content"].as_str()),
            )
        };
        self.asked()
            .iter()
            .rev()
            .map(words)
            .find(|it| it.starts_with(&format!("You are {seat},")))
            .unwrap_or_default()
    }

    fn serve(&self, mut request: Request) {
        let (head, body) = (request.head.clone(), request.body.clone());
        self.requests.lock().unwrap().push((head.clone(), body.clone()));
        if head.starts_with("GET /v1/forecast") {
            return request.answer(200, json!({ "current": { "temperature_2m": 17.5 } }));
        } else if body.is_null() && head.contains("?after=other ") {
            return request.answer(200, json!({ "data": [*self.listing.lock().unwrap()] }));
        } else if body.is_null() {
            return request.answer(200, json!({ "data": [{ "id": "other" }], "has_more": true }));
        } else if let Some(status) = self.statuses.lock().unwrap().pop() {
            return request.answer(status, json!({ "error": { "message": "not now" } }));
        }
        request.begin(200, "text/event-stream");
        if head.starts_with("POST /v1/messages") {
            anthropic(request);
        } else {
            openai(
                request,
                body["messages"].as_array().unwrap(),
                body["max_tokens"].as_u64().unwrap(),
            );
        }
        self.ended.fetch_add(1, Ordering::SeqCst);
    }
}

/// `call [TOOL, ARGUMENTS]` makes that call and repeats its result, `loop …` makes it for ever,
/// `hang` never ends, `gush` ignores its cap, and `gorge` counts 15 million tokens.
fn openai(mut request: Request, messages: &[Value], cap: u64) {
    let asked =
        messages.iter().rfind(|it| it["role"] == "user").unwrap()["content"].as_str().unwrap();
    let result = messages.last().filter(|it| it["role"] == "tool" && !asked.starts_with("loop "));
    let mut send = |chunk: Value| request.event(chunk);
    let mut delta = |delta: Value| send(json!({ "choices": [{ "delta": delta }] }));
    if let Some(result) = result {
        delta(json!({ "content": result["content"] }));
    } else if let Some(call) = asked.strip_prefix("call ").or(asked.strip_prefix("loop ")) {
        let (name, arguments): (String, Value) = serde_json::from_str(call).unwrap();
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        delta(
            json!({ "tool_calls": [{ "index": 0, "id": "1", "type": "function", "function": function }] }),
        );
    } else if asked.starts_with("A watch has turned red") {
        delta(json!({ "content": "restart-seats, since one is down" }));
    } else {
        delta(json!({ "content": "First words, " }));
        if asked == "hang" {
            return request.hang();
        } else if asked == "gush" {
            return (0..100_000).for_each(|_| delta(json!({ "content": "on and on " })));
        }
        let end = if asked == "ramble" { "length" } else { "stop" };
        delta(json!({ "content": "and the rest." }));
        send(json!({ "choices": [{ "delta": {}, "finish_reason": end }] }));
    }
    let read = if asked == "gorge" { 15_000_000 } else { 1000 };
    let written = if asked == "ramble" { cap } else { 500 };
    send(
        json!({ "choices": [], "usage": { "prompt_tokens": read, "completion_tokens": written } }),
    );
    request.event("[DONE]");
}

fn anthropic(mut request: Request) {
    for event in [
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 7, "output_tokens": 0 } } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "In another tongue." } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 3 } }),
        json!({ "type": "message_stop" }),
    ] {
        request.event(event);
    }
}
