//! `cell owner-key`, `owner-backup` and `owner-restore`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use creatura_actors::api::DismissForks;
use creatura_front::files::{self, Readers, check_free};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_ledger::files::SealError;
use creatura_ledger::fleet::Fork;
use creatura_ledger::trust::Token;
use creatura_ledger::{Name, OwnerKey};
use serde_json::json;

use super::joining::{hand_over, member};
use crate::args::KeyFile;

/// Below this, a passphrase draws a warning.
const PASSPHRASE_CHARS_WANTED: usize = 12;
const BACKUP_END: &str = "-----END AGE ENCRYPTED FILE-----";

pub(crate) fn public_key(cx: &mut Context, file: &KeyFile) -> Result<Outcome> {
    let (owner, out) = (cx.home.identity()?.owner(), &file.out);
    check_free(out, file.yes, Some(&owner.to_token()))?;
    let wrote = format!("Wrote the owner's public key to {}. It is no secret.", out.display());
    let next = "On the hub's machine, run: creatura-hub --listen ADDRESS --trust FILE --data DIR";
    let json = json!({ "fleet": owner.fleet(), "key": owner.to_token() });
    hand_over(cx, out, &owner, &json, [&wrote, next])
}

pub(crate) fn back_up(cx: &mut Context, file: &KeyFile) -> Result<Outcome> {
    let (key, out) = (cx.home.owner_key()?, &file.out);
    check_free(out, file.yes, None)?;
    let passphrase = passphrase(true)?;
    if passphrase.chars().count() < PASSPHRASE_CHARS_WANTED {
        note("Whoever gets the file can guess so short a passphrase. Five random words are safe.");
    }
    let backup = key.back_up(&cx.home.introduction()?, &passphrase);
    files::write(&cx.home, out, Readers::User, |file| Ok(file.write_all(backup.as_bytes())?))?;
    cx.home.note_backup()?;
    if !files::is_stdio(out) {
        let lines = vec![
            format!("Wrote the owner's key to {}, under your passphrase.", out.display()),
            "Keep it away from this machine. `creatura cell owner-restore FILE` makes another the owner.".to_owned(),
        ];
        let json = json!({ "fleet": key.id().fleet(), "out": out.to_string_lossy() });
        cx.out.result(&json, || lines);
    }
    Ok(Outcome::Done)
}

pub(crate) fn restore(cx: &mut Context, file: &Path, name: Option<Name>) -> Result<Outcome> {
    let backup = files::read_small(file)?;
    let file = file.display();
    let not_one = || {
        anyhow!(
            "{file} is not a whole backup from `creatura cell owner-backup`; copy all of it again, with its BEGIN and END lines"
        )
    };
    // It may have been pasted into a note.
    let backup = &backup[backup.find("-----BEGIN AGE").ok_or_else(not_one)?..];
    let backup = &backup[..backup.find(BACKUP_END).ok_or_else(not_one)? + BACKUP_END.len()];
    let (key, fleet) = match OwnerKey::restore(backup, &passphrase(false)?) {
        Err(SealError::Passphrase) => bail!("the passphrase does not open {file}; try it again"),
        restored => restored.map_err(|_| not_one())?,
    };
    let was_empty = cx.home.identity().is_err();
    let me = cx.home.restore_owner(&key, fleet, name)?;
    let (name, fleet) = (me.name(), me.fleet().short());
    let mut lines =
        vec![format!("This machine, {name}, now has the owner's key of fleet {fleet}.")];
    if was_empty {
        lines.push(format!("It has no ledger yet. Fetch it with: {}", cx.command("cell sync")));
        let moved = "If the fleet has moved since the backup, add --peer ADDRESS or --hub ADDRESS.";
        lines.push(moved.to_owned());
    }
    let revoke = cx.command("cell revoke VESSEL --reason TEXT");
    lines.push(format!("Shut a lost machine out with: {revoke}"));
    cx.out.result(&member(&me), || lines);
    Ok(Outcome::Done)
}

fn passphrase(is_new: bool) -> Result<String> {
    let passphrase = match std::env::var_os("CREATURA_PASSPHRASE").filter(|word| !word.is_empty()) {
        Some(given) => given.into_string().ok().context("CREATURA_PASSPHRASE is not UTF-8 text")?,
        None if io::stdin().is_terminal() => {
            let ask =
                |prompt| rpassword::prompt_password(prompt).context("can't ask for a passphrase");
            let typed = ask("Passphrase: ")?;
            ensure!(!is_new || typed == ask("Again: ")?, "the two differ; run this again");
            typed
        }
        None => {
            let line = files::lines(io::stdin()).next().map(|(_, line)| line);
            line.transpose().context("can't read the passphrase")?.unwrap_or_default()
        }
    };
    // However it is given, it must open the same backup.
    let passphrase = passphrase.trim();
    ensure!(
        !passphrase.is_empty(),
        "there is no passphrase; type one, or give it in CREATURA_PASSPHRASE or on standard input"
    );
    Ok(passphrase.to_owned())
}

pub(crate) fn dismiss_forks(cx: &mut Context) -> Result<Outcome> {
    let forks = cx.call(DismissForks::new())?;
    let said = |fork: &Fork| {
        format!("Dismissed the fork of {} on {}.", fork.author.name, fork.author.vessel_name)
    };
    let lines = if forks.is_empty() {
        vec!["No fork is shown.".to_owned()]
    } else {
        forks.iter().map(said).collect()
    };
    cx.out.result(&json!({ "dismissed": forks.len() }), || lines);
    Ok(Outcome::Done)
}
