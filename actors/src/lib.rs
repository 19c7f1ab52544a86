//! Creatura's node, and the home that it runs in.
//!
//! - [`Home`] is a vessel's folder. [`Home::call`] answers any request in [`api`], through the
//!   node if one is running and in this process if not.
//! - [`Node`] is the supervised tree of actors, built from [`Parts`]. It knows nothing of which
//!   driver carries its frames or which disk holds its ledger.
//! - [`Lease`] keeps a claim, and [`guard`] stops the command under it in time.
//! - [`session::Session`] is what an agent tool's hooks speak through.
//! - [`crew::Kernel`] seats a crew, and supervises its bodies.
//!
//! ```
//! use creatura_actors::Home;
//! use creatura_actors::api::{Review, Write};
//! use creatura_ledger::Act;
//!
//! let folder = tempfile::tempdir()?;
//! let home = Home::new(folder.path())?;
//! home.init(Some("laptop".parse()?))?;
//! let acts = vec![Act::Warning { subject: "ci".into(), evidence: "red since noon".into() }];
//! let cell = "shell".parse()?;
//! let written = home.call(Write::new(cell, None, acts, Review::Nothing))?;
//! assert_eq!(written.acted.entries.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod api;
mod authority;
mod claiming;
mod client;
pub mod creatura;
pub mod crew;
mod error;
pub mod guard;
mod home;
mod joining;
mod machine;
mod node;
mod service;
pub mod session;

pub use claiming::{Deadline, Lease, Stop};
pub use client::block_on;
pub use error::{Error, ErrorKind};
pub use home::{Home, Lock};
pub use machine::{calling_agent, fresh_session, now, process, this_process, uptime};
pub use node::{Exit, Handle, Node, Opened, Page, Parts, Storage};
