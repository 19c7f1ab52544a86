//! `convoy view`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};
use creatura_front::files::{self, Readers};
use creatura_front::output::note;
use creatura_scenarios::convoy::{Arm, Convoy, Replay};
use serde_json::json;

use super::Desk;

impl Desk<'_> {
    pub(super) fn view(&mut self, file: Option<&Path>, out: Option<&Path>) -> Result<()> {
        let whole = |path: Option<&Path>| path?.canonicalize().ok();
        anyhow::ensure!(
            whole(out).is_none() || whole(out) != whole(file),
            "--out names the replay itself; choose another file"
        );
        let replay = match file {
            Some(path) => Replay::read(files::lines(files::open(path)?)).map_err(|why| {
                anyhow::anyhow!(
                    "can't show {}: {why}. Make a replay with `creatura convoy run --replay FILE`",
                    path.display()
                )
            })?,
            None => Convoy::new(Arm::named("J").expect("J is an arm"), 0).run(&mut |_| {})?,
        };
        let page = replay.page();
        let path = match out {
            Some(path) => {
                files::write(self.home, path, Readers::Anyone, |it| {
                    Ok(it.write_all(page.as_bytes())?)
                })?;
                path.to_owned()
            }
            None => {
                let made = tempfile::Builder::new().prefix("convoy-").suffix(".html").tempfile();
                let (mut file, path) =
                    made.context("can't make a temporary file; give --out FILE")?.keep()?;
                file.write_all(page.as_bytes())?;
                if let Err(why) = opener::open_browser(&path) {
                    note(&format!("Can't start a browser: {why}."));
                }
                path
            }
        };
        if !files::is_stdio(&path) {
            let line = format!(
                "The page is {}. Open it in any browser, and drop other replays on it.",
                path.display()
            );
            self.out.result(&json!({ "page": path.to_string_lossy() }), || vec![line]);
        }
        Ok(())
    }
}
