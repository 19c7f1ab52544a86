//! The crew that comes with Creatura.

use std::path::{Path, PathBuf};

use creatura_actors::{Error, Home, Result};

use super::Manifest;
use super::manifest::MANIFEST;
use super::storage::Storage;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("default/", $name)))),*] };
}

const FILES: [(&str, &str); 14] = files![
    "bindings/crew.v0.json",
    "bindings/monitor.v0.json",
    "crew.v0.json",
    "docs/crew.md",
    "policy/covenant-policy.v1.json",
    "templates/critic.v0.json",
    "templates/echo.v0.json",
    "templates/grader.v0.json",
    "templates/librarian.v0.json",
    "templates/mitl.v0.json",
    "templates/planner.v0.json",
    "templates/stablekeeper.v0.json",
    "templates/toolkeeper.v0.json",
    "templates/workspace-firmware.v0.json",
];

/// Writes its files into `folder`, and gives its manifest. It replaces none.
pub fn write_default(folder: &Path) -> Result<PathBuf> {
    let mut paths = FILES.iter().map(|(name, _)| folder.join(name));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        bail!("{} is there already, so nothing was written; choose another folder", taken.display())
    }
    write_over(folder)
}

fn write_over(folder: &Path) -> Result<PathBuf> {
    for (path, text) in FILES.map(|(name, text)| (folder.join(name), text)) {
        if !std::fs::read_to_string(&path).is_ok_and(|it| it == text) {
            let made = std::fs::create_dir_all(path.parent().unwrap_or(folder));
            made.and_then(|()| std::fs::write(&path, text)).map_err(Error::at(&path))?;
        }
    }
    Ok(folder.join(MANIFEST))
}

impl Manifest {
    /// The default crew, from a folder in `home` that is written afresh.
    pub fn default_in(home: &Home) -> Result<Self> {
        Self::read(&write_over(&Storage::new(home).folder("default")?)?)
    }
}
