//! A driver that reaches hubs by URL, and leaves everything else to another driver.
//!
//! HTTP has no connections, so a hub is "connected" from when it tells its key until a request to
//! it fails. Its answers are signed, so whatever lies between can't speak for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_ledger::{Blob, Flaw, FleetId, VesselId};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::{HEADERS, HttpRequest, KEY_PATH, SYNC_PATH, VERSION_HEADER};
use crate::wire::{self, Answer, FRAME_BYTES_MAX, Request};
use crate::{Command, Driver, DriverError, Event, Link, Target};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(20);
const URL_BYTES_MAX: usize = 512;

/// The text is not a hub's URL.
#[derive(Debug, thiserror::Error)]
#[error("expected a URL such as https://hub.example.org, with no password, query or fragment")]
pub struct BadUrl;

/// A hub's URL, in the form that is announced and compared.
pub fn parse_url(text: &str) -> Result<String, BadUrl> {
    let text = text.trim().trim_end_matches('/');
    let uri: ureq::http::Uri = text.parse().map_err(|_| BadUrl)?;
    let plain = !text.contains(['@', '?', '#']) && text.len() <= URL_BYTES_MAX;
    if is_url(text) && plain && uri.host().is_some_and(|it| !it.is_empty()) {
        Ok(text.to_owned())
    } else {
        Err(BadUrl)
    }
}

/// Whether an address is one that HTTP reaches.
pub fn is_url(address: &str) -> bool {
    address.starts_with("http://") || address.starts_with("https://")
}

/// HTTP and HTTPS, beside `D`. It follows the usual proxy variables and the system's certificates.
#[derive(Clone)]
pub struct WithHttp<D> {
    fleet: FleetId,
    other: Option<D>,
}

impl<D> WithHttp<D> {
    /// With no `other`, only URLs are dialed.
    pub fn new(fleet: FleetId, other: Option<D>) -> Self {
        Self { fleet, other }
    }
}

impl<D: Driver> Driver for WithHttp<D> {
    fn run(&self, link: Link) -> BoxFuture<'static, Result<(), DriverError>> {
        let (inner, commands, events) = Link::new();
        let (running, commands) = match &self.other {
            Some(other) => (other.run(inner), Some(commands)),
            None => (async { Ok(()) }.boxed(), None),
        };
        let client = Client {
            fleet: self.fleet,
            agent: None,
            other: commands,
            urls: BTreeMap::new(),
            direct: BTreeSet::new(),
            dials: BTreeMap::new(),
            calls: FuturesUnordered::new(),
        };
        futures::future::join(running, client.serve(link, events)).map(|(ran, ())| ran).boxed()
    }
}

/// A dial that has a URL among its addresses.
struct Dial {
    pending: usize,
    /// Why it fails, until some address answers.
    cause: Option<String>,
}

enum Returned {
    Key(Target, String, Result<VesselId, String>),
    Answer(VesselId, Result<Blob, String>),
}

struct Client {
    fleet: FleetId,
    agent: Option<Agent>,
    other: Option<mpsc::UnboundedSender<Command>>,
    /// Hubs that are connected by HTTP.
    urls: BTreeMap<VesselId, String>,
    /// Peers that the other driver has connected, which is then preferred.
    direct: BTreeSet<VesselId>,
    dials: BTreeMap<Target, Dial>,
    calls: FuturesUnordered<oneshot::Receiver<Returned>>,
}

impl Client {
    async fn serve(mut self, mut link: Link, mut others: mpsc::Receiver<Event>) {
        let mut events = Vec::from_iter(self.other.is_none().then(|| Event::Listening(Vec::new())));
        loop {
            for event in events {
                _ = link.events.send(event).await;
            }
            events = tokio::select! {
                biased;
                command = link.commands.recv() => match command {
                    Some(command) => Vec::from_iter(self.obey(command)),
                    None => return,
                },
                Some(Ok(returned)) = self.calls.next() => self.returned(returned),
                event = others.recv(), if self.other.is_some() => match event {
                    Some(event) => Vec::from_iter(self.pass_up(event)),
                    None => return,
                },
            };
        }
    }

    fn obey(&mut self, command: Command) -> Option<Event> {
        match command {
            Command::Dial(target, addresses) => return self.dial(target, addresses),
            Command::Request(peer, frame) if !self.direct.contains(&peer) => {
                let url = format!("{}{SYNC_PATH}", self.urls.get(&peer)?);
                let Ok(Request::Sync(request)) = wire::unframe(&frame, FRAME_BYTES_MAX) else {
                    return None;
                };
                let request = HttpRequest::new(request, self.fleet).ok()?;
                self.call(move |agent| Returned::Answer(peer, post(agent, &url, &request)));
            }
            Command::Disconnect(peer) if !self.direct.contains(&peer) => {
                return self.urls.remove(&peer).map(|_| Event::Disconnected(peer));
            }
            command => _ = self.other.as_ref().map(|other| other.send(command)),
        }
        None
    }

    fn dial(&mut self, target: Target, addresses: Vec<String>) -> Option<Event> {
        let (urls, rest): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|it| is_url(it));
        let other = self.other.as_ref().filter(|_| urls.is_empty() || !rest.is_empty());
        let passed =
            other.is_some_and(|other| other.send(Command::Dial(target.clone(), rest)).is_ok());
        if urls.is_empty() {
            let cause = "it has no URL, and this machine uses only HTTP".to_owned();
            return (!passed).then_some(Event::DialFailed(target, cause));
        }
        let dial = Dial { pending: urls.len() + usize::from(passed), cause: Some(String::new()) };
        self.dials.insert(target.clone(), dial);
        for url in urls {
            let target = target.clone();
            self.call(move |agent| Returned::Key(target, url.clone(), ask_key(agent, &url)));
        }
        None
    }

    /// Each call gets a thread, which nobody has to wait for if the node stops.
    fn call(&mut self, work: impl FnOnce(&Agent) -> Returned + Send + 'static) {
        let agent = self.agent.get_or_insert_with(agent).clone();
        let (done, outcome) = oneshot::channel();
        if std::thread::Builder::new().spawn(move || done.send(work(&agent)).is_ok()).is_ok() {
            self.calls.push(outcome);
        }
    }

    fn returned(&mut self, returned: Returned) -> Vec<Event> {
        match returned {
            Returned::Key(target, url, Ok(peer)) if !matches!(target, Target::Vessel(it) if it != peer) =>
            {
                self.urls.insert(peer, url);
                self.settle(&target, None);
                vec![Event::Connected { peer, dialed: Some(target) }]
            }
            Returned::Key(target, url, outcome) => {
                let other = || "another node answers, not the hub that was announced".to_owned();
                Vec::from_iter(self.settle(
                    &target,
                    Some(format!("{url}: {}", outcome.err().unwrap_or_else(other))),
                ))
            }
            Returned::Answer(peer, Ok(frame)) => vec![Event::Answer(peer, frame)],
            Returned::Answer(peer, Err(cause)) => match self.urls.remove(&peer) {
                Some(url) if !self.direct.contains(&peer) => {
                    vec![Event::Failed(peer, format!("{url}: {cause}")), Event::Disconnected(peer)]
                }
                _ => Vec::new(),
            },
        }
    }

    fn pass_up(&mut self, event: Event) -> Option<Event> {
        match &event {
            Event::Connected { peer, dialed } => {
                self.direct.insert(*peer);
                dialed.iter().for_each(|target| _ = self.settle(target, None));
            }
            // Dropping the URL too makes the protocol dial both ways again.
            Event::Disconnected(peer) => _ = (self.direct.remove(peer), self.urls.remove(peer)),
            Event::DialFailed(target, cause) if self.dials.contains_key(target) => {
                return self.settle(target, Some(cause.clone()));
            }
            _ => {}
        }
        Some(event)
    }

    /// Ends one part of a dial, which fails once all have.
    fn settle(&mut self, target: &Target, cause: Option<String>) -> Option<Event> {
        let dial = self.dials.get_mut(target)?;
        dial.cause = dial.cause.take().and(cause);
        dial.pending -= 1;
        if dial.pending > 0 {
            return None;
        }
        Some(Event::DialFailed(target.clone(), self.dials.remove(target)?.cause?))
    }
}

/// A redirect would take the node to an address that nobody gave it.
fn agent() -> Agent {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIME_MAX))
        .timeout_global(Some(REQUEST_TIME_MAX))
        .user_agent(concat!("creatura/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
    config.build().into()
}

fn ask_key(agent: &Agent, url: &str) -> Result<VesselId, String> {
    let mut answer = agent.get(format!("{url}{KEY_PATH}")).call().map_err(|error| {
        let hint = error.to_string().contains("UnknownIssuer");
        format!("{error}{}", if hint { "; name your own CA in SSL_CERT_FILE" } else { "" })
    })?;
    let key = answer.body_mut().with_config().limit(256).read_to_string().ok();
    key.and_then(|key| key.trim().parse().ok()).ok_or_else(|| match answer.status() {
        status if status.is_redirection() => {
            format!("HTTP {status}; give the URL that it leads to")
        }
        status if status.is_server_error() => {
            format!("HTTP {status}; its proxy can't reach the hub")
        }
        status => format!("it is not a Creatura hub (HTTP {status})"),
    })
}

fn post(agent: &Agent, url: &str, request: &HttpRequest) -> Result<Blob, String> {
    let headers = HEADERS.iter().zip(&request.headers);
    let post = headers.fold(agent.post(url), |post, (name, value)| post.header(*name, value));
    let post = post.header(VERSION_HEADER.0, VERSION_HEADER.1.to_string());
    let answer = post.content_type("application/octet-stream").send(&request.body[..]);
    let mut answer = answer.map_err(|error| error.to_string())?;
    let frame = answer.body_mut().with_config().limit(FRAME_BYTES_MAX as u64).read_to_vec();
    let frame = frame.map_err(|error| error.to_string())?;
    match wire::unframe::<Answer>(&frame, FRAME_BYTES_MAX) {
        Ok(_) | Err(Flaw::Older) => Ok(frame.into()),
        Err(_) if answer.status() == 426 => {
            Err("it runs a newer Creatura; upgrade this machine".into())
        }
        Err(_) => {
            Err(format!("something other than the hub answered, with HTTP {}", answer.status()))
        }
    }
}
