//! The frontier: a small set of marks that determines a whole ledger.
//!
//! Entries name their predecessors by hash, so a set of entries is fixed by its *tips* (entries
//! that no other names) and its *gaps* (entries that are named but absent): walk back from every
//! tip until a gap or the start. A cell with no fork and nothing missing is one tip, however long
//! its chain. Each article of the charter is a mark too.
//!
//! The marks sit in a Merkle trie of sixteen branches a node, whose root is the ledger's digest.
//! Two nodes find where they differ by descending it. A mark's position begins with its cell's
//! id, so a cell that is written to during a descent stays in the branch where it was.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{ArticleId, Digest, Place, codec};

/// A branch with this many marks or fewer is a leaf.
const LEAF_MARKS_MAX: usize = 32;
/// Hex digits in a position.
const DEPTH_MAX: u8 = 32;

/// One fact about a ledger's edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// The ledger holds this article.
    Article(ArticleId),
    /// It holds this entry, and none that follows it.
    Tip(Place),
    /// It lacks this entry, and holds one that follows it.
    Gap(Place),
}

impl Mark {
    /// Four bytes of the cell's or article's id, then the mark's own hash.
    fn position(&self) -> (u128, Digest) {
        let hash = Digest::of("creatura mark", &[&codec::encode(self)]);
        let group = match self {
            Self::Article(id) => id.0,
            Self::Tip(place) | Self::Gap(place) => place.cell.0,
        };
        let bytes = std::array::from_fn(|i| if i < 4 { group[i] } else { hash.0[i] });
        (u128::from_be_bytes(bytes), hash)
    }
}

/// A branch of the trie: all positions that begin with the same `depth` hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "(u8, u128)", into = "(u8, u128)")]
pub struct Branch {
    depth: u8,
    /// Those digits, as a number.
    digits: u128,
}

impl Branch {
    /// The whole trie.
    pub const ROOT: Self = Self { depth: 0, digits: 0 };

    /// The sixteen branches below this one; none at the bottom.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let count = if self.depth < DEPTH_MAX { 16 } else { 0 };
        (0..count)
            .map(move |digit| Self { depth: self.depth + 1, digits: self.digits << 4 | digit })
    }

    fn above(position: u128, depth: u8) -> Self {
        Self { depth, digits: position.unbounded_shr(Self::free_bits(depth)) }
    }

    fn free_bits(depth: u8) -> u32 {
        4 * u32::from(DEPTH_MAX - depth)
    }

    fn range(self) -> RangeInclusive<(u128, Digest)> {
        let first = self.digits.unbounded_shl(Self::free_bits(self.depth));
        let last = first | u128::MAX.unbounded_shr(4 * u32::from(self.depth));
        (first, Digest([0; 32]))..=(last, Digest([0xff; 32]))
    }
}

impl TryFrom<(u8, u128)> for Branch {
    type Error = &'static str;
    fn try_from((depth, digits): (u8, u128)) -> Result<Self, Self::Error> {
        let fits = depth <= DEPTH_MAX && digits.unbounded_shr(4 * u32::from(depth)) == 0;
        if fits { Ok(Self { depth, digits }) } else { Err("no such branch") }
    }
}

impl From<Branch> for (u8, u128) {
    fn from(branch: Branch) -> Self {
        (branch.depth, branch.digits)
    }
}

/// What one branch of the trie holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outline {
    /// All of its marks, when they are few.
    Marks(Vec<Mark>),
    /// The digest of each of its children.
    Children(Box<[Digest; 16]>),
}

/// A ledger's marks in their trie. See [`crate::Ledger::frontier`].
#[derive(Debug, Default)]
pub struct Frontier {
    marks: BTreeMap<(u128, Digest), Mark>,
    /// Digests worked out since their branch last changed.
    digests: HashMap<Branch, Digest>,
}

impl Frontier {
    pub(crate) fn set(&mut self, mark: Mark, present: bool) {
        let position = mark.position();
        if present {
            self.marks.insert(position, mark);
        } else {
            self.marks.remove(&position);
        }
        for depth in 0..=DEPTH_MAX {
            self.digests.remove(&Branch::above(position.0, depth));
        }
    }

    /// How many marks there are.
    pub fn mark_count(&self) -> u64 {
        self.marks.len() as u64
    }

    /// The marks in a branch.
    pub fn marks(&self, branch: Branch) -> impl Iterator<Item = Mark> {
        self.marks.range(branch.range()).map(|(_, mark)| *mark)
    }

    /// The hash of a branch's marks.
    pub fn digest(&mut self, branch: Branch) -> Digest {
        if self.is_leaf(branch) {
            let hashes = self.marks.range(branch.range()).map(|((_, hash), _)| &hash.0[..]);
            return Digest::of("creatura leaf", &Vec::from_iter(hashes));
        }
        // Only inner branches are remembered, so what a peer asks for can't grow the map.
        if let Some(digest) = self.digests.get(&branch) {
            return *digest;
        }
        let children = self.children(branch).map(|child| child.0);
        let digest = Digest::of("creatura branch", &[children.as_flattened()]);
        self.digests.insert(branch, digest);
        digest
    }

    /// A branch, one level deep.
    pub fn outline(&mut self, branch: Branch) -> Outline {
        if self.is_leaf(branch) {
            Outline::Marks(self.marks(branch).collect())
        } else {
            Outline::Children(Box::new(self.children(branch)))
        }
    }

    fn children(&mut self, branch: Branch) -> [Digest; 16] {
        let mut digests = [Digest([0; 32]); 16];
        for (digest, child) in digests.iter_mut().zip(branch.children()) {
            *digest = self.digest(child);
        }
        digests
    }

    fn is_leaf(&self, branch: Branch) -> bool {
        branch.depth == DEPTH_MAX || self.marks(branch).nth(LEAF_MARKS_MAX).is_none()
    }
}
