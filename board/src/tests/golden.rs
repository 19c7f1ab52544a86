//! The bytes of every format, pinned. A difference here breaks fleets that already exist.

use data_encoding::HEXLOWER;
use serde_json::json;

use super::*;

#[test]
fn every_format_has_its_golden_bytes() {
    let mut laptop = Machine::founder(1);
    let mut desk = laptop.invite(2, "desk");
    let addresses = vec!["/ip4/192.0.2.1/tcp/1".to_owned()];
    let machine = Digest::of("creatura machine", &[&laptop.me.fleet().0, b"id"]);
    let hardware =
        json!({ "os": "linux", "arch": "x86_64", "cpus": 2, "memory_gib": 8, "machine": machine });
    let hello = json!({ "name": "laptop", "hardware": hardware, "addresses": addresses });
    laptop.scrawl("hello", hello.to_string().as_bytes());
    for act in [
        Act::Claim(Bid { goal: Some("g".into()), ..Bid::new(key("Caf\u{e9}")) }),
        Act::Progress { work: key("caf\u{e9}"), text: "t".into(), delivered: true },
        Act::release(key("caf\u{e9}"), Some("e".into())),
        claim("k"),
        Act::handoff(key("k"), Some("r".into())),
        Act::Heartbeat {},
        warning("s"),
        Act::File {
            artifact: Digest([5; 32]),
            size: 9,
            recipients: vec![desk.me.vessel()],
            label: Some(vec![6; 4].into()),
        },
    ] {
        laptop.act_in(Some("s1"), act, 2).unwrap();
    }
    desk.hear(&laptop, 3);
    desk.act(claim("k"), 3).unwrap();
    laptop.hear(&desk, 4);
    let repo = Repo::at("git@example.org:acme/shop.git").unwrap();
    let names = vec![Repo::at("git@work:acme/shop.git").unwrap()];
    let said = crate::Repository { repo: repo.clone(), names, commits: vec!["a".repeat(40)] };
    laptop.ledger.introduce(&laptop.me, &said, at(4)).unwrap();
    let work = Work { repo: Some(repo.clone()), ..key("job") };
    let (place, to) = (r#""key":"job","repo":"example.org/acme/shop""#, laptop.me.vessel());
    let [expires, time] = [99, 4].map(|seconds| at(seconds).millis());
    let terms = format!(
        r#""goal":"g","to":"{to}","expires":{expires},"max_attempts":3,"time":{time},"cycle":0"#
    );
    let offer = laptop.decree("offer", &format!("{{{place},{terms}}}"));
    let paths = Some(Paths::new(repo, Glob::expand("src/{a,b}/**").unwrap()).unwrap());
    let terms = Bid { paths, offer: Some(offer), stall_ms: Some(1), ..Bid::new(work.clone()) };
    let (cell, process) = (laptop.shell(), Some(Process { pid: 7, birth: 8, realm: 9 }));
    let first = laptop.ledger.bid(&cell, None, terms.clone(), Certainty::Asking, process, at(4));
    let nobody = laptop.poll(&[]);
    let basis = DecisionBasis { may_stand: true, ..DecisionBasis::new(&nobody) };
    laptop.ledger.decide(&cell, first.unwrap().unwrap(), basis, at(4)).unwrap();
    laptop.win(Bid { witness: Some(VesselId([9; 32])), ..terms }, 5);
    laptop.act(Act::Decline { work: work.clone(), reason: Some("r".into()) }, 5).unwrap();
    laptop.decree("withdrawal", &format!(r#"{{{place},"offer":"{offer}"}}"#));
    laptop.act(claim("both"), 5).unwrap();
    desk.act(claim("both"), 4).unwrap();
    laptop.hear(&desk, 5);
    laptop.act(step("both", "t"), 5).unwrap_err();
    let key = laptop.me.owner_key().unwrap().clone();
    let guarded = Bid { guarded: true, offline: true, nonce: Some(3), ..bid("run") };
    let turn = laptop.ledger.join_queue(&cell, None, &guarded, None, at(5)).unwrap().unwrap();
    laptop.ledger.leave_queue(&cell, &guarded.work, turn, at(5)).unwrap();
    laptop.win(Bid { passes: vec![turn.entry], ..guarded.clone() }, 5);
    laptop.act(release("run"), 5).unwrap();
    laptop.ledger.evict(&key, &guarded.work, Some("hung"), at(5)).unwrap().unwrap();
    laptop.ledger.incarnate(8).unwrap();
    laptop.ledger.propose_witnesses(&key, vec![HUB], true, true).unwrap();
    laptop.ledger.answer_roll(&laptop.me, &laptop.poll(&[HUB]), at(5)).unwrap();
    laptop.ledger.ban(&key, desk.me.vessel(), "lost", at(5)).unwrap();
    let tips =
        laptop.ledger.weigh_revocation(desk.me.vessel(), &Keep::default()).unwrap().unwrap().tips;
    desk.act(claim("void"), 5).unwrap();
    laptop.hear(&desk, 5);
    let through = tips.iter().map(|tip| tip.id.to_string()).collect();
    laptop.draft(desk.me.vessel(), Keep { through, ..Keep::default() }, 5);
    let hub = Contact { vessel: VesselId([6; 32]), addresses: vec!["https://hub.example".into()] };
    laptop.ledger.announce(&key, hub, at(5)).unwrap();
    laptop.ledger.issue_ticket(&[7; 16], at(5)).unwrap();
    laptop.ledger.promise(&[7; 16], ALLOWANCE).unwrap();
    write_tasks(&mut laptop);

    let (me, owner) = (&laptop.me, laptop.me.owner());
    let contact = Contact { vessel: me.vessel(), addresses };
    let inviter = contact.clone();
    let endorsement = desk.me.article().signed().clone();
    let membership = me.welcome(endorsement, laptop.ledger.hub_articles().unwrap(), vec![contact]);
    let mut text = vec![
        me.owner_key().unwrap().to_token(),
        me.keys().to_token(),
        Ticket { owner, inviter, hubs: vec![], secret: [7; 16], expires: at(5) }.to_token(),
        JoinRequest::new(desk.me.keys(), name("desk")).to_token(),
        membership.to_token(),
        RunnerSecret::new(desk.me.keys().clone(), membership).to_token(),
        owner.to_token(),
        me.keys().node().to_token(),
        format!("digest {}", laptop.ledger.digest().unwrap()),
    ];
    let heading = Record::CreaturaLedger { version: EXPORT_VERSION, fleet: owner.fleet() };
    let records = laptop.ledger.export(None).unwrap().records;
    let records = [heading]
        .into_iter()
        .chain(records)
        .chain([Record::End { entries: laptop.ledger.entry_count() }]);
    text.extend(records.map(|record| serde_json::to_string(&record).unwrap()));

    let log = laptop.disk.log(0);
    text.push(format!(
        "log {} bytes {}",
        log.len(),
        HEXLOWER.encode(&Digest::of("log", &[&log]).0)
    ));

    assert_eq!(text.join("\n") + "\n", include_str!("golden.txt"));
}

fn write_tasks(laptop: &mut Machine) {
    use Setting::{
        Acceptance, After, Aside, Attempts, Body, Cancelled, Defer, Expires, FoundIn, Label,
        Parent, Priority, Source, Title, To,
    };
    let (owner, vessel) = (laptop.me.owner_key().unwrap().clone(), laptop.me.vessel());
    let paths = Paths::new(Repo::at("/r").unwrap(), Glob::expand("src").unwrap()).ok();
    let texts = [Title, Body, Acceptance, Source].map(|make| make("t".into()));
    let values = [
        Priority(1),
        Label("l".into(), true),
        Setting::Paths(paths),
        To(Some(vessel)),
        Defer(Some(at(1))),
        Attempts(9),
    ];
    let links = [Parent(Some(key("epic"))), FoundIn(Some(key("k"))), Expires(Some(at(99)))];
    laptop.change(Change::Add(key("epic"), vec![]), 6).unwrap();
    let set = texts.into_iter().chain(values).chain(links).collect();
    let task = laptop.change(Change::Add(key("part"), set), 6).unwrap();
    laptop.win(taking(&task), 6);
    let head = Head { branch: Some("b".into()), commit: Some("c".into()), proof: None };
    laptop.act(Act::Handoff { work: key("part"), reason: None, review: true, head }, 6).unwrap();
    let incoming = Incoming {
        set: vec![After(key("epic"), true), Aside("why".into()), Cancelled(true)],
        comments: vec![(Some("b".into()), Some(at(1)), "t".into())],
        is_proposal: true,
        ..super::tasks::incoming("other")
    };
    laptop.import(vec![incoming], 6);
    laptop.accept("other", 6).unwrap();
    laptop.change(Change::Reopen(key("other")), 6).unwrap();
    laptop.ledger.disallow(&owner, vessel, at(6)).unwrap();
}
