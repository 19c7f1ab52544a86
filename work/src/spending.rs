//! What this home's agents have cost today, in dollars, by this machine's calendar.

use std::io::Read;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::Result;
use creatura_actors::{Home, files};
use jiff::ZonedDateTime;

/// Of the file's one line, so that each replaces the last and needs no more room.
const LINE_BYTES: usize = 48;

/// Adds `dollars`, and gives today's sum.
pub(crate) fn add(home: &Home, dollars: f64) -> Result<f64> {
    files::make_folder(&home.work_path())?;
    let mut file = files::open_lock(&home.work_path().join("spent"))?;
    let (mut text, today) = (String::new(), ZonedDateTime::now().date().to_string());
    file.lock()?;
    _ = file.read_to_string(&mut text);
    let sum =
        text.strip_prefix(&today).and_then(|it| it.trim().parse().ok()).unwrap_or(0.0) + dollars;
    if dollars > 0.0 {
        file.write_all_at(format!("{:LINE_BYTES$}", format!("{today} {sum:.6}")).as_bytes(), 0)?;
    }
    Ok(sum)
}

pub(crate) fn until_tomorrow() -> Duration {
    let now = ZonedDateTime::now();
    let midnight = now.tomorrow().and_then(|it| it.start_of_day());
    midnight.map_or(Duration::from_secs(3600), |it| now.duration_until(&it).unsigned_abs())
}
