use super::*;
use crate::view::{Key, View};

/// Lists each entry's payload, and counts the articles.
const fn notes(version: u32) -> View {
    View {
        name: "notes",
        version,
        derived: b"!",
        local: b"?",
        add_entry: |ledger, entry, arrival| {
            ledger.tables.put(Key::of(b'!').and(entry.payload()), &arrival.is_replay);
            Ok(())
        },
        add_article: |ledger, _| {
            let count = ledger.tables.get::<u8>(&Key::of(b'!'))?.unwrap_or_default();
            ledger.tables.put(Key::of(b'!'), &(count + 1));
            Ok(())
        },
        take_back: |ledger, entry| {
            ledger.tables.remove(Key::of(b'!').and(entry.payload())).map(drop)
        },
        ..View::EMPTY
    }
}

static FIRST: View = notes(1);
static SECOND: View = notes(2);

impl Machine {
    fn reopened(self, view: Option<&'static View>) -> Self {
        drop(self.ledger);
        let mut machine = Self::new(self.me, self.disk);
        view.into_iter().for_each(|view| machine.ledger.attach(view).unwrap());
        machine
    }

    /// Whether the view took that note in late, if it has it.
    fn is_replayed(&self, text: &str) -> Option<bool> {
        self.ledger.tables.get(&Key::of(b'!').and(text.as_bytes())).unwrap()
    }
}

#[test]
fn a_view_catches_up_on_what_it_missed_and_is_built_again_for_a_new_version() {
    let mut laptop = Machine::founder(1).reopened(Some(&FIRST));
    laptop.write("seen", 1);
    let local = |ledger: &mut Ledger| {
        ledger.tables.put(Key::of(b'?'), &7u8);
        Ok(())
    };
    laptop.ledger.transact(at(1), local).unwrap();
    let mut laptop = laptop.reopened(None);
    laptop.write("missed", 2);

    let laptop = laptop.reopened(Some(&FIRST));
    assert_eq!(["seen", "missed"].map(|text| laptop.is_replayed(text)), [Some(false), Some(true)]);
    let laptop = laptop.reopened(Some(&SECOND));
    assert_eq!(["seen", "missed"].map(|text| laptop.is_replayed(text)), [Some(true); 2]);
    assert_eq!(
        [b'!', b'?'].map(|table| laptop.ledger.tables.get(&Key::of(table))),
        [Ok(Some(1u8)), Ok(Some(7))]
    );
}

#[test]
fn a_view_forgets_void_entries_even_if_it_missed_the_revocation() {
    for view in [Some(&FIRST), None] {
        let mut laptop = Machine::founder(1).reopened(Some(&FIRST));
        let mut lost = laptop.invite(2, "lost");
        lost.write("stolen", 1);
        laptop.write("own", 1);
        laptop.hear(&lost, 2);
        assert!(laptop.is_replayed("stolen").is_some());

        let mut laptop = laptop.reopened(view);
        laptop
            .ledger
            .revoke(laptop.me.owner_key().unwrap(), lost.me.vessel(), "lost", &[], at(3))
            .unwrap();
        let laptop = laptop.reopened(Some(&FIRST));
        assert_eq!(["stolen", "own"].map(|text| laptop.is_replayed(text).is_some()), [false, true]);
    }
}

#[test]
fn on_a_full_disk_a_view_is_built_in_memory() {
    for has_room_later in [true, false] {
        let mut laptop = Machine::founder(1);
        laptop.write("old", 1);
        laptop.disk.set_full(true);
        laptop.ledger.attach(&FIRST).unwrap();
        assert_eq!(laptop.try_write("refused", 2), Err(StoreError::Full));
        assert_eq!(["old", "refused"].map(|text| laptop.is_replayed(text)), [Some(true), None]);
        assert_eq!(laptop.ledger.tables.rows_back(Key::of(b'!').all()).count(), 2);

        laptop.disk.set_full(!has_room_later);
        if has_room_later {
            laptop.write("new", 3);
        }
        let laptop = laptop.reopened(Some(&FIRST));
        assert_eq!(
            ["old", "new"].map(|text| laptop.is_replayed(text)),
            [Some(true), has_room_later.then_some(false)]
        );
    }
}
