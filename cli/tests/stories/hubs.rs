use std::time::Duration;

use creatura_actors::api::RunOperation;
use creatura_actors::machine::now;
use creatura_actors::node::{Node, Parts};
use creatura_actors::{Home, block_on};
use creatura_ledger::Timestamp;
use creatura_ledger::store::MemoryDisk;
use creatura_mesh::http::WithHttp;
use creatura_mesh::p2p::Libp2p;
use creatura_mesh::{Operation, Target};

use crate::harness::*;
use crate::relay::*;

/// Each in turn runs its node until the hub has what it wrote, and never calls `sync`.
fn take_turns(laptop: &Vessel, desk: &Vessel, watcher: &Vessel, tag: &str) {
    for vessel in [laptop, desk, laptop] {
        vessel.write(warnings(&format!("{tag}-{}", vessel.name), 300)).ok();
        vessel.up("--listen off");
        until("the hub has all of it", || {
            watcher.json("cell sync")["digest"] == vessel.status()["digest"]
        });
        vessel.run("down").ok();
    }
    desk.run("cell sync").ok();
    assert_eq!(laptop.ledger(), desk.ledger());
    assert_eq!(desk.ledger().matches(&format!("\"{tag}-")).count(), 900);
}

fn never_up_together(way: fn(&Hub) -> String) {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "");
    assert_eq!(laptop.json(&format!("cell add-hub --yes {}", way(&hub)))["hub"], hub.key);
    let (desk, watcher) = (laptop.by_files("desk"), laptop.by_files("watcher"));
    take_turns(&laptop, &desk, &watcher, "before");
    hub.wipe();
    take_turns(&laptop, &desk, &watcher, "after");

    // The hub alone brings a newcomer what was written before it was wiped.
    let newcomer = laptop.by_files("newcomer");
    newcomer.run("cell sync").ok();
    assert_eq!(newcomer.entries("--kind warning").len(), 1800);
}

#[test]
fn vessels_that_are_never_up_together_converge_over_libp2p() {
    never_up_together(|hub| hub.address.clone());
}

#[test]
fn vessels_that_are_never_up_together_converge_over_http() {
    never_up_together(|hub| hub.url.clone());
}

#[test]
fn running_nodes_keep_up_through_a_proxy_and_refill_a_wiped_hub() {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "");
    let proxy = Proxy::before(&hub, Some);
    laptop.run(&format!("cell add-hub --yes {}/", proxy.url)).ok();
    let desk = laptop.by_files("desk");
    for vessel in [&laptop, &desk] {
        vessel.up("--listen off");
    }
    laptop.run("cell claim secret-project").ok();
    until("the claim arrives", || desk.ledger().contains("secret-project"));
    desk.run("cell claim secret-project").fails(3, "held by shell on laptop");
    hub.wipe();
    desk.run("cell warn later --evidence e").ok();
    converge(&[&laptop, &desk]);

    let public = hub.get("/metrics") + &hub.get("/healthz");
    let status = laptop.status();
    for private in ["secret-project", "laptop", "entries"]
        .into_iter()
        .chain(["vessel", "fleet", "digest"].map(|it| &status[it].as_str().unwrap()[..8]))
    {
        assert!(!public.contains(private), "{public}");
    }
}

#[test]
fn vessels_that_listen_nowhere_connect_through_the_hub() {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.address)).ok();
    let desk = laptop.by_files("desk");
    for vessel in [&laptop, &desk] {
        vessel.up("--listen off");
    }
    let linked = || laptop.peers().contains(&"desk".to_owned());
    until("there is a circuit", linked);
    // More than a circuit carries by default, and the hub has no room for it.
    hub.kill();
    until("the circuit is gone", || !linked());
    std::fs::write(desk.file("big"), vec![7; 3 << 20]).unwrap();
    let artifact = desk.json(&format!("cell share {}", desk.file("big")))["artifact"]
        .as_str()
        .unwrap()
        .to_owned();
    hub.restart_with("--quota 1KB");
    until("the circuit is back", || linked() && laptop.ledger().contains(&artifact));
    assert_eq!(
        laptop.json(&format!("cell fetch {artifact} --out {}", laptop.file("big")))["size"],
        3 << 20
    );
}

#[test]
fn several_hubs_serve_and_each_is_held_to_its_key() {
    let laptop = Vessel::founded("laptop");
    let (mut first, second) = (Hub::for_fleet(&laptop, ""), Hub::for_fleet(&laptop, ""));
    laptop
        .run(&format!("cell add-hub --yes {} {}", first.address, second.url))
        .fails(1, "different hubs");
    let third = Hub::for_fleet(&laptop, "");
    for address in [&third.address, &third.url] {
        laptop.run(&format!("cell add-hub {address} --key {}", first.key)).fails(1, &third.key);
    }
    assert!(third.get("/metrics").contains("requests_served_total 0\n"));
    laptop.run(&format!("cell add-hub {} {} --key {}", first.address, first.url, first.key)).ok();
    for address in [&first.address, &first.url, &second.url] {
        laptop.run(&format!("cell add-hub --yes {address}")).ok();
    }
    let desk = laptop.by_files("desk");
    desk.run(&format!("cell add-hub --yes {}", first.url)).fails(1, "only the owner");
    assert_eq!(desk.json("cell sync")["reached"].as_array().unwrap().len(), 2);

    let old = first.key.clone();
    first.kill();
    std::fs::remove_file(first.file("hub.key")).unwrap();
    first.start();
    desk.run(&format!("cell sync --yes --hub {}", first.url)).fails(1, "another node answers");
    desk.run(&format!("cell sync --yes --hub {}", first.address)).fails(1, "can't sync");
    laptop.run(&format!("cell add-hub --yes {}", first.url)).fails(1, "revoke the old one");
    laptop.run(&format!("cell revoke {} --reason lost --yes", &old[..8])).ok();
    laptop.run(&format!("cell add-hub --yes {}", first.url)).ok();
    desk.run("cell sync").ok();
    desk.run(&format!("cell sync --yes --hub {}", first.url)).ok();

    laptop.run(&format!("cell revoke {} --reason sold --yes", second.key)).ok();
    laptop.run(&format!("cell sync --yes --hub {}", second.url)).fails(1, "revoked");
    let address = desk.up("")["listen"][0].as_str().unwrap().to_owned();
    laptop.run(&format!("cell add-hub --yes {address}")).fails(1, "not a hub");
}

/// A sync by the vessel's own keys, from a clock that is six minutes slow.
fn sync_from_the_past(vessel: &Vessel, hub: &str) -> String {
    let me = Home::new(&vessel.home).unwrap().identity().unwrap();
    let driver = WithHttp::new(me.fleet(), Some(Libp2p::new(me.keys().node())));
    let slow =
        || Timestamp::from_millis(now().millis() - Duration::from_secs(360).as_millis() as u64);
    let mut parts = Parts::new(me, MemoryDisk::default(), driver, slow, [7; 32]);
    parts.mesh.background = false;
    let operation = RunOperation::new(Operation::Sync, vec![Target::Hub(hub.to_owned())]);
    let synced =
        block_on(async { Node::start(parts).await.unwrap().handle().call(operation).await });
    synced.unwrap().unwrap().0.legs[0].problem.clone().unwrap()
}

#[test]
fn the_hub_refuses_each_request_that_it_should() {
    let laptop = Vessel::founded("laptop");
    let (mut hub, other_hub) = (Hub::for_fleet(&laptop, ""), Hub::for_fleet(&laptop, ""));
    let proxy = Proxy::before(&hub, Some);
    let sync = format!("cell sync --yes --hub {}", proxy.url);
    let desk = laptop.by_files("desk");
    desk.run(&sync).ok();
    let (recorded, _) =
        proxy.take().into_iter().rfind(|(_, verdict)| verdict == "200 served").unwrap();
    let send = |request: &Message, to: &Hub| request.send(&to.url).unwrap().verdict();

    assert_eq!(send(&recorded, &hub), "401 replayed");
    hub.kill();
    hub.start();
    assert_eq!(send(&recorded, &hub), "401 epoch");
    assert_eq!(send(&recorded, &other_hub), "401 other-receiver");

    let mut changed = recorded.clone();
    *changed.body.last_mut().unwrap() ^= 1;
    assert_eq!(send(&changed, &hub), "401 tampered");
    let time = recorded.header("X-Creatura-Time").unwrap();
    let head = recorded.head.replace(time, &(time.parse::<u64>().unwrap() + 1).to_string());
    assert_eq!(send(&Message { head, ..recorded.clone() }, &hub), "401 tampered");

    let verdicts = || {
        Vec::from_iter(
            proxy
                .take()
                .into_iter()
                .map(|(_, verdict)| verdict)
                .collect::<std::collections::BTreeSet<_>>(),
        )
    };
    for way in [&proxy.url, &hub.address] {
        assert!(sync_from_the_past(&desk, way).contains("ahead of this machine's"));
    }
    assert_eq!(verdicts(), ["401 clock"]);

    let foreigner = Vessel::founded("foreigner");
    for way in [&proxy.url, &hub.address] {
        foreigner.run(&format!("cell sync --yes --hub {way}")).fails(1, "another fleet");
    }
    assert_eq!(verdicts(), ["403 other-fleet"]);

    laptop.run("cell revoke desk --reason lost --yes").ok();
    laptop.run(&format!("cell sync --yes --hub {}", hub.url)).ok();
    let twin = Vessel::copy_of(&desk.home);
    desk.run(&sync).fails(1, "this machine was revoked");
    assert_eq!(verdicts(), ["403 revoked"]);
    twin.run(&format!("cell sync --yes --hub {}", hub.address))
        .fails(1, "this machine was revoked");
}

#[test]
fn twenty_runners_with_one_secret_write_at_once_with_no_fork() {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "");
    laptop.run("cell invite --runner ci").fails(1, "add-hub URL");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let secret = laptop.json("cell invite --runner ci")["token"].as_str().unwrap().to_owned();
    let on = |runner: &Vessel, line: &str| {
        Ran::of(runner.command(line).env("CREATURA_RUNNER", &secret), "")
    };

    std::thread::scope(|scope| {
        for n in 0..20 {
            scope.spawn(move || {
                let runner = Vessel::empty("runner");
                for step in ["claim job-N", "progress job-N built", "release job-N"] {
                    on(&runner, &format!("cell {}", step.replace('N', &n.to_string()))).ok();
                }
            });
        }
    });
    laptop.run("cell sync").ok();
    let entries = laptop.entries("--cell @ci");
    let cells =
        std::collections::BTreeSet::from_iter(entries.iter().map(|it| it["cell"].to_string()));
    assert_eq!((entries.len(), cells.len(), &laptop.status()["forks"]), (80, 20, &0.into()));

    let late = Vessel::empty("late");
    on(&late, "cell claim job-7").fails(3, "job-7 is done");
    on(&laptop, "cell board").fails(1, "another vessel's home");
    std::fs::write(laptop.file("note"), "text").unwrap();
    let shared = laptop.json(&format!("cell share {}", laptop.file("note")));
    on(&late, &format!("cell fetch {} --out -", shared["artifact"].as_str().unwrap()))
        .fails(1, "not sealed for this machine");
    let shared = laptop.json(&format!("cell share {} --to ci", laptop.file("note")));
    assert_eq!(
        on(&late, &format!("cell fetch {} --out -", shared["artifact"].as_str().unwrap())).ok(),
        "text"
    );

    hub.kill();
    on(&late, "cell warn unheard --evidence e").fails(1, "written only on this runner");
    hub.start();
    laptop.run("cell revoke ci --reason leaked --yes").ok();
    on(&Vessel::empty("thief"), "cell claim anything").fails(1, "was revoked");
    assert_eq!(laptop.entries("--cell @ci").len(), 80);
}

#[test]
fn a_node_that_stops_first_gives_the_hub_what_it_wrote() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let desk = laptop.by_files("desk");
    laptop.up("--listen off");
    until("the hub is connected", || laptop.peers().len() == 1);
    laptop.run("cell warn parting --evidence e").ok();
    laptop.run("down").ok();
    desk.run("cell sync").ok();
    assert!(desk.ledger().contains("parting"));
}

#[test]
fn a_runner_claims_nothing_from_a_hub_that_is_empty_or_gone() {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let secret = laptop.run("cell invite --runner ci").ok();
    let claim = || {
        Ran::of(
            Vessel::empty("ci").command("cell claim k").env("CREATURA_RUNNER", secret.trim()),
            "",
        )
    };
    laptop.run("cell claim k").ok();
    hub.wipe();
    claim().fails(4, "is empty");
    laptop.run("cell sync").ok();
    claim().fails(3, "held by shell on laptop");
    hub.kill();
    claim().fails(4, "did not answer");
}

#[test]
fn a_hub_whose_disk_is_full_is_not_healthy() {
    if !in_namespaces("-rm") {
        return;
    }
    let (laptop, folder) = (Vessel::founded("laptop"), tempfile::tempdir().unwrap());
    let mut mount = std::process::Command::new("mount");
    Ran::of(mount.args(["-t", "tmpfs", "-o", "size=12m", "small"]).arg(folder.path()), "").ok();
    laptop.run(&format!("cell owner-key --out {}/owner.pub", folder.path().display())).ok();
    let hub = Hub::in_folder(folder, "");
    assert_eq!(hub.get("/healthz"), "ok\n");
    assert!(std::fs::write(hub.file("filler"), vec![1; 12 << 20]).is_err());
    assert_eq!(hub.get("/healthz"), "the disk is full\n");
    std::fs::remove_file(hub.file("filler")).unwrap();
    assert_eq!(hub.get("/healthz"), "ok\n");
}
