use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use creatura_actors::api::{Review, Write as WriteActs};
use creatura_actors::{Client, Home};
use creatura_board::Act;
use creatura_ledger::files::{SealError, seal, unseal};

use crate::harness::*;
use crate::relay::*;

const MARK: &str = "confidential-content";

/// Each block differs, so that blocks out of order would show.
fn make(path: &str, megabytes: usize) {
    let mut file = File::create(path).unwrap();
    for block in 0..megabytes * 10 {
        file.write_all(format!("{MARK}{block:05}").repeat(4000).as_bytes()).unwrap();
    }
}

#[track_caller]
fn assert_same(a: &str, b: &str) {
    Ran::of(Command::new("cmp").args([a, b]), "").ok();
}

fn share(vessel: &Vessel, rest: &str) -> String {
    vessel.json(&format!("cell share {rest}"))["artifact"].as_str().unwrap().to_owned()
}

/// The most memory that the process has held, in bytes. Only Linux tells.
fn peak(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

fn peak_of(vessel: &Vessel, line: &str) -> Option<u64> {
    let (mut process, mut most) =
        (vessel.command(line).stdout(Stdio::null()).spawn().unwrap(), None);
    until("the command ends", || {
        most = most.max(peak(process.id()));
        process.try_wait().unwrap().is_some()
    });
    assert!(process.wait().unwrap().success());
    most
}

#[test]
fn two_hundred_megabytes_arrive_whole_in_bounded_memory_and_unseen_by_the_hub() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let desk = laptop.by_files("desk");
    let (original, copy) = (laptop.file("confidential-name.bin"), desk.file("copy"));
    make(&original, 200);
    let mut peaks = vec![peak_of(&laptop, &format!("cell share {original}"))];
    let artifact = laptop.json("cell files")["files"][0]["artifact"].as_str().unwrap().to_owned();
    // It went up by HTTP from a command, and comes down by libp2p to a node.
    laptop.run(&format!("cell add-hub --yes {} --replace", hub.address)).ok();
    desk.run("cell sync").ok();
    desk.up("--listen off");
    peaks.extend([
        peak_of(&desk, &format!("cell fetch {} --out {copy}", &artifact[..8])),
        peak(desk.pid().unwrap()),
        peak(hub.pid()),
    ]);
    assert_same(&original, &copy);
    assert!(
        !cfg!(target_os = "linux") || peaks.iter().all(|it| it.unwrap() < 150_000_000),
        "{peaks:?}"
    );

    assert!(hub.shelved(&artifact).metadata().unwrap().len() > 200_000_000);
    let search =
        |word| Ran::of(Command::new("grep").args(["-rlF", word]).arg(hub.file("data")), "").code;
    assert_eq!([search("confidential"), search("age-encryption.org")], [Some(1), Some(0)]);
    assert_eq!(desk.json("cell files")["files"][0]["name"], "confidential-name.bin");
}

#[test]
fn a_changed_byte_is_refused_and_a_broken_transfer_resumes() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    let (passed, limit) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(usize::MAX)));
    let (count, allowed) = (passed.clone(), limit.clone());
    let proxy = Proxy::before(&hub, move |answer| {
        (count.fetch_add(answer.body.len(), Ordering::Relaxed) < allowed.load(Ordering::Relaxed))
            .then_some(answer)
    });
    laptop.run(&format!("cell add-hub --yes {}", proxy.url)).ok();
    let desk = laptop.by_files("desk");
    let (original, copy) = (laptop.file("report"), desk.file("copy"));
    make(&original, 6);
    let artifact = share(&laptop, &original);
    let fetch = format!("cell fetch {artifact} --out {copy}");

    let flip = |path: &Path| {
        let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
        file.read_exact_at(&mut byte, 5_000_000).unwrap();
        file.write_all_at(&[byte[0] ^ 1], 5_000_000).unwrap();
    };
    flip(&hub.shelved(&artifact));
    assert!(
        desk.run(&format!("cell fetch {artifact} --out -"))
            .fails(1, "does not match")
            .out
            .is_empty()
    );
    desk.run(&fetch).fails(1, "does not match");
    flip(&hub.shelved(&artifact));

    passed.store(0, Ordering::Relaxed);
    limit.store(4_000_000, Ordering::Relaxed);
    desk.run(&fetch).fails(1, "can't fetch");
    assert!(!Path::new(&copy).exists());
    passed.store(0, Ordering::Relaxed);
    desk.run(&fetch).ok();
    assert_same(&original, &copy);
    assert!(passed.load(Ordering::Relaxed) < 2_100_000);
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o600);

    // A copy that rots on this machine is fetched again.
    limit.store(usize::MAX, Ordering::Relaxed);
    flip(&desk.home.join("files").join(&artifact));
    desk.run(&fetch).ok();
    assert_same(&original, &copy);
}

#[test]
fn any_peer_serves_a_file_that_only_its_recipients_open() {
    let laptop = Vessel::running("laptop");
    let (desk, server, other) =
        (laptop.by_ticket("desk"), laptop.by_ticket("server"), laptop.by_ticket("other"));
    let path = laptop.file("note");
    fs::write(&path, MARK).unwrap();
    let artifact = share(&laptop, &format!("{path} --to desk --to server"));
    let fetch = format!("cell fetch {artifact} --out -");
    other.run(&fetch).fails(1, "not sealed for this machine");
    let keys = Home::new(&other.home).unwrap().identity().unwrap().keys().clone();
    let stolen = File::open(laptop.home.join("files").join(&artifact)).unwrap();
    assert!(matches!(unseal(&keys, stolen).err(), Some(SealError::NotForUs)));

    desk.up("");
    assert_eq!(desk.run(&fetch).ok(), MARK);
    converge(&[&laptop, &desk]);
    server.run("cell sync").ok();
    laptop.run("down").ok();
    assert_eq!(server.run(&fetch).ok(), MARK);

    laptop.run("cell revoke other --reason lost --yes").ok();
    laptop.run(&format!("cell share {path} --to other")).fails(1, "was revoked");
    assert_eq!(
        laptop.json(&format!("cell share {path}"))["recipients"].as_array().unwrap().len(),
        3
    );
    laptop.run(&format!("cell share {}", laptop.file(""))).fails(1, "is a folder");
    File::create(&path).unwrap().set_len((1 << 30) + 1).unwrap();
    laptop.run(&format!("cell share {path}")).fails(1, "larger than 1 GiB");
    laptop.run("cell fetch zz --out -").fails(1, "no shared file");
}

#[test]
fn a_files_name_never_decides_where_it_is_written() {
    let laptop = Vessel::founded("laptop");
    let (home, trap) = (Home::new(&laptop.home).unwrap(), laptop.file("trap"));
    let client = Client::new(home.clone());
    let me =
        client.call_blocking(creatura_actors::api::ReadFleet::new()).unwrap().vessels.remove(0);
    let name = format!("../../../../../../{trap}\x1b[2J");
    let (artifact, size) =
        home.file_store().put(|out| seal(&name, MARK.as_bytes(), &[me.seal], out)).unwrap();
    let acts = vec![Act::File { artifact, size, recipients: vec![me.id], label: None }];
    client
        .call_blocking(WriteActs::new("shell".parse().unwrap(), None, acts, Review::Nothing))
        .unwrap();

    let folder = laptop.file("downloads");
    fs::create_dir(&folder).unwrap();
    laptop.run(&format!("cell fetch {artifact} --out {folder}")).fails(1, "is a folder");
    let printed = laptop.run(&format!("cell fetch {artifact} --out {folder}/mine")).ok()
        + &laptop.run("cell files").ok();
    assert!(printed.contains("trap") && !printed.contains('\x1b'));
    assert_eq!(fs::read_to_string(format!("{folder}/mine")).unwrap(), MARK);
    assert_eq!(
        (fs::read_dir(&folder).unwrap().count(), fs::read_dir(laptop.file("")).unwrap().count()),
        (1, 2)
    );
}

#[test]
fn a_hub_keeps_to_its_quota_and_retention_and_is_restocked() {
    let laptop = Vessel::founded("laptop");
    let mut hub = Hub::for_fleet(&laptop, "--quota 3MB");
    laptop.run(&format!("cell add-hub --yes {}", hub.address)).ok();
    let (desk, path) = (laptop.by_files("desk"), laptop.file("report"));
    make(&path, 2);
    let artifact = share(&laptop, &path);
    hub.kill();
    hub.start();
    let over = laptop.run(&format!("cell share {path}"));
    assert!(over.err.contains("quota") && over.ok().contains("No hub has it"));

    hub.restart_with("");
    hub.wipe();
    laptop.run("cell sync").ok();
    assert!(hub.shelved(&artifact).exists());
    hub.wipe();
    laptop.up("--listen off");
    until("the node has restocked the hub", || hub.shelved(&artifact).exists());
    laptop.run("down").ok();

    hub.restart_with("--retention 1s");
    until("the file expires", || !hub.shelved(&artifact).exists());
    desk.run(&format!("cell fetch {artifact} --out -")).fails(1, "has expired");
}
