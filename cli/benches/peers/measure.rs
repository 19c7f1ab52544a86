//! Clocks, scales and the report.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use creatura_actors::api::{Export, GetStatus, ReadArrivals, Review, Write};
use creatura_actors::{Client, Home};
use creatura_board::Act;
use creatura_ledger::Filter;
use creatura_ledger::sync::Record;
use serde_json::json;

use crate::harness::{Ran, Vessel};
use crate::relay::Hub;

const WAIT_MAX: Duration = Duration::from_secs(900);
/// Of each payload that is sent, and of each of Hypercore's blocks.
pub(crate) const PAYLOAD_BYTES: usize = 250;

pub(crate) fn report(what: &str, figure: String) {
    println!("  {what:<58}{figure}");
}

pub(crate) fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median of several runs, with the least and the most.
pub(crate) fn spread(figures: &[f64], decimals: usize) -> String {
    let [least, most] =
        [f64::min, f64::max].map(|pick| figures.iter().copied().reduce(pick).unwrap());
    format!("{:.decimals$} ({least:.decimals$} to {most:.decimals$})", median(figures.into()))
}

/// The same of each run's ratio.
pub(crate) fn ratios(ours: &[f64], theirs: &[f64]) -> String {
    spread(&Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs)), 2)
}

/// The median milliseconds of each whole process. They take turns, so that noise is shared, with a
/// pause, so that none pays for what another has left its peers to do.
pub(crate) fn race<const N: usize>(
    runs: usize,
    commands: [&dyn Fn(usize) -> (Command, String); N],
) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for run in 0..runs {
        for (command, times) in commands.iter().zip(&mut times) {
            let (mut command, input) = command(run);
            std::thread::sleep(Duration::from_millis(10));
            times.push(1e3 * seconds(|| _ = Ran::of(&mut command, input).ok()));
        }
    }
    times.map(median)
}

pub(crate) fn wait(pause: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < WAIT_MAX, "gave up waiting");
        std::thread::sleep(pause);
    }
}

/// A process's `VmRSS` or `VmHWM`.
pub(crate) fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|it| it.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub(crate) fn bytes_on_disk(folder: &Path) -> f64 {
    let listed = Ran::of(Command::new("du").arg("-sk").arg(folder), "").ok();
    listed.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0
}

/// A hub that `owner` has announced by its URL. Cargo builds only this package's program for a benchmark.
pub(crate) fn hub_for(owner: &Vessel) -> Hub {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--profile", "bench", "--bin", "creatura-hub"]);
    // ring's build script watches what Cargo has set for this package, and would be built again with all above it.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            build.env_remove(name);
        }
    }
    assert!(
        build.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).status().unwrap().success()
    );
    let hub = Hub::for_fleet(owner, "");
    owner.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    hub
}

/// An entry whose payload has [`PAYLOAD_BYTES`], and does not compress to nothing.
pub(crate) fn note(number: usize) -> Act {
    let hashes = (0..4u8).map(|part| {
        creatura_ledger::Digest::of("note", &[&number.to_be_bytes(), &[part]]).to_string()
    });
    let text = &String::from_iter(hashes)[..PAYLOAD_BYTES - r#"{"text":""}"#.len()];
    Act::Custom {
        name: "x-note".into(),
        fields: [("text".to_owned(), json!(text))].into_iter().collect(),
    }
}

impl Vessel {
    pub(crate) fn local(&self) -> Client {
        Client::new(Home::new(&self.home).unwrap())
    }

    /// What an entry takes on its disk, against what is signed: the header and the payload.
    pub(crate) fn disk_share(&self) -> String {
        let (mut entries, mut signed) = (0.0, 0.0);
        let counting = self.local();
        let counting = counting.each_page(Export::new(None), |records| {
            for record in records {
                if let Record::Entry(entry) = record {
                    entries += 1.0;
                    signed += (entry.header.0.len() + entry.payload.len()) as f64;
                }
            }
            true
        });
        pollster::block_on(counting).unwrap();
        let [all, index] = [self.store(), self.store().join("index")].map(|it| bytes_on_disk(&it));
        format!(
            "{:.0} bytes an entry, {:.0} of them index: {:.2}×",
            all / entries,
            index / entries,
            all / signed
        )
    }

    pub(crate) fn entry_count(&self) -> u64 {
        self.local().call_blocking(GetStatus::new()).unwrap().entries
    }

    /// Returns once they are flushed.
    pub(crate) fn act(&self, cell: &str, acts: Vec<Act>) {
        let written = self.local().call_blocking(Write::new(
            cell.parse().unwrap(),
            None,
            acts,
            Review::Nothing,
        ));
        assert!(written.unwrap().acted.denial.is_none());
    }

    /// The milliseconds from the start of a write here until `reader` has flushed it too.
    pub(crate) fn pass(&self, reader: &Self, number: usize) -> f64 {
        std::thread::sleep(Duration::from_millis(5));
        let home = reader.local();
        let arrivals = || home.call_blocking(ReadArrivals::new(Filter::default(), None)).unwrap().1;
        let (before, acts) = (arrivals(), vec![note(number)]);
        1e3 * seconds(|| {
            self.act("writer", acts);
            wait(Duration::from_micros(50), || arrivals() > before);
        })
    }

    /// A new vessel that has caught up with this one over QUIC, and the seconds from its start.
    pub(crate) fn follower(&self) -> (Self, f64) {
        let (new, count, status) = (self.by_files("new"), self.entry_count(), self.status());
        let mut addresses =
            status["listen"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let quic = addresses.find(|it| it.contains("quic")).unwrap();
        let took = seconds(|| {
            new.up(&format!("--peer {quic}"));
            wait(Duration::from_millis(20), || new.entry_count() > count);
        });
        (new, took)
    }
}
