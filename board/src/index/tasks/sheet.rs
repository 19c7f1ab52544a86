//! Which edit wins each field of a task.
//!
//! Each field keeps a maximum, so a sheet is the same whatever the order of arrival. An edit's
//! number is above those that its writer knew, so a later edit wins whatever the clocks say.

use std::collections::BTreeMap;

use creatura_ledger::{ArticleId, Digest, EntryId, Place, Timestamp};
use serde::{Deserialize, Serialize};

use crate::payload::settings::{Setting, Slot};

/// Stands for any text, which is read from its edit when it is needed.
const TEXT: &str = "…";

/// An edit. Of two, the higher wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) number: u64,
    pub(crate) time: Timestamp,
    pub(crate) source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Source {
    Offer(ArticleId),
    Entry(Place),
}

impl Stamp {
    pub(crate) fn place(self) -> Option<Place> {
        if let Source::Entry(place) = self.source { Some(place) } else { None }
    }

    pub(crate) fn entry(self) -> Option<EntryId> {
        self.place().map(|place| place.id)
    }

    pub(crate) fn id(self) -> Digest {
        Digest(match self.source {
            Source::Offer(id) => id.0,
            Source::Entry(place) => place.id.0,
        })
    }
}

/// The edits that win any field, lowest first, each with the settings that do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sheet(pub(crate) Vec<(Stamp, Vec<Setting>)>);

impl Sheet {
    /// Takes in an edit, and keeps the `fields_max` that were set last.
    pub(crate) fn add(&mut self, stamp: Stamp, mut set: Vec<Setting>, fields_max: usize) {
        let texts = set.iter_mut().filter_map(Setting::text_mut);
        texts.filter(|text| !text.is_empty()).for_each(|text| *text = TEXT.into());
        let mut best = BTreeMap::<Slot, (Stamp, Setting)>::new();
        for (stamp, set) in self.0.drain(..).chain([(stamp, set)]) {
            for setting in set {
                let (slot, rank) = (setting.slot(), (setting.weight(), stamp));
                if best.get(&slot).is_none_or(|(known, it)| (it.weight(), *known) <= rank) {
                    best.insert(slot, (stamp, setting));
                }
            }
        }
        let mut best = Vec::from_iter(best.into_values());
        best.sort_by_key(|(stamp, _)| *stamp);
        for (stamp, setting) in best.split_off(best.len().saturating_sub(fields_max)) {
            match self.0.last_mut().filter(|layer| layer.0 == stamp) {
                Some((_, set)) => set.push(setting),
                None => self.0.push((stamp, vec![setting])),
            }
        }
    }

    /// Its settings, with a stand-in for each text.
    pub(crate) fn settings(&self) -> impl Iterator<Item = Setting> {
        self.0.iter().flat_map(|(_, set)| set).cloned()
    }

    /// The edits that win a field of which `is_meant` holds, lowest first.
    pub(crate) fn stamps(
        &self,
        is_meant: impl Fn(&Setting) -> bool,
    ) -> impl Iterator<Item = Stamp> {
        self.0.iter().filter(move |(_, set)| set.iter().any(&is_meant)).map(|(stamp, _)| *stamp)
    }

    /// Whether it makes a task, and is not only later edits of one.
    pub(crate) fn is_whole(&self) -> bool {
        self.stamps(|it| matches!(it, Setting::Added(_))).next().is_some()
    }

    /// The edit that last gave the task a fresh start.
    pub(crate) fn restarted(&self) -> Option<Stamp> {
        self.stamps(|it| matches!(it, Setting::Offered(_))).next()
    }

    /// That, or else the one that added it.
    pub(crate) fn offered(&self) -> Option<Stamp> {
        self.restarted().or(self.stamps(|it| matches!(it, Setting::Added(_))).next())
    }

    /// The edits that give its text and its paths.
    pub(crate) fn pinned(&self) -> Vec<Place> {
        self.stamps(Setting::is_pinned).filter_map(Stamp::place).collect()
    }

    pub(crate) fn latest(&self) -> Option<Stamp> {
        self.0.last().map(|(stamp, _)| *stamp)
    }
}
