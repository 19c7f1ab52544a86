//! Serving a router, with bounds on what strangers can make it hold. `axum::serve` has none.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const HEAD_BYTES_MAX: usize = 32 << 10;
/// For a request's head, also on an idle connection. A route allows as long again for its body.
pub const READ_TIME_MAX: Duration = Duration::from_secs(20);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// How much a server takes on.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Others wait to be accepted.
    pub connections_max: usize,
    /// After this long a connection takes no more requests, and is cut if its last answer is not
    /// collected. With `None` each has one request, so that none keeps its place.
    pub keep_alive: Option<Duration>,
}

/// Serves until it is dropped.
pub async fn serve(listener: TcpListener, router: Router, limits: Limits) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= limits.connections_max {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(READ_TIME_MAX)
            .max_buf_size(HEAD_BYTES_MAX);
        let connection = http
            .keep_alive(limits.keep_alive.is_some())
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        connections.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if timeout(limits.keep_alive.unwrap_or(READ_TIME_MAX), &mut connection).await.is_err()
                && limits.keep_alive.is_some()
            {
                connection.as_mut().graceful_shutdown();
                _ = timeout(2 * READ_TIME_MAX, connection).await;
            }
        });
    }
}

/// Raises this process's limit of open files, which on macOS starts at 256, to what a server needs.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const FILES_WANTED: u64 = 4096;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|now| now.max(FILES_WANTED.min(maximum.unwrap_or(u64::MAX))));
    _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
