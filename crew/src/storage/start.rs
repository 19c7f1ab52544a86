//! How the crew was last started.

use std::path::PathBuf;

use creatura_actors::{Home, Result};
use serde::{Deserialize, Serialize};

use super::Storage;

const FILE: &str = "start";

/// What a start takes from the last, unless it is told otherwise.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    /// The manifest's whole path, unless it is the default crew.
    pub manifest: Option<PathBuf>,
    /// The URL of a weather service.
    pub weather: Option<String>,
}

impl Start {
    /// The last in this home.
    pub fn last(home: &Home) -> Result<Self> {
        Storage::new(home).load(FILE)
    }

    /// Makes this the last.
    pub fn keep(&self, home: &Home) -> Result<()> {
        Storage::new(home).change(FILE, |last: &mut Self| {
            last.clone_from(self);
            Ok(())
        })
    }
}
