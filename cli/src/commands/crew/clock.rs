//! The MCP server behind the librarian's `now`.

use anyhow::Result;
use creatura_actors::{block_on, now};
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};

use crate::Outcome;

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

pub(super) fn serve() -> Result<Outcome> {
    block_on(async {
        Clock.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(Outcome::Done)
    })?
}
