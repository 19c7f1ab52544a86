//! Sets of paths, written as in `.gitignore`.

use anyhow::{Context as _, Result};
use creatura_board::work::Glob;

/// A pattern with no `/` before its end matches at any depth, and a folder brings all that it holds.
/// Letter case makes no difference, as on macOS.
#[derive(Clone)]
pub(crate) struct Patterns(Vec<Glob>);

impl Patterns {
    pub(crate) fn new(all: &[impl AsRef<str>]) -> Result<Self> {
        let mut globs = Vec::new();
        for typed in all.iter().map(AsRef::as_ref) {
            let text = typed.trim().to_lowercase();
            let is_anchored = text.trim_end_matches('/').contains('/')
                || text.starts_with('!')
                || text.is_empty();
            let text = if is_anchored {
                text.trim_start_matches('/').to_owned()
            } else {
                format!("**/{text}")
            };
            let widened = Glob::expand(&text).and_then(|all| {
                all.into_iter().map(Glob::and_below).collect::<Result<Vec<_>, _>>()
            });
            globs.extend(widened.with_context(|| format!("`{typed}` is no pattern"))?);
        }
        Ok(Self(globs))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A path that is too long to compare is taken to match.
    pub(crate) fn has(&self, path: &str) -> bool {
        Glob::exactly(&path.to_lowercase())
            .map_or(true, |path| self.0.iter().any(|it| it.overlaps(&path)))
    }
}
