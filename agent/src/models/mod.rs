//! Speaking to a language model, at an endpoint that its user names.
//!
//! A model's turn is kept as its provider gave it, and sent back so, since several refuse a tool's
//! result without the reasoning and the signatures that came with the call.

mod chat;
mod dialect;
mod endpoint;
mod exchange;
mod manner;
mod messages;
mod miss;
mod responses;
mod talk;

pub use self::endpoint::{Endpoint, Protocol, TOKENS_MAX};
pub use self::exchange::{Model, ModelError};
pub use self::manner::Manner;
pub(crate) use self::talk::Form;
pub use self::talk::{Answer, Call, Function, Round, Turn};
