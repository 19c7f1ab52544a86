//! A held task's text, which may be redacted while a command reads it from a file.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempPath;

use super::{Grant, HeldClaim};
use crate::api::Brief;
use crate::files;

/// What a holder has of its task.
#[derive(Default)]
pub(super) struct Lending {
    /// What it was told after the last redaction, if there has been one since its grant.
    latest: Option<Arc<Grant>>,
    file: Option<(TempPath, Describe)>,
}

impl Lending {
    fn latest_or<'a>(&'a self, first: &'a Grant) -> &'a Grant {
        self.latest.as_deref().unwrap_or(first)
    }
}

/// Makes the file in which a command finds its task.
pub(super) type Describe = fn(&Grant) -> String;

/// A task's file, which is removed when this is dropped.
pub struct Lent(HeldClaim, PathBuf);

impl Lent {
    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.1
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.lending().file = None;
    }
}

impl HeldClaim {
    /// What a task's holder would be told now, if the fleet has redacted anything since its grant.
    pub async fn rebriefing(&self) -> Option<Arc<Grant>> {
        self.follow_redactions().await;
        self.lending().latest.clone()
    }

    /// Writes its task to `path`, and again after each redaction. It keeps one such file.
    pub fn lend(&self, path: PathBuf, describe: Describe) -> io::Result<Lent> {
        let (mut lending, file) = (self.lending(), TempPath::try_from_path(&path)?);
        std::fs::write(&file, describe(lending.latest_or(self.grant())))?;
        lending.file = Some((file, describe));
        Ok(Lent(self.clone(), path))
    }

    /// After a failure, the next call tries again.
    pub(super) async fn follow_redactions(&self) -> Option<()> {
        let count = self.claim().offer.and(self.client().home())?.redacted_count()?;
        let known = self.lending().latest_or(self.grant()).briefing.redacted;
        (count > known).then_some(())?;
        let (claim, briefing) =
            self.client().call(Brief::new(self.claim().name())).await.ok()??;
        let (grant, mut lending) = (Grant { claim, briefing, ..*self.grant() }, self.lending());
        if let Some((path, describe)) = &lending.file {
            files::replace(path, 0o600, |it| it.write_all(describe(&grant).as_bytes())).ok()?;
        }
        lending.latest = Some(grant.into());
        Some(())
    }
}
