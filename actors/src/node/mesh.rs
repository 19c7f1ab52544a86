//! Running the network driver, and feeding its events to the keeper.
//!
//! It hands over one event at a time, so peers can't fill the keeper's mailbox, and a local
//! request waits behind one frame at most. A driver serves one life of the keeper: when that
//! ends its link closes, and this task fails and is restarted with the next.

use creatura_mesh::{Event, Link};
use ractor::ActorRef;
use tokio::sync::{mpsc, oneshot};

use super::child::Serving;
use super::keeper::ToKeeper;
use super::{Handle, Parts, unavailable};
use crate::{Error, Result};

pub(super) fn start(parts: &Parts, node: &Handle) -> Result<Serving> {
    let (keeper, (link, commands, events)) = (node.keeper()?, Link::new());
    keeper.cast(ToKeeper::Attach(commands)).map_err(|_| unavailable("it is restarting"))?;
    let both = futures::future::join(parts.driver.run(link), forward(events, keeper));
    let keeper_is_gone = |()| Error::other("its keeper is gone");
    Ok(Box::pin(async move { both.await.0.map_or_else(Error::other, keeper_is_gone) }))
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
