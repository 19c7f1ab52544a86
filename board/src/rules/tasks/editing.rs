//! Writing one edit: what it may say, whether it counts, and what it answers.

use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, EntryId, NUMBER_MAX, Timestamp};

use super::objection::{Objection, Staged};
use crate::index::tasks::sheet::{Sheet, Stamp};
use crate::index::tasks::{Part, TaskRecords};
use crate::payload::articles::json;
use crate::payload::settings::{
    CHECKS_MAX, Fields, PRIORITY_MAX, Setting, Settings, is_check_name,
};
use crate::payload::{Comment, Edit, Imported};
use crate::rules::act::Writer;
use crate::{Board, Denial, Work};

/// All of a task's settings as JSON, so that one entry can accept them.
pub(crate) const TASK_BYTES_MAX: usize = 56 << 10;
/// A claim repeats the title, beside the paths.
const TITLE_BYTES_MAX: usize = 32 << 10;
pub(crate) const LABELS_MAX: usize = 100;
pub(crate) const LABEL_BYTES_MAX: usize = 256;
pub(crate) const BLOCKERS_MAX: usize = 256;
/// Edits that one names as replaced.
const SEEN_MAX: usize = 32;

/// Who edits, and the allowance under which that counts.
#[derive(Clone, Copy)]
pub(super) struct Editor<'a> {
    pub(super) writer: Writer<'a>,
    pub(super) allowance: Option<ArticleId>,
}

/// All that is known of a task, which may have yet to be made.
pub(super) struct Known {
    pub(super) work: Work,
    sheets: [Sheet; 2],
    /// What counts, and what is proposed.
    pub(super) counted: Settings,
    pub(super) proposed: Settings,
}

/// An edit that is to be written.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) set: Vec<Setting>,
    /// Whether it answers all that is proposed, and not only what it repeats.
    pub(super) settles: bool,
    /// One that has this is written whole, since the next import compares with it.
    pub(super) imported: Option<Imported>,
}

impl Draft {
    pub(super) fn of(set: Vec<Setting>) -> Self {
        Self { set, ..Self::default() }
    }
}

impl Known {
    pub(super) fn is_accepted(&self) -> bool {
        self.sheets[0].is_whole()
    }

    pub(super) fn is_task(&self) -> bool {
        self.sheets.iter().any(Sheet::is_whole)
    }

    /// As an edit finds it that `counts`, or else as a proposal does.
    pub(super) fn settings(&self, counts: bool) -> Settings {
        self.counted.iter().chain(self.proposed.iter().filter(|_| !counts)).cloned().collect()
    }

    /// The same for one that makes no new task.
    pub(super) fn fields(&self, editor: Editor) -> Fields {
        self.settings(self.counts(editor, &[])).fields()
    }

    /// Every edit of a task that is only proposed is a proposal too, but one that makes it anew.
    pub(super) fn counts(&self, editor: Editor, set: &[Setting]) -> bool {
        editor.allowance.is_some()
            && (self.is_accepted() || set.iter().any(|it| matches!(it, Setting::Added(_))))
    }

    /// Whether `editor` must write a task's first edit to have one.
    pub(super) fn needs_first(&self, editor: Editor) -> bool {
        if editor.allowance.is_some() { !self.is_accepted() } else { !self.is_task() }
    }
}

impl Board {
    pub(super) fn known(&self, work: Work) -> Result<Known> {
        let (work, sheet) = match self.task_record(&work.id())? {
            Some(record) => (record.work, record.sheet),
            None => (work, Sheet::default()),
        };
        let sheets = [sheet, self.proposed(&work.id())?];
        let (counted, proposed) =
            (self.with_texts(&work, &sheets[0])?, self.with_texts(&work, &sheets[1])?);
        Ok(Known { work, sheets, counted, proposed })
    }

    /// What makes a task of `work`. It is done from the start only if the key now is.
    pub(super) fn first_settings(
        &self,
        work: &Work,
        added: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<Setting>> {
        let record = self.view(work, now)?.record;
        let cycle =
            (record.cycle() > 0 && !record.is_done()).then(|| Setting::Cycle(record.cycle()));
        Ok([Setting::Added(added)].into_iter().chain(cycle).collect())
    }

    /// What gives a task a fresh start, however it has ended.
    pub(super) fn fresh_settings(&self, known: &Known, editor: Editor) -> Result<Vec<Setting>> {
        let (fields, now) = (known.fields(editor), editor.writer.now);
        let mut set = vec![
            Setting::Offered(now.max(Timestamp::from_millis(fields.offered.millis() + 1))),
            Setting::Cycle(self.cycle_of(&known.work)?.max(fields.cycle)),
            Setting::Cancelled(false),
            Setting::Aside(String::new()),
        ];
        set.extend(fields.expires.filter(|at| *at <= now).map(|_| Setting::Expires(None)));
        Ok(set)
    }

    /// Writes what `draft` would change. False if that is nothing.
    pub(super) fn stage_edit(
        &mut self,
        editor: Editor,
        known: &Known,
        draft: Draft,
    ) -> Staged<bool> {
        let (counts, id) = (known.counts(editor, &draft.set), known.work.id());
        let mut all = known.settings(counts);
        let wanted = Settings::from_iter(draft.set);
        let set = Vec::from_iter(
            wanted.iter().filter(|it| draft.imported.is_some() || !all.has(it)).cloned(),
        );
        if set.is_empty() && !draft.settles && draft.imported.is_none() {
            return Ok(false);
        }
        all.extend(set.clone());
        check(&all, &set)?;
        if set.iter().any(|it| matches!(it, Setting::After(_, true) | Setting::Parent(Some(_)))) {
            self.check_links(&known.work, &all.fields(), counts)?;
        }

        let [counted, proposed] = &known.sheets;
        let is_offered = set.iter().any(|it| matches!(it, Setting::Added(_) | Setting::Offered(_)));
        let is_answered = |it: &Setting| {
            draft.settles
                || is_offered && it.is_bookkeeping()
                || known.proposed.get(it).is_some_and(|it| all.has(it))
        };
        let settles = proposed.0.iter().filter(|(_, set)| counts && set.iter().all(is_answered));
        let settles = Vec::from_iter(settles.filter_map(|(stamp, _)| stamp.entry()));
        // Proposals count apart, so that no vessel can use up the numbers of a task's edits.
        let proposals: Sheet = self.tables.get(&Part::Proposals.at(&id))?.unwrap_or_default();
        let (own, changed) =
            (if counts { counted } else { &proposals }, Settings::from_iter(set.clone()));
        let seen: Vec<EntryId> = own
            .stamps(|it| changed.get(it).is_some())
            .filter_map(Stamp::entry)
            .take(SEEN_MAX)
            .collect();
        let edit = Edit {
            work: known.work.clone(),
            session: editor.writer.session.cloned(),
            number: own.latest().map_or(1, |stamp| (stamp.number + 1).min(NUMBER_MAX)),
            set,
            seen,
            allowance: editor.allowance.filter(|_| counts),
            settles,
            imported: draft.imported,
        };
        let writer = editor
            .writer
            .after(known.sheets.iter().filter_map(Sheet::latest).map(|it| it.time).max());
        self.stage_payload(writer, "task", &edit)??;
        Ok(true)
    }

    pub(super) fn stage_comment(&mut self, writer: Writer, comment: Comment) -> Staged<()> {
        let last = self.listed_back(&Part::Comments.at(&comment.work.id())).next().transpose()?;
        let last = last.filter(|it| it.cell() != writer.cell.id()).map(|it| it.order().time);
        let comment = Comment { session: writer.session.cloned(), ..comment };
        self.stage_payload(writer.after(last), "comment", &comment)??;
        Ok(())
    }
}

/// Checks `all` that a task would have. What an edit does not `set` may be past a limit already,
/// since two machines can add to it at once.
fn check(all: &Settings, set: &[Setting]) -> Staged<()> {
    let fields = all.fields();
    for setting in set {
        let limit = match setting {
            Setting::Title(title) if json(title).len() > TITLE_BYTES_MAX => {
                return Err(Denial::TooLarge {
                    bytes: json(title).len(),
                    bytes_max: TITLE_BYTES_MAX,
                }
                .into());
            }
            Setting::Label(label, true) if label.trim().is_empty() => {
                return Err(Objection::Empty("label".into()).into());
            }
            Setting::Priority(priority) if *priority > PRIORITY_MAX => {
                format!("a priority from 0, the most urgent, to {PRIORITY_MAX}")
            }
            Setting::Attempts(0) => "no fewer attempts than one".to_owned(),
            Setting::Label(label, true) if label.len() > LABEL_BYTES_MAX => {
                format!("labels of up to {LABEL_BYTES_MAX} bytes")
            }
            Setting::Label(_, true) if fields.labels.len() > LABELS_MAX => {
                format!("{LABELS_MAX} labels")
            }
            Setting::Check(name, true) if !is_check_name(name) => {
                "checks that are named as in creatura.toml, by up to 64 letters, digits and `-_.:`, and no command".to_owned()
            }
            Setting::Check(_, true) if fields.checks.len() > CHECKS_MAX => {
                format!("{CHECKS_MAX} checks")
            }
            Setting::After(_, true) if fields.after.len() > BLOCKERS_MAX => {
                format!("{BLOCKERS_MAX} blockers; give more a parent, and wait for that")
            }
            _ => continue,
        };
        return Err(Objection::Limit(limit).into());
    }
    let has_value = |it: &&Setting| it.cleared().as_ref() != Some(it);
    let grows = set
        .iter()
        .filter(has_value)
        .any(|it| !it.is_bookkeeping() && *it != Setting::Cancelled(true));
    match json(&Vec::from_iter(all.iter().filter(has_value))).len() {
        bytes if grows && bytes > TASK_BYTES_MAX => {
            Err(Denial::TooLarge { bytes, bytes_max: TASK_BYTES_MAX }.into())
        }
        _ => Ok(()),
    }
}
