//! OpenAI's `responses`. Nothing is stored there, so reasoning comes encrypted and is sent back.

use serde_json::{Value, json};

use super::talk::{Call, Form, Function, Reply, Request, Turn, each, text};

pub(super) fn write(request: &Request<'_>) -> Value {
    let items = |turn: &Turn| match turn {
        Turn::System(text) => vec![json!({ "role": "system", "content": text })],
        Turn::Asked(text) => vec![json!({ "role": "user", "content": text })],
        Turn::Said(text) => vec![json!({ "role": "assistant", "content": text })],
        Turn::Called(round) => round.raw.clone(),
        Turn::Result(id, text) => {
            vec![json!({ "type": "function_call_output", "call_id": id, "output": text })]
        }
    };
    // Strictness would make every optional field a required one.
    let tool = |Function { name, about, schema }: &Function| json!({ "type": "function", "name": name, "description": about, "parameters": schema, "strict": false });
    let mut body = json!({
        "input": Vec::from_iter(request.turns.iter().flat_map(items)),
        "max_output_tokens": request.cap,
        "store": false,
        "include": ["reasoning.encrypted_content"],
    });
    if !request.functions.is_empty() {
        body["tools"] = request.functions.iter().map(tool).collect();
    }
    match request.form {
        Form::Stream | Form::Whole => {}
        Form::Call => body["tool_choice"] = "required".into(),
        Form::Json(schema) => {
            body["text"] = json!({ "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": false } });
        }
    }
    body
}

/// Takes a whole answer, or an event. `raw` has the items.
pub(super) fn read(reply: &mut Reply, event: &Value) {
    match text(&event["type"]) {
        "response.output_text.delta" | "response.refusal.delta" => reply.say(&event["delta"]),
        "response.output_item.done" => reply.raw.push(event["item"].clone()),
        "response.completed" | "response.incomplete" => end(reply, &event["response"]),
        "" if event["output"].is_array() => end(reply, event),
        _ => _ = reply.count(&event["delta"]),
    }
}

fn end(reply: &mut Reply, response: &Value) {
    if !each(&response["output"]).is_empty() {
        reply.raw = each(&response["output"]).to_vec();
    }
    if reply.text.is_empty() {
        let messages = each(&response["output"]).iter().filter(|item| item["type"] == "message");
        for part in messages.flat_map(|message| each(&message["content"])) {
            reply.say(part.get("text").unwrap_or(&part["refusal"]));
        }
    }
    reply.tokens = ["input_tokens", "output_tokens"].map(|it| response["usage"][it].as_u64());
    reply.is_capped = response["incomplete_details"]["reason"] == "max_output_tokens";
    reply.is_whole = true;
}

pub(super) fn finish(reply: &mut Reply) -> Vec<Call> {
    // Without its content, reasoning would be looked up by its id, as would what came with it.
    let is_bare = |item: &Value| item["type"] == "reasoning" && item["encrypted_content"].is_null();
    if reply.raw.iter().any(is_bare) {
        reply.raw.retain(|item| item["type"] != "reasoning");
        let items = reply.raw.iter_mut().filter_map(Value::as_object_mut);
        items.for_each(|item| _ = item.shift_remove("id"));
    }
    let calls = reply.raw.iter().filter(|item| item["type"] == "function_call");
    calls.map(|item| Call::new(&item["call_id"], &item["name"], &item["arguments"])).collect()
}
