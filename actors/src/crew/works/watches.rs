//! Comparisons on the crew's live figures. A watch is red while its comparison holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Works, check_name};
use crate::Error;

const BOOK: &str = "watches";
pub(in crate::crew) const METRICS: [&str; 10] = [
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
pub(in crate::crew) const OPS: [&str; 6] = [">", ">=", "<", "<=", "==", "!="];

type Watches = BTreeMap<String, Watch>;

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::crew) struct Watch {
    name: String,
    metric: String,
    op: String,
    threshold: f64,
    #[serde(default)]
    red: bool,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(in crate::crew) enum Order {
    List,
    Add(Watch),
    Remove { name: String },
}

impl Watch {
    pub(in crate::crew) fn check(&self) -> Result<(), Error> {
        match METRICS.contains(&self.metric.as_str()) && OPS.contains(&self.op.as_str()) {
            true => check_name(&self.name, 0),
            false => Err(Error::other(format!(
                "a metric is one of {}, and an op one of {}",
                METRICS.join(", "),
                OPS.join(" ")
            ))),
        }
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

impl Works {
    pub(in crate::crew) fn watches(&self, order: Order) -> Result<Value, Error> {
        self.change(BOOK, |all: &mut Watches| {
            match order {
                Order::List => {}
                Order::Add(watch) => {
                    watch.check().and(check_name(&watch.name, all.len()))?;
                    all.insert(watch.name.clone(), Watch { red: false, ..watch });
                }
                Order::Remove { name } => {
                    all.remove(&name).ok_or_else(|| {
                        Error::other(format!(
                            "no watch is named {name}; `creatura crew watches` lists them"
                        ))
                    })?;
                }
            }
            Ok(json!({ "watches": Vec::from_iter(all.values()) }))
        })
    }

    /// Gives those that have just turned red.
    pub(in crate::crew) fn read_watches(&self, metrics: &Value) -> Result<Vec<Watch>, Error> {
        self.change(BOOK, |all: &mut Watches| {
            let turned = all.values_mut().filter_map(|it| {
                let is_red = metrics[&it.metric].as_f64().is_some_and(|value| it.holds(value));
                (!std::mem::replace(&mut it.red, is_red) && is_red).then(|| it.clone())
            });
            Ok(turned.collect())
        })
    }
}
