//! A repository's name, which is the same for every way of writing its remote's URL.

use std::fmt;

use serde::{Deserialize, Serialize};

const REPO_BYTES_MAX: usize = 1024;

/// The text can't name a repository.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a repository's name is 1 to {REPO_BYTES_MAX} bytes")]
pub struct BadRepo;

/// A repository, such as `github.com/acme/shop`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Repo(String);

impl Repo {
    /// The repository at a git remote's URL or absolute path. Of a URL it keeps the host and the
    /// path, in lower case: never the scheme, credentials, port or query.
    pub fn at(remote: &str) -> Result<Self, BadRepo> {
        let remote = remote.trim();
        // git-remote-ext(1): the rest is a command line, which may hold a secret.
        let command = remote.strip_prefix("ext::").and_then(|it| it.rsplit(' ').next());
        let remote = command.unwrap_or(remote);
        let remote = remote.strip_prefix("file://").unwrap_or(remote);
        let name = if remote.starts_with('/') {
            remote.to_owned()
        } else {
            let url = remote.split_once("://").map(|(_, rest)| rest);
            let rest = url.unwrap_or(remote).rsplit('@').next().unwrap_or_default();
            let rest = rest.split(['?', '#']).next().unwrap_or_default();
            // An IPv6 host has colons of its own.
            let skip = rest.find(']').filter(|_| rest.starts_with('[')).unwrap_or(0);
            let end = rest[skip..].find([':', '/']).map_or(rest.len(), |at| skip + at);
            let (host, path) = rest.split_at(end);
            let path = match url {
                Some(_) => path.split_once('/').map_or("", |(_port, path)| path),
                None => path.trim_start_matches(':'),
            };
            as_over_https(&host.to_lowercase(), &path.trim_start_matches('/').to_lowercase())
        };
        let name = name.trim_end_matches('/');
        name.strip_suffix(".git").unwrap_or(name).trim_end_matches('/').to_owned().try_into()
    }

    /// Its name today, if this is one that Azure DevOps had as Visual Studio Team Services.
    pub fn renamed(&self) -> Option<Self> {
        let (account, path) = self.0.split_once(".visualstudio.com/")?;
        let path = match account {
            "vs-ssh" => path.strip_prefix("v3/")?.to_owned(),
            _ => format!("{account}/{}", path.trim_start_matches("defaultcollection/")),
        };
        format!("dev.azure.com/{path}").try_into().ok()
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Some forges spell one repository differently for each protocol.
fn as_over_https(host: &str, path: &str) -> String {
    let (host, path) = match host {
        "ssh.github.com" => ("github.com", path),
        "altssh.gitlab.com" => ("gitlab.com", path),
        "altssh.bitbucket.org" => ("bitbucket.org", path),
        "ssh.dev.azure.com" => ("dev.azure.com", path.strip_prefix("v3/").unwrap_or(path)),
        // Bitbucket Data Center has `scm/PROJECT/REPO`.
        _ => (host, path.strip_prefix("scm/").filter(|it| it.contains('/')).unwrap_or(path)),
    };
    format!("{host}/{}", path.replace("/_git/", "/"))
}

impl TryFrom<String> for Repo {
    type Error = BadRepo;
    fn try_from(name: String) -> Result<Self, BadRepo> {
        if (1..=REPO_BYTES_MAX).contains(&name.len()) { Ok(Self(name)) } else { Err(BadRepo) }
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
