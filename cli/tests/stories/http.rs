//! The server side of HTTP, for scripted peers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

pub(crate) struct Request {
    pub(crate) head: String,
    /// Null if it has none.
    pub(crate) body: Value,
    pub(crate) stream: TcpStream,
}

impl Request {
    pub(crate) fn begin(&mut self, status: u16, kind: &str) {
        let headers = format!("content-type: {kind}\r\nretry-after: 0\r\nconnection: close");
        _ = write!(self.stream, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n");
    }

    pub(crate) fn answer(&mut self, status: u16, body: impl std::fmt::Display) {
        self.begin(status, "application/json");
        _ = self.stream.write_all(body.to_string().as_bytes());
    }

    pub(crate) fn event(&mut self, data: impl std::fmt::Display) {
        _ = self.stream.write_all(format!("data: {data}\n\n").as_bytes());
    }

    /// Returns once the client has gone.
    pub(crate) fn hang(&mut self) {
        _ = self.stream.read(&mut [0]);
    }
}

/// Gives its URL. Each request has a connection and a thread.
pub(crate) fn serve(handle: impl Fn(Request) + Send + Sync + 'static) -> String {
    let (server, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in server.incoming() {
            let (mut stream, handle) = (BufReader::new(stream.unwrap()), handle.clone());
            std::thread::spawn(move || {
                let mut head = String::new();
                while stream.read_line(&mut head).unwrap() > 2 {}
                let length = head.lines().find_map(|it| it.strip_prefix("content-length: "));
                let mut body = vec![0; length.unwrap_or("0").parse().unwrap()];
                stream.read_exact(&mut body).unwrap();
                let body = serde_json::from_slice(&body).unwrap_or_default();
                handle(Request { head, body, stream: stream.into_inner() });
            });
        }
    });
    url
}
