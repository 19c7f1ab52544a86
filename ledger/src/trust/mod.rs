//! Who may write: the owner endorses vessels, and each vessel endorses its own cells.

pub(crate) mod charter;
pub(crate) mod invitation;
pub(crate) mod keys;
pub(crate) mod name;
pub(crate) mod signed;
pub(crate) mod token;

pub(crate) use charter::{Announcement, Ban, Revocation};
pub use charter::{Article, Endorsement, REDACTION};
pub use invitation::{
    BadMembership, Contact, Identity, JoinRequest, Membership, RunnerSecret, Ticket,
};
pub use keys::{CellKey, NodeKey, OwnerKey, VesselKeys};
pub use name::{BadName, Name};
pub use signed::{Purpose, Signed};
pub use token::{BadToken, TOKEN_BYTES_MAX, Token, holds_secret};
