//! Another tool's settings file, in JSON, TOML or YAML. It is changed as one value, and written so
//! that what was not changed keeps its place.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_front::files;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::yaml;

/// Claude Code keeps its history in the file of its servers.
const BYTES_MAX: usize = 256 << 20;

#[derive(Clone, Copy)]
enum Format {
    Json,
    Toml,
    Yaml,
}

pub(super) struct Settings {
    pub(super) path: PathBuf,
    /// Always an object.
    pub(super) value: Value,
    format: Format,
    text: String,
    before: Value,
}

impl Settings {
    /// One that is missing or blank has no settings.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let format = match path.extension().and_then(|ending| ending.to_str()) {
            Some("toml") => Format::Toml,
            Some("yaml" | "yml") => Format::Yaml,
            _ => Format::Json,
        };
        let text = if path.exists() { files::read_text(path, BYTES_MAX)? } else { String::new() };
        ensure!(text.len() <= BYTES_MAX, "{} is over 256 MiB; nothing was changed", path.display());
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let value = format.parse(&text).map_err(|why| untouched(path, &why))?;
        Ok(Self { path: path.to_owned(), before: value.clone(), value, format, text })
    }

    /// Has `work` change one table. That is made if it gains something, and goes if it loses all.
    pub(super) fn change(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Map<String, Value>) -> Result<()>,
    ) -> Result<()> {
        let old = match &self.value[name] {
            Value::Null => Map::new(),
            Value::Object(table) => table.clone(),
            _ => return Err(untouched(&self.path, &anyhow!("its `{name}` is not a table"))),
        };
        let mut table = old.clone();
        work(&mut table).map_err(|why| untouched(&self.path, &why))?;
        if table != old {
            self.set(name, (!table.is_empty()).then(|| table.into()));
        }
        Ok(())
    }

    pub(super) fn set(&mut self, name: &str, value: Option<Value>) {
        match value {
            Some(value) => self.value[name] = value,
            None => _ = self.value.as_object_mut().map(|it| it.shift_remove(name)),
        }
    }

    /// `None` if nothing has changed. The text is read back, so that a slip here spoils no file.
    pub(super) fn new_text(&self) -> Result<Option<String>> {
        if self.value == self.before {
            return Ok(None);
        }
        let plain = self.text.replace("\r\n", "\n");
        let mut text = match self.format {
            Format::Json => {
                let second = plain.trim_start().lines().nth(1).unwrap_or_default();
                let indent = Some(&second[..second.len() - second.trim_start().len()]);
                let indent = indent.filter(|indent| !indent.is_empty()).unwrap_or("  ");
                let formatter = PrettyFormatter::with_indent(indent.as_bytes());
                let mut json = Serializer::with_formatter(Vec::new(), formatter);
                self.value.serialize(&mut json)?;
                String::from_utf8(json.into_inner())? + "\n"
            }
            Format::Toml => {
                let mut document: DocumentMut = plain.parse()?;
                splice_toml(document.as_table_mut(), &self.before, &self.value)?;
                document.to_string()
            }
            Format::Yaml => yaml::splice(&plain, &self.before, &self.value)?,
        };
        if plain != self.text {
            text = text.replace('\n', "\r\n");
        }
        ensure!(
            self.format.parse(&text).is_ok_and(|value| value == self.value),
            "can't change {} without disturbing its other settings, so nothing was changed; write \
             its hooks and servers in plain block form, with no anchors",
            self.path.display()
        );
        Ok(Some(text))
    }

    /// Gives its backup, if there was a file. A link is followed, and the file's mode is kept.
    pub(super) fn replace(&self, text: &str) -> Result<Option<PathBuf>> {
        let replace = || {
            let target = self.path.canonicalize().unwrap_or(self.path.clone());
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            let time = creatura_actors::machine::now().to_string().replace([':', '-', '.'], "");
            let backup = self.path.with_added_extension(format!("{time}.bak"));
            creatura_actors::files::replace(&target, 0o600, |file| {
                file.write_all(text.as_bytes())?;
                let Ok(old) = target.metadata() else { return Ok(None) };
                fs::copy(&target, &backup)?;
                file.set_permissions(old.permissions()).map(|()| Some(backup))
            })
        };
        replace().with_context(|| format!("can't write {}", self.path.display()))
    }
}

impl Format {
    fn parse(self, text: &str) -> Result<Value> {
        let value = match self {
            _ if text.trim().is_empty() => json!({}),
            Self::Json => serde_json::from_str(text)?,
            Self::Toml => toml_edit::de::from_str(text).map_err(|error| {
                let line = text[..error.span().map_or(0, |it| it.start)].matches('\n').count() + 1;
                anyhow!("{} at line {line}", error.message())
            })?,
            // A file of comments alone is null.
            Self::Yaml => serde_json::to_value(
                serde_norway::from_str::<Option<serde_norway::Mapping>>(text)?.unwrap_or_default(),
            )?,
        };
        ensure!(value.is_object(), "it holds no table of settings");
        Ok(value)
    }
}

fn untouched(path: &Path, why: &anyhow::Error) -> anyhow::Error {
    anyhow!("can't use {}: {why}. Nothing was changed; mend it, and run this again", path.display())
}

fn splice_toml(table: &mut dyn TableLike, old: &Value, new: &Value) -> Result<()> {
    for name in old.as_object().into_iter().flat_map(Map::keys).filter(|it| new.get(it).is_none()) {
        table.remove(name);
    }
    let entries = new.as_object().into_iter().flatten();
    for (name, value) in entries.filter(|(name, value)| old[name] != **value) {
        if value.is_object() {
            let mut fresh = Table::new();
            fresh.set_implicit(true);
            if !table.contains_key(name) {
                table.insert(name, Item::Table(fresh));
            }
            let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
            splice_toml(inner.context("a table is no table")?, &old[name], value)?;
        } else {
            table.insert(name, Item::Value(value.serialize(ValueSerializer::new())?));
        }
    }
    Ok(())
}
