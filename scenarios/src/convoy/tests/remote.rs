//! Each side of the wire against a scripted other side, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use creatura_actors::Error;
use creatura_actors::api::Call;
use serde_json::{Value, json};

use super::*;

fn say(stream: &TcpStream, it: Value) {
    _ = writeln!(&*stream, "{it}");
}

/// Plays a truck that answers its turn of tick 1 with these lines, and all else in due form.
fn play(stream: TcpStream, truck: usize, answer: &str) {
    say(&stream, json!({ "hello": { "version": 1, "truck": truck } }));
    for line in BufReader::new(&stream).lines().map_while(Result::ok) {
        let heard: Value = serde_json::from_str(&line).unwrap();
        let roster = json!({ "name": "", "capacity": 1, "fuelCapacity": 1 });
        match heard["turn"]["tick"].as_u64() {
            Some(1) => _ = write!(&stream, "{answer}"),
            Some(_) => say(
                &stream,
                json!({ "told": { "events": [], "claim": 999, "written": 0, "is_finished": false } }),
            ),
            None if heard.get("welcome").is_some() => {
                say(&stream, json!({ "ready": { "roster": roster, "addresses": [] } }))
            }
            None => {}
        }
    }
}

fn breakdowns(answers: [&str; 3], turn_time: Duration) -> (Vec<String>, Replay) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    writeln!(connect(), "GET / HTTP/1.1").unwrap();
    say(&connect(), json!({ "hello": { "version": 999 } }));
    let streams = [(); 3].map(|()| connect());
    let mut venue = Venue::new(listener);
    venue.turn_time = turn_time;
    let replay = std::thread::scope(|scope| {
        for (truck, stream) in streams.into_iter().enumerate() {
            scope.spawn(move || play(stream, truck, answers[truck]));
        }
        convoy("C", 0).host(venue, &mut |_| {}).unwrap()
    });
    let events = replay.frames.iter().flat_map(|it| &it.events);
    (events.filter(|it| it.kind == "breakdown").map(|it| it.text.clone()).collect(), replay)
}

#[test]
fn a_truck_that_breaks_the_protocol_has_broken_down() {
    let twice = "{\"move\":{\"it\":\"load\"}}\n{\"move\":{\"it\":\"drive:r12:alba\"}}\n";
    let (said, replay) = breakdowns(
        [twice, "{\"move\":{\"it\":\"fly\"}}\n", &"x".repeat(70_000)],
        Duration::from_secs(60),
    );
    for (said, why) in said.iter().zip(["out of turn", "protocol", "a line of over"]) {
        assert!(said.contains(why), "{said}");
    }
    let first = &replay.frames[1].trucks[0];
    assert_eq!((said.len(), &*first.at, first.load, &*first.state), (3, "depot", 6, "broken"));
}

#[test]
fn so_has_one_that_is_silent_and_none_can_deliver_from_afar() {
    let (said, replay) = breakdowns(
        ["{\"move\":{\"it\":\"drive:r08:brisa\"}}\n", "", ""],
        Duration::from_millis(300),
    );
    assert!(said.len() == 3 && said.iter().all(|it| it.contains("silent")), "{said:?}");
    assert_eq!(replay.frames.last().unwrap().trucks[0].at, "depot");
}

struct NoNode;

impl Nodes for NoNode {
    fn call<C: Call + Clone>(&self, _: usize, _: C) -> Result<C::Reply, Error> {
        Err(Error::other("arm C has no ledger"))
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }

    fn wait(&self, _: Duration) -> Result<(), Error> {
        Ok(())
    }
}

#[test]
fn a_truck_leaves_a_world_that_talks_nonsense() {
    let welcome =
        |truck| json!({ "welcome": { "truck": truck, "arm": "C", "seed": 0, "contacts": [] } });
    let senses = |at| json!({ "at": at, "gauge": u32::MAX, "load": u32::MAX, "open": u16::MAX, "is_broken": false });
    let turn =
        |tick, at| json!({ "turn": { "tick": tick, "senses": senses(at), "written": [0, 0, 0] } });
    let felt = json!({ "felt": { "senses": senses(8), "need": 1 } });
    for script in [
        vec![welcome(3)],
        vec![welcome(0), turn(5, 0)],
        vec![welcome(0), turn(0, 0), turn(1, 8)],
        vec![welcome(0), turn(0, 0), turn(1, 7), felt],
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (world, _) = listener.accept().unwrap();
        script.into_iter().for_each(|it| say(&world, it));
        let left =
            join(stream, &Applicant::default(), |_| Ok((NoNode, Vec::new(), None)), &mut |_, _| {});
        assert!(left.unwrap_err().to_string().contains("protocol"));
    }
}
