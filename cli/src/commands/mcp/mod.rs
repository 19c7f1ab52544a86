//! `mcp serve` and `mcp proxy`. Standard output belongs to the protocol.

mod proxy;
mod serve;

use anyhow::Result;

use crate::args::McpCommand;
use crate::{Context, Outcome};

pub(crate) fn mcp(cx: &mut Context, command: McpCommand) -> Result<Outcome> {
    cx.out.json = false;
    match command {
        McpCommand::Serve { cell, session } => {
            serve::serve(cx, cell.and_then(|it| it.0), session.and_then(|it| it.0))
        }
        McpCommand::Proxy { hosting, command } => proxy::proxy(cx, &hosting, &command),
    }
}
