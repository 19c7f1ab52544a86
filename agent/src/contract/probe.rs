//! Finding out whether one fact holds. A probe that can't tell gives an error, and never "no".

use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::command::{Program, Site};

/// The most of a file or a page that `contains` searches.
const SEARCHED_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) enum Probe {
    Command { program: Program, false_on: Vec<u8> },
    File { path: PathBuf, contains: Option<String> },
    Http { uri: Uri, status: Option<u16>, contains: Option<String>, limit: Duration },
}

impl Probe {
    pub(super) fn holds(&self, site: &Site) -> Result<bool, String> {
        match self {
            Self::Command { program, false_on } => match program.run(site, "")? {
                (status, _) if false_on.iter().any(|it| status.code() == Some((*it).into())) => {
                    Ok(false)
                }
                (status, _) if status.success() => Ok(true),
                (status, output) => Err(format!(
                    "{} ended with {status}, saying \"{output}\"; if that means no, add the status to `false-on`",
                    program.name
                )),
            },
            Self::File { path, contains } => {
                let whole = site.folder.join(path);
                let found = whole.metadata().and_then(|about| match contains {
                    // Opening a pipe would wait for ever.
                    Some(_) if !about.is_file() => Err(io::Error::other("it is not a plain file")),
                    Some(text) => search(std::fs::File::open(&whole)?, text),
                    None => Ok(true),
                });
                match found {
                    Err(why)
                        if matches!(why.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                    {
                        Ok(false)
                    }
                    found => found.map_err(|why| format!("can't read {}: {why}", path.display())),
                }
            }
            Self::Http { uri, status, contains, limit } => match get(uri, *limit) {
                // The host has answered that nothing serves there.
                Err(ureq::Error::Io(why)) if why.kind() == ErrorKind::ConnectionRefused => {
                    Ok(false)
                }
                Err(why) => {
                    Err(format!("no answer from {}: {why}", uri.host().unwrap_or_default()))
                }
                Ok(it)
                    if !status.map_or(it.status().is_success(), |status| it.status() == status) =>
                {
                    Ok(false)
                }
                Ok(it) => contains
                    .as_ref()
                    .map_or(Ok(true), |text| search(it.into_body().into_reader(), text))
                    .map_err(|why| {
                        format!(
                            "can't read the answer from {}: {why}",
                            uri.host().unwrap_or_default()
                        )
                    }),
            },
        }
    }
}

fn get(uri: &Uri, limit: Duration) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let mut config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    if uri.host().is_some_and(crate::secrecy::is_loopback) {
        config = config.proxy(None);
    }
    config.timeout_global(Some(limit)).tls_config(tls).build().new_agent().get(uri).call()
}

fn search(source: impl Read, text: &str) -> io::Result<bool> {
    let mut bytes = Vec::new();
    let length = source.take(SEARCHED_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    match String::from_utf8_lossy(&bytes).contains(text) {
        false if length as u64 > SEARCHED_BYTES_MAX => {
            Err(io::Error::other("it is over 16 MiB; probe it with a command such as grep"))
        }
        is_found => Ok(is_found),
    }
}
