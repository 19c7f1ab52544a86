//! Creatura beside Hypercore and etcd, on loopback. `docs/performance.md` has the method.
//!
//! `cargo bench --bench peers [-- PART…]`

mod commands;
mod crowd;
#[allow(dead_code)]
#[path = "../../tests/stories/harness.rs"]
mod harness;
mod locks;
mod measure;
#[allow(dead_code)]
#[path = "../../tests/stories/relay.rs"]
mod relay;
mod revoking;
mod rivals;
mod runners;
mod scale;
mod syncing;
mod tasks;
mod workers;

const PARTS: [(&str, fn()); 12] = [
    ("catch-up", syncing::catch_up),
    ("live", syncing::live),
    ("commands", commands::commands),
    ("locks", locks::locks),
    ("scale", scale::scale),
    ("tasks", tasks::tasks),
    ("drain", tasks::drain),
    ("workers", workers::workers),
    ("revocation", revoking::revocation),
    ("runners", runners::runners),
    ("age", scale::age),
    ("crowd", crowd::crowd),
];

fn main() {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    if let Some(odd) = asked.iter().find(|it| PARTS.iter().all(|(name, _)| name != it)) {
        eprintln!("there is no part `{odd}`; choose among {}", PARTS.map(|it| it.0).join(", "));
        std::process::exit(2);
    }
    for (name, part) in PARTS {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            println!("{name}");
            part();
        }
    }
}
