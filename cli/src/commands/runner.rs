//! Throw-away machines. One may be gone at any moment, so it syncs around each command.

use anyhow::{Context as _, Result};
use creatura_ledger::{Name, RunnerSecret, Token};
use serde_json::json;

use super::sync;
use crate::args::CellCommand;
use crate::output::note;
use crate::{Context, Outcome};

pub(crate) fn invite(cx: &mut Context, name: Name) -> Result<Outcome> {
    let secret = cx.home.invite_runner(name)?;
    let (token, runner) = (secret.to_token(), secret.identity()?);
    if !cx.out.json {
        note(&format!(
            "With this secret in CREATURA_RUNNER, any machine reads and writes the ledger as {}, \
             until that is revoked. It is not shown again:",
            runner.name()
        ));
    }
    // Alone on standard output, so that it can be piped into a store of secrets.
    let json = json!({ "token": token, "vessel": runner.vessel(), "name": runner.name() });
    cx.out.result(&json, || vec![token.clone()]);
    Ok(Outcome::Done)
}

/// Makes the home a runner's, if the environment has a secret.
pub(crate) fn enter(cx: &Context) -> Result<()> {
    let text = std::env::var_os("CREATURA_RUNNER").unwrap_or_default();
    if text.is_empty() {
        return Ok(());
    }
    let secret =
        RunnerSecret::from_token(&text.to_string_lossy()).context("can't use CREATURA_RUNNER")?;
    Ok(cx.home.become_runner(&secret)?)
}

/// On a runner, brings the ledger up to date for a command that depends on it.
pub(crate) fn catch_up(cx: &Context, command: &CellCommand) -> Result<()> {
    use CellCommand as C;
    let reads = matches!(
        command,
        C::Board { .. } | C::Ledger(_) | C::Vessels | C::Export { .. } | C::Files(_)
    );
    let is_judged = matches!(
        command,
        C::Claim { .. }
            | C::Progress { .. }
            | C::Release { .. }
            | C::Handoff { .. }
            | C::Heartbeat
            | C::Write
    );
    if (reads || is_judged) && cx.home.identity()?.is_runner() {
        sync::fetch(cx).context("a runner works through its hub")?;
    }
    Ok(())
}

/// On a runner, takes what was just written to a hub. False on any other vessel.
pub(super) fn deliver(cx: &Context) -> Result<bool> {
    if !cx.home.identity()?.is_runner() {
        return Ok(false);
    }
    sync::fetch(cx).context(
        "it is written only on this runner, and is lost with it unless `creatura cell sync` succeeds",
    )?;
    Ok(true)
}
