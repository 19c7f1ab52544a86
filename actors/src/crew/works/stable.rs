//! The minds: which models there are, who gets which, and what each body has spent today.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use creatura_agent::seats::{Endpoint, Model, Protocol};
use creatura_ledger::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Proposal, Works, check_name, web};
use crate::crew::Ask;
use crate::{Error, now};

const BOOK: &str = "minds";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BUDGET_DOLLARS: f64 = 1.0;
const EXPIRY_NOTICE_DAYS: u32 = 30;
/// An assignment to this is every seat's.
const ALL: &str = "*";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stable {
    minds: BTreeMap<String, Mind>,
    assignments: BTreeMap<String, String>,
    budgets: BTreeMap<String, f64>,
    /// The day, in UTC, that `purses` are of.
    day: u64,
    purses: BTreeMap<String, Purse>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Purse {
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
pub(in crate::crew) struct Terms {
    price_in: f64,
    price_out: f64,
    context: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::crew) struct Mind {
    pub(in crate::crew) name: String,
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
pub(in crate::crew) enum Order {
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

impl Works {
    pub(in crate::crew) fn minds(&self, order: Order) -> Result<Value, Error> {
        let proposals =
            if matches!(order, Order::Check) { self.check_minds()? } else { Vec::new() };
        if let Order::Assign { seat, .. }
        | Order::Refill { seat, .. }
        | Order::Budget { seat, .. } = &order
        {
            let is_all = seat == ALL && !matches!(order, Order::Refill { .. });
            let known = self.0.call(crate::api::ReadRoster::new())?;
            // Before a first start there are none to check against.
            if !is_all
                && !known.is_empty()
                && !known.iter().any(|it| it.author.name.as_str() == seat)
            {
                return Err(Error::other(format!(
                    "no seat is named {seat}; `creatura crew roster` lists them"
                )));
            }
        }
        self.in_stable(|stable| {
            stable.obey(order)?;
            let purse = |seat: &String| json!({ "seat": seat, "spent": stable.purse(seat).spent, "left": stable.left(seat) });
            let (minds, purses) = (Vec::from_iter(stable.minds.values()), Vec::from_iter(stable.purses.keys().map(purse)));
            Ok(json!({ "minds": minds, "assignments": stable.assignments, "budgets": stable.budgets, "purses": purses, "proposals": proposals }))
        })
    }

    /// The mind for an ask, with what its asker must be told if that is not the one that was meant,
    /// and the dollars that its seat has left.
    pub(in crate::crew) fn choose_mind(
        &self,
        ask: &Ask,
        preferred: &str,
    ) -> Result<(Mind, Option<String>, f64), Error> {
        self.in_stable(|stable| {
            let (mind, note) = stable.choose(ask, preferred)?;
            let left = if mind.cost([1, 1]) > 0.0 { stable.left(ask.seat.as_str()) } else { f64::INFINITY };
            match left > 0.0 {
                true => Ok((mind, note, left)),
                false => Err(Error::other(format!("I have spent my budget for today. `creatura crew minds refill {}` gives me more.", ask.seat))),
            }
        })
    }

    /// Gives the dollars.
    pub(in crate::crew) fn charge(
        &self,
        seat: &Name,
        mind: &Mind,
        tokens: [u64; 2],
    ) -> Result<f64, Error> {
        let dollars = mind.cost(tokens);
        self.in_stable(|stable| {
            stable.purses.entry(seat.to_string()).or_default().spent += dollars;
            Ok(dollars)
        })
    }

    /// The variables that hold minds' keys, which no child gets.
    pub(in crate::crew) fn key_variables(&self) -> Result<Vec<String>, Error> {
        Ok(self.load::<Stable>(BOOK)?.minds.into_values().filter_map(|it| it.key_env).collect())
    }

    fn in_stable<T>(&self, work: impl FnOnce(&mut Stable) -> Result<T, Error>) -> Result<T, Error> {
        self.change(BOOK, |stable: &mut Stable| {
            let today = now().millis() / DAY.as_millis() as u64;
            if std::mem::replace(&mut stable.day, today) < today {
                stable.purses.clear();
            }
            work(stable)
        })
    }

    fn check_minds(&self) -> Result<Vec<Proposal>, Error> {
        let minds = self.load::<Stable>(BOOK)?.minds.into_values().filter(|it| !it.retired);
        let found = Vec::from_iter(minds.map(|it| (it.ping(), it.name)));
        self.in_stable(|stable| {
            let mut proposals = Vec::new();
            let mut propose = |why, order| proposals.push(Proposal { why, order });
            for (listed, name) in found {
                let Some(mind) = stable.minds.get_mut(&name) else { continue };
                mind.problem = listed.as_ref().err().map(Error::to_string);
                if let Ok(listed) = listed {
                    mind.note(&listed);
                }
                if let Some(Terms { price_in, price_out, context }) = mind.drift {
                    let context =
                        context.map(|it| format!(", with a context of {it}")).unwrap_or_default();
                    propose(
                        format!("{name} now lists ${price_in} in and ${price_out} out{context}"),
                        json!({ "action": "repin", "name": name, "terms": mind.drift }),
                    );
                }
                if let Some(day) =
                    mind.expires.as_ref().filter(|_| mind.ends_within(EXPIRY_NOTICE_DAYS * DAY))
                {
                    propose(
                        format!("{name} ends on {day}, so its seats need another"),
                        json!({ "action": "retire", "name": name }),
                    );
                }
            }
            for seat in stable.purses.keys().filter(|it| stable.left(it) <= 0.0) {
                propose(
                    format!("{seat} has spent its budget"),
                    json!({ "action": "refill", "seat": seat }),
                );
            }
            Ok(proposals)
        })
    }
}

impl Stable {
    fn obey(&mut self, order: Order) -> Result<(), Error> {
        let sum = |dollars: f64| {
            Some(dollars)
                .filter(|it| (0.0..=1e6).contains(it))
                .ok_or_else(|| Error::other("a sum or a price is from 0 to a million dollars"))
        };
        match order {
            Order::List | Order::Check => {}
            Order::Register(mind) => {
                check_name(&mind.name, self.minds.len())?;
                sum(mind.terms.price_in).and(sum(mind.terms.price_out))?;
                Model::new(Endpoint::new(Protocol::OpenAi, &mind.endpoint, ""))
                    .map_err(Error::other)?;
                if mind.expires.as_deref().is_some_and(|it| day(it).is_none()) {
                    return Err(Error::other("write the day on which it expires as 2027-03-01"));
                } else if mind.key_env.as_ref().is_some_and(|it| {
                    it.is_empty() || !it.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
                }) {
                    return Err(Error::other(
                        "give the name, in capitals, of the variable that holds its key, and not the key",
                    ));
                }
                self.minds.insert(
                    mind.name.clone(),
                    Mind { retired: false, problem: None, drift: None, ..*mind },
                );
            }
            Order::Assign { seat, name } => {
                _ = self.mind(&name).map(drop).map(|()| self.assignments.insert(seat, name))?
            }
            Order::Unassign { seat } => {
                _ = self
                    .assignments
                    .remove(&seat)
                    .ok_or_else(|| Error::other(format!("{seat} has no assignment")))?
            }
            Order::Refill { seat, dollars } => {
                let dollars =
                    sum(dollars.unwrap_or(self.budget(&seat)))? - self.left(&seat).min(0.0);
                self.purses.entry(seat).or_default().refilled += dollars;
            }
            Order::Budget { seat, dollars } => _ = self.budgets.insert(seat, sum(dollars)?),
            Order::Retire { name } => self.mind(&name)?.retired = true,
            Order::Restore { name } => self.mind(&name)?.retired = false,
            Order::Repin { name, terms } => {
                let mind = self.mind(&name)?;
                if terms.is_some() && terms != mind.drift {
                    return Err(Error::other(format!(
                        "{name}'s terms have changed again; check them afresh"
                    )));
                }
                mind.terms = mind.drift.take().ok_or_else(|| {
                    Error::other(format!("the last check found no change in {name}'s terms"))
                })?;
            }
        }
        Ok(())
    }

    fn mind(&mut self, name: &str) -> Result<&mut Mind, Error> {
        self.minds.get_mut(name).ok_or_else(|| {
            Error::other(format!("no mind is named {name}; `creatura crew minds` lists them"))
        })
    }

    fn purse(&self, seat: &str) -> Purse {
        self.purses.get(seat).copied().unwrap_or_default()
    }

    fn budget(&self, seat: &str) -> f64 {
        self.budgets.get(seat).or(self.budgets.get(ALL)).copied().unwrap_or(BUDGET_DOLLARS)
    }

    fn left(&self, seat: &str) -> f64 {
        self.budget(seat) + self.purse(seat).refilled - self.purse(seat).spent
    }

    fn choose(&self, ask: &Ask, preferred: &str) -> Result<(Mind, Option<String>), Error> {
        let mut usable = Vec::from_iter(
            self.minds.values().filter(|it| !it.retired && !it.ends_within(Duration::ZERO)),
        );
        let named = |minds: &[&Mind], name: &str| {
            minds
                .iter()
                .find(|it| it.name == name)
                .or(minds.iter().find(|it| it.model() == name))
                .map(|it| (*it).clone())
        };
        if let Some(pin) = &ask.mind {
            let refusal = || {
                Error::other(format!(
                    "You asked for the mind {pin}, which is not available; `creatura crew minds` lists them."
                ))
            };
            return Ok((named(&usable, pin).ok_or_else(refusal)?, None));
        }
        // One that failed its last check, or lacks its key, is tried only if all are so.
        let is_sound = |it: &&Mind| it.problem.is_none() && it.endpoint().is_ok();
        if usable.iter().any(is_sound) {
            usable.retain(is_sound);
        }
        let assigned =
            [ask.seat.as_str(), ALL].map(|it| self.assignments.get(it).map(String::as_str));
        let wishes = Vec::from_iter(assigned.into_iter().flatten().chain([preferred]));
        let class: Class = super::parse(json!(ask.class.as_deref().unwrap_or("standard")))?;
        let rank = |it: &Mind| ((it.class as u8).abs_diff(class as u8), it.terms.price_in);
        usable.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        let mind = wishes.iter().find_map(|it| named(&usable, it)).or(usable.first().map(|it| (*it).clone())).ok_or_else(|| {
            Error::other(format!(
                "I have no mind to think with: I prefer {preferred}, and no model is registered and in service. Add one with `creatura crew minds add NAME --endpoint URL`."
            ))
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
    pub(in crate::crew) fn cost(&self, [tokens_in, tokens_out]: [u64; 2]) -> f64 {
        (tokens_in as f64 * self.terms.price_in + tokens_out as f64 * self.terms.price_out) / 1e6
    }

    pub(in crate::crew) fn model(&self) -> &str {
        self.model.as_ref().unwrap_or(&self.name)
    }

    pub(in crate::crew) fn endpoint(&self) -> Result<Endpoint, Error> {
        let protocol =
            if self.protocol == Speech::Anthropic { Protocol::Anthropic } else { Protocol::OpenAi };
        let mut endpoint = Endpoint::new(protocol, &self.endpoint, self.model());
        if let Some(name) = &self.key_env {
            let key =
                std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
            endpoint.key = Some(key.ok_or_else(|| {
                Error::other(format!(
                    "its key's variable, {name}, is not set where the crew was started"
                ))
            })?);
        }
        Ok(endpoint)
    }

    /// Its entry in the endpoint's list of models, which costs nothing. Null if there is no list.
    fn ping(&self) -> Result<Value, Error> {
        let key = self.endpoint()?.key.into_iter();
        let headers = match self.protocol {
            Speech::Openai => {
                Vec::from_iter(key.map(|it| ("authorization", format!("Bearer {it}"))))
            }
            Speech::Anthropic => key
                .map(|it| ("x-api-key", it))
                .chain([("anthropic-version", "2023-06-01".into())])
                .collect(),
        };
        match web::get(&format!("{}/models", self.endpoint.trim_end_matches('/')), &headers)? {
            (200 | 404 | 405 | 501, list) => Ok(list["data"]
                .as_array()
                .and_then(|all| all.iter().find(|it| it["id"] == self.model()).cloned())
                .unwrap_or_default()),
            (status, _) => Err(Error::other(format!("its endpoint answered {status}"))),
        }
    }

    /// Reads what OpenRouter and vLLM say of a model.
    fn note(&mut self, listed: &Value) {
        let price = |name: &str| {
            let each = &listed["pricing"][name];
            let each = each
                .as_f64()
                .or_else(|| each.as_str()?.parse().ok())
                .filter(|it| (0.0..=1.0).contains(it))?;
            Some((each * 1e12).round() / 1e6)
        };
        let context = listed["context_length"].as_u64().or(listed["max_model_len"].as_u64());
        self.terms.context = self.terms.context.or(context);
        let (price_in, price_out) = (
            price("prompt").unwrap_or(self.terms.price_in),
            price("completion").unwrap_or(self.terms.price_out),
        );
        self.drift = Some(Terms { price_in, price_out, context: context.or(self.terms.context) })
            .filter(|it| *it != self.terms);
        self.expires = listed["expiration_date"]
            .as_str()
            .filter(|it| day(it).is_some())
            .map(str::to_owned)
            .or(self.expires.take());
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
    let mut stable = Stable::default();
    let order = |stable: &mut Stable, it| stable.obey(super::parse(it).unwrap()).unwrap();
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
            &mut stable,
            json!({ "action": "register", "name": name, "endpoint": "http://127.0.0.1:9", "class": class, "price_in": price }),
        );
    }
    order(&mut stable, json!({ "action": "assign", "seat": "me", "name": "own" }));
    order(&mut stable, json!({ "action": "assign", "seat": "*", "name": "all" }));
    let mut ask = Ask::new("me".parse().unwrap(), "shell".parse().unwrap(), String::new());
    ask.class = Some("fast".into());
    for (name, ..) in minds {
        let (mind, note) = stable.choose(&ask, "liked").unwrap();
        assert_eq!((&*mind.name, note.is_some()), (name, name != "own"));
        let pinned = Ask { mind: Some(name.into()), ..ask.clone() };
        assert!(stable.choose(&pinned, "far").unwrap().1.is_none());
        order(&mut stable, json!({ "action": "retire", "name": name }));
        assert!(stable.choose(&pinned, "far").is_err());
    }
    assert!(stable.choose(&ask, "liked").is_err());
}
