//! Points in time. The ledger has no clock: callers pass these in.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970, no later than the year 9999. Displays as RFC 3339 in UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "u64")]
pub struct Timestamp(u64);

/// How far two honest clocks may differ.
pub const CLOCK_SKEW_MAX: Duration = Duration::from_secs(5 * 60);

/// The last millisecond that RFC 3339 can write.
const MILLIS_MAX: u64 = 253_402_300_799_999;

impl Timestamp {
    /// That many milliseconds after 1970, or the last time there is.
    pub const fn from_millis(millis: u64) -> Self {
        Self(if millis < MILLIS_MAX { millis } else { MILLIS_MAX })
    }

    /// Milliseconds since 1970.
    pub const fn millis(self) -> u64 {
        self.0
    }

    /// This time moved on by `span`.
    pub fn after(self, span: Duration) -> Self {
        let span = u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
        Self::from_millis(self.0.saturating_add(span))
    }

    /// This time moved back by `span`.
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)))
    }

    /// The time for an entry that must sort after one from `earlier`, unless that one's clock was
    /// so wrong that following it would spoil a cell's times for good.
    pub fn following(self, earlier: Option<Self>) -> Self {
        let earlier = earlier.filter(|time| time.since(self) <= CLOCK_SKEW_MAX);
        self.max(earlier.map(|time| time.after(Duration::from_millis(1))).unwrap_or_default())
    }

    /// The time since `earlier`; zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl TryFrom<u64> for Timestamp {
    type Error = &'static str;
    fn try_from(millis: u64) -> Result<Self, Self::Error> {
        if millis <= MILLIS_MAX { Ok(Self(millis)) } else { Err("a time after the year 9999") }
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).after(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

/// A machine's time since it started, suspend included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uptime {
    /// Tells this start from any other.
    pub boot: u64,
    /// The time since.
    pub elapsed: Duration,
}
