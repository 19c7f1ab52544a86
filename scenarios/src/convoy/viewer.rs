//! Reading a replay back, and putting it in the viewer. `viewer.html` makes the same checks of a
//! file that is dropped on it.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::replay::{FORMAT, Frame, Header, Line, Replay};

const PAGE: &str = include_str!("viewer.html");
const SLOT: &str = r#"<script type="application/json" id="replay">null"#;

const BYTES_MAX: usize = 16 << 20;
/// Places, roads and trucks.
const PARTS_MAX: [usize; 3] = [200, 1000, 16];

/// Why some text is not a replay.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct BadReplay {
    line: u64,
    why: String,
}

impl Replay {
    /// Reads one from its lines that are not blank, each with its number or why it is not text.
    pub fn read<E: Display>(
        lines: impl IntoIterator<Item = (u64, Result<String, E>)>,
    ) -> Result<Self, BadReplay> {
        let (mut header, mut frames, mut end) = (None::<Header>, Vec::<Frame>::new(), None);
        let (mut last, mut bytes) = (1, 0);
        for (line, text) in lines {
            let bad = |why: &dyn Display| BadReplay { line, why: why.to_string() };
            let text = text.map_err(|why| bad(&why))?;
            (last, bytes) = (line, bytes + text.len());
            if bytes > BYTES_MAX {
                return Err(bad(&format!("a replay is at most {} MiB", BYTES_MAX >> 20)));
            }
            match (parse(&text, header.is_none()).map_err(|why| bad(&why))?, &header) {
                (Line::Other, _) => {}
                _ if end.is_some() => {
                    return Err(bad(&"it follows the end; keep one run to a file"));
                }
                (Line::Header(first), None) => {
                    header = Some(first.check().map(|()| *first).map_err(|why| bad(&why))?)
                }
                (Line::Tick(frame), Some(header)) => {
                    frame.check(header, frames.last()).map_err(|why| bad(&why))?;
                    frames.push(frame);
                }
                (Line::End(ending), _) if !frames.is_empty() => end = Some(*ending),
                _ => return Err(bad(&"a tick was expected here")),
            }
        }
        let bad = |why: &str| BadReplay { line: last, why: why.into() };
        let header = header.ok_or_else(|| bad("the file is empty"))?;
        let end = end.ok_or_else(|| bad("it stops here with no end, so it was cut short"))?;
        Ok(Self { header, frames, end })
    }

    /// The viewer with this replay in it: one HTML file that needs nothing else.
    pub fn page(&self) -> String {
        // Within a script element, only `<` can end it.
        let text = serde_json::Value::from(self.text()).to_string().replace('<', "\\u003c");
        PAGE.replacen(SLOT, &SLOT.replace("null", &text), 1)
    }
}

fn parse(text: &str, is_first: bool) -> Result<Line, String> {
    let value: serde_json::Value = serde_json::from_str(text).map_err(|error| match is_first {
        true => "it is not JSON, so this is no convoy replay".to_owned(),
        false => format!("it is damaged: its JSON breaks at column {}", error.column()),
    })?;
    let marks = [("type", "header"), ("format", FORMAT), ("scenario", "convoy")];
    if is_first && marks.into_iter().any(|(field, wanted)| value[field] != wanted) {
        return Err(format!("it is not the header of a convoy's replay in the format {FORMAT}"));
    }
    serde_json::from_value(value).map_err(|error| format!("it is damaged: {error}"))
}

/// Fails with the first of `used` that is not `known`.
fn are_known<'a>(
    noun: &str,
    known: impl Iterator<Item = &'a String>,
    used: impl IntoIterator<Item = &'a String>,
) -> Result<(), String> {
    let known = BTreeSet::from_iter(known);
    let Some(unknown) = used.into_iter().find(|id| !known.contains(id)) else { return Ok(()) };
    Err(format!("it names a {noun} that the header does not have: {unknown:.60}"))
}

impl Header {
    fn check(&self) -> Result<(), String> {
        let counts = [self.nodes.len(), self.roads.len(), self.trucks.len()];
        if counts.into_iter().zip(PARTS_MAX).any(|(count, most)| !(1..=most).contains(&count)) {
            let [nodes, roads, trucks] = PARTS_MAX;
            return Err(format!(
                "a replay has 1 to {nodes} places, 1 to {roads} roads and 1 to {trucks} trucks"
            ));
        }
        let ends = self.roads.iter().flat_map(|link| [&link.a, &link.b]);
        are_known("place", self.nodes.iter().map(|node| &node.id), ends)
    }
}

impl Frame {
    fn check(&self, header: &Header, before: Option<&Self>) -> Result<(), String> {
        if let Some(before) = before.filter(|frame| frame.tick.checked_add(1) != Some(self.tick)) {
            let so = "so lines are missing or out of order";
            return Err(format!("tick {} follows tick {}, {so}", self.tick, before.tick));
        }
        if !self.trucks.iter().map(|it| &it.name).eq(header.trucks.iter().map(|it| &it.name)) {
            return Err("its trucks are not those of the header".into());
        }
        let places = self.trucks.iter().map(|state| &state.at).chain(self.needs.keys());
        are_known("place", header.nodes.iter().map(|node| &node.id), places)?;
        are_known("road", header.roads.iter().map(|link| &link.id), &self.closed)
    }
}
