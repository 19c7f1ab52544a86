//! Finding out whether one fact holds. A probe that can't tell gives an error, and never "no".

use std::io::{self, ErrorKind, Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use creatura_web::client as web;

use super::command::{Program, Ran, Site};

/// The most of a file, a page or an output that `contains` searches.
const SEARCHED_BYTES_MAX: u64 = 16 << 20;
const TOO_LONG: &str = "it is over 16 MiB; probe it with a command such as grep";

#[derive(Clone, Debug)]
pub(super) enum Probe {
    Command { program: Program, false_on: Vec<u8>, contains: Option<String> },
    File { path: PathBuf, contains: Option<String> },
    Http { url: web::Url, status: Option<u16>, contains: Option<String>, limit: Duration },
}

impl Probe {
    pub(super) fn holds(&self, site: &Site) -> Result<bool, String> {
        match self {
            Self::Command { program, false_on, contains } => {
                let (Ran { status, words, output }, name) =
                    (program.run(site, "").map_err(|it| it.why)?, &program.name);
                if false_on.iter().any(|&no| status.code() == Some(no.into())) {
                    return Ok(false);
                } else if !status.success() {
                    return Err(format!(
                        "{name} ended with {status}, saying \"{words}\"; if that means no, add the status to `false-on`"
                    ));
                }
                let Some(text) = contains else { return Ok(true) };
                let output = output.ok_or_else(|| io::Error::other(TOO_LONG));
                let found = output.and_then(|mut it| it.rewind().and_then(|()| search(it, text)));
                found.map_err(|why| format!("can't read the output of {name}: {why}"))
            }
            Self::File { path, contains } => {
                let whole = site.folder.join(path);
                let found = whole.metadata().and_then(|about| match contains {
                    // Opening a pipe would wait for ever.
                    Some(_) if !about.is_file() => Err(io::Error::other("it is not a plain file")),
                    Some(text) => search(std::fs::File::open(&whole)?, text),
                    None => Ok(true),
                });
                let absent = [ErrorKind::NotFound, ErrorKind::NotADirectory];
                match found {
                    Err(why) if absent.contains(&why.kind()) => Ok(false),
                    found => found.map_err(|why| format!("can't read {}: {why}", path.display())),
                }
            }
            Self::Http { url, status, contains, limit } => {
                let host = url.host_str().unwrap_or_default();
                let answer = match web::get(url, &[], *limit) {
                    Err(why) if web::is_refused(&why) => return Ok(false),
                    Err(why) => return Err(format!("no answer from {host}: {}", web::cause(why))),
                    Ok(answer) => answer,
                };
                if !status.map_or(answer.status().is_success(), |status| answer.status() == status)
                {
                    return Ok(false);
                }
                let found = contains.as_ref().map_or(Ok(true), |text| search(answer, text));
                found.map_err(|why| format!("can't read the answer from {host}: {why}"))
            }
        }
    }
}

fn search(source: impl Read, text: &str) -> io::Result<bool> {
    let mut bytes = Vec::new();
    let length = source.take(SEARCHED_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    match String::from_utf8_lossy(&bytes).contains(text) {
        false if length as u64 > SEARCHED_BYTES_MAX => Err(io::Error::other(TOO_LONG)),
        is_found => Ok(is_found),
    }
}
