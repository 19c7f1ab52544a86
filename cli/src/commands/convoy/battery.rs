//! `convoy battery`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use creatura_front::output::{Bar, Output, table};
use creatura_scenarios::Support;
use creatura_scenarios::convoy::{self, Arm, Convoy, Measures, SeatKind};
use serde_json::{Map, json};

use crate::args::{Driver, MeshFlags};

pub(super) fn battery(
    out: &mut Output,
    asked: Vec<&'static Arm>,
    seeds: Range<u32>,
    mesh: &MeshFlags,
    driver: &Driver,
) -> Result<()> {
    let can_seat = |arm: &Arm| arm.seat != SeatKind::Model || driver.has_model();
    let is_wanted = |arm: &&'static Arm| match asked.is_empty() {
        // If no arm fits, A stays in to say why.
        true => (mesh.fits(arm).is_ok() || arm.name == "A") && can_seat(arm),
        false => asked.iter().any(|asked| asked.name == arm.name),
    };
    let arms = Vec::from_iter(Arm::all().iter().filter(is_wanted));
    driver.check(&arms)?;
    mesh.check(&arms)?;
    let halt = super::halt_on_signals()?;
    let convoys = arms.iter().map(|arm| Ok((arm.name, mesh.convoy(arm, 0, driver, &halt)?)));
    let convoys = convoys.collect::<Result<BTreeMap<_, Convoy>>>()?;

    let (bar, done) = (Bar::new("running"), AtomicU64::new(0));
    let results = convoy::battery(&arms, seeds.clone(), |arm, seed| {
        let mut convoy = convoys[arm.name].clone();
        convoy.seed = seed;
        bar.show(done.fetch_add(1, Ordering::Relaxed), (arms.len() * seeds.len()) as u64);
        mesh.run(&convoy, driver, false, &mut |_| {})
    })?;
    drop(bar);

    let json = json!({
        "seeds": { "first": seeds.start, "count": seeds.len() },
        "arms": Map::from_iter(results.arms.iter().map(|runs| (runs.arm.name.into(), runs.totals().into()))),
        "hypotheses": Map::from_iter(results.hypotheses.iter().map(|(id, _, support)| ((*id).into(), json!(support)))),
    });
    out.result(&json, || {
        let demand = results.arms.first().map_or(0, |runs| runs.sum(|measures| measures.demand));
        let rows = results.arms.iter().map(|runs| {
            let sum = |of: fn(&Measures) -> u64| runs.sum(of).to_string();
            [
                runs.arm.name.into(),
                sum(|measures| measures.delivered),
                sum(|measures| measures.wasted_trips),
                sum(|measures| measures.lies_believed),
                sum(|measures| measures.lying_road_repeats),
                sum(|measures| measures.stranded),
                runs.mean_ticks().map_or("never".into(), |it| format!("{it:.1}")),
            ]
        });
        let (first, last) = (seeds.start, seeds.end - 1);
        let mut lines =
            vec![format!("Totals over seeds {first} to {last}, of a demand of {demand}.")];
        let header = ["ARM", "DELIVERED", "WASTED", "LIES", "REPEATS", "STRANDED", "MEAN TICKS"];
        lines.extend(table(header, rows));
        let scored = results.hypotheses.iter().filter(|(.., support)| *support != Support::NotRun);
        if scored.clone().next().is_some() {
            lines.extend([String::new(), "Scored on these runs alone:".into()]);
        }
        lines.extend(scored.map(|(id, claim, support)| format!("{id} {support}: {claim}.")));
        lines
    });
    Ok(())
}
