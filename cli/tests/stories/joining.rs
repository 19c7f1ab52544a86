use std::fs;

use crate::harness::*;

/// The home's files that say who it is.
fn identity(vessel: &Vessel) -> [Option<Vec<u8>>; 3] {
    ["vessel.key", "owner.key", "membership"].map(|name| fs::read(vessel.home.join(name)).ok())
}

#[test]
fn a_used_expired_or_damaged_ticket_changes_nothing() {
    let laptop = Vessel::running("laptop");
    let (used, desk) = (laptop.ticket(), Vessel::empty("desk"));
    let expired = laptop.run("cell invite --local --expires 1ms").ok();
    desk.run(&format!("cell join {used}")).ok();
    laptop.kill();
    laptop.up("");
    let before = laptop.status()["digest"].clone();
    for vessel in [Vessel::empty("new"), Vessel::founded("unused")] {
        let was = identity(&vessel);
        vessel.run(&format!("cell join {used}")).fails(1, "already used");
        vessel.run(&format!("cell join {expired}")).fails(1, "expired");
        vessel.run(&format!("cell join {}", &used[..100])).fails(1, "cut short");
        assert_eq!(identity(&vessel), was);
    }
    assert_eq!(laptop.status()["digest"], before);
}

#[test]
fn a_home_in_use_is_not_replaced_and_the_ticket_stays_good() {
    let (laptop, busy) = (Vessel::running("laptop"), Vessel::founded("busy"));
    let endorsement = laptop.endorse(&busy);
    busy.run("cell claim mine").ok();
    let (ticket, was) = (laptop.ticket(), identity(&busy));
    for _without_a_node_then_with in 0..2 {
        busy.run(&format!("cell join {ticket}")).fails(1, "creatura cell leave");
        busy.run(&format!("cell accept --endorsement {endorsement}")).fails(1, "in use");
        busy.run("cell init").fails(1, "already belongs");
        assert_eq!(identity(&busy), was);
        busy.run("up --detach");
    }
    laptop.run(&format!("cell join {ticket}")).fails(1, "already belongs to that fleet");

    let archive = busy.json("cell leave")["archive"].as_str().unwrap().to_owned();
    assert!(
        busy.pid().is_none()
            && busy.run(&format!("cell board --home {archive}")).ok().contains("mine")
    );
    assert_eq!(busy.json(&format!("cell join {ticket} --name busy"))["name"], "busy-2");
}

#[test]
fn someone_who_typed_up_first_can_still_join() {
    let laptop = Vessel::running("laptop");
    laptop.run("cell claim issue-42").ok();
    let (desk, server, stopped) =
        (Vessel::running("desk"), Vessel::running("server"), Vessel::running("stopped"));
    stopped.run("down").ok();
    let pid = desk.pid();
    desk.run(&format!("cell join {}", laptop.ticket())).ok();
    server.run(&format!("cell accept --endorsement {}", laptop.endorse(&server))).ok();
    stopped.run(&format!("cell join {}", laptop.ticket())).ok();
    assert_eq!(desk.pid(), pid);
    let archive = fs::read_dir(&stopped.home)
        .unwrap()
        .map(|it| it.unwrap().path())
        .find(|it| it.join("owner.key").exists());
    assert_eq!(
        stopped.json(&format!("status --home {}", archive.unwrap().display()))["owner"],
        true
    );
    for vessel in [&desk, &server, &stopped] {
        until("it has the board", || vessel.run("cell board").ok().contains("issue-42"));
        let status = vessel.status();
        assert_eq!(
            (&status["fleet"], &status["owner"]),
            (&laptop.status()["fleet"], &false.into())
        );
    }
}

#[test]
fn an_endorsement_is_for_one_key_and_only_the_owner_makes_one() {
    let laptop = Vessel::founded("laptop");
    let desk = Vessel::empty("desk");
    let endorsement = laptop.endorse(&desk);
    for other in [Vessel::empty("new"), Vessel::founded("unused")] {
        let was = identity(&other);
        other
            .run(&format!("cell accept --endorsement {endorsement}"))
            .fails(1, "another machine's key");
        assert_eq!(identity(&other), was);
    }
    let request = desk.file("request");
    desk.run(&format!("cell accept --endorsement {request}")).fails(1, "this is a join request");
    desk.run(&format!("cell accept --endorsement {endorsement}")).ok();
    desk.run(&format!("cell endorse --request {request} --out {}", desk.file("x")))
        .fails(1, "only the owner");
    desk.run("cell invite").fails(1, "only the owner");
}

#[test]
fn an_invite_that_nobody_could_use_names_the_fix() {
    let laptop = Vessel::founded("laptop");
    laptop.run("cell invite").fails(1, "creatura up --listen 0.0.0.0");
    laptop.up("");
    laptop.run("cell invite").fails(1, "only on loopback").fails(1, "creatura up --listen 0.0.0.0");
}

#[test]
fn a_ticket_for_a_node_that_is_down_can_be_tried_again() {
    let (laptop, desk) = (Vessel::empty("laptop"), Vessel::empty("desk"));
    laptop.up(&format!("--listen /ip4/127.0.0.1/tcp/{}", steady_port()));
    let join = format!("cell join {}", laptop.ticket());
    laptop.run("down").ok();
    desk.run(&join).fails(1, "can't reach the inviting machine");
    laptop.up("");
    desk.run(&join).ok();
}

#[test]
fn tickets_and_key_files_survive_editors_and_chats() {
    let mangle =
        |text: &str| format!("\u{feff}\r\n  {}\r\n{} \r\n\r\n", &text[..40], text[40..].trim());
    let edit = |path: &std::path::Path| {
        fs::write(path, mangle(&fs::read_to_string(path).unwrap())).unwrap()
    };
    let laptop = Vessel::founded("laptop");
    ["vessel.key", "owner.key", "membership"].iter().for_each(|name| edit(&laptop.home.join(name)));
    laptop.up("");

    let (pasted, piped) = (Vessel::empty("pasted"), Vessel::empty("piped"));
    Ran::of(pasted.command("cell join").arg(mangle(&laptop.ticket())), "").ok();
    Ran::of(&mut piped.command("cell join -"), mangle(&laptop.ticket())).ok();
    let desk = Vessel::empty("desk");
    let (request, endorsement) = (desk.file("request"), desk.file("endorsement"));
    desk.run(&format!("cell request --out {request}")).ok();
    edit(request.as_ref());
    laptop.run(&format!("cell endorse --request {request} --out {endorsement}")).ok();
    edit(endorsement.as_ref());
    desk.run(&format!("cell accept --endorsement {endorsement}")).ok();
    assert_eq!(laptop.json("cell vessels")["vessels"].as_array().unwrap().len(), 4);
}
