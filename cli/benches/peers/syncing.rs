//! Entries between two vessels, and between two Hypercores.

use ed25519_dalek::{Signer, SigningKey};

use crate::harness::{Vessel, converge, fleet};
use crate::measure::*;
use crate::rivals::hypercore;

const ENTRIES: usize = 100_000;
const TURNS: usize = 5;
const LIVE_ENTRIES: usize = 500;

pub(crate) fn catch_up() {
    let sources = [history(1, 1000), history(10, 1)];
    let (mut ours, mut disk) = ([Vec::new(), Vec::new()], [String::new(), String::new()]);
    let (mut theirs, mut limits) = (Vec::new(), Vec::new());
    for _ in 0..TURNS {
        for (at, source) in sources.iter().enumerate() {
            let (new, took) = source.follower();
            converge(&[source, &new]);
            disk[at] = new.disk_share();
            ours[at].push(ENTRIES as f64 / took);
        }
        theirs.push(hypercore("catch-up", ENTRIES));
        limits.push(signatures_a_second());
    }
    report("Hypercore, entries a second", spread(&theirs, 0));
    report("verify_strict alone, on all cores", spread(&limits, 0));
    let shapes = ["one cell that wrote in batches", "ten cells that wrote by turns"];
    for ((shape, ours), disk) in shapes.iter().zip(ours).zip(disk) {
        report(
            &format!("Creatura, {shape}"),
            format!("{}; ratio {}", spread(&ours, 0), ratios(&ours, &theirs)),
        );
        report("its disk", disk);
    }
}

fn history(cells: usize, at_once: usize) -> Vessel {
    let source = Vessel::running("source");
    for turn in 0..ENTRIES / at_once {
        let notes = (0..at_once).map(|it| note(turn * at_once + it));
        source.act(&format!("writer-{}", turn % cells), notes.collect());
    }
    source
}

fn signatures_a_second() -> f64 {
    const EACH: usize = 20_000;
    let (key, message) = (SigningKey::from_bytes(&[7; 32]), [7; PAYLOAD_BYTES]);
    let (signature, key) = (key.sign(&message), key.verifying_key());
    let cores = std::thread::available_parallelism().unwrap().get();
    let check = || {
        (0..EACH)
            .for_each(|_| key.verify_strict(std::hint::black_box(&message), &signature).unwrap())
    };
    (cores * EACH) as f64
        / seconds(|| std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(check))))
}

pub(crate) fn live() {
    let [writer, reader] = fleet(["writer", "reader"]);
    converge(&[&writer, &reader]);
    let pass = |number| writer.pass(&reader, number);
    let turn = |_| (median((0..LIVE_ENTRIES).map(pass).collect()), hypercore("live", LIVE_ENTRIES));
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..TURNS).map(turn).unzip();
    let file = std::fs::File::create(writer.file("probe")).unwrap();
    let flush = |_| {
        1e3 * seconds(|| {
            std::io::Write::write_all(&mut &file, &[7; PAYLOAD_BYTES])
                .and(file.sync_data())
                .unwrap()
        })
    };
    report(
        "one append and fdatasync on this disk",
        format!("{:.2} ms", median((0..LIVE_ENTRIES).map(flush).collect())),
    );
    report("Hypercore, unflushed, ms", spread(&theirs, 2));
    report(
        "Creatura, flushed on both",
        format!("{}; ratio {}", spread(&ours, 2), ratios(&ours, &theirs)),
    );
}
