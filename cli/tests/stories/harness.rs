use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use creatura_actors::node::open_board;
use creatura_board::Act;
use creatura_ledger::Timestamp;
use creatura_ledger::store::Store;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_creatura");
const DEADLINE: Duration = Duration::from_secs(90);

#[track_caller]
pub(crate) fn until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub(crate) fn converge(vessels: &[&Vessel]) {
    until("the ledgers are equal", || {
        let digests: Vec<_> = vessels.iter().map(|it| it.status()["digest"].clone()).collect();
        digests.iter().all(|digest| *digest == digests[0])
    });
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// A port below those that the system hands out, so that it stays free while its node is down.
pub(crate) fn steady_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 200) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub(crate) fn warnings(tag: &str, count: usize) -> String {
    (0..count)
        .map(|n| format!("{{\"kind\":\"warning\",\"subject\":\"{tag}-{n}\",\"evidence\":\"e\"}}\n"))
        .collect()
}

/// Says what this machine can't test. Where nothing may be left out, as in CI, that fails.
pub(crate) fn skip(what: &str) {
    assert!(std::env::var_os("CREATURA_TEST_ALL").is_none(), "can't run {what}");
    _ = writeln!(std::io::stderr(), "skipped {what}");
}

/// Runs the calling test again in new namespaces. True only in there.
pub(crate) fn in_namespaces(flags: &str) -> bool {
    const INSIDE: &str = "CREATURA_TEST_IN_NAMESPACES";
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    if !Command::new("unshare")
        .args([flags, "ip", "-V"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        skip(&format!("{name}: it needs `unshare {flags}` and `ip`"));
        return false;
    }
    let mut again = Command::new("unshare");
    again
        .arg(flags)
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name])
        .env(INSIDE, "1");
    assert!(Ran::of(&mut again, "").ok().contains("1 passed"));
    false
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_ref());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, saying: &str) -> Self {
        assert!(
            self.code == Some(code) && self.err.contains(saying),
            "expected {code} and `{saying}`: {self:?}"
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// A command in the background, whose output goes to files. It is killed when this is dropped.
pub(crate) struct Started {
    child: Child,
    folder: TempDir,
}

impl Started {
    pub(crate) fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name| std::fs::File::create(folder.path().join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file("out")).stderr(file("err")).spawn();
        Self { child: child.unwrap(), folder }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn so_far(&mut self) -> Ran {
        let code = self.child.try_wait().unwrap().map(|status| status.code().unwrap_or(-1));
        let read = |name| std::fs::read_to_string(self.folder.path().join(name)).unwrap();
        Ran { code, out: read("out"), err: read("err") }
    }

    #[track_caller]
    pub(crate) fn ended(mut self) -> Ran {
        until("the command ends", || self.so_far().code.is_some());
        self.so_far()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Running nodes, each connected to the others. The first is the owner's. The first three are the
/// witnesses, as they would be on three machines.
pub(crate) fn fleet<const N: usize>(names: [&str; N]) -> [Vessel; N] {
    let mut vessels = vec![Vessel::running(names[0])];
    for name in &names[1..] {
        vessels.push(vessels[0].by_ticket(name));
        vessels.last().unwrap().up("");
    }
    until("all are connected", || vessels.iter().all(|it| it.peers().len() == N - 1));
    if N >= 3 {
        vessels[0].run(&format!("witnesses set {}", names[..3].join(" "))).ok();
        converge(&Vec::from_iter(&vessels));
    }
    vessels.try_into().ok().unwrap()
}

/// A temporary home. Its node is killed when it is dropped.
pub(crate) struct Vessel {
    pub(crate) name: String,
    pub(crate) home: PathBuf,
    folder: TempDir,
}

impl Vessel {
    pub(crate) fn empty(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { name: name.to_owned(), home: folder.path().join("home"), folder }
    }

    pub(crate) fn founded(name: &str) -> Self {
        let vessel = Self::empty(name);
        vessel.run(&format!("cell init --name {name}")).ok();
        vessel
    }

    pub(crate) fn running(name: &str) -> Self {
        let vessel = Self::empty(name);
        vessel.up(&format!("--name {name}"));
        vessel
    }

    /// A file beside the home.
    pub(crate) fn file(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.env_clear().env("HOME", self.folder.path()).env("CREATURA_HOME", &self.home);
        command.current_dir(self.folder.path()).args(line.split_whitespace());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line), "")
    }

    /// `line`, then `--` and a shell script, which has the binary in `$C`.
    pub(crate) fn script(&self, line: &str, script: &str) -> Command {
        let mut command = self.command(line);
        command.args(["--", "/bin/sh", "-c", script]).env("C", BINARY).env("PATH", "/usr/bin:/bin");
        command
    }

    /// What a script has left in a file beside the home.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    /// The key's row on the board, or null.
    pub(crate) fn row(&self, key: &str) -> Value {
        let board = self.json("cell board --all");
        let found = board["claims"].as_array().unwrap().iter().find(|it| it["key"] == key);
        found.cloned().unwrap_or_default()
    }

    pub(crate) fn write(&self, input: impl AsRef<[u8]>) -> Ran {
        Ran::of(&mut self.command("cell write --json"), input)
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("--json {line}")).ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn up(&self, flags: &str) -> Value {
        self.json(&format!("up --detach {flags}"))
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.json("status")
    }

    pub(crate) fn peers(&self) -> Vec<String> {
        let status = self.status();
        status["peers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub(crate) fn ledger(&self) -> String {
        self.run("cell ledger --json").ok()
    }

    pub(crate) fn entries(&self, flags: &str) -> Vec<Value> {
        let lines = self.run(&format!("cell ledger --json {flags}")).ok();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn ticket(&self) -> String {
        self.run("cell invite --local").ok().trim().to_owned()
    }

    pub(crate) fn by_ticket(&self, name: &str) -> Self {
        let vessel = Self::empty(name);
        vessel.run(&format!("cell join {} --name {name}", self.ticket())).ok();
        vessel
    }

    /// The file of this owner's endorsement of `vessel`.
    pub(crate) fn endorse(&self, vessel: &Self) -> String {
        let (request, endorsement) = (vessel.file("request"), vessel.file("endorsement"));
        vessel.run(&format!("cell request --out {request} --name {}", vessel.name)).ok();
        self.run(&format!("cell endorse --request {request} --out {endorsement}")).ok();
        endorsement
    }

    pub(crate) fn by_files(&self, name: &str) -> Self {
        let vessel = Self::empty(name);
        vessel.run(&format!("cell accept --endorsement {}", self.endorse(&vessel))).ok();
        vessel
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        creatura_actors::Home::new(&self.home).unwrap().node_pid()
    }

    pub(crate) fn kill(&self) {
        if let Some(pid) = self.pid() {
            signal(pid, Signal::KILL);
            until("the node is dead", || self.pid().is_none());
        }
    }

    /// Writes a warning by a clock that shows `time`. No node may be running.
    pub(crate) fn write_at(&self, cell: &str, subject: &str, time: Timestamp) {
        let me = creatura_actors::Home::new(&self.home).unwrap().identity().unwrap();
        let mut ledger = open_board(
            Store::open(&self.store()).unwrap(),
            &me,
            creatura_actors::machine::random(),
        )
        .unwrap();
        let act = Act::Warning { subject: subject.into(), evidence: "e".into() };
        assert_eq!(
            ledger.act(&me.cell(&cell.parse().unwrap()), None, [act], time).unwrap().entries.len(),
            1
        );
    }

    pub(crate) fn store(&self) -> PathBuf {
        std::fs::read_dir(self.home.join("ledger")).unwrap().next().unwrap().unwrap().path()
    }

    /// A second home with the same contents, as a backup or a cloned disk has.
    pub(crate) fn copy_of(home: &Path) -> Self {
        let vessel = Self::empty("copy");
        Ran::of(Command::new("cp").arg("-R").args([home, &vessel.home]), "").ok();
        vessel
    }
}

impl Drop for Vessel {
    fn drop(&mut self) {
        self.kill();
    }
}
