use super::*;
use crate::hello::{Hardware, Hello};
use crate::p2p::{Address, pinned};

#[test]
fn addresses_are_read_as_users_type_them() {
    let pinned = pinned("/ip4/192.0.2.1/udp/1/quic-v1", identities(1, 1)[0].vessel());
    for good in [
        "0.0.0.0",
        " 192.0.2.1:80\r",
        "::1",
        "[::1]",
        "[::1]:80",
        "desk.local:80",
        "/dns4/desk/tcp/1",
        &pinned,
    ] {
        assert!(good.parse::<Address>().is_ok(), "{good}");
    }
    for bad in [
        "",
        "7557",
        "desk",
        "192.0.2:80",
        "desk:99999",
        "http://desk:80",
        "/ip4/192.0.2.1",
        "/ip4/192.0.2.1/udp/1",
    ] {
        assert!(bad.parse::<Address>().is_err(), "{bad}");
    }
}

#[test]
fn urls_and_loopback_addresses_of_other_machines_are_not_dialed() {
    let mut net = Net::new(1, false);
    let Node { me, ledger, .. } = &mut net.nodes[0];
    ledger.attach(&hello::VIEW).unwrap();
    let hardware = Hardware { machine: Some(Digest([1; 32])), ..Hardware::default() };
    let addresses = vec![
        "/ip4/127.0.0.1/tcp/1".into(),
        "/ip4/192.0.2.1/tcp/1".into(),
        "http://192.0.2.1".into(),
    ];
    let hello = Hello { name: me.name().clone(), hardware, addresses };
    (0..2).for_each(|_| hello.say(ledger, &me.node_cell(), T0).unwrap());
    let machines = hello::machines(ledger).unwrap();
    assert_eq!((ledger.entry_count(), machines[0].hello.as_ref()), (1, Some(&hello)));
    let from = |machine| contacts(&machines, Some(Digest([machine; 32])))[0].addresses.len();
    assert_eq!((from(1), from(2)), (2, 1));
}

#[test]
fn the_nodes_of_a_large_fleet_do_not_all_dial_the_same_few() {
    let all = identities(1, 100);
    let contact = |it: &Identity| Contact { vessel: it.vessel(), addresses: vec!["0".into()] };
    let mut dialed = BTreeSet::new();
    for me in &all[..20] {
        let mut node = Node::new(me.clone(), MemoryDisk::default(), true, 0);
        let contacts = all.iter().map(contact).collect();
        let config = Config { background: true, contacts, ..Config::default() };
        let mut protocol = Protocol::new(me.clone(), config, [0; 32], &node.ledger).unwrap();
        let now = node.now(Duration::ZERO);
        protocol.handle_timeout(&mut node.ledger, now);
        let dials = std::iter::from_fn(|| protocol.poll_command()).filter_map(|it| match it {
            Command::Dial(target, _) => Some(target),
            _ => None,
        });
        assert_eq!(dials.map(|target| dialed.insert(target)).count(), 32);
    }
    assert!(dialed.len() > 90, "{}", dialed.len());
}
