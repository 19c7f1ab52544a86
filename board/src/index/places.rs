//! The index of repositories' names, and of the paths that are reserved in them.
//!
//! A claim is listed under the plain folders with which each of its globs begins. Two globs can
//! overlap only if one such stem begins the other, so no claim is compared with all the rest.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;
use creatura_ledger::{Digest, Entry, EntryId, Ledger, Place};
use serde::{Deserialize, Serialize};

use crate::index::Indexer;
use crate::index::records::Records;
use crate::index::tables::{self, Key, Table};
use crate::index::tasks::Part;
use crate::work::key::short_hash;
use crate::{ClaimRef, Paths, Repo, Repository, Work};

/// Of one entry, and of all that are read for one name.
const MARKS_MAX: usize = 64;
const ROWS_MAX: usize = 4096;
/// Follows every vessel and place in a key.
const PAST_SAYERS: &[u8] = &[0xff; 65];
/// Deeper folders are not told apart.
const STEM_NAMES_MAX: usize = 12;

/// What changes whenever reservations do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    /// With each name that a repository gains or loses, and each redaction.
    pub names: u64,
    /// With each claim on paths that begins or ends.
    pub claims: u64,
}

fn hash(text: &str) -> [u8; 16] {
    short_hash("creatura repository", text)
}

impl Repository {
    /// The hash of each thing by which it can be known, with that thing if it is a name.
    fn marks(&self) -> impl Iterator<Item = ([u8; 16], Option<&Repo>)> {
        let names = self.names.iter().map(|name| (hash(name.as_str()), Some(name)));
        let commits = self.commits.iter().map(|it| (short_hash("creatura commit", it), None));
        commits.chain(names).take(MARKS_MAX)
    }

    /// Whether `vessel` has said all of it before.
    pub(crate) fn is_known(&self, ledger: &Ledger, vessel: &[u8]) -> bool {
        let marks = Table::Marks.at(&hash(self.repo.as_str()));
        let is_there = |key: Key| ledger.tables.rows(key.all()).next().is_some();
        self.marks().all(|(mark, _)| is_there(marks.clone().and(&mark).and(vessel)))
    }
}

impl Indexer<'_> {
    /// Takes in what `entry` says of a repository, or forgets it unless it `stays`.
    pub(crate) fn note_repository(
        &mut self,
        entry: &Entry,
        said: &Repository,
        stays: bool,
    ) -> Result<()> {
        let (name, place) = (hash(said.repo.as_str()), entry.order().place);
        let vessel = self.author(place.cell)?.vessel;
        let has_tasks = self.tables.has_any(&Part::Backlogs.key())?;
        let before = has_tasks.then(|| names_of(self, &said.repo)).transpose()?;
        for (mark, spelled) in said.marks() {
            let [marks, marked] =
                [Table::Marks.at(&name).and(&mark), Table::Marked.at(&mark).and(&name)]
                    .map(|key| key.and(&vessel.0).place(place));
            if stays {
                self.tables.put(marks, &spelled);
                self.tables.put(marked, &said.repo);
            } else {
                self.tables.remove(marks)?;
                self.tables.remove(marked)?;
            }
        }
        if let Some(before) = before {
            let after = names_of(self, &said.repo)?;
            if after != before {
                self.refile_repos(if stays { &after } else { &before }, !stays)?;
            }
        }
        self.revise(place.id, |edition| &mut edition.names)
    }

    /// Changes a part of the [`Edition`]. A count would repeat itself in a store that is rebuilt.
    pub(crate) fn revise(
        &mut self,
        cause: EntryId,
        part: fn(&mut Edition) -> &mut u64,
    ) -> Result<()> {
        let mut edition = self.tables.get(&Table::Edition.key())?.unwrap_or_default();
        let part = part(&mut edition);
        *part = part.rotate_left(1).wrapping_add(Digest(cause.0).number());
        self.tables.put(Table::Edition.key(), &edition);
        Ok(())
    }
}

/// `repo`, and then each other name to which shared first commits and spellings lead from it.
pub(crate) fn names_of(ledger: &Ledger, repo: &Repo) -> Result<Vec<Repo>> {
    let (mut names, mut rows) = (BTreeSet::new(), 0..ROWS_MAX);
    let (mut seen, mut marks) = (BTreeSet::new(), vec![hash(repo.as_str())]);
    // A name is a mark too.
    while let Some(mark) = marks.pop() {
        for table in [Table::Marks, Table::Marked].into_iter().filter(|_| !seen.contains(&mark)) {
            let (list, mut cursor) = (table.at(&mark), None);
            while let Some(row) = ledger.tables.rows(list.after(cursor.take())).next() {
                let (key, name) = row?;
                let other = key.get(1 + mark.len()..).and_then(|it| it.first_chunk::<16>());
                let Some(other) = other.filter(|_| rows.next().is_some()) else { break };
                names.extend(match table {
                    Table::Marks => tables::value::<Option<Repo>>(&name)?,
                    _ => Some(tables::value(&name)?),
                });
                marks.push(*other);
                // Past all other vessels that have said the same.
                cursor = Some(list.clone().and(other).and(PAST_SAYERS));
            }
        }
        seen.insert(mark);
    }
    names.remove(repo);
    Ok([repo.clone()].into_iter().chain(names).collect())
}

/// `work` under each name of its repository, beginning with its own.
pub(crate) fn spellings(ledger: &Ledger, work: &Work) -> Result<Vec<Work>> {
    let Some(repo) = &work.repo else { return Ok(vec![work.clone()]) };
    let spelled = |repo| Work { key: work.key.clone(), repo: Some(repo) };
    Ok(names_of(ledger, repo)?.into_iter().map(spelled).collect())
}

/// For each thing that is known of a repository, one entry that says it; unless they are too many.
pub(crate) fn introductions(ledger: &Ledger, count_max: usize) -> Result<Option<Vec<Place>>> {
    let (mut places, mut cursor) = (Vec::new(), None);
    while let Some(row) = ledger.tables.rows(Table::Marks.key().after(cursor.take())).next() {
        if places.len() == count_max {
            return Ok(None);
        }
        let key = row?.0;
        let said = key[1..].first_chunk::<32>().ok_or_else(tables::dangling)?;
        places.push(tables::place_in(&key)?);
        cursor = Some(Table::Marks.at(said).and(PAST_SAYERS));
    }
    Ok(Some(places))
}

/// Whether a first commit of `repo` is known, by which its other names would be found.
pub(crate) fn has_history(ledger: &Ledger, repo: &Repo) -> Result<bool> {
    for row in ledger.tables.rows(Table::Marks.at(&hash(repo.as_str())).all()).take(ROWS_MAX) {
        if tables::value::<Option<Repo>>(&row?.1)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each name of a stem is a 1 and four bytes of its hash. A 0 ends it in a key.
fn stems(paths: &Paths) -> BTreeSet<Vec<[u8; 5]>> {
    let step = |name: String| {
        let [a, b, c, d, ..] = short_hash("creatura folder", name);
        [1, a, b, c, d]
    };
    paths.globs.iter().map(|glob| glob.stem().take(STEM_NAMES_MAX).map(step).collect()).collect()
}

/// The lists in which a claim on `paths` stands.
pub(crate) fn reserved_keys(paths: &Paths) -> impl Iterator<Item = Key> {
    let start = Table::Reserved.at(&hash(paths.repo.as_str()));
    stems(paths).into_iter().map(move |stem| start.clone().and(stem.as_flattened()).and(&[0]))
}

/// The active claims that may overlap `paths`, under any name of their repository.
pub(crate) fn neighbours(ledger: &Ledger, paths: &Paths) -> Result<BTreeSet<ClaimRef>> {
    let (mut starts, mut found) = (BTreeSet::new(), BTreeSet::new());
    for stem in stems(paths) {
        starts.extend((0..stem.len()).map(|end| [stem[..end].as_flattened(), &[0]].concat()));
        starts.insert(stem.as_flattened().to_vec());
    }
    for name in names_of(ledger, &paths.repo)? {
        let repo = Table::Reserved.at(&hash(name.as_str()));
        for start in &starts {
            found.extend(ledger.claims_under(&repo.clone().and(start))?);
        }
    }
    Ok(found)
}
