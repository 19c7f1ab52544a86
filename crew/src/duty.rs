//! What a seat is asked again and again, and when.

use std::time::Duration;

use creatura_ledger::Timestamp;
use croner::Cron;
use serde::{Deserialize, Serialize};

const PERIOD_SECONDS_MAX: u64 = 366 * 24 * 60 * 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Duty {
    pub(super) text: String,
    /// It has one of these two.
    pub(super) every_s: Option<u64>,
    pub(super) cron: Option<String>,
}

impl Duty {
    /// A new period changes a duty, while the same words at another time of day are a second one.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.text == other.text && self.cron == other.cron
    }

    /// When it is next due after `time`, by this machine's time zone. Fails with what is wrong with it.
    pub(super) fn next(&self, time: Timestamp) -> Result<Timestamp, String> {
        match (self.every_s, &self.cron) {
            _ if self.text.trim().is_empty() => Err("a schedule needs words".into()),
            (Some(seconds @ 1..=PERIOD_SECONDS_MAX), None) => {
                Ok(time.after(Duration::from_secs(seconds)))
            }
            (None, Some(cron)) => {
                let bad = |why: &dyn std::fmt::Display| {
                    format!("`{cron}` gives no time ({why}); \"30 9 * * 1-5\" is 9:30 on weekdays")
                };
                let now = jiff::Timestamp::from_second((time.millis() / 1000) as i64);
                let now =
                    now.map_err(|why| bad(&why))?.to_zoned_datetime(jiff::tz::TimeZone::system());
                let next = cron.parse::<Cron>().and_then(|it| it.find_next_occurrence(&now, false));
                let next = next.map_err(|why| bad(&why))?.timestamp();
                Ok(Timestamp::from_millis(next.as_millisecond() as u64))
            }
            _ => Err("a schedule needs either an `every_s` from 1 s to a year, or a `cron`".into()),
        }
    }
}
