//! The HTTP server. It bounds what strangers can make the hub hold, and leaves the judging of
//! requests to the protocol.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::Response;
use axum::routing::{get, post};
use creatura_ledger::{Blob, OwnerId, VesselId};
use creatura_mesh::FRAME_BYTES_MAX;
use creatura_mesh::http::{
    HEADERS, HttpAnswer, HttpRequest, JOIN_PATH, KEY_PATH, STRANGER_BODY_BYTES_MAX, SYNC_PATH,
    VERSION_HEADER,
};
use creatura_web::server::{self, Limits, READ_TIME_MAX};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

const LIMITS: Limits =
    Limits { connections_max: 256, keep_alive: Some(Duration::from_secs(5 * 60)) };
/// Large bodies that are read at once. Others wait.
const UPLOADS_MAX: usize = 32;

/// What the server asks of the hub's loop.
pub(crate) enum Call {
    Sync(HttpRequest, oneshot::Sender<HttpAnswer>),
    Knock(Vec<u8>, oneshot::Sender<Blob>),
    HasRoom(oneshot::Sender<bool>),
    Metrics(oneshot::Sender<String>),
}

type Caller = mpsc::Sender<Call>;
type Shared = State<Arc<Server>>;

struct Server {
    owner: OwnerId,
    hub: Caller,
    uploads: Semaphore,
}

pub(crate) async fn serve(listener: TcpListener, key: VesselId, owner: OwnerId, hub: Caller) {
    let server = Arc::new(Server { owner, hub, uploads: Semaphore::new(UPLOADS_MAX) });
    let or_stopping =
        |answer: Option<Response>| answer.unwrap_or_else(|| text(503, "the hub is stopping"));
    let page = |text: String| respond(200, "text/plain; version=0.0.4", None, text.into());
    let ok = |has_room| if has_room { text(200, "ok") } else { text(503, "the disk is full") };
    let sync = async move |hub: Shared, request| or_stopping(hub.sync(request).await);
    let join = async move |hub: Shared, request| or_stopping(hub.knock(request).await);
    let health = async move |hub: Shared| or_stopping(hub.ask(Call::HasRoom).await.map(ok));
    let metrics = async move |hub: Shared| or_stopping(hub.ask(Call::Metrics).await.map(page));
    let router = Router::new()
        .route(SYNC_PATH, post(sync))
        .route(JOIN_PATH, post(join))
        .route(KEY_PATH, get(async move || text(200, &key.to_string())))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .method_not_allowed_fallback(async || text(405, "wrong method"))
        .fallback(async || text(404, "this is a Creatura hub, and it has no such page"));
    match server::serve(listener, router.with_state(server), LIMITS).await {}
}

impl Server {
    async fn sync(&self, request: Request) -> Option<Response> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name)?.to_str().ok().map(str::to_owned);
        let headers = HEADERS.map(|name| header(name).unwrap_or_default());
        let version = header(VERSION_HEADER.0).and_then(|it| it.trim().parse().ok());
        if headers.iter().all(|header| !header.is_empty()) && version < Some(VERSION_HEADER.1) {
            return Some(refusal(426, "upgrade"));
        }
        let mut signed = HttpRequest { headers, body: Blob::default() };
        let small = body.size_hint().upper().is_some_and(|it| it <= STRANGER_BODY_BYTES_MAX as u64);
        let large = !small && signed.is_endorsed(self.owner, SystemTime::now().into());
        let _place = if large { self.uploads.acquire().await.ok() } else { None };
        let bytes_max = if large { FRAME_BYTES_MAX } else { STRANGER_BODY_BYTES_MAX };
        signed.body = match timeout(READ_TIME_MAX, Limited::new(body, bytes_max).collect()).await {
            Ok(Ok(body)) => Vec::from(body.to_bytes()).into(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let (status, word) = if large { (413, "oversized") } else { (403, "unendorsed") };
                return Some(refusal(status, word));
            }
            Ok(Err(_)) => return Some(refusal(400, "cut-short")),
            Err(_) => return Some(refusal(408, "too-slow")),
        };
        let answer = self.ask(|answer| Call::Sync(signed, answer)).await?;
        let body = answer.body.to_vec().into();
        Some(respond(answer.status, "application/octet-stream", answer.refusal, body))
    }

    async fn knock(&self, request: Request) -> Option<Response> {
        let body = Limited::new(request.into_body(), STRANGER_BODY_BYTES_MAX).collect();
        let Ok(Ok(body)) = timeout(READ_TIME_MAX, body).await else {
            return Some(refusal(400, "cut-short"));
        };
        let answer = self.ask(|answer| Call::Knock(body.to_bytes().into(), answer)).await?;
        Some(respond(200, "application/octet-stream", None, answer.to_vec().into()))
    }

    async fn ask<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.hub.send(call(answer)).await.ok()?;
        answered.await.ok()
    }
}

fn text(status: u16, line: &str) -> Response {
    respond(status, "text/plain", None, format!("{line}\n").into())
}

fn refusal(status: u16, word: &str) -> Response {
    respond(status, "text/plain", Some(word), format!("{word}\n").into())
}

fn respond(status: u16, kind: &str, refusal: Option<&str>, body: Body) -> Response {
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
    answer.body(body).expect("the status and the headers are this program's own")
}
