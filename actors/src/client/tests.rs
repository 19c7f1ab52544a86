use std::time::Instant;

use creatura_board::Bid;
use creatura_ledger::Filter;

use super::*;
use crate::api::ReadLines;

#[test]
fn a_claim_is_renewed_while_its_holder_blocks_the_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path()).unwrap();
    home.init(None).unwrap();
    let (client, deadline) = (Client::new(home.clone()), Instant::now() + Duration::from_secs(60));
    let bid = Bid { lease_ms: Some(3000), ..Bid::new("job".parse().unwrap()) };
    let work = async {
        let _held = client.claim(ClaimRequest::key(bid)).await.unwrap().unwrap();
        let lines = || home.call(ReadLines::new(Filter::default(), None)).unwrap().lines;
        while lines().iter().all(|line| line.kind != "heartbeat") {
            assert!(Instant::now() < deadline, "it was not renewed");
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    runtime::block_on(work).unwrap();
}

#[test]
fn ctrl_c_is_not_passed_on_where_the_terminal_passes_for_a_sender() {
    use signal_hook::consts::{SIGINT, SIGTERM};

    use super::signals::is_sent;
    let (linux, macos) = (false, true);
    assert!(!is_sent(SIGINT, false, linux, || true) && is_sent(SIGINT, true, linux, || true));
    assert!(!is_sent(SIGINT, true, macos, || true));
    assert!(is_sent(SIGINT, true, macos, || false) && is_sent(SIGTERM, true, macos, || true));
}
