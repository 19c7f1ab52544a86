//! The HTTP server. It bounds what strangers can make the hub hold, and leaves the judging of
//! requests to the protocol.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use creatura_ledger::{Blob, OwnerId, VesselId};
use creatura_mesh::FRAME_BYTES_MAX;
use creatura_mesh::http::{
    HEADERS, HttpAnswer, HttpRequest, KEY_PATH, STRANGER_BODY_BYTES_MAX, SYNC_PATH, VERSION_HEADER,
};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

/// Others wait to be accepted.
const CONNECTIONS_MAX: usize = 256;
/// Large bodies that are read at once. Others wait.
const UPLOADS_MAX: usize = 32;
const HEAD_BYTES_MAX: usize = 32 << 10;
/// For a request's head, also on an idle connection, and again for its body.
const READ_TIME_MAX: Duration = Duration::from_secs(20);
/// A connection then takes no more requests, and is cut if its last answer is not collected.
const CONNECTION_TIME_MAX: Duration = Duration::from_secs(5 * 60);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// What the server asks of the hub's loop.
pub(crate) enum Call {
    Sync(HttpRequest, oneshot::Sender<HttpAnswer>),
    Metrics(oneshot::Sender<String>),
}

type Answer = Response<Full<Bytes>>;

struct Server {
    key: VesselId,
    owner: OwnerId,
    hub: mpsc::Sender<Call>,
    uploads: Semaphore,
}

pub(crate) async fn serve(
    listener: TcpListener,
    key: VesselId,
    owner: OwnerId,
    hub: mpsc::Sender<Call>,
) {
    let server = Arc::new(Server { key, owner, hub, uploads: Semaphore::new(UPLOADS_MAX) });
    let places = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let server = server.clone();
        tokio::spawn(async move {
            let route =
                service_fn(|request| async { Ok::<_, Infallible>(server.route(request).await) });
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READ_TIME_MAX)
                .max_buf_size(HEAD_BYTES_MAX)
                .serve_connection(TokioIo::new(stream), route);
            let mut connection = std::pin::pin!(connection);
            if timeout(CONNECTION_TIME_MAX, &mut connection).await.is_err() {
                connection.as_mut().graceful_shutdown();
                _ = timeout(2 * READ_TIME_MAX, connection).await;
            }
            drop(place);
        });
    }
}

impl Server {
    async fn route(&self, request: Request<Incoming>) -> Answer {
        let reads = [Method::GET, Method::HEAD].contains(request.method());
        let answer = match request.uri().path() {
            SYNC_PATH if request.method() == Method::POST => self.sync(request).await,
            KEY_PATH if reads => Some(text(200, &self.key.to_string())),
            // Healthy means that the loop answers.
            "/healthz" if reads => self.ask(Call::Metrics).await.map(|_| text(200, "ok")),
            "/metrics" if reads => {
                let metrics = self.ask(Call::Metrics).await;
                metrics.map(|it| respond(200, "text/plain; version=0.0.4", None, it.into()))
            }
            SYNC_PATH | KEY_PATH | "/healthz" | "/metrics" => Some(text(405, "wrong method")),
            _ => Some(text(404, "this is a Creatura hub, and it has no such page")),
        };
        answer.unwrap_or_else(|| text(503, "the hub is stopping"))
    }

    async fn sync(&self, request: Request<Incoming>) -> Option<Answer> {
        let header = |name| request.headers().get(name)?.to_str().ok().map(str::to_owned);
        let headers = HEADERS.map(|name| header(name).unwrap_or_default());
        let version = header(VERSION_HEADER.0).and_then(|it| it.trim().parse().ok());
        if headers.iter().all(|it| !it.is_empty()) && version < Some(VERSION_HEADER.1) {
            return Some(refusal(426, "upgrade"));
        }
        let (mut signed, body) =
            (HttpRequest { headers, body: Blob::default() }, request.into_body());
        let small = body.size_hint().upper().is_some_and(|it| it <= STRANGER_BODY_BYTES_MAX as u64);
        let large = !small && signed.is_endorsed(self.owner, SystemTime::now().into());
        let _place = if large { self.uploads.acquire().await.ok() } else { None };
        let bytes_max = if large { FRAME_BYTES_MAX } else { STRANGER_BODY_BYTES_MAX };
        signed.body = match timeout(READ_TIME_MAX, Limited::new(body, bytes_max).collect()).await {
            Ok(Ok(body)) => Vec::from(body.to_bytes()).into(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                return Some(if large {
                    refusal(413, "oversized")
                } else {
                    refusal(403, "unendorsed")
                });
            }
            Ok(Err(_)) => return Some(refusal(400, "cut-short")),
            Err(_) => return Some(refusal(408, "too-slow")),
        };
        let answer = self.ask(|answer| Call::Sync(signed, answer)).await?;
        Some(respond(
            answer.status,
            "application/octet-stream",
            answer.refusal,
            answer.body.to_vec().into(),
        ))
    }

    async fn ask<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.hub.send(call(answer)).await.ok()?;
        answered.await.ok()
    }
}

fn text(status: u16, line: &str) -> Answer {
    respond(status, "text/plain", None, format!("{line}\n").into())
}

fn refusal(status: u16, word: &str) -> Answer {
    respond(status, "text/plain", Some(word), format!("{word}\n").into())
}

fn respond(status: u16, kind: &str, refusal: Option<&str>, body: Bytes) -> Answer {
    let mut answer = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, kind)
        .header(header::CACHE_CONTROL, "no-store");
    if let Some(word) = refusal {
        answer = answer.header("X-Creatura-Refusal", word);
    }
    if status == 401 {
        answer = answer.header(header::WWW_AUTHENTICATE, "Creatura");
    }
    answer.body(Full::new(body)).expect("the status and the headers are this program's own")
}
