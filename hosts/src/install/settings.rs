//! One of a tool's files, and its backups. The last backup with nothing of Creatura's in it is the
//! **original**, which shows what to give back. A file that has none was made here.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use creatura_front::files;
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};

use super::format::Format;
use super::ours::{Calls, Part};

/// Claude Code keeps its history in the file of its servers.
const BYTES_MAX: usize = 256 << 20;
/// As many as Linux follows.
const LINKS_MAX: usize = 40;

/// What is to become of a file. With no text it is, or will be, missing.
pub(super) struct Change {
    pub(super) path: PathBuf,
    old: Option<String>,
    pub(super) new: Option<String>,
    /// Where the old text is kept, unless nothing of the user's changes.
    pub(super) backup: Option<PathBuf>,
    /// The original, if the file becomes that again.
    restores: Option<PathBuf>,
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    let text = path.exists().then(|| files::read_text(path, BYTES_MAX)).transpose()?;
    ensure!(text.iter().all(|text| text.len() <= BYTES_MAX), "it is over 256 MiB");
    Ok(text)
}

impl Change {
    /// For putting `calls` in, or with none, for taking out any that are like `usual`.
    pub(super) fn plan(
        path: &Path,
        part: Part,
        calls: Option<&Calls>,
        usual: &Calls,
    ) -> Result<Option<Self>> {
        let (format, old) = (Format::of(path), read(path)?);
        let text = old.as_deref().unwrap_or_default();
        // There is nothing to take out, however broken it is.
        if calls.is_none() && !["cell", "serve"].iter().any(|word| text.contains(word)) {
            return Ok(None);
        }
        let arranged = |text: &str, calls, original: &Value| {
            format.write(text, &part.arrange(&format.read(text)?, calls, original)?)
        };
        let is_clean = |text: &str| arranged(text, None, &Value::Null).is_ok_and(|it| it == text);
        let read_clean =
            |path: PathBuf| Some((read(&path).ok()??, path)).filter(|it| is_clean(&it.0));
        let original = backups(path).into_iter().rev().find_map(read_clean);
        let before = original.as_ref().map_or(Ok(Value::Null), |(text, _)| format.read(text))?;
        let new = arranged(text, calls, &before)?;
        if new == text {
            return Ok(None);
        }
        // Whether it is what installing makes of `start`, but for the flags.
        let is_just = |start: &str| {
            let [it, fresh] = [text, start].map(|it| arranged(it, Some(usual), &before).ok());
            it.is_some() && it == fresh
        };
        let is_ours = original.is_none() && !is_clean(text) && is_just("");
        let is_untouched = |(original, _): &(String, PathBuf)| calls.is_none() && is_just(original);
        let (new, restores) = match original.filter(is_untouched) {
            Some((text, path)) => (Some(text), Some(path)),
            None => (Some(new).filter(|_| calls.is_some() || !is_ours), None),
        };
        let time = creatura_actors::machine::now().to_string().replace([':', '-', '.'], "");
        let needs_backup = old.is_some() && !is_ours && restores.is_none();
        let backup = needs_backup.then(|| path.with_added_extension(format!("{time}.bak")));
        Ok(Some(Self { path: path.to_owned(), old, new, backup, restores }))
    }

    /// Writes all that can be written without changing the file: its new text, and its backup.
    fn stage(&self) -> Result<(Option<NamedTempFile>, Option<TempPath>)> {
        let is_writable = self.path.metadata().ok().is_none_or(|it| !it.permissions().readonly());
        ensure!(
            is_writable,
            "it is read-only; allow writing with `chmod u+w`, or change it where it comes from"
        );
        let new = self.new.as_ref().map(|text| self.beside(text)).transpose()?;
        let backup = self.backup.as_ref().map(TempPath::try_from_path).transpose()?;
        backup.iter().try_for_each(|backup| fs::copy(&self.path, backup).map(drop))?;
        ensure!(read(&self.path)? == self.old, "another program has just changed it");
        Ok((new, backup))
    }

    /// A file with `text` and this one's mode, which can take its place.
    fn beside(&self, text: &str) -> io::Result<NamedTempFile> {
        let target = self.target();
        let folder = target.parent().unwrap_or(&target);
        let mut file = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))?;
        file.write_all(text.as_bytes())?;
        if let Ok(old) = target.metadata() {
            use std::os::unix::fs::MetadataExt;
            // Only root can give a file away, and only root needs to.
            _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all().map(|()| file)
    }

    fn put(&self, file: Option<NamedTempFile>) -> io::Result<()> {
        match file {
            Some(file) => file.persist(self.target()).map(drop).map_err(io::Error::from),
            None => fs::remove_file(self.target()),
        }
    }

    /// Where its links lead, even if nothing is there yet.
    fn target(&self) -> PathBuf {
        let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
        std::iter::successors(Some(self.path.clone()), follow)
            .take(LINKS_MAX)
            .last()
            .unwrap_or_default()
    }
}

/// Makes all of the changes, or none.
pub(super) fn apply(changes: &[Change]) -> Result<()> {
    let failed = |change: &Change| {
        format!("nothing was changed, since {} can't be written", change.path.display())
    };
    let staged = changes.iter().map(|change| change.stage().with_context(|| failed(change)));
    let (files, backups): (Vec<_>, Vec<_>) = staged.collect::<Result<_>>()?;
    for (index, (change, file)) in changes.iter().zip(files).enumerate() {
        let Err(why) = change.put(file) else { continue };
        for done in &changes[..index] {
            let undone = done
                .old
                .as_ref()
                .map(|text| done.beside(text))
                .transpose()
                .and_then(|it| done.put(it));
            undone.with_context(|| {
                format!("{} was changed, but not {}", done.path.display(), change.path.display())
            })?;
        }
        return Err(why).context(failed(change));
    }
    backups.into_iter().flatten().for_each(|backup| _ = backup.keep());
    changes.iter().flat_map(|change| &change.restores).for_each(|path| _ = fs::remove_file(path));
    Ok(())
}

/// Oldest first.
fn backups(path: &Path) -> Vec<PathBuf> {
    let is_backup = |other: &PathBuf| {
        let time = other
            .to_str()?
            .strip_prefix(path.to_str()?)?
            .strip_prefix('.')?
            .strip_suffix("Z.bak")?;
        Some(time.chars().all(|c| c.is_ascii_digit() || c == 'T'))
    };
    let beside =
        path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let mut all =
        Vec::from_iter(beside.map(|file| file.path()).filter(|it| is_backup(it) == Some(true)));
    all.sort();
    all
}
