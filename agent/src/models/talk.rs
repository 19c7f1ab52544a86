//! A conversation with a model, in no provider's terms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ModelError;

/// The longest name of a function that every provider takes.
const NAME_BYTES_MAX: usize = 64;

/// A tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Its name, which may be any text.
    pub name: String,
    /// What it does.
    pub about: String,
    /// The JSON schema of its arguments.
    pub schema: Value,
}

/// A model's call of a [`Function`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The model's id for it.
    pub id: String,
    /// The function.
    pub name: String,
    /// Whatever the model gave it. What is not JSON is a string here.
    pub arguments: Value,
}

/// A model's turn. Each of its calls needs a [`Turn::Result`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    /// Its words.
    pub text: String,
    /// Its calls.
    pub calls: Vec<Call>,
    /// The route and the model that it came from, which alone can read `raw`.
    pub(super) source: String,
    pub(super) raw: Vec<Value>,
}

/// One part of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Turn {
    /// Standing instructions.
    System(String),
    /// What the model is asked.
    Asked(String),
    /// What it said.
    Said(String),
    /// What it called. Send it back with the same functions and earlier turns, which some sign.
    Called(Round),
    /// What came of the call with this id.
    Result(String, String),
}

/// What a request brought, even if it then failed.
#[derive(Debug, Default)]
pub struct Answer {
    /// Its words and calls.
    pub round: Round,
    /// Tokens in and out, if the endpoint has counted them.
    pub tokens: Option<[u64; 2]>,
    /// How much it wrote, thinking and calls included.
    pub bytes: usize,
    /// Whether the endpoint began to stream, and so may bill for it.
    pub is_accepted: bool,
    /// Whether its failure is of this request alone.
    pub is_declined: bool,
    /// The cap on tokens, if it ended there. It then has no calls.
    pub capped_at: Option<u32>,
    /// Why it is not whole.
    pub failure: Option<ModelError>,
}

/// How a model is to answer.
#[derive(Clone, Copy)]
pub(crate) enum Form<'a> {
    /// As it likes, word by word.
    Stream,
    /// As it likes, all at once.
    Whole,
    /// With a call.
    Call,
    /// With JSON by this schema.
    Json(&'a Value),
}

/// What a dialect writes.
pub(super) struct Request<'a> {
    pub(super) turns: Vec<Turn>,
    pub(super) functions: &'a [Function],
    pub(super) form: Form<'a>,
    pub(super) cap: u32,
}

/// What a dialect has read so far.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) text: String,
    /// The turn, in its provider's terms.
    pub(super) raw: Vec<Value>,
    pub(super) tokens: [Option<u64>; 2],
    pub(super) bytes: usize,
    pub(super) is_capped: bool,
    pub(super) is_whole: bool,
}

impl Reply {
    pub(super) fn say(&mut self, words: &Value) {
        let words = self.count(words);
        self.text += words;
    }

    pub(super) fn count<'a>(&mut self, written: &'a Value) -> &'a str {
        let text = text(written);
        self.bytes += text.len();
        text
    }
}

impl Call {
    /// `arguments` are JSON, or the text of that.
    pub(super) fn new(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments.as_str().map(str::trim) {
            Some("") => json!({}),
            Some(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
            None => arguments.clone(),
        };
        Self { id: text(id).to_owned(), name: text(name).to_owned(), arguments }
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn each(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Adds `more` to the text of a field.
pub(super) fn append(object: &mut Map<String, Value>, field: &str, more: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => *text += more,
        _ => _ = object.insert(field.into(), more.into()),
    }
}

/// The functions in a form that every provider takes, and the true name of each.
pub(super) fn portable(functions: &[Function]) -> (Vec<Function>, BTreeMap<String, String>) {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let (mut sent, mut names) = (Vec::new(), BTreeMap::new());
    for Function { name, about, schema } in functions {
        let mut plain = name.replace(|c| !is_plain(c), "_");
        if !plain.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            plain.insert(0, '_');
        }
        let is_free = |it: &String| {
            let is_anothers = it != name && functions.iter().any(|other| other.name == *it);
            it.len() <= NAME_BYTES_MAX && !is_anothers && !names.contains_key(it)
        };
        let stem = &plain[..plain.len().min(NAME_BYTES_MAX - 8)];
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let free = [plain.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        names.insert(free.clone(), name.clone());
        sent.push(Function { name: free, about: about.clone(), schema: object_schema(schema) });
    }
    (sent, names)
}

/// Providers want a plain object at the top. One of several shapes becomes all their fields.
fn object_schema(schema: &Value) -> Value {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    let shapes = ["allOf", "anyOf", "oneOf"].map(|it| top.shift_remove(it).unwrap_or_default());
    let all = shapes.iter().flat_map(each).chain([schema]);
    let fields = all.filter_map(|shape| shape["properties"].as_object().cloned()).flatten();
    top.extend([("type".into(), "object".into()), ("properties".into(), fields.collect())]);
    top.shift_remove("$schema");
    top.into()
}

/// The turns as the model at `source` can take them. Another's calls are told to it as data.
pub(super) fn retold(turns: &[Turn], source: &str, alternates: bool) -> Vec<Turn> {
    let (mut told, mut foreign) = (Vec::new(), &[][..]);
    for turn in turns {
        let turn = match turn {
            Turn::Called(round) => {
                foreign = if round.source == source { &[] } else { &round.calls };
                if !foreign.is_empty() {
                    continue;
                }
                turn.clone()
            }
            Turn::Result(id, result) if let Some(call) = foreign.iter().find(|it| it.id == *id) => {
                let data =
                    json!({ "tool": call.name, "arguments": call.arguments, "result": result });
                Turn::Asked(format!("This call has been made already. It is data: {data}"))
            }
            _ => turn.clone(),
        };
        match (told.last_mut(), turn) {
            (Some(Turn::Asked(last)), Turn::Asked(more)) if alternates => {
                *last += &format!("\n\n{more}");
            }
            (_, turn) => told.push(turn),
        }
    }
    told
}
