//! The minds: which models there are, who gets which, and what each body has spent today.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use creatura_actors::machine::now;
use creatura_actors::{Error, Result};
use creatura_agent::seats::{Endpoint, Model, Protocol};
use creatura_ledger::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Proposal, Storage, check_name, web};
use crate::Ask;

const FILE: &str = "minds";
pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BUDGET_DOLLARS: f64 = 1.0;
const EXPIRY_NOTICE_DAYS: u32 = 30;
/// An assignment to this is every seat's.
const ALL: &str = "*";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Models {
    minds: BTreeMap<String, Mind>,
    assignments: BTreeMap<String, String>,
    budgets: BTreeMap<String, f64>,
    /// The day, in UTC, that `purses` are of.
    day: u64,
    purses: BTreeMap<String, DailySpend>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct DailySpend {
    spent: f64,
    refilled: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Class {
    Fast,
    #[default]
    Standard,
    Deep,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Speech {
    #[default]
    Openai,
    Anthropic,
}

/// Prices are dollars for a million tokens.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    price_in: f64,
    price_out: f64,
    context: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mind {
    pub(crate) name: String,
    endpoint: String,
    /// Its name at the endpoint, if that is another.
    model: Option<String>,
    #[serde(default)]
    protocol: Speech,
    key_env: Option<String>,
    #[serde(default)]
    class: Class,
    #[serde(flatten)]
    terms: Terms,
    /// The day on which it ends, as 2027-03-01.
    expires: Option<String>,
    #[serde(default)]
    retired: bool,
    /// What the last check found.
    problem: Option<String>,
    drift: Option<Terms>,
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
    },
    Budget {
        seat: String,
        dollars: f64,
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
    pub(crate) purses: Vec<Spending>,
    pub(crate) proposals: Vec<Proposal>,
}

/// A seat's dollars of today.
#[derive(Serialize)]
pub(crate) struct Spending {
    seat: String,
    pub(crate) spent: f64,
    left: f64,
}

impl MindList {
    /// The seats that have nothing left.
    pub(crate) fn drained(&self) -> impl Iterator<Item = String> {
        self.purses.iter().filter(|purse| purse.left <= 0.0).map(|purse| purse.seat.clone())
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
            let known = crate::entries::roster(&self.0)?;
            let is_known = known.iter().any(|status| status.author.name.as_str() == seat);
            // Before a first start there are none to check against.
            if !is_all && !known.is_empty() && !is_known {
                bail!("no seat is named {seat}; `creatura crew roster` lists them");
            }
        }
        self.with_models(|models| {
            models.apply(order)?;
            let purse = |seat: &String| Spending {
                seat: seat.clone(),
                spent: models.purse(seat).spent,
                left: models.left(seat),
            };
            let minds = models.minds.values().cloned().collect();
            let purses = models.purses.keys().map(purse).collect();
            let (assignments, budgets) = (models.assignments.clone(), models.budgets.clone());
            Ok(MindList { minds, assignments, budgets, purses, proposals })
        })
    }

    /// The mind for an ask, with what its asker must be told if that is not the one that was meant,
    /// and the dollars that its seat has left.
    pub(crate) fn choose_mind(
        &self,
        ask: &Ask,
        preferred: &str,
    ) -> Result<(Mind, Option<String>, f64)> {
        self.with_models(|models| {
            let (mind, note) = models.choose(ask, preferred)?;
            let seat = ask.seat.as_str();
            let left = if mind.cost([1, 1]) > 0.0 { models.left(seat) } else { f64::INFINITY };
            match left > 0.0 {
                true => Ok((mind, note, left)),
                false => bail!("I have spent my budget for today. `creatura crew minds refill {seat}` gives me more."),
            }
        })
    }

    /// Gives the dollars.
    pub(crate) fn charge(&self, seat: &Name, mind: &Mind, tokens: [u64; 2]) -> Result<f64> {
        let dollars = mind.cost(tokens);
        self.with_models(|models| {
            models.purses.entry(seat.to_string()).or_default().spent += dollars;
            Ok(dollars)
        })
    }

    /// The variables that hold minds' keys, which no child gets.
    pub(crate) fn key_variables(&self) -> Result<Vec<String>> {
        Ok(self.load::<Models>(FILE)?.minds.into_values().filter_map(|mind| mind.key_env).collect())
    }

    fn with_models<T>(&self, work: impl FnOnce(&mut Models) -> Result<T>) -> Result<T> {
        self.change(FILE, |models: &mut Models| {
            let today = now().millis() / DAY.as_millis() as u64;
            if std::mem::replace(&mut models.day, today) < today {
                models.purses.clear();
            }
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
            for seat in models.purses.keys().filter(|seat| models.left(seat) <= 0.0) {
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
            MindOrder::Register(mind) => {
                check_name(&mind.name, self.minds.len())?;
                sum(mind.terms.price_in).and(sum(mind.terms.price_out))?;
                Model::new(Endpoint::new(Protocol::OpenAi, &mind.endpoint, ""))
                    .map_err(Error::other)?;
                let is_plain = |c| matches!(c, 'A'..='Z' | '0'..='9' | '_');
                let is_variable = |name: &str| !name.is_empty() && name.chars().all(is_plain);
                if mind.expires.as_deref().is_some_and(|text| day(text).is_none()) {
                    bail!("write the day on which it expires as 2027-03-01");
                } else if !mind.key_env.as_deref().is_none_or(is_variable) {
                    bail!(
                        "give the name, in capitals, of the variable that holds its key, and not the key"
                    );
                }
                let mind = Mind { retired: false, problem: None, drift: None, ..*mind };
                self.minds.insert(mind.name.clone(), mind);
            }
            MindOrder::Assign { seat, name } => {
                self.mind(&name)?;
                self.assignments.insert(seat, name);
            }
            MindOrder::Unassign { seat } => {
                self.assignments.remove(&seat).ok_or_else(|| err!("{seat} has no assignment"))?;
            }
            MindOrder::Refill { seat, dollars } => {
                let dollars =
                    sum(dollars.unwrap_or(self.budget(&seat)))? - self.left(&seat).min(0.0);
                self.purses.entry(seat).or_default().refilled += dollars;
            }
            MindOrder::Budget { seat, dollars } => _ = self.budgets.insert(seat, sum(dollars)?),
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

    fn purse(&self, seat: &str) -> DailySpend {
        self.purses.get(seat).copied().unwrap_or_default()
    }

    fn budget(&self, seat: &str) -> f64 {
        self.budgets.get(seat).or(self.budgets.get(ALL)).copied().unwrap_or(BUDGET_DOLLARS)
    }

    fn left(&self, seat: &str) -> f64 {
        self.budget(seat) + self.purse(seat).refilled - self.purse(seat).spent
    }

    fn choose(&self, ask: &Ask, preferred: &str) -> Result<(Mind, Option<String>)> {
        let mut usable = Vec::from_iter(self.minds.values());
        usable.retain(|mind| !mind.retired && !mind.ends_within(Duration::ZERO));
        let named = |minds: &[&Mind], name: &str| {
            let by_model = minds.iter().find(|mind| mind.model() == name);
            minds.iter().find(|mind| mind.name == name).or(by_model).map(|mind| (*mind).clone())
        };
        if let Some(pin) = &ask.mind {
            return named(&usable, pin).map(|mind| (mind, None)).ok_or_else(|| {
                err!("You asked for the mind {pin}, which is not available; `creatura crew minds` lists them.")
            });
        }
        // One that failed its last check, or lacks its key, is tried only if all are so.
        let is_sound = |mind: &&Mind| mind.problem.is_none() && mind.endpoint().is_ok();
        if usable.iter().any(is_sound) {
            usable.retain(is_sound);
        }
        let assigned =
            [ask.seat.as_str(), ALL].map(|it| self.assignments.get(it).map(String::as_str));
        let wishes = Vec::from_iter(assigned.into_iter().flatten().chain([preferred]));
        let class: Class = super::parse(json!(ask.class.as_deref().unwrap_or("standard")))?;
        let rank = |mind: &Mind| ((mind.class as u8).abs_diff(class as u8), mind.terms.price_in);
        usable.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        let wished = wishes.iter().find_map(|wish| named(&usable, wish));
        let mind = wished.or(usable.first().map(|mind| (*mind).clone())).ok_or_else(|| {
            err!("I have no mind to think with: I prefer {preferred}, and no model is registered and in service. Add one with `creatura crew minds add NAME --endpoint URL`.")
        })?;
        let is_meant = [mind.name.as_str(), mind.model()].contains(&wishes[0]);
        let note = format!(
            "(Answered by {}, since {} is not available. `creatura crew minds assign {} {}` makes that the rule.)",
            mind.name, wishes[0], ask.seat, mind.name
        );
        Ok((mind, (!is_meant).then_some(note)))
    }
}

impl Mind {
    pub(crate) fn cost(&self, [tokens_in, tokens_out]: [u64; 2]) -> f64 {
        (tokens_in as f64 * self.terms.price_in + tokens_out as f64 * self.terms.price_out) / 1e6
    }

    pub(crate) fn model(&self) -> &str {
        self.model.as_ref().unwrap_or(&self.name)
    }

    pub(crate) fn endpoint(&self) -> Result<Endpoint> {
        let protocol =
            if self.protocol == Speech::Anthropic { Protocol::Anthropic } else { Protocol::OpenAi };
        let mut endpoint = Endpoint::new(protocol, &self.endpoint, self.model());
        if let Some(name) = &self.key_env {
            let key = std::env::var(name).unwrap_or_default();
            if key.trim().is_empty() {
                bail!("its key's variable, {name}, is not set where the crew was started");
            }
            endpoint.key = Some(key.trim().to_owned());
        }
        Ok(endpoint)
    }

    /// Its entry in the endpoint's list of models, which costs nothing. Null if there is no list.
    fn ping(&self) -> Result<Value> {
        let key = self.endpoint()?.key;
        let headers = match self.protocol {
            Speech::Openai => [key.map(|key| ("authorization", format!("Bearer {key}"))), None],
            Speech::Anthropic => [
                key.map(|key| ("x-api-key", key)),
                Some(("anthropic-version", "2023-06-01".into())),
            ],
        };
        let url = format!("{}/models", self.endpoint.trim_end_matches('/'));
        let (status, list) = web::get(&url, &Vec::from_iter(headers.into_iter().flatten()))?;
        if !matches!(status, 200 | 404 | 405 | 501) {
            bail!("its endpoint answered {status}");
        }
        let mut models = list["data"].as_array().into_iter().flatten();
        Ok(models.find(|listed| listed["id"] == self.model()).cloned().unwrap_or_default())
    }

    /// Reads what OpenRouter and vLLM say of a model.
    fn note(&mut self, listed: &Value) {
        let price = |name: &str| {
            let each = &listed["pricing"][name];
            let each = each.as_f64().or_else(|| each.as_str()?.parse().ok())?;
            (0.0..=1.0).contains(&each).then(|| (each * 1e12).round() / 1e6)
        };
        let context = listed["context_length"].as_u64().or(listed["max_model_len"].as_u64());
        self.terms.context = self.terms.context.or(context);
        let price_in = price("prompt").unwrap_or(self.terms.price_in);
        let price_out = price("completion").unwrap_or(self.terms.price_out);
        self.drift = Some(Terms { price_in, price_out, context: context.or(self.terms.context) })
            .filter(|terms| *terms != self.terms);
        let expires = listed["expiration_date"].as_str().filter(|text| day(text).is_some());
        self.expires = expires.map(str::to_owned).or(self.expires.take());
    }

    fn ends_within(&self, span: Duration) -> bool {
        self.expires.as_deref().and_then(day).is_some_and(|end| end <= SystemTime::now() + span)
    }
}

fn day(text: &str) -> Option<SystemTime> {
    humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok()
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
        let (mind, note) = models.choose(&ask, "liked").unwrap();
        assert_eq!((&*mind.name, note.is_some()), (name, name != "own"));
        let pinned = Ask { mind: Some(name.into()), ..ask.clone() };
        assert!(models.choose(&pinned, "far").unwrap().1.is_none());
        order(&mut models, json!({ "action": "retire", "name": name }));
        assert!(models.choose(&pinned, "far").is_err());
    }
    assert!(models.choose(&ask, "liked").is_err());
}
