//! The board as one of a ledger's views.

use creatura_ledger::view::View;

use super::*;
use crate::index::tables::{LOCAL, Table};

#[test]
fn an_index_that_another_version_has_made_is_built_again() {
    static EARLIER: View = View {
        name: "board",
        add_entry: |ledger, _, _| {
            ledger.tables.put(Table::Warnings.at(b"stray"), &());
            Ok(())
        },
        ..View::EMPTY
    };
    let mut laptop = Machine::founder(1);
    laptop.act(claim("issue-42"), 1).unwrap();
    let (before, disk) = (laptop.row("issue-42", 2).standing, laptop.disk.backup());
    let is_stray = |ledger: &Ledger| ledger.tables.has(&Table::Warnings.at(b"stray")).unwrap();
    assert!(is_stray(&Ledger::open_with(disk.open(), laptop.me.owner(), &[&EARLIER]).unwrap()));

    let upgraded = Machine::new(laptop.me.clone(), disk);
    assert!(!is_stray(&upgraded.ledger));
    let after = upgraded.row("issue-42", 2).standing;
    assert_eq!((after.claim, after.state), (before.claim, ClaimState::Held));
}

#[test]
#[should_panic = "has another's table"]
fn no_other_view_can_have_a_table_that_the_board_keeps_for_itself() {
    static OTHER: View = View { name: "other", derived: &[LOCAL[0]], ..View::EMPTY };
    _ = Machine::founder(1).ledger.attach(&OTHER);
}
