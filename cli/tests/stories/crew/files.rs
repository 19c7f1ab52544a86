//! Manifests, good and bad.

use super::*;

#[test]
fn a_bad_file_is_refused_by_file_and_field_before_anything_starts() {
    let (manifest, echo) = ("crew.v0.json", "templates/echo.v0.json");
    let seats = |template: &str| json!([{ "template": template }]);
    for (file, field, value, saying) in [
        (manifest, "format", json!("orreth-crew/2"), "`format`"),
        (manifest, "seats", json!([]), "`seats`"),
        (manifest, "seats", seats(" "), "`seats[0].template`: it is blank"),
        (manifest, "seats", seats("templates/none.json"), "`seats[0].template`: can't find"),
        (manifest, "seats", seats("../outside.json"), "leaves the crew's folder"),
        (manifest, "seats", seats("link.json"), "leaves the crew's folder"),
        (echo, "name", json!("Echo"), "`name`"),
        (echo, "name", json!("planner"), "`name`: an earlier seat"),
        (echo, "graph", json!("dream.v9"), "`graph`"),
        (
            echo,
            "schedules",
            json!([{ "text": "x", "every_s": "hourly" }]),
            "`schedules[0].every_s`",
        ),
        ("policy/covenant-policy.v1.json", "rules", json!([]), "`rules`"),
    ] {
        let vessel = with_files(&["planner", "echo"]);
        std::fs::write(vessel.file("outside.json"), vessel.read(&format!("mine/{echo}"))).unwrap();
        std::os::unix::fs::symlink("../outside.json", vessel.file("mine/link.json")).unwrap();
        edit(&vessel, &format!("mine/{file}"), |it| it[field] = value);
        has(vessel.run("crew up --detach --manifest mine").fails(1, saying).err, file);
        assert!(!vessel.home.exists());
    }
}

#[test]
fn a_bom_crlf_and_unknown_fields_change_nothing_and_init_replaces_nothing() {
    let vessel = with_files(&["echo"]);
    let file = "mine/templates/echo.v0.json";
    edit(&vessel, file, |it| it["colour"] = json!("blue → green"));
    let template: Value = serde_json::from_str(&vessel.read(file)).unwrap();
    std::fs::write(vessel.file(file), format!("\u{feff}{template:#}\n").replace('\n', "\r\n"))
        .unwrap();
    vessel.run("crew init mine").fails(1, "is there already");
    let policy: Value =
        serde_json::from_str(&vessel.read("mine/policy/covenant-policy.v1.json")).unwrap();
    assert_eq!(items(&policy["rules"]).len(), 13);

    let crew = Crew::on(vessel, "--manifest mine/crew.v0.json");
    let hash = creatura_crew::content_hash;
    let join = crew.payloads("join").remove(0);
    assert_eq!(
        (&join["template"], &join["policy"]),
        (&json!(hash(&template)), &json!(hash(&policy)))
    );
}

#[test]
fn a_declared_tool_that_does_not_exist_is_named_at_the_start() {
    let crew = Crew(with_files(&["librarian", "planner"]));
    edit(&crew, "mine/templates/planner.v0.json", |it| {
        it["capabilities"] = json!(["ask", "tools:now", "tools:wether"])
    });
    let said = crew.run("crew up --detach --manifest mine").err;
    has(&said, "planner declares tools:wether");
    assert_eq!(said.lines().count(), 1, "{said}");
}
