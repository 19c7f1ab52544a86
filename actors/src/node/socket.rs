//! Serving the local API on a Unix socket, to the node's own user alone.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Handle;
use super::child::{Serving, Stopped};
use crate::api::{API_VERSION, Greeting, LINE_BYTES_MAX, Request};
use crate::{Error, Result, files};

/// Commands served at once. Others wait their turn.
const CLIENTS_MAX: usize = 128;
/// How long a client may take to send its request, or to take its answer.
const CLIENT_TIME_MAX: Duration = Duration::from_secs(60);
/// How long a node that stops goes on with the requests that it has begun.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(1);

pub(super) fn start(path: PathBuf, node: Handle, mut stopped: Stopped) -> Result<Serving> {
    // This process has the home's lock, so a socket that is there is a dead node's.
    let listener = files::bind_private(&path)?;
    let listener = listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener));
    let (listener, mut clients) = (listener.map_err(Error::at(&path))?, JoinSet::new());
    Ok(Box::pin(async move {
        let why = loop {
            tokio::select! {
                biased;
                _ = &mut stopped => break "it was stopped".to_owned(),
                Some(_) = clients.join_next() => {}
                accepted = listener.accept(), if clients.len() < CLIENTS_MAX => match accepted {
                    Ok((stream, _)) => _ = clients.spawn(serve(stream, node.clone())),
                    Err(error) => break format!("the local socket failed: {error}"),
                },
            }
        };
        drop((fs::remove_file(&path), listener));
        _ = timeout(DRAIN_TIME_MAX, clients.join_all()).await;
        Error::other(why)
    }))
}

async fn serve(mut stream: UnixStream, node: Handle) -> io::Result<()> {
    // The socket's mode is set just after it is made, so the caller is checked too.
    if ![rustix::process::geteuid().as_raw(), 0].contains(&stream.peer_cred()?.uid()) {
        return Ok(());
    }
    send(&mut stream, &Greeting { api: API_VERSION, pid: std::process::id() }).await?;
    let mut line = Vec::new();
    let mut reader = BufReader::with_capacity(64 << 10, (&mut stream).take(LINE_BYTES_MAX));
    timeout(CLIENT_TIME_MAX, reader.read_until(b'\n', &mut line)).await??;
    let response = match serde_json::from_slice(&line) {
        // A claim is given up with its command. A change of witnesses or a revocation goes on.
        Ok(request @ Request::Claim(_)) => tokio::select! {
            response = node.request(request) => response,
            _ = stream.read_u8() => return Ok(()),
        },
        Ok(request) => node.request(request).await,
        Err(error) => Err(Error::other(format!(
            "the running node does not understand this request ({error}); if Creatura was \
             upgraded, restart it with `creatura down` and `creatura up`"
        ))),
    };
    send(&mut stream, &response).await
}

async fn send(stream: &mut UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    crate::lines::send(&mut line, value)?;
    timeout(CLIENT_TIME_MAX, stream.write_all(&line)).await?
}
