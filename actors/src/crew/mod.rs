//! A crew: seats from one manifest, each a creatura with a cell, in a process that a kernel supervises.
//!
//! [`Kernel`] keeps the desk, the gateway and the tools, and restarts bodies. A body, [`live`], runs
//! the loop for each ask and has no other power. [`Client`] is the person's side. `docs/crew.md` is
//! the manual.

mod body;
mod client;
mod default;
mod hash;
mod kernel;
mod manifest;
mod parcels;
mod wire;
mod works;

pub use self::body::{Origin, Parting, live};
pub use self::client::Client;
pub use self::default::write_default;
pub use self::hash::content_hash;
pub use self::kernel::{Kernel, Setup};
pub use self::manifest::Manifest;
pub use self::parcels::Courier;
pub use self::wire::{Ask, Ending, Fate, Heard, Pending, Seat};

use creatura_ledger::{Act, CrewEntry, Digest, Name};

use crate::api::{Review, Write};
use crate::{Error, Home, machine};

impl Home {
    fn record(&self, cell: &Name, entry: CrewEntry) -> Result<(), Error> {
        let written =
            self.call(Write::new(cell.clone(), None, vec![Act::Crew { entry }], Review::Nothing))?;
        match written.acted.denial {
            None => Ok(()),
            Some(_) => {
                Err(Error::other("the ledger refuses this machine's entry; run `creatura doctor`"))
            }
        }
    }
}

fn fresh_id() -> Name {
    Digest(machine::random()).short().parse().expect("this is a name")
}

fn clip(text: &str, chars_max: usize) -> String {
    text.chars().take(chars_max).collect()
}
