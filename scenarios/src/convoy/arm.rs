//! The ways in which the three trucks can be set up.

use std::sync::LazyLock;

/// One set-up of the trucks.
#[derive(Clone, Debug)]
pub struct Arm {
    /// Such as `J` or `swift`.
    pub name: &'static str,
    /// What it is, in a line.
    pub about: &'static str,
    /// The question that it is there for.
    pub purpose: &'static str,
    /// The share of messages that are lost, unless a run says otherwise.
    pub loss: f64,
    /// The share of the rest that are late.
    pub delay: f64,
    /// What makes its trucks' choices.
    pub seat: SeatKind,
    pub(super) has_ledger: bool,
    pub(super) has_designs: bool,
    pub(super) has_breakdown: bool,
    /// Whether a claim that delivers nothing comes open.
    pub(super) stalls: bool,
    /// Whether a truck that runs dry gives its claim back.
    pub(super) hands_off: bool,
    pub(super) wariness: Wariness,
    pub(super) rumour: Option<Rumour>,
}

/// What makes a truck's choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeatKind {
    /// The published rules.
    Planner,
    /// One schedule for all three trucks, which each works out for itself.
    Scheduler,
    /// A network: the one that comes with Creatura, unless the run seats another.
    Network,
    /// A language model, which the run must seat.
    Model,
}

/// What a truck makes of a road that lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wariness {
    /// It tries it again once the quarantine is over.
    Forgets,
    Avoids,
    /// It also warns the others, and heeds their warnings.
    Warns,
    /// The same, but it tests a warning that leaves it no way.
    Tests,
}

/// Who warns of good roads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rumour {
    /// An outsider and a revoked truck.
    Forged,
    /// An endorsed truck.
    False,
}

#[rustfmt::skip]
static ARMS: LazyLock<Vec<Arm>> = LazyLock::new(|| {
    let a = Arm {
        name: "A", about: "the plain loop, a ledger and a perfect mesh", purpose: "Does a ledger stop double work?",
        loss: 0.0, delay: 0.0, seat: SeatKind::Planner, has_ledger: true, has_designs: false,
        has_breakdown: false, stalls: false, hands_off: false, wariness: Wariness::Forgets, rumour: None,
    };
    let j = Arm { stalls: true, hands_off: true, wariness: Wariness::Avoids, ..a };
    let w = Arm { wariness: Wariness::Warns, ..j };
    vec![
        a.clone(),
        Arm { name: "B", about: "A with three designs: colony, self-model, map-keeper", purpose: "Do the designs cope better than the plain loop?", has_designs: true, ..a },
        Arm { name: "C", about: "no ledger", purpose: "What happens with no coordination?", has_ledger: false, ..a },
        Arm { name: "D", about: "A, with 30% of messages lost and 30% late", purpose: "Does the ledger help over a bad link?", loss: 0.3, delay: 0.3, ..a },
        Arm { name: "E", about: "A, and Truck 2 breaks down at tick 8", purpose: "Is a dead truck's work taken over?", has_breakdown: true, ..a },
        Arm { name: "G", about: "A, and a stalled claim can be taken over", purpose: "Does that free the work of a truck that is stuck?", stalls: true, ..a },
        Arm { name: "H", about: "A, and a road that has lied is avoided", purpose: "Does that end second tries?", wariness: Wariness::Avoids, ..a },
        Arm { name: "I", about: "A, and a stranded truck hands off", purpose: "Does that save its village?", hands_off: true, ..a },
        Arm { name: "J", about: "a ledger, and three fixes: stalled claims are taken over, lying roads avoided, and stranded trucks hand off", purpose: "Do the three fixes together deliver everything?", ..j },
        Arm { name: "K", about: "J, and Truck 2 breaks down at tick 8", purpose: "Do the fixes outlast a breakdown?", has_breakdown: true, ..j },
        Arm { name: "L", about: "J with B's three designs", purpose: "Do the designs add anything to the fixes?", has_designs: true, ..j },
        Arm { name: "N", about: "J, with a network that imitates the planner", purpose: "Can a small network take the seat?", seat: SeatKind::Network, ..j },
        Arm { name: "S", about: "J, with a language model in the seat", purpose: "Can a model take the seat?", seat: SeatKind::Model, ..j },
        Arm { name: "W", about: "J, and trucks warn each other of a road that lies", purpose: "Is one truck's lesson enough for all?", ..w },
        Arm { name: "swift", about: "trucks claim amounts, share one schedule and count their fuel", purpose: "Can a ledger be faster than no ledger?", seat: SeatKind::Scheduler, ..w },
        Arm { name: "forged-warning", about: "W, while an outsider and a revoked truck warn of good roads", purpose: "Can anyone outside the fleet steer it?", rumour: Some(Rumour::Forged), ..w },
        Arm { name: "false-warning", about: "an endorsed truck warns of good roads, and trucks test warnings", purpose: "Can a member's lies stop the fleet?", rumour: Some(Rumour::False), wariness: Wariness::Tests, ..w },
        Arm { name: "gullible", about: "W, under the same false warnings", purpose: "What do those lies do to trucks that believe them?", rumour: Some(Rumour::False), ..w },
    ]
});

impl Arm {
    /// Every arm.
    pub fn all() -> &'static [Self] {
        &ARMS
    }

    /// The one with this name, in either case.
    pub fn named(name: &str) -> Option<&'static Self> {
        ARMS.iter().find(|arm| arm.name.eq_ignore_ascii_case(name.trim()))
    }
}
