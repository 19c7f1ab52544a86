//! One question to a model: the requests that it takes, and their account.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use creatura_web::client::{self as web, Client, Response};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

use super::miss::{Miss, NOT_ITS_PROTOCOL, Remedy, unreached};
use super::talk::{self, Reply, Request};
use super::{Answer, Call, Endpoint, Form, Function, Protocol, Round, Turn};
use crate::locking::lock;
use crate::secrecy::redact;
use crate::usage::Usage;

/// Before another try: at first, and at most. It doubles, unless the endpoint names a time.
const WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(8)];
const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
const HALT_POLL: Duration = Duration::from_millis(50);
const BODY_BYTES_MAX: usize = 64 << 20;
/// An endpoint that ignores the cap on tokens is cut off once it has written this much for each.
const TOKEN_BYTES_MAX: usize = 6;
const ERROR_CHARS_MAX: usize = 300;

/// A model could not be asked, or gave no whole answer.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(pub(super) String);

/// Clones share one account. It blocks, so use it outside an async runtime.
#[derive(Clone)]
pub struct Model {
    pub(crate) endpoint: Endpoint,
    pub(crate) usage: Arc<Mutex<Usage>>,
    client: Client,
    runtime: Arc<Background>,
    /// Since when it has said nothing but that it is overloaded.
    overloaded: Arc<Mutex<Option<Instant>>>,
}

/// A runtime that may be dropped anywhere, even within another.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The request that is under way, or the last.
struct Attempt {
    protocol: Protocol,
    cap: u32,
    reply: Reply,
    /// How much of its text has been passed on.
    heard: usize,
    is_accepted: bool,
    is_declined: bool,
}

impl Attempt {
    fn new(protocol: Protocol, cap: u32) -> Self {
        let (reply, heard, is_accepted, is_declined) = Default::default();
        Self { protocol, cap, reply, heard, is_accepted, is_declined }
    }
}

impl Model {
    /// Nothing is sent yet.
    pub fn new(endpoint: Endpoint) -> Result<Self, ModelError> {
        let fails = |why: &dyn std::fmt::Display| {
            ModelError(format!("can't set up the model's client: {why}"))
        };
        let client = web::builder(&endpoint.route("")?).connect_timeout(CONNECT_TIME_MAX);
        let client = client.pool_max_idle_per_host(0).build().map_err(|it| fails(&it))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Arc::new(Background(Some(runtime.map_err(|error| fails(&error))?)));
        let usage = Mutex::new(Usage { output_cap: endpoint.tokens_max, ..Usage::default() });
        Ok(Self { endpoint, client, runtime, usage: usage.into(), overloaded: Arc::default() })
    }

    /// Gives `hear` the words as they come. It tries again only while there have been none.
    pub fn talk(
        &self,
        turns: &[Turn],
        functions: &[Function],
        hear: &mut dyn FnMut(&str),
    ) -> Answer {
        self.ask(turns, functions, Form::Stream, hear)
    }

    pub(crate) fn ask(
        &self,
        turns: &[Turn],
        functions: &[Function],
        form: Form<'_>,
        hear: &mut dyn FnMut(&str),
    ) -> Answer {
        let (functions, names) = talk::portable(functions);
        let (protocol, cap) = (self.endpoint.protocol, self.endpoint.tokens_max);
        let mut last = Attempt::new(protocol, cap);
        let ended = self.unless_halted(self.insist(turns, &functions, form, &mut last, hear));
        let Attempt { protocol, cap, mut reply, heard, is_accepted, is_declined } = last;
        hear(&self.redact(&reply.text[heard..]));
        let mut calls = protocol.finish(&mut reply);
        calls.retain(|_| ended.is_ok() && !reply.is_capped);
        for Call { name, arguments, .. } in &mut calls {
            *name = names.get(name).cloned().unwrap_or_else(|| self.redact(name));
            *arguments =
                serde_json::from_str(&self.redact(&arguments.to_string())).unwrap_or_default();
        }
        let (text, source) = (self.redact(&reply.text), self.source(protocol));
        Answer {
            round: Round { text, calls, source, raw: reply.raw },
            tokens: reply.tokens[0].zip(reply.tokens[1]).map(Into::into),
            bytes: reply.bytes,
            is_accepted,
            is_declined,
            capped_at: reply.is_capped.then_some(cap),
            failure: ended.err().map(|why| ModelError(self.shown(&why))),
        }
    }

    async fn insist(
        &self,
        turns: &[Turn],
        functions: &[Function],
        form: Form<'_>,
        last: &mut Attempt,
        hear: &mut dyn FnMut(&str),
    ) -> Result<(), String> {
        let Endpoint { model, manner, tokens_max, .. } = &self.endpoint;
        let (mut needs, mut pause, mut has_retried) = (manner.needs(), WAITS[0], false);
        loop {
            let protocol = match self.endpoint.protocol {
                Protocol::OpenAi if needs.responses => Protocol::Responses,
                named => named,
            };
            let cap = needs.cap.unwrap_or(u32::MAX).min(*tokens_max);
            let turns = talk::retold(turns, &self.source(protocol), needs.alternation);
            let mut body = protocol.write(&Request { turns, functions, form, cap }, &needs);
            body["model"] = model.as_str().into();
            body["stream"] = matches!(form, Form::Stream).into();
            body.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|field, _| !needs.without.contains(&field.as_str()));
            });
            *last = Attempt::new(protocol, cap);
            let start = Instant::now();
            let sent = self.send(&body, last, hear).await;
            self.account(&last.reply, start, sent.as_ref().err());
            let Err(Miss(why, remedy)) = sent else {
                *lock(&self.overloaded) = None;
                manner.keep(needs);
                return Ok(());
            };
            last.is_declined = matches!(remedy, Remedy::Heed | Remedy::Declined);
            match remedy {
                _ if last.reply.bytes > 0 => return Err(why),
                Remedy::Heed if needs.heed(&why, &body, cap) => {}
                Remedy::Retry if !std::mem::replace(&mut has_retried, true) => sleep(pause).await,
                Remedy::Wait(named) => {
                    self.wait(named.unwrap_or_default().max(pause), why).await?;
                    pause = WAITS[1].min(2 * pause);
                }
                _ => return Err(why),
            }
        }
    }

    /// Its patience is for all questions together, until one is answered.
    async fn wait(&self, time: Duration, why: String) -> Result<(), String> {
        let so_far = lock(&self.overloaded).get_or_insert_with(Instant::now).elapsed();
        if so_far.saturating_add(time) > self.endpoint.patience {
            return Err(why);
        }
        let (name, span) = (&self.endpoint.model, humantime::format_duration(time));
        (self.endpoint.on_wait)(&format!("Waiting {span} for {name}: {}", self.shown(&why)));
        sleep(time).await;
        Ok(())
    }

    async fn send(
        &self,
        body: &Value,
        attempt: &mut Attempt,
        hear: &mut dyn FnMut(&str),
    ) -> Result<(), Miss> {
        let url = self.endpoint.route(attempt.protocol.route());
        let request = self.client.post(url.map_err(|why| Miss(why.0, Remedy::None))?);
        let headers = self.endpoint.headers().into_iter();
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let request = request.header("content-type", "application/json").body(body.to_string());
        let response = self.in_time(request.send()).await?.map_err(unreached)?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        let wait = header("retry-after").and_then(|it| it.parse().ok()).map(Duration::from_secs);
        let streams = header("content-type").is_some_and(|kind| kind.contains("event-stream"));
        let status = response.status();
        attempt.is_accepted = status.is_success() && streams;
        if status.is_success() && streams {
            self.read_events(response, attempt, hear).await?;
        } else {
            let pieces = bounded(response).try_fold(Vec::new(), async |mut all, piece| {
                all.extend_from_slice(piece.as_ref());
                Ok(all)
            });
            let bytes = self.in_time(pieces).await?.map_err(unreached)?;
            if !status.is_success() {
                let (code, said) = (status.as_u16(), String::from_utf8_lossy(&bytes));
                return Err(Miss::of(code, format!("the endpoint answered {code}: {said}"), wait));
            }
            attempt.protocol.read(&mut attempt.reply, &bytes)?;
        }
        let is_whole = attempt.reply.is_whole || attempt.reply.is_capped;
        is_whole.then_some(()).ok_or(Miss(NOT_ITS_PROTOCOL.into(), Remedy::Retry))
    }

    async fn read_events(
        &self,
        response: Response,
        Attempt { protocol, cap, reply, heard, .. }: &mut Attempt,
        hear: &mut dyn FnMut(&str),
    ) -> Result<(), Miss> {
        let mut events = pin!(SseStream::from_bytes_stream(bounded(response)));
        while let Some(Ok(event)) = self.in_time(events.next()).await? {
            let said = reply.text.len();
            match event.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => {
                    reply.is_whole = true;
                    break;
                }
                Some(data) => protocol.read(reply, data.as_bytes())?,
            }
            // The last word is held back, since it may be the start of a key that an endpoint echoes.
            if let Some(end) = reply.text[said..].rfind([' ', '\n']).map(|at| said + at + 1) {
                hear(&self.redact(&reply.text[std::mem::replace(heard, end)..end]));
            }
            if reply.bytes > TOKEN_BYTES_MAX * *cap as usize {
                reply.is_capped = true;
                break;
            }
        }
        Ok(())
    }

    async fn in_time<F: Future>(&self, work: F) -> Result<F::Output, Miss> {
        let span = humantime::format_duration(self.endpoint.timeout);
        let late = |_| Miss(format!("the model gave no answer in {span}"), Remedy::None);
        timeout(self.endpoint.timeout, work).await.map_err(late)
    }

    fn unless_halted(&self, work: impl Future<Output = Result<(), String>>) -> Result<(), String> {
        self.runtime.0.as_ref().expect("only dropping it takes it").block_on(async {
            let halted = async {
                while !self.endpoint.halt.is_pulled() {
                    sleep(HALT_POLL).await;
                }
            };
            let ended = tokio::select! {
                biased;
                () = halted => Err("it was stopped".to_owned()),
                ended = work => ended,
            };
            // A connection is closed by its own task, which runs only in here.
            sleep(Duration::from_millis(1)).await;
            ended
        })
    }

    fn account(&self, reply: &Reply, start: Instant, miss: Option<&Miss>) {
        let [prompt, completion] = reply.tokens.map(Option::unwrap_or_default);
        let (model, seconds) = (&self.endpoint.model, start.elapsed().as_secs_f64());
        let failure = miss.map(|Miss(why, _)| self.shown(why));
        tracing::info!(model, prompt, completion, seconds, ?failure, "asked the model");
        let mut usage = lock(&self.usage);
        usage.calls += 1;
        usage.failed += u64::from(failure.is_some());
        usage.prompt_tokens = usage.prompt_tokens.saturating_add(prompt);
        usage.completion_tokens = usage.completion_tokens.saturating_add(completion);
        usage.seconds += seconds;
    }

    fn source(&self, protocol: Protocol) -> String {
        format!("{} {} {}", self.endpoint.url, protocol.route(), self.endpoint.model)
    }

    /// An endpoint may echo the key, in an error or in an answer.
    fn redact(&self, text: &str) -> String {
        redact(text, self.endpoint.key.as_deref().unwrap_or_default())
    }

    /// An error's text on one line, with no key in it and cut to length.
    fn shown(&self, why: &str) -> String {
        let line = Vec::from_iter(why.split_whitespace()).join(" ");
        self.redact(&line).chars().take(ERROR_CHARS_MAX).collect()
    }
}

fn bounded(
    response: Response,
) -> impl futures::Stream<Item = Result<bytes::Bytes, web::Error>> + use<> {
    let mut total = 0;
    response.bytes_stream().take_while(move |piece| {
        total += piece.as_ref().map_or(0, |piece| piece.len());
        std::future::ready(total <= BODY_BYTES_MAX)
    })
}
