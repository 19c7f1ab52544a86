use std::time::Duration;

use super::*;
use crate::lease::Term;

impl Machine {
    /// Its machine's start number `boot` was that long ago.
    fn runs_for(&mut self, boot: u64, seconds: u64) {
        self.ledger.set_uptime(Uptime { boot, elapsed: Duration::from_secs(seconds) }, false);
    }

    /// Gives the term that `own` has once a majority has heard of `term`.
    fn renew(&mut self, own: &ClaimView, term: Term) -> Term {
        let poll = self.poll(&[HUB]);
        let basis = DecisionBasis { term: Some(term), in_time: true, ..DecisionBasis::new(&poll) };
        assert_eq!(
            self.ledger.decide(&self.shell(), own.name(), basis, at(1)),
            Ok(Decision::Holds)
        );
        self.ledger.granted(own.name()).unwrap()
    }
}

fn until(seconds: u64) -> Term {
    Term { lease_ends: Duration::from_secs(seconds), stall_ends: None }
}

#[test]
fn a_term_counts_from_the_last_sign_of_life_and_not_past_a_restart() {
    let (mut laptop, _) = pair();
    laptop.runs_for(1, 100);
    let own = laptop.win(bid("k"), 1);
    assert_eq!(laptop.ledger.term(&own), Ok(until(160)));
    laptop.runs_for(1, 130);
    laptop.act(step("k", "on"), 31).unwrap();
    assert_eq!(laptop.ledger.term(&own), Ok(until(190)));
    assert_eq!(laptop.renew(&own, until(190)), until(190));

    laptop.runs_for(2, 5);
    assert_eq!(
        [laptop.ledger.term(&own), laptop.ledger.granted(own.name())],
        [Ok(until(0)), Ok(until(0))]
    );
}

#[test]
fn a_granted_term_is_replaced_only_by_one_that_ends_later() {
    let (mut laptop, _) = pair();
    laptop.runs_for(1, 100);
    let own = laptop.win(bid("k"), 1);
    let stalls = Term { stall_ends: Some(Duration::from_secs(160)), ..until(500) };
    let granted = [until(160), until(150), stalls, until(170)].map(|it| laptop.renew(&own, it));
    assert_eq!(granted, [160, 160, 160, 170].map(until));
}

#[test]
fn only_a_confirmed_claim_with_no_command_lapses_here_and_not_one_that_may_go_offline() {
    let (mut laptop, _) = pair();
    laptop.runs_for(1, 100);
    for bid in
        [bid("plain"), Bid { guarded: true, ..bid("run") }, Bid { offline: true, ..bid("off") }]
    {
        let own = laptop.win(bid, 1);
        laptop.renew(&own, until(160));
    }
    laptop.act(claim("unconfirmed"), 1).unwrap();
    for (seconds, lapsed) in [(159, vec![]), (160, vec![key("plain")])] {
        laptop.runs_for(1, seconds);
        assert_eq!(laptop.ledger.lapsed(&laptop.shell(), None, None, at(2)), Ok(lapsed));
    }
}
