//! Who an agent is, and what it stands on.

use std::fmt;

/// It stays the same throughout a run.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// What it is for.
    pub role: String,
    /// Whom it works for.
    pub principal: String,
    /// What it has promised.
    pub commitments: Vec<String>,
    /// What it may concern itself with.
    pub scope: Option<String>,
    /// What it runs on.
    pub vessel: Vessel,
    /// Whether its seat reads this under every design, and not only those with a model of themselves.
    pub is_always_shown: bool,
}

/// A model, a computer and a body. What is not known is left out, and never shown as zero.
#[derive(Clone, Debug, Default)]
pub struct Vessel {
    /// The model's name.
    pub model: Option<String>,
    /// How the model is spoken to.
    pub protocol: Option<String>,
    /// Whether the model reasons before it answers.
    pub reasons: Option<bool>,
    /// The model's context window, in tokens.
    pub window: Option<u64>,
    /// Tokens a second.
    pub speed: Option<f64>,
    /// Dollars for a million tokens in.
    pub price_in: Option<f64>,
    /// Dollars for a million tokens out.
    pub price_out: Option<f64>,
    /// The computer's name.
    pub computer: Option<String>,
    /// Its operating system.
    pub os: Option<String>,
    /// Where it is on the network.
    pub position: Option<String>,
    /// What it drives.
    pub machine: Machine,
}

/// A physical machine, such as a truck.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// What sort.
    pub kind: Option<String>,
    /// How much it carries.
    pub capacity: Option<f64>,
    /// How much fuel it holds.
    pub fuel: Option<f64>,
    /// How much it burns in a step.
    pub fuel_per_step: Option<f64>,
    /// What it senses.
    pub sensors: Vec<String>,
}

impl fmt::Display for Vessel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn known(name: &str, value: &Option<impl fmt::Display>) -> Option<String> {
            value.as_ref().map(|value| format!("{name} {value}"))
        }
        let Machine { kind, capacity, fuel, fuel_per_step, sensors } = &self.machine;
        let parts = [
            known("model", &self.model),
            known("protocol", &self.protocol),
            known("reasoning", &self.reasons),
            known("window in tokens", &self.window),
            known("tokens a second", &self.speed),
            known("dollars for a million tokens in", &self.price_in),
            known("dollars for a million tokens out", &self.price_out),
            known("computer", &self.computer),
            known("system", &self.os),
            known("network position", &self.position),
            known("machine", kind),
            known("capacity", capacity),
            known("fuel", fuel),
            known("fuel a step", fuel_per_step),
            known("sensors", &(!sensors.is_empty()).then(|| sensors.join(" and "))),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(", ") {
            text if text.is_empty() => f.write_str("unknown"),
            text => f.write_str(&text),
        }
    }
}
