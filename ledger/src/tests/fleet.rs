use super::*;

fn request(seed: u8, seconds: u64) -> Endorsement {
    JoinRequest::new(&VesselKeys::from_seed([seed; 32]), name("laptop"))
        .verify(at(seconds))
        .unwrap()
}

#[test]
fn a_ticket_works_once_and_its_user_may_ask_again() {
    let mut laptop = Machine::founder(1);
    laptop.ledger.issue_ticket(&[7; 16], at(60)).unwrap();
    laptop.ledger.issue_ticket(&[8; 16], at(60)).unwrap();
    let owner = laptop.me.owner_key().unwrap().clone();
    let first =
        laptop.ledger.redeem_ticket(&owner, TicketHash::of(&[7; 16]), request(2, 1)).unwrap();
    assert!(first.is_ok());

    laptop.disk.crash(0);
    let mut ledger = Machine::new(laptop.me, laptop.disk).ledger;
    let mut redeem = |secret, request| {
        ledger.redeem_ticket(&owner, TicketHash::of(&[secret; 16]), request).unwrap()
    };
    assert_eq!(redeem(7, request(2, 999)), first);
    assert_eq!(redeem(7, request(3, 2)), Err(BadTicket::Used));
    assert_eq!(redeem(8, request(3, 60)), Err(BadTicket::Expired(at(60))));
    assert_eq!(redeem(9, request(3, 2)), Err(BadTicket::Unknown));
    let mut names: Vec<_> = ledger.vessels().unwrap().into_iter().map(|it| it.name).collect();
    names.sort();
    assert_eq!(names, [name("laptop"), name("laptop-2")]);
}

#[test]
fn an_endorsement_fits_one_key_and_one_owner() {
    let laptop = Machine::founder(1);
    let endorsement = laptop.me.article().signed().clone();
    let mut membership = laptop.me.welcome(endorsement, vec![], vec![]);
    let join =
        |seed, membership: &_| Identity::new(VesselKeys::from_seed([seed; 32]), membership).err();
    assert_eq!(join(1, &membership), None);
    assert_eq!(join(2, &membership), Some(BadMembership::OtherKey(name("laptop"))));
    membership.owner = Machine::founder(2).me.owner();
    assert_eq!(join(1, &membership), Some(Flaw::OtherFleet.into()));
}

#[test]
fn a_token_survives_editors_and_chats() {
    let token = JoinRequest::new(&VesselKeys::from_seed([2; 32]), name("desk")).to_token();
    let (start, end) = token.split_at(72);
    for pasted in [
        format!("\u{feff}{token}\r\n"),
        format!("  \t{token}\u{a0}\n\n"),
        format!("{start}\r\n  {end}"),
        format!("```\n{token}\n```"),
        format!("\u{201c}{token}\u{201d}."),
        format!("Run `creatura cell endorse` on this:\n> {start}\n> {end}"),
        token.to_uppercase(),
    ] {
        assert_eq!(JoinRequest::from_token(&pasted).unwrap().to_token(), token);
    }
    assert!(matches!(JoinRequest::from_token(start), Err(BadToken::Damaged(_))));
    let typo = format!("{start}{}{}", if end.starts_with('a') { 'b' } else { 'a' }, &end[1..]);
    assert!(matches!(JoinRequest::from_token(&typo), Err(BadToken::Damaged(_))));
    assert!(matches!(Ticket::from_token(&token), Err(BadToken::Mistaken { .. })));
    assert!(matches!(Ticket::from_token("hello"), Err(BadToken::Foreign { .. })));
}

#[test]
fn a_revocation_with_a_later_releases_fields_still_binds() {
    let mut laptop = Machine::founder(1);
    let node = laptop.invite(2, "lost").me.vessel();
    let (decree, reason) = (Digest([0; 32]), "lost".to_owned());
    let content =
        codec::encode(&(Revocation { node, decree, time: at(1), reason, tips: vec![] }, 7));
    let signed =
        Article::sign(laptop.me.owner_key().unwrap(), "revocation", content).signed().clone();
    laptop.ledger.merge(Batch { articles: vec![signed], ..Batch::default() }, at(1)).unwrap();
    assert!(!laptop.ledger.is_member(node).unwrap());
}

#[test]
fn a_store_that_began_on_a_full_disk_is_a_witness_once_there_is_room() {
    let disk = MemoryDisk::default();
    let mut hub = Ledger::open(disk.open(), Machine::founder(1).me.owner()).unwrap();
    disk.set_full(true);
    assert_eq!(
        (hub.incarnate(7), hub.mend(), hub.incarnation()),
        (Err(StoreError::Full), Ok(()), None)
    );
    disk.set_full(false);
    hub.mend().unwrap();
    assert_eq!(hub.incarnation().map(|it| it.number), Some(7));
}
