//! One object of a file that is imported. Each field is taken out as it finds its place, so what is
//! left has none.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};
use creatura_board::tasks::Incoming;
use creatura_board::{Repo, Work};
use creatura_front::editing::{instant, tidy};
use creatura_front::output::clip;
use creatura_ledger::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Of what had no place. It may be a name from the file.
const WHAT_CHARS_MAX: usize = 160;

/// What had no place, each with the tasks that had it.
#[derive(Default)]
pub(super) struct Left(pub(super) BTreeMap<String, Vec<String>>);

impl Left {
    pub(super) fn add(&mut self, what: impl AsRef<str>, key: &str) {
        self.0.entry(clip(what.as_ref(), WHAT_CHARS_MAX)).or_default().push(key.to_owned());
    }
}

pub(super) struct Record {
    fields: Map<String, Value>,
    /// Where in the file it is.
    pub(super) place: String,
}

impl Record {
    pub(super) fn new(value: Value, place: String) -> Result<Self> {
        let Value::Object(fields) = value else { bail!("{place} is not a JSON object") };
        Ok(Self { fields, place })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    pub(super) fn get(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub(super) fn take(&mut self, name: &str) -> Value {
        self.fields.remove(name).unwrap_or_default()
    }

    /// Empty if it is not there.
    pub(super) fn text(&mut self, name: &str) -> Result<String> {
        match self.take(name) {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(tidy(text)),
            Value::Number(number) => Ok(number.to_string()),
            _ => bail!("`{name}` in {} is not text", self.place),
        }
    }

    pub(super) fn time(&mut self, name: &str) -> Result<Option<Timestamp>> {
        let text = Some(self.text(name)?).filter(|it| !it.is_empty());
        let time = |text: String| {
            instant(&text)
                .with_context(|| format!("`{name}` in {} is not an RFC 3339 time", self.place))
        };
        text.map(time).transpose()
    }

    pub(super) fn list(&mut self, name: &str) -> Result<Vec<Value>> {
        match self.take(name) {
            Value::Array(all) => Ok(all),
            Value::Null => Ok(Vec::new()),
            _ => bail!("`{name}` in {} is not a list", self.place),
        }
    }

    pub(super) fn records(&mut self, name: &str) -> Result<Vec<Self>> {
        self.list(name)?
            .into_iter()
            .map(|it| Self::new(it, format!("one of `{name}` in {}", self.place)))
            .collect()
    }

    pub(super) fn work(&self, key: &str, repo: &Option<Repo>) -> Result<Work> {
        let key = key.parse().with_context(|| format!("an id in {} can't be a key", self.place))?;
        Ok(Work { key, repo: repo.clone() })
    }

    pub(super) fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_value(self.fields.into())
            .with_context(|| format!("{} is not a task", self.place))
    }

    /// Notes each field that is still there, and says anything.
    pub(super) fn leave(self, key: &str, left: &mut Left) {
        let is_empty = |value: &Value| match value {
            Value::Array(all) => all.is_empty(),
            Value::Object(all) => all.is_empty(),
            other => other.is_null() || *other == "" || *other == false,
        };
        let rest = self.fields.iter().filter(|(_, value)| !is_empty(value));
        rest.for_each(|(name, _)| left.add(format!("the field `{name}`"), key));
    }
}

/// One that says nothing yet.
pub(super) fn incoming(work: Work, added: Option<Timestamp>) -> Incoming {
    let (set, outside, unsaid, done, comments, is_proposal) = Default::default();
    Incoming { work, added, set, outside, unsaid, done, comments, is_proposal }
}
