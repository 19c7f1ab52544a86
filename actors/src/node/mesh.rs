//! The actor that runs the network driver and feeds its events to the keeper.
//!
//! It hands over one event at a time, so peers can't fill the keeper's mailbox, and a local
//! request waits behind one frame at most. A driver serves one life of the keeper: when that
//! ends its link closes, and this actor fails and is restarted with the next.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use creatura_mesh::{Event, Link};
use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::keeper::ToKeeper;
use super::{Handle, Parts};
use crate::Error;

/// How long a driver may take to close its connections.
const STOP_TIME_MAX: Duration = Duration::from_secs(2);

pub(super) struct Mesh;

impl Actor for Mesh {
    /// Why the driver ended.
    type Msg = Error;
    type State = JoinHandle<()>;
    type Arguments = (Arc<Parts>, Handle);

    async fn pre_start(
        &self,
        me: ActorRef<Error>,
        (parts, handle): Self::Arguments,
    ) -> Result<Self::State, ActorProcessingErr> {
        let keeper = handle.keeper()?;
        let (link, commands, events) = Link::new();
        keeper.cast(ToKeeper::Attach(commands))?;
        let driving = AssertUnwindSafe(parts.driver.run(link)).catch_unwind();
        Ok(tokio::spawn(async move {
            let (outcome, ()) = futures::future::join(driving, forward(events, keeper)).await;
            _ = me.cast(match outcome {
                Ok(Ok(())) => Error::other("its keeper is gone"),
                Ok(Err(error)) => Error::other(error),
                Err(_) => Error::other("the network driver panicked"),
            });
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
        _ = tokio::time::timeout(STOP_TIME_MAX, &mut *task).await;
        task.abort();
        Ok(())
    }
}

async fn forward(mut events: mpsc::Receiver<Event>, keeper: ActorRef<ToKeeper>) {
    while let Some(event) = events.recv().await {
        let (done, is_done) = oneshot::channel();
        if keeper.cast(ToKeeper::Event(event, done)).is_err() {
            return;
        }
        _ = is_done.await;
    }
}
