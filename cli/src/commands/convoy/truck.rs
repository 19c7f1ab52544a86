//! `convoy truck`: one truck, whose vessel is an ordinary home with a running node.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use creatura_actors::api::{Call, GetStatus, Stop};
use creatura_actors::node::Node;
use creatura_actors::{Client, Error, Home, block_on};
use creatura_front::output::{Output, note};
use creatura_mesh::p2p::{Address, Libp2p};
use creatura_scenarios::convoy::{Applicant, ConvoyError, Nodes, Papers, join};
use serde_json::json;
use tempfile::TempDir;

use crate::args::{Truck, WORLD_PORT};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);

pub(super) fn any_port(ip: IpAddr) -> Result<Address, ConvoyError> {
    SocketAddr::new(ip, 0).to_string().parse().map_err(ConvoyError::other)
}

pub(super) fn truck(out: &mut Output, args: Truck) -> Result<()> {
    let Truck { world, secret, number, listen, keep, driver } = args;
    let keep = keep.as_deref();
    let is_free = |it: &Path| it.read_dir().map_or(!it.exists(), |mut dir| dir.next().is_none());
    ensure!(keep.is_none_or(is_free), "--keep needs a folder that is new or empty");
    let folder = TempDir::with_prefix("truck-").context("can't make a temporary folder")?;
    let home = Home::new(keep.unwrap_or(folder.path()))?;
    let stream = connect(&world).with_context(|| {
        format!("can't reach a world at {world}; start `creatura convoy world` first, with --listen 0.0.0.0 if it is on another machine. One whose run has begun takes no more trucks")
    })?;
    let ip = stream.local_addr()?.ip();
    let truck = number.map(|number| usize::from(number) - 1);
    let me = Applicant { truck, secret, halt: super::halt_on_signals()? };
    let start = |papers: Papers| {
        let Papers { name, arm, hubs_only, .. } = papers;
        let seating = driver.seating(arm, &me.halt);
        let seating = seating.map_err(|error| ConvoyError::other(format!("{error:#}")))?;
        note(&format!(
            "This is {name} of arm {}. Its home is {}.",
            arm.name,
            home.path().display()
        ));
        let listen =
            if hubs_only { vec![] } else { vec![listen.map_or_else(|| any_port(ip), Ok)?] };
        let vessel = Vessel::start(home, papers, listen)?;
        let node = vessel.client.call_blocking(GetStatus::new())?.node;
        Ok((vessel, node.map(|node| node.listen).unwrap_or_default(), seating))
    };
    let outcome = join(stream, &me, start, &mut |tick, text| {
        if !out.json {
            out.line(&format!("{tick:>3}  {text}"));
            out.flush();
        }
    });
    let outcome = outcome.map_err(|error| match error {
        ConvoyError::Gone(why) => ConvoyError::other(format!(
            "lost the world at {world}: {why}, or it has counted this truck as broken down"
        )),
        other => other,
    })?;
    out.result(&json!({ "outcome": outcome }), || outcome.clone());
    Ok(())
}

fn connect(world: &str) -> io::Result<TcpStream> {
    let addresses = world.to_socket_addrs().or_else(|_| (world, WORLD_PORT).to_socket_addrs())?;
    let dial = |address| TcpStream::connect_timeout(&address, CONNECT_TIME_MAX);
    let none = Err(io::ErrorKind::NotFound.into());
    addresses.fold(none, |last, address| last.or_else(|_| dial(address)))
}

/// Its node runs on a thread of its own, and is reached as any command reaches one.
struct Vessel {
    client: Client,
    since: Instant,
    node: Option<JoinHandle<()>>,
}

impl Vessel {
    fn start(home: Home, papers: Papers, listen: Vec<Address>) -> Result<Self, Error> {
        let lock = home.lock_as_node()?;
        let me = home.provision(&lock, papers.keys, &papers.membership)?;
        let mut parts = home.parts(&lock, Libp2p::new(me.keys().node()).listening(listen, None))?;
        parts.mesh.hubs_only = papers.hubs_only;
        let (started, has_started) = mpsc::channel();
        let serve = async move {
            match Node::start(parts).await {
                Ok(mut node) => _ = (started.send(Ok(())), node.exited().await),
                Err(error) => _ = started.send(Err(error)),
            }
            drop(lock);
        };
        let node = Some(std::thread::spawn(move || _ = block_on(serve)));
        has_started.recv().map_err(Error::other)??;
        Ok(Self { client: Client::new(home), since: Instant::now(), node })
    }
}

impl Drop for Vessel {
    fn drop(&mut self) {
        if self.client.call_blocking(Stop::new()).is_ok() {
            _ = self.node.take().map(JoinHandle::join);
        }
    }
}

impl Nodes for Vessel {
    fn call<C: Call + Clone>(&self, _: usize, call: C) -> Result<C::Reply, Error> {
        self.client.call_blocking(call)
    }

    fn elapsed(&self) -> Duration {
        self.since.elapsed()
    }

    fn wait(&self, span: Duration) -> Result<(), Error> {
        std::thread::sleep(span);
        Ok(())
    }
}
