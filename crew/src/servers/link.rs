//! One life of one MCP server: its process, if it has one, and the connection to it.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use creatura_actors::{Error, Result, block_on};
use creatura_agent::Halt;
use creatura_agent::contract::{Launched, spawn};
use creatura_agent::models::Function;
use creatura_web::client as web;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::Address;
use crate::locking::lock;
use crate::text::{clip, last_words};

const START_TIME_MAX: Duration = Duration::from_secs(60);
const LIST_TIME_MAX: Duration = Duration::from_secs(20);
const CALL_TIME_MAX: Duration = Duration::from_secs(120);
/// For a server to end by itself, once it has been told to.
const PARTING_TIME_MAX: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(20);
const MESSAGE_BYTES_MAX: usize = 64 << 20;
/// A variable with one of these in its name may be the key of a mind that is yet to be added.
const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];
const TOOLS_MAX: usize = 256;

/// Dropping it ends the server, with all that it started.
pub(crate) struct Link {
    peer: Peer<RoleClient>,
    runtime: Handle,
    closing: Halt,
    /// Cloned for each call that is under way.
    calls: Arc<()>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What a server makes of a call.
pub(crate) enum Outcome {
    Done(String),
    Failed(String),
    /// It has not answered, and may have acted.
    Unknown(String),
}

/// A server's process, and the reader of its standard error.
struct Process(Child, Option<JoinHandle<String>>);

impl Link {
    /// A server of the newest revision has no handshake, and some older ones end at any other
    /// first message. So each way has a life of its own.
    pub(crate) fn open(address: &Address, secrets: &[String], halt: &Halt) -> Result<Self> {
        let newest =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let start = Instant::now();
        Self::open_as(address, secrets, ClientLifecycleMode::Initialize, halt).or_else(|why| {
            match start.elapsed() < START_TIME_MAX && !halt.is_pulled() {
                true => Self::open_as(address, secrets, newest, halt).map_err(|_| why),
                false => Err(why),
            }
        })
    }

    fn open_as(
        address: &Address,
        secrets: &[String],
        mode: ClientLifecycleMode,
        halt: &Halt,
    ) -> Result<Self> {
        let (process, stream) = match address.url {
            Some(_) => (None, None),
            None => Some(Process::start(address, secrets)?).unzip(),
        };
        let ((opened, is_open), closing) = (mpsc::channel(), Halt::default());
        let (address, is_closing, halt) = (address.clone(), closing.clone(), halt.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let served = block_on(async {
                let given_up = timeout(START_TIME_MAX, async {
                    while !halt.is_pulled() {
                        sleep(POLL).await;
                    }
                });
                let mut service = tokio::select! {
                    connected = connect(&address, stream, mode) => connected?,
                    _ = given_up => bail!("it gave no answer in a minute, or was stopped"),
                };
                _ = opened.send(Ok((service.peer().clone(), Handle::current())));
                while !is_closing.is_pulled() && !service.is_transport_closed() {
                    sleep(POLL).await;
                }
                _ = service.close_with_timeout(PARTING_TIME_MAX).await;
                Ok(())
            });
            let words = process.map(Process::end).filter(|words| !words.is_empty());
            let words = words.map(|words| format!("; it says: {words}")).unwrap_or_default();
            match served.and_then(|served| served) {
                Err(why) => _ = opened.send(Err(err!("{why}{words}"))),
                Ok(()) if is_closing.is_pulled() => {}
                Ok(()) => tracing::warn!("a server has ended{words}"),
            }
        });
        let thread = Mutex::new(Some(thread.map_err(Error::other)?));
        let (peer, runtime) = is_open.recv().map_err(Error::other)??;
        Ok(Self { peer, runtime, closing, calls: Arc::default(), thread })
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.closing.is_pulled() && !self.peer.is_transport_closed()
    }

    pub(crate) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.calls) > 1
    }

    /// Returns once its process is gone.
    pub(crate) fn close(&self) {
        self.closing.pull();
        _ = lock(&self.thread).take().map(JoinHandle::join);
    }

    pub(crate) fn tools(&self) -> Result<Vec<Function>> {
        let peer = self.peer.clone();
        let list = async move { peer.list_all_tools().await };
        let tools = self.within(LIST_TIME_MAX, &Halt::default(), list)?.map_err(Error::other)?;
        let function = |tool: rmcp::model::Tool| Function {
            name: tool.name.to_string(),
            about: clip(tool.description.as_deref().unwrap_or_default(), 2000),
            schema: tool.schema_as_json_value(),
        };
        Ok(tools.into_iter().take(TOOLS_MAX).map(function).collect())
    }

    /// It is never made twice. One that is halted or too slow is cancelled.
    pub(crate) fn call(&self, tool: &str, arguments: Map<String, Value>, halt: &Halt) -> Outcome {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let (peer, _counted) = (self.peer.clone(), self.calls.clone());
        match self.within(CALL_TIME_MAX, halt, async move { peer.call_tool(request).await }) {
            Ok(Ok(result)) if result.is_error == Some(true) => {
                Outcome::Failed(words(&json!(result)))
            }
            Ok(Ok(result)) => Outcome::Done(words(&json!(result))),
            Ok(Err(ServiceError::McpError(why))) => Outcome::Failed(why.message.into_owned()),
            Ok(Err(why)) => {
                // A server over HTTP may have forgotten this connection.
                matches!(why, ServiceError::TransportSend(_)).then(|| self.closing.pull());
                Outcome::Unknown("its server gave no result, and may be down".into())
            }
            Err(why) => Outcome::Unknown(why.to_string()),
        }
    }

    fn within<T: Send + 'static>(
        &self,
        limit: Duration,
        halt: &Halt,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let ((answer, answered), start) = (mpsc::channel(), Instant::now());
        let task = self.runtime.spawn(async move { _ = answer.send(work.await) });
        let why = loop {
            match answered.recv_timeout(POLL) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Disconnected) => break err!("its server has ended"),
                Err(_) if halt.is_pulled() => break err!("it was stopped"),
                Err(_) if start.elapsed() < limit => {}
                Err(_) => break err!("it gave no answer in {} s", limit.as_secs()),
            }
        };
        task.abort();
        Err(why)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

async fn connect(
    address: &Address,
    stream: Option<UnixStream>,
    mode: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, ()>> {
    if let Some(stream) = stream {
        let (read, write) =
            tokio::net::UnixStream::from_std(stream).map_err(Error::other)?.into_split();
        let lines = AsyncRwTransport::new(read, write).with_max_line_length(MESSAGE_BYTES_MAX);
        let unanswered = |_| err!("it does not answer as an MCP server; try its command by hand");
        return ().serve_with_lifecycle(lines, mode).await.map_err(unanswered);
    }
    let url = address.url.as_deref().and_then(web::parse).filter(|url| url.password().is_none());
    let url = url.ok_or_else(|| {
        err!("give a URL such as http://127.0.0.1:8000/mcp, with no password in it")
    })?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    if let Some(name) = &address.key_env {
        config = config.auth_header(crate::text::key_in(name)?);
    }
    let client = web::builder(&url).build().map_err(Error::other)?;
    let served =
        ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, config), mode);
    served.await.map_err(|why| match why.is_authorization_required() {
        true => {
            err!("it refuses this client; name the variable that holds its token with --key-env")
        }
        false => err!("it does not answer as an MCP server over HTTP; check its URL, to the last `/`, and its token"),
    })
}

impl Process {
    fn start(
        Address { command, folder, env, .. }: &Address,
        secrets: &[String],
    ) -> Result<(Self, UnixStream)> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| err!("it needs a command, or a URL"))?;
        let path = match folder {
            Some(folder) if program.contains('/') => folder.join(program),
            _ => program.into(),
        };
        let place = folder.as_ref().map(|it| format!(" in {}", it.display())).unwrap_or_default();
        let start = || {
            let ((ours, theirs), mut server) = (UnixStream::pair()?, Command::new(&path));
            folder.iter().for_each(|folder| _ = server.current_dir(folder));
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            let is_secret = |name: &String| {
                secrets.contains(name)
                    || SECRET_WORDS.iter().any(|it| name.to_uppercase().contains(it))
            };
            names
                .filter(|name| is_secret(name) && !env.contains(name))
                .for_each(|it| _ = server.env_remove(it));
            server.args(arguments).stdin(OwnedFd::from(theirs.try_clone()?));
            server.stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
            ours.set_nonblocking(true)?;
            let mut child = spawn(server.process_group(0))?;
            let reader = child.stderr.take().map(|from| std::thread::spawn(|| last_words(from)));
            Ok((Self(child, reader), ours))
        };
        start().map_err(|why: std::io::Error| err!("can't run {program}{place}: {why}"))
    }

    /// Its input has ended. Gives its last words.
    fn end(mut self) -> String {
        let wait_until = |is_done: &mut dyn FnMut() -> bool| {
            let start = Instant::now();
            while !is_done() && start.elapsed() < PARTING_TIME_MAX {
                std::thread::sleep(POLL);
            }
        };
        wait_until(&mut || self.0.poll().is_some());
        self.0.stop();
        wait_until(&mut || self.1.as_ref().is_none_or(JoinHandle::is_finished));
        self.1.filter(JoinHandle::is_finished).and_then(|it| it.join().ok()).unwrap_or_default()
    }
}

/// All of a result that a model can read. What is not text is named.
fn words(result: &Value) -> String {
    let parts = result["content"].as_array().into_iter().flatten();
    let said = |part: &Value| {
        let inner = part.get("resource").unwrap_or(part);
        let about = [&part["type"], &inner["uri"], &inner["mimeType"]].map(Value::as_str);
        let about = Vec::from_iter(about.into_iter().flatten()).join(" ");
        match inner["text"].as_str() {
            Some(text) if part["type"] == "text" => text.to_owned(),
            Some(text) => format!("[{about}]\n{text}"),
            None => format!("[{about}]"),
        }
    };
    let mut all = Vec::from_iter(parts.map(said));
    let is_said = |it: &&Value| {
        all.iter().any(|text| serde_json::from_str(text).is_ok_and(|text: Value| text == **it))
    };
    let structured = result.get("structuredContent").filter(|it| !it.is_null() && !is_said(it));
    all.extend(structured.map(Value::to_string));
    all.join("\n")
}
