//! A language model in the seat, at an endpoint that its user names.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use creatura_web::client as web;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest, ChatResponse, JsonSpec, Tool, ToolChoice};
use genai::resolver::AuthData;
use genai::{Client, ModelIden, ServiceTarget, webc};
use tokio::runtime::Runtime;

use super::{Choice, Seat, SeatError, Usage, View, object_in, prompt};
use crate::Halt;
use crate::locking::lock;
use crate::secrecy::redact;

/// Tokens in one answer: as a rule, and when a tool on offer needs a payload.
const OUTPUT_CAPS: [u32; 2] = [300, 4096];
/// The wait before the one retry: unless the endpoint names one, and at most.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];
const NOT_ITS_PROTOCOL: &str = "the endpoint's answer is not JSON of its protocol; check the URL, the seat and the Content-Type";
const HALT_POLL: Duration = Duration::from_millis(50);
const ERROR_CHARS_MAX: usize = 300;

/// How a model is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// `POST chat/completions`, as OpenAI and most local servers have it.
    OpenAi,
    /// `POST messages`.
    Anthropic,
}

/// Where a model is. It has no `Debug`, which would show the key.
#[derive(Clone)]
pub struct Endpoint {
    /// See [`Protocol`].
    pub protocol: Protocol,
    /// Such as `http://127.0.0.1:8080/v1`.
    pub url: String,
    /// The model's name there.
    pub model: String,
    /// None is sent unless it is set.
    pub key: Option<String>,
    /// For one request; a minute unless set.
    pub timeout: Duration,
    /// Asks for JSON by a schema, for a model that can't call functions.
    pub answers_in_json: bool,
    /// Ends a request that is under way.
    pub halt: Halt,
}

impl Endpoint {
    /// One with no key.
    pub fn new(protocol: Protocol, url: &str, model: &str) -> Self {
        let (key, answers_in_json, halt) = Default::default();
        let (url, model, timeout) = (url.to_owned(), model.to_owned(), Duration::from_secs(60));
        Self { protocol, url, model, key, timeout, answers_in_json, halt }
    }
}

/// Clones share one account of [`Usage`]. It blocks, so use it outside an async runtime.
#[derive(Clone)]
pub struct Model {
    pub(super) endpoint: Endpoint,
    pub(super) client: Client,
    pub(super) target: ServiceTarget,
    runtime: Arc<Background>,
    usage: Arc<Mutex<Usage>>,
}

/// A runtime that may be dropped anywhere, even within another.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Why a request brought no answer, and how soon it is worth another.
struct Miss(String, Option<Duration>);

impl Model {
    /// Nothing is sent yet.
    pub fn new(endpoint: Endpoint) -> Result<Self, SeatError> {
        let fails = |why: &dyn std::fmt::Display| {
            SeatError(format!("can't set up the model's client: {why}"))
        };
        let url = web::parse(&format!("{}/", endpoint.url.trim_end_matches('/')));
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.ok_or_else(|| SeatError("the endpoint must be a URL such as http://127.0.0.1:8080/v1, with no password in it".into()))?;
        let kind = match endpoint.protocol {
            Protocol::OpenAi => AdapterKind::OpenAI,
            Protocol::Anthropic => AdapterKind::Anthropic,
        };
        let target = ServiceTarget {
            endpoint: genai::resolver::Endpoint::from_owned(url.to_string()),
            // Given no key, the library would look for one in the environment.
            auth: AuthData::from_single(endpoint.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(kind, endpoint.model.clone()),
        };
        let web = web::builder(&url).pool_max_idle_per_host(0).build().map_err(|it| fails(&it))?;
        let client = Client::builder().with_reqwest(web).build().map_err(|error| fails(&error))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Arc::new(Background(Some(runtime.map_err(|error| fails(&error))?)));
        let usage = Usage { output_cap: OUTPUT_CAPS[0], ..Usage::default() };
        Ok(Self { endpoint, client, target, runtime, usage: Mutex::new(usage).into() })
    }

    /// An endpoint may echo the key, in an error or in an answer.
    pub(super) fn redact(&self, text: &str) -> String {
        redact(text, self.endpoint.key.as_deref().unwrap_or_default())
    }

    /// An error's text, with no key in it and cut to length.
    pub(super) fn shown(&self, why: &str) -> String {
        self.redact(why).chars().take(ERROR_CHARS_MAX).collect()
    }

    fn ask(&self, request: &ChatRequest, options: &ChatOptions) -> Result<ChatResponse, SeatError> {
        let asking = async {
            match self.send(request, options).await {
                Err(Miss(_, Some(wait))) => tokio::time::sleep(wait).await,
                answer => return answer,
            }
            self.send(request, options).await
        };
        let answer =
            self.unless_halted(asking).unwrap_or(Err(Miss("the run was stopped".into(), None)));
        answer.map_err(|Miss(why, _)| SeatError(why))
    }

    pub(super) fn unless_halted<F: Future>(&self, work: F) -> Option<F::Output> {
        self.runtime.0.as_ref().expect("only dropping it takes it").block_on(async {
            let mut work = pin!(work);
            while !self.endpoint.halt.is_pulled() {
                if let Ok(output) = tokio::time::timeout(HALT_POLL, &mut work).await {
                    return Some(output);
                }
            }
            None
        })
    }

    async fn send(
        &self,
        request: &ChatRequest,
        options: &ChatOptions,
    ) -> Result<ChatResponse, Miss> {
        let (limit, start) = (self.endpoint.timeout, Instant::now());
        let call = self.client.exec_chat(self.target.clone(), request.clone(), Some(options));
        let late = || format!("the model gave no answer in {}", humantime::format_duration(limit));
        let answer = match tokio::time::timeout(limit, call).await {
            Ok(answer) => answer.map_err(|error| self.miss(&error)),
            Err(_) => Err(Miss(late(), None)),
        };
        let tokens = answer.as_ref().map(|it| [it.usage.prompt_tokens, it.usage.completion_tokens]);
        let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).unwrap_or(0);
        let [prompt, completion] = tokens.unwrap_or_default().map(count);
        let (model, seconds) = (&self.endpoint.model, start.elapsed().as_secs_f64());
        let failure = answer.as_ref().err().map(|miss| &miss.0);
        tracing::info!(model, prompt, completion, seconds, ?failure, "asked the model");
        let mut usage = lock(&self.usage);
        usage.calls += 1;
        usage.failed += u64::from(failure.is_some());
        usage.prompt_tokens += prompt;
        usage.completion_tokens += completion;
        usage.seconds += seconds;
        answer
    }

    fn miss(&self, error: &genai::Error) -> Miss {
        let web_error = match error {
            genai::Error::WebModelCall { webc_error, .. } => Some(webc_error),
            _ => None,
        };
        let (why, is_passing) = match web_error {
            Some(webc::Error::ResponseFailedStatus { status, body, .. }) => (
                format!("the endpoint answered {status}: {body}"),
                status.is_server_error() || [401, 408, 429].contains(&status.as_u16()),
            ),
            Some(webc::Error::Reqwest(error)) => {
                (format!("can't reach the endpoint: {}", root_cause(error)), true)
            }
            _ => (NOT_ITS_PROTOCOL.to_owned(), false),
        };
        let named =
            error.headers().and_then(|it| it.get("retry-after")?.to_str().ok()?.parse().ok());
        let wait = named.map_or(RETRY_WAITS[0], Duration::from_secs).min(RETRY_WAITS[1]);
        Miss(self.shown(&why), is_passing.then_some(wait))
    }
}

pub(super) fn root_cause(error: &dyn std::error::Error) -> &dyn std::error::Error {
    error.source().map_or(error, |source| root_cause(source))
}

impl Seat for Model {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let cap = OUTPUT_CAPS[usize::from(view.tools.iter().any(|tool| tool.payload.is_some()))];
        lock(&self.usage).output_cap = cap;
        let request =
            ChatRequest::from_user(prompt::situation(view)).with_system(prompt::INSTRUCTIONS);
        let (options, schema) = (ChatOptions::default().with_max_tokens(cap), prompt::schema(view));
        let response = if self.endpoint.answers_in_json {
            let format = JsonSpec::new(prompt::FUNCTION, schema);
            self.ask(&request, &options.with_response_format(format))?
        } else {
            let function = Tool::new(prompt::FUNCTION).with_description("Choose the next tool");
            let request = request.with_tools([function.with_schema(schema)]);
            self.ask(&request, &options.with_tool_choice(ToolChoice::Required))?
        };
        let said = match response.tool_calls().first() {
            Some(call) => call.fn_arguments.to_string(),
            None => response.texts().concat(),
        };
        let answer = object_in(&self.redact(&said)).unwrap_or_default();
        Ok(prompt::choice(view, &answer).unwrap_or_else(|why| {
            lock(&self.usage).invalid += 1;
            Choice::none(why)
        }))
    }

    fn usage(&self) -> Option<Usage> {
        Some(lock(&self.usage).clone())
    }

    fn answer(&mut self, question: &str) -> Option<String> {
        let options = ChatOptions::default().with_max_tokens(OUTPUT_CAPS[0]);
        let response = self.ask(&ChatRequest::from_user(question), &options).ok()?;
        Some(self.redact(&response.texts().concat()))
    }
}
