//! `task logs`.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use creatura_board::Work;
use creatura_front::editing::read_task;
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_work::logs;
use serde_json::json;

const POLL: Duration = Duration::from_millis(100);

pub(super) fn logs(
    cx: &mut Context,
    work: Work,
    attempt: Option<u64>,
    follow: bool,
) -> Result<Outcome> {
    let detail = read_task(cx, work, 0)?;
    let (work, last) = (&detail.task.work, detail.task.claim.as_ref().or(detail.attempts.last()));
    let (all, me) = (logs::of(&cx.home, work), cx.home.identity()?.vessel());
    let numbers = Vec::from_iter(all.iter().map(|it| it.0.to_string())).join(", ");
    let elsewhere = last.filter(|it| it.holder.vessel != me).map(|it| &it.holder.vessel_name);
    let (number, path) = match (
        all.iter().rfind(|it| attempt.is_none_or(|wanted| it.0 == wanted)),
        elsewhere,
    ) {
        (Some(found), _) => found,
        (None, _) if !all.is_empty() => {
            bail!("this machine has only these attempts at {}: {numbers}", work.key)
        }
        (None, Some(machine)) => bail!(
            "output stays on the machine that ran a job; {} was last on {machine}, so run this there",
            work.key
        ),
        (None, None) => bail!(
            "this machine has no output of {}; only workers and checks leave any, for 30 days or until a redaction",
            work.key
        ),
    };
    (all.len() > 1).then(|| {
        note(&format!(
            "This is attempt {number} on this machine, of {numbers}; --attempt N shows another."
        ))
    });
    elsewhere.iter().for_each(|machine| note(&format!("It was last on {machine}.")));
    let (mut file, mut bytes) =
        (File::open(path).with_context(|| format!("can't read {}", path.display()))?, Vec::new());
    loop {
        let goes_on = follow && logs::is_growing(&cx.home, work);
        file.read_to_end(&mut bytes)?;
        if !cx.out.json {
            cx.out.stream(&String::from_utf8_lossy(&std::mem::take(&mut bytes)));
        }
        if !goes_on || !cx.out.idle(POLL) {
            let attempts = Vec::from_iter(all.iter().map(|it| it.0));
            cx.out.result(&json!({ "key": work.key, "attempt": number, "attempts": attempts, "output": String::from_utf8_lossy(&bytes) }), Vec::new);
            return Ok(Outcome::Done);
        }
    }
}
