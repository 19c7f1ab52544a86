use super::*;
use crate::tables::Tables;

struct Marks(Tables);

impl Marks {
    fn new() -> Self {
        Self(Machine::founder(1).ledger.tables).emptied()
    }

    fn emptied(mut self) -> Self {
        let marks = Vec::from_iter(Frontier(&self.0).marks(Branch::ROOT));
        marks.into_iter().for_each(|mark| self.set(mark.unwrap(), false));
        self
    }

    fn set(&mut self, mark: Mark, is_present: bool) {
        Frontier::change(&mut self.0, &[(mark, is_present)].into()).unwrap();
    }

    fn digest(&self) -> Digest {
        Frontier(&self.0).digest(Branch::ROOT).unwrap()
    }
}

#[test]
fn the_trie_is_the_same_however_its_marks_came_and_went() {
    let mark =
        |cell: u8, seq| Mark::Tip(Place { cell: CellId([cell; 32]), seq, id: EntryId([0; 32]) });
    let spots = || (0..200).map(|cell| (cell, 0)).chain((1..100).map(|seq| (7, seq)));
    let (mut direct, mut winding) = (Marks::new(), Marks::new());
    let all = spots().map(|(cell, seq)| (mark(cell, seq), true)).collect();
    Frontier::change(&mut direct.0, &all).unwrap();
    for (cell, seq) in spots() {
        winding.set(mark(cell, seq + 1000), true);
        winding.set(mark(cell, seq), true);
        winding.set(mark(cell, seq + 1000), false);
    }
    assert_eq!(direct.digest(), winding.digest());
    assert_eq!(Frontier(&winding.0).mark_count(), Ok(299));
    winding.set(mark(7, 50), false);
    assert_ne!(direct.digest(), winding.digest());
    assert_eq!(winding.emptied().digest(), Digest::of("creatura leaf", &[]));
}

#[test]
fn the_trie_has_its_golden_digest() {
    let mut marks = Marks::new();
    (0..40).for_each(|byte| marks.set(Mark::Article(ArticleId([byte * 6; 32])), true));
    assert_eq!(
        marks.digest().to_string(),
        "a0b009a678744622f03ba8356e5dfd44d429177e68847206132204fda9731bfa"
    );
}
