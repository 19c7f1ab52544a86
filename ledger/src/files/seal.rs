//! Sealing and opening, with `age`. Inside a seal are the name's length in two big-endian bytes,
//! the name, and the content. The owner's key is backed up the same way, under a passphrase.

use std::io::{self, Read, Write};

use age::secrecy::SecretString;
use age::{DecryptError, Decryptor, Encryptor, scrypt, x25519};
use bech32::{Bech32, Hrp};

use super::FILE_BYTES_MAX;
use crate::{Membership, OwnerKey, Token, VesselKeys};

/// scrypt's cost for a backup: 2^18 takes 256 MiB and about a second. One made by `age` itself
/// may ask for more.
const WORK_FACTOR: u8 = 18;
const WORK_FACTOR_MAX: u8 = 22;
/// Room for more recipients than an entry can name. `age` reads a header of any size.
const HEADER_BYTES_MAX: u64 = 256 << 10;

/// Why something could not be sealed or opened.
#[derive(Debug, thiserror::Error)]
pub enum SealError {
    /// The content is over [`FILE_BYTES_MAX`].
    #[error("it is larger than 1 GiB, which is the limit; split it")]
    TooLarge,
    /// No recipient was given, or one's key is unusable.
    #[error("it has no recipient with a usable key")]
    NoRecipient,
    /// This vessel is not a recipient.
    #[error("it was not sealed for this machine")]
    NotForUs,
    /// The passphrase does not open it.
    #[error("the passphrase is wrong")]
    Passphrase,
    /// It is not what was sealed.
    #[error("it is damaged, or is not a sealed file of this kind")]
    Damaged,
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes `content` and its `name` to `out`, for those with these X25519 keys to open.
#[allow(deprecated, reason = "a vessel's endorsed key for sealing is X25519")]
pub fn seal(
    name: &str,
    content: impl Read,
    recipients: &[[u8; 32]],
    out: impl Write,
) -> Result<(), SealError> {
    // X25519 gives zeros for a point of small order, on which `age` would panic.
    let usable = |key: &[u8; 32]| x25519_dalek::x25519([1; 32], *key) != [0; 32];
    let recipient = |key: &[u8; 32]| bech32("age", key).parse().ok().filter(|_| usable(key));
    let recipients: Option<Vec<x25519::Recipient>> = recipients.iter().map(recipient).collect();
    let recipients = recipients.ok_or(SealError::NoRecipient)?;
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|recipient| recipient as _));
    let mut sealed = encryptor.map_err(|_| SealError::NoRecipient)?.wrap_output(out)?;
    let name = &name[..name.floor_char_boundary(u16::MAX.into())];
    sealed.write_all(&(name.len() as u16).to_be_bytes())?;
    sealed.write_all(name.as_bytes())?;
    if io::copy(&mut content.take(FILE_BYTES_MAX + 1), &mut sealed)? > FILE_BYTES_MAX {
        return Err(SealError::TooLarge);
    }
    Ok(sealed.finish()?.flush()?)
}

/// The name inside a seal, which is only ever text to show, and a reader of the content.
pub fn unseal(keys: &VesselKeys, mut sealed: impl Read) -> Result<(String, impl Read), SealError> {
    let secret = bech32("age-secret-key-", &keys.seal).to_uppercase();
    let identity: x25519::Identity = secret.parse().expect("any 32 bytes are a key");
    let mut start = Vec::new();
    (&mut sealed).take(HEADER_BYTES_MAX).read_to_end(&mut start)?;
    memchr::memmem::find(&start, b"\n--- ").ok_or(SealError::Damaged)?;
    let sealed = io::Cursor::new(start).chain(sealed);
    let opened = Decryptor::new(sealed).and_then(|it| it.decrypt([&identity as _].into_iter()));
    let mut content = opened.map_err(|error| match error {
        DecryptError::NoMatchingKeys => SealError::NotForUs,
        _ => SealError::Damaged,
    })?;
    let mut length = [0; 2];
    content.read_exact(&mut length).map_err(|_| SealError::Damaged)?;
    let mut name = vec![0; u16::from_be_bytes(length).into()];
    content.read_exact(&mut name).map_err(|_| SealError::Damaged)?;
    Ok((String::from_utf8_lossy(&name).into_owned(), content))
}

/// `age` takes its keys only as text.
fn bech32(prefix: &str, key: &[u8; 32]) -> String {
    bech32::encode::<Bech32>(Hrp::parse_unchecked(prefix), key).expect("32 bytes are short enough")
}

impl OwnerKey {
    /// An armoured `age` file, which `age --decrypt` can open too. In it are `fleet`, by which a
    /// new home finds the others, and then the key file.
    pub fn back_up(&self, fleet: &Membership, passphrase: &str) -> String {
        let mut recipient = scrypt::Recipient::new(SecretString::from(passphrase));
        recipient.set_work_factor(WORK_FACTOR);
        let text = format!("{}\n{}\n", fleet.to_token(), self.to_token());
        age::encrypt_and_armor(&recipient, text.as_bytes()).expect("this writes only to memory")
    }

    /// Opens what [`OwnerKey::back_up`] made, however its lines were indented or ended.
    pub fn restore(backup: &str, passphrase: &str) -> Result<(Self, Membership), SealError> {
        let lines = backup.trim_start_matches('\u{feff}').lines().map(str::trim);
        let armoured =
            String::from_iter(lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]));
        let mut identity = scrypt::Identity::new(SecretString::from(passphrase));
        identity.set_max_work_factor(WORK_FACTOR_MAX);
        let text = age::decrypt(&identity, armoured.as_bytes()).map_err(|error| match error {
            DecryptError::DecryptionFailed => SealError::Passphrase,
            _ => SealError::Damaged,
        })?;
        let text = String::from_utf8_lossy(&text);
        let (fleet, key) = text.split_once('\n').ok_or(SealError::Damaged)?;
        Self::from_token(key).ok().zip(Membership::from_token(fleet).ok()).ok_or(SealError::Damaged)
    }
}
