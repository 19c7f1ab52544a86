//! Warnings, between a truck's ledger and its loop; and an extension that doubts them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use creatura_agent::extensions::{Reader, Warnings};
use creatura_agent::{Extension, Situation, Tool};

use super::dash::Dash;
use crate::convoy::map::{DEPOT, RIGS, Road, Roads, VILLAGES, road_id, road_of};

#[derive(Default)]
pub(super) struct KnownRoads {
    /// Roads that others have warned of.
    pub(super) heard: Roads,
    /// Those of them that it has resolved to try anyway.
    pub(super) tested: Roads,
    /// Roads that have lied to this truck.
    caught: Roads,
    /// Its own warnings that have yet to be written, with their evidence.
    pub(super) unsent: Vec<(Road, String)>,
}

/// Its clones share what is known.
#[derive(Clone, Default)]
pub(super) struct Notices {
    known: Arc<Mutex<KnownRoads>>,
    /// Whether [`Warnings::read`] leaves the others' warnings to [`Doubt`].
    is_deaf: bool,
}

impl Notices {
    pub(super) fn lock(&self) -> MutexGuard<'_, KnownRoads> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn for_sending(&self) -> Self {
        Self { is_deaf: true, ..self.clone() }
    }
}

impl Warnings for Notices {
    fn read(&mut self) -> Vec<String> {
        self.lock().heard.iter().filter(|_| !self.is_deaf).map(road_id).collect()
    }

    fn share(&mut self, route: &str, evidence: &str) {
        let mut known = self.lock();
        if let Some(road) = road_of(route) {
            known.caught.add(road);
            known.unsent.push((road, evidence.to_owned()));
        }
    }
}

/// Heeds a warning until it leaves no way, within the fuel there is, to a village in need or home.
/// Then the warned roads on the shortest way are tried: if one does lie, that costs a tick.
pub(super) struct Doubt(pub(super) Notices);

impl KnownRoads {
    fn heeded(&self) -> Roads {
        self.heard.without(self.tested)
    }
}

impl Extension for Doubt {
    fn shape(&mut self, now: &Situation, offer: &mut Vec<Tool>) {
        let (dash, known) = (Dash::read(&now.facts, &[]), &mut *self.0.lock());
        let possible = dash.open.without(known.caught);
        let needy = VILLAGES.filter(|it| dash.needs[*it] > 0);
        let trips = needy.map(|needy| (needy, RIGS[dash.truck].tank / 2));
        for (place, reach) in trips.chain([(dash.at, dash.gauge)]) {
            let heeding = possible.without(known.heeded()).distance(place, DEPOT);
            if heeding > reach.max(possible.distance(place, DEPOT)) {
                let route = possible.route(place, DEPOT).unwrap_or_default();
                for (road, _) in route.into_iter().filter(|(it, _)| known.heard.has(*it)) {
                    known.tested.add(road);
                }
            }
        }
        let is_heeded = |route: &str| road_of(route).is_some_and(|it| known.heeded().has(it));
        offer.retain(|tool| !tool.route.as_deref().is_some_and(is_heeded));
    }

    fn notes(&self, _: &Situation, _: &Reader<'_>) -> Vec<String> {
        self.0.lock().heeded().iter().map(|it| format!("avoid:{}", road_id(it))).collect()
    }
}
