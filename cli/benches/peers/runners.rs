//! An empty runner's first `run`, in a young fleet and in an old one.

use std::cell::RefCell;
use std::time::Duration;

use creatura_actors::api::Import;
use creatura_actors::machine::now;
use creatura_board::{Act, Board};
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::sync::Batch;
use creatura_ledger::trust::{RunnerSecret, Token};
use serde_json::json;

use crate::harness::{Ran, Vessel};
use crate::measure::*;
use crate::relay::Hub;
use crate::scale::fill;

const RUNS: usize = 50;

/// The owner's node runs, and so keeps the checkpoint fresh.
struct Fleet {
    owner: Vessel,
    _hub: Hub,
    secret: String,
}

impl Fleet {
    /// Each past runner had a cell of its own, in which it did one key.
    fn new(cells: usize, past_runners: usize) -> Self {
        let owner = Vessel::running("owner");
        fill(&owner, cells);
        let hub = hub_for(&owner);
        let secret = owner.run("cell invite --runner ci").ok().trim().to_owned();
        let me = RunnerSecret::from_token(&secret).unwrap().identity().unwrap();
        for number in 0..past_runners {
            let mut board = Board::open(MemoryDisk::default().open(), me.owner()).unwrap();
            board.enrol(me.article()).unwrap();
            let key = format!("job-{number}");
            let acts =
                [json!({ "kind": "claim", "key": key }), json!({ "kind": "release", "key": key })];
            let acts = acts.map(|act| serde_json::from_value::<Act>(act).unwrap());
            let cell = me.cell(&format!("runner-{number}").parse().unwrap());
            assert_eq!(board.act(&cell, None, acts, now()).unwrap().entries.len(), 2);
            let mut batch = Batch::default();
            board.export(None).unwrap().records.into_iter().for_each(|record| batch.push(record));
            owner.local().call_blocking(Import::new(batch)).unwrap();
        }
        owner.run("cell sync").ok();
        // The hub's seat, and then its checkpoint.
        wait(Duration::from_secs(1), || owner.run("witnesses").out.contains("hub "));
        owner.run("cell sync").ok();
        Self { owner, _hub: hub, secret }
    }
}

pub(crate) fn runners() {
    let (young, old) = (Fleet::new(10, 10), Fleet::new(1000, 10_000));
    let homes = RefCell::new(Vec::new());
    let first_run = |fleet: &Fleet, number: usize| {
        let runner = Vessel::empty("runner");
        let mut command = runner.command(&format!("cell run new-{number} -- /bin/true"));
        command.env("CREATURA_RUNNER", &fleet.secret);
        homes.borrow_mut().push(runner);
        (command, String::new())
    };
    let [small, large] = race(RUNS, [&|n| first_run(&young, n), &|n| first_run(&old, n)]);
    let figure = format!("{small:.0} ms, {large:.0} ms: {:.2}×", large / small);
    report("a first run, at 10,000 and 10, and 1,000,000 and 10,000", figure);

    let runner = Vessel::empty("runner");
    let on_runner = |line| Ran::of(runner.command(line).env("CREATURA_RUNNER", &old.secret), "");
    on_runner("cell claim task-500-50").fails(3, "is done");
    let whole = seconds(|| _ = on_runner("cell sync").ok());
    assert!(runner.entry_count() >= old.owner.entry_count());
    report("fetching all of the large one instead", format!("{whole:.0} s"));
}
