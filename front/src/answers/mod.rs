//! What `--json` prints, and the page fetches. `docs/commands.md` names the fields, so they stay.

mod fleet;
mod work;

pub use self::fleet::{FleetAnswer, StatusAnswer, WitnessesAnswer};
pub use self::work::{
    ClaimAnswer, EntryAnswer, GrantAnswer, HolderAnswer, OfferAnswer, RefusalAnswer, RowAnswer,
};
