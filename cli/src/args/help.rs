//! `--help`, with the commands grouped by what a person wants to do. clap lists them in one row.

use std::fmt::Write;

use clap::builder::StyledStr;
use clap::{Command, CommandFactory};

use super::Cli;

/// Each heading with its commands, the everyday ones first.
type Groups = [(&'static str, &'static str)];

const TOP: &Groups = &[
    ("Share work", "task work init cell"),
    ("Run this machine", "up down status page doctor witnesses service"),
    ("Run agents", "agent crew mcp host"),
    ("See it proved", "demo bench bestiarium convoy chaos"),
    ("Set up a shell", "completions"),
];

const CELL: &Groups = &[
    ("Do work", "claim run progress release handoff heartbeat warn"),
    ("See who does what", "board ledger vessels whoami"),
    ("Hand out work", "offer offers take decline withdraw evict"),
    ("Connect agent tools", "install-hooks uninstall-hooks hook notify write"),
    ("Share files", "share files fetch"),
    ("Add machines", "init invite join request endorse accept add-hub leave"),
    ("Keep the ledger", "sync verify export import"),
    ("Guard the fleet", "revoke redact dismiss-forks owner-key owner-backup owner-restore"),
];

const TASK: &Groups = &[
    ("File work", "add edit comment cancel reopen"),
    ("Do it", "next close wait"),
    ("Review it", "diff land reject logs"),
    ("See it", "ready list show log graph"),
    ("Say what counts", "accept allow"),
    ("Move it", "import export"),
];

/// The command line, for showing help.
pub(super) fn grouped() -> Command {
    let mut cli = Cli::command();
    // This makes the commands that are deferred.
    cli.build();
    let top = Cli::command().help_template(template(&cli, TOP));
    [("cell", CELL), ("task", TASK)].into_iter().fold(top, |top, (name, groups)| {
        let text = template(cli.find_subcommand(name).expect("this is a command"), groups);
        top.mut_subcommand(name, |command| command.help_template(text))
    })
}

fn template(parent: &Command, groups: &Groups) -> StyledStr {
    let (mut text, style) = (StyledStr::new(), parent.get_styles().get_header());
    _ = write!(text, "{{about}}\n\n{{usage-heading}} {{usage}}\n");
    for (heading, names) in groups {
        let listed = names.split(' ').zip(0..).filter_map(|(name, place)| {
            Some(parent.find_subcommand(name)?.clone().display_order(place))
        });
        let list = Command::new("").subcommands(listed).disable_help_subcommand(true);
        let list = list.help_template("{subcommands}").render_help();
        _ = write!(text, "\n{style}{heading}:{style:#}\n{}", list.ansi());
    }
    _ = write!(text, "\n{style}Options:{style:#}\n{{options}}{{after-help}}");
    text
}
