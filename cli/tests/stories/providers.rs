//! Scripted endpoints that refuse what each provider does, and answer in its dialect.
//!
//! Given the function `choose`, one picks a tool that can run. Given others, it calls them all,
//! with words and signed thoughts, and then repeats their results.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::{self, Request};

pub(crate) const KEY: &str = "sk-test-4f9a";
const WORDS: &str = "Let me look.";
const THOUGHT: &str = "I should look.";
/// What each thinks before it answers, which counts against its cap.
const THINKING_TOKENS: u64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Provider {
    Anthropic,
    /// Functions need Responses.
    OpenAi,
    /// A key in a header of its own, a query, and no `max_tokens`.
    Azure,
    DeepSeek,
    Gemini,
    Mistral,
    OpenRouter,
    /// A small context, and a template that wants turns to alternate.
    Vllm,
}

use Provider::*;

pub(crate) const ALL: [Provider; 8] =
    [Anthropic, OpenAi, Azure, DeepSeek, Gemini, Mistral, OpenRouter, Vllm];

pub(crate) struct Served {
    pub(crate) url: String,
    pub(crate) protocol: &'static str,
    pub(crate) model: &'static str,
    pub(crate) refusals: Arc<Mutex<Vec<String>>>,
}

/// What it has to say, in no dialect.
struct Turn {
    words: String,
    calls: Vec<(String, Value)>,
    is_cut_off: bool,
}

fn each(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn refuse(is_wrong: bool, why: &str) -> Result<(), String> {
    if is_wrong { Err(why.to_owned()) } else { Ok(()) }
}

/// Of all that comes before a turn.
fn signature(body: &Value, before: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    json!([body["system"], body["tools"], before]).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

impl Provider {
    pub(crate) fn start(self) -> Served {
        let refusals = Arc::new(Mutex::new(Vec::new()));
        let noted = refusals.clone();
        let url = http::serve(move |mut request| match self.check(&request) {
            Ok(()) => self.answer(&mut request),
            Err(why) => {
                noted.lock().unwrap().push(why.clone());
                let status = if self == Mistral { 422 } else { 400 };
                request.answer(status, json!({ "error": { "message": why } }));
            }
        });
        let path =
            if self == Azure { "/openai/deployments/d?api-version=2024-10-21" } else { "/v1" };
        let protocol = if self == Anthropic { "anthropic" } else { "openai" };
        Served { url: url + path, protocol, model: self.model(), refusals }
    }

    fn model(self) -> &'static str {
        match self {
            Mistral => "mistral-medium",
            Vllm => "qwen3-max",
            _ => "m-high",
        }
    }

    fn check(self, Request { head, body, .. }: &Request) -> Result<(), String> {
        let (path, key) = match self {
            Anthropic => ("/v1/messages", format!("x-api-key: {KEY}")),
            Azure => (
                "/openai/deployments/d/chat/completions?api-version=2024-10-21",
                format!("\napi-key: {KEY}"),
            ),
            OpenAi if body["input"].is_array() => ("/v1/responses", format!("Bearer {KEY}")),
            _ => ("/v1/chat/completions", format!("Bearer {KEY}")),
        };
        refuse(
            !head.starts_with(&format!("POST {path} ")) || !head.contains(&key),
            "no such route",
        )?;
        refuse(body["model"] != self.model(), "no such model")?;
        for tool in each(&body["tools"]).iter().map(|it| it.get("function").unwrap_or(it)) {
            let (name, schema) =
                (text(&tool["name"]), tool.get("parameters").unwrap_or(&tool["input_schema"]));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            refuse(
                name.len() > 64 || !name.chars().all(is_plain),
                "a name must match ^[a-zA-Z0-9_-]+$",
            )?;
            let is_object = schema["type"] == "object" && schema["properties"].is_object();
            refuse(!is_object || schema.get("anyOf").is_some(), "a schema must be a plain object")?;
        }
        match self {
            Anthropic => check_messages(body),
            OpenAi if body["input"].is_array() => check_responses(body),
            _ => self.check_chat(body),
        }
    }

    fn check_chat(self, body: &Value) -> Result<(), String> {
        let (messages, has) = (each(&body["messages"]), |field| body.get(field).is_some());
        let own = || messages.iter().filter(|it| it["role"] == "assistant");
        for calling in own().filter(|it| it["tool_calls"].is_array()) {
            let content = &calling["content"];
            let words = if self == Mistral { &content[1]["text"] } else { content };
            refuse(words != WORDS, "the words of a turn are gone")?;
            refuse(
                self == Mistral && content[0]["thinking"][0]["text"] != THOUGHT,
                "the thought is gone",
            )?;
            let calls = each(&calling["tool_calls"]);
            let is_answered =
                |call: &Value| messages.iter().any(|it| it["tool_call_id"] == call["id"]);
            refuse(!calls.iter().all(is_answered), "each call needs a tool message")?;
            let signed = &calls[0]["extra_content"]["google"]["thought_signature"];
            refuse(
                self == Gemini && signed != "signed",
                "Function call is missing a thought_signature",
            )?;
            refuse(
                self == DeepSeek && calling["reasoning_content"] != THOUGHT,
                "the thought is changed",
            )?;
            let details = json!([{ "type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": "signed" }]);
            refuse(
                self == OpenRouter && calling["reasoning_details"] != details,
                "invalid signature",
            )?;
        }
        let is_repeat = |pair: &[Value]| pair.iter().all(|it| it["role"] == "user");
        match self {
            OpenAi | Azure => {
                refuse(
                    has("max_tokens"),
                    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
                )?;
                refuse(
                    self == OpenAi && has("tools"),
                    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
                )
            }
            DeepSeek => {
                refuse(has("tool_choice"), "Thinking mode does not support this tool_choice")?;
                let lacks =
                    has("tools") && own().any(|it| text(&it["reasoning_content"]).is_empty());
                refuse(
                    lacks,
                    "The `reasoning_content` in the thinking mode must be passed back to the API.",
                )
            }
            Mistral => {
                refuse(
                    has("stream_options"),
                    "Extra inputs are not permitted: body.stream_options",
                )?;
                let is_odd = own().any(|it| it.get("reasoning_content").is_some());
                refuse(is_odd || has("max_completion_tokens"), "Extra inputs are not permitted")
            }
            Vllm => {
                refuse(
                    body["max_tokens"].as_u64() > Some(3000),
                    "'max_tokens' or 'max_completion_tokens' is too large. This model's maximum context length is 4096 tokens",
                )?;
                refuse(
                    messages.windows(2).any(is_repeat),
                    "Conversation roles must alternate user/assistant",
                )
            }
            _ => Ok(()),
        }
    }

    fn answer(self, request: &mut Request) {
        let (body, turn) = (request.body.clone(), turn(&request.body));
        let (whole, events) = match self {
            Anthropic => as_message(&body, &turn),
            _ if body["input"].is_array() => as_response(&turn),
            _ => self.as_chat(&turn),
        };
        if body["stream"] != true {
            return request.answer(200, whole);
        }
        request.begin(200, "text/event-stream");
        events.iter().for_each(|event| request.event(event));
    }

    fn as_chat(self, turn: &Turn) -> (Value, Vec<Value>) {
        let (mut deltas, mut calls) = (Vec::new(), Vec::new());
        let detail = |field: &str, value: &str| json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, field: value }] });
        match self {
            DeepSeek => deltas.extend(
                THOUGHT
                    .split_inclusive(' ')
                    .map(|it| json!({ "content": null, "reasoning_content": it })),
            ),
            OpenRouter => deltas.extend(
                THOUGHT
                    .split_inclusive(' ')
                    .map(|it| detail("text", it))
                    .chain([detail("signature", "signed")]),
            ),
            _ => {}
        }
        let thinking =
            json!({ "type": "thinking", "thinking": [{ "type": "text", "text": THOUGHT }] });
        let content = match self {
            Mistral => json!([thinking, { "type": "text", "text": turn.words }]),
            _ => json!(turn.words),
        };
        deltas.push(json!({ "content": content }));
        for (index, (name, arguments)) in turn.calls.iter().enumerate() {
            let (id, arguments) = (format!("call0000{index}"), arguments.to_string());
            let mut call = json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
            if self == Gemini {
                call["id"] = json!("");
                if index == 0 {
                    call["extra_content"] = json!({ "google": { "thought_signature": "signed" } });
                }
                deltas.push(json!({ "tool_calls": [call] }));
            } else {
                let piece = |function| json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] });
                deltas.push(piece(json!({ "name": name, "arguments": arguments[..1] })));
                deltas.push(piece(json!({ "arguments": arguments[1..] })));
            }
            calls.push(call);
        }
        let end = if turn.is_cut_off { "length" } else { "stop" };
        let usage = json!({ "prompt_tokens": 10, "completion_tokens": THINKING_TOKENS });
        let chunks = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
        let last = json!({ "choices": [{ "delta": {}, "finish_reason": end }], "usage": usage });
        let message = json!({ "content": content, "tool_calls": calls });
        let whole =
            json!({ "choices": [{ "message": message, "finish_reason": end }], "usage": usage });
        (whole, chunks.chain([last]).collect())
    }
}

fn check_messages(body: &Value) -> Result<(), String> {
    let is_forced = ["any", "tool"].contains(&text(&body["tool_choice"]["type"]));
    refuse(is_forced, "forced use is not supported for this model")?;
    let messages = each(&body["messages"]);
    for (at, message) in messages.iter().enumerate() {
        let blocks = each(&message["content"]);
        refuse(blocks.iter().any(|it| it["text"] == ""), "text content blocks must be non-empty")?;
        refuse(
            blocks.iter().any(|it| it.get("partial_json").is_some()),
            "Extra inputs are not permitted",
        )?;
        for call in blocks.iter().filter(|it| it["type"] == "tool_use") {
            let signed = json!({ "type": "thinking", "thinking": THOUGHT, "signature": signature(body, &messages[..at]) });
            refuse(blocks[0] != signed, "a thinking block, or what is before it, has changed")?;
            refuse(
                blocks[1]["text"] != WORDS || !call["input"].is_object(),
                "the turn has changed",
            )?;
            let next = each(&messages[at + 1]["content"]);
            refuse(
                next.iter().all(|it| it["tool_use_id"] != call["id"]),
                "no tool_result follows",
            )?;
        }
    }
    Ok(())
}

fn check_responses(body: &Value) -> Result<(), String> {
    refuse(body["store"] != false, "this would be stored")?;
    refuse(
        each(&body["tools"]).iter().any(|it| it["strict"] != false),
        "strict needs every field required",
    )?;
    let has =
        |field: &str, value: &Value| each(&body["input"]).iter().any(|it| it[field] == *value);
    let has_call = has("type", &json!("function_call"));
    refuse(
        has_call && !has("encrypted_content", &json!("sealed")),
        "provided without its required 'reasoning' item",
    )
}

fn turn(body: &Value) -> Turn {
    let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    if caps.iter().find_map(|it| body[it].as_u64()) < Some(THINKING_TOKENS) {
        return Turn { words: String::new(), calls: Vec::new(), is_cut_off: true };
    }
    let messages = each(body.get("messages").unwrap_or(&body["input"]));
    let names =
        each(&body["tools"]).iter().map(|it| text(&it.get("function").unwrap_or(it)["name"]));
    let mut calls = Vec::from_iter(names.map(|name| (name.to_owned(), json!({ "id": 7 }))));
    let last = messages.last().unwrap();
    if let [(name, arguments)] = &mut calls[..]
        && name == "choose"
    {
        let situation: Value = serde_json::from_str(text(&last["content"])).unwrap();
        let is_ready = |tool: &&Value| {
            each(&tool["requires"]).iter().all(|it| each(&situation["facts"]).contains(it))
        };
        *arguments = json!({ "tool": each(&situation["tools"]).iter().find(is_ready).unwrap()["tool"], "why": "next" });
    } else if last["role"] != "user" || last["content"].is_array() {
        let all = messages.iter().flat_map(|it| [it].into_iter().chain(each(&it["content"])));
        let results = all.filter(|it| {
            ["tool_call_id", "tool_use_id", "output"].iter().any(|field| it.get(field).is_some())
        });
        let words = results.map(|it| text(it.get("output").unwrap_or(&it["content"]))).collect();
        return Turn { words, calls: Vec::new(), is_cut_off: false };
    }
    Turn { words: WORDS.into(), calls, is_cut_off: false }
}

fn as_message(body: &Value, turn: &Turn) -> (Value, Vec<Value>) {
    let signed = signature(body, each(&body["messages"]));
    let mut blocks = vec![
        (
            json!({ "type": "thinking", "thinking": "" }),
            json!({ "thinking": THOUGHT, "signature": signed }),
        ),
        (json!({ "type": "text", "text": "" }), json!({ "text": turn.words })),
        (json!({ "type": "text", "text": "" }), json!({})),
    ];
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let start = json!({ "type": "tool_use", "id": format!("toolu_{index}"), "name": name, "input": {} });
        blocks.push((start, json!({ "input": arguments })));
    }
    let (mut content, mut events) = (
        Vec::new(),
        vec![
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 1 } } }),
        ],
    );
    for (index, (mut block, rest)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        for (field, value) in rest.as_object().unwrap() {
            let delta = if field == "input" {
                json!({ "partial_json": value.to_string() })
            } else {
                json!({ field: value })
            };
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            block[field] = value.clone();
        }
        content.push(block);
    }
    let end = if turn.is_cut_off { "max_tokens" } else { "end_turn" };
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": end }, "usage": { "output_tokens": THINKING_TOKENS } }));
    events.push(json!({ "type": "message_stop" }));
    (
        json!({ "content": content, "stop_reason": end, "usage": { "input_tokens": 10, "output_tokens": THINKING_TOKENS } }),
        events,
    )
}

fn as_response(turn: &Turn) -> (Value, Vec<Value>) {
    let mut output = vec![
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed" }),
        json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": turn.words }] }),
    ];
    output.extend(turn.calls.iter().enumerate().map(|(index, (name, arguments))| {
        json!({ "type": "function_call", "id": format!("fc_{index}"), "call_id": format!("call_{index}"), "name": name, "arguments": arguments.to_string() })
    }));
    let cut = turn.is_cut_off.then(|| json!({ "reason": "max_output_tokens" }));
    let whole = json!({ "output": output, "error": null, "incomplete_details": cut, "usage": { "input_tokens": 10, "output_tokens": THINKING_TOKENS } });
    let end = if turn.is_cut_off { "response.incomplete" } else { "response.completed" };
    let events = vec![
        json!({ "type": "response.output_text.delta", "delta": turn.words }),
        json!({ "type": end, "response": whole }),
    ];
    (whole, events)
}
