//! Lines at the foot of a terminal that are redrawn in place, while others scroll by above them.

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::output::clean;

/// It is on standard output, and is wiped when this is dropped.
pub struct Panel {
    all: MultiProgress,
    rows: Vec<ProgressBar>,
}

impl Panel {
    /// `None` unless standard output is a terminal that can redraw.
    pub fn new(rows: usize) -> Option<Self> {
        let all = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let row = |_| all.add(ProgressBar::no_length().with_style(style.clone()));
        let rows = (0..rows).map(row).collect();
        (!all.is_hidden()).then_some(Self { all, rows })
    }

    /// Replaces its rows. Each is cut to the terminal's width.
    pub fn show(&self, lines: &[String]) {
        self.rows.iter().zip(lines).for_each(|(row, line)| row.set_message(clean(line)));
    }

    /// Prints a line that stays.
    pub fn print(&self, line: &str) {
        _ = self.all.println(clean(line));
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        self.rows.iter().for_each(ProgressBar::finish_and_clear);
    }
}
