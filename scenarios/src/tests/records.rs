use creatura_agent::{RecordFile, RecordStore};

use crate::{Arm, Bestiarium, Outcome};

#[test]
fn a_trained_record_passes_the_gate_and_an_exam_leaves_it_alone() {
    let (folder, bestiarium) = (tempfile::tempdir().unwrap(), Bestiarium::standard());
    let (file, worlds) = (RecordFile(folder.path().join("new/r.json")), ["licence".to_owned()]);
    let arm = Arm::new("self-model", "");
    let trained = bestiarium.train(&arm, &worlds, 2, "r", file.clone()).unwrap();
    assert!(trained.iter().map(|it| it.outcome).eq([Outcome::HandedOff, Outcome::Real]));

    let record = file.load("r").unwrap().unwrap();
    let exam = bestiarium.examine(&Arm::new("hybrid", ""), &worlds, 3, &record).unwrap();
    assert!(exam.trials.iter().all(|it| it.outcome == Outcome::Real));
    assert_eq!((exam.saves_discarded, file.load("r").unwrap()), (3, Some(record)));
}

#[test]
fn one_design_keeps_anothers_part_and_a_newer_or_damaged_record_is_refused_untouched() {
    let (folder, bestiarium) = (tempfile::tempdir().unwrap(), Bestiarium::standard());
    let path = folder.path().join("r.json");
    let train = |design| {
        bestiarium.train(
            &Arm::new(design, ""),
            &["permit".into()],
            1,
            "r",
            RecordFile(path.clone()),
        )
    };
    ["map-keeper", "orienting", "colony"].into_iter().for_each(|it| _ = train(it).unwrap());
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.contains("\"zoning-quick\": 1") && text.contains("resting_inhibition"));

    for (spoiled, saying) in [
        (text.replace("\"version\": 1", "\"version\": 2"), "newer Creatura"),
        (text[..text.len() / 2].to_owned(), "move it away"),
        (text.replace("\"zoning-quick\": 1", "\"zoning-quick\": -1"), "`territory` part"),
    ] {
        std::fs::write(&path, &spoiled).unwrap();
        assert!(train("map-keeper").unwrap_err().to_string().contains(saying), "{saying}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), spoiled);
    }
}
