//! Peers that answer every request, and would keep an operation going for ever.

use std::sync::Arc;

use super::admission::run_with;
use super::*;
use crate::wire::{Op, Reply};

const GHOST: Place = Place { cell: CellId([1; 32]), seq: u64::MAX, id: EntryId([1; 32]) };

/// Node 0 has revoked node 2, and the stand-in is node 1.
fn after_a_revocation() -> (Net, Identity) {
    let mut net = Net::new(3, false);
    let (thief, peer) = (net.nodes[2].me.clone(), net.nodes[1].me.clone());
    let Node { me, ledger, .. } = &mut net.nodes[0];
    ledger.enrol(thief.article()).unwrap();
    ledger.revoke(me.owner_key().unwrap(), thief.vessel(), "lost", &[], T0).unwrap();
    (net, peer)
}

#[test]
fn promises_and_void_entries_are_no_progress() {
    let (mut net, peer) = after_a_revocation();
    net.write(2, "a", 200);
    let mut void = everything(&net.nodes[2].ledger);
    let (problem, _) = run_with(&mut net.nodes[0], Operation::Sync, [&peer; 2], |op| match op {
        Op::Compare { .. } => Reply::Compared(vec![Some(Outline::Marks(vec![Mark::Tip(GHOST)]))]),
        _ => {
            let entries = Vec::from_iter(void.entries.pop());
            let batch = Batch { entries, cells: void.cells.clone(), articles: vec![] };
            Reply::Pulled(Page { batch, more: vec![Item::Entry(GHOST)] })
        }
    });
    assert!(problem.unwrap().contains("nothing new"));
}

#[test]
fn a_peer_with_too_much_to_compare_still_gets_the_revocations() {
    let (mut net, peer) = after_a_revocation();
    let revocation = Item::Article(net.nodes[0].ledger.revocations().unwrap()[0]);
    let (problem, seen) = run_with(&mut net.nodes[0], Operation::Sync, [&peer; 2], |op| match op {
        Op::Compare { branches, .. } => {
            let mut outlines = vec![None; branches.len()];
            let flood = vec![Mark::Article(ArticleId([0; 32])); 60_000];
            *outlines.last_mut().unwrap() = Some(Outline::Marks(flood));
            let children = Some(Outline::Children([Digest([1; 32]); 16].into()));
            outlines
                .iter_mut()
                .take(16.min(branches.len().max(2) - 1))
                .for_each(|it| *it = children.clone());
            Reply::Compared(outlines)
        }
        _ => Reply::Pushed { entries: 0, articles: 0, refused: 0, wants: vec![] },
    });
    assert!(problem.unwrap().contains("nothing new"));
    assert!(matches!(seen.last(), Some(Op::Push(page)) if page.more == [revocation]));
}

#[test]
fn a_file_that_trickles_either_way_is_given_up_and_a_whole_part_is_finished() {
    let folder = tempfile::tempdir().unwrap();
    let file_store = Arc::new(FileStore::new(folder.path().to_owned()));
    let (own, size) = file_store.put(|out| Ok(out.write_all(&[7; 10_000])?)).unwrap();
    let peer = identities(1, 2).remove(1);
    let run = |operation, reply: &dyn Fn(&Op) -> Reply| {
        let mut node = Net::new(1, false).nodes.remove(0);
        let config = Config { file_store: Some(file_store.clone()), ..Config::default() };
        node.protocol = Protocol::new(node.me.clone(), config, [0; 32], &node.ledger).unwrap();
        run_with(&mut node, operation, [&peer; 2], reply).0
    };
    let fetch = Operation::Fetch { artifact: Digest([1; 32]), size };
    assert!(run(fetch, &|_| Reply::Chunk(Ok(vec![7].into()))).unwrap().contains("does not match"));
    let hub = |offered: u64, written: fn(u64) -> Stock| {
        move |op: &Op| match op {
            Op::WriteFile { offset, .. } => Reply::Stocks(vec![written(*offset)]),
            _ => Reply::Stocks(vec![Stock::Part(offered)]),
        }
    };
    let stock = Operation::Stock(Some(own));
    assert!(run(stock, &hub(0, |at| Stock::Part(at + 1))).unwrap().contains("nothing new"));
    assert_eq!(run(stock, &hub(size, |_| Stock::Whole)), None);
}
