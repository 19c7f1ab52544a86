use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn write_takes_lines_as_they_are_saved_and_stops_at_a_bad_one() {
    let laptop = Vessel::founded("laptop");
    let saved = "\u{feff}{\"kind\":\"claim\",\"key\":\"k\"}\r\n\r\n  {\"kind\":\"release\",\"key\":\"k\"}\r\n{\"kind\":\"x-deploy\",\"n\":[1]}";
    assert_eq!(laptop.write(saved).json()["written"], 3);
    assert_eq!(laptop.entries("--kind x-deploy")[0]["payload"], json!({ "n": [1] }));

    let deep = format!("{{\"kind\":\"x-a\",\"n\":{}{}}}", "[".repeat(100), "]".repeat(100));
    for (bad, code, why) in [
        (&b"{\"kind\":\"warnign\"}"[..], 1, "must be claim"),
        (b"{\"kind\":\"warning\",\"subject\":\"s\"}", 1, "missing field `evidence`"),
        (b"{\"kind\":\"heartbeat\",\"key\":\"k\"}", 1, "unknown field `key`"),
        (b"{\"kind\":", 1, "not one whole JSON object"),
        (b"\xff\xfe{\0", 1, "not UTF-8"),
        (&vec![b'x'; 600_000], 1, "longer than"),
        (b"{\"kind\":\"x-a\",\"n\":12345678901234567890123}", 1, "as a string"),
        (deep.as_bytes(), 1, "levels deep"),
        (b"{\"kind\":\"claim\",\"key\":\"k\"}", 3, "k is done"),
    ] {
        let input =
            [warnings("good", 2).as_bytes(), bad, b"\n", warnings("after", 1).as_bytes()].concat();
        assert_eq!(laptop.write(input).fails(code, why).fails(code, "line 3").json()["written"], 2);
    }
    assert!(!laptop.ledger().contains("after"));
}

#[test]
fn an_export_carries_the_ledger_to_a_vessel_with_no_network() {
    let laptop = Vessel::founded("laptop");
    let (desk, file) = (laptop.by_files("desk"), laptop.file("ledger.jsonl"));
    laptop.write(warnings("w", 9000)).ok();
    assert_eq!(laptop.json(&format!("cell export --out {file}"))["entries"], 9001);
    fs::write(
        &file,
        format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(desk.json(&format!("cell import {file}"))["imported"], 9001);
    assert_eq!(desk.json(&format!("cell import {file}"))["known"], 9001);
    Ran::of(&mut laptop.command("cell import -"), desk.run("cell export --out -").ok()).ok();
    assert_eq!(desk.ledger(), laptop.ledger());
    assert_eq!(desk.json("cell verify"), json!({ "entries": 9002, "bad": 0 }));
}

#[test]
fn a_bad_line_of_an_export_costs_only_itself() {
    let laptop = Vessel::founded("laptop");
    laptop.write(warnings("w", 10)).ok();
    let whole = laptop.run("cell export --out -").ok();
    let import =
        |vessel: &Vessel, text: &str| Ran::of(&mut vessel.command("cell import - --json"), text);

    let mut lines: Vec<String> = whole.lines().map(str::to_owned).collect();
    let entries: Vec<usize> =
        (0..lines.len()).filter(|index| lines[*index].starts_with("{\"entry\"")).collect();
    lines[entries[3]] = lines[entries[3]].replace("\"payload\":\"/", "\"payload\":\"A");
    lines[entries[5]].truncate(90);
    lines.insert(4, "x".repeat(600_000));
    let ran = import(&laptop.by_files("desk"), &lines.join("\n"))
        .fails(1, "1 changed since it was signed")
        .json();
    assert_eq!(
        (&ran["imported"], &ran["flaws"]),
        (&json!(9), &json!({ "tampered": 1, "malformed": 1, "oversized": 1 }))
    );

    let (start, _) = whole.trim_end().rsplit_once('\n').unwrap();
    import(&laptop, start).fails(1, "cut short");
    import(&Vessel::founded("other"), &whole).fails(1, "another fleet");
    import(&laptop, &laptop.ledger()).fails(1, "not a ledger from `creatura cell export`");
    import(&laptop, &whole.replacen("\"version\":1", "\"version\":2", 1)).fails(1, "newer");
}
