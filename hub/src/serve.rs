//! The program's one loop. It takes one thing at a time from libp2p, from HTTP and from its timers.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use creatura_hub::args::Args;
use creatura_hub::{Hub, HubError, Stepped};
use creatura_ledger::VesselId;
use creatura_ledger::trust::NodeKey;
use creatura_mesh::p2p::{Address, Libp2p, pinned};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval};

use crate::disk::{Data, explain, random};
use crate::http::{self, Call};
use crate::metrics;

/// Expired files are looked for this often, or ten times in a shorter retention period.
const SWEEP_INTERVAL_MAX: Duration = Duration::from_secs(60 * 60);

pub(crate) async fn serve(args: &Args, key: &NodeKey, mut data: Data) -> Result<()> {
    let Data { ledger, file_store, folder, .. } = &mut data;
    let (started, owner, now) = (Instant::now(), ledger.owner(), || SystemTime::now().into());
    let explain = |error| match error {
        HubError::Store(error) => explain(error, folder),
        other => other.into(),
    };
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    let (caller, mut calls) = mpsc::channel(1);
    let mut url = None;
    if let Some(address) = args.http {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("can't serve HTTP on {address}; give --http a free port on one of this machine's addresses")
        })?;
        url = Some(format!("http://{}", listener.local_addr()?));
        tokio::spawn(http::serve(listener, key.id(), owner, caller));
    }
    let mut sweeps = interval(SWEEP_INTERVAL_MAX.min(args.retention / 10));
    // The first sweep counts what is in the file store, so it comes before any request.
    let sweep = || file_store.sweep(args.retention, now()).context("can't tidy the sealed files");
    sweep()?;
    let driver = Libp2p::new(key).listening(args.listen.clone(), None).relaying();
    let hub = Hub::start(key.clone(), ledger, file_store.clone(), &driver, now, random());
    let (mut hub, mut serving) = (hub.map_err(explain)?, false);
    hub.set_entry_quota(args.entry_quota.as_u64());
    loop {
        tokio::select! {
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            stepped = hub.step() => {
                if let Stepped::Listening(addresses) = stepped.map_err(explain)?
                    && !std::mem::replace(&mut serving, true)
                {
                    introduce(args, key.id(), addresses, url.take());
                }
            }
            Some(call) = calls.recv() => match call {
                Call::Sync(request, answer) => _ = answer.send(hub.answer(request)),
                Call::Knock(frame, answer) => _ = answer.send(hub.answer_knock(&frame)),
                Call::HasRoom(answer) => _ = answer.send(hub.has_room()),
                Call::Metrics(answer) => {
                    let (report, quota) = (hub.report(), args.quota.as_u64());
                    _ = answer.send(metrics::text(&report, file_store.used(), quota, started.elapsed()));
                }
            },
            _ = sweeps.tick() => sweep().unwrap_or_else(|error| tracing::error!("{error:#}")),
        }
    }
    tracing::info!("stopped");
    hub.stop().await.map_err(explain)
}

/// Prints the one line that says where the hub is.
fn introduce(args: &Args, key: VesselId, listening: Vec<String>, url: Option<String>) {
    let addresses = args.announce.iter().flat_map(Address::multiaddrs).chain(listening);
    let listen = Vec::from_iter(addresses.map(|address| pinned(&address, key)));
    _ = writeln!(std::io::stdout(), "{}", json!({ "listen": listen, "http": url, "key": key }));
    tracing::info!(key = %key.short(), "serving");
}
