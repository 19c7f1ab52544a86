//! What Creatura's front ends share: the command line, MCP, the hooks and the page. It has no rules.

pub mod answers;
pub mod claiming;
mod context;
pub mod contract;
pub mod editing;
pub mod files;
pub mod output;
pub mod panel;
pub mod quote;
pub mod roll;
pub mod words;

pub use context::{Context, Outcome, this_program};
