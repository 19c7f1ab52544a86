use super::*;

#[test]
fn the_trie_is_the_same_however_its_marks_came_and_went() {
    let mark =
        |cell: u8, seq| Mark::Tip(Place { cell: CellId([cell; 32]), seq, id: EntryId([0; 32]) });
    let (mut direct, mut winding) = (Frontier::default(), Frontier::default());
    for (cell, seq) in (0..200).map(|cell| (cell, 0)).chain((1..100).map(|seq| (7, seq))) {
        direct.set(mark(cell, seq), true);
        winding.set(mark(cell, seq + 1000), true);
        winding.digest(Branch::ROOT);
        winding.set(mark(cell, seq), true);
        winding.set(mark(cell, seq + 1000), false);
    }
    assert_eq!(direct.digest(Branch::ROOT), winding.digest(Branch::ROOT));
    winding.set(mark(7, 50), false);
    assert_ne!(direct.digest(Branch::ROOT), winding.digest(Branch::ROOT));
}

#[test]
fn the_trie_has_its_golden_digest() {
    let mut frontier = Frontier::default();
    (0..40).for_each(|byte| frontier.set(Mark::Article(ArticleId([byte * 6; 32])), true));
    assert_eq!(
        frontier.digest(Branch::ROOT).to_string(),
        "a0b009a678744622f03ba8356e5dfd44d429177e68847206132204fda9731bfa"
    );
}
