//! The control layer before an MCP server.
//!
//! It relays JSON-RPC lines, and changes only `tools/list` and `tools/call`. So resources, prompts,
//! sampling and revisions that it has never heard of pass as they are. One call is one tick.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use creatura_actors::creatura::HostedClaim;
use creatura_agent::Verdict;
use creatura_agent::contract::{Admission, Hosted, Permit, spawn};
use creatura_front::output::note;
use creatura_front::{Context, Outcome, files};
use serde_json::{Value, json};

use crate::host::{self, CALLS_MAX, Hosting};

const MESSAGE_BYTES_MAX: u64 = 64 << 20;
/// How long the server may take to end, once its client has gone.
const PARTING_TIME_MAX: Duration = Duration::from_secs(5);
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
/// Revisions from 2026-07-28 on name themselves here, in every request.
const REVISION: &str = "io.modelcontextprotocol/protocolVersion";

/// A request whose answer is to be changed.
enum Awaited {
    List,
    /// With the result that is to replace the tool's, as yet empty.
    Call(Box<Permit>, Value),
    /// One that its client has given up. The server may finish it all the same, and say nothing.
    Cancelled(Box<Permit>),
}

struct Gate {
    hosted: HostedClaim,
    /// By [`id_text`].
    awaited: BTreeMap<String, Awaited>,
}

/// Runs `command` as the server, until either side ends.
pub fn proxy(cx: &mut Context, hosting: Hosting, command: &[OsString]) -> Result<Outcome> {
    let hosted = match host::mount(cx, hosting, Hosted::without_rounds)? {
        Ok(hosted) => hosted,
        Err(outcome) => return Ok(outcome),
    };
    let gate = Arc::new(Mutex::new(Gate { hosted, awaited: BTreeMap::new() }));
    let relayed = relay(&gate, command);
    let mut gate = lock(&gate);
    gate.judge_unanswered(true);
    gate.hosted.close()?;
    relayed
}

fn relay(gate: &Arc<Mutex<Gate>>, command: &[OsString]) -> Result<Outcome> {
    let mut server = Command::new(&command[0]);
    server.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server =
        spawn(&mut server).with_context(|| format!("can't run {}", command[0].display()))?;
    let (mut to_server, from_server) =
        server.stdin.take().zip(server.stdout.take()).expect("both are piped");
    let (ended, has_ended) = mpsc::channel();
    let (up, down) = (gate.clone(), gate.clone());
    let client_ended = ended.clone();
    std::thread::spawn(move || {
        for message in messages(std::io::stdin()) {
            let message = message.map_err(|why| failure(&Value::Null, PARSE_ERROR, &why));
            match message.and_then(|message| message.passed(|value| lock(&up).pass_up(value))) {
                Ok(line) => send(&mut to_server, &line),
                Err(answer) => send(&mut std::io::stdout(), &answer.to_string()),
            }
        }
        _ = client_ended.send(false);
    });
    std::thread::spawn(move || {
        for message in messages(from_server) {
            let pass_one = |value| lock(&down).pass_down(value);
            let pass = |value| match value {
                Value::Array(all) => Ok(all.into_iter().map(pass_one).collect()),
                one => Ok(pass_one(one)),
            };
            match message.and_then(|message| message.passed(pass)) {
                Ok(line) => send(&mut std::io::stdout(), &line),
                Err(why) => note(&format!("A line from the server was dropped: {why}.")),
            }
        }
        _ = ended.send(true);
    });

    let server_was_first = has_ended.recv().unwrap_or(true);
    let deadline = Instant::now() + PARTING_TIME_MAX;
    if !server_was_first {
        _ = has_ended.recv_timeout(PARTING_TIME_MAX);
    }
    while server.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    _ = server.kill();
    match server.wait()? {
        status if server_was_first && !status.success() => bail!("the server ended with {status}"),
        _ => Ok(Outcome::Done),
    }
}

struct Message {
    line: String,
    value: Value,
}

impl Message {
    /// One that `pass` leaves alone goes on as it came, to the last digit of its numbers.
    fn passed<E>(self, pass: impl FnOnce(Value) -> Result<Value, E>) -> Result<String, E> {
        let value = pass(self.value.clone())?;
        Ok(if value == self.value { self.line } else { value.to_string() })
    }
}

impl Gate {
    /// What the server is to get, or else the client's answer.
    fn pass_up(&mut self, mut message: Value) -> Result<Value, Value> {
        let (id, method) = (message["id"].clone(), message["method"].as_str());
        if method == Some("tools/call") {
            self.judge_unanswered(false);
        }
        let invalid = |why| Err(failure(&id, INVALID_REQUEST, why));
        let awaited = match method {
            _ if !message.is_object() => return invalid("send one JSON-RPC object on each line"),
            Some(_) if self.awaited.contains_key(&id_text(&id)) => {
                return invalid("a request with this id is still under way");
            }
            Some("tools/list" | "tools/call") if id.is_null() => return invalid("it has no id"),
            Some("tools/list" | "tools/call") if self.awaited.len() >= CALLS_MAX => {
                return invalid("too many calls are under way");
            }
            Some("tools/list") => Awaited::List,
            Some("tools/call") => {
                let Some(name) = message["params"]["name"].as_str() else {
                    return invalid("it names no tool");
                };
                let is_modern = message["params"]["_meta"].get(REVISION).is_some();
                let blank = if is_modern { json!({ "resultType": "complete" }) } else { json!({}) };
                let admission = self.hosted.offer(Vec::new()).and_then(|_| self.hosted.admit(name));
                match admission.unwrap_or_else(|why| Admission::Refused(why.to_string())) {
                    Admission::Judged(permit) => {
                        forbid_tasks(&mut message["params"]);
                        Awaited::Call(permit.into(), blank)
                    }
                    Admission::Unjudged => return Ok(message),
                    Admission::Refused(why) => {
                        return Err(result(&id, blank, host::refusal(&why), true));
                    }
                }
            }
            Some("notifications/cancelled") => {
                let id = id_text(&message["params"]["requestId"]);
                if let Some(Awaited::Call(permit, _) | Awaited::Cancelled(permit)) =
                    self.awaited.remove(&id)
                {
                    self.awaited.insert(id, Awaited::Cancelled(permit));
                }
                return Ok(message);
            }
            _ => return Ok(message),
        };
        self.awaited.insert(id_text(&id), awaited);
        Ok(message)
    }

    /// Judges the cancelled calls that have landed; or at the end, every call that has no answer.
    fn judge_unanswered(&mut self, is_end: bool) {
        let (Self { hosted, awaited }, mut due) = (self, Vec::new());
        let is_full = awaited.len() >= CALLS_MAX;
        due.extend(awaited.extract_if(.., |_, awaited| match awaited {
            Awaited::Cancelled(permit) => is_end || is_full || hosted.has_landed(permit),
            _ => is_end,
        }));
        for (_, awaited) in due {
            if let Awaited::Call(permit, _) | Awaited::Cancelled(permit) = awaited {
                hosted.abandon(*permit);
            }
        }
    }

    /// What the client is to get.
    fn pass_down(&mut self, mut message: Value) -> Value {
        let id = message["id"].clone();
        let needs_input = message["result"]["resultType"] == "input_required";
        let is_answer = message.get("method").is_none();
        match is_answer.then(|| self.awaited.remove(&id_text(&id))).flatten() {
            None => {}
            // The list never changes, which the newest revision asks. Admission does the hiding.
            Some(Awaited::List) => {
                let layer = self.hosted.layer();
                let tools = message.pointer_mut("/result/tools").and_then(Value::as_array_mut);
                let Some(tools) = tools else { return message };
                tools.retain_mut(|tool| {
                    let name = tool["name"].as_str().unwrap_or_default().to_owned();
                    if let Some(tool) = tool.as_object_mut().filter(|_| layer.judges(&name)) {
                        // A verdict may come with no structured content.
                        tool.retain(|field, _| field != "outputSchema" && field != "execution");
                    }
                    layer.knows(&name)
                });
            }
            Some(Awaited::Call(permit, _) | Awaited::Cancelled(permit)) if needs_input => {
                self.hosted.withdraw(*permit);
            }
            Some(Awaited::Call(permit, blank)) => return self.judged(*permit, &message, blank),
            Some(Awaited::Cancelled(permit)) => return self.judged(*permit, &message, json!({})),
        }
        message
    }

    /// The verdict, and after it the tool's own result if that has proved true.
    fn judged(&mut self, permit: Permit, answer: &Value, blank: Value) -> Value {
        let (id, said, error) = (&answer["id"], &answer["result"], &answer["error"]);
        let parts = said["content"].as_array().map_or(&[][..], Vec::as_slice);
        let words = parts.iter().map(|it| &it["text"]).chain([&error["message"]]);
        let output = Vec::from_iter(words.filter_map(Value::as_str)).join("\n");
        let is_ok = said.is_object() && said["isError"] != true;
        let act = match self.hosted.judge(permit, is_ok, &output) {
            Ok(act) => act,
            Err(why) => {
                return result(
                    id,
                    blank,
                    format!("Creatura can't tell if it worked: {why}."),
                    true,
                );
            }
        };
        let (verdict, has_landed) =
            (host::verdict(&self.hosted, &act), act.verdict == Verdict::Landed);
        if !has_landed || !is_ok {
            return result(id, blank, verdict, !has_landed);
        }
        let mut judged = result(id, said.clone(), verdict, false);
        judged["result"]["content"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.extend_from_slice(parts));
        judged
    }
}

/// Some servers answer `1` as `"1"` or `1.0`, and some clients take that.
fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string().trim_end_matches(".0").to_owned(), str::to_owned)
}

/// A task's result is fetched by other requests, which would carry the tool's claim past the layer.
fn forbid_tasks(params: &mut Value) {
    let extensions = "/_meta/io.modelcontextprotocol~1clientCapabilities/extensions";
    for (place, field) in [("", "task"), (extensions, "io.modelcontextprotocol/tasks")] {
        params.pointer_mut(place).and_then(Value::as_object_mut).map(|it| it.remove(field));
    }
}

fn result(id: &Value, mut result: Value, text: String, is_error: bool) -> Value {
    result["content"] = json!([{ "type": "text", "text": text }]);
    result["isError"] = json!(is_error);
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn failure(id: &Value, code: i32, why: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } })
}

fn messages(from: impl Read) -> impl Iterator<Item = Result<Message, String>> {
    let lines = files::lines_up_to(from, MESSAGE_BYTES_MAX).map(|(_, line)| line);
    lines.take_while(|it| !matches!(it, Err(files::BadLine::Unreadable(_)))).map(|line| {
        let line = line.map_err(|why| why.to_string())?;
        let value = files::json(&line).map_err(|why| format!("it is not JSON ({why})"))?;
        Ok(Message { line, value })
    })
}

/// A side that has gone is noticed by its reader.
fn send(to: &mut impl Write, line: &str) {
    _ = to.write_all(format!("{line}\n").as_bytes()).and_then(|()| to.flush());
}

fn lock(gate: &Mutex<Gate>) -> MutexGuard<'_, Gate> {
    gate.lock().unwrap_or_else(PoisonError::into_inner)
}
