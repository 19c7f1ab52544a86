//! What the fuzzer drives. No input may panic, hang, or take memory out of proportion.
//!
//! Chance never finds a signature or a checksum. So each target also signs what it is given, as a
//! member who means harm could, and reaches the code behind the checks.

pub mod entry;
mod fleet;
pub mod frame;
pub mod import;
pub mod log;
pub mod ticket;

/// One decoder under test.
pub struct Target {
    /// As `fuzz/run` takes it.
    pub name: &'static str,
    /// Feeds it an input, and says whether any of that was accepted.
    pub feed: fn(&[u8]) -> bool,
    /// Sound inputs.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// All five.
pub const TARGETS: [Target; 5] = [
    Target { name: "frame", feed: frame::feed, seeds: frame::seeds },
    Target { name: "entry", feed: entry::feed, seeds: entry::seeds },
    Target { name: "ticket", feed: ticket::feed, seeds: ticket::seeds },
    Target { name: "import", feed: import::feed, seeds: import::seeds },
    Target { name: "log", feed: log::feed, seeds: log::seeds },
];

/// A target whose seeds were turned away at the door would run clean and prove nothing.
#[test]
fn each_target_accepts_its_seeds_and_refuses_nothing_at_all() {
    for Target { name, feed, seeds } in TARGETS {
        for (number, seed) in seeds().iter().enumerate() {
            assert!(feed(seed), "{name} refuses its seed {number}");
            feed(&seed[..seed.len() / 2]);
        }
        assert!(!feed(&[]), "{name} accepts an empty input");
    }
}
