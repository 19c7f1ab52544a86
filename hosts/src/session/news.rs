//! What is news to a session, given what it has been told.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use creatura_board::session::{ClaimKind, RepoFile, SessionReport};
use creatura_board::tasks::{Remark, Task};
use creatura_board::{Briefing, ClaimRef, ClaimState, ClaimView, Process, Work, WorkKey};
use creatura_ledger::{Digest, EntryId, Line, Order};
use serde::{Deserialize, Serialize};

use super::READY_TOLD_MAX;
use super::edits::{Reserved, Warnings};
use super::shell::Commands;
use super::team::Team;

/// Of others' tasks, and of their other claims: about as many as a model is told of at once.
const CLAIMS_REMEMBERED_MAX: usize = 32;

/// What has changed since a session was last told.
#[derive(Clone, Debug, Default)]
pub struct News {
    /// Whether its model has been told nothing yet.
    pub is_first: bool,
    /// Tasks that it has come to hold.
    pub own: Vec<ClaimView>,
    /// The text of those, and where earlier holders left them.
    pub briefings: Vec<Briefing>,
    /// Its claims that have ended against its will, each with the claim that has the work now.
    pub lost: Vec<(ClaimView, Option<ClaimView>)>,
    /// Claims that others have come to hold.
    pub held: Vec<ClaimView>,
    /// Those that they no longer hold.
    pub freed: Vec<ClaimView>,
    /// Newest first.
    pub warnings: Vec<Line>,
    /// Comments on its tasks.
    pub comments: Vec<Remark>,
    /// The first ready tasks that its model has yet to hear of.
    pub ready: Vec<Task>,
    /// The same for the person.
    pub offers: Vec<Task>,
    /// Whether more are ready than the first.
    pub has_more_ready: bool,
    /// Ready tasks that the prompt named.
    pub named: Vec<Task>,
    /// Tasks that the prompt named, and that others hold.
    pub refused: Vec<ClaimView>,
    /// Tasks that it had left, and has taken back.
    pub regained: Vec<WorkKey>,
    /// Tasks that it holds though it has stopped.
    pub unfinished: Vec<ClaimView>,
    /// Others' files that its commands have changed.
    pub trespasses: Vec<Reserved>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Told {
    is_briefed: bool,
    /// That of its agent at the last prompt.
    process: Option<Process>,
    own: BTreeSet<ClaimRef>,
    losses: BTreeSet<ClaimRef>,
    tasks: Newest,
    rest: Newest,
    warnings: BTreeSet<EntryId>,
    comments: BTreeSet<EntryId>,
    ready: BTreeSet<Option<Digest>>,
    offers: BTreeSet<Option<Digest>>,
    /// Its tasks of which it was reminded since it last edited anything.
    reminded: BTreeSet<ClaimRef>,
    pub(super) warned: Warnings,
    pub(super) team: Team,
    pub(super) commands: Option<Commands>,
    /// Those that it has yet to hear of.
    pub(super) trespasses: Vec<Reserved>,
}

/// Others' claims that it knows of. If each session kept them all, a home's files would grow with
/// the square of their number.
#[derive(Default, Serialize, Deserialize)]
struct Newest {
    claims: BTreeSet<ClaimRef>,
    /// No claim up to this one is news.
    forgotten: Option<Order>,
}

impl Newest {
    /// Those of `all` that are news.
    fn learn(&mut self, mut all: Vec<ClaimView>) -> Vec<ClaimView> {
        all.retain(|claim| Some(claim.claim) > self.forgotten);
        all.sort_by_key(|claim| std::cmp::Reverse(claim.claim));
        self.forgotten = all.get(CLAIMS_REMEMBERED_MAX).map(|claim| claim.claim).or(self.forgotten);
        let kept = all.iter().take(CLAIMS_REMEMBERED_MAX).map(ClaimView::name).collect();
        let before = replace(&mut self.claims, kept);
        all.retain(|claim| !before.contains(&claim.name()));
        all
    }
}

impl Told {
    pub(super) fn claims(&self) -> Vec<ClaimRef> {
        self.own.iter().chain(&self.tasks.claims).chain(&self.rest.claims).copied().collect()
    }

    /// Its own claims are kept, since it must still hear of any that it has lost.
    pub(super) fn forget(&mut self) {
        let Self { own, losses, team, commands, .. } = take(self);
        *self = Self { own, losses, team, commands, ..Self::default() };
    }

    /// The tasks that it should take back, if it has just started again, or is in a new `process`.
    pub(super) fn left_tasks(
        &mut self,
        report: &SessionReport,
        process: Option<Process>,
    ) -> Vec<ClaimView> {
        let is_resumed = replace(&mut self.process, process) != process || !self.is_briefed;
        let is_news = |claim: &&ClaimView| is_resumed && !self.losses.contains(&claim.name());
        report.left.iter().filter(is_news).cloned().collect()
    }

    /// Those of its `own` claims that are tasks for it to end, and of which it is now to be reminded.
    pub(super) fn unfinished(&mut self, own: &[ClaimView]) -> Vec<ClaimView> {
        let tasks = own.iter().filter(|claim| claim.kind() == ClaimKind::Task && !claim.is_guarded);
        fresh(&mut self.reminded, tasks.cloned().collect(), ClaimView::name)
    }

    pub(super) fn note_edits(&mut self, agent: &Option<String>, files: &[RepoFile]) {
        self.reminded.clear();
        files.iter().for_each(|file| self.team.note_edit(agent, file));
    }

    /// For the person.
    pub(super) fn learn_ready(&mut self, mut ready: Vec<Task>) -> News {
        let has_more_ready = ready.len() > READY_TOLD_MAX;
        ready.truncate(READY_TOLD_MAX);
        News {
            offers: fresh(&mut self.offers, ready, |task| task.offer),
            has_more_ready,
            ..News::default()
        }
    }

    pub(super) fn learn_comments(&mut self, comments: Vec<Remark>) -> Vec<Remark> {
        fresh(&mut self.comments, comments, |remark| remark.id)
    }

    pub(super) fn learn(&mut self, report: SessionReport) -> News {
        let SessionReport {
            mut own,
            briefings,
            others,
            lost,
            mut freed,
            warnings,
            comments,
            ready,
            ..
        } = report;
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
        let (tasks, rest) = others.into_iter().partition(|claim| claim.kind() == ClaimKind::Task);
        News {
            is_first,
            own,
            briefings,
            lost,
            held: [self.tasks.learn(tasks), self.rest.learn(rest)].concat(),
            freed,
            warnings: fresh(&mut self.warnings, warnings, |line| line.order.place.id),
            comments: self.learn_comments(comments),
            ready: fresh(
                &mut self.ready,
                Vec::from_iter(ready.iter().take(READY_TOLD_MAX).cloned()),
                |task| task.offer,
            ),
            ..self.learn_ready(ready)
        }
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

/// Words of a key that are looked for after "take".
const KEY_WORDS_MAX: usize = 6;

/// What in a prompt may be a task's key: each word, and the first few of it or after a "take".
pub(super) fn possible_keys(prompt: &str) -> Vec<WorkKey> {
    let words =
        Vec::from_iter(prompt[..prompt.floor_char_boundary(NAMING_BYTES_MAX)].split_whitespace());
    let mut keys = BTreeSet::new();
    for (at, word) in words.iter().enumerate() {
        let leads = at == 0 || words[at - 1].eq_ignore_ascii_case("take");
        let ends = at + 1..=words.len().min(at + if leads { KEY_WORDS_MAX } else { 1 });
        let parts =
            word.split(|c: char| !c.is_alphanumeric() && !"-_/".contains(c)).map(str::to_owned);
        for text in ends.map(|end| words[at..end].join(" ")).chain(parts) {
            let bare = text.trim_matches(|c: char| !c.is_alphanumeric() && c != '#');
            keys.extend([bare.to_lowercase(), text.to_lowercase()]);
        }
    }
    keys.iter().filter_map(|key| key.parse().ok()).collect()
}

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
