//! Three trucks supply four flooded villages, while one road and one fuel gauge lie.
//!
//! Each truck is an ordinary creatura with a cell of its own. A [`Convoy`] is one [`Arm`] under one
//! seed. It runs on the published radio, on any [`Nodes`], or with each truck in a process of its
//! own, and gives a [`Replay`]. `docs/convoy.md` is the manual.
//!
//! ```
//! use creatura_scenarios::convoy::{Arm, Convoy};
//!
//! let replay = Convoy::new(Arm::named("J").unwrap(), 0).run(&mut |_| {})?;
//! assert!(replay.end.measures.all_served && replay.end.measures.ledgers_identical);
//! # Ok::<(), creatura_scenarios::convoy::ConvoyError>(())
//! ```

mod arm;
mod battery;
mod chance;
mod error;
mod fleet;
mod map;
mod mesh;
mod network;
mod remote;
mod replay;
mod run;
mod swift;
#[cfg(test)]
mod tests;
#[cfg(feature = "train")]
mod train;
mod truck;
mod viewer;
mod world;

pub use self::arm::{Arm, SeatKind};
pub use self::battery::{Results, Runs, battery};
pub use self::error::ConvoyError;
pub use self::fleet::Fleet;
pub use self::mesh::{Nodes, TICK_TIME};
pub use self::network::load as load_network;
pub use self::remote::{Applicant, Papers, Venue, join};
pub use self::replay::{Bill, End, Event, Frame, Header, Line, Replay};
pub use self::run::{Convoy, Watcher};
#[cfg(feature = "train")]
pub use self::train::{Trained, train};
pub use self::truck::Seating;
pub use self::viewer::BadReplay;
pub use self::world::Measures;
