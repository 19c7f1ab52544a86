//! What is news to a session, given what it has been told.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::time::Duration;

use creatura_board::offers::Offered;
use creatura_board::session::{ClaimKind, RepoFile, SessionReport};
use creatura_board::{Briefing, ClaimRef, ClaimState, ClaimView, Denial, Work};
use creatura_ledger::{ArticleId, Digest, EntryId, Line, Timestamp};
use serde::{Deserialize, Serialize};

/// A file, with another's claim that reserves it.
pub type Reserved = (RepoFile, ClaimView);

/// What has changed since a session was last told.
#[derive(Clone, Debug, Default)]
pub struct News {
    /// Whether its model has been told nothing yet.
    pub is_first: bool,
    /// Tasks that it has come to hold.
    pub own: Vec<ClaimView>,
    /// Where earlier holders left those that it took from offers.
    pub briefings: Vec<Briefing>,
    /// Its claims that have ended against its will, each with the claim that has the work now.
    pub lost: Vec<(ClaimView, Option<ClaimView>)>,
    /// Claims that others have come to hold.
    pub held: Vec<ClaimView>,
    /// Those that they no longer hold.
    pub freed: Vec<ClaimView>,
    /// Newest first.
    pub warnings: Vec<Line>,
    /// Offers that the person has yet to see.
    pub offers: Vec<Offered>,
    /// Offers that the prompt named. Each is in [`News::own`], or has the reason why not.
    pub named: Vec<(Offered, Option<Denial>)>,
    /// Tasks that the prompt named, and that others hold.
    pub refused: Vec<ClaimView>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Told {
    is_briefed: bool,
    own: BTreeSet<ClaimRef>,
    losses: BTreeSet<ClaimRef>,
    others: BTreeSet<ClaimRef>,
    warnings: BTreeSet<EntryId>,
    offers: BTreeSet<ArticleId>,
    /// Others' files of which it was warned.
    warned: Vec<Warned>,
}

/// One reply may edit a file many times, all before its model has read the first warning. So the
/// way is open only to a call that was stopped before, or after this long.
const READING_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Warned {
    file: RepoFile,
    claim: ClaimRef,
    time: Timestamp,
    calls: Vec<Digest>,
    is_edited: bool,
}

impl Told {
    pub(super) fn claims(&self) -> Vec<ClaimRef> {
        self.own.iter().chain(&self.others).copied().collect()
    }

    /// Its own claims are kept, since it must still hear of any that it has lost.
    pub(super) fn forget(&mut self) {
        let Self { own, losses, .. } = take(self);
        *self = Self { own, losses, ..Self::default() };
    }

    pub(super) fn learn_offers(&mut self, report: SessionReport) -> News {
        let offers = fresh(&mut self.offers, report.offers, |offered| offered.id);
        News { offers, ..News::default() }
    }

    pub(super) fn learn(&mut self, report: SessionReport) -> News {
        let SessionReport { mut own, briefings, others, lost, mut freed, warnings, offers, .. } =
            report;
        let is_first = !replace(&mut self.is_briefed, true);
        let mut lost = fresh(&mut self.losses, lost, |(claim, _)| claim.name());
        // What it has released, or claimed anew, is no loss. Nor is a file that nobody has taken.
        lost.retain(|(claim, heir)| match claim.kind() {
            ClaimKind::Task => {
                claim.state != ClaimState::Done && own.iter().all(|now| now.work != claim.work)
            }
            _ => heir.is_some(),
        });
        freed.retain(|claim| others.iter().all(|now| now.work != claim.work));
        if is_first {
            self.own.clear();
        }
        own = fresh(&mut self.own, own, ClaimView::name);
        own.retain(|claim| claim.kind() == ClaimKind::Task);
        News {
            is_first,
            own,
            briefings,
            lost,
            held: fresh(&mut self.others, others, ClaimView::name),
            freed,
            warnings: fresh(&mut self.warnings, warnings, |line| line.order.place.id),
            offers: fresh(&mut self.offers, offers, |offered| offered.id),
            ..News::default()
        }
    }

    /// Of others' files that it means to edit: those of which it must first be warned, or if there
    /// are none, those that it edits for the first time in spite of a warning.
    pub(super) fn weigh(
        &mut self,
        rivals: Vec<Reserved>,
        call: Digest,
        time: Timestamp,
    ) -> (Vec<Reserved>, Vec<RepoFile>) {
        let (mut stops, mut passed) = (Vec::new(), Vec::new());
        for (file, rival) in rivals {
            let claim = rival.name();
            let is_known = |warned: &Warned| warned.file == file && warned.claim == claim;
            let Some(index) = self.warned.iter().position(is_known) else {
                let calls = vec![call];
                self.warned.push(Warned {
                    file: file.clone(),
                    claim,
                    time,
                    calls,
                    is_edited: false,
                });
                stops.push((file, rival));
                continue;
            };
            let warned = &mut self.warned[index];
            let is_read = warned.calls.contains(&call) || time.since(warned.time) >= READING_TIME;
            if warned.is_edited || is_read {
                passed.push(index);
            } else {
                warned.calls.push(call);
                stops.push((file, rival));
            }
        }
        passed.retain(|at| stops.is_empty() && !replace(&mut self.warned[*at].is_edited, true));
        (stops, passed.into_iter().map(|it| self.warned[it].file.clone()).collect())
    }
}

/// Those of `all` that are not in `seen`, which then holds exactly `all`.
fn fresh<T, K: Ord>(seen: &mut BTreeSet<K>, mut all: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let before = replace(seen, all.iter().map(&key).collect());
    all.retain(|it| !before.contains(&key(it)));
    all
}

/// A prompt names work in its first this many bytes. The rest is likely to be pasted.
const NAMING_BYTES_MAX: usize = 4096;

/// A key such as `issue-42` is named wherever it stands. One that is a plain word or number turns
/// up by chance, so it must be the whole prompt or follow "take".
pub(super) fn names(prompt: &str, work: &Work) -> bool {
    let prompt = prompt[..prompt.floor_char_boundary(NAMING_BYTES_MAX)].to_lowercase();
    let key = work.key.as_str().to_lowercase();
    let is_plain = key.chars().all(char::is_alphabetic) || key.chars().all(char::is_numeric);
    prompt.match_indices(&key).any(|(at, _)| {
        let (before, after) = (&prompt[..at], &prompt[at + key.len()..]);
        let joins = |c: char| c.is_alphanumeric() || "-_/".contains(c);
        // So that v1 is not found in v1.2.
        let goes_on = after.strip_prefix('.').unwrap_or(after).starts_with(joins);
        let last = before.split(|c: char| !c.is_alphanumeric()).rfind(|it| !it.is_empty());
        let is_alone = last.is_none() && !after.contains(char::is_alphanumeric);
        !before.ends_with(joins) && !goes_on && (!is_plain || is_alone || last == Some("take"))
    })
}
