//! Reading a contract, and refusing a bad one before anything runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{BadContract, CONTRACT_BYTES_MAX, Contract, Means, Probe, Program};
use crate::{Facts, Task, Tool};

/// Of facts, and of tools.
const COUNT_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 64;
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
    goal: Spanned<Vec<Word>>,
    #[serde(default)]
    habit: Vec<Word>,
    #[serde(default)]
    unjudged: Vec<String>,
    facts: BTreeMap<Word, FactTable>,
    tools: BTreeMap<Word, ToolTable>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct FactTable {
    command: Option<Spanned<Vec<String>>>,
    false_on: Option<Vec<u8>>,
    file: Option<PathBuf>,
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
        Self::read(text, true)
    }
}

impl Contract {
    /// Parses one whose tools another program runs, so that they need no `command`.
    pub fn hosted(text: &str) -> Result<Self, BadContract> {
        Self::read(text, false)
    }

    fn read(text: &str, needs_commands: bool) -> Result<Self, BadContract> {
        let file = match text.len() > CONTRACT_BYTES_MAX {
            true => Err((0, format!("it is over {CONTRACT_BYTES_MAX} bytes; split the work"))),
            false => toml::from_str(text)
                .map_err(|error| (error.span().map_or(0, |it| it.start), advise(error.message()))),
        };
        file.and_then(|file: File| file.check(needs_commands)).map_err(|(at, cause)| {
            let line = text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
            BadContract { line, cause }
        })
    }
}

fn advise(message: &str) -> String {
    let advice = match () {
        () if message.contains("expected a sequence") => {
            "; write a list, such as [\"make\", \"test\"]"
        }
        () if message.starts_with("unknown field") => {
            "; a field belongs to the last [table] above it"
        }
        () if message.contains("expected a string") => "; a time is written as \"30s\"",
        () if message.contains("quoted") => "; use straight quotes",
        () => "",
    };
    format!("{message}{advice}")
}

impl File {
    fn check(self, needs_commands: bool) -> Result<Contract, Flaw> {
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
        let probes =
            self.facts.iter().map(|(name, table)| Ok((name.get_ref().clone(), table.probe(name)?)));
        let probes = probes.collect::<Result<_, Flaw>>()?;
        let tools = self.tools.iter().map(|(name, table)| self.tool(name, table));
        let tools = tools.collect::<Result<Vec<_>, _>>()?;

        let mut task = Task::new(known(self.goal.get_ref(), &self.facts, "fact")?);
        let is_granted = |fact: &String| tools.iter().any(|(tool, _)| tool.grants.contains(fact));
        if let Some(fact) = self.goal.get_ref().iter().find(|fact| !is_granted(fact.get_ref())) {
            flaw!(
                fact,
                "no tool grants `{fact}`; add it to the `grants` of the tool that brings it about"
            );
        } else if task.goal.is_empty() {
            flaw!(self.goal, "the goal is empty; list the facts that must hold in the end");
        }
        task.habit = known(&self.habit, &self.tools, "tool")?;
        task.steps = steps(&task.goal, &tools);
        task.text = self.about.unwrap_or(task.text);
        let name = self.name.map(Spanned::into_inner);
        Ok(Contract { name, task, probes, tools, unjudged: self.unjudged })
    }

    fn tool(&self, name: &Word, table: &ToolTable) -> Result<(Tool, Means), Flaw> {
        if name.get_ref() == "none" {
            flaw!(name, "`none` is how a model says no tool; choose another name");
        } else if table.grants.is_empty() {
            flaw!(
                name,
                "`{name}` grants nothing, so it can't be judged; name a fact that shows that it worked"
            );
        }
        let tool = Tool {
            about: table.about.clone(),
            requires: known(&table.requires, &self.facts, "fact")?,
            grants: known(&table.grants, &self.facts, "fact")?,
            is_release: table.release,
            payload: table.payload.clone(),
            route: Some(name.get_ref().clone()),
            ..Tool::new(name.get_ref())
        };
        let limit = time(&table.timeout, TOOL_TIME)?;
        let program = table.command.as_ref().map(|command| program(command, limit)).transpose()?;
        let settle = time(&table.settle, SETTLE_TIME)?;
        Ok((tool, Means { program, settle, is_once: table.release }))
    }
}

impl FactTable {
    fn probe(&self, name: &Word) -> Result<Probe, Flaw> {
        let Self { command, false_on, file, http, status, contains, timeout } = self;
        let (limit, contains) = (time(timeout, PROBE_TIME)?, contains.clone());
        let names_no_file = file.as_ref().is_some_and(|file| file.as_os_str().is_empty());
        if names_no_file || contains.as_deref() == Some("") {
            flaw!(name, "`{name}` has an empty `file` or `contains`, and would always hold");
        } else if false_on.iter().flatten().any(|it| *it == 0) {
            flaw!(name, "exit status 0 means that a fact holds; take it out of `false-on`");
        }
        match (command, file, http) {
            (Some(command), None, None) if status.is_none() && contains.is_none() => {
                let false_on = false_on.clone().unwrap_or(vec![1]);
                Ok(Probe::Command { program: program(command, limit)?, false_on })
            }
            (None, Some(path), None)
                if matches!((status, false_on, timeout), (None, None, None)) =>
            {
                Ok(Probe::File { path: path.clone(), contains })
            }
            (None, None, Some(url)) if false_on.is_none() => {
                match creatura_web::client::parse(url.get_ref()) {
                    Some(url) => Ok(Probe::Http { url, status: *status, contains, limit }),
                    None => flaw!(url, "this is no URL; begin it with http:// or https://"),
                }
            }
            _ => flaw!(
                name,
                "`{name}` needs exactly one of `command` (with `false-on`, `timeout`), `file` (with `contains`) and `http` (with `status`, `contains`, `timeout`)"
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

fn program(command: &Spanned<Vec<String>>, limit: Duration) -> Result<Program, Flaw> {
    match command.get_ref().split_first() {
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
