//! JSON, one value to a line, as every local socket speaks it.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Writes a value and its line's end at once.
pub fn send(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// Reads a line of up to `bytes_max`. If the other side has closed, the error is `UnexpectedEof`.
pub fn receive<T: DeserializeOwned>(from: impl BufRead, bytes_max: u64) -> io::Result<T> {
    let mut line = Vec::new();
    Read::take(from, bytes_max).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
