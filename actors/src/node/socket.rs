//! The actor that serves the local API on a Unix socket, to the node's own user alone.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use super::Handle;
use crate::Error;
use crate::api::{API_VERSION, Greeting, LINE_BYTES_MAX, Request};

/// Commands served at once. Others wait their turn.
const CLIENTS_MAX: usize = 128;
/// How long a client may take to send its request, or to take its answer.
const CLIENT_TIME_MAX: Duration = Duration::from_secs(60);
/// How long a node that stops goes on with the requests that it has begun.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(1);

pub(super) struct Socket;

pub(super) struct State {
    path: PathBuf,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<()>,
}

impl Actor for Socket {
    /// Why the listener failed.
    type Msg = Error;
    type State = State;
    type Arguments = (PathBuf, Handle);

    async fn pre_start(
        &self,
        me: ActorRef<Error>,
        (path, node): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        // This process has the home's lock, so a socket that is there is a dead node's.
        _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path).map_err(Error::at(&path))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600)).map_err(Error::at(&path))?;
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            if let Err(error) = accept(listener, node, stopped).await {
                _ = me.cast(Error::other(format!("the local socket failed: {error}")));
            }
        });
        Ok(State { path, stop: Some(stop), task })
    }

    async fn handle(
        &self,
        _: ActorRef<Error>,
        failure: Error,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        Err(failure.into())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Error>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        _ = fs::remove_file(&state.path);
        state.stop = None;
        Ok((&mut state.task).await?)
    }
}

async fn accept(
    listener: UnixListener,
    node: Handle,
    mut stopped: oneshot::Receiver<()>,
) -> io::Result<()> {
    let mut clients = JoinSet::new();
    let outcome = loop {
        tokio::select! {
            biased;
            _ = &mut stopped => break Ok(()),
            Some(_) = clients.join_next() => {}
            accepted = listener.accept(), if clients.len() < CLIENTS_MAX => match accepted {
                Ok((stream, _)) => _ = clients.spawn(serve(stream, node.clone())),
                Err(error) => break Err(error),
            },
        }
    };
    drop(listener);
    _ = timeout(DRAIN_TIME_MAX, clients.join_all()).await;
    outcome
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
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    timeout(CLIENT_TIME_MAX, stream.write_all(&line)).await?
}
