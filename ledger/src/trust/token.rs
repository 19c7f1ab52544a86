//! Tickets, requests, endorsements and keys as one word of text that survives being pasted:
//!
//! ```text
//! creatura-<label>-<base32 of: version (1) | body | checksum (4)>
//! ```

use data_encoding::BASE32_NOPAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Digest, JoinRequest, Membership, NodeKey, OwnerId, OwnerKey, RunnerSecret, Ticket, VesselKeys,
    codec,
};

const VERSION: u8 = 1;

/// The longest token, or file of one, that is read.
pub const TOKEN_BYTES_MAX: usize = 1 << 20;

/// Why text could not be read as the token that was expected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    /// It does not begin like any token.
    #[error("this is not {noun}, which begins with `creatura-{label}-`")]
    Foreign {
        /// What was expected.
        noun: &'static str,
        /// The word in its prefix.
        label: &'static str,
    },
    /// It is a token for another step.
    #[error("this is {found}, where {expected} is needed")]
    Mistaken {
        /// What it is.
        found: &'static str,
        /// What was expected.
        expected: &'static str,
    },
    /// The checksum does not match.
    #[error("this is {0} that was cut short or changed; copy the whole of it again")]
    Damaged(&'static str),
    /// A later release wrote it.
    #[error("this is {0} from a newer Creatura; upgrade this one")]
    Newer(&'static str),
}

/// Something that people carry between machines, or keep in a file, as text.
pub trait Token: Serialize + DeserializeOwned {
    /// The word after `creatura-`.
    const LABEL: &str;
    /// What to call it in a message.
    const NOUN: &str;

    /// The text form.
    fn to_token(&self) -> String {
        let mut bytes = [&[VERSION][..], &codec::encode(self)].concat();
        bytes.extend(checksum(&bytes));
        format!("creatura-{}-{}", Self::LABEL, BASE32_NOPAD.encode(&bytes).to_lowercase())
    }

    /// Reads the text form. Case, blank space, line breaks, a byte-order mark, quoting and words
    /// before it make no difference, since editors and chats add all of these.
    fn from_token(text: &str) -> Result<Self, BadToken> {
        let foreign = BadToken::Foreign { noun: Self::NOUN, label: Self::LABEL };
        if text.len() > TOKEN_BYTES_MAX {
            return Err(foreign);
        }
        let text = bare(text);
        let text = text.trim_end_matches(|c: char| !c.is_alphanumeric());
        let token = text.rsplit_once("creatura-").and_then(|(_, token)| token.split_once('-'));
        let Some((label, body)) = token else { return Err(foreign) };
        if label != Self::LABEL {
            let mistaken = |&(_, found): &_| BadToken::Mistaken { found, expected: Self::NOUN };
            return Err(NOUNS.iter().find(|known| known.0 == label).map_or(foreign, mistaken));
        }
        let damaged = || BadToken::Damaged(Self::NOUN);
        let bytes = BASE32_NOPAD.decode(body.to_uppercase().as_bytes()).map_err(|_| damaged())?;
        match bytes.split_last_chunk().filter(|(bytes, sum)| checksum(bytes) == **sum) {
            Some(([VERSION, body @ ..], _)) => codec::decode(body).ok_or_else(damaged),
            Some(_) => Err(BadToken::Newer(Self::NOUN)),
            None => Err(damaged()),
        }
    }
}

/// Whether `text` has a private key anywhere in it, as a token or under a passphrase.
pub fn holds_secret(text: &str) -> bool {
    let text = bare(text);
    let marks = ["creatura-secret", "privatekey-----", "beginageencryptedfile"];
    marks.iter().any(|mark| text.contains(mark))
}

fn bare(text: &str) -> String {
    let invisible = |c: char| c.is_whitespace() || matches!(c, '>' | '\u{feff}' | '\u{200b}');
    text.replace(invisible, "").to_ascii_lowercase()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let [a, b, c, d, ..] = Digest::of("creatura token", &[bytes]).0;
    [a, b, c, d]
}

/// Gives each type its label and its noun.
macro_rules! tokens {
    ($($token:ty: $label:literal, $noun:literal;)*) => {
        $(impl Token for $token {
            const LABEL: &str = $label;
            const NOUN: &str = $noun;
        })*

        const NOUNS: &[(&str, &str)] = &[$(($label, $noun)),*];
    };
}

tokens! {
    Ticket: "ticket", "a ticket (for `creatura cell join`)";
    JoinRequest: "request", "a join request (for `creatura cell endorse`)";
    Membership: "endorsement", "an endorsement (for `creatura cell accept`)";
    RunnerSecret: "secretrunner", "a runner's secret (for CREATURA_RUNNER)";
    OwnerKey: "secretownerkey", "an owner's private key";
    OwnerId: "owner", "an owner's public key (from `creatura cell owner-key`)";
    NodeKey: "secrethubkey", "a hub's private key";
    VesselKeys: "secretvesselkey", "a machine's private key";
}
