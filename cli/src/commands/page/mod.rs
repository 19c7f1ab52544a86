//! The node's page: a read-only view of the fleet, on loopback.

mod view;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use creatura_actors::{Error, Handle, Page};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::JoinSet;

const USUAL_PORT: u16 = 7559;
/// Others wait to be accepted.
const CONNECTIONS_MAX: usize = 64;
const HEAD_BYTES_MAX: usize = 32 << 10;
/// Each connection has one request, so that none keeps its place.
const CONNECTION_TIME_MAX: Duration = Duration::from_secs(20);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) struct FleetPage {
    listener: TcpListener,
    address: SocketAddr,
}

impl FleetPage {
    /// With no `address`, on the usual port, or on a free one if that is taken.
    pub(super) fn bind(address: Option<SocketAddr>) -> Result<Arc<dyn Page>> {
        let listener = match address {
            Some(it) => TcpListener::bind(it).with_context(|| {
                format!("can't serve the page on {it}; give another --page, or --page off")
            }),
            None => TcpListener::bind(
                &[USUAL_PORT, 0].map(|it| (Ipv4Addr::LOCALHOST, it).into())[..] as &[SocketAddr],
            )
            .context("can't serve the page on loopback; give --page off"),
        }?;
        listener.set_nonblocking(true)?;
        Ok(Arc::new(Self { address: listener.local_addr()?, listener }))
    }
}

impl Page for FleetPage {
    fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    fn serve(&self, node: Handle) -> Pin<Box<dyn Future<Output = Error> + Send>> {
        let listener = self.listener.try_clone().and_then(tokio::net::TcpListener::from_std);
        Box::pin(async move {
            match listener {
                Ok(listener) => match accept(listener, node).await {},
                Err(why) => Error::other(format!("can't serve the page: {why}")),
            }
        })
    }
}

async fn accept(listener: tokio::net::TcpListener, node: Handle) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= CONNECTIONS_MAX {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let node = node.clone();
        connections.spawn(tokio::time::timeout(CONNECTION_TIME_MAX, async move {
            let route = service_fn(|it| async { Ok::<_, Infallible>(route(&node, it).await) });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).keep_alive(false).max_buf_size(HEAD_BYTES_MAX);
            _ = http.serve_connection(TokioIo::new(stream), route).await;
        }));
    }
}

async fn route(node: &Handle, request: Request<Incoming>) -> Response<Full<Bytes>> {
    if !names_loopback(&request) {
        return respond(403, "text/plain", "open this page as 127.0.0.1 or localhost\n");
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        return respond(405, "text/plain", "this page only shows the ledger\n");
    }
    let query = request.uri().query().unwrap_or_default().as_bytes();
    let field =
        |name| form_urlencoded::parse(query).find(|it| it.0 == name).map(|it| it.1.into_owned());
    let json = match request.uri().path() {
        "/" => return respond(200, "text/html", include_str!("page.html")),
        "/page.css" => return respond(200, "text/css", include_str!("page.css")),
        "/page.js" => return respond(200, "text/javascript", include_str!("page.js")),
        "/fleet.json" => view::fleet(node, field("all").is_some()).await,
        "/path.json" => match field("key").and_then(|it| it.parse().ok()) {
            Some(key) => {
                view::path(node, key, field("repo").and_then(|it| it.try_into().ok())).await
            }
            None => return respond(400, "text/plain", "give ?key=KEY\n"),
        },
        _ => return respond(404, "text/plain", "there is no such page\n"),
    };
    match json {
        Ok(json) => respond(200, "application/json", json.to_string()),
        Err(why) => respond(503, "text/plain", format!("{why}\n")),
    }
}

/// A site whose name is made to resolve to loopback still sends that name. Any port will do, since
/// a tunnel may change it.
fn names_loopback(request: &Request<Incoming>) -> bool {
    let host =
        request.headers().get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    host.is_some_and(|it| {
        let ip = it.host().trim_matches(['[', ']']).parse::<IpAddr>();
        it.host().eq_ignore_ascii_case("localhost") || ip.is_ok_and(|it| it.is_loopback())
    })
}

fn respond(status: u16, kind: &str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::CONTENT_SECURITY_POLICY, POLICY)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header("Cross-Origin-Resource-Policy", "same-origin")
        .body(Full::new(body.into()))
        .expect("the status and the headers are this program's own")
}
