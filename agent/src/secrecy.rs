//! Keeping keys out of what is shown.

/// A shorter key is a placeholder, such as `none`, and an ordinary word too.
const KEY_BYTES_MIN: usize = 8;

pub(crate) fn redact(text: &str, key: &str) -> String {
    if key.len() < KEY_BYTES_MIN { text.to_owned() } else { text.replace(key, "[key]") }
}
