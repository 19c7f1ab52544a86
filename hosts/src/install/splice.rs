//! Making a JSON or YAML text hold another value, by the smallest changes. No byte outside the
//! members that change is touched.

use std::ops::Range;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::outline::{Member, Node};

const SHARED: &str = "its hooks or servers are shared by a YAML anchor; write them with no anchors";

/// One step from one value towards another.
pub(super) enum Edit<'a> {
    /// A member at the end, with its key unless it is an item.
    Append(Option<&'a str>, &'a Value),
    Remove(Step<'a>),
    Set(Step<'a>, &'a Value),
    Inside(Step<'a>, Box<Edit<'a>>),
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Item(usize),
}

impl<'a> Edit<'a> {
    /// `None` if they are equal, or are not both tables or both lists of tables.
    pub(super) fn between(old: &'a Value, new: &'a Value) -> Option<Self> {
        let change = |step, old, new| match Self::between(old, new) {
            Some(edit) => Self::Inside(step, edit.into()),
            None => Self::Set(step, new),
        };
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                let changed = new.iter().find(|(key, value)| old.get(*key) != Some(value));
                let changed = changed.map(|(key, value)| match old.get(key) {
                    Some(old) => change(Step::Key(key), old, value),
                    None => Self::Append(Some(key), value),
                });
                let gone = old.keys().find(|key| !new.contains_key(*key));
                changed.or(gone.map(|key| Self::Remove(Step::Key(key))))
            }
            (Value::Array(old), Value::Array(new)) if !is_words(new) => {
                let differs = (0..old.len()).find(|at| old.get(*at) != new.get(*at));
                if old.len() > new.len() {
                    let gone = old.iter().rposition(|item| !new.contains(item));
                    return gone.or(differs).map(|at| Self::Remove(Step::Item(at)));
                }
                let changed = differs.map(|at| change(Step::Item(at), &old[at], &new[at]));
                changed.or(new.get(old.len()).map(|item| Self::Append(None, item)))
            }
            _ => None,
        }
    }

    /// The key at the top under which it does anything.
    pub(super) fn key(&self) -> &str {
        if let Self::Inside(Step::Key(key), _) = self { key } else { "" }
    }
}

/// A list of strings is written on one line, and replaced whole.
fn is_words(list: &[Value]) -> bool {
    !list.is_empty() && list.iter().all(Value::is_string)
}

/// A text that ends with a line feed, and its outline.
pub(super) struct Text<'a> {
    pub(super) text: &'a str,
    pub(super) root: &'a Node,
    pub(super) is_yaml: bool,
}

/// What replaces each range, first range first.
type Splices = Vec<(Range<usize>, String)>;

impl Text<'_> {
    /// The text after `edit`.
    pub(super) fn edited(&self, edit: &Edit<'_>) -> Result<String> {
        let splices = match edit {
            Edit::Append(key, value) if self.is_yaml && self.root.members.is_empty() => {
                let at = self.line_end(self.root.span.end);
                vec![(self.root.span.clone(), String::new()), (at..at, block(*key, value, 0))]
            }
            _ => self.splices(self.root, edit)?,
        };
        let mut text = self.text.to_owned();
        splices.into_iter().rev().for_each(|(range, new)| text.replace_range(range, &new));
        Ok(text)
    }

    fn splices(&self, group: &Node, edit: &Edit<'_>) -> Result<Splices> {
        ensure!(!group.is_shared && !group.members.iter().any(|it| it.is("<<")), SHARED);
        let find = |step: &Step<'_>| {
            let index = match *step {
                Step::Key(key) => group.members.iter().rposition(|member| member.is(key)),
                Step::Item(index) => Some(index),
            };
            index
                .and_then(|index| Some((index, group.members.get(index)?)))
                .context("a member is missing")
        };
        Ok(match edit {
            Edit::Inside(step, inner) => match (find(step)?.1, &**inner) {
                // An empty `{}` or `[]` among blocks becomes one too.
                (member, Edit::Append(key, value))
                    if group.is_block && member.node.members.is_empty() =>
                {
                    self.set(
                        group,
                        member,
                        &key.map_or_else(|| json!([value]), |key| json!({ key: value })),
                    )?
                }
                (member, inner) => self.splices(&member.node, inner)?,
            },
            Edit::Set(step, value) => self.set(group, find(step)?.1, value)?,
            Edit::Append(key, value) if group.is_block => {
                let at = self.line_end(group.span.end);
                let first = group.members.first().context("a block is empty")?;
                vec![(at..at, block(*key, value, self.column(self.start_in_block(first))))]
            }
            Edit::Append(key, value) => vec![self.append_in_brackets(group, *key, value)],
            Edit::Remove(step) => {
                let (index, member) = find(step)?;
                if let Step::Key(key) = step {
                    let is_alone = group.members.iter().filter(|it| it.is(key)).count() == 1;
                    ensure!(is_alone, "it has `{key}` twice; make one of the two");
                }
                let end = member.node.span.end;
                vec![match (group.members[..index].last(), group.members.get(index + 1)) {
                    _ if group.is_block => self.without_lines(self.start_in_block(member)..end),
                    (Some(before), _) => (before.node.span.end..end, String::new()),
                    (None, Some(next)) => (member.start()..next.start(), String::new()),
                    (None, None) => (group.span.start + 1..group.span.end - 1, String::new()),
                }]
            }
        })
    }

    fn set(&self, group: &Node, member: &Member, value: &Value) -> Result<Splices> {
        let Node { span, is_block, is_shared, .. } = &member.node;
        ensure!(!is_shared, SHARED);
        let Some((_, key)) = member.key.as_ref().filter(|_| group.is_block) else {
            return Ok(vec![(span.clone(), self.in_brackets(value, self.indent_before(member)))]);
        };
        let colon = key.end + self.text[key.end..].find(':').context("a key has no colon")? + 1;
        let (on_its_line, below) = after_key(value, self.column(key.start) + 2);
        let end = self.line_end(span.end);
        Ok(match is_block {
            true => {
                let (lines, comments) = self.without_lines(self.line_end(colon)..span.end);
                vec![(colon..colon, on_its_line), (lines, comments + &below)]
            }
            false => vec![(colon..span.end.max(colon), on_its_line), (end..end, below)],
        })
    }

    fn append_in_brackets(
        &self,
        group: &Node,
        key: Option<&str>,
        value: &Value,
    ) -> (Range<usize>, String) {
        let written = |indent: Option<&str>| {
            let key = key.map(|key| format!("{}: ", json!(key)));
            key.unwrap_or_default() + &self.in_brackets(value, indent)
        };
        let Some(last) = group.members.last() else {
            let line = &self.text[self.line_start(group.span.start)..];
            let outer = &line[..line.len() - line.trim_start().len()];
            let text = match self.unit().map(|unit| format!("{outer}{unit}")) {
                Some(inner) => format!("\n{inner}{}\n{outer}", written(Some(&inner))),
                None => written(None),
            };
            let inside = group.span.start + 1..group.span.end - 1;
            let is_blank = self.text[inside.clone()].trim().is_empty();
            return (if is_blank { inside } else { inside.start..inside.start }, text);
        };
        let (end, indent) = (last.node.span.end, self.indent_before(last));
        let gap = indent.map_or(" ".to_owned(), |indent| format!("\n{indent}"));
        (end..end, format!(",{gap}{}", written(indent)))
    }

    /// Over several lines if it is a member with an `indent` of its own, in JSON that has such.
    fn in_brackets(&self, value: &Value, indent: Option<&str>) -> String {
        let is_flat = value.as_array().is_some_and(|list| is_words(list));
        let Some((unit, indent)) = self.unit().zip(indent).filter(|_| !is_flat) else {
            return value.to_string();
        };
        let mut json =
            Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(unit.as_bytes()));
        value.serialize(&mut json).expect("this writes a value to memory");
        String::from_utf8_lossy(&json.into_inner()).replace('\n', &format!("\n{indent}"))
    }

    /// One level of JSON's indentation, unless it is all on one line.
    fn unit(&self) -> Option<&str> {
        let first = self.root.members.first().map_or(Some("  "), |it| self.indent_before(it));
        first.filter(|_| !self.is_yaml)
    }

    /// `None` if it does not begin its line.
    fn indent_before(&self, member: &Member) -> Option<&str> {
        Some(&self.text[self.line_start(member.start())..member.start()])
            .filter(|it| it.trim().is_empty())
    }

    /// An item begins with its dash.
    fn start_in_block(&self, member: &Member) -> usize {
        let dash = self.text[..member.start()].rfind('-').filter(|_| member.key.is_none());
        dash.unwrap_or(member.start())
    }

    /// Takes out the whole lines of `span`, but for those that are comments.
    fn without_lines(&self, span: Range<usize>) -> (Range<usize>, String) {
        let lines = self.line_start(span.start)..self.line_end(span.end);
        let all = self.text[lines.clone()].split_inclusive('\n');
        (lines, all.filter(|line| line.trim_start().starts_with('#')).collect())
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }

    /// Just past the line in which something ends at `at`.
    fn line_end(&self, at: usize) -> usize {
        match self.text[at..].find('\n') {
            Some(end) if self.column(at) > 0 => at + end + 1,
            _ => at,
        }
    }
}

/// The lines of a member of a YAML block. Its strings are quoted, so no reader takes one for a truth
/// value or a number.
fn block(key: Option<&str>, value: &Value, indent: usize) -> String {
    let (on_its_line, below) = after_key(value, indent + 2);
    match key {
        Some(key) => format!("{:indent$}{key}:{on_its_line}\n{below}", ""),
        None if below.is_empty() => format!("{:indent$}-{on_its_line}\n", ""),
        None => format!("{:indent$}- {}", "", below.trim_start()),
    }
}

/// What follows a key on its line, and on the lines below.
fn after_key(value: &Value, indent: usize) -> (String, String) {
    let below: String = match value {
        Value::Object(table) => {
            table.iter().map(|(key, it)| block(Some(key), it, indent)).collect()
        }
        Value::Array(list) if !is_words(list) => {
            list.iter().map(|it| block(None, it, indent)).collect()
        }
        _ => String::new(),
    };
    (if below.is_empty() && !value.is_null() { format!(" {value}") } else { String::new() }, below)
}
