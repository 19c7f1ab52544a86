//! The requests whose answers come a page at a time.

use creatura_board::BoardRow;
use creatura_board::tasks::Task;
use creatura_ledger::Line;
use creatura_ledger::sync::{Checked, Record};

use super::{Call, Export, ReadBoard, ReadLines, ReadTasks, Verify};

/// A request for one page. See [`crate::Client::each_page`].
pub trait Paged: Call + Clone {
    /// What a page holds.
    type Item;
    /// The page's items, and the request for the next page if there is one.
    fn turn(self, page: Self::Reply) -> (Vec<Self::Item>, Option<Self>);
}

macro_rules! paged {
    ($($call:ty: |$page:ident| -> $item:ty $items:block)*) => {$(
        impl Paged for $call {
            type Item = $item;
            fn turn(mut self, mut $page: Self::Reply) -> (Vec<$item>, Option<Self>) {
                self.after = $page.next.take();
                ($items, self.after.is_some().then_some(self))
            }
        }
    )*};
}

paged! {
    ReadBoard: |page| -> BoardRow { page.rows }
    ReadTasks: |page| -> Task { page.tasks }
    ReadLines: |page| -> Line { page.lines }
    Export: |page| -> Record { page.records }
    Verify: |page| -> Checked { vec![page] }
}
