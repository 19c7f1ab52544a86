//! The seat that the command line asks for.

use anyhow::{Context as _, Result, bail};
use creatura_agent::Halt;
use creatura_agent::models::{Endpoint, Model, Protocol};
use creatura_scenarios::Bestiarium;

use crate::args::{Assembly, Seat, SeatName};

impl Assembly {
    /// The standard one with the model in it, if one is named; and that model.
    pub(super) fn bestiarium(&self, halt: &Halt) -> Result<(Bestiarium, Option<Model>)> {
        let Some(endpoint) = self.seat.endpoint(halt)? else {
            return Ok((Bestiarium::standard(), None));
        };
        let model = Model::new(endpoint)?;
        let seated = model.clone();
        Ok((Bestiarium::standard().seat(self.seat.name(), "", move || seated.clone()), Some(model)))
    }
}

impl Seat {
    /// `None` for the planner.
    pub(super) fn endpoint(&self, halt: &Halt) -> Result<Option<Endpoint>> {
        let protocol = match self.seat {
            SeatName::Openai => Protocol::OpenAi,
            SeatName::Responses => Protocol::Responses,
            SeatName::Anthropic => Protocol::Anthropic,
            SeatName::Planner if self.endpoint.is_none() => return Ok(None),
            SeatName::Planner => bail!("--endpoint needs --seat openai, responses or anthropic"),
        };
        let (Some(url), Some(name)) = (&self.endpoint, &self.model) else {
            bail!("give --endpoint and --model");
        };
        let mut endpoint = Endpoint::new(protocol, url, name);
        (endpoint.timeout, endpoint.answers_in_json) = (self.model_timeout, self.no_functions);
        (endpoint.patience, endpoint.tokens_max) = (self.model_patience, self.max_tokens);
        (endpoint.halt, endpoint.on_wait) = (halt.clone(), creatura_front::output::note);
        if let Some(variable) = &self.key_env {
            let key = std::env::var(variable).ok().map(|key| key.trim().to_owned());
            // The name is not repeated, in case it is the key itself.
            endpoint.key = Some(key.filter(|key| !key.is_empty()).context(
                "the variable that --key-env names is not set; give its name, and not the key",
            )?);
        }
        Ok(Some(endpoint))
    }

    pub(super) fn name(&self) -> &'static str {
        match self.seat {
            SeatName::Planner => "planner",
            SeatName::Openai => "openai",
            SeatName::Responses => "responses",
            SeatName::Anthropic => "anthropic",
        }
    }
}
