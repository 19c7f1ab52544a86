//! Where each part of a JSON or YAML text lies, as their parsers report it.

use std::ops::Range;

use anyhow::{Context as _, Result, bail, ensure};
use libyaml_safer::{Event, EventData, MappingStyle, Parser, ScalarStyle, SequenceStyle};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::raw;

const DEPTH_MAX: usize = 128;

#[derive(Default)]
pub(super) struct Node {
    /// In bytes. A block ends with its last member.
    pub(super) span: Range<usize>,
    /// Whether its members are set out by indentation, and not between brackets.
    pub(super) is_block: bool,
    /// Whether it is an anchor or an alias, so that a change to it would show elsewhere too.
    pub(super) is_shared: bool,
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    /// An item of a list has none.
    pub(super) key: Option<(String, Range<usize>)>,
    pub(super) node: Node,
}

impl Member {
    pub(super) fn start(&self) -> usize {
        self.key.as_ref().map_or(self.node.span.start, |(_, span)| span.start)
    }

    pub(super) fn is(&self, name: &str) -> bool {
        self.key.as_ref().is_some_and(|(key, _)| key == name)
    }
}

/// Of JSON it outlines the top, and all that is under the key `inside`.
pub(super) fn json(text: &str, inside: &str) -> Result<Node> {
    json_node(text, serde_json::from_str(text)?, Some(inside))
}

fn json_node(text: &str, part: &RawValue, only: Option<&str>) -> Result<Node> {
    let span = |part: &RawValue| {
        let start = part.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + part.get().len()
    };
    let member = |key: Option<&RawValue>, value| {
        let key = key.map(|key| (raw::text(key).unwrap_or_default(), span(key)));
        let is_wanted = only.is_none_or(|only| key.iter().any(|(name, _)| name == only));
        let shut = Node { span: span(value), ..Node::default() };
        Ok(Member { key, node: if is_wanted { json_node(text, value, None)? } else { shut } })
    };
    let members: Result<_> = match part.get().as_bytes()[0] {
        b'{' => raw::members(part.get(), usize::MAX)?
            .into_iter()
            .map(|(key, it)| member(Some(key), it))
            .collect(),
        b'[' => serde_json::from_str::<Vec<_>>(part.get())?
            .into_iter()
            .map(|it| member(None, it))
            .collect(),
        _ => Ok(Vec::new()),
    };
    Ok(Node { span: span(part), members: members?, ..Node::default() })
}

/// Of YAML it gives the value too. Each scalar in that is text, a count or null, and of two equal keys the
/// last counts, as in Python. A text with no document is a null at its end.
pub(super) fn yaml(text: &str) -> Result<(Node, Value)> {
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut events = parser.collect::<Result<Vec<_>, _>>().map_err(|why| {
        let line = why.problem_mark().map(|mark| format!(" at line {}", mark.line + 1));
        anyhow::anyhow!("{}{}", why.problem(), line.unwrap_or_default())
    })?;
    let is_document = |event: &&Event| matches!(event.data, EventData::DocumentStart { .. });
    match events.iter().filter(is_document).count() {
        0 => Ok((Node { span: text.len()..text.len(), ..Node::default() }, Value::Null)),
        1 => yaml_node(events.remove(2), &mut events.into_iter().skip(2), DEPTH_MAX),
        _ => bail!("it holds several documents"),
    }
}

fn yaml_node(
    first: Event,
    rest: &mut impl Iterator<Item = Event>,
    depth: usize,
) -> Result<(Node, Value)> {
    ensure!(depth > 0, "it nests more than {DEPTH_MAX} levels deep");
    let mut node = Node {
        span: first.start_mark.index as usize..first.end_mark.index as usize,
        ..Node::default()
    };
    let (mut value, anchor, is_block) = match first.data {
        EventData::Scalar { value, style, anchor, .. } => {
            let value = match style {
                ScalarStyle::Plain if ["", "~", "null"].contains(&&*value.to_lowercase()) => {
                    Value::Null
                }
                ScalarStyle::Plain if let Ok(number) = value.parse::<u64>() => number.into(),
                _ => value.into(),
            };
            return Ok((Node { is_shared: anchor.is_some(), ..node }, value));
        }
        EventData::MappingStart { anchor, style, .. } => {
            (Value::Object(Default::default()), anchor, style == MappingStyle::Block)
        }
        EventData::SequenceStart { anchor, style, .. } => {
            (Value::Array(Vec::new()), anchor, style == SequenceStyle::Block)
        }
        _ => return Ok((Node { is_shared: true, ..node }, Value::Null)),
    };
    (node.is_shared, node.is_block) = (anchor.is_some(), is_block);
    loop {
        let next = rest.next().context("it is cut short")?;
        if matches!(next.data, EventData::MappingEnd | EventData::SequenceEnd) {
            let last = node.members.last().filter(|_| is_block);
            node.span.end = last.map_or(next.end_mark.index as usize, |last| last.node.span.end);
            return Ok((node, value));
        }
        let (part, first_value) = yaml_node(next, rest, depth - 1)?;
        node.members.push(match &mut value {
            Value::Array(items) => {
                items.push(first_value);
                Member { key: None, node: part }
            }
            table => {
                let name = first_value.as_str().unwrap_or_default().to_owned();
                let (node, value) =
                    yaml_node(rest.next().context("it is cut short")?, rest, depth - 1)?;
                table[&name] = value;
                Member { key: Some((name, part.span)), node }
            }
        });
    }
}
