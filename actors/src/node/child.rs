//! The actor around a task that is to run for as long as the node: the mesh, the socket or the page.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use ractor::{Actor, ActorRef};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Error;
use crate::runtime::ActorResult;

/// How long a task may take to close its connections.
const STOP_TIME_MAX: Duration = Duration::from_secs(2);

/// It fails with whatever ends its task.
pub(super) struct TaskActor;

/// A task that gives the reason for its end.
pub(super) type Serving = BoxFuture<'static, Error>;
/// Ready once the task is to stop.
pub(super) type Stopped = oneshot::Receiver<()>;

impl Actor for TaskActor {
    type Msg = Error;
    type State = (JoinHandle<()>, Option<oneshot::Sender<()>>);
    type Arguments = (Serving, oneshot::Sender<()>);

    async fn pre_start(
        &self,
        me: ActorRef<Error>,
        (task, stop): Self::Arguments,
    ) -> ActorResult<Self::State> {
        let ended = AssertUnwindSafe(task).catch_unwind();
        let why = ended.map(|why| why.unwrap_or_else(|_| Error::other("it panicked")));
        Ok((tokio::spawn(why.map(move |why| _ = me.cast(why))), Some(stop)))
    }

    async fn handle(&self, _: ActorRef<Error>, why: Error, _: &mut Self::State) -> ActorResult {
        Err(why.into())
    }

    async fn post_stop(&self, _: ActorRef<Error>, (task, stop): &mut Self::State) -> ActorResult {
        *stop = None;
        _ = tokio::time::timeout(STOP_TIME_MAX, &mut *task).await;
        task.abort();
        Ok(())
    }
}
