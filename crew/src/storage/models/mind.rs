//! One model: where it is, what it costs, and what its endpoint lists of it.

use std::time::{Duration, SystemTime};

use creatura_actors::{Error, Result};
use creatura_agent::models::{Endpoint, Protocol, TOKENS_MAX};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::storage::purses::Toll;
use crate::storage::web;
use crate::text::{check_variable, key_in};

const PAGES_MAX: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Class {
    Fast,
    #[default]
    Standard,
    Deep,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Speech {
    #[default]
    Openai,
    Responses,
    Anthropic,
}

/// Prices are dollars for a million tokens.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    pub(super) price_in: f64,
    pub(super) price_out: f64,
    pub(super) context: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mind {
    pub(crate) name: String,
    endpoint: String,
    /// Its name at the endpoint, if that is another.
    model: Option<String>,
    #[serde(default)]
    protocol: Speech,
    pub(super) key_env: Option<String>,
    /// In one answer, if it is not the usual number.
    max_tokens: Option<u32>,
    #[serde(default)]
    pub(super) class: Class,
    #[serde(flatten)]
    pub(super) terms: Terms,
    /// The day on which it ends, as 2027-03-01.
    pub(super) expires: Option<String>,
    #[serde(default)]
    pub(super) retired: bool,
    /// What the last check found.
    pub(super) problem: Option<String>,
    pub(super) drift: Option<Terms>,
}

impl Mind {
    pub(super) fn check(&self) -> Result<()> {
        Endpoint::new(Protocol::OpenAi, &self.endpoint, "").route("").map_err(Error::other)?;
        if self.expires.as_deref().is_some_and(|text| day(text).is_none()) {
            bail!("write the day on which it expires as 2027-03-01");
        } else if !(16..=1_000_000).contains(&self.tokens_max()) {
            bail!("an answer may have from 16 to a million tokens");
        }
        check_variable(self.key_env.as_deref())
    }

    /// What so many tokens in and out cost.
    pub(crate) fn toll(&self, tokens: [u64; 2]) -> Toll {
        let (Terms { price_in, price_out, .. }, [read, written]) =
            (self.terms, tokens.map(|count| count as f64));
        match price_in + price_out > 0.0 {
            true => [(read * price_in + written * price_out) / 1e6, 0.0],
            false => [0.0, read + written],
        }
    }

    pub(crate) fn tokens_max(&self) -> u32 {
        self.max_tokens.unwrap_or(TOKENS_MAX)
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.model() == name
    }

    pub(crate) fn model(&self) -> &str {
        self.model.as_ref().unwrap_or(&self.name)
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint> {
        let protocol = match self.protocol {
            Speech::Openai => Protocol::OpenAi,
            Speech::Responses => Protocol::Responses,
            Speech::Anthropic => Protocol::Anthropic,
        };
        let key = self.key_env.as_deref().map(key_in).transpose()?;
        Ok(Endpoint { key, ..Endpoint::new(protocol, &self.endpoint, self.model()) })
    }

    /// Its entry in the endpoint's list of models, which costs nothing. Null if it has none.
    pub(super) fn ping(&self) -> Result<Value> {
        let endpoint = self.endpoint()?;
        let first = endpoint.route("models").map_err(Error::other)?;
        let cursor = if self.protocol == Speech::Anthropic { "after_id" } else { "after" };
        let mut url = first.clone();
        for _ in 0..PAGES_MAX {
            let (status, list) = web::get(url.as_str(), &endpoint.headers())?;
            if !matches!(status, 200 | 404 | 405 | 501)
                || status == 200 && list["error"].is_object()
            {
                bail!("its endpoint answered {status}, with no list of models");
            }
            let models = list["data"].as_array().map_or(&[][..], Vec::as_slice);
            if let Some(listed) = models.iter().find(|listed| listed["id"] == self.model()) {
                return Ok(listed.clone());
            }
            let last = list["last_id"].as_str().or(models.last().and_then(|it| it["id"].as_str()));
            let Some(last) = last.filter(|_| list["has_more"] == true) else { break };
            url = first.clone();
            url.query_pairs_mut().append_pair(cursor, last);
        }
        Ok(Value::Null)
    }

    /// Reads what OpenRouter and vLLM say of a model.
    pub(super) fn note(&mut self, listed: &Value) {
        let price = |name: &str| {
            let each = &listed["pricing"][name];
            let each = each.as_f64().or_else(|| each.as_str()?.parse().ok())?;
            (0.0..=1.0).contains(&each).then(|| (each * 1e12).round() / 1e6)
        };
        let context = listed["context_length"].as_u64().or(listed["max_model_len"].as_u64());
        self.terms.context = self.terms.context.or(context);
        let price_in = price("prompt").unwrap_or(self.terms.price_in);
        let price_out = price("completion").unwrap_or(self.terms.price_out);
        self.drift = Some(Terms { price_in, price_out, context: context.or(self.terms.context) })
            .filter(|terms| *terms != self.terms);
        let expires = listed["expiration_date"].as_str().filter(|text| day(text).is_some());
        self.expires = expires.map(str::to_owned).or(self.expires.take());
    }

    pub(super) fn ends_within(&self, span: Duration) -> bool {
        self.expires.as_deref().and_then(day).is_some_and(|end| end <= SystemTime::now() + span)
    }
}

fn day(text: &str) -> Option<SystemTime> {
    humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok()
}
