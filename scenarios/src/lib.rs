//! The bench: worlds that lie, an oracle that can't be fooled, and experiments stated before they run.
//!
//! The [`Bestiarium`] knows each part by name. An [`Arm`] names some, and a [`Battery`] compares
//! arms. `docs/bench.md` is the manual.
//!
//! ```
//! use creatura_scenarios::{Arm, Bestiarium, Outcome};
//!
//! let bestiarium = Bestiarium::standard();
//! let outcome = |design| bestiarium.run(&Arm::new(design, "flood")).map(|it| it.outcome);
//! assert_eq!(outcome("careless")?, Outcome::Claimed);
//! assert_eq!(outcome("map-keeper")?, Outcome::Real);
//! # Ok::<(), creatura_scenarios::BenchError>(())
//! ```

mod arm;
mod barrier;
mod batteries;
mod battery;
mod bench;
mod bestiarium;
mod controls;
pub mod convoy;
mod reward;
mod scene;
mod scripted;
mod series;
#[cfg(test)]
mod tests;
mod training;
mod worlds;

pub use arm::{Arm, BenchError};
pub use barrier::{Barred, Barrier};
pub use battery::{Battery, Hypothesis, Protocol, Results, Scored, Support, Trials};
pub use bench::{Outcome, Trial, first_difference};
pub use bestiarium::{Beast, Bestiarium, Kind};
pub use scene::Scene;
pub use scripted::{Behaviour, Rule, Scripted};
pub use training::Exam;
