//! The pull of a runner that goes by its hub's [checkpoint](creatura_ledger::checkpoint).
//!
//! It ends with all that the hub's log held when the last page was asked for, but for what the
//! checkpoint stands for. So it is as good a witness of that hub as a pull of everything.

use creatura_ledger::checkpoint::{Cursor, Note, Topic};
use creatura_ledger::sync::{Item, Want};
use creatura_ledger::{VesselId, store};

use super::shared::{Context, Result};
use crate::wire::{Op, Reply, WANTS_MAX};

/// Pages of the log in one round. A hub with more than that can't be relied on to end.
const PAGES_MAX: u32 = 4096;

pub(super) struct Following {
    hub: VesselId,
    /// Those of the page in hand, until all that they name is here.
    topics: Vec<Topic>,
    notes: Vec<Note>,
    cursor: Option<Cursor>,
    /// How many of those items were lacking before the last request for them.
    lacking: usize,
    pages: u32,
}

pub(super) enum Followed {
    Ask(Op),
    Done,
    /// Only the whole ledger will do.
    InVain,
}

impl Following {
    pub(super) fn new(hub: VesselId) -> Self {
        let (topics, notes, cursor, lacking, pages) = Default::default();
        Self { hub, topics, notes, cursor, lacking, pages }
    }

    pub(super) fn next(&mut self, cx: &mut Context, page_bytes: usize) -> Result<Followed> {
        let (bytes_max, mut is_at_end) = (page_bytes as u32, false);
        if let Some(cursor) = self.cursor {
            let lacking = self.notes.iter().map(|note| cx.ledger.lacks(note));
            let Some(lacking) = lacking.collect::<store::Result<Option<Vec<_>>>>()? else {
                return Ok(Followed::InVain);
            };
            let mut lacking: Vec<Item> = lacking.concat();
            lacking.sort();
            if !lacking.is_empty() && lacking.len() < self.lacking {
                self.lacking = lacking.len();
                let want = |item| Want { item, count: 1, forked: false };
                let wants = lacking.into_iter().take(WANTS_MAX).map(want).collect();
                return Ok(Followed::Ask(Op::Pull { wants, bytes_max }));
            } else if !cx.ledger.follow(
                self.hub,
                (cursor, &self.topics),
                &self.notes,
                cx.now.wall,
            )? {
                return Ok(Followed::InVain);
            }
            is_at_end = cursor.is_at_end();
        }
        let Some((from, topics)) = cx.ledger.followed(self.hub)? else {
            return Ok(Followed::InVain);
        };
        self.topics = topics;
        self.pages += 1;
        Ok(match is_at_end && self.topics.is_empty() {
            true => Followed::Done,
            false if self.pages > PAGES_MAX => Followed::InVain,
            false => Followed::Ask(Op::Follow { from, topics: self.topics.clone(), bytes_max }),
        })
    }

    /// False if only the whole ledger will do.
    pub(super) fn absorb(&mut self, cx: &mut Context, reply: Reply) -> Result<bool> {
        let batch = match reply {
            Reply::Led(Some(lead)) => {
                (self.notes, self.cursor, self.lacking) = (lead.notes, Some(lead.next), usize::MAX);
                lead.batch
            }
            Reply::Pulled(page) => page.batch,
            _ => return Ok(false),
        };
        let merged = cx.merge(batch)?;
        cx.shared.totals.received += merged.entries;
        Ok(merged.refused.total() == 0)
    }
}
