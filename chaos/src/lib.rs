//! Creatura's shipped node and hub, under turmoil's simulated time and network.
//!
//! A [`Scenario`] gives bounds, and each seed draws a fleet, work and [`Fault`]s within them.
//! Every [`Check`] watches every run. All follows from the seed, so a run can be repeated exactly.
//! `docs/testing.md` is the manual.
//!
//! ```
//! use creatura_chaos::{Fault, Scenario};
//!
//! let scenario: Scenario = "nodes = 3\n[faults]\nloss = 0.3".parse()?;
//! let run = scenario.run(7);
//! assert!(run.violation.is_none() && run.struck[&Fault::Loss] > 0);
//! assert_eq!(scenario.run(7).trace, run.trace);
//! # Ok::<(), creatura_chaos::BadScenario>(())
//! ```

mod batch;
mod checks;
mod director;
mod fault;
mod lockstep;
mod machine;
mod net;
mod plan;
mod run;
mod scenario;
#[cfg(test)]
mod tests;
mod wire;
mod world;

pub use batch::Summary;
pub use checks::{Check, Measure, Violation};
pub use fault::Fault;
pub use lockstep::{Lockstep, Weather};
pub use run::{Progress, Run};
pub use scenario::{BadScenario, LinkKind, NODES_MAX, SCENARIO_BYTES_MAX, Scenario};
