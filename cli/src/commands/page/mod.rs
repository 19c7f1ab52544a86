//! The node's page: a read-only view of the fleet, on loopback.

mod backlog;
mod login;
mod view;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::header;
use axum::http::uri::Authority;
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use creatura_actors::node::{Handle, Page};
use creatura_actors::{Client, Error, Home};
use creatura_board::Work;
use creatura_board::tasks::{TaskQuery, Within};
use creatura_front::words::shell_word;
use creatura_ledger::Digest;
use creatura_web::client::is_loopback;
use creatura_web::server::{self, Limits};
use serde_json::Value;

pub(crate) use self::login::{link, open};

type Fields = Query<BTreeMap<String, String>>;

const USUAL_PORT: u16 = 7559;
const LIMITS: Limits = Limits { connections_max: 64, keep_alive: None };
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) struct FleetPage {
    listener: TcpListener,
    address: SocketAddr,
    /// How its hints begin, in any terminal.
    command: String,
    secret: Digest,
}

impl FleetPage {
    /// With no `address`, on the usual port, or on a free one if that is taken.
    pub(super) fn bind(home: &Home, address: Option<SocketAddr>) -> Result<Arc<dyn Page>> {
        let usual = [USUAL_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listener = match address {
            Some(address) => TcpListener::bind(address).with_context(|| {
                format!("can't serve the page on {address}; give another --page, or --page off")
            }),
            None => TcpListener::bind(&usual[..])
                .context("can't serve the page on loopback; give --page off"),
        }?;
        listener.set_nonblocking(true)?;
        let command =
            match std::env::home_dir().is_some_and(|it| it.join(".creatura") == home.path()) {
                true => "creatura".to_owned(),
                false => format!("creatura --home {}", shell_word(&home.path().to_string_lossy())),
            };
        Ok(Arc::new(Self {
            address: listener.local_addr()?,
            listener,
            command,
            secret: login::make_secret(home),
        }))
    }
}

impl Page for FleetPage {
    fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    fn serve(&self, node: Handle) -> Pin<Box<dyn Future<Output = Error> + Send>> {
        let listener = self.listener.try_clone().and_then(tokio::net::TcpListener::from_std);
        let router = router(Client::new(node), self.command.clone(), self.secret);
        Box::pin(async move {
            match listener {
                Ok(listener) => match server::serve(listener, router, LIMITS).await {},
                Err(why) => Error::other(format!("can't serve the page: {why}")),
            }
        })
    }
}

fn router(client: Client, command: String, secret: Digest) -> Router {
    let file = |kind, text: &'static str| get(async move || respond(200, kind, text));
    let fleet = async move |client: State<Client>, fields: Fields| {
        json(view::fleet(&client, &command, fields.contains_key("all")).await)
    };
    let data = Router::new()
        .route("/tasks.json", get(tasks))
        .route("/task.json", get(task))
        .route("/fleet.json", get(fleet))
        .route("/path.json", get(path))
        .route_layer(middleware::map_request(move |request| {
            std::future::ready(check_secret(request, secret))
        }));
    Router::new()
        .route("/", file("text/html", include_str!("page.html")))
        .route("/page.css", file("text/css", include_str!("page.css")))
        .route("/page.js", file("text/javascript", include_str!("page.js")))
        .route("/elements.js", file("text/javascript", include_str!("elements.js")))
        .route("/graph.js", file("text/javascript", include_str!("graph.js")))
        .route("/tasks.js", file("text/javascript", include_str!("tasks.js")))
        .merge(data)
        .method_not_allowed_fallback(async || {
            respond(405, "text/plain", "this page only shows the ledger\n")
        })
        .fallback(async || respond(404, "text/plain", "there is no such page\n"))
        .layer(middleware::map_request(check_host))
        .with_state(client)
}

async fn path(client: State<Client>, fields: Fields) -> Response {
    match work(fields) {
        Some(Work { key, repo }) => json(view::path(&client, key, repo).await),
        None => respond(400, "text/plain", "give ?key=KEY\n"),
    }
}

async fn task(client: State<Client>, fields: Fields) -> Response {
    match work(fields) {
        Some(work) => json(backlog::task(&client, work).await),
        None => respond(400, "text/plain", "give ?key=KEY\n"),
    }
}

async fn tasks(client: State<Client>, Query(mut fields): Fields) -> Response {
    let repo = fields.remove("repo").and_then(|repo| repo.try_into().ok());
    let within = repo.map_or(Within::Everywhere, |repo| Within::Here(Some(repo)));
    let query = TaskQuery { within, text: fields.remove("text"), ..TaskQuery::default() };
    json(backlog::tasks(&client, query, fields.contains_key("all")).await)
}

fn work(Query(mut fields): Fields) -> Option<Work> {
    let repo = fields.remove("repo").and_then(|repo| repo.try_into().ok());
    Some(Work { key: fields.get("key")?.parse().ok()?, repo })
}

/// A site whose name is made to resolve to loopback still sends that name. Any port will do, since
/// a tunnel may change it.
async fn check_host(request: Request) -> Result<Request, Response> {
    let host = request.headers().get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    match host.is_some_and(|host| is_loopback(host.host())) {
        true => Ok(request),
        false => Err(respond(403, "text/plain", "open this page as 127.0.0.1 or localhost\n")),
    }
}

/// Hashes are compared, so the time taken tells nothing of the secret.
#[allow(clippy::result_large_err)]
fn check_secret(request: Request, secret: Digest) -> Result<Request, Response> {
    let hash = |bytes: &[u8]| Digest::of("creatura page", &[bytes]);
    let given = request.headers().get(header::AUTHORIZATION).map(|it| hash(it.as_bytes()));
    match given == Some(hash(format!("Bearer {secret}").as_bytes())) {
        true => Ok(request),
        false => Err(respond(401, "text/plain", "log in with `creatura page`\n")),
    }
}

fn json(answer: Result<Value, Error>) -> Response {
    match answer {
        Ok(json) => respond(200, "application/json", json.to_string()),
        Err(why) => respond(503, "text/plain", format!("{why}\n")),
    }
}

fn respond(status: u16, kind: &str, body: impl Into<Body>) -> Response {
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::CONTENT_SECURITY_POLICY, POLICY)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header("Cross-Origin-Resource-Policy", "same-origin")
        .body(body.into())
        .expect("the status and the headers are this program's own")
}
