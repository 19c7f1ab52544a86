use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::tests::checkpoints::Fleet;
use crate::tests::properties::seeded;

const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// Every claim has lapsed by then, wherever it was heard.
const END: u64 = 9000;

type Script = Vec<(usize, u8, usize, usize, u64)>;

fn script() -> impl Strategy<Value = Script> {
    vec((0..4usize, 0..24u8, 0..5usize, 0..5usize, 0..200u64), 30..120)
}

/// The owner, a copy of it, a vessel that is allowed and one that is not, each with a clock of its own.
fn history(script: &Script) -> Batch {
    let (mut laptop, desk) = partners();
    let server = laptop.invite(3, "server");
    let mut machines = [laptop.twin(), laptop, desk, server];
    for &(who, what, one, other, seconds) in script {
        let (work, link, text) = (KEYS[one], KEYS[other], seconds.to_string());
        let heard = everything(&machines[other % 4].ledger);
        let (desk, machine) = (machines[2].me.vessel(), &mut machines[who]);
        let edit = |setting| Change::Edit(key(work), vec![setting]);
        let change = match what {
            0..=2 => Change::Add(key(work), vec![Title(text)]),
            3 | 4 => edit(after(link)),
            5 => edit(After(key(link), false)),
            6 | 7 => edit(Parent(Some(key(link)).filter(|_| seconds > 40))),
            8 => edit(Label(link.into(), seconds % 2 == 0)),
            9 => Change::Edit(key(work), vec![Priority(other as u8), Body(text)]),
            10 => edit(Defer([None, Some(at(300)), Some(FOREVER)][other % 3])),
            11 => Change::Cancel(key(work)),
            12 => Change::Reopen(key(work)),
            13 => Change::Comment(key(work), text),
            14 | 15 => {
                let task = machine.ledger.task(&key(work), at(seconds)).unwrap();
                let id =
                    task.and_then(|it| it.proposal).map(|it| it.id.to_string()).unwrap_or_default();
                if other == 0 {
                    Change::Reject(key(work), id)
                } else {
                    Change::Accept(key(work), id)
                }
            }
            16..=18 => {
                let offer =
                    machine.ledger.task(&key(work), at(seconds)).unwrap().and_then(|it| it.offer);
                _ = machine.act(
                    Act::Claim(Bid { offer: offer.filter(|_| what > 16), ..bid(work) }),
                    seconds,
                );
                let for_review = Act::Handoff {
                    work: key(work),
                    reason: None,
                    review: true,
                    head: Head::default(),
                };
                _ = machine.act(
                    [release(work), release(work), handoff(work), for_review, step(work, "s")]
                        [other]
                        .clone(),
                    seconds,
                );
                continue;
            }
            19 if let Some(owner) = machine.me.owner_key() => {
                match other {
                    0 | 1 => machine.ledger.disallow(owner, desk, at(seconds)).unwrap(),
                    2 => _ = machine.ledger.allow(owner, desk).unwrap(),
                    _ => _ = machine.decree("offer", &format!(r#"{{"key":"{work}","goal":"{text}","max_attempts":1,"time":{seconds},"cycle":0}}"#)),
                }
                continue;
            }
            _ => {
                machine.ledger.merge(heard, at(seconds)).unwrap();
                continue;
            }
        };
        _ = machine.change(change, seconds);
    }
    let mut all = machines[0].blank();
    machines.iter().for_each(|machine| _ = all.merge(everything(&machine.ledger), at(0)).unwrap());
    everything(&all)
}

/// All that a user can ask.
fn shown(board: &mut Board) -> impl PartialEq + std::fmt::Debug + use<> {
    board.end_lingering(at(END)).unwrap();
    board.assert_invariants().unwrap();
    let details = KEYS.map(|work| board.task_detail(&key(work), 99, at(END)).unwrap());
    let lists = TaskState::ALL
        .map(|state| Vec::from_iter(all_tasks(board, &[state], END).into_iter().map(|it| it.work)));
    let circles = board.circles(&Within::Everywhere, true).unwrap();
    let is_hinted = !board.circles(&Within::Everywhere, false).unwrap().is_empty();
    (details, lists, board.task_counts(&Within::Everywhere, at(END)).unwrap(), circles, is_hinted)
}

/// Whether a task is ready, by the rules as the manual gives them, and with no index.
fn is_ready(task: &Task, all: &[Task]) -> bool {
    let find = |work: &Work| all.iter().find(|it| it.work == *work);
    let is_open_part = |it: &Task| {
        it.offer.is_some() && !it.state.is_ended() && it.fields.parent.as_ref() == Some(&task.work)
    };
    let lets_through = |it: &Task| {
        let is_free =
            it.fields.after.iter().all(|work| find(work).is_some_and(|it| it.state == Done));
        it.offer.is_some()
            && (it.state == Done
                || is_free
                    && !it.fields.cancelled
                    && it.fields.defer.is_none_or(|time| time <= at(END)))
    };
    let mut line =
        std::iter::successors(Some(Some(task)), |it| (*it)?.fields.parent.as_ref().map(find));
    line.by_ref().take(KEYS.len()).all(|it| it.is_some_and(lets_through))
        && line.next().is_none()
        && !all.iter().any(is_open_part)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_order_of_arrival_gives_the_same_tasks(
        script in script(),
        dropped in vec(any::<Index>(), 0..3),
        kept in proptest::option::weighted(0.3, any::<Index>()),
        order in vec(any::<u32>(), 300),
    ) {
        let (mut whole, mut owner) = (history(&script), Machine::founder(1));
        owner.ledger.merge(whole.clone(), at(300)).unwrap();
        let own = Vec::from_iter(lines(&owner.ledger).into_iter().filter(|it| it.author.vessel_name == name("desk")));
        if let Some(kept) = kept.filter(|_| !own.is_empty()).map(|index| index.get(&own)) {
            owner.draft(kept.author.vessel, Keep { through: vec![kept.order.place.id.to_string()], ..Keep::default() }, 300);
            whole.articles = everything(&owner.ledger).articles;
        }
        for index in dropped {
            if whole.entries.len() > 1 {
                whole.entries.remove(index.index(whole.entries.len()));
            }
        }
        let mut at_once = owner.blank();
        at_once.merge(whole.clone(), at(300)).unwrap();
        at_once.resettle_all(at(300)).unwrap();

        // An entry needs only its vessel's endorsement to get in.
        let is_endorsement = |it: &Signed| Article::verify(it.clone(), owner.me.owner()).unwrap().endorsement().is_some();
        let (first, later): (Vec<_>, _) = whole.articles.iter().cloned().partition(is_endorsement);
        let first = Batch { articles: first, cells: whole.cells.clone(), entries: Vec::new() };
        let articles = later.into_iter().map(|it| Batch { articles: vec![it], ..Batch::default() });
        let entries = whole.entries.iter().map(|it| Batch { entries: vec![it.clone()], ..first.clone() });
        let mut pieces = Vec::from_iter(order.iter().zip(articles.chain(entries)));
        pieces.sort_by_key(|(rank, _)| **rank);
        let disk = MemoryDisk::default();
        let mut piecemeal = Board::open(disk.open(), owner.me.owner()).unwrap();
        piecemeal.step_entries = 3;
        for (_, piece) in pieces {
            piecemeal.merge(piece, at(300)).unwrap();
            piecemeal.resettle(at(300)).unwrap();
        }
        piecemeal.resettle_all(at(300)).unwrap();
        prop_assert_eq!(piecemeal.digest(), at_once.digest());
        let expected = shown(&mut at_once);
        prop_assert_eq!(&shown(&mut piecemeal), &expected);
        let mut replayed = Board::open(MemoryDisk::with_log(disk.log(0)).open(), owner.me.owner()).unwrap();
        prop_assert_eq!(&shown(&mut replayed), &expected);
    }

    #[test]
    fn the_index_has_as_ready_just_what_the_rules_give(script in script()) {
        let mut board = Machine::founder(1).blank();
        board.merge(history(&script), at(300)).unwrap();
        let all = Vec::from_iter(KEYS.iter().filter_map(|work| board.task(&key(work), at(END)).unwrap()));
        let counts = board.task_counts(&Within::Everywhere, at(END)).unwrap();
        for state in TaskState::ALL {
            let listed = all_tasks(&board, &[state], END).into_iter().filter(|it| it.state == state).count();
            prop_assert_eq!([listed, counts.of(state) as usize], [all.iter().filter(|it| it.state == state).count(); 2]);
        }
        // One that is no task here may be a key that is done.
        let is_known = |it: &Task| it.fields.after.iter().all(|work| all.iter().any(|it| it.work == *work));
        for task in all.iter().filter(|it| matches!(it.state, Ready | Blocked | Deferred) && all.iter().all(is_known)) {
            prop_assert_eq!(task.state == Ready, is_ready(task, &all), "{:?}", task);
            prop_assert_eq!(task.state == Ready, task.hindrances.is_empty());
        }
    }

    #[test]
    fn a_runner_finds_ready_what_the_whole_ledger_does(script in script(), cut in any::<Index>()) {
        let (whole, mut fleet) = (history(&script), Fleet::new());
        let mut all = fleet.owner.blank();
        all.merge(whole.clone(), at(300)).unwrap();
        let order = Vec::from_iter(lines(&all).into_iter().map(|it| Want { item: Item::Entry(it.order.place), count: 1, forked: false }));
        let early = all.serve(&order[..cut.index(order.len() + 1)], usize::MAX).unwrap().batch;
        fleet.owner.ledger.merge(Batch { articles: whole.articles.clone(), ..early }, at(300)).unwrap();
        fleet.renew();
        fleet.hub.merge(whole.clone(), at(300)).unwrap();
        fleet.owner.ledger.merge(whole, at(300)).unwrap();

        // It asks for what it finds lacking, and for each task that it would take.
        let ready = |board: &Board| Vec::from_iter(all_tasks(board, &[Ready], END).into_iter().map(|it| (it.work.key.to_string(), it.fields)));
        let (mut asked, mut runner) = (Vec::new(), fleet.runner(&[]).unwrap());
        for _ in KEYS {
            runner.set_uptime(Uptime::default(), true);
            while runner.look_up_links(at(300)).unwrap() {}
            let is_wanted = |work: &&str| !runner.look_up(&key(work).key, at(300)).unwrap() || ready(&runner).iter().any(|it| it.0 == *work);
            asked.extend(KEYS.into_iter().filter(is_wanted));
            asked.sort();
            asked.dedup();
            runner = fleet.runner(&asked).unwrap();
        }
        prop_assert_eq!(ready(&runner), ready(&fleet.owner.ledger));
    }
}
