//! Shell completions and man pages, from the command line's own definition.

use std::path::Path;

use anyhow::{Context as _, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use creatura_front::Outcome;
use creatura_front::output::Output;

use crate::args::Cli;

/// Where each shell looks, under a prefix's `share/`.
const SHELLS: [(Shell, &str, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "", ""),
    (Shell::Zsh, "zsh/site-functions", "_", ""),
    (Shell::Fish, "fish/vendor_completions.d", "", ".fish"),
];

pub(crate) fn completions(out: &mut Output, shell: Shell) -> Outcome {
    out.stream(&String::from_utf8_lossy(&script(shell, Cli::command())));
    Outcome::Done
}

/// Those of both programs, for `deploy/archive`.
pub(crate) fn manual(share: &Path) -> Result<Outcome> {
    let folder = |name| std::fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let write = |command: clap::Command| {
        for (shell, place, before, after) in SHELLS {
            let name = format!("{before}{}{after}", command.get_name());
            std::fs::write(folder(place)?.join(name), script(shell, command.clone()))?;
        }
        let mut command = command.disable_help_subcommand(true);
        command.build();
        man_pages(&command, &folder("man/man1")?)
    };
    let written = write(Cli::command()).and_then(|()| write(creatura_hub::args::Args::command()));
    written.with_context(|| format!("can't write in {}", share.display()))?;
    Ok(Outcome::Done)
}

fn man_pages(command: &clap::Command, folder: &Path) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    page.source(concat!("Creatura ", env!("CARGO_PKG_VERSION"))).generate_to(folder)?;
    let mut shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.try_for_each(|command| man_pages(command, folder))
}

fn script(shell: Shell, mut command: clap::Command) -> Vec<u8> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    script
}
