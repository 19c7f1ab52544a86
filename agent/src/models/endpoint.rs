//! Where a model is, and how long it is waited for.

use std::time::Duration;

use creatura_web::client::{self as web, Url};

use super::{Manner, ModelError};
use crate::Halt;

/// Tokens in one answer, thinking among them, unless the user says otherwise.
pub const TOKENS_MAX: u32 = 8192;

/// How a model is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// `POST chat/completions`, as most servers have it; or Responses, if the endpoint asks for that.
    OpenAi,
    /// `POST responses`.
    Responses,
    /// `POST messages`.
    Anthropic,
}

/// Where a model is. It has no `Debug`, which would show the key.
#[derive(Clone)]
pub struct Endpoint {
    /// See [`Protocol`].
    pub protocol: Protocol,
    /// Such as `http://127.0.0.1:8080/v1`. Any query goes with each request.
    pub url: String,
    /// The model's name there.
    pub model: String,
    /// None is sent unless it is set.
    pub key: Option<String>,
    /// How long it may be silent; five minutes unless set.
    pub timeout: Duration,
    /// How long it is tried again while it says that it is overloaded; a minute unless set.
    pub patience: Duration,
    /// See [`TOKENS_MAX`].
    pub tokens_max: u32,
    /// Asks for JSON by a schema, for a model that can't call functions.
    pub answers_in_json: bool,
    /// Ends a request that is under way.
    pub halt: Halt,
    /// See [`Manner`].
    pub manner: Manner,
    /// Told why it waits for an endpoint that is overloaded.
    pub on_wait: fn(&str),
}

impl Endpoint {
    /// One with no key.
    pub fn new(protocol: Protocol, url: &str, model: &str) -> Self {
        Self {
            protocol,
            url: url.to_owned(),
            model: model.to_owned(),
            key: None,
            timeout: Duration::from_secs(300),
            patience: Duration::from_secs(60),
            tokens_max: TOKENS_MAX,
            answers_in_json: false,
            halt: Halt::default(),
            manner: Manner::default(),
            on_wait: |why| tracing::warn!("{why}"),
        }
    }

    /// The URL of one of its routes, such as `models`.
    pub fn route(&self, route: &str) -> Result<Url, ModelError> {
        let url = web::parse(&self.url);
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let why =
            "the endpoint must be a URL such as http://127.0.0.1:8080/v1, with no password in it";
        let mut url = url.ok_or_else(|| ModelError(why.into()))?;
        // Providers' pages show the whole URL of a request, and that is what gets pasted.
        let path = url.path().trim_end_matches('/');
        let mut routes = ["/chat/completions", "/responses", "/messages"].into_iter();
        let base = routes.find_map(|route| path.strip_suffix(route)).unwrap_or(path);
        url.set_path(&format!("{base}/{route}"));
        Ok(url)
    }

    /// Those of every request, which hold its key.
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let key = self.key.clone();
        let headers = match self.protocol {
            Protocol::Anthropic => {
                [("x-api-key", key), ("anthropic-version", Some("2023-06-01".into()))]
            }
            // Azure's dated API takes a key in a header of its own.
            _ => [
                ("authorization", key.as_ref().map(|key| format!("Bearer {key}"))),
                ("api-key", key.filter(|_| self.url.contains("api-version="))),
            ],
        };
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
