//! The real node, under turmoil's simulated time and network.
//!
//! [`Scenario`] runs the shipped actors, protocol and ledger over a driver that loses datagrams.
//! Everything follows from the seed, so a run can be repeated exactly.
//!
//! ```
//! let mut scenario = creatura_chaos::Scenario::new(7);
//! scenario.nodes = 2;
//! let outcome = scenario.run()?;
//! assert!(outcome.lost > 0);
//! assert_eq!(scenario.run()?.trace, outcome.trace);
//! # Ok::<(), creatura_chaos::Failure>(())
//! ```

mod checks;
mod driver;
mod network;
mod scenario;
#[cfg(test)]
mod tests;

pub use scenario::{Failure, Outcome, Scenario};
