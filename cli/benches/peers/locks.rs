//! Lasting clients that take and give back one key after another, spread over three vessels or three etcd members.

use std::time::{Duration, Instant};

use creatura_actors::client::ClaimRequest;
use creatura_board::{Bid, Certainty, Work};
use h2::client::SendRequest;
use pollster::FutureExt;

use crate::harness::{converge, fleet};
use crate::measure::*;
use crate::rivals::Etcd;

const CLIENTS: usize = 32;
const TURNS: usize = 5;
const TURN_TIME: Duration = Duration::from_secs(5);

pub(crate) fn locks() {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..TURNS).map(|_| (claims(), etcd_locks())).unzip();
    report("etcd, locks and unlocks a second", spread(&theirs, 0));
    let figure = format!("{}; ratio {}", spread(&ours, 0), ratios(&ours, &theirs));
    report("Creatura, confirmed claims and releases", figure);
}

fn claims() -> f64 {
    let vessels = fleet(["one", "two", "three"]);
    converge(&vessels.each_ref());
    let began = Instant::now();
    let client = |number: usize| {
        let client =
            vessels[number % 3].local().speaking_as(format!("c{number}").parse().unwrap(), None);
        let turn = |count: usize| {
            let work = Work { key: format!("key-{number}-{count}").parse().unwrap(), repo: None };
            let held = client.claim(ClaimRequest::key(Bid::new(work))).block_on().unwrap().unwrap();
            assert_eq!(held.claim().certainty, Certainty::Confirmed);
            assert!(held.release("done").block_on().unwrap().is_told);
        };
        (0..).take_while(|_| began.elapsed() < TURN_TIME).map(turn).count()
    };
    let count: usize = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..CLIENTS).map(|it| scope.spawn(move || client(it))));
        threads.into_iter().map(|it| it.join().unwrap()).sum()
    });
    count as f64 / began.elapsed().as_secs_f64()
}

/// By its own gRPC, with one connection and one lease for each client.
fn etcd_locks() -> f64 {
    let (etcd, began) = (Etcd::start(), Instant::now());
    let client = async |number: usize| {
        let url = etcd.url(number % 3);
        let socket =
            tokio::net::TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (sender, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        // In protobuf, 8 and 16 begin the first and the second field as numbers, and 10 the first as bytes.
        let (lease, mut count) = (number as u8 + 1, 0);
        let text = |text: &str| [&[10, text.len() as u8], text.as_bytes()].concat();
        call(&sender, format!("{url}/etcdserverpb.Lease/LeaseGrant"), vec![8, 60, 16, lease]).await;
        while began.elapsed() < TURN_TIME {
            let name = format!("key-{number}-{count}");
            call(
                &sender,
                format!("{url}/v3lockpb.Lock/Lock"),
                [text(&name), vec![16, lease]].concat(),
            )
            .await;
            call(
                &sender,
                format!("{url}/v3lockpb.Lock/Unlock"),
                text(&format!("{name}/{lease:x}")),
            )
            .await;
            count += 1;
        }
        count
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let counts: Vec<usize> = runtime.block_on(futures::future::join_all((0..CLIENTS).map(client)));
    let rate = counts.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64();
    assert_eq!(crate::harness::Ran::of(&mut etcd.command("get key- --prefix"), "").ok(), "");
    rate
}

async fn call(sender: &SendRequest<axum::body::Bytes>, url: String, message: Vec<u8>) {
    let request = axum::http::Request::post(url)
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let mut sender = sender.clone().ready().await.unwrap();
    let (answer, mut body) = sender.send_request(request.body(()).unwrap(), false).unwrap();
    body.send_data(
        [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into(),
        true,
    )
    .unwrap();
    let mut answer = answer.await.unwrap().into_body();
    while let Some(part) = answer.data().await {
        answer.flow_control().release_capacity(part.unwrap().len()).unwrap();
    }
    assert_eq!(answer.trailers().await.unwrap().unwrap()["grpc-status"], "0");
}
