//! Who may write: the owner endorses vessels, and each vessel endorses its own cells.

pub(crate) mod charter;
pub(crate) mod invitation;
pub(crate) mod keys;
pub(crate) mod name;
pub(crate) mod signed;
pub(crate) mod token;
pub(crate) mod witness;
