//! Creatura for Rust programs: claim work in a fleet, report on it, and release it.
//!
//! Depend on this crate and on `creatura-board`, which has the claim's types. The futures run on
//! tokio, or as here under `pollster`.
//!
//! ```
//! use creatura_actors::client::ClaimRequest;
//! use creatura_actors::{Client, Home};
//! use creatura_board::Bid;
//!
//! async fn fix_the_bug(client: Client) -> Result<(), Box<dyn std::error::Error>> {
//!     // A bare key is the whole fleet's. `scope::Scope` gives a repository's.
//!     let request = ClaimRequest::key(Bid::new("issue-42".parse()?));
//!     let held = client.claim(request.clone()).await?.expect("nobody holds it");
//!     held.progress("tests pass", true).await?;
//!     held.release("PR 57").await?;
//!     assert!(client.claim(request).await?.is_err(), "it is done");
//!     Ok(())
//! }
//!
//! // A fleet of its own. To work in yours, give the command's home, `~/.creatura`, and skip `init`.
//! let folder = tempfile::tempdir()?;
//! let home = Home::new(folder.path())?;
//! home.init(Some("laptop".parse()?))?;
//! pollster::block_on(fix_the_bug(Client::new(home).speaking_as("builder".parse()?, None)))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | see |
//! |---|---|
//! | claim, report, sync, or run a command under a claim | [`Client`], and the [`client`] module |
//! | read the board or the fleet | [`Client::call`] and [`Client::read`], with a request of [`api`] |
//! | found or join a fleet | [`Home`] |
//! | name work as the command does inside a git work tree | [`scope::Scope`] |
//! | supervise an agent's loop under a claim | [`creatura`] |
//! | run a node, on any disk and network | [`node`] |

pub mod api;
mod authority;
pub mod claiming;
pub mod client;
pub mod creatura;
mod error;
pub mod files;
pub mod git;
pub mod guard;
pub mod home;
pub mod lines;
pub mod machine;
pub mod node;
mod runtime;
pub mod scope;
mod service;

pub use client::Client;
use error::bail;
pub use error::{Error, ErrorKind, Result};
pub use home::Home;
pub use runtime::{ActorResult, block_on};
