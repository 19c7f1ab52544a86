//! Hypercore and etcd.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Ran, Started, steady_port, until};
use crate::measure::PAYLOAD_BYTES;

const HYPERCORE: &str = "hypercore@11";
const NODE_MIN: u32 = 22;

/// Runs `hypercore.js`, and gives its figure. The package is installed under `target/`.
pub(crate) fn hypercore(trial: &str, entries: usize) -> f64 {
    let (folder, stores) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join("hypercore"), tempfile::tempdir().unwrap());
    need("node", "Node");
    let version = Ran::of(Command::new("node").arg("--version"), "").ok();
    let major =
        version.trim_start_matches('v').split('.').next().and_then(|it| it.parse::<u32>().ok());
    if major.is_none_or(|it| it < NODE_MIN) {
        refuse(&format!(
            "Hypercore needs Node {NODE_MIN} or later, and `node` is {}; put a newer one first on the PATH",
            version.trim()
        ));
    }
    if !folder.join("node_modules/hypercore").exists() {
        Ran::of(Command::new("npm").args(["install", HYPERCORE, "--prefix"]).arg(&folder), "").ok();
    }
    std::fs::write(folder.join("trial.mjs"), include_str!("hypercore.js")).unwrap();
    let mut node = Command::new("node");
    node.arg(folder.join("trial.mjs")).args([
        trial,
        &entries.to_string(),
        &PAYLOAD_BYTES.to_string(),
    ]);
    Ran::of(node.arg(stores.path()), "").ok().trim().parse().unwrap()
}

/// Three members.
pub(crate) struct Etcd {
    members: Vec<Started>,
    urls: [String; 3],
    _data: TempDir,
}

impl Etcd {
    pub(crate) fn start() -> Self {
        ["etcd", "etcdctl"].into_iter().for_each(|it| need(it, "etcd"));
        let url = |_| format!("http://127.0.0.1:{}", steady_port());
        let (data, peers, clients) =
            (tempfile::tempdir().unwrap(), [0, 1, 2].map(url), [0, 1, 2].map(url));
        let cluster = [0, 1, 2].map(|it| format!("m{it}={}", peers[it])).join(",");
        let member = |it: usize| {
            let (peer, client) = (&peers[it], &clients[it]);
            let line = format!(
                "--name m{it} --initial-cluster {cluster} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} \
                 --listen-client-urls {client} --advertise-client-urls {client}"
            );
            Started::of(Command::new("etcd").args(line.split_whitespace()).current_dir(data.path()))
        };
        let etcd =
            Self { members: (0..3).map(member).collect(), urls: clients.clone(), _data: data };
        until("etcd has a leader", || {
            Ran::of(&mut etcd.command("put ready yes"), "").code == Some(0)
        });
        etcd
    }

    pub(crate) fn url(&self, member: usize) -> &str {
        &self.urls[member]
    }

    pub(crate) fn pid(&self) -> u32 {
        self.members[0].pid()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(which::which("etcdctl").unwrap());
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.args(["--endpoints", self.url(0)]).args(line.split_whitespace());
        command
    }
}

fn need(program: &str, package: &str) {
    if which::which(program).is_err() {
        refuse(&format!("this part needs `{program}` on the PATH; install {package}"));
    }
}

/// Unwinds with no panic's message, so that the nodes which it has started are stopped.
fn refuse(why: &str) -> ! {
    eprintln!("error: {why}");
    std::panic::resume_unwind(Box::new(()))
}
