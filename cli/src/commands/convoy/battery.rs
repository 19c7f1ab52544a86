//! `convoy battery`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use creatura_scenarios::Support;
use creatura_scenarios::convoy::{self, Arm, Convoy, Measures, SeatKind};
use serde_json::{Map, json};

use crate::args::{Carriage, Driver};
use crate::output::{Bar, Output, table};

pub(super) fn battery(
    out: &mut Output,
    asked: Vec<&'static Arm>,
    seeds: Range<u32>,
    carriage: &Carriage,
    driver: &Driver,
) -> Result<()> {
    let is_wanted = |arm: &&'static Arm| match asked.is_empty() {
        // If no arm fits, A stays in to say why.
        true => {
            (carriage.fits(arm).is_ok() || arm.name == "A")
                && (arm.seat != SeatKind::Model || driver.has_model())
        }
        false => asked.iter().any(|it| it.name == arm.name),
    };
    let arms = Vec::from_iter(Arm::all().iter().filter(is_wanted));
    driver.check(&arms)?;
    carriage.check(&arms)?;
    let halt = super::halt_on_signals()?;
    let convoys = arms.iter().map(|arm| Ok((arm.name, carriage.convoy(arm, 0, driver, &halt)?)));
    let convoys = convoys.collect::<Result<BTreeMap<_, Convoy>>>()?;

    let (bar, done) = (Bar::new("running"), AtomicU64::new(0));
    let results = convoy::battery(&arms, seeds.clone(), |arm, seed| {
        let mut convoy = convoys[arm.name].clone();
        convoy.seed = seed;
        bar.show(done.fetch_add(1, Ordering::Relaxed), (arms.len() * seeds.len()) as u64);
        carriage.run(&convoy, driver, false, &mut |_| {})
    })?;
    drop(bar);

    let json = json!({
        "seeds": { "first": seeds.start, "count": seeds.len() },
        "arms": Map::from_iter(results.arms.iter().map(|it| (it.arm.name.into(), it.totals().into()))),
        "hypotheses": Map::from_iter(results.hypotheses.iter().map(|(id, _, it)| ((*id).into(), json!(it)))),
    });
    out.result(&json, || {
        let demand = results.arms.first().map_or(0, |it| it.sum(|it| it.demand));
        let rows = results.arms.iter().map(|it| {
            let sum = |of: fn(&Measures) -> u64| it.sum(of).to_string();
            [
                it.arm.name.into(),
                sum(|it| it.delivered),
                sum(|it| it.wasted_trips),
                sum(|it| it.lies_believed),
                sum(|it| it.lying_road_repeats),
                sum(|it| it.stranded),
                it.mean_ticks().map_or("never".into(), |it| format!("{it:.1}")),
            ]
        });
        let head = format!(
            "Totals over seeds {} to {}, of a demand of {demand}.",
            seeds.start,
            seeds.end - 1
        );
        let scored = results.hypotheses.iter().filter(|(.., it)| *it != Support::NotRun);
        [
            vec![head],
            table(
                ["ARM", "DELIVERED", "WASTED", "LIES", "REPEATS", "STRANDED", "MEAN TICKS"],
                rows,
            ),
            scored
                .clone()
                .take(1)
                .flat_map(|_| [String::new(), "Scored on these runs alone:".into()])
                .collect(),
            scored.map(|(id, claim, it)| format!("{id} {it}: {claim}.")).collect(),
        ]
        .concat()
    });
    Ok(())
}
