//! `--detach`: the same command again, in the background. It answers with one line, which is empty
//! once it serves, or else says why it can't.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail};
use creatura_actors::Home;
use creatura_front::Outcome;
use creatura_front::output::Output;

/// Starts this command with `--detached`, and gives its id once it serves.
pub(super) fn start(home: &Home, what: &str) -> Result<u32> {
    // Or it would keep its caller's locks and pipes for as long as it runs.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut command = Command::new(creatura_front::this_program()?);
    let mut words = Vec::from_iter(std::env::args_os().skip(1));
    words
        .insert(words.iter().position(|it| it == "--").unwrap_or(words.len()), "--detached".into());
    command.args(words);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().with_context(|| format!("can't start the {what}"))?;
    let mut answer = String::new();
    let mut reader = BufReader::new(child.stdout.take().expect("it is piped"));
    let pid = child.id();
    let slow = || match home.node_pid() {
        Some(_) => format!("the {what} to start (pid {pid})"),
        None => home.holder(),
    };
    home.waiting_for(slow, || reader.read_line(&mut answer))?;
    if answer == "\n" {
        return Ok(pid);
    }
    let ended = child.wait()?;
    if answer.is_empty() {
        bail!("the {what} ended as it started ({ended}); run it without --detach to see why");
    }
    bail!("{}", answer.trim_end())
}

/// The other side. `serve` calls its argument once it serves.
pub(super) fn run(out: &mut Output, serve: impl FnOnce(&mut dyn FnMut()) -> Result<()>) -> Outcome {
    // Out of reach of the terminal's signals, and in the way of no unmount.
    _ = rustix::process::setsid();
    _ = std::env::set_current_dir("/");
    let served = serve(&mut || {
        out.line("");
        out.flush();
    });
    let Err(error) = served else { return Outcome::Done };
    tracing::error!("{error:#}");
    out.line(&format!("{error:#}"));
    Outcome::Failed
}
