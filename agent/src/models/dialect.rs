//! Each protocol's route, writer and reader.

use serde_json::Value;

use super::manner::Needs;
use super::miss::{Miss, NOT_ITS_PROTOCOL, Remedy};
use super::talk::{Reply, Request};
use super::{Call, Protocol, chat, messages, responses};

impl Protocol {
    pub(super) fn route(self) -> &'static str {
        match self {
            Self::OpenAi => "chat/completions",
            Self::Responses => "responses",
            Self::Anthropic => "messages",
        }
    }

    pub(super) fn write(self, request: &Request<'_>, needs: &Needs) -> Value {
        match self {
            Self::OpenAi => chat::write(request, needs),
            Self::Responses => responses::write(request),
            Self::Anthropic => messages::write(request),
        }
    }

    pub(super) fn read(self, reply: &mut Reply, event: &[u8]) -> Result<(), Miss> {
        let event = serde_json::from_slice(event);
        let event = event.map_err(|_| Miss(NOT_ITS_PROTOCOL.into(), Remedy::None))?;
        match self {
            Self::OpenAi => chat::read(reply, &event),
            Self::Responses => responses::read(reply, &event),
            Self::Anthropic => messages::read(reply, &event),
        }
        Miss::within(&event).map_or(Ok(()), Err)
    }

    pub(super) fn finish(self, reply: &mut Reply) -> Vec<Call> {
        match self {
            Self::OpenAi => chat::finish(reply),
            Self::Responses => responses::finish(reply),
            Self::Anthropic => messages::finish(reply),
        }
    }
}
