//! What each seat may spend in a day, and has spent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An assignment or a budget for this is every seat's.
pub(super) const ALL: &str = "*";
const BUDGET_DOLLARS: f64 = 1.0;
const BUDGET_TOKENS: u64 = 2_000_000;

/// Dollars, and tokens of minds that have no price.
pub(crate) type Toll = [f64; 2];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Purses {
    pub(super) budgets: BTreeMap<String, f64>,
    pub(super) token_budgets: BTreeMap<String, u64>,
    /// The day, in UTC, that `purses` are of.
    day: u64,
    purses: BTreeMap<String, Purse>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Purse {
    spent: f64,
    refilled: f64,
    tokens: f64,
    tokens_refilled: f64,
    /// Whether what is left was too little for its last request.
    is_short: bool,
}

/// A seat's day.
#[derive(Serialize)]
pub(crate) struct Spending {
    pub(crate) seat: String,
    pub(crate) spent: f64,
    left: f64,
    tokens: u64,
    tokens_left: u64,
    pub(crate) drained: bool,
}

impl Purses {
    pub(super) fn turn_to(&mut self, today: u64) {
        if std::mem::replace(&mut self.day, today) < today {
            self.purses.clear();
        }
    }

    pub(crate) fn left(&self, seat: &str) -> Toll {
        let ([dollars, tokens], purse) =
            (self.budget(seat), self.purses.get(seat).copied().unwrap_or_default());
        [dollars + purse.refilled - purse.spent, tokens + purse.tokens_refilled - purse.tokens]
    }

    pub(crate) fn charge(&mut self, seat: &str, [dollars, tokens]: Toll) {
        let purse = self.purse(seat);
        (purse.spent, purse.tokens) = (purse.spent + dollars, purse.tokens + tokens);
        purse.is_short = false;
    }

    pub(crate) fn fall_short(&mut self, seat: &str) {
        self.purse(seat).is_short = true;
    }

    /// With no amount, another day's budget of both. Any overdraft is forgiven.
    pub(super) fn refill(&mut self, seat: &str, dollars: Option<f64>, tokens: Option<u64>) {
        let given = match [dollars, tokens.map(|tokens| tokens as f64)] {
            [None, None] => self.budget(seat).map(Some),
            given => given,
        };
        let left = self.left(seat);
        let [dollars, tokens] = [0, 1].map(|at| given[at].map_or(0.0, |it| it - left[at].min(0.0)));
        let purse = self.purse(seat);
        purse.refilled += dollars;
        purse.tokens_refilled += tokens;
        purse.is_short = false;
    }

    pub(super) fn set_budget(&mut self, seat: &str, dollars: Option<f64>, tokens: Option<u64>) {
        self.budgets.extend(dollars.map(|dollars| (seat.to_owned(), dollars)));
        self.token_budgets.extend(tokens.map(|tokens| (seat.to_owned(), tokens)));
        let changed = self.purses.iter_mut().filter(|(name, _)| seat == ALL || *name == seat);
        changed.for_each(|(_, purse)| purse.is_short = false);
    }

    pub(super) fn spending(&self) -> Vec<Spending> {
        let row = |(seat, purse): (&String, &Purse)| {
            let [left, tokens_left] = self.left(seat);
            let is_empty = |spent: f64, left: f64| spent > 0.0 && left <= 0.0;
            let drained = purse.is_short
                || is_empty(purse.spent, left)
                || is_empty(purse.tokens, tokens_left);
            let (tokens, tokens_left) = (purse.tokens as u64, tokens_left as u64);
            Spending { seat: seat.clone(), spent: purse.spent, left, tokens, tokens_left, drained }
        };
        self.purses.iter().map(row).collect()
    }

    fn purse(&mut self, seat: &str) -> &mut Purse {
        self.purses.entry(seat.to_owned()).or_default()
    }

    fn budget(&self, seat: &str) -> Toll {
        fn of<T: Copy>(all: &BTreeMap<String, T>, seat: &str) -> Option<T> {
            all.get(seat).or(all.get(ALL)).copied()
        }
        let tokens = of(&self.token_budgets, seat).unwrap_or(BUDGET_TOKENS);
        [of(&self.budgets, seat).unwrap_or(BUDGET_DOLLARS), tokens as f64]
    }
}
