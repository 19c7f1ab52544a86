use std::io::Read;
use std::time::{Duration, SystemTime};

use super::*;
use crate::files::*;

fn key_of(seed: u8) -> [u8; 32] {
    JoinRequest::new(&VesselKeys::from_seed([seed; 32]), name("x")).verify(at(0)).unwrap().seal
}

fn open(seed: u8, sealed: &[u8]) -> Result<(String, Vec<u8>), SealError> {
    let keys = VesselKeys::from_seed([seed; 32]);
    let (name, mut reader) = unseal(&keys, sealed)?;
    let mut content = Vec::new();
    reader.read_to_end(&mut content)?;
    Ok((name, content))
}

#[test]
fn only_recipients_open_a_seal_and_no_changed_byte_passes() {
    let mut sealed = Vec::new();
    seal("plans.txt", &b"attack at dawn"[..], &[key_of(1), key_of(2)], &mut sealed).unwrap();
    assert_eq!(open(2, &sealed).unwrap(), ("plans.txt".to_owned(), b"attack at dawn".to_vec()));
    assert!(matches!(open(3, &sealed), Err(SealError::NotForUs)));
    assert!(!String::from_utf8_lossy(&sealed).contains("plans"));
    assert!(
        (0..sealed.len())
            .step_by(7)
            .all(|index| open(1, &flip(&sealed.clone().into(), index)).is_err())
    );
    let endless = b"age-encryption.org/v1\n-> X25519 ".chain(std::io::repeat(b'A'));
    assert!(matches!(unseal(&VesselKeys::from_seed([1; 32]), endless), Err(SealError::Damaged)));
    for recipients in [&[][..], &[[0; 32]]] {
        assert!(matches!(seal("n", &b""[..], recipients, Vec::new()), Err(SealError::NoRecipient)));
    }
}

#[test]
fn the_owners_key_comes_back_only_with_its_passphrase() {
    let (key, me) = (OwnerKey::from([1; 32]), Machine::founder(1).me);
    let backup =
        key.back_up(&me.welcome(me.article().signed().clone(), vec![], vec![]), "correct horse");
    let pasted = format!("\u{feff}\r\n  {}\r\n", backup.replace('\n', "\r\n  "));
    assert_eq!(OwnerKey::restore(&pasted, "correct horse").unwrap().0.id(), key.id());
    assert!(matches!(OwnerKey::restore(&backup, "wrong"), Err(SealError::Passphrase)));
    assert!(matches!(OwnerKey::restore(&key.to_token(), "correct horse"), Err(SealError::Damaged)));
}

#[test]
fn a_shelf_resumes_checks_fills_and_expires() {
    let folder = tempfile::tempdir().unwrap();
    let source = FileStore::new(folder.path().join("source"));
    let (id, size) = source.put(|out| Ok(out.write_all(b"0123456789")?)).unwrap();
    assert_eq!(
        (source.own(Timestamp::default(), 5), source.read(id, 8, 5).unwrap()),
        (vec![(id, 10)], Some(b"89".to_vec()))
    );

    let file_store = FileStore::new(folder.path().join("hub")).with_quota(15);
    let append = |offset, bytes: &[u8]| file_store.append(id, size, offset, bytes).unwrap();
    assert_eq!(append(0, b"012345678X"), Stock::Mismatch);
    assert_eq!([append(0, b"0123"), append(0, b"0123"), append(9, b"9")], [Stock::Part(4); 3]);
    assert_eq!((file_store.open(id).is_none(), append(4, b"456789")), (true, Stock::Whole));
    assert_eq!(
        [file_store.stock(Digest([0; 32]), 6), file_store.stock(Digest([0; 32]), 5)],
        [Stock::NoRoom, Stock::Part(0)]
    );

    let (day, now) = (Duration::from_secs(86_400), Timestamp::from(SystemTime::now()));
    file_store.sweep(90 * day, now.after(89 * day)).unwrap();
    assert_eq!((file_store.stock(id, size), file_store.used()), (Stock::Whole, 10));
    file_store.sweep(90 * day, now.after(91 * day)).unwrap();
    assert_eq!((append(0, b"0123456789"), file_store.used()), (Stock::Expired, 0));
}
