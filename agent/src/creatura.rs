//! An assembled agent.

use crate::{Extension, Identity, RecordError, RecordStore, Regulator, Seat, WorldError};

/// Why a run could not go on. A task that fails is a [`crate::Run`], and not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The facts can't be read.
    #[error(transparent)]
    World(#[from] WorldError),
    /// The record can't be read or kept.
    #[error(transparent)]
    Record(#[from] RecordError),
}

/// The loop, with a regulator in it.
pub struct Creatura {
    /// Its design.
    pub regulator: Box<dyn Regulator>,
    /// What makes its choices.
    pub seat: Box<dyn Seat>,
    /// Their hooks run in this order.
    pub extensions: Vec<Box<dyn Extension>>,
    /// Who it is.
    pub identity: Identity,
    /// The tick in which it stops, if it has not before.
    pub ticks_max: u32,
    pub(crate) records: Option<(String, Box<dyn RecordStore>)>,
}

impl Creatura {
    /// One with no extensions and no record, and 40 ticks.
    pub fn new(regulator: impl Regulator + 'static, seat: impl Seat + 'static) -> Self {
        Self::boxed(Box::new(regulator), Box::new(seat))
    }

    /// The same, of parts that were chosen by name.
    pub fn boxed(regulator: Box<dyn Regulator>, seat: Box<dyn Seat>) -> Self {
        let (extensions, identity, records) = Default::default();
        Self { regulator, seat, extensions, identity, ticks_max: 40, records }
    }

    /// The same with one more extension.
    pub fn with(mut self, extension: impl Extension + 'static) -> Self {
        self.extensions.push(Box::new(extension));
        self
    }

    /// From now on it loads that record before each run, and saves it afterwards.
    pub fn keep_record(&mut self, key: &str, store: impl RecordStore + 'static) {
        self.records = Some((key.to_owned(), Box::new(store)));
    }
}
