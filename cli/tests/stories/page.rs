//! The page's server. `cli/tests/page.test.js` looks at it in a browser.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::*;

fn ask(me: &Vessel, line: &str, host: &str) -> String {
    let link = me.run("page --print").ok();
    ask_bare(
        me,
        line,
        &format!(
            "{host}Authorization: Bearer {}\r\n",
            link.trim().split_once("#secret=").unwrap().1
        ),
    )
}

fn ask_bare(me: &Vessel, line: &str, host: &str) -> String {
    let url = me.status()["page"].as_str().unwrap().to_owned();
    let mut stream =
        TcpStream::connect(url.trim_start_matches("http://").trim_end_matches('/')).unwrap();
    write!(stream, "{line} HTTP/1.1\r\n{host}\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn the_page_is_read_only_and_answers_only_to_loopbacks_names() {
    let me = Vessel::running("me");
    me.run("cell claim issue-42").ok();
    for host in ["localhost", "127.0.0.1:9000", "[::1]:7559"] {
        assert!(ask(&me, "GET /fleet.json", &format!("Host: {host}\r\n")).contains("issue-42"));
    }
    for host in [
        "Host: example.org\r\n",
        "Host: 127.0.0.1.example.org\r\n",
        "Host: localhost@example.org\r\n",
        "",
    ] {
        assert!(ask(&me, "GET /fleet.json", host).starts_with("HTTP/1.1 403"), "{host}");
    }
    for (line, status) in
        [("POST /", 405), ("GET /../vessel.key", 404), ("GET /path.json", 400), ("GET /", 200)]
    {
        let answer = ask(&me, line, "Host: localhost\r\n");
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}"))
                && answer.contains("default-src 'none'")
        );
    }
}

#[test]
fn its_address_is_remembered_and_must_be_loopback() {
    let (me, other, port) = (Vessel::empty("me"), Vessel::empty("other"), steady_port());
    me.run("up --page 0.0.0.0:8000").fails(2, "loopback alone");
    me.up(&format!("--page {port}"));
    me.run("down").ok();
    assert_eq!(me.up("")["page"], format!("http://127.0.0.1:{port}/"));
    other.run(&format!("up --detach --page {port}")).fails(1, "--page off");
    assert!(other.up("--page off")["page"].is_null());
}

#[test]
fn it_shows_nothing_without_a_secret_that_only_this_user_can_read() {
    use std::os::unix::fs::PermissionsExt;
    let me = Vessel::empty("me");
    let said = me.run("up --detach --page 0").ok();
    me.run("task add private --key k").ok();
    let link = me.json("page")["link"].as_str().unwrap().to_owned();
    let (bare, secret) = link.split_once("#secret=").unwrap();
    assert!(said.contains(&link) && me.status()["page"] == bare);
    assert!(!me.run("status").ok().contains(secret) && !me.read("home/node.log").contains(secret));
    assert_eq!(me.home.join("page.secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for path in ["fleet.json", "tasks.json", "task.json?key=k", "path.json?key=k"] {
        assert!(
            ask(&me, &format!("GET /{path}"), "Host: localhost\r\n").starts_with("HTTP/1.1 200")
        );
        for given in [String::new(), format!("Authorization: Bearer {}\r\n", &secret[1..])] {
            let answer =
                ask_bare(&me, &format!("GET /{path}"), &format!("Host: localhost\r\n{given}"));
            assert!(answer.starts_with("HTTP/1.1 401") && !answer.contains("private"), "{answer}");
        }
    }
    me.run("down").ok();
    me.run("page").fails(1, "not running");
    assert!(!me.run("up --detach").ok().contains(secret));
}
