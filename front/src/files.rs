//! Files that the user names, where `-` means standard input or output.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use creatura_actors::Home;
use creatura_actors::files::replace;
use creatura_ledger::trust::{TOKEN_BYTES_MAX, Token};

/// Room for the largest payload with every character escaped.
const LINE_BYTES_MAX: u64 = 512 << 10;

/// Whether it is `-`.
pub fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

/// For reading.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if is_stdio(path) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("can't read {}", path.display()))?))
}

/// A key, a ticket or the like, however an editor has saved it.
pub fn read_token<T: Token>(path: &Path) -> Result<T> {
    T::from_token(&read_small(path)?).with_context(|| format!("can't use {}", path.display()))
}

/// As much text as a token can have, and a byte more.
pub fn read_small(path: &Path) -> Result<String> {
    read_text(path, TOKEN_BYTES_MAX)
}

/// Up to `bytes_max` of text and a byte more, so that its parser can refuse one that is longer.
pub fn read_text(path: &Path, bytes_max: usize) -> Result<String> {
    let mut text = String::new();
    let read = open(path)?.take(bytes_max as u64 + 1).read_to_string(&mut text);
    read.with_context(|| format!("can't read {} as UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text)
}

/// Who may read a file that is written, as far as the umask allows.
#[derive(Clone, Copy)]
pub enum Readers {
    /// Every user.
    Anyone = 0o666,
    /// Only this one.
    User = 0o600,
}

/// Has `fill` write the file. One that is already there is replaced only if all goes well.
pub fn write<'a, T>(
    home: impl Into<Option<&'a Home>>,
    path: &Path,
    readers: Readers,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let failed = || format!("can't write {}", path.display());
    let explain =
        |error: Error| if error.is::<io::Error>() { error.context(failed()) } else { error };
    let buffered = |file: &mut dyn Write| -> Result<T> {
        let mut file = BufWriter::with_capacity(64 << 10, file);
        fill(&mut file).and_then(|value| Ok(file.flush().map(|()| value)?))
    };
    if is_stdio(path) {
        return buffered(&mut io::stdout()).map_err(explain);
    }
    // A pipe or a device is written to, and a link is followed: neither must be replaced.
    if path.exists() && !path.is_file() {
        return buffered(&mut File::create(path).with_context(failed)?).map_err(explain);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(failed)?;
    let is_ours = home.into().is_some_and(|home| home.owns(&target));
    ensure!(!is_ours, "{} is part of this home; choose another file", path.display());
    target.parent().unwrap_or(&target).metadata().with_context(failed)?;
    replace(&target, readers as u32, |file| buffered(file)).map_err(explain)
}

/// Asks before the file at `path` is replaced, unless it begins with `own_start` or the user has said `yes`.
pub fn check_free(path: &Path, yes: bool, own_start: Option<&str>) -> Result<()> {
    let is_own = |start: &str| {
        let mut found = vec![0; start.len()];
        File::open(path).and_then(|mut it| it.read_exact(&mut found)).is_ok()
            && found == start.as_bytes()
    };
    let is_taken = !is_stdio(path)
        && path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
        && !own_start.is_some_and(is_own);
    // Otherwise standard input may have a passphrase.
    let question = format!("{} is there already. Replace it?", path.display());
    ensure!(
        !is_taken
            || yes
            || io::IsTerminal::is_terminal(&io::stdin()) && crate::output::agrees(&question),
        "{} is there already; choose another file, or give --yes to replace it",
        path.display()
    );
    Ok(())
}

/// A line that is not text.
#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    /// With the limit.
    #[error("it is longer than {0} bytes")]
    TooLong(u64),
    /// Its bytes are something else.
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
    /// Nothing more will come.
    #[error(transparent)]
    Unreadable(io::Error),
}

/// The lines of a file that are not blank, each with its number.
pub fn lines(file: impl Read) -> impl Iterator<Item = (u64, Result<String, BadLine>)> {
    lines_up_to(file, LINE_BYTES_MAX)
}

/// The same, with another limit for each.
pub fn lines_up_to(
    file: impl Read,
    bytes_max: u64,
) -> impl Iterator<Item = (u64, Result<String, BadLine>)> {
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut cut = false;
    let next = move || {
        let mut line = Vec::new();
        // The rest of a long line is skipped only if more is asked for, so the refusal is quick.
        let skipped = if cut { reader.skip_until(b'\n') } else { Ok(0) };
        let read =
            skipped.and_then(|_| (&mut reader).take(bytes_max + 1).read_until(b'\n', &mut line));
        cut = line.len() as u64 > bytes_max && !line.ends_with(b"\n");
        Some(match read {
            Ok(0) => return None,
            Ok(_) if cut => Err(BadLine::TooLong(bytes_max)),
            Ok(_) => String::from_utf8(line).map_err(|_| BadLine::NotText),
            Err(error) => Err(BadLine::Unreadable(error)),
        })
    };
    let trim = |line: String| line.trim_start_matches('\u{feff}').trim().to_owned();
    (1..)
        .zip(std::iter::from_fn(next).map(move |line| line.map(trim)))
        .filter(|(_, line)| !line.as_ref().is_ok_and(String::is_empty))
}

/// Parses JSON from a program. JavaScript writes half of an emoji that it has cut as an escape,
/// which no Rust string can hold, so that becomes U+FFFD.
pub fn json(text: &str) -> serde_json::Result<serde_json::Value> {
    let unit = |at: &str| u16::from_str_radix(at.strip_prefix("\\u")?.get(..4)?, 16).ok();
    serde_json::from_str(text).or_else(|error| {
        let (mut mended, mut rest) = (String::new(), text);
        while let Some(at) = rest.find('\\') {
            let (before, escape) = rest.split_at(at);
            let (length, is_half) = match (unit(escape), escape.get(6..).and_then(unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
                (Some(0xd800..0xe000), _) => (6, true),
                _ => (escape.ceil_char_boundary(2), false),
            };
            mended.extend([before, if is_half { "\\ufffd" } else { &escape[..length] }]);
            rest = &escape[length..];
        }
        if mended.is_empty() { Err(error) } else { serde_json::from_str(&(mended + rest)) }
    })
}

/// Makes `600000.0` or `6e5` the count that it is. Many languages write any computed number so.
pub fn make_whole(value: &mut serde_json::Value) {
    let is_count = |number: &f64| (0.0..2f64.powi(63)).contains(number) && number.fract() == 0.0;
    if let Some(count) = value.as_f64().filter(|number| value.is_f64() && is_count(number)) {
        *value = (count as u64).into();
    }
}
