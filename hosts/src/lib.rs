//! Creatura in other agent tools. It has no rules of its own, and calls the client.
//!
//! | module | is for |
//! |---|---|
//! | [`hooks`], [`install`] | `cell hook`, and putting it into a tool's settings |
//! | [`session`] | who is who among a tool's sessions, and what each has been told |
//! | [`mcp`] | the ledger as MCP tools, and the control layer before another server |
//! | [`host`] | the control layer as JSON lines, which the Python and JavaScript adapters use |

pub mod hooks;
pub mod host;
pub mod install;
pub mod mcp;
mod raw;
pub mod session;
pub mod tool;
