//! Reading a contract, and refusing a bad one before anything runs.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::params::Params;
use super::{BadContract, CONTRACT_BYTES_MAX, Contract, Means, Probe, Program, Runner};
use crate::{Facts, Task, Tool};

/// Of facts, and of tools.
const COUNT_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 64;
const VALUE_BYTES_MAX: usize = 4096;
const PROBE_TIME: Duration = Duration::from_secs(30);
const TOOL_TIME: Duration = Duration::from_secs(10 * 60);
const SETTLE_TIME: Duration = Duration::from_secs(2);
const TIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);

type Word = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<Word>,
    about: Option<String>,
    goal: Option<Spanned<Vec<Word>>>,
    #[serde(default)]
    habit: Vec<Word>,
    #[serde(default)]
    unjudged: Vec<String>,
    #[serde(default)]
    params: BTreeMap<Word, ParamTable>,
    facts: BTreeMap<Word, FactTable>,
    tools: BTreeMap<Word, ToolTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { default = \"1.2\" } or {}")]
struct ParamTable {
    about: Option<String>,
    default: Option<String>,
    #[serde(default)]
    text: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct FactTable {
    command: Option<Spanned<Vec<String>>>,
    false_on: Option<Vec<u8>>,
    file: Option<String>,
    http: Option<Word>,
    status: Option<u16>,
    contains: Option<String>,
    timeout: Option<Word>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolTable {
    command: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    about: String,
    #[serde(default)]
    requires: Vec<Word>,
    grants: Vec<Word>,
    #[serde(default)]
    release: bool,
    #[serde(default)]
    repeatable: bool,
    payload: Option<String>,
    settle: Option<Word>,
    timeout: Option<Word>,
}

/// A place in the text, and what is wrong there.
type Flaw = (usize, String);

/// Fails at a value's place, with a cause from the arguments of `format!`.
macro_rules! flaw {
    ($at:expr, $($cause:tt)*) => { return Err(($at.span().start, format!($($cause)*))) };
}

impl FromStr for Contract {
    type Err = BadContract;

    fn from_str(text: &str) -> Result<Self, BadContract> {
        Self::read(text, Runner::Creatura, &[])
    }
}

impl Contract {
    /// Parses one, with these `values` for its parameters.
    pub fn read(
        text: &str,
        runner: Runner,
        values: &[(String, String)],
    ) -> Result<Self, BadContract> {
        let file = match text.len() > CONTRACT_BYTES_MAX {
            true => Err((0, format!("it is over {CONTRACT_BYTES_MAX} bytes; split the work"))),
            false => toml::from_str(text)
                .map_err(|error| (error.span().map_or(0, |it| it.start), advise(error.message()))),
        };
        file.and_then(|file: File| file.check(runner, values, fingerprint(text))).map_err(
            |(at, cause)| {
                let line = text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
                BadContract { line, cause }
            },
        )
    }
}

/// Of all that it says, whatever its comments, its spacing and its order.
fn fingerprint(text: &str) -> String {
    let mut said = serde_json::json!(text.parse::<toml::Table>().unwrap_or_default());
    said.sort_all_objects();
    data_encoding::HEXLOWER.encode(&Sha256::digest(said.to_string()))
}

fn advise(message: &str) -> String {
    let advice = match () {
        () if message.contains("expected a sequence") => {
            "; write a list, such as [\"make\", \"test\"]"
        }
        () if message.starts_with("unknown field") => {
            "; a field belongs to the last [table] above it"
        }
        () if message.contains("expected a string") => "; put it in quotes, and a time as \"30s\"",
        () if message.contains("quoted") => "; use straight quotes",
        () => "",
    };
    format!("{message}{advice}")
}

impl File {
    fn check(
        self,
        runner: Runner,
        values: &[(String, String)],
        fingerprint: String,
    ) -> Result<Contract, Flaw> {
        let (params, needs_commands) = (&self.params(values)?, runner == Runner::Creatura);
        let lacking = self.tools.iter().find(|(_, tool)| needs_commands && tool.command.is_none());
        if let Some((name, _)) = lacking {
            flaw!(name, "`{name}` has no `command`; list a program and its arguments");
        }
        self.facts.keys().chain(self.tools.keys()).chain(&self.name).try_for_each(check_name)?;
        if let Some(extra) = self.facts.keys().nth(COUNT_MAX).or(self.tools.keys().nth(COUNT_MAX)) {
            flaw!(
                extra,
                "a contract has up to {COUNT_MAX} facts and as many tools; split the work"
            );
        }
        let probes = self
            .facts
            .iter()
            .map(|(name, table)| Ok((name.get_ref().clone(), table.probe(name, params)?)));
        let probes = probes.collect::<Result<_, Flaw>>()?;
        let tools = self.tools.iter().map(|(name, table)| self.tool(name, table, params));
        let tools = tools.collect::<Result<Vec<_>, _>>()?;

        let goal = match self.goal {
            Some(goal) => goal,
            None if needs_commands => return Err((0, "missing field `goal`".into())),
            None => {
                Spanned::new(0..0, self.tools.values().flat_map(|it| it.grants.clone()).collect())
            }
        };
        let mut task = Task::new(known(goal.get_ref(), &self.facts, "fact")?);
        let is_granted = |fact: &String| tools.iter().any(|(tool, _)| tool.grants.contains(fact));
        if let Some(fact) = goal.get_ref().iter().find(|fact| !is_granted(fact.get_ref())) {
            flaw!(
                fact,
                "no tool grants `{fact}`; add it to the `grants` of the tool that brings it about"
            );
        } else if task.goal.is_empty() {
            flaw!(goal, "the goal is empty; list the facts that must hold in the end");
        }
        task.habit = known(&self.habit, &self.tools, "tool")?;
        task.steps = steps(&task.goal, &tools);
        task.text = self.about.map_or(task.text, |about| params.fill(&about));
        let name = self.name.map(Spanned::into_inner);
        let (unjudged, variables) = (self.unjudged, params.variables());
        Ok(Contract { name, task, probes, tools, unjudged, variables, fingerprint })
    }

    fn params(&self, values: &[(String, String)]) -> Result<Params, Flaw> {
        let names = Vec::from_iter(self.params.keys().map(|name| name.get_ref().as_str()));
        if let Some((name, _)) = values.iter().find(|(name, _)| !names.contains(&name.as_str())) {
            let all = names.join(", ");
            return Err((0, format!("no parameter is named `{name}`; `[params]` has [{all}]")));
        }
        let mut params = Params::default();
        for (name, ParamTable { about, default, text: is_text }) in &self.params {
            let text = name.get_ref();
            let given = values.iter().rfind(|(given, _)| given == text).map(|(_, value)| value);
            let is_plain = |c| matches!(c, 'a'..='z' | '0'..='9' | '_');
            if !text.starts_with(|c: char| c.is_ascii_lowercase()) || !text.chars().all(is_plain) {
                flaw!(name, "a parameter's name has a-z, 0-9 and `_`, and begins with a letter");
            }
            let Some(value) = given.or(default.as_ref()) else {
                let about = about.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                flaw!(name, "`{name}`{about} has no value; give --set {name}=VALUE");
            };
            // An empty value is mostly a variable that was not set.
            let is_lost = value.is_empty() && default.as_deref() != Some("");
            if is_lost || value.len() > VALUE_BYTES_MAX || value.contains('\0') {
                flaw!(
                    name,
                    "`{name}` takes 1 to {VALUE_BYTES_MAX} bytes of text, or none if that is its default"
                );
            }
            params.values.insert(text.clone(), value.clone());
            params.texts.extend(is_text.then(|| text.clone()));
        }
        Ok(params)
    }

    fn tool(&self, name: &Word, table: &ToolTable, params: &Params) -> Result<(Tool, Means), Flaw> {
        if name.get_ref() == "none" {
            flaw!(name, "`none` is how a model says no tool; choose another name");
        } else if table.grants.is_empty() {
            flaw!(
                name,
                "`{name}` grants nothing, so it can't be judged; name a fact that shows that it worked"
            );
        }
        let tool = Tool {
            about: params.fill(&table.about),
            requires: known(&table.requires, &self.facts, "fact")?,
            grants: known(&table.grants, &self.facts, "fact")?,
            is_release: table.release,
            payload: table.payload.as_ref().map(|it| params.fill(it)),
            route: Some(name.get_ref().clone()),
            ..Tool::new(name.get_ref())
        };
        let limit = time(&table.timeout, TOOL_TIME)?;
        let program =
            table.command.as_ref().map(|command| program(command, limit, params)).transpose()?;
        let settle = time(&table.settle, SETTLE_TIME)?;
        Ok((
            tool,
            Means { program, settle, is_release: table.release, is_repeatable: table.repeatable },
        ))
    }
}

impl FactTable {
    fn probe(&self, name: &Word, params: &Params) -> Result<Probe, Flaw> {
        let Self { command, false_on, file, http, status, contains, timeout } = self;
        let fill = |text: &Option<String>| text.as_ref().map(|text| params.fill(text));
        let (limit, contains, file) = (time(timeout, PROBE_TIME)?, fill(contains), fill(file));
        if file.as_deref() == Some("") || contains.as_deref() == Some("") {
            flaw!(name, "`{name}` has an empty `file` or `contains`, and would always hold");
        } else if false_on.iter().flatten().any(|it| *it == 0) {
            flaw!(name, "exit status 0 means that a fact holds; take it out of `false-on`");
        }
        match (command, file, http) {
            (Some(command), None, None) if status.is_none() => {
                let false_on = false_on.clone().unwrap_or(vec![1]);
                Ok(Probe::Command { program: program(command, limit, params)?, false_on, contains })
            }
            (None, Some(path), None)
                if matches!((status, false_on, timeout), (None, None, None)) =>
            {
                Ok(Probe::File { path: path.into(), contains })
            }
            (None, None, Some(url)) if false_on.is_none() => {
                match creatura_web::client::parse(&params.fill_url(url.get_ref())) {
                    Some(url) => Ok(Probe::Http { url, status: *status, contains, limit }),
                    None => flaw!(url, "this is no URL; begin it with http:// or https://"),
                }
            }
            _ => flaw!(
                name,
                "`{name}` needs exactly one of `command` (with `false-on`, `contains`, `timeout`), `file` (with `contains`) and `http` (with `status`, `contains`, `timeout`)"
            ),
        }
    }
}

fn check_name(name: &Word) -> Result<(), Flaw> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:".contains(c);
    let text = name.get_ref();
    if !(1..=NAME_BYTES_MAX).contains(&text.len()) || !text.chars().all(is_plain) {
        flaw!(
            name,
            "a name has up to {NAME_BYTES_MAX} bytes of letters, digits, `-`, `_`, `.` and `:`"
        );
    }
    Ok(())
}

fn known<T>(names: &[Word], table: &BTreeMap<Word, T>, kind: &str) -> Result<Vec<String>, Flaw> {
    if let Some(name) = names.iter().find(|name| !table.contains_key(*name)) {
        let all = Vec::from_iter(table.keys().map(|name| name.get_ref().as_str())).join(", ");
        flaw!(name, "no {kind} is named `{name}`; the {kind}s are {all}");
    }
    Ok(names.iter().map(|name| name.get_ref().clone()).collect())
}

fn program(
    command: &Spanned<Vec<String>>,
    limit: Duration,
    params: &Params,
) -> Result<Program, Flaw> {
    let words =
        params.fill_command(command.get_ref()).map_err(|why| (command.span().start, why))?;
    match words.split_first() {
        Some((name, arguments)) if !name.is_empty() => {
            Ok(Program { name: name.clone(), arguments: arguments.to_vec(), limit })
        }
        _ => flaw!(command, "the command is empty; list a program and its arguments"),
    }
}

fn time(given: &Option<Word>, usual: Duration) -> Result<Duration, Flaw> {
    let Some(given) = given else { return Ok(usual) };
    // To humantime, `5M` is five months.
    match humantime::parse_duration(&given.get_ref().to_lowercase()) {
        Ok(time) if time <= TIME_MAX => Ok(time),
        _ => flaw!(given, "expected a time of up to 24h, such as \"90s\" or \"15m\""),
    }
}

fn steps(goal: &Facts, tools: &[(Tool, Means)]) -> Facts {
    let (mut steps, mut wanted) = (Facts::new(), Vec::from_iter(goal));
    while let Some(fact) = wanted.pop() {
        if steps.insert(fact.clone()) {
            let makers = tools.iter().filter(|(tool, _)| tool.grants.contains(fact));
            wanted.extend(makers.flat_map(|(tool, _)| &tool.requires));
        }
    }
    steps
}
