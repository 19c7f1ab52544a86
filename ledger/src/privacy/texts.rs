//! A payload's free text: what people and agents type, and on which no verdict may rest.
//!
//! It is cut out of the JSON, and put back on reading. A reader puts back only a sound string, and only
//! where text belongs. So no writer can make a payload mean one thing with its text, and another without.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use serde_json::json;

use crate::{Blob, Name};

/// What stands for a text that was erased.
pub const REDACTED: &str = "[redacted]";
/// The same for a whole payload.
pub const ERASED_PAYLOAD: &[u8] = br#"{"redacted":true}"#;
/// The members of a payload whose strings are text.
const NAMES: [&str; 9] =
    ["goal", "text", "evidence", "reason", "title", "body", "acceptance", "aside", "source"];
/// Any more stay where they are.
pub(super) const CUTS_MAX: usize = 64;

/// A payload without its texts, and where those were.
#[derive(Serialize, Deserialize)]
pub(super) struct Facts {
    rest: Blob,
    cuts: Vec<u32>,
}

/// A user's own kind of entry is all text.
fn is_all_text(kind: &str) -> bool {
    kind.starts_with("x-")
}

/// What is left of such a one. Its session stays, since any entry shows that to be alive.
fn remains_of(payload: &[u8]) -> Blob {
    #[derive(Deserialize)]
    struct Speaker {
        session: Name,
    }
    let with =
        |it: Speaker| json!({ "redacted": true, "session": it.session }).to_string().into_bytes();
    serde_json::from_slice(payload).map_or(ERASED_PAYLOAD.to_vec(), with).into()
}

/// The inside of each string that is text.
fn spans(json: &[u8]) -> Vec<Range<usize>> {
    let (mut spans, mut last, mut at) = (Vec::new(), 0..0, 0);
    while let Some(start) = memchr::memchr(b'"', &json[at..]).map(|quote| at + quote + 1) {
        let mut end = start;
        loop {
            let Some(next) = json.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
            else {
                return spans;
            };
            end += next;
            if json[end] == b'"' {
                break;
            }
            end += 2;
        }
        let is_named = NAMES.iter().any(|name| name.as_bytes() == &json[last.clone()]);
        spans.extend((is_named && json[last.end..start] == *b"\":\"").then_some(start..end));
        (last, at) = (start..end, end + 1);
    }
    spans
}

fn string_of(inside: &[u8]) -> Option<String> {
    serde_json::from_slice(&[b"\"", inside, b"\""].concat()).ok().filter(|_| !inside.is_empty())
}

/// Those that have not been erased.
pub(crate) fn texts_in(kind: &str, payload: &[u8]) -> Vec<String> {
    match is_all_text(kind) {
        true if *payload == *remains_of(payload) => Vec::new(),
        true => vec![String::from_utf8_lossy(payload).into_owned()],
        false => spans(payload)
            .into_iter()
            .filter_map(|it| string_of(&payload[it]))
            .filter(|it| it != REDACTED)
            .collect(),
    }
}

pub(super) fn cut(kind: &str, payload: &[u8]) -> (Facts, Vec<Blob>) {
    if is_all_text(kind) {
        return (
            Facts { rest: remains_of(payload), cuts: Vec::new() },
            vec![payload.to_vec().into()],
        );
    }
    let spans = spans(payload).into_iter().filter(|it| !it.is_empty()).take(CUTS_MAX);
    let (mut rest, mut cuts, mut texts, mut from) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for span in spans {
        rest.extend(&payload[from..span.start]);
        cuts.push(rest.len() as u32);
        from = span.end;
        texts.push(payload[span].to_vec().into());
    }
    rest.extend(&payload[from..]);
    (Facts { rest: rest.into(), cuts }, texts)
}

pub(super) fn join(kind: &str, Facts { rest, cuts }: Facts, texts: &[Blob]) -> Blob {
    if is_all_text(kind) {
        return texts.first().cloned().unwrap_or(rest);
    } else if cuts.is_empty() {
        return rest;
    }
    let (mut payload, mut from) = (Vec::with_capacity(2 * rest.len()), 0);
    for span in spans(&rest).into_iter().filter(Range::is_empty) {
        let Some(number) = cuts.iter().take(CUTS_MAX).position(|at| *at as usize == span.start)
        else {
            continue;
        };
        let text = texts.get(number).filter(|text| string_of(text).is_some());
        payload.extend(&rest[from..span.start]);
        payload.extend(text.map_or(REDACTED.as_bytes(), |text| text));
        from = span.start;
    }
    payload.extend(&rest[from..]);
    payload.into()
}

#[cfg(test)]
#[test]
fn a_text_can_change_nothing_but_text() {
    let payload = br#"{"key":"","goal":"a \"b\" \\","set":[{"title":"c"}],"reason":"","x":"text"}"#;
    let (facts, texts) = cut("claim", payload);
    assert_eq!(texts_in("claim", payload), [r#"a "b" \"#, "c"]);
    let joined = |cuts: &[u32], texts: &[Blob]| {
        join("claim", Facts { rest: facts.rest.clone(), cuts: cuts.to_vec() }, texts)
    };
    assert_eq!(*joined(&facts.cuts, &texts), payload[..]);
    let erased =
        br#"{"key":"","goal":"[redacted]","set":[{"title":"[redacted]"}],"reason":"","x":"text"}"#;
    let into_the_key = [&facts.cuts[..], &[8]].concat();
    for sly in [&br#"","lease_ms":1,"y":""#[..], b"", br"\ud800", b"\xff"] {
        let texts = [sly, sly, b"key"].map(|it| Blob::from(it.to_vec()));
        assert_eq!(*joined(&into_the_key, &texts), erased[..]);
    }
}

#[cfg(test)]
#[test]
fn a_users_own_entry_keeps_only_its_session() {
    let (facts, _) = cut("x-own", br#"{"token":"t","session":"s1"}"#);
    let left = join("x-own", facts, &[]);
    assert_eq!(
        (&*left, texts_in("x-own", &left).len()),
        (&br#"{"redacted":true,"session":"s1"}"#[..], 0)
    );
}
