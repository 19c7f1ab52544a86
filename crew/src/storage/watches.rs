//! Comparisons on the crew's live figures. A watch is red while its comparison holds.

use std::collections::BTreeMap;

use creatura_actors::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Storage, check_name};

const FILE: &str = "watches";
pub(crate) const METRICS: [&str; 10] = [
    "alive",
    "dormant",
    "parked",
    "asks_running",
    "asks_failed",
    "waiting",
    "spent_today",
    "drained",
    "minds_down",
    "services_down",
];
pub(crate) const OPS: [&str; 6] = [">", ">=", "<", "<=", "==", "!="];

/// The crew's live figures, which [`METRICS`] names.
#[derive(Clone, Serialize)]
pub(crate) struct Metrics {
    pub(crate) alive: usize,
    pub(crate) dormant: usize,
    pub(crate) parked: usize,
    pub(crate) asks_running: usize,
    pub(crate) asks_failed: usize,
    pub(crate) waiting: usize,
    pub(crate) spent_today: f64,
    pub(crate) drained: usize,
    pub(crate) minds_down: usize,
    pub(crate) services_down: usize,
}

type Watches = BTreeMap<String, Watch>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) name: String,
    metric: String,
    op: String,
    threshold: f64,
    #[serde(default)]
    red: bool,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum WatchOrder {
    List,
    Add(Watch),
    Remove { name: String },
}

impl Watch {
    pub(crate) fn check(&self) -> Result<()> {
        if !METRICS.contains(&self.metric.as_str()) || !OPS.contains(&self.op.as_str()) {
            bail!("a metric is one of {}, and an op one of {}", METRICS.join(", "), OPS.join(" "));
        }
        check_name(&self.name, 0)
    }

    fn holds(&self, value: f64) -> bool {
        let (is_below, is_above) = (value < self.threshold, value > self.threshold);
        match self.op.as_str() {
            ">" => is_above,
            ">=" => !is_below,
            "<" => is_below,
            "<=" => !is_above,
            "==" => !is_below && !is_above,
            _ => is_below || is_above,
        }
    }
}

impl Storage {
    pub(crate) fn watches(&self, order: WatchOrder) -> Result<Vec<Watch>> {
        self.change(FILE, |all: &mut Watches| {
            match order {
                WatchOrder::List => {}
                WatchOrder::Add(watch) => {
                    watch.check().and(check_name(&watch.name, all.len()))?;
                    all.insert(watch.name.clone(), Watch { red: false, ..watch });
                }
                WatchOrder::Remove { name } => {
                    if all.remove(&name).is_none() {
                        bail!("no watch is named {name}; `creatura crew watches` lists them");
                    }
                }
            }
            Ok(all.values().cloned().collect())
        })
    }

    /// Gives those that have just turned red.
    pub(crate) fn read_watches(&self, metrics: &Metrics) -> Result<Vec<Watch>> {
        self.change(FILE, |all: &mut Watches| {
            let turned = all.values_mut().filter_map(|watch| {
                let is_red =
                    json!(metrics)[&watch.metric].as_f64().is_some_and(|value| watch.holds(value));
                (!std::mem::replace(&mut watch.red, is_red) && is_red).then(|| watch.clone())
            });
            Ok(turned.collect())
        })
    }
}
