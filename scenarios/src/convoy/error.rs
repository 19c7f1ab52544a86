use creatura_agent::seats::SeatError;
use creatura_ledger::store::StoreError;

pub(super) type Result<T, E = ConvoyError> = std::result::Result<T, E>;

/// Why a run could not go on. Villages that go without are a result, and not an error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConvoyError {
    /// The other end of a connection has gone, or says what it should not.
    #[error("{0}")]
    Gone(String),
    /// Its halt was pulled.
    #[error("the run was stopped")]
    Halted,
    /// Anything else: the cause and, where there is one, the remedy.
    #[error("{0}")]
    Other(String),
}

impl ConvoyError {
    /// One of no particular kind.
    pub fn other(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }
}

macro_rules! from {
    ($($cause:ty),*) => {$(
        impl From<$cause> for ConvoyError {
            fn from(cause: $cause) -> Self {
                Self::other(cause)
            }
        }
    )*};
}

from!(StoreError, SeatError, creatura_actors::Error, creatura_agent::Error);
