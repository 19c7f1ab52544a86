//! `creatura init`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use creatura_actors::scope::current_folder;
use creatura_front::Outcome;
use creatura_front::files::{self, Readers};
use creatura_front::output::Output;
use creatura_front::words::program;
use creatura_work::recipe::FILE;
use creatura_work::starter::Starter;
use serde_json::json;

pub(crate) fn init(out: &mut Output, yes: bool) -> Result<Outcome> {
    let starter = Starter::find(&current_folder()?)?;
    let path = starter.root.join(FILE);
    ensure!(
        yes || !path.exists(),
        "{} is there already; edit it, or give --yes to replace it",
        path.display()
    );
    files::write(None, &path, Readers::Anyone, |file| {
        Ok(file.write_all(starter.text().as_bytes())?)
    })?;
    let mut lines = vec![match starter.kinds.join(" and ") {
        none if none.is_empty() => format!(
            "Wrote {} with no check, since it finds no tests of Cargo, npm, pytest, Go or Make at the root. Add yours under [checks].",
            path.display()
        ),
        kinds => format!(
            "Wrote {} for {kinds}. Work lands on {} only if these pass:",
            path.display(),
            starter.base
        ),
    }];
    lines.extend(starter.checks.iter().map(|(name, command)| format!("  {name}: {command}")));
    lines.extend([
        String::new(),
        format!("Commit it to {}, and push that if there is a remote. Then:", starter.base),
    ]);
    lines.extend(
        ["up --detach", "task add \"What is to be done\"", "work --agent claude-code"]
            .map(|it| format!("  {} {it}", program())),
    );
    let checks = BTreeMap::from_iter(starter.checks.iter().cloned());
    out.result(&json!({ "path": path.to_string_lossy(), "base": starter.base, "found": starter.kinds, "checks": checks }), || lines);
    Ok(Outcome::Done)
}
