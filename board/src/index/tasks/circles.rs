//! Tasks that wait for each other.
//!
//! Each task is two nodes. Its **start** waits for the ends of its blockers, and for its parent's
//! start. Its **end** waits for its start, and for the ends of its parts. A search goes both ways by
//! turns, and stops when either side runs out, so a link at either end of a long chain costs little.

use std::collections::btree_map::Entry::Vacant;
use std::collections::{BTreeMap, VecDeque};

use creatura_ledger::Ledger;
use creatura_ledger::store::Result;

use super::shelves::Links;
use super::{Part, TaskRecords, work_in};
use crate::index::Indexer;
use crate::index::tables::Key;
use crate::work::key::WorkId;

/// Links that are followed each way from one that arrives. The writer has followed all that it knew.
pub(crate) const ARRIVAL_STEPS_MAX: usize = 256;
/// Known circles that are looked at again whenever a link changes.
pub(crate) const CIRCLES_MAX: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Start(WorkId),
    End(WorkId),
}

impl Node {
    fn work(self) -> WorkId {
        let (Self::Start(work) | Self::End(work)) = self;
        work
    }
}

type Nodes<'a> = Box<dyn Iterator<Item = Result<Node>> + 'a>;

/// The tasks' links, as they are or would be.
#[derive(Clone, Copy)]
pub(crate) struct Graph<'a> {
    pub(crate) ledger: &'a Ledger,
    /// A task that is taken to have these links instead of its own.
    pub(crate) but: Option<(WorkId, &'a Links)>,
    /// Whether proposed tasks have theirs too. Those can be followed only forwards.
    pub(crate) has_proposals: bool,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, but: None, has_proposals: false }
    }

    fn links(self, work: WorkId) -> Result<Links> {
        if let Some((_, links)) = self.but.filter(|it| it.0 == work) {
            return Ok(links.clone());
        }
        Ok(match self.ledger.task_record(&work)? {
            Some(record) if self.has_proposals => {
                Links::of(&record.fields(&self.ledger.proposed(&work)?))
            }
            record => record.map(|it| it.filing.links).unwrap_or_default(),
        })
    }

    /// The tasks in `list`, which has those of whose links `belongs` holds.
    fn listed(
        self,
        list: Key,
        belongs: impl Fn(&Links) -> bool,
        node: fn(WorkId) -> Node,
    ) -> Nodes<'a> {
        let (ledger, changed) = (self.ledger, self.but.map(|(work, _)| work));
        let stored = ledger.tables.rows(list.all()).map(|row| work_in(&row?.0));
        let stored = stored.filter(move |work| !work.as_ref().is_ok_and(|it| Some(*it) == changed));
        let new = self.but.filter(|(_, links)| belongs(links)).map(|(work, _)| Ok(work));
        Box::new(new.into_iter().chain(stored).map(move |work| work.map(node)))
    }

    fn parts(self, work: WorkId, node: fn(WorkId) -> Node) -> Nodes<'a> {
        self.listed(Part::Parts.at(&work), |links| links.parent == Some(work), node)
    }

    /// What `node` waits for.
    fn awaited(self, node: Node) -> Result<Nodes<'a>> {
        Ok(match node {
            Node::Start(work) => {
                let Links { after, parent } = self.links(work)?;
                Box::new(after.into_iter().map(Node::End).chain(parent.map(Node::Start)).map(Ok))
            }
            Node::End(work) => {
                Box::new([Ok(Node::Start(work))].into_iter().chain(self.parts(work, Node::End)))
            }
        })
    }

    /// What waits for `node`.
    fn waiting(self, node: Node) -> Result<Nodes<'a>> {
        Ok(match node {
            Node::Start(work) => {
                Box::new([Ok(Node::End(work))].into_iter().chain(self.parts(work, Node::Start)))
            }
            Node::End(work) => {
                let waiters = self.listed(
                    Part::Waiters.at(&work),
                    |links| links.after.contains(&work),
                    Node::Start,
                );
                Box::new(
                    self.links(work)?.parent.map(|it| Ok(Node::End(it))).into_iter().chain(waiters),
                )
            }
        })
    }

    /// A circle through `work`, beginning there, in which each task waits for the next. It follows
    /// up to `steps_max` links each way.
    pub(crate) fn circle(self, work: WorkId, steps_max: usize) -> Result<Option<Vec<WorkId>>> {
        for origin in [Node::Start(work), Node::End(work)] {
            let mut walks = vec![Walk::new(self, origin, true)];
            if !self.has_proposals {
                walks.push(Walk::new(self, origin, false));
            }
            for turn in (0..walks.len()).cycle().take(steps_max.saturating_mul(walks.len())) {
                match walks[turn].step()? {
                    Step::On => {}
                    Step::RanOut => break,
                    Step::Closed(nodes) => return Ok(Some(works(nodes))),
                }
            }
        }
        Ok(None)
    }

    /// A circle in each tangle that `roots` wait for, up to [`CIRCLES_MAX`]. It follows every link.
    pub(crate) fn circles(self, roots: Vec<WorkId>) -> Result<Vec<Vec<WorkId>>> {
        // For each node that it has met: its place on the path, while it is there.
        let (mut met, mut found) = (BTreeMap::<Node, Option<usize>>::new(), Vec::new());
        let (mut path, mut ways) = (Vec::new(), Vec::<Nodes<'a>>::new());
        ways.push(Box::new(roots.into_iter().map(|work| Ok(Node::End(work)))));
        while let Some(way) = ways.last_mut().filter(|_| found.len() < CIRCLES_MAX) {
            match way.next().transpose()?.map(|node| (node, met.get(&node))) {
                Some((_, Some(Some(at)))) => found.push(works(path[*at..].to_vec())),
                Some((_, Some(None))) => {}
                Some((node, None)) => {
                    met.insert(node, Some(path.len()));
                    path.push(node);
                    ways.push(self.awaited(node)?);
                }
                None => {
                    ways.pop();
                    met.extend(path.pop().map(|node| (node, None)));
                }
            }
        }
        Ok(found)
    }
}

/// Each task once, where its start and its end follow each other.
fn works(nodes: Vec<Node>) -> Vec<WorkId> {
    let mut works = Vec::from_iter(nodes.into_iter().map(Node::work));
    works.dedup();
    if works.len() > 1 && works.first() == works.last() {
        works.pop();
    }
    works
}

/// A search from one node, nearest first.
struct Walk<'a> {
    graph: Graph<'a>,
    origin: Node,
    is_forwards: bool,
    /// The node whose links it is following, and the rest of those.
    at: (Node, Nodes<'a>),
    queue: VecDeque<Node>,
    came_from: BTreeMap<Node, Node>,
}

enum Step {
    On,
    RanOut,
    /// Each waits for the next, and the last for the origin, which is the first.
    Closed(Vec<Node>),
}

impl<'a> Walk<'a> {
    fn new(graph: Graph<'a>, origin: Node, is_forwards: bool) -> Self {
        let (queue, at) = ([origin].into(), (origin, Box::new(std::iter::empty()) as Nodes<'a>));
        Self { graph, origin, is_forwards, at, queue, came_from: BTreeMap::new() }
    }

    fn step(&mut self) -> Result<Step> {
        loop {
            match self.at.1.next().transpose()? {
                Some(next) if next == self.origin => break,
                Some(next) => {
                    if let Vacant(slot) = self.came_from.entry(next) {
                        slot.insert(self.at.0);
                        self.queue.push_back(next);
                    }
                    return Ok(Step::On);
                }
                None => {
                    let Some(node) = self.queue.pop_front() else { return Ok(Step::RanOut) };
                    let links = if self.is_forwards {
                        self.graph.awaited(node)
                    } else {
                        self.graph.waiting(node)
                    };
                    self.at = (node, links?);
                }
            }
        }
        let mut nodes = Vec::from_iter(std::iter::successors(Some(self.at.0), |it| {
            self.came_from.get(it).copied()
        }));
        if self.is_forwards {
            nodes.reverse()
        } else {
            nodes.rotate_right(1)
        }
        Ok(Step::Closed(nodes))
    }
}

impl Indexer<'_> {
    /// After the `links` of `work` have changed. The link that closes a circle is a task's that is on it.
    pub(super) fn note_circles(&mut self, work: WorkId, links: &Links) -> Result<()> {
        let known = self.tables.rows(Part::Circled.key().all()).take(CIRCLES_MAX);
        let mut suspects = known.map(|row| work_in(&row?.0)).collect::<Result<Vec<_>>>()?;
        suspects.extend((*links != Links::default()).then_some(work));
        for suspect in suspects {
            match Graph::new(self).circle(suspect, ARRIVAL_STEPS_MAX)? {
                Some(_) => self.tables.put(Part::Circled.at(&suspect), &()),
                None => _ = self.tables.remove(Part::Circled.at(&suspect))?,
            }
        }
        Ok(())
    }
}
