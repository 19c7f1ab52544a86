//! What `--json` prints, and the page fetches. `docs/commands.md` names the fields, so they stay.

mod fleet;
mod tasks;
mod work;

pub use self::fleet::{FleetAnswer, StatusAnswer, WitnessesAnswer};
pub use self::tasks::{
    DetailAnswer, EventAnswer, OfferAnswer, RemarkAnswer, TaskAnswer, counts_answer, task_file,
};
pub use self::work::{
    ClaimAnswer, EntryAnswer, GrantAnswer, HolderAnswer, RefusalAnswer, RowAnswer,
};
