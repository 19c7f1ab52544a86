//! The MCP server behind the librarian's `now`.

use creatura_actors::machine::now;
use creatura_actors::{Error, Result, block_on};
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};

#[derive(Clone)]
struct Clock;

#[tool_router]
impl Clock {
    #[tool(description = "The date and time now, in UTC.")]
    fn now(&self) -> String {
        now().to_string()
    }
}

#[tool_handler]
impl ServerHandler for Clock {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("creatura-clock", env!("CARGO_PKG_VERSION")))
    }
}

/// Serves on standard input and output, until the client has gone.
pub fn serve_clock() -> Result<()> {
    block_on(async {
        let running = Clock.serve(rmcp::transport::stdio()).await.map_err(Error::other)?;
        running.waiting().await.map(drop).map_err(Error::other)
    })?
}
