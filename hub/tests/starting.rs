//! What the hub refuses to start with, and what it tells strangers. Its work for a fleet is tested
//! in `cli/tests/stories`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use creatura_ledger::OwnerKey;
use creatura_ledger::trust::Token;
use serde_json::Value;
use tempfile::TempDir;

const USUAL: &str = "--trust owner.pub --data data";

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("owner.pub"), OwnerKey::from([1; 32]).id().to_token()).unwrap();
    folder
}

struct Hub(Child, Value);

impl Drop for Hub {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The hub once it serves, or what it said as it gave up.
fn start(folder: &Path, flags: &str) -> Result<Hub, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_creatura-hub"));
    command.env_clear().env("HOME", folder).current_dir(folder).args(flags.split_whitespace());
    let mut hub =
        Hub(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), Value::Null);
    let mut line = String::new();
    BufReader::new(hub.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
    if line.is_empty() {
        hub.0.stderr.take().unwrap().read_to_string(&mut line).unwrap();
        assert_eq!(hub.0.wait().unwrap().code(), Some(1), "{line}");
        return Err(line);
    }
    hub.1 = serde_json::from_str(&line).unwrap();
    Ok(hub)
}

#[track_caller]
fn refuses(folder: &Path, flags: &str, saying: &str) {
    let said = start(folder, flags).err().expect("it started");
    assert!(said.contains(saying), "{said}");
}

#[test]
fn a_wildcard_needs_its_flag() {
    let folder = folder();
    for flags in [
        "--listen 0.0.0.0",
        "--listen [::]:0",
        "--listen /ip4/0.0.0.0/tcp/0",
        "--http 0.0.0.0:0",
        "--http [::ffff:0.0.0.0]:0",
    ] {
        refuses(folder.path(), &format!("{USUAL} {flags}"), "--allow-wildcard");
    }
    assert!(!folder.path().join("data").exists());
}

#[test]
fn a_trust_file_must_hold_a_public_key_and_nothing_private() {
    let (folder, owner) = (folder(), OwnerKey::from([1; 32]));
    let (public, private) = (owner.id().to_token(), owner.to_token());
    let flags = format!("{USUAL} --http 127.0.0.1:0");
    for (text, why) in [
        (private.clone(), "holds a private key"),
        (format!("{private}\n{public}\n"), "holds a private key"),
        ("-----BEGIN OPENSSH PRIVATE KEY-----\n".to_owned(), "holds a private key"),
        (public[..public.len() - 3].to_owned(), "cut short"),
        (String::new(), "is not an owner's public key"),
    ] {
        fs::write(folder.path().join("owner.pub"), text).unwrap();
        refuses(folder.path(), &flags, why);
    }
    fs::write(folder.path().join("owner.pub"), format!("\u{feff} {public}\r\n")).unwrap();
    start(folder.path(), &flags).unwrap();
}

#[test]
fn its_key_outlives_its_data_and_serves_one_hub() {
    let folder = folder();
    let (at, flags) =
        (folder.path(), format!("{USUAL} --listen 127.0.0.1 --announce 192.0.2.9:443"));
    refuses(at, &format!("{flags} --key ./data/keys/hub.key"), "would be lost with the data");

    let first = start(at, &flags).unwrap();
    assert!(
        first.1["listen"][0].as_str().unwrap().starts_with("/ip4/192.0.2.9/udp/443/quic-v1/p2p/")
    );
    refuses(at, "--trust owner.pub --data other --listen 127.0.0.1", "its own --key");
    refuses(at, &format!("{flags} --key other.key"), "its own --data");
    assert_eq!(at.join("other.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let key = first.1["key"].clone();
    drop(first);
    fs::remove_dir_all(at.join("data")).unwrap();
    assert_eq!(start(at, &flags).unwrap().1["key"], key);
}

#[test]
fn a_stranger_gets_health_and_refusals_and_no_room() {
    let folder = folder();
    let hub = start(folder.path(), &format!("{USUAL} --http 127.0.0.1:0")).unwrap();
    let ask = |line: &str, length: usize, body: &[u8]| {
        let mut stream =
            TcpStream::connect(hub.1["http"].as_str().unwrap().trim_start_matches("http://"))
                .unwrap();
        let head = format!(
            "{line} HTTP/1.1\r\nHost: hub\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut answer = Vec::new();
        _ = stream.read_to_end(&mut answer);
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert!(ask("GET /healthz", 0, b"").ends_with("\r\n\r\nok\n"));
    assert!(ask("GET /v1/sync", 0, b"").starts_with("HTTP/1.1 405"));
    assert!(ask("GET /../data", 0, b"").starts_with("HTTP/1.1 404"));
    assert!(ask("POST /v1/sync", 2, b"{}").starts_with("HTTP/1.1 401"));
    // The answer comes though most of the body never does.
    assert!(ask("POST /v1/sync", 1 << 20, &[0; 5000]).starts_with("HTTP/1.1 403"));
    assert!(ask("GET /metrics", 0, b"").contains("\ncreatura_hub_requests_refused_total 1\n"));
}
