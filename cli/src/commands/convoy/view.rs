//! `convoy view`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_actors::Home;
use creatura_front::files::{self, Readers};
use creatura_front::output::{Output, note};
use creatura_scenarios::convoy::{Arm, Convoy, Replay};
use serde_json::json;

pub(super) fn view(
    out: &mut Output,
    home: Option<&Home>,
    file: Option<PathBuf>,
    to: Option<PathBuf>,
) -> Result<()> {
    let [source, target] = [&file, &to].map(|path| path.as_ref()?.canonicalize().ok());
    ensure!(
        target.is_none() || target != source,
        "--out names the replay itself; choose another file"
    );
    let replay = match file {
        Some(path) => Replay::read(files::lines(files::open(&path)?)).map_err(|why| {
            let remedy = "Make a replay with `creatura convoy run --replay FILE`";
            anyhow!("can't show {}: {why}. {remedy}", path.display())
        })?,
        None => Convoy::new(Arm::named("J").expect("J is an arm"), 0).run(&mut |_| {})?,
    };
    let page = replay.page();
    let path = match to {
        Some(path) => {
            let fill = |file: &mut dyn Write| Ok(file.write_all(page.as_bytes())?);
            files::write(home, &path, Readers::Anyone, fill)?;
            path
        }
        None => {
            let made = tempfile::Builder::new().prefix("convoy-").suffix(".html").tempfile();
            let made = made.context("can't make a temporary file; give --out FILE")?;
            let (mut file, path) = made.keep()?;
            file.write_all(page.as_bytes())?;
            if let Err(why) = opener::open_browser(&path) {
                note(&format!("Can't start a browser: {why}."));
            }
            path
        }
    };
    if !files::is_stdio(&path) {
        let advice = "Open it in any browser, and drop other replays on it.";
        let line = format!("The page is {}. {advice}", path.display());
        out.result(&json!({ "page": path.to_string_lossy() }), || vec![line]);
    }
    Ok(())
}
