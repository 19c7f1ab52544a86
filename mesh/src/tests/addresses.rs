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
