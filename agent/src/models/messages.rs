//! Anthropic's `messages`.

use serde_json::{Value, json};

use super::talk::{Call, Form, Function, Reply, Request, Turn, append, each, text};

/// A call is never forced, which a model that thinks refuses.
pub(super) fn write(request: &Request<'_>) -> Value {
    let (mut system, mut messages) = (Vec::new(), Vec::<Value>::new());
    for turn in &request.turns {
        match turn {
            Turn::System(text) => system.push(text.as_str()),
            Turn::Asked(text) => messages.push(json!({ "role": "user", "content": text })),
            Turn::Said(text) => messages.push(json!({ "role": "assistant", "content": text })),
            Turn::Called(round) => {
                messages.push(json!({ "role": "assistant", "content": round.raw }));
            }
            // The results of one turn's calls are one message.
            Turn::Result(id, text) => {
                let result = json!({ "type": "tool_result", "tool_use_id": id, "content": text });
                let last = messages.last_mut().filter(|last| last["role"] == "user");
                match last.and_then(|last| last["content"].as_array_mut()) {
                    Some(results) => results.push(result),
                    None => messages.push(json!({ "role": "user", "content": [result] })),
                }
            }
        }
    }
    let tool = |Function { name, about, schema }: &Function| json!({ "name": name, "description": about, "input_schema": schema });
    let mut body = json!({ "messages": messages, "max_tokens": request.cap });
    if !system.is_empty() {
        body["system"] = system.join("\n\n").into();
    }
    if !request.functions.is_empty() {
        body["tools"] = request.functions.iter().map(tool).collect();
    }
    if let Form::Json(schema) = request.form {
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    body
}

/// Takes a whole answer, or an event. `raw` has the blocks, which come one after another.
pub(super) fn read(reply: &mut Reply, event: &Value) {
    let (usage, delta) = (&event.get("message").unwrap_or(event)["usage"], &event["delta"]);
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let read = inputs.iter().filter_map(|field| usage[field].as_u64()).reduce(u64::saturating_add);
    // The count at the start is of the first word alone.
    let written = usage["output_tokens"].as_u64().filter(|_| event["type"] != "message_start");
    reply.tokens = [reply.tokens[0].max(read), reply.tokens[1].max(written)];
    let reason = text(delta.get("stop_reason").unwrap_or(&event["stop_reason"]));
    reply.is_capped |= ["max_tokens", "model_context_window_exceeded"].contains(&reason);
    reply.is_whole |= event["type"] == "message_stop" || event["content"].is_array();
    for block in each(&event["content"]).iter().chain(event.get("content_block")) {
        reply.say(&block["text"]);
        reply.raw.push(block.clone());
    }
    reply.say(&delta["text"]);
    reply.count(delta.get("thinking").unwrap_or(&delta["partial_json"]));
    let Some(block) = reply.raw.last_mut().and_then(Value::as_object_mut) else { return };
    for field in ["text", "thinking", "signature", "partial_json"] {
        delta[field].as_str().inspect(|more| append(block, field, more));
    }
}

pub(super) fn finish(reply: &mut Reply) -> Vec<Call> {
    reply.raw.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
    let uses = reply.raw.iter_mut().filter(|block| block["type"] == "tool_use");
    let call = |block: &mut Value| {
        let streamed = block.as_object_mut().and_then(|it| it.shift_remove("partial_json"));
        let call =
            Call::new(&block["id"], &block["name"], streamed.as_ref().unwrap_or(&block["input"]));
        block["input"] = call.arguments.as_object().cloned().unwrap_or_default().into();
        call
    };
    uses.map(call).collect()
}
