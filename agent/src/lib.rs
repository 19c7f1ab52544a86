//! One agent loop, judged by what happened and never by what was reported.
//!
//! A [`Creatura`] is a [`Regulator`], a [`Seat`] and any [`Extension`]s. At each tick its [`Layer`]
//! offers the seat some of a [`World`]'s tools, admits the choice, and judges the act by the facts.
//! The layer also works with no loop, as in a [`Host`]. `docs/agents.md` is the manual.
//!
//! ```
//! use creatura_agent::regulators::Colony;
//! use creatura_agent::seats::Planner;
//! use creatura_agent::{Creatura, Ending, Facts, Report, Task, Tool, World, WorldError};
//!
//! /// `flick` says that it worked, and only `press` does.
//! struct Lamp(Facts);
//!
//! impl World for Lamp {
//!     fn facts(&self) -> &Facts {
//!         &self.0
//!     }
//!     fn tools(&self) -> Vec<Tool> {
//!         ["flick", "press"].map(|id| Tool::new(id).granting(["lit"])).into()
//!     }
//!     fn act(&mut self, tool: &str, _: Option<&str>) -> Result<Report, WorldError> {
//!         self.0.extend((tool == "press").then(|| "lit".to_owned()));
//!         Ok(Report::success(["lit"], "done"))
//!     }
//! }
//!
//! let mut creatura = Creatura::new(Colony::default(), Planner::default());
//! let run = creatura.run(&mut Lamp(Facts::new()), Task::new(["lit"]))?;
//! assert_eq!((run.ending, run.ticks), (Ending::Goal, 2));
//! # Ok::<(), creatura_agent::Error>(())
//! ```

mod case;
pub mod contract;
mod creatura;
pub mod extensions;
mod halt;
mod handoff;
mod identity;
mod layer;
mod locking;
#[cfg(feature = "models")]
pub mod models;
mod record;
pub mod regulators;
pub mod seats;
mod secrecy;
mod situation;
mod task;
mod trace;
mod usage;
mod world;

pub use case::Case;
pub use creatura::{Creatura, Error};
pub use extensions::Extension;
pub use halt::Halt;
pub use handoff::HandOff;
pub use identity::{Identity, Machine, Vessel};
pub use layer::{Act, Effect, Gate, Host, Judging, Layer, Memory, Refusal, Rules, Skill, Verdict};
pub use record::{RECORD_VERSION, Record, RecordError, RecordFile, RecordStore, Records};
pub use regulators::Regulator;
pub use seats::Seat;
pub use situation::Situation;
pub use task::{Task, Valence};
pub use trace::{Ending, Level, Row, RowKind, Run};
pub use world::{Facts, Report, Tool, World, WorldError};
