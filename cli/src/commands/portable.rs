//! `cell export` and `cell import`.

use std::io;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use creatura_actors::api::{Export, GetStatus, Import};
use creatura_front::files::{self, BadLine, Readers};
use creatura_front::output::{Bar, complain};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Flaw;
use creatura_ledger::sync::{Batch, EXPORT_VERSION, Merged, Record};
use pollster::FutureExt;
use serde_json::json;

const BATCH_BYTES_MAX: usize = 4 << 20;

pub(crate) fn export(cx: &mut Context, out: &Path, yes: bool) -> Result<Outcome> {
    let status = cx.call(GetStatus::new())?;
    let heading =
        json!(Record::CreaturaLedger { version: EXPORT_VERSION, fleet: status.fleet }).to_string();
    files::check_free(out, yes || cx.home.owns(out), Some(&heading))?;
    let written = files::write(&cx.home, out, Readers::Anyone, |file| {
        let mut put = |record: &Record| writeln!(file, "{}", json!(record));
        put(&Record::CreaturaLedger { version: EXPORT_VERSION, fleet: status.fleet })?;
        let (bar, mut entries, mut written) = (Bar::new("exporting"), 0, Ok(()));
        let exporting = cx.client.each_page(Export::new(None), |records| {
            written = records.iter().try_for_each(&mut put);
            entries += records.iter().filter(|it| matches!(it, Record::Entry(_))).count() as u64;
            bar.show(entries, status.entries);
            written.is_ok()
        });
        exporting.block_on()?;
        Ok(written.and_then(|()| put(&Record::End { entries })).map(|()| entries)?)
    });
    let closed = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
    };
    match written {
        Err(error) if !closed(&error) => return Err(error),
        Ok(entries) if !files::is_stdio(out) => {
            let line = format!("Wrote {} to {}.", words::entries(entries), out.display());
            cx.out.result(&json!({ "entries": entries }), || vec![line]);
        }
        _ => {}
    }
    Ok(Outcome::Done)
}

pub(crate) fn import(cx: &mut Context, path: &Path) -> Result<Outcome> {
    let mut lines = files::lines(files::open(path)?);
    check_heading(cx, path, lines.next().map(|(_, line)| line))?;

    let (bar, size) = (Bar::new("importing (KiB)"), path.metadata().map_or(0, |file| file.len()));
    let (mut merged, mut batch) = (Merged::default(), Batch::default());
    let (mut read, mut sent, mut listed, mut promised) = (0, 0, 0, None);
    let mut lines = lines.peekable();
    while let Some((_, line)) = lines.next() {
        read += line.as_ref().map_or(0, String::len);
        match line.map(|line| serde_json::from_str(&line)) {
            Ok(Ok(Record::End { entries })) => promised = Some(entries),
            Ok(Ok(record)) => {
                listed += u64::from(matches!(record, Record::Entry(_)));
                batch.push(record);
            }
            Err(BadLine::Unreadable(why)) => bail!("can't read all of {}: {why}", path.display()),
            Err(BadLine::TooLong(_)) => merged.refused.count(Flaw::Oversized),
            Ok(Err(_)) | Err(BadLine::NotText) => merged.refused.count(Flaw::Malformed),
        }
        if read - sent >= BATCH_BYTES_MAX || lines.peek().is_none() {
            merged.add(&cx.call(Import::new(std::mem::take(&mut batch)))?);
            sent = read;
            bar.show(read as u64 >> 10, size >> 10);
        }
    }
    drop(bar);

    let Merged { entries, duplicates, refused, .. } = &merged;
    let whole = promised.is_some_and(|promised| listed >= promised);
    let json = json!({ "imported": entries, "known": duplicates, "refused": refused.total(), "flaws": refused, "whole": whole });
    let line = format!("Imported {}; {duplicates} already here.", words::entries(*entries));
    cx.out.result(&json, || vec![line]);
    cx.out.flush();
    let name = path.display();
    let flawed = (refused.total() > 0).then(|| format!("refused from {name}: {refused}"));
    let short = (!whole).then(|| format!("{name} is cut short or lacks lines"));
    let problems = Vec::from_iter(flawed.into_iter().chain(short)).join(", and ");
    if problems.is_empty() {
        return Ok(Outcome::Done);
    }
    complain(&format!("{problems}; all that was sound is merged, so export it again for the rest"));
    Ok(Outcome::Failed)
}

fn check_heading(cx: &Context, path: &Path, line: Option<Result<String, BadLine>>) -> Result<()> {
    let (ours, name) = (cx.home.identity()?.fleet(), path.display());
    let line = line.transpose().with_context(|| format!("can't read the first line of {name}"))?;
    match line.and_then(|line| serde_json::from_str(&line).ok()) {
        Some(Record::CreaturaLedger { version: EXPORT_VERSION, fleet }) if fleet == ours => Ok(()),
        Some(Record::CreaturaLedger { version: EXPORT_VERSION, fleet }) => bail!(
            "{name} is the ledger of another fleet ({}; this is {}); join that fleet to import it",
            fleet.short(),
            ours.short()
        ),
        Some(Record::CreaturaLedger { .. }) => {
            bail!("{name} is from a newer Creatura; upgrade this one")
        }
        _ => bail!(
            "{name} is not a ledger from `creatura cell export`: its first line is not the heading"
        ),
    }
}
