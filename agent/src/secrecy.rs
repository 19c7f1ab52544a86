//! Keeping a key where it belongs.

use std::net::IpAddr;

/// A shorter key is a placeholder, such as `none`, and an ordinary word too.
const KEY_BYTES_MIN: usize = 8;

pub(crate) fn redact(text: &str, key: &str) -> String {
    if key.len() < KEY_BYTES_MIN { text.to_owned() } else { text.replace(key, "[key]") }
}

/// Such a host is never reached through a proxy, which would see all in clear and find another machine there.
pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
}
