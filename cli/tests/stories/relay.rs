//! A real hub, and a reverse proxy that records what it passes and can change the answers.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

/// It comes back on the same ports, and is killed when it is dropped.
pub(crate) struct Hub {
    pub(crate) address: String,
    pub(crate) url: String,
    pub(crate) key: String,
    usual: String,
    flags: String,
    folder: TempDir,
    process: Option<Child>,
}

impl Hub {
    pub(crate) fn for_fleet(of: &Vessel, flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        of.run(&format!("cell owner-key --out {}/owner.pub", folder.path().display())).ok();
        Self::in_folder(folder, flags)
    }

    /// With the `owner.pub`, and any `hub.key` and `data`, that are there.
    pub(crate) fn in_folder(folder: TempDir, flags: &str) -> Self {
        let [address, http] = [0, 1].map(|_| format!("127.0.0.1:{}", steady_port()));
        let usual =
            format!("--listen {address} --http {http} --trust owner.pub --data data --key hub.key");
        let mut hub = Self {
            address,
            url: format!("http://{http}"),
            key: String::new(),
            usual,
            flags: flags.to_owned(),
            folder,
            process: None,
        };
        hub.start();
        hub
    }

    pub(crate) fn start(&mut self) {
        let mut command = Command::new(Path::new(BINARY).with_file_name("creatura-hub"));
        command
            .env_clear()
            .current_dir(&self.folder)
            .args(self.usual.split_whitespace())
            .args(self.flags.split_whitespace());
        let process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let process =
            self.process.insert(process.expect("`cargo test --workspace` builds the hub"));
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let line: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(line["http"], self.url);
        self.key = line["key"].as_str().unwrap().to_owned();
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub(crate) fn restart_with(&mut self, flags: &str) {
        self.kill();
        self.flags = flags.to_owned();
        self.start();
    }

    pub(crate) fn wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.file("data")).unwrap();
        self.start();
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Where it keeps a sealed file.
    pub(crate) fn shelved(&self, artifact: &str) -> PathBuf {
        let fleet = std::fs::read_dir(self.file("data")).unwrap().next().unwrap().unwrap();
        fleet.path().join("files").join(artifact)
    }

    pub(crate) fn get(&self, path: &str) -> String {
        let head = format!("GET {path} HTTP/1.1\r\nhost: hub\r\n");
        String::from_utf8(Message { head, body: Vec::new() }.send(&self.url).unwrap().body).unwrap()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A request or an answer. The head has no `content-length` and no empty line.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Message {
    fn read(stream: &mut impl BufRead) -> Option<Self> {
        let (mut head, mut length) = (String::new(), 0);
        loop {
            let line = stream.by_ref().lines().next()?.ok()?;
            match line.to_lowercase().strip_prefix("content-length: ") {
                Some(number) => length = number.parse().ok()?,
                None if line.is_empty() => break,
                None => head += &format!("{line}\r\n"),
            }
        }
        let mut body = vec![0; length];
        stream.read_exact(&mut body).ok().map(|()| Self { head, body })
    }

    fn write(&self, mut stream: &TcpStream) -> Option<()> {
        let head = format!("{}content-length: {}\r\n\r\n", self.head, self.body.len());
        stream.write_all(&[head.as_bytes(), &self.body].concat()).ok()
    }

    pub(crate) fn send(&self, url: &str) -> Option<Self> {
        let stream = TcpStream::connect(url.trim_start_matches("http://")).ok()?;
        self.write(&stream)?;
        Self::read(&mut BufReader::new(&stream))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// An answer's status, and its word for a refusal.
    pub(crate) fn verdict(&self) -> String {
        format!("{} {}", &self.head[9..12], self.header("X-Creatura-Refusal").unwrap_or("served"))
    }
}

/// Serves a hub under a path of its own, as a web server does.
pub(crate) struct Proxy {
    pub(crate) url: String,
    log: Arc<Mutex<Vec<(Message, String)>>>,
    stopped: Arc<AtomicBool>,
}

impl Proxy {
    /// `change` gets each answer to a signed request, and may drop it.
    pub(crate) fn before(
        hub: &Hub,
        change: impl Fn(Message) -> Option<Message> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/fleet", listener.local_addr().unwrap());
        let proxy = Self { url, log: Arc::default(), stopped: Arc::default() };
        let (hub, log, stopped) = (hub.url.clone(), proxy.log.clone(), proxy.stopped.clone());
        let pass = Arc::new(move |client: TcpStream| -> Option<()> {
            let mut reader = BufReader::new(&client);
            loop {
                let mut request = Message::read(&mut reader)?;
                request.head = request.head.replacen(" /fleet/", " /", 1);
                let mut answer = request.send(&hub)?;
                if request.head.starts_with("POST") {
                    log.lock().unwrap().push((request, answer.verdict()));
                    answer = change(answer)?;
                }
                answer.write(&client)?;
            }
        });
        std::thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let pass = pass.clone();
                std::thread::spawn(move || pass(client));
            }
        });
        proxy
    }

    /// The signed requests since the last call, each with the hub's verdict.
    pub(crate) fn take(&self) -> Vec<(Message, String)> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        _ = TcpStream::connect(self.url.split('/').nth(2).unwrap());
    }
}
