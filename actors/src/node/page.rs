//! The actor that runs the node's page, whatever that shows.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinHandle;

use super::Handle;
use crate::Error;

/// A server that shows a node to a browser.
pub trait Page: Send + Sync {
    /// Where it is to be found.
    fn url(&self) -> String;

    /// Serves until it is dropped, or says why it can't. It is then called again.
    fn serve(&self, node: Handle) -> Pin<Box<dyn Future<Output = Error> + Send>>;
}

pub(super) struct PageServer;

impl Actor for PageServer {
    /// Why the server ended.
    type Msg = Error;
    type State = JoinHandle<()>;
    type Arguments = (Arc<dyn Page>, Handle);

    async fn pre_start(
        &self,
        me: ActorRef<Error>,
        (page, node): Self::Arguments,
    ) -> Result<Self::State, ActorProcessingErr> {
        let serving = AssertUnwindSafe(page.serve(node)).catch_unwind();
        Ok(tokio::spawn(async move {
            _ = me.cast(serving.await.unwrap_or_else(|_| Error::other("the page panicked")));
        }))
    }

    async fn handle(
        &self,
        _: ActorRef<Error>,
        ended: Error,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        Err(ended.into())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Error>,
        task: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        task.abort();
        Ok(())
    }
}
