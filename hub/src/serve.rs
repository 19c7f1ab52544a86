//! The hub's one loop. It owns the ledger and the protocol, and takes one thing at a time from
//! libp2p, from HTTP and from its timers.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use creatura_ledger::{NodeKey, VesselId};
use creatura_mesh::p2p::{Address, Libp2p, pinned};
use creatura_mesh::{Driver, Event, Link, Now, Protocol};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep_until};

use crate::args::Args;
use crate::disk::{Data, explain};
use crate::http::{self, Call};
use crate::metrics;

/// Expired files are looked for this often, or ten times in a shorter retention period.
const SWEEP_INTERVAL_MAX: Duration = Duration::from_secs(60 * 60);

pub(crate) async fn serve(args: &Args, key: &NodeKey, mut data: Data) -> Result<()> {
    let Data { ledger, shelf, folder, .. } = &mut data;
    let started = Instant::now();
    let now = || Now { wall: SystemTime::now().into(), steady: started.elapsed() };
    let protocol = Protocol::hub(key.clone(), shelf.clone(), crate::random(), ledger);
    let mut protocol = protocol.map_err(|error| explain(error, folder))?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    let (caller, mut calls) = mpsc::channel(1);
    let mut url = None;
    if let Some(address) = args.http {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("can't serve HTTP on {address}; give --http a free port on one of this machine's addresses")
        })?;
        url = Some(format!("http://{}", listener.local_addr()?));
        tokio::spawn(http::serve(listener, key.id(), ledger.owner(), caller));
    }
    let (link, commands, mut events) = Link::new();
    let mut driving = Libp2p::new(key).listening(args.listen.clone(), None).relaying().run(link);
    let mut sweeps = interval(SWEEP_INTERVAL_MAX.min(args.retention / 10));
    // The first sweep counts what is on the shelf, so it comes before any request.
    let sweep = || shelf.sweep(args.retention, now().wall).context("can't tidy the sealed files");
    sweep()?;
    let mut serving = false;
    loop {
        while let Some(command) = protocol.poll_command() {
            _ = commands.send(command);
        }
        if let Some(failure) = ledger.failure() {
            return Err(explain(failure, folder));
        }
        let due = protocol.poll_timeout();
        tokio::select! {
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            ended = &mut driving => {
                ended?;
                bail!("the network stopped");
            }
            Some(event) = events.recv() => match event {
                Event::Listening(addresses) if !std::mem::replace(&mut serving, true) => {
                    introduce(args, key.id(), addresses, url.take());
                }
                event => protocol.handle_event(ledger, event, now()),
            },
            Some(call) = calls.recv() => match call {
                Call::Sync(request, answer) => {
                    _ = answer.send(protocol.handle_http(ledger, request, now()));
                }
                Call::Metrics(answer) => {
                    let (report, quota) = (protocol.report(), args.quota.as_u64());
                    _ = answer.send(metrics::text(&report, shelf.used(), quota, started.elapsed()));
                }
            },
            () = sleep_until(started + due.unwrap_or_default()), if due.is_some() => {
                protocol.handle_timeout(ledger, now());
            }
            _ = sweeps.tick() => sweep().unwrap_or_else(|error| tracing::error!("{error:#}")),
        }
    }
    drop((commands, events));
    tracing::info!("stopped");
    Ok(driving.await?)
}

/// Prints the one line that says where the hub is.
fn introduce(args: &Args, key: VesselId, listening: Vec<String>, url: Option<String>) {
    let addresses = args.announce.iter().flat_map(Address::multiaddrs).chain(listening);
    let listen = Vec::from_iter(addresses.map(|address| pinned(&address, key)));
    _ = writeln!(std::io::stdout(), "{}", json!({ "listen": listen, "http": url, "key": key }));
    tracing::info!(key = %key.short(), "serving");
}
