//! Settings in JSON, TOML or YAML: reading one as a value, and making it hold another.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use creatura_front::files;
use serde::Serialize;
use serde_json::{Map, Value, json};
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::outline;
use super::splice::{Edit, Text};

const BOM: char = '\u{feff}';
/// Each event and each server takes one or two.
const EDITS_MAX: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Toml,
    Yaml,
}

impl Format {
    pub(super) fn of(path: &Path) -> Self {
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("toml") => Self::Toml,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::Json,
        }
    }

    /// Always an object. A blank text has no settings.
    pub(super) fn read(self, text: &str) -> Result<Value> {
        let text = &plain(text);
        let value = match self {
            _ if text.trim().is_empty() => json!({}),
            Self::Json => files::json(text)?,
            Self::Toml => toml_edit::de::from_str(text).map_err(|error| {
                let line = text[..error.span().map_or(0, |it| it.start)].matches('\n').count() + 1;
                anyhow!("{} at line {line}", error.message())
            })?,
            Self::Yaml => {
                Some(outline::yaml(text)?.1).filter(|it| !it.is_null()).unwrap_or(json!({}))
            }
        };
        ensure!(value.is_object(), "it holds no table of settings");
        Ok(value)
    }

    /// `text`, made to hold `new`. It is read back, so that a slip here spoils no file.
    pub(super) fn write(self, text: &str, new: &Value) -> Result<String> {
        let mut now = plain(text);
        if self == Self::Json && now.trim().is_empty() {
            now = "{}\n".to_owned();
        }
        let unchanged = now.clone();
        for _ in 0..EDITS_MAX {
            let value = self.read(&now).context(DISTURBED)?;
            now = match Edit::between(&value, new) {
                None if now == unchanged => return Ok(text.to_owned()),
                None => return Ok(dressed(&now, text)),
                Some(_) if self == Self::Toml => {
                    let mut document: DocumentMut = now.parse()?;
                    splice_toml(document.as_table_mut(), &value, new)?;
                    with_comments(document.to_string(), &now)
                }
                Some(edit) => {
                    let is_yaml = self == Self::Yaml;
                    let root = if is_yaml {
                        outline::yaml(&now)?.0
                    } else {
                        outline::json(&now, edit.key())?
                    };
                    Text { text: &now, root: &root, is_yaml }.edited(&edit)?
                }
            };
        }
        bail!(DISTURBED)
    }
}

const DISTURBED: &str = "it can't be changed without disturbing its other settings";

/// With line feeds, one at its end, and no byte order mark.
fn plain(text: &str) -> String {
    let text = text.trim_start_matches(BOM).replace("\r\n", "\n");
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}

/// The reverse, in the manner of `model`. A line that it had ends as it did there.
fn dressed(plain: &str, model: &str) -> String {
    let (mut text, mut endings) = (String::new(), BTreeMap::<_, VecDeque<_>>::new());
    text.extend(model.starts_with(BOM).then_some(BOM));
    let lines = model.trim_start_matches(BOM).split_inclusive('\n');
    for line in lines.filter(|line| line.ends_with('\n')) {
        let words = line.strip_suffix("\r\n").unwrap_or(&line[..line.len() - 1]);
        endings.entry(words).or_default().push_back(&line[words.len()..]);
    }
    let mut ending = if model.contains("\r\n") { "\r\n" } else { "\n" };
    for line in plain.split_terminator('\n') {
        ending = endings.get_mut(line).and_then(VecDeque::pop_front).unwrap_or(ending);
        text.extend([line, ending]);
    }
    if !model.trim_start_matches(BOM).is_empty() && !model.ends_with('\n') {
        text.truncate(text.strip_suffix(ending).map_or(0, str::len));
    }
    text
}

/// toml_edit takes the comments above a line away with it. If `new` is `old` less some lines, this
/// puts those back.
fn with_comments(new: String, old: &str) -> String {
    let mut left = new.split_inclusive('\n').peekable();
    let stays = |line: &&str| left.next_if_eq(line).is_some() || line.trim_start().starts_with('#');
    let kept = String::from_iter(old.split_inclusive('\n').filter(stays));
    if left.next().is_none() { kept } else { new }
}

fn splice_toml(table: &mut dyn TableLike, old: &Value, new: &Value) -> Result<()> {
    for name in old.as_object().into_iter().flat_map(Map::keys).filter(|it| new.get(it).is_none()) {
        table.remove(name);
    }
    let entries = new.as_object().into_iter().flatten();
    for (name, value) in entries.filter(|(name, value)| old[name] != **value) {
        if value.is_object() {
            let mut fresh = Table::new();
            fresh.set_implicit(value.as_object().is_some_and(|it| !it.is_empty()));
            if !table.contains_key(name) {
                table.insert(name, Item::Table(fresh));
            }
            let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
            splice_toml(inner.context("a table is no table")?, &old[name], value)?;
        } else {
            let mut fresh = value.serialize(ValueSerializer::new())?;
            match table.get_mut(name).and_then(Item::as_value_mut) {
                Some(old) => {
                    *fresh.decor_mut() = old.decor().clone();
                    *old = fresh;
                }
                None => _ = table.insert(name, Item::Value(fresh)),
            }
        }
    }
    Ok(())
}
