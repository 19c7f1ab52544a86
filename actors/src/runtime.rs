//! Running the client's futures, on tokio or on a plain thread with [`pollster`].

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio::task::coop::unconstrained;

use crate::{Error, Result};

/// Runs `future` on the kind of runtime that a node expects. It waits for no blocking task that is
/// left then, such as the look-up of a name.
pub fn block_on<F: Future>(future: F) -> Result<F::Output> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::other(format!("can't start: {error}")))?;
    let output = runtime.block_on(future);
    runtime.shutdown_background();
    Ok(output)
}

/// Blocks for `work` where that starves no other task.
pub(crate) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let Ok(runtime) = Handle::try_current() else { return work() };
    // A caller that blocks on this within a task could never be given a fresh budget.
    match unconstrained(runtime.spawn_blocking(work)).await.map_err(JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

pub(crate) async fn sleep(span: Duration) {
    match Handle::try_current() {
        Ok(_) => tokio::time::sleep(span).await,
        Err(_) => std::thread::sleep(span),
    }
}

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    match Handle::try_current() {
        Ok(runtime) => drop(runtime.spawn(task)),
        Err(_) => drop(std::thread::spawn(|| pollster::block_on(task))),
    }
}

/// What an actor's hooks give.
pub type ActorResult<T = ()> = Result<T, ractor::ActorProcessingErr>;
