//! A streaming model on loopback that does as its ask says, with a list of models and a forecast.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone)]
pub(super) struct Model {
    pub(super) url: String,
    /// Each one's head and body.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    pub(super) listing: Arc<Mutex<Value>>,
}

impl Model {
    pub(super) fn start() -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", server.local_addr().unwrap());
        let model = Self { url, requests: Arc::default(), listing: Arc::default() };
        let served = model.clone();
        std::thread::spawn(move || {
            for stream in server.incoming() {
                let model = served.clone();
                std::thread::spawn(move || model.serve(BufReader::new(stream.unwrap())));
            }
        });
        model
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

    fn serve(&self, mut stream: BufReader<TcpStream>) {
        let mut head = String::new();
        while stream.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap_or("0");
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        let (request, mut stream) =
            (serde_json::from_slice::<Value>(&body).unwrap_or_default(), stream.into_inner());
        self.requests.lock().unwrap().push((head.clone(), request.clone()));
        let kind = if request.is_null() { "application/json" } else { "text/event-stream" };
        _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n");
        if head.starts_with("GET /v1/forecast") {
            _ = write!(stream, "{}", json!({ "current": { "temperature_2m": 17.5 } }));
        } else if request.is_null() {
            _ = write!(stream, "{}", json!({ "data": [*self.listing.lock().unwrap()] }));
        } else if head.starts_with("POST /v1/messages") {
            anthropic(stream);
        } else {
            openai(stream, request["messages"].as_array().unwrap());
        }
    }
}

/// `call [TOOL, ARGUMENTS]` makes that call and repeats its result, `loop …` makes it for ever,
/// and `hang` never ends.
fn openai(mut stream: TcpStream, messages: &[Value]) {
    let asked =
        messages.iter().rfind(|it| it["role"] == "user").unwrap()["content"].as_str().unwrap();
    let result = messages.last().filter(|it| it["role"] == "tool" && !asked.starts_with("loop "));
    let mut send = |chunk: Value| _ = write!(stream, "data: {chunk}\n\n");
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
            _ = stream.read(&mut [0]);
            return;
        }
        let end = if asked == "ramble" { "length" } else { "stop" };
        delta(json!({ "content": "and the rest." }));
        send(json!({ "choices": [{ "delta": {}, "finish_reason": end }] }));
    }
    send(json!({ "choices": [], "usage": { "prompt_tokens": 1000, "completion_tokens": 500 } }));
    _ = write!(stream, "data: [DONE]\n\n");
}

fn anthropic(mut stream: TcpStream) {
    for event in [
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 7, "output_tokens": 0 } } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "In another tongue." } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 3 } }),
        json!({ "type": "message_stop" }),
    ] {
        _ = write!(stream, "event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    }
}
