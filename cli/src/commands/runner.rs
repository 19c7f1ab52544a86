//! Throw-away machines. One may be gone at any moment, so it syncs around each command.

use anyhow::{Context as _, Result};
use creatura_actors::api::{Allow, GetStatus};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_ledger::Name;
use creatura_ledger::trust::{RunnerSecret, Token};
use creatura_mesh::{Operation, Target};
use pollster::FutureExt;
use serde_json::json;

use crate::args::{CellCommand, WorkCommand};

pub(crate) fn invite(cx: &mut Context, name: Name, tasks: bool) -> Result<Outcome> {
    let secret = cx.home.invite_runner(name)?;
    let (token, runner) = (secret.to_token(), secret.identity()?);
    if tasks {
        cx.call(Allow::new(vec![runner.vessel()], true))?;
    }
    // A runner gets the fleet's key from a hub.
    let hubs = cx.call(GetStatus::new())?.hubs.into_iter().map(|hub| Target::Vessel(hub.vessel));
    let told = cx.client.run(Operation::Sync, hubs.collect()).block_on()?;
    if told.reached.is_empty() {
        let (causes, sync) = (told.causes(), cx.command("cell sync"));
        note(&format!(
            "Can't sync with {causes}. The secret works once `{sync}` has reached a hub."
        ));
    }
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
    let Some(text) = std::env::var_os("CREATURA_RUNNER") else { return Ok(()) };
    if text.is_empty() {
        if cx.home.identity().is_err() {
            note("CREATURA_RUNNER is set, but empty, so this is no runner.");
        }
        return Ok(());
    }
    let secret =
        RunnerSecret::from_token(&text.to_string_lossy()).context("can't use CREATURA_RUNNER")?;
    Ok(cx.home.become_runner(&secret)?)
}

/// On a runner, brings the ledger up to date for a command that depends on it.
pub(crate) fn catch_up(cx: &Context, command: &CellCommand) -> Result<()> {
    use {CellCommand as C, WorkCommand as W};
    let depends = match command {
        // A claim syncs by itself, but a witness is named before that.
        C::Work(W::Claim(args) | W::Run { args, .. }) => args.terms.witness.is_some(),
        C::Work(W::Take(args)) => args.terms.witness.is_some(),
        C::Work(W::Warn { .. } | W::Offer(_) | W::Withdraw { .. }) => false,
        C::Work(W::Progress { .. } | W::Release { .. } | W::Handoff { .. } | W::Heartbeat) => {
            return Ok(cx.client.refresh_open().block_on()?);
        }
        C::Work(_) | C::Write | C::Ledger(_) | C::Vessels | C::Export { .. } | C::Files(_) => true,
        _ => false,
    };
    if depends { Ok(cx.client.refresh().block_on()?) } else { Ok(()) }
}
