use super::*;

fn read(text: &str) -> Result<Replay, String> {
    let lines = text.lines().map(|it| Ok::<_, String>(it.to_owned()));
    Replay::read((1..).zip(lines)).map_err(|it| it.to_string())
}

#[test]
fn a_replay_reads_back_whole_and_unknown_parts_are_skipped() {
    let replay = run("D", 3);
    let text = replay.text();
    assert!(!text.contains("null"));
    assert_eq!(read(&text).unwrap(), replay);
    let later = text
        .replacen("\n", "\n{\"type\":\"weather\"}\n", 1)
        .replace("\"tick\":", "\"wind\":3,\"tick\":");
    assert_eq!(read(&later).unwrap(), replay);
}

/// `scenarios/tests/viewer.test.js` holds the page to the same cases.
#[test]
fn a_damaged_or_foreign_replay_is_refused_by_its_line() {
    let text = run("J", 0).text();
    let cases: Vec<(usize, String, String, String)> =
        serde_json::from_str(include_str!("../../../tests/damage.json")).unwrap();
    for (line, from, to, why) in cases {
        let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
        lines[line - 1] =
            if from.is_empty() { to } else { lines[line - 1].replacen(&from, &to, 1) };
        let said = read(&lines.join("\n")).unwrap_err();
        assert!(said.starts_with(&format!("line {line}: ")) && said.contains(&why), "{said}");
    }
    assert_eq!(read("").unwrap_err(), "line 1: the file is empty");
    assert!(read(&text.repeat(2)).unwrap_err().contains("follows the end"));
}

#[test]
fn text_in_a_replay_cannot_end_the_pages_script() {
    let mut replay = run("C", 0);
    let scripts = replay.page().matches("</script").count();
    replay.header.arm_text = "</script><!--<script>".into();
    assert_eq!(replay.page().matches("</script").count(), scripts);
    assert!(replay.page().contains("\\u003c/script>"));
}
