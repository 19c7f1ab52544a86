//! The index, as a tree of compressed nodes that never change.
//!
//! sled takes about 12 µs and 100 bytes for each row, however small, and after damage it may leave
//! out any of them without a word. So rows are packed into nodes. A node's parent holds its
//! checksum, so one that is missing or stale is noticed when it is needed. A node that is replaced
//! leaves its spot to a later batch, so a crash never finds the last tree overwritten.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use bytes::Bytes;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use serde::{Deserialize, Serialize};

use super::error::{Result, StoreError};
use super::index::{Index, KeyRange, Row, Rows, Writes};
use super::space::Space;
use crate::codec;

/// Before compression. A larger node packs better, and costs more to change one row in.
const NODE_BYTES_USUAL: usize = 4096;
const CACHED_NODES_MAX: usize = 512;
/// A leaf takes a whole number of these on its shelf.
const BLOCK_BYTES: u64 = 64;

/// Where something lies on a shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Spot {
    Head,
    /// By number.
    Branch(u64),
    /// By its first byte and its length.
    Leaf(u64, u32),
}

/// What to put at each spot. The head comes last, and counts only once all before it is durable.
pub(super) type Shelving = Vec<(Spot, Vec<u8>)>;

/// Where nodes are kept. Its last three methods are as those of [`Index`].
pub(super) trait Shelf: Send {
    fn get(&self, spot: Spot) -> Result<Option<Vec<u8>>>;
    /// Makes it fail from now on, and be empty when it is next opened.
    fn condemn(&self);
    fn apply(&mut self, writes: Shelving) -> Result<()>;
    fn clear(&mut self);
    fn failure(&self) -> Option<StoreError>;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Link {
    spot: Spot,
    checksum: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    root: Option<Link>,
    /// How many levels lie below the root.
    height: u8,
    branches: Space,
    /// In blocks.
    leaves: Space,
}

/// A leaf's rows; or for each child, its last key and a [`Link`].
type Node = Arc<[(Bytes, Bytes)]>;
type Pair<'a> = (&'a [u8], &'a [u8]);
type Change<'a> = (&'a Vec<u8>, &'a Option<Vec<u8>>);

/// How many of a node's rows come before `key`.
fn rank(node: &Node, key: &[u8]) -> usize {
    node.partition_point(|row| *row.0 < *key)
}

#[derive(Clone, Default)]
struct Leaf {
    rows: Node,
    /// The last key of the leaf before it.
    after: Option<Bytes>,
    has_next: bool,
}

impl Leaf {
    fn is_for(&self, key: &[u8]) -> bool {
        self.after.as_ref().is_none_or(|after| **after < *key)
            && (!self.has_next || self.rows.last().is_some_and(|last| *key <= *last.0))
    }
}

pub(super) struct Tree<S> {
    shelf: S,
    head: Head,
    cache: RefCell<HashMap<Spot, Node>>,
    /// By a key's first byte, the leaf that was last found. Most tables are small, or are read at one end.
    fingers: RefCell<Vec<Option<Leaf>>>,
}

impl<S: Shelf> Tree<S> {
    pub(super) fn open(shelf: S) -> Self {
        let head = shelf.get(Spot::Head).ok().flatten().and_then(|bytes| codec::decode(&bytes));
        Self {
            shelf,
            head: head.unwrap_or_default(),
            cache: RefCell::default(),
            fingers: RefCell::default(),
        }
    }

    fn node(&self, link: Link) -> Result<Node> {
        let mut cache = self.cache.borrow_mut();
        if let Some(node) = cache.get(&link.spot) {
            return Ok(node.clone());
        }
        let packed = self.shelf.get(link.spot)?.filter(|it| crc32fast::hash(it) == link.checksum);
        let bytes = packed.and_then(|packed| decompress_size_prepended(&packed).ok());
        let rows = bytes.and_then(|bytes| codec::decode_rows(&bytes.into()));
        let node = Node::from(rows.filter(|rows| !rows.is_empty()).ok_or_else(|| self.condemn())?);
        if cache.len() >= CACHED_NODES_MAX {
            cache.clear();
        }
        cache.insert(link.spot, node.clone());
        Ok(node)
    }

    fn link(&self, bytes: &[u8]) -> Result<Link> {
        codec::decode(bytes).ok_or_else(|| self.condemn())
    }

    fn condemn(&self) -> StoreError {
        self.shelf.condemn();
        StoreError::BadIndex
    }

    /// The first leaf that does not end before `key`, or else the last.
    fn leaf(&self, key: Option<&[u8]>) -> Result<Leaf> {
        let Some(key @ [table, ..]) = key else { return self.descend(key) };
        let mut fingers = self.fingers.borrow_mut();
        fingers.resize(1 << u8::BITS, None);
        match &mut fingers[usize::from(*table)] {
            Some(leaf) if leaf.is_for(key) => Ok(leaf.clone()),
            finger => Ok(finger.insert(self.descend(Some(key))?).clone()),
        }
    }

    fn descend(&self, key: Option<&[u8]>) -> Result<Leaf> {
        let Some(root) = self.head.root else { return Ok(Leaf::default()) };
        let mut found = Leaf { rows: self.node(root)?, after: None, has_next: false };
        for _ in 0..self.head.height {
            let (last, node) = (found.rows.len() - 1, found.rows);
            let at = key.map_or(last, |key| rank(&node, key).min(last));
            let after = at.checked_sub(1).map(|before| node[before].0.clone()).or(found.after);
            let rows = self.node(self.link(&node[at].1)?)?;
            found = Leaf { rows, after, has_next: found.has_next || at < last };
        }
        Ok(found)
    }

    /// Reads each leaf only when it is needed.
    fn walk(&self, range: KeyRange, is_back: bool) -> Rows<'_> {
        let (mut leaf, mut span) = (None::<Leaf>, 0..0);
        Box::new(std::iter::from_fn(move || {
            let [first, last] = [&range.0, &range.1].map(|end| match end {
                Included(key) | Excluded(key) => Some(&key[..]),
                Unbounded => None,
            });
            let is_reached = |key: &[u8]| last.is_none_or(|last| key <= last);
            let first = first.unwrap_or_default();
            loop {
                let at = if is_back { span.next_back() } else { span.next() };
                let found = match (&leaf, at) {
                    (Some(leaf), Some(at)) => {
                        let row = (leaf.rows[at].0.to_vec(), leaf.rows[at].1.to_vec());
                        match range.contains(&row.0) {
                            true => return Some(Ok(row)),
                            false => continue,
                        }
                    }
                    (None, _) => self.leaf(if is_back { last } else { Some(first) }),
                    (Some(leaf), None) if is_back => {
                        self.leaf(Some(leaf.after.as_deref().filter(|key| first <= *key)?))
                    }
                    (Some(leaf), None) => {
                        let (end, _) =
                            leaf.rows.last().filter(|end| leaf.has_next && is_reached(&end.0))?;
                        self.leaf(Some(&[end, &[0][..]].concat()))
                    }
                };
                let error = found.as_ref().err().cloned();
                let rows = &leaf.insert(found.unwrap_or_default()).rows;
                let start = rank(rows, first);
                span = start..start + rows[start..].partition_point(|row| is_reached(&row.0));
                if error.is_some() {
                    return error.map(Err);
                }
            }
        }))
    }

    /// The rows, for their parent, of the nodes that take the place of one after `changes`.
    fn rewrite(
        &self,
        link: Option<Link>,
        height: u8,
        mut changes: &[Change<'_>],
        out: &mut Packer,
    ) -> Result<Vec<Row>> {
        let node = link.map(|link| self.node(link)).transpose()?.unwrap_or_default();
        out.replaced.extend(link.map(|link| link.spot));
        if height == 0 {
            let mut old = node.iter().map(|(key, value)| (&key[..], &value[..])).peekable();
            let mut rows = Vec::new();
            for (key, value) in changes {
                rows.extend(std::iter::from_fn(|| old.next_if(|row| row.0 < &key[..])));
                old.next_if(|row| row.0 == *key);
                rows.extend(value.as_deref().map(|value| (&key[..], value)));
            }
            rows.extend(old);
            return Ok(out.pack(&rows, true));
        }
        let mut children = Vec::new();
        for (at, (last, child)) in node.iter().enumerate() {
            let its;
            let count =
                changes.partition_point(|(key, _)| at + 1 == node.len() || key[..] <= last[..]);
            (its, changes) = changes.split_at(count);
            match its.is_empty() {
                true => children.push((last.to_vec(), child.to_vec())),
                false => {
                    children.extend(self.rewrite(Some(self.link(child)?), height - 1, its, out)?)
                }
            }
        }
        Ok(out.pack_children(&children))
    }
}

impl<S: Shelf> Index for Tree<S> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let rows = self.leaf(Some(key))?.rows;
        Ok(rows.get(rank(&rows, key)).filter(|row| row.0 == key).map(|row| row.1.to_vec()))
    }

    fn rows(&self, range: KeyRange) -> Rows<'_> {
        self.walk(range, false)
    }

    fn rows_back(&self, range: KeyRange) -> Rows<'_> {
        self.walk(range, true)
    }

    fn apply(&mut self, writes: &Writes) -> Result<()> {
        self.fingers.get_mut().clear();
        let Head { root, mut height, .. } = self.head;
        let mut out = Packer { head: self.head.clone(), writes: Vec::new(), replaced: Vec::new() };
        let mut top = self.rewrite(root, height, &Vec::from_iter(writes), &mut out)?;
        while top.len() > 1 {
            (top, height) = (out.pack_children(&top), height + 1);
        }
        let root = top.first().map(|(_, link)| self.link(link)).transpose()?;
        let Packer { mut head, mut writes, replaced } = out;
        (head.root, head.height) = (root, root.map_or(0, |_| height));
        let (mut branches, mut leaves) = (Vec::new(), Vec::new());
        for spot in replaced {
            self.cache.get_mut().remove(&spot);
            match spot {
                Spot::Branch(number) => branches.push((number, 1)),
                Spot::Leaf(start, length) => leaves.push((start / BLOCK_BYTES, blocks(length))),
                Spot::Head => {}
            }
        }
        head.branches.give_back(branches);
        head.leaves.give_back(leaves);
        writes.push((Spot::Head, codec::encode(&head)));
        self.shelf.apply(writes).map(|()| self.head = head)
    }

    fn clear(&mut self) {
        self.cache.get_mut().clear();
        self.fingers.get_mut().clear();
        self.head = Head::default();
        self.shelf.clear();
    }

    fn failure(&self) -> Option<StoreError> {
        self.shelf.failure()
    }
}

/// Makes new nodes.
struct Packer {
    head: Head,
    writes: Shelving,
    replaced: Vec<Spot>,
}

fn blocks(length: u32) -> u64 {
    u64::from(length).div_ceil(BLOCK_BYTES)
}

impl Packer {
    /// Shares `rows` evenly among as few nodes as will hold them, and gives the rows for their parent.
    fn pack(&mut self, mut rows: &[Pair<'_>], are_leaves: bool) -> Vec<Row> {
        let size = |row: &Pair<'_>| row.0.len() + row.1.len();
        let total = rows.iter().map(size).sum::<usize>();
        let (share, mut links) = (total / total.div_ceil(NODE_BYTES_USUAL).max(1), Vec::new());
        while !rows.is_empty() {
            let mut bytes = 0;
            let full = rows.iter().position(|row| {
                bytes += size(row);
                bytes > share
            });
            // With one row in each, a level would never come to fewer nodes.
            let node;
            (node, rows) =
                rows.split_at(full.map_or(usize::MAX, |last| last.max(1) + 1).min(rows.len()));
            let packed = compress_prepend_size(&codec::encode_rows(node));
            let length = packed.len() as u32;
            let spot = match are_leaves {
                true => Spot::Leaf(BLOCK_BYTES * self.head.leaves.take(blocks(length)), length),
                false => Spot::Branch(self.head.branches.take(1)),
            };
            let link = Link { spot, checksum: crc32fast::hash(&packed) };
            links.push((node[node.len() - 1].0.to_vec(), codec::encode(&link)));
            self.writes.push((spot, packed));
        }
        links
    }

    fn pack_children(&mut self, children: &[Row]) -> Vec<Row> {
        self.pack(
            &Vec::from_iter(children.iter().map(|(last, link)| (&last[..], &link[..]))),
            false,
        )
    }
}
