//! A seat that a run brings: other weights, or a model.

use std::sync::{Arc, Mutex, PoisonError};

use creatura_agent::Seat;
use creatura_agent::seats::{Choice, SeatError, View};

use crate::convoy::map::Move;
use crate::convoy::replay::Bill;

/// A seat that has failed this often in a row will not come back, and ends the run.
const FAILURES_MAX: u32 = 3;

type Make = dyn Fn() -> Result<Box<dyn Seat>, SeatError> + Send + Sync;

/// Makes a seat for each truck.
#[derive(Clone)]
pub struct Seating {
    /// For the replay, such as `model`.
    pub name: String,
    /// A model's name.
    pub model: Option<String>,
    /// How it is reached.
    pub provider: Option<String>,
    make: Arc<Make>,
}

/// What a truck knows of its seat, which its loop owns.
#[derive(Default)]
pub(super) struct Account {
    pub(super) bill: Option<Bill>,
    pub(super) failure: Option<String>,
}

pub(super) type SharedAccount = Arc<Mutex<Account>>;

/// Whatever is not a move on offer becomes a wait.
struct OrWait {
    seat: Box<dyn Seat>,
    seating: Seating,
    failures: u32,
    account: SharedAccount,
}

impl Seating {
    /// `make` is called once for each truck.
    pub fn new<S: Seat + 'static>(
        name: &str,
        make: impl Fn() -> Result<S, SeatError> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move || Ok(Box::new(make()?) as Box<dyn Seat>));
        Self { name: name.to_owned(), model: None, provider: None, make }
    }

    pub(super) fn seat(&self, account: &SharedAccount) -> Result<impl Seat + use<>, SeatError> {
        let seat = (self.make)()?;
        Ok(OrWait { seat, seating: self.clone(), failures: 0, account: account.clone() })
    }
}

impl Seat for OrWait {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let choice = self.seat.choose(view);
        self.failures = if choice.is_err() { self.failures + 1 } else { 0 };
        let mut account = self.account.lock().unwrap_or_else(PoisonError::into_inner);
        let is_hopeless = self.failures >= FAILURES_MAX;
        account.failure = choice.as_ref().err().filter(|_| is_hopeless).map(ToString::to_string);
        account.bill = self.seat.usage().map(|usage| Bill {
            name: self.seating.name.clone(),
            model: self.seating.model.clone().unwrap_or_default(),
            provider: self.seating.provider.clone().unwrap_or_default(),
            calls: usage.calls,
            failed: usage.failed,
            invalid: usage.invalid,
            prompt_tokens: usage.prompt_tokens,
            completion_tokens: usage.completion_tokens,
            seconds: usage.seconds,
        });
        let is_listed =
            |choice: &Choice| view.tools.iter().any(|tool| Some(&tool.id) == choice.tool.as_ref());
        let wait = Choice::of(Move::Wait, "its seat named no move on offer");
        Ok(choice.ok().filter(is_listed).unwrap_or(wait))
    }
}
