//! `creatura task`: the backlog.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use creatura_board::WorkKey;
use creatura_board::tasks::{PRIORITY_MAX, TaskState};
use creatura_front::editing::Wishes;
use creatura_front::{files, words};
use creatura_ledger::PAYLOAD_BYTES_MAX;

use super::work::prose;
use super::{Speaker, TakeArgs, duration};

#[derive(Args)]
pub(crate) struct TaskArgs {
    #[command(flatten)]
    pub(crate) speaker: Speaker,
    #[command(subcommand)]
    pub(crate) command: TaskCommand,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum TaskCommand {
    /// Add a task; with the key of one that is there, change that
    #[command(after_help = "\
Examples:
  creatura task add \"Parse the new date format\" --key dates -p 1 --label parser
  creatura task add \"Use it in the importer\" --after dates --body-file notes.md")]
    Add {
        /// What is to be done
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        title: String,
        /// Its name, which is also its claim's key [default: one is made]
        #[arg(long)]
        key: Option<WorkKey>,
        #[command(flatten)]
        fields: TaskFields,
    },
    /// Change a task; what is not given stays as it is
    #[command(after_help = "\
Examples:
  creatura task edit dates --priority 0 --label urgent
  creatura task edit dates --not-after schema --clear defer")]
    Edit {
        /// The task
        key: WorkKey,
        /// What is to be done
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: Option<String>,
        #[command(flatten)]
        fields: TaskFields,
        /// Take this label off
        #[arg(long, value_name = "LABEL", value_delimiter = ',', alias = "remove-label")]
        not_label: Vec<String>,
        /// It need no longer pass this check
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        not_check: Vec<String>,
        /// Wait no longer for this task
        #[arg(long, value_name = "KEY", alias = "remove-after")]
        not_after: Vec<WorkKey>,
        /// Empty this field
        #[arg(long, value_name = "FIELD", value_delimiter = ',')]
        clear: Vec<Clearable>,
    },
    /// Remark on a task; its holder hears of it
    Comment {
        /// The task
        key: WorkKey,
        /// The remark, or - for standard input
        #[arg(allow_hyphen_values = true, value_parser = prose, required_unless_present = "body_file")]
        text: Option<String>,
        /// Read it from a file
        #[arg(long, value_name = "FILE", conflicts_with = "text")]
        body_file: Option<PathBuf>,
    },
    /// Drop tasks; what waits for one stays blocked, and a holder goes on
    Cancel(KeysAndReason),
    /// Give tasks a fresh start that are done, cancelled, set aside or in review
    Reopen(KeysAndReason),
    /// Claim the best ready task, and perhaps run a command on it; exit 3 if there is none
    #[command(after_help = "\
It is `cell take`. A command gets CREATURA_KEY, and in CREATURA_TASK a JSON file with the task and \
what earlier holders did. The task is done if that exits 0.

Examples:
  creatura task next --label docs
  creatura task next --loop --until-empty -- ./work.sh")]
    Next(TakeArgs),
    /// Mark tasks done; exit 3 if another holds one
    #[command(after_help = "\
If the repository has checks, they must pass on all that is in your work tree. \
One that you don't hold is claimed first, which needs a majority of witnesses.

Example:
  creatura task close dates --evidence \"PR 57\"")]
    Close {
        /// The tasks
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<WorkKey>,
        /// What shows that it is done
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, alias = "reason")]
        evidence: Option<String>,
        /// With no majority in reach, close it all the same; another may be at it
        #[arg(long)]
        offline: bool,
        /// Don't run the repository's checks; the task is then only claimed
        #[arg(long)]
        unchecked: bool,
    },
    /// What an attempt has changed
    Diff {
        /// The task
        key: WorkKey,
        /// Only the files, and how much of each
        #[arg(long)]
        stat: bool,
    },
    /// Land work that waits for review: rebase it, check that, and push
    Land {
        /// The task
        key: WorkKey,
        /// Only if its work is still this commit, which `task diff` gives
        #[arg(long, value_name = "COMMIT")]
        seen: Option<String>,
        /// Don't run the checks; the task is then only claimed
        #[arg(long)]
        unchecked: bool,
    },
    /// Send work that waits for review back to the workers
    Reject {
        /// The task
        key: WorkKey,
        /// What is wrong; the next agent is told
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: String,
    },
    /// What a task's agent and checks printed, on the machine that ran them
    Logs {
        /// The task
        key: WorkKey,
        /// Which of this machine's attempts [default: the last]
        #[arg(long, value_name = "N")]
        attempt: Option<u64>,
        /// Go on until its job has ended
        #[arg(long, short)]
        follow: bool,
    },
    /// Wait until tasks are done; exit 3 if one, or what it waits for, is cancelled or set aside
    Wait {
        /// The tasks
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<WorkKey>,
        /// Exit 124 after this long
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        timeout: Option<Duration>,
    },
    /// The tasks that can be taken now: the most urgent first, then the oldest
    Ready {
        #[command(flatten)]
        filters: Filters,
        /// No more than this many, or 0 for all [default: 20, and with --json all]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<usize>,
    },
    /// The tasks that have not ended; outside a work tree, those of every repository
    #[command(after_help = "\
Examples:
  creatura task list --state blocked --label parser
  creatura task list --all --text \"date format\"")]
    List {
        /// Include those that are done or cancelled
        #[arg(long)]
        all: bool,
        /// Only those in this state; `proposed` includes those with a proposed edit
        #[arg(long, value_delimiter = ',', value_parser = state())]
        state: Vec<TaskState>,
        /// Only those held by CELL, MACHINE or CELL@MACHINE; with --all, or done by it
        #[arg(long, value_name = "WHO")]
        holder: Option<String>,
        #[command(flatten)]
        filters: Filters,
        /// No more than this many, or 0 for all
        #[arg(long, short = 'n', value_name = "N", default_value = "0")]
        limit: usize,
    },
    /// One task: its text, its links, earlier attempts and comments
    Show {
        /// The task
        key: WorkKey,
    },
    /// All that has happened to a task, with any edit that lost to another
    Log {
        /// The task
        key: WorkKey,
    },
    /// What waits for what
    #[command(after_help = "Example:\n  creatura task graph --format dot | dot -Tsvg > tasks.svg")]
    Graph {
        /// Only what is linked to this task
        key: Option<WorkKey>,
        /// Include tasks that are done or cancelled
        #[arg(long)]
        all: bool,
        /// How to print it
        #[arg(long, default_value = "text")]
        format: GraphFormat,
    },
    /// Let workers have proposed tasks and edits, with exactly the text that it prints
    Accept(Accepting),
    /// Let machines put tasks before workers (owner); with none, list those that may
    #[command(
        after_help = "What a machine proposed before stays proposed. A stolen one needs `cell revoke`."
    )]
    Allow {
        /// The machines
        #[arg(value_name = "VESSEL")]
        vessels: Vec<String>,
        /// Take that back; what this machine has of theirs goes on counting
        #[arg(long, requires = "vessels")]
        off: bool,
    },
    /// Read a beads issues.jsonl, the JSON of `gh issue list`, or a `task export`
    #[command(after_help = "\
Importing again changes only what the file has changed. GitHub's issues become issue-N, and are \
proposed, since anyone may have written them.

Examples:
  creatura task import .beads/issues.jsonl
  gh issue list --state all --limit 10000 --json \\
    number,title,body,state,stateReason,labels,comments,createdAt,url |
    creatura task import -")]
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        /// You trust its text, so nothing in it is only proposed
        #[arg(long)]
        accept: bool,
    },
    /// Write the tasks and their comments as JSON lines, for `task import` in any fleet
    Export {
        /// Where, or - for standard output
        #[arg(long, value_name = "FILE", default_value = "-")]
        out: PathBuf,
        /// Replace a file that is no export without asking
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct TaskFields {
    /// The details, or - for standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read those from a file
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// How to tell that it is done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    acceptance: Option<String>,
    /// From 0, the most urgent, to 4; a new task has 2
    #[arg(long, short, value_name = "N", value_parser = priority)]
    priority: Option<u8>,
    /// Give it this label
    #[arg(long, short, value_name = "LABEL", value_delimiter = ',')]
    label: Vec<String>,
    /// Its work must pass this check of creatura.toml too; if that fails on the base, it is proven
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    check: Vec<String>,
    /// Its holder reserves these files or folders; quote a glob
    #[arg(long, value_name = "GLOB")]
    path: Vec<String>,
    /// It is blocked until this task is done
    #[arg(long, value_name = "KEY")]
    after: Vec<WorkKey>,
    /// It is a part of this task, which waits for it
    #[arg(long, value_name = "KEY")]
    parent: Option<String>,
    /// It was found in this task; that blocks nothing
    #[arg(long, value_name = "KEY")]
    found_in: Option<String>,
    /// The only machine that may take it
    #[arg(long, value_name = "VESSEL")]
    to: Option<String>,
    /// Not before then: 3d, 2027-01-31, 2027-01-31T09:00 or forever
    #[arg(long, value_name = "WHEN", value_parser = when)]
    defer: Option<String>,
    /// Set it aside after this many failures; a new task has 3
    #[arg(long, value_name = "N")]
    max_attempts: Option<NonZeroU32>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Clearable {
    Body,
    Acceptance,
    Paths,
    Parent,
    FoundIn,
    To,
    Defer,
    Expires,
    Source,
}

#[derive(Args)]
pub(crate) struct KeysAndReason {
    /// The tasks
    #[arg(required = true, value_name = "KEY")]
    pub(crate) keys: Vec<WorkKey>,
    /// Why; it becomes a comment
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct Filters {
    /// Only those with this label; with several, with all of them
    #[arg(long, short, value_name = "LABEL", value_delimiter = ',')]
    pub(crate) label: Vec<String>,
    /// Only those of this priority
    #[arg(long, short, value_name = "N", value_delimiter = ',', value_parser = priority)]
    pub(crate) priority: Vec<u8>,
    /// Only those with each of these words in the key, the texts or a label
    #[arg(long, value_name = "WORDS")]
    pub(crate) text: Option<String>,
}

#[derive(Args)]
pub(crate) struct Accepting {
    /// The tasks
    #[arg(value_name = "KEY", required_unless_present = "all")]
    pub(crate) keys: Vec<WorkKey>,
    /// All that is proposed here
    #[arg(long, conflicts_with_all = ["keys", "seen"])]
    pub(crate) all: bool,
    /// Only if its proposal is still the one with this id, which `task show` gives
    #[arg(long, value_name = "ID")]
    pub(crate) seen: Option<String>,
    /// Turn it down instead
    #[arg(long)]
    pub(crate) no: bool,
    /// At a terminal, don't ask
    #[arg(long)]
    pub(crate) yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum GraphFormat {
    Text,
    Dot,
    Mermaid,
}

impl TaskFields {
    /// With the fields that are to be emptied, unless they are given.
    pub(crate) fn wishes(self, clear: &[Clearable]) -> Result<Wishes> {
        let mut wishes = Wishes {
            body: Self::text(self.body, self.body_file)?,
            acceptance: self.acceptance,
            priority: self.priority,
            labels: self.label,
            checks: self.check,
            paths: Some(self.path).filter(|it| !it.is_empty()),
            after: self.after,
            parent: self.parent,
            found_in: self.found_in,
            to: self.to,
            defer: self.defer,
            attempts: self.max_attempts.map(NonZeroU32::get),
            ..Wishes::default()
        };
        for field in clear {
            match field {
                Clearable::Body => _ = wishes.body.get_or_insert_default(),
                Clearable::Acceptance => _ = wishes.acceptance.get_or_insert_default(),
                Clearable::Paths => _ = wishes.paths.get_or_insert_default(),
                Clearable::Parent => _ = wishes.parent.get_or_insert_default(),
                Clearable::FoundIn => _ = wishes.found_in.get_or_insert_default(),
                Clearable::To => _ = wishes.to.get_or_insert_default(),
                Clearable::Defer => _ = wishes.defer.get_or_insert_default(),
                Clearable::Expires => wishes.never_expires = true,
                Clearable::Source => wishes.has_no_source = true,
            }
        }
        Ok(wishes)
    }

    /// A text that is typed, or is in a file, or on standard input.
    pub(crate) fn text(typed: Option<String>, file: Option<PathBuf>) -> Result<Option<String>> {
        let Some(path) = file.or(typed.as_ref().filter(|it| *it == "-").map(PathBuf::from)) else {
            return Ok(typed);
        };
        let text = files::read_text(&path, PAYLOAD_BYTES_MAX)?;
        ensure!(
            text.len() <= PAYLOAD_BYTES_MAX,
            "{} is over {PAYLOAD_BYTES_MAX} bytes; shorten it, or name a file in the repository",
            path.display()
        );
        Ok(Some(text))
    }
}

fn priority(text: &str) -> Result<u8, String> {
    let number = text.trim().trim_start_matches(['p', 'P']).parse().ok();
    number
        .filter(|it| *it <= PRIORITY_MAX)
        .ok_or(format!("expected 0, the most urgent, to {PRIORITY_MAX}"))
}

fn when(text: &str) -> Result<String> {
    if !text.is_empty() {
        creatura_front::editing::time(text)?;
    }
    Ok(text.to_owned())
}

fn state() -> impl TypedValueParser<Value = TaskState> {
    let names = [
        "proposed",
        "deferred",
        "blocked",
        "ready",
        "held",
        "review",
        "done",
        "set-aside",
        "cancelled",
    ];
    let find = |name: String| {
        TaskState::ALL
            .into_iter()
            .find(|it| words::label(it) == name)
            .expect("each is a state's name")
    };
    PossibleValuesParser::new(names).map(find)
}
