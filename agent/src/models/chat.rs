//! `chat/completions`, with what DeepSeek, Gemini, Mistral and OpenRouter add to it.

use serde_json::{Map, Value, json};

use super::manner::Needs;
use super::talk::{Call, Form, Function, Reply, Request, Turn, append, each, text};

/// In one answer. Later ones are not read.
const CALLS_MAX: usize = 256;

pub(super) fn write(request: &Request<'_>, needs: &Needs) -> Value {
    let message = |turn: &Turn| {
        let mut message = match turn {
            Turn::System(text) => json!({ "role": "system", "content": text }),
            Turn::Asked(text) => json!({ "role": "user", "content": text }),
            Turn::Said(text) => json!({ "role": "assistant", "content": text }),
            Turn::Called(round) => round.raw.first().cloned().unwrap_or_default(),
            Turn::Result(id, text) => {
                json!({ "role": "tool", "tool_call_id": id, "content": text })
            }
        };
        let lacks = message["role"] == "assistant" && message["reasoning_content"].is_null();
        if needs.reasoning && lacks {
            message["reasoning_content"] = " ".into();
        }
        message
    };
    let tool = |Function { name, about, schema }: &Function| {
        let function = json!({ "name": name, "description": about, "parameters": schema });
        json!({ "type": "function", "function": function })
    };
    let cap = if needs.completion_cap { "max_completion_tokens" } else { "max_tokens" };
    let messages = Vec::from_iter(request.turns.iter().map(message));
    let mut body = json!({ "messages": messages, cap: request.cap });
    if !request.functions.is_empty() {
        body["tools"] = request.functions.iter().map(tool).collect();
    }
    match request.form {
        Form::Stream => body["stream_options"] = json!({ "include_usage": true }),
        Form::Whole => {}
        Form::Call => body["tool_choice"] = "required".into(),
        Form::Json(schema) => {
            let named = json!({ "name": "answer", "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": named });
        }
    }
    body
}

/// Takes a whole answer, or a piece of one. `raw` has the message, and then each of its calls.
pub(super) fn read(reply: &mut Reply, event: &Value) {
    let (choice, usage) = (&event["choices"][0], &event["usage"]);
    if let Some(read) = usage["prompt_tokens"].as_u64() {
        // Gemini counts thinking only in the total.
        let rest = usage["total_tokens"].as_u64().map(|total| total.saturating_sub(read));
        reply.tokens = [Some(read), usage["completion_tokens"].as_u64().max(rest)];
    }
    reply.is_capped |= ["length", "model_length"].contains(&text(&choice["finish_reason"]));
    reply.is_whole |= !text(&choice["finish_reason"]).is_empty() || choice["message"].is_object();
    let piece = choice.get("delta").filter(|it| it.is_object()).unwrap_or(&choice["message"]);
    let parts = each(&piece["content"]).iter().map(|part| &part["text"]);
    parts.chain([&piece["content"], &piece["refusal"]]).for_each(|words| reply.say(words));
    // Some send the same thoughts under both names.
    reply.count(piece.get("reasoning_content").unwrap_or(&piece["reasoning"]));
    if reply.raw.is_empty() {
        reply.raw.push(json!({ "role": "assistant" }));
    }
    if let Some(message) = reply.raw[0].as_object_mut() {
        keep_thoughts(message, piece);
    }
    for call in each(&piece["tool_calls"]) {
        reply.count(&call["function"]["arguments"]);
        if reply.raw.len() <= CALLS_MAX {
            add_to_call(&mut reply.raw, call);
        }
    }
}

fn keep_thoughts(message: &mut Map<String, Value>, piece: &Value) {
    for field in ["reasoning_content", "reasoning"] {
        piece[field].as_str().inspect(|more| append(message, field, more));
    }
    // Mistral's are parts of the content.
    for part in each(&piece["content"]).iter().flat_map(|part| each(&part["thinking"])) {
        append(message, "thinking", text(&part["text"]));
    }
    if piece["extra_content"].is_object() {
        message.insert("extra_content".into(), piece["extra_content"].clone());
    }
    for detail in each(&piece["reasoning_details"]).iter().filter_map(Value::as_object) {
        let Value::Array(all) = message.entry("reasoning_details").or_insert(json!([])) else {
            return;
        };
        let is_same = |last: &&mut Map<String, Value>| {
            ["type", "index"].iter().all(|it| last.get(*it) == detail.get(*it))
                && !detail.contains_key("data")
        };
        let Some(last) = all.last_mut().and_then(Value::as_object_mut).filter(is_same) else {
            all.push(detail.clone().into());
            continue;
        };
        for (field, value) in detail.iter().filter(|(_, value)| !value.is_null()) {
            match field.as_str() {
                "text" | "summary" | "signature" => append(last, field, text(value)),
                _ => _ = last.insert(field.clone(), value.clone()),
            }
        }
    }
}

/// Some endpoints give a call no `index`, some give all the same one, and some give no `id`.
fn add_to_call(raw: &mut Vec<Value>, piece: &Value) {
    let (id, name) = (text(&piece["id"]), text(&piece["function"]["name"]));
    let is_meant = |call: &Value| piece["index"].is_null() || call["index"] == piece["index"];
    let goes_on = |at: &usize| match id {
        _ if name.is_empty() => true,
        "" => serde_json::from_str::<Value>(text(&raw[*at]["arguments"])).is_err(),
        id => raw[*at]["id"] == id,
    };
    let at = (1..raw.len()).rfind(|at| is_meant(&raw[*at])).filter(goes_on).unwrap_or(raw.len());
    if at == raw.len() {
        // Mistral takes only nine letters and digits.
        let id = if id.is_empty() { format!("call{at:05}") } else { id.to_owned() };
        raw.push(json!({ "index": piece["index"], "id": id, "arguments": "" }));
    }
    let Some(call) = raw[at].as_object_mut() else { return };
    match &piece["function"]["arguments"] {
        whole @ Value::Object(_) => append(call, "arguments", &whole.to_string()),
        more => append(call, "arguments", text(more)),
    }
    if !name.is_empty() {
        call.insert("name".into(), name.into());
    }
    if piece["extra_content"].is_object() {
        call.insert("extra_content".into(), piece["extra_content"].clone());
    }
}

/// Leaves in `raw` the one message that is to be sent back.
pub(super) fn finish(reply: &mut Reply) -> Vec<Call> {
    let pieces = reply.raw.split_off(reply.raw.len().min(1));
    let (mut calls, mut sent) = (Vec::new(), Vec::new());
    for piece in &pieces {
        let call = Call::new(&piece["id"], &piece["name"], &piece["arguments"]);
        // Some refuse to be shown their own bad JSON.
        let arguments = Some(&call.arguments).filter(|it| it.is_object()).map(Value::to_string);
        let function = json!({ "name": call.name, "arguments": arguments.unwrap_or("{}".into()) });
        let mut whole = json!({ "id": call.id, "type": "function", "function": function });
        piece.get("extra_content").inspect(|extra| whole["extra_content"] = (*extra).clone());
        sent.push(whole);
        calls.push(call);
    }
    if let Some(message) = reply.raw.first_mut() {
        let part = |text: Value| json!({ "type": "text", "text": text });
        let content = match message.as_object_mut().and_then(|it| it.shift_remove("thinking")) {
            Some(thought) => {
                json!([{ "type": "thinking", "thinking": [part(thought)] }, part(json!(reply.text))])
            }
            None => json!(reply.text),
        };
        (message["content"], message["tool_calls"]) = (content, sent.into());
    }
    calls
}
