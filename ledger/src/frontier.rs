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

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::store::{KeyRange, Result};
use crate::tables::{self, Key, Table, Tables};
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

    fn first(self) -> u128 {
        self.digits.unbounded_shl(4 * u32::from(DEPTH_MAX - self.depth))
    }

    fn last(self) -> u128 {
        self.first() | u128::MAX.unbounded_shr(4 * u32::from(self.depth))
    }

    /// The keys of its marks.
    fn range(self) -> KeyRange {
        let [first, last] =
            [self.first(), self.last()].map(|it| Table::Marks.at(&it.to_be_bytes()));
        (first.all().0, last.all().1)
    }

    fn key(self) -> Key {
        Table::Branches.at(&[self.depth]).and(&self.first().to_be_bytes())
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

/// How many marks a branch has, and their digest.
type Summary = (u64, Digest);

/// A ledger's marks in their trie. It lies in the index, so nothing has to be loaded.
/// See [`crate::Ledger::frontier`].
#[derive(Clone, Copy)]
pub struct Frontier<'a>(pub(crate) &'a Tables);

impl<'a> Frontier<'a> {
    /// How many marks there are.
    pub fn mark_count(self) -> Result<u64> {
        Ok(self.summary(Branch::ROOT)?.0)
    }

    /// The marks in a branch.
    pub fn marks(self, branch: Branch) -> impl Iterator<Item = Result<Mark>> + use<'a> {
        self.0.rows(branch.range()).map(|row| tables::value(&row?.1))
    }

    /// The hash of a branch's marks.
    pub fn digest(self, branch: Branch) -> Result<Digest> {
        Ok(self.summary(branch)?.1)
    }

    /// A branch, one level deep.
    pub fn outline(self, branch: Branch) -> Result<Outline> {
        Ok(match self.children(branch)? {
            Some(children) => Outline::Children(Box::new(children.map(|(_, digest)| digest))),
            None => Outline::Marks(self.marks(branch).collect::<Result<_>>()?),
        })
    }

    /// Only a branch that is no leaf has them.
    fn children(self, branch: Branch) -> Result<Option<[Summary; 16]>> {
        self.0.get(&branch.key())
    }

    fn summary(self, branch: Branch) -> Result<Summary> {
        if let Some(children) = self.children(branch)? {
            return Ok(sum_up(&children));
        }
        let hashes = self.0.rows(branch.range()).map(|row| tables::id_in(&row?.0));
        let hashes = hashes.collect::<Result<Vec<_>>>()?;
        Ok((hashes.len() as u64, Digest::of("creatura leaf", &[hashes.as_flattened()])))
    }

    /// Stages marks that have come or gone, and the digests above them.
    pub(crate) fn change(tables: &mut Tables, marks: &BTreeMap<Mark, bool>) -> Result<()> {
        let mut positions = Vec::with_capacity(marks.len());
        for (mark, is_present) in marks {
            let (position, hash) = mark.position();
            let key = Table::Marks.at(&position.to_be_bytes()).and(&hash.0);
            match is_present {
                true => tables.put(key, mark),
                false => _ = tables.remove(key)?,
            }
            positions.push(position);
        }
        positions.sort_unstable();
        if positions.is_empty() { Ok(()) } else { Self::mend(tables, Branch::ROOT, &positions) }
    }

    /// Brings a branch up to date, in which marks at these `positions` have changed.
    fn mend(tables: &mut Tables, branch: Branch, mut positions: &[u128]) -> Result<()> {
        let known = Frontier(tables).children(branch)?;
        let is_leaf = known.is_none()
            && (branch.depth == DEPTH_MAX
                || tables.rows(branch.range()).nth(LEAF_MARKS_MAX).transpose()?.is_none());
        if is_leaf {
            return Ok(());
        }
        let mut children = known.unwrap_or([(0, Digest([0; 32])); 16]);
        for (summary, child) in children.iter_mut().zip(branch.children()) {
            let its;
            (its, positions) =
                positions.split_at(positions.partition_point(|it| *it <= child.last()));
            if known.is_none() || !its.is_empty() {
                Self::mend(tables, child, its)?;
                *summary = Frontier(tables).summary(child)?;
            }
        }
        if sum_up(&children).0 <= LEAF_MARKS_MAX as u64 {
            return tables.remove(branch.key()).map(drop);
        }
        tables.put(branch.key(), &children);
        Ok(())
    }
}

fn sum_up(children: &[Summary; 16]) -> Summary {
    let digests = children.map(|(_, digest)| digest.0);
    let count = children.iter().map(|(count, _)| count).sum();
    (count, Digest::of("creatura branch", &[digests.as_flattened()]))
}
