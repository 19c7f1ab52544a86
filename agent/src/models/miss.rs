//! A request that brought no answer, and what may help.

use std::time::Duration;

use creatura_web::client as web;
use serde_json::Value;

use super::talk::text;

pub(super) const NOT_ITS_PROTOCOL: &str =
    "the endpoint's answer is cut short, or is not of its protocol; check the URL and the protocol";

/// Why a request brought no answer.
pub(super) struct Miss(pub(super) String, pub(super) Remedy);

pub(super) enum Remedy {
    /// Asking in another way, if it says what it dislikes.
    Heed,
    /// Waiting, perhaps for a time that it names.
    Wait(Option<Duration>),
    /// One more try.
    Retry,
    /// It works, but not for this request.
    Declined,
    None,
}

impl Miss {
    /// By a status, or by an `error` within an answer.
    pub(super) fn of(status: u16, why: String, wait: Option<Duration>) -> Self {
        let says = |words: &[&str]| words.iter().any(|word| why.contains(word));
        let remedy = match status {
            _ if says(&["insufficient_quota"]) => Remedy::None,
            429 | 503 | 529 => Remedy::Wait(wait),
            200 if says(&["overloaded", "rate_limit"]) => Remedy::Wait(None),
            400 | 422 => Remedy::Heed,
            404 if says(&["/responses"]) => Remedy::Heed,
            // llama.cpp reports what its template refuses as its own failure.
            500 if says(&["must alternate"]) => Remedy::Heed,
            413 => Remedy::Declined,
            200 | 408 | 500.. => Remedy::Retry,
            _ => Remedy::None,
        };
        Self(why, remedy)
    }

    pub(super) fn within(event: &Value) -> Option<Self> {
        let own = Some(event).filter(|event| event["type"] == "error");
        let (choice, response) = (&event["choices"][0], event.get("response").unwrap_or(event));
        let errors = [&event["error"], &choice["error"], &response["error"], &event[0]["error"]];
        let stop = event.get("delta").unwrap_or(event);
        let endings = [
            &choice["finish_reason"],
            &stop["stop_reason"],
            &response["incomplete_details"]["reason"],
        ];
        let ended = endings.into_iter().map(text).find_map(|ending| {
            let remedy = match ending {
                "content_filter" | "refusal" => Remedy::Declined,
                "error" | "insufficient_system_resource" => Remedy::Retry,
                _ => return None,
            };
            Some(Self(format!("the endpoint ended its answer with `{ending}`"), remedy))
        });
        let is_there = |it: &&Value| it.is_object() || !text(it).is_empty();
        let Some(error) = errors.into_iter().find(is_there).or(own) else { return ended };
        let status = error["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(200);
        Some(Self::of(status, format!("the endpoint answered with an error: {error}"), None))
    }
}

pub(super) fn unreached(error: web::Error) -> Miss {
    Miss(format!("can't reach the endpoint: {}", web::cause(error)), Remedy::Retry)
}
