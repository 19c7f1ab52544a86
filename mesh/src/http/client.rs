//! A driver that reaches hubs by URL, and leaves everything else to another driver.
//!
//! HTTP has no connections, so a hub is "connected" from when it tells its key until a request to
//! it fails. Its answers are signed, so whatever lies between can't speak for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_ledger::{Blob, Flaw, FleetId, VesselId};
use creatura_web::client::{self as web, RequestBuilder, StatusCode};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::{HEADERS, HttpRequest, JOIN_PATH, KEY_PATH, SYNC_PATH, VERSION_HEADER};
use crate::wire::{self, Answer, FRAME_BYTES_MAX, Request};
use crate::{Command, Driver, DriverError, Event, Link, Target};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(20);
const URL_BYTES_MAX: usize = 512;

/// A failure is its cause, in words.
type Result<T, E = String> = std::result::Result<T, E>;

/// The text is not a hub's URL.
#[derive(Debug, thiserror::Error)]
#[error("expected a URL such as https://hub.example.org, with no password, query or fragment")]
pub struct BadUrl;

/// A hub's URL, in the form that is announced and compared.
pub fn parse_url(text: &str) -> Result<String, BadUrl> {
    let text = text.trim().trim_end_matches('/');
    let plain = !text.contains(['@', '?', '#']) && text.len() <= URL_BYTES_MAX;
    let parses = is_url(text) && !text.contains(char::is_whitespace) && web::parse(text).is_some();
    if plain && parses { Ok(text.to_owned()) } else { Err(BadUrl) }
}

/// Whether an address is one that HTTP reaches.
pub fn is_url(address: &str) -> bool {
    address.starts_with("http://") || address.starts_with("https://")
}

/// HTTP and HTTPS, beside `D`.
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
            clients: BTreeMap::new(),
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
    Key(Target, Result<VesselId>, String),
    Answer(VesselId, Result<Blob>),
}

struct Client {
    fleet: FleetId,
    clients: BTreeMap<String, web::Client>,
    other: Option<mpsc::UnboundedSender<Command>>,
    /// Hubs that are connected by HTTP.
    urls: BTreeMap<VesselId, String>,
    /// Peers that the other driver has connected, which is then preferred.
    direct: BTreeSet<VesselId>,
    dials: BTreeMap<Target, Dial>,
    calls: FuturesUnordered<BoxFuture<'static, Returned>>,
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
                Some(returned) = self.calls.next() => self.returned(returned),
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
                let url = self.urls.get(&peer)?.clone();
                let client = self.client(&url);
                let request = match wire::unframe(&frame, FRAME_BYTES_MAX).ok()? {
                    Request::Sync(request) => {
                        let request = HttpRequest::new(request, self.fleet).ok()?;
                        let signed = |post: RequestBuilder| {
                            HEADERS
                                .into_iter()
                                .zip(request.headers)
                                .fold(post, |post, (name, value)| post.header(name, value))
                        };
                        client.map(|it| {
                            signed(it.post(format!("{url}{SYNC_PATH}"))).body(request.body.to_vec())
                        })
                    }
                    Request::Knock(_) => {
                        client.map(|it| it.post(format!("{url}{JOIN_PATH}")).body(frame.to_vec()))
                    }
                    Request::Join { .. } => return None,
                };
                let call = async move { Returned::Answer(peer, post(request).await) };
                self.calls.push(call.boxed());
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
            let (target, client) = (target.clone(), self.client(&url));
            let call = async move { Returned::Key(target, ask_key(client, &url).await, url) };
            self.calls.push(call.boxed());
        }
        None
    }

    /// Each hub has a client of its own, which keeps its connection.
    fn client(&mut self, url: &str) -> Result<web::Client> {
        if let Some(client) = self.clients.get(url) {
            return Ok(client.clone());
        }
        let client =
            web::builder(&web::parse(url).ok_or("it is no URL")?).connect_timeout(CONNECT_TIME_MAX);
        let client = client.timeout(REQUEST_TIME_MAX).build().map_err(explain)?;
        Ok(self.clients.entry(url.to_owned()).or_insert(client).clone())
    }

    fn returned(&mut self, returned: Returned) -> Vec<Event> {
        let is_other = |target: &Target, peer| matches!(target, Target::Vessel(id) if *id != peer);
        match returned {
            Returned::Key(target, Ok(peer), url) if !is_other(&target, peer) => {
                self.urls.insert(peer, url);
                self.settle(&target, None);
                vec![Event::Connected { peer, dialed: Some(target) }]
            }
            Returned::Key(target, outcome, url) => {
                let other = "another node answers, not the hub that was announced";
                let cause = outcome.err().unwrap_or_else(|| other.to_owned());
                Vec::from_iter(self.settle(&target, Some(format!("{url}: {cause}"))))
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

fn explain(error: web::Error) -> String {
    let cause = web::cause(error);
    let is_untrusted = cause.contains("UnknownIssuer");
    if is_untrusted { format!("{cause}; name your own CA in SSL_CERT_FILE") } else { cause }
}

/// The status, and the body unless it is over `bytes_max`.
async fn fetch(request: RequestBuilder, bytes_max: usize) -> Result<(StatusCode, Vec<u8>)> {
    let (mut answer, mut body) = (request.send().await.map_err(explain)?, Vec::new());
    while let Some(chunk) = answer.chunk().await.map_err(explain)? {
        if body.len() + chunk.len() > bytes_max {
            return Ok((answer.status(), Vec::new()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok((answer.status(), body))
}

async fn ask_key(client: Result<web::Client>, url: &str) -> Result<VesselId> {
    let (status, key) = fetch(client?.get(format!("{url}{KEY_PATH}")), 256).await?;
    String::from_utf8_lossy(&key).trim().parse().map_err(|_| match status.as_u16() {
        300..400 => format!("HTTP {status}; give the URL that it leads to"),
        500..600 => format!("HTTP {status}; its proxy can't reach the hub"),
        _ => format!("it is not a Creatura hub (HTTP {status})"),
    })
}

async fn post(request: Result<RequestBuilder>) -> Result<Blob> {
    let post = request?.header(VERSION_HEADER.0, VERSION_HEADER.1.to_string());
    let (status, frame) =
        fetch(post.header("Content-Type", "application/octet-stream"), FRAME_BYTES_MAX).await?;
    match wire::unframe::<Answer>(&frame, FRAME_BYTES_MAX) {
        Ok(_) | Err(Flaw::Older) => Ok(frame.into()),
        Err(_) if status == 426 => Err("it runs a newer Creatura; upgrade this machine".into()),
        Err(_) => Err(format!("something other than the hub answered, with HTTP {status}")),
    }
}
