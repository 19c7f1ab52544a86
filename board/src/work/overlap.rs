//! Whether two patterns can match one and the same path, in a bounded number of steps.
//!
//! Two patterns that both have a star meet if their beginnings agree and their ends do, since each
//! star can take in the other's middle. With one star-free pattern it is ordinary matching, where
//! the first fit of each stretch between stars is the best.

use std::cell::Cell;

/// Steps in the comparison of two claims: a few milliseconds. The largest claims that a person
/// would write take a third of it.
const STEPS_MAX: u32 = 1 << 21;

/// One thing, or any number of things. A path is made of names as a name is made of letters.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Piece<T> {
    One(T),
    Many,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Letter {
    Is(char),
    Among(Vec<(u32, u32)>),
}

pub(super) type Pattern = [Piece<Vec<Piece<Letter>>>];

/// Compares patterns until its steps are used up, and then takes them to meet. The count does not
/// depend on which comes first, so every machine gets one answer.
pub(super) struct Comparer(Cell<u32>);

impl Comparer {
    pub(super) fn new() -> Self {
        Self(Cell::new(STEPS_MAX))
    }

    pub(super) fn overlap(&self, a: &Pattern, b: &Pattern) -> bool {
        self.meet(a, b, |a, b| self.meet(a, b, |a, b| self.letters_meet(a, b))) || self.0.get() == 0
    }

    /// True if none was left for this.
    fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps.try_into().unwrap_or(u32::MAX)));
        self.0.get() == 0
    }

    fn meet<T>(&self, a: &[Piece<T>], b: &[Piece<T>], agree: impl Fn(&T, &T) -> bool) -> bool {
        let is_star = |piece: &Piece<T>| matches!(piece, Piece::Many);
        let fits = |pair: (&Piece<T>, &Piece<T>)| match pair {
            _ if self.spend(1) => true,
            (Piece::One(a), Piece::One(b)) => agree(a, b),
            _ => true,
        };
        // Finding the stars is far cheaper than a step.
        if self.spend((a.len() + b.len()) / 8) {
            return true;
        }
        let is_fixed = |(a, b): &(&Piece<T>, &Piece<T>)| !is_star(a) && !is_star(b);
        let ends_agree = || {
            a.iter().rev().zip(b.iter().rev()).take_while(is_fixed).all(fits)
                && a.iter().zip(b).take_while(is_fixed).all(fits)
        };
        let (starred, plain) = match (a.iter().any(is_star), b.iter().any(is_star)) {
            (false, false) => return a.len() == b.len() && a.iter().zip(b).all(fits),
            (true, true) => return ends_agree(),
            (true, false) => (a, b),
            (false, true) => (b, a),
        };
        let mut stretches = starred.split(is_star);
        let [head, tail] = [stretches.next(), stretches.next_back()].map(Option::unwrap_or_default);
        if head.len() + tail.len() > plain.len() || !ends_agree() {
            return false;
        }
        let middle = &plain[head.len()..plain.len() - tail.len()];
        let mut stretches = stretches.filter(|stretch| !stretch.is_empty());
        let rest = stretches.try_fold(middle, |rest, stretch| {
            let at = rest.windows(stretch.len()).position(|it| it.iter().zip(stretch).all(fits))?;
            Some(&rest[at + stretch.len()..])
        });
        rest.is_some()
    }

    fn letters_meet(&self, a: &Letter, b: &Letter) -> bool {
        let only = |c: &char| [(u32::from(*c), u32::from(*c))];
        let cross = |a: &[(u32, u32)], b: &[(u32, u32)]| {
            self.spend(a.len() * b.len())
                || a.iter().any(|a| b.iter().any(|b| a.0 <= b.1 && b.0 <= a.1))
        };
        match (a, b) {
            (Letter::Is(a), Letter::Is(b)) => a == b,
            (Letter::Is(c), Letter::Among(ranges)) | (Letter::Among(ranges), Letter::Is(c)) => {
                cross(&only(c), ranges)
            }
            (Letter::Among(a), Letter::Among(b)) => cross(a, b),
        }
    }
}
