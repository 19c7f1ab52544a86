//! `mcp serve` and `mcp proxy`. Standard output belongs to the protocol.

mod arguments;
mod proxy;
mod serve;
mod tasks;

pub use self::proxy::proxy;
pub use self::serve::serve;
