//! Taking in tasks from another tracker.
//!
//! An import is compared with the earlier imports of its task, and not with the task. So what was
//! edited or finished here stays so, unless the other tracker has changed that very field.

use std::collections::HashSet;

use creatura_ledger::REDACTED;
use creatura_ledger::Timestamp;
use creatura_ledger::store::Result;
use serde::{Deserialize, Serialize};

use super::changing::Changer;
use super::editing::{
    BLOCKERS_MAX, Draft, Editor, Known, LABEL_BYTES_MAX, LABELS_MAX, TASK_BYTES_MAX,
};
use super::objection::{Halt, Objection, Staged};
use crate::index::tasks::allowances::is_counted;
use crate::index::tasks::{Part, TaskRecords};
use crate::payload::articles::json;
use crate::payload::settings::{Setting, Settings};
use crate::payload::{Comment, Imported};
use crate::rules::act::Judged;
use crate::{Act, Bid, Board, Denial, Payload, TaskState, Work};

/// Of the text in one entry, as JSON.
const PIECE_BYTES_MAX: usize = 48 << 10;

/// A task as another tracker has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incoming {
    /// Its key.
    pub work: Work,
    /// When it was made.
    pub added: Option<Timestamp>,
    /// Its values. A link's target may be yet to come.
    pub set: Vec<Setting>,
    /// The targets that are not, and count only if they are tasks here.
    pub outside: Vec<Work>,
    /// The fields of which the file says nothing. With `cancelled`, nor does it say whether it is done.
    pub unsaid: Vec<String>,
    /// If it is done: what shows that.
    pub done: Option<String>,
    /// Its comments, oldest first: who is said to have written each, when, and what.
    pub comments: Vec<(Option<String>, Option<Timestamp>, String)>,
    /// Whether it is a proposal even on a vessel that is allowed.
    pub is_proposal: bool,
}

/// What an import did to one task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intake {
    /// Whether there was no such task before.
    pub is_new: bool,
    /// Whether anything was written.
    pub is_written: bool,
    /// Whether that waits to be accepted.
    pub is_proposal: bool,
    /// What had no place.
    pub left: Vec<Unplaced>,
}

/// Something of a task that an import could not keep as it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unplaced {
    /// A link to a task that is neither in the file nor here.
    Link,
    /// A link that would make a circle, or is past a limit.
    Circle,
    /// A label that is past a limit.
    Label,
    /// The end of a long text, which became comments.
    Text,
    /// Its being done, since another holds it here, or it was added here and this only proposes.
    End,
    /// The whole task, for this reason.
    Task(Denial),
}

impl Board {
    /// Takes in each of `tasks`, in one transaction.
    pub fn import_tasks(
        &mut self,
        by: Changer<'_>,
        tasks: Vec<Incoming>,
        now: Timestamp,
    ) -> Judged<Vec<Intake>> {
        self.editing(by, now, |board, editor| {
            let import = |incoming: Incoming| {
                let editor = Editor {
                    allowance: editor.allowance.filter(|_| !incoming.is_proposal),
                    ..editor
                };
                let mut intake = Intake::default();
                match board.stage_import(editor, incoming, &mut intake) {
                    Err(Halt::Denied(denial)) => intake.left.push(Unplaced::Task(denial)),
                    other => other?,
                }
                Ok(intake)
            };
            tasks.into_iter().map(import).collect()
        })
    }

    fn stage_import(
        &mut self,
        editor: Editor,
        mut incoming: Incoming,
        intake: &mut Intake,
    ) -> Staged<()> {
        let (known, now) = (self.known(self.filed(incoming.work.clone())?)?, editor.writer.now);
        let (work, counts) = (&known.work, editor.allowance.is_some());
        let wanted = self.fit(&known, counts, &mut incoming, &mut intake.left)?;
        let (before, was) = self.imported(work, counts)?;
        let (is_first, present) = (known.needs_first(editor), known.settings(counts));
        let (ours, theirs) = (known.settings(counts && !is_first).fields(), wanted.fields());
        let is_issue =
            |source: &str| source.contains("/issues/") && work.key.as_str().starts_with("issue-");
        if is_issue(&ours.source)
            && is_issue(&theirs.source)
            && !ours.source.eq_ignore_ascii_case(&theirs.source)
        {
            return Err(Objection::OtherSource(ours.source).into());
        } else if is_first && ours.cancelled && !self.imported(work, false)?.0.fields().cancelled {
            // It was turned down here.
            return Ok(());
        }

        let mut set = Vec::from_iter(
            wanted
                .iter()
                .filter(|it| is_first && it.cleared().as_ref() != Some(it) || !before.has(it))
                .cloned(),
        );
        let erased = self.erased_fields(work)?;
        set.retain(|it| !erased.contains(it.field()));
        let is_unsaid = |it: &Setting| incoming.unsaid.iter().any(|field| field == it.field());
        let gone = before
            .iter()
            .filter(|it| !it.is_bookkeeping() && !is_unsaid(it) && wanted.get(it).is_none());
        set.extend(gone.filter_map(Setting::cleared).filter(|it| !before.has(it)));
        if was == Some(Imported::Done) && is_unsaid(&Setting::Cancelled(false)) {
            incoming.done.get_or_insert_default();
        }
        if is_first {
            set.extend(self.first_settings(work, incoming.added.unwrap_or(now), now)?);
        } else if was == Some(Imported::Done) && incoming.done.is_none() {
            set.splice(..0, self.fresh_settings(&known, editor)?);
        } else if was.is_none()
            && matches!(self.task_now(work, now)?.unheld, TaskState::SetAside | TaskState::Review)
        {
            set.retain(|it| !matches!(it, Setting::Aside(_)));
        }
        let is_done = self.cycle_of(work)? > present.fields().cycle;
        let ends = incoming.done.clone().filter(|_| was != Some(Imported::Done) && !is_done);
        let is_foreign = !counts && known.is_accepted() && before.fields().added.is_none();
        let is_held = ends.is_some() && (is_foreign || !self.view(work, now)?.active.is_empty());
        intake.left.extend(is_held.then_some(Unplaced::End));
        let stands =
            if incoming.done.is_some() && !is_held { Imported::Done } else { Imported::Open };
        let is_same = match was {
            Some(was) => was == stands && set.is_empty(),
            None => set.iter().all(|it| present.has(it)) && ends.is_none(),
        };
        if !is_same {
            intake.is_proposal = !counts
                && (is_first || !set.is_empty())
                && (incoming.done.is_none() && !wanted.has(&Setting::Cancelled(true))
                    || known.is_accepted());
            self.stage_edit(editor, &known, Draft { imported: Some(stands), ..Draft::of(set) })?;
            (intake.is_new, intake.is_written) = (!known.is_task(), true);
        }
        if let Some(evidence) = ends.filter(|_| !is_held) {
            let evidence =
                Some(pieces(&evidence, PIECE_BYTES_MAX).next().unwrap_or_default().to_owned());
            let bid = Bid { again: true, is_bare: true, ..Bid::new(work.clone()) };
            self.stage_act(editor.writer, Act::Claim(bid))??;
            self.stage_act(editor.writer, Act::release(work.clone(), evidence))??;
        }

        let mut there = HashSet::new();
        for entry in self.listed(&Part::Comments.at(&work.id())) {
            let entry = entry?;
            if let Payload::Comment(Comment { time, text, .. }) = Payload::of(&entry) {
                there.extend([(time.or(Some(entry.order().time)), text.clone()), (None, text)]);
            }
        }
        let is_erased = |time| there.contains(&(time, REDACTED.to_owned()));
        for (by, time, text) in incoming.comments.into_iter().filter(|it| !is_erased(it.1)) {
            for text in pieces(&text, PIECE_BYTES_MAX)
                .map(str::to_owned)
                .filter(|it| !there.contains(&(time, it.clone())))
            {
                self.stage_comment(
                    editor.writer,
                    Comment { work: work.clone(), session: None, text, by: by.clone(), time },
                )?;
                intake.is_written = true;
            }
        }
        Ok(())
    }

    /// As much of `incoming` as a task can have. The end of a long text joins its comments.
    fn fit(
        &self,
        known: &Known,
        counts: bool,
        incoming: &mut Incoming,
        left: &mut Vec<Unplaced>,
    ) -> Staged<Settings> {
        let (mut wanted, mut texts, mut labels, mut blockers) =
            (Settings::default(), Vec::new(), 0..LABELS_MAX, 0..BLOCKERS_MAX);
        let mut links = Vec::new();
        for mut setting in
            std::mem::take(&mut incoming.set).into_iter().filter(|it| !it.is_bookkeeping())
        {
            if let Some(link) = setting.link_mut() {
                match incoming.outside.contains(link) {
                    true => match self.record_for(link)? {
                        Some(record) => *link = record.work,
                        None => {
                            left.push(Unplaced::Link);
                            continue;
                        }
                    },
                    false => *link = self.filed(link.clone())?,
                }
            }
            match &setting {
                Setting::Label(label, _)
                    if label.trim().is_empty()
                        || label.len() > LABEL_BYTES_MAX
                        || labels.next().is_none() =>
                {
                    left.push(Unplaced::Label)
                }
                Setting::After(..) if blockers.next().is_none() => left.push(Unplaced::Circle),
                Setting::After(..) | Setting::Parent(_) => links.push(setting),
                Setting::Body(_) | Setting::Acceptance(_) => texts.push(setting),
                _ => wanted.extend([setting]),
            }
        }
        let has = known.settings(counts);
        let makes_circle = |new: &[&Setting]| {
            let all = Settings::from_iter(has.iter().chain(new.iter().copied()).cloned());
            match self.check_links(&known.work, &all.fields(), counts) {
                Err(Halt::Denied(Denial::Objection(
                    Objection::Circle(_) | Objection::Limit(_),
                ))) => Ok(true),
                other => other.map(|()| false),
            }
        };
        if !links.iter().all(|it| has.has(it)) && makes_circle(&Vec::from_iter(&links))? {
            let mut kept = Vec::new();
            for link in &links {
                kept.push(link);
                if !has.has(link) && makes_circle(&kept)? {
                    left.extend(kept.pop().map(|_| Unplaced::Circle));
                }
            }
            links = kept.into_iter().cloned().collect();
        }
        wanted.extend(links);

        // The acceptance goes first, since it is the shorter and the more needed.
        texts.sort_by_key(Setting::field);
        for mut setting in texts {
            let room =
                (TASK_BYTES_MAX - 1024).saturating_sub(json(&Vec::from_iter(wanted.iter())).len());
            let (field, Some(text)) = (setting.field(), setting.text_mut()) else { continue };
            let fits = pieces(text, room).next().map_or(0, str::len);
            let rest = text.split_off(fits);
            if !rest.is_empty() {
                incoming.comments.insert(0, (Some(format!("the rest of its {field}")), None, rest));
                left.push(Unplaced::Text);
            }
            wanted.extend([setting]);
        }
        Ok(wanted)
    }

    /// Those of a task that were ever redacted. The file may still have what they said.
    fn erased_fields(&self, work: &Work) -> Result<HashSet<&'static str>> {
        let mut fields = HashSet::new();
        for entry in self.listed(&work.key.trail()) {
            if let Payload::Task(edit) = Payload::of(&entry?)
                && edit.work == *work
            {
                let is_erased =
                    |it: &mut Setting| it.text_mut().is_some_and(|text| text == REDACTED);
                fields.extend(
                    edit.set
                        .into_iter()
                        .filter_map(|mut it| is_erased(&mut it).then(|| it.field())),
                );
            }
        }
        Ok(fields)
    }

    /// What the earlier imports of a task add up to. Proposals among them are left out for one that `counts`.
    fn imported(&self, work: &Work, counts: bool) -> Result<(Settings, Option<Imported>)> {
        let (mut all, mut stood) = (Settings::default(), None);
        for entry in self.listed(&work.key.trail()) {
            let entry = entry?;
            if let Payload::Task(edit) = Payload::of(&entry)
                && edit.work == *work
                && edit.imported.is_some()
                && (!counts || is_counted(self, entry.order(), &edit)?)
            {
                stood = edit.imported;
                all.extend(edit.set);
            }
        }
        Ok((all, stood))
    }
}

/// `text` in pieces that each take up to `bytes_max` as JSON, and have at least one character.
fn pieces(mut text: &str, bytes_max: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let is_past = |(at, letter): &(usize, char)| {
            bytes += match letter {
                '"' | '\\' | '\n' | '\r' | '\t' => 2,
                ..' ' => 6,
                _ => letter.len_utf8(),
            };
            bytes > bytes_max && *at > 0
        };
        let piece;
        (piece, text) =
            text.split_at(text.char_indices().find(is_past).map_or(text.len(), |(at, _)| at));
        Some(piece).filter(|it| !it.is_empty())
    })
}
