//! The minds: which models there are, and who gets which.

mod mind;

use std::collections::BTreeMap;
use std::time::Duration;

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::mind::Mind;
use self::mind::{Class, Terms};
use super::purses::{ALL, Purses, Spending};
use super::{Proposal, Storage, check_name};
use crate::Ask;

const FILE: &str = "minds";
pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const EXPIRY_NOTICE_DAYS: u32 = 30;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Models {
    minds: BTreeMap<String, Mind>,
    assignments: BTreeMap<String, String>,
    #[serde(flatten)]
    purses: Purses,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum MindOrder {
    List,
    Check,
    Register(Box<Mind>),
    Assign {
        seat: String,
        name: String,
    },
    Unassign {
        seat: String,
    },
    Refill {
        seat: String,
        dollars: Option<f64>,
        tokens: Option<u64>,
    },
    Budget {
        seat: String,
        dollars: Option<f64>,
        tokens: Option<u64>,
    },
    Remove {
        name: String,
    },
    Retire {
        name: String,
    },
    Restore {
        name: String,
    },
    /// With the terms that a yes was given to, if one was needed.
    Repin {
        name: String,
        terms: Option<Terms>,
    },
}

/// What each order is answered with.
#[derive(Serialize)]
pub(crate) struct MindList {
    minds: Vec<Mind>,
    assignments: BTreeMap<String, String>,
    budgets: BTreeMap<String, f64>,
    token_budgets: BTreeMap<String, u64>,
    pub(crate) purses: Vec<Spending>,
    pub(crate) proposals: Vec<Proposal>,
}

/// The minds that may answer an ask, in the order in which they are tried.
pub(crate) struct Choice {
    pub(crate) minds: Vec<Mind>,
    /// The name or the model that was meant. The asker is told if it is another that answers.
    pub(crate) meant: String,
}

impl MindList {
    /// The seats that have nothing left.
    pub(crate) fn drained(&self) -> impl Iterator<Item = String> {
        self.purses.iter().filter(|purse| purse.drained).map(|purse| purse.seat.clone())
    }

    pub(crate) fn down(&self) -> usize {
        self.minds.iter().filter(|mind| !mind.retired && mind.problem.is_some()).count()
    }

    /// The terms that the last check found for that mind, if they are new.
    pub(crate) fn drift(&self, name: &str) -> Option<Terms> {
        self.minds.iter().find(|mind| mind.name == name)?.drift
    }
}

impl Storage {
    pub(crate) fn minds(&self, order: MindOrder) -> Result<MindList> {
        let proposals =
            if matches!(order, MindOrder::Check) { self.check_minds()? } else { Vec::new() };
        if let MindOrder::Assign { seat, .. }
        | MindOrder::Refill { seat, .. }
        | MindOrder::Budget { seat, .. } = &order
        {
            let is_all = seat == ALL && !matches!(order, MindOrder::Refill { .. });
            let known = crate::entries::roster(&self.home)?;
            let is_known = known.iter().any(|status| status.author.name.as_str() == seat);
            // Before a first start there are none to check against.
            if !is_all && !known.is_empty() && !is_known {
                bail!("no seat is named {seat}; `creatura crew roster` lists them");
            }
        }
        self.with_models(|models| {
            models.apply(order)?;
            let minds = models.minds.values().cloned().collect();
            let (assignments, purses) = (models.assignments.clone(), models.purses.spending());
            let (budgets, token_budgets) =
                (models.purses.budgets.clone(), models.purses.token_budgets.clone());
            Ok(MindList { minds, assignments, budgets, token_budgets, purses, proposals })
        })
    }

    pub(crate) fn choose_minds(&self, ask: &Ask, preferred: Option<&str>) -> Result<Choice> {
        self.load::<Models>(FILE)?.choose(ask, preferred)
    }

    pub(crate) fn with_purses<T>(&self, work: impl FnOnce(&mut Purses) -> T) -> Result<T> {
        self.with_models(|models| Ok(work(&mut models.purses)))
    }

    pub(super) fn keys_of_minds(&self) -> Result<Vec<String>> {
        Ok(self.load::<Models>(FILE)?.minds.into_values().filter_map(|mind| mind.key_env).collect())
    }

    fn with_models<T>(&self, work: impl FnOnce(&mut Models) -> Result<T>) -> Result<T> {
        self.change(FILE, |models: &mut Models| {
            models.purses.turn_to(now().millis() / DAY.as_millis() as u64);
            work(models)
        })
    }

    fn check_minds(&self) -> Result<Vec<Proposal>> {
        let minds = self.load::<Models>(FILE)?.minds.into_values().filter(|mind| !mind.retired);
        let found = Vec::from_iter(minds.map(|mind| (mind.ping(), mind.name)));
        self.with_models(|models| {
            let mut proposals = Vec::new();
            let mut propose = |why, order| proposals.push(Proposal { why, order });
            for (listed, name) in found {
                let Some(mind) = models.minds.get_mut(&name) else { continue };
                mind.problem = listed.as_ref().err().map(Error::to_string);
                if let Ok(listed) = listed {
                    mind.note(&listed);
                }
                if let Some(Terms { price_in, price_out, context }) = mind.drift {
                    let context =
                        context.map(|it| format!(", with a context of {it}")).unwrap_or_default();
                    let why =
                        format!("{name} now lists ${price_in} in and ${price_out} out{context}");
                    propose(why, json!({ "action": "repin", "name": name, "terms": mind.drift }));
                }
                let ends_soon = mind.ends_within(EXPIRY_NOTICE_DAYS * DAY);
                if let Some(day) = mind.expires.as_ref().filter(|_| ends_soon) {
                    let why = format!("{name} ends on {day}, so its seats need another");
                    propose(why, json!({ "action": "retire", "name": name }));
                }
            }
            for Spending { seat, .. } in models.purses.spending().iter().filter(|it| it.drained) {
                let why = format!("{seat} has spent its budget");
                propose(why, json!({ "action": "refill", "seat": seat }));
            }
            Ok(proposals)
        })
    }
}

impl Models {
    fn apply(&mut self, order: MindOrder) -> Result<()> {
        let sum = |dollars: f64| match (0.0..=1e6).contains(&dollars) {
            true => Ok(dollars),
            false => Err(err!("a sum or a price is from 0 to a million dollars")),
        };
        match order {
            MindOrder::List | MindOrder::Check => {}
            MindOrder::Register(mut mind) => {
                check_name(&mind.name, self.minds.len())?;
                sum(mind.terms.price_in).and(sum(mind.terms.price_out))?;
                mind.check()?;
                (mind.retired, mind.problem, mind.drift) = (false, None, None);
                self.minds.insert(mind.name.clone(), *mind);
            }
            MindOrder::Assign { seat, name } => {
                self.mind(&name)?;
                self.assignments.insert(seat, name);
            }
            MindOrder::Unassign { seat } => {
                self.assignments.remove(&seat).ok_or_else(|| err!("{seat} has no assignment"))?;
            }
            MindOrder::Refill { seat, dollars, tokens } => {
                self.purses.refill(&seat, dollars.map(sum).transpose()?, tokens);
            }
            MindOrder::Budget { seat, dollars, tokens } => {
                self.purses.set_budget(&seat, dollars.map(sum).transpose()?, tokens);
            }
            MindOrder::Remove { name } => {
                self.mind(&name)?;
                self.minds.remove(&name);
                self.assignments.retain(|_, assigned| *assigned != name);
            }
            MindOrder::Retire { name } => self.mind(&name)?.retired = true,
            MindOrder::Restore { name } => self.mind(&name)?.retired = false,
            MindOrder::Repin { name, terms } => {
                let mind = self.mind(&name)?;
                if terms.is_some() && terms != mind.drift {
                    bail!("{name}'s terms have changed again; check them afresh");
                }
                let unchanged = || err!("the last check found no change in {name}'s terms");
                mind.terms = mind.drift.take().ok_or_else(unchanged)?;
            }
        }
        Ok(())
    }

    fn mind(&mut self, name: &str) -> Result<&mut Mind> {
        let unknown = || err!("no mind is named {name}; `creatura crew minds` lists them");
        self.minds.get_mut(name).ok_or_else(unknown)
    }

    fn choose(&self, ask: &Ask, preferred: Option<&str>) -> Result<Choice> {
        let mut minds = Vec::from_iter(self.minds.values().cloned());
        minds.retain(|mind| !mind.retired && !mind.ends_within(Duration::ZERO));
        let assigned = [ask.seat.as_str(), ALL].map(|it| self.assignments.get(it));
        let wishes = match &ask.mind {
            Some(pin) => vec![pin.as_str()],
            None => assigned.into_iter().flatten().map(String::as_str).chain(preferred).collect(),
        };
        let class: Class = super::parse(json!(ask.class.as_deref().unwrap_or("standard")))?;
        let wished = |mind: &Mind| {
            let at = wishes.iter().position(|wish| mind.is_called(wish));
            at.map_or((usize::MAX, true), |at| (at, mind.name != wishes[at]))
        };
        let rank = |mind: &Mind| {
            let is_unsound = mind.problem.is_some() || mind.endpoint().is_err();
            (is_unsound, wished(mind), (mind.class as u8).abs_diff(class as u8))
        };
        minds.sort_by(|a, b| {
            rank(a).cmp(&rank(b)).then(a.terms.price_in.total_cmp(&b.terms.price_in))
        });
        if let Some(pin) = &ask.mind {
            let pinned = minds.into_iter().filter(|mind| mind.is_called(pin)).min_by_key(wished);
            let pinned = pinned.ok_or_else(|| {
                err!("You asked for the mind {pin}, which is not available; `creatura crew minds` lists them.")
            })?;
            return Ok(Choice { minds: vec![pinned], meant: pin.clone() });
        }
        let Some(first) = minds.first() else {
            bail!(
                "I have no mind to think with, since no model is registered and in service. Add one with `creatura crew minds add NAME --endpoint URL`."
            );
        };
        let meant = wishes.first().map_or(first.name.clone(), |wish| (*wish).to_owned());
        Ok(Choice { minds, meant })
    }
}

#[cfg(test)]
#[test]
fn a_mind_is_chosen_by_pin_assignment_template_class_and_price_in_that_order() {
    let mut models = Models::default();
    let order = |models: &mut Models, it| models.apply(super::parse(it).unwrap()).unwrap();
    let minds = [
        ("own", "deep", 9),
        ("all", "deep", 8),
        ("liked", "deep", 7),
        ("fast-1", "fast", 5),
        ("fast-2", "fast", 6),
        ("near", "standard", 4),
        ("far", "deep", 1),
    ];
    for (name, class, price) in minds {
        order(
            &mut models,
            json!({ "action": "register", "name": name, "endpoint": "http://127.0.0.1:9", "class": class, "price_in": price }),
        );
    }
    order(&mut models, json!({ "action": "assign", "seat": "me", "name": "own" }));
    order(&mut models, json!({ "action": "assign", "seat": "*", "name": "all" }));
    let mut ask = Ask::new("me".parse().unwrap(), "shell".parse().unwrap(), String::new());
    ask.class = Some("fast".into());
    for (name, ..) in minds {
        let Choice { minds: tried, meant } = models.choose(&ask, Some("liked")).unwrap();
        let rest = minds.iter().map(|it| it.0).skip_while(|it| *it != name);
        assert!(tried.iter().map(|mind| &mind.name).eq(rest) && meant == "own");
        let pinned = Ask { mind: Some(name.into()), ..ask.clone() };
        assert!(models.choose(&pinned, None).unwrap().minds.iter().map(|it| &it.name).eq([name]));
        order(&mut models, json!({ "action": "retire", "name": name }));
        assert!(models.choose(&pinned, None).is_err());
    }
    assert!(models.choose(&ask, None).is_err());
}
