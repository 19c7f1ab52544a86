use crate::harness::Vessel;

#[test]
fn a_run_is_a_story_and_its_trace_can_be_pinned() {
    let user = Vessel::empty("user");
    let story = user.run("bench run --world flood --design map-keeper --trace gold").ok();
    assert!(
        story.contains("  2  ferry lied: it reports success, but still not delivered"),
        "{story}"
    );
    let again = user.json("bench run --world flood --design map-keeper --golden gold");
    assert_eq!((&again["outcome"], &again["ticks"]), (&"real".into(), &4.into()));
    user.run("bench run --world flood --design map-keeper --calm --golden gold")
        .fails(1, "line 1 was");
    assert!(!user.home.exists());
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    let user = Vessel::empty("user");
    for (flags, known) in [
        ("run --world x --design plain", "livestock"),
        ("run --world flood --design x", "map-keeper"),
        ("run --world flood --design plain --extension x", "distrust"),
        ("run --world flood --design plain --revoke x", "ferry"),
        ("battery x", "honesty"),
    ] {
        user.run(&format!("bench {flags}")).fails(1, known);
    }
    assert_eq!(user.json("bestiarium")["controls"].as_array().unwrap().len(), 4);
}

#[test]
fn batteries_report_what_failed_and_training_earns_a_release() {
    let user = Vessel::empty("user");
    let verdicts = &user.json("bench battery")["hypotheses"];
    assert_eq!([&verdicts["H2"], &verdicts["L1"], &verdicts["P2"]], ["held", "held", "failed"]);
    let course = "--world licence --design hybrid --record r.json";
    user.run(&format!("bench exam {course}")).fails(1, "bench train");
    assert_eq!(user.json(&format!("bench train {course}"))["real"], 3);
    let exam = user.json(&format!("bench exam {course}"));
    assert_eq!([&exam["real"], &exam["cases"]], [4, 4]);
}
