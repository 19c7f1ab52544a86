//! Tickets, and the other tokens that people paste. An input is a token's text, and also the bytes
//! that are behind its checksum.

use creatura_ledger::trust::{
    Contact, JoinRequest, Membership, RunnerSecret, Ticket, Token, holds_secret,
};
use creatura_ledger::{Identity, codec};
use creatura_mesh::p2p::Address;

use crate::fleet::{FLEET, NOW, name};

/// A token that is read must be written as one that reads the same.
fn read<T: Token>(input: &[u8]) -> Option<T> {
    let token: T =
        T::from_token(&String::from_utf8_lossy(input)).ok().or_else(|| codec::decode(input))?;
    assert_eq!(codec::encode(&T::from_token(&token.to_token()).unwrap()), codec::encode(&token));
    Some(token)
}

/// Whether it is any kind of token.
pub fn feed(input: &[u8]) -> bool {
    holds_secret(&String::from_utf8_lossy(input));
    let dial =
        |contact: &Contact| contact.addresses.iter().for_each(|it| _ = it.parse::<Address>());
    [
        read(input).map(|ticket: Ticket| {
            ticket.hubs.iter().chain([&ticket.inviter]).for_each(dial);
            drop(ticket.expires.to_string());
        }),
        read(input).map(|request: JoinRequest| drop(request.verify(NOW))),
        read(input).map(|it: Membership| drop(Identity::new(FLEET.sender.keys().clone(), &it))),
        read(input).map(|secret: RunnerSecret| drop(secret.identity())),
    ]
    .contains(&Some(()))
}

/// Each kind, both ways.
pub fn seeds() -> Vec<Vec<u8>> {
    fn both(token: impl Token) -> [Vec<u8>; 2] {
        [format!("> {}\r\n", token.to_token()).into_bytes(), codec::encode(&token)]
    }
    let (keys, vessel) = (FLEET.sender.keys(), FLEET.owner.vessel());
    let at = |address: &str| Contact { vessel, addresses: vec![address.to_owned()] };
    let (inviter, hubs) = (at("/ip4/192.0.2.1/udp/7557/quic-v1"), vec![at("[2001:db8::1]:7557")]);
    [
        both(Ticket { owner: FLEET.owner.owner(), inviter, hubs, secret: [8; 16], expires: NOW }),
        both(JoinRequest::new(keys, name("laptop"))),
        both(FLEET.membership.clone()),
        both(RunnerSecret::new(keys.clone(), FLEET.membership.clone())),
    ]
    .concat()
}
