//! The same signed requests over HTTP, for machines from which nothing else gets out.
//!
//! | route | is |
//! |---|---|
//! | `GET` [`KEY_PATH`] | the hub's public key, in hex |
//! | `POST` [`SYNC_PATH`] | one request, with its signed head in the headers; the answer is a frame |
//! | `POST` [`JOIN_PATH`] | a joiner's knock, and its answer, each as a frame |

mod client;

pub use client::{BadUrl, WithHttp, is_url, parse_url};
use creatura_ledger::trust::{Article, Purpose, Signed};
use creatura_ledger::{Blob, CLOCK_SKEW_MAX, Flaw, FleetId, OwnerId, Timestamp, VesselId};
use data_encoding::BASE64;

use crate::wire::{Envelope, Refusal, RequestHead};

/// Where a hub tells its key, below its URL.
pub const KEY_PATH: &str = "/v1/key";
/// Where it takes requests.
pub const SYNC_PATH: &str = "/v1/sync";
/// Where it takes the knocks of machines that have a ticket.
pub const JOIN_PATH: &str = "/v1/join";
/// The sender's endorsement, the request's time, and its whole signed head, which covers both.
pub const HEADERS: [&str; 3] =
    ["X-Creatura-Endorsement", "X-Creatura-Time", "X-Creatura-Signature"];

/// The header that gives the protocol's version, since a request's body has none; and its value.
pub const VERSION_HEADER: (&str, u8) = ("X-Creatura-Protocol", crate::wire::VERSION);

/// The largest body that is read before [`HttpRequest::is_endorsed`] has been asked.
pub const STRANGER_BODY_BYTES_MAX: usize = crate::wire::STRANGER_FRAME_BYTES_MAX;

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The values of [`HEADERS`]; empty where one is absent.
    pub headers: [String; 3],
    /// The body.
    pub body: Blob,
}

/// What to answer.
#[derive(Clone, Debug)]
pub struct HttpAnswer {
    /// The status.
    pub status: u16,
    /// One word for why it was refused, for people who read logs.
    pub refusal: Option<&'static str>,
    /// The frame.
    pub body: Blob,
}

impl HttpRequest {
    /// Whether the headers alone are fresh and show a key that `owner` endorsed, so that a large
    /// body is worth reading. It admits nobody.
    pub fn is_endorsed(&self, owner: OwnerId, now: Timestamp) -> bool {
        let signed = self.head();
        let Ok(head) = signed.peek::<RequestHead>(Purpose::Request, owner.fleet()) else {
            return false;
        };
        let names_sender =
            |article: Article| article.endorsement().is_some_and(|it| it.vessel == head.sender);
        now.since(head.time).max(head.time.since(now)) <= CLOCK_SKEW_MAX
            && signed.check_vessel(head.sender).is_ok()
            && Article::verify(head.endorsement, owner).is_ok_and(names_sender)
    }

    fn head(&self) -> Signed {
        Signed(BASE64.decode(self.headers[2].trim().as_bytes()).unwrap_or_default().into())
    }

    pub(crate) fn new(request: Envelope, fleet: FleetId) -> Result<Self, Flaw> {
        let head: RequestHead = request.head.peek(Purpose::Request, fleet)?;
        let headers = [
            BASE64.encode(&head.endorsement.0),
            head.time.millis().to_string(),
            BASE64.encode(&request.head.0),
        ];
        Ok(Self { headers, body: request.body })
    }

    /// The request and whom it names as its sender. Nothing is checked but that the headers agree.
    pub(crate) fn open(self, fleet: FleetId) -> (Envelope, Result<VesselId, Flaw>) {
        let request = Envelope { head: self.head(), body: self.body };
        let sender = request.head.peek::<RequestHead>(Purpose::Request, fleet).and_then(|head| {
            let expected = Self::new(request.clone(), fleet)?.headers;
            let agrees = expected.iter().eq(self.headers.iter().map(|header| header.trim()));
            if agrees { Ok(head.sender) } else { Err(Flaw::Tampered) }
        });
        (request, sender)
    }
}

impl Refusal {
    /// 401 where a better request would be served, and 403 where this sender never will be.
    pub(crate) fn over_http(&self) -> (u16, &'static str) {
        match self {
            Self::Flawed(Flaw::Unendorsed) => (403, "unendorsed"),
            Self::Flawed(Flaw::OtherFleet) => (403, "other-fleet"),
            Self::Revoked(_) => (403, "revoked"),
            Self::Flawed(Flaw::Tampered) => (401, "tampered"),
            Self::Flawed(_) => (401, "malformed"),
            Self::OtherReceiver => (401, "other-receiver"),
            Self::Clock { .. } => (401, "clock"),
            Self::Epoch { .. } => (401, "epoch"),
            Self::Replayed => (401, "replayed"),
            Self::Unsupported => (400, "unsupported"),
            Self::Full => (507, "full"),
            Self::Quota => (507, "quota"),
            Self::Broken => (500, "broken"),
        }
    }
}
