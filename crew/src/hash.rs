//! The published content hash, which is the same however a file is laid out.

use std::fmt::Write;

use serde_json::Value;
use sha2::{Digest, Sha256};

/// `sha256:` and the hash of `value` with sorted keys, no spaces, and nothing but printable ASCII.
pub fn content_hash(value: &Value) -> String {
    let (mut sorted, mut text) = (value.clone(), String::new());
    sorted.sort_all_objects();
    for c in sorted.to_string().chars() {
        match c {
            ' '..='~' => text.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|it| _ = write!(text, "\\u{it:04x}")),
        }
    }
    format!("sha256:{}", data_encoding::HEXLOWER.encode(&Sha256::digest(text)))
}

#[cfg(test)]
#[test]
fn it_matches_the_published_vector_and_escapes_as_specified() {
    let hash = |text| content_hash(&serde_json::from_str(text).unwrap());
    let vector = "sha256:d2e35a97143f98b60f9ff71692b4e175a29aba35a08995cd53b1f1da2d7d0e58";
    assert_eq!(hash(r#"{ "b": 1, "a": [2, { "z": "ü", "y": 3 }] }"#), vector);
    let escaped = r#"["\ud83d\ude00\u2014\u007f\n\u0001/"]"#;
    let expected = data_encoding::HEXLOWER.encode(&Sha256::digest(escaped));
    assert_eq!(hash(escaped), format!("sha256:{expected}"));
}
