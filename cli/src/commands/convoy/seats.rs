//! The seats of arms N and S, and `convoy train`.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context as _, Result};
use creatura_actors::Home;
use creatura_agent::Halt;
use creatura_agent::models::Model;
use creatura_agent::seats::SeatError;
use creatura_front::files;
use creatura_front::output::Output;
use creatura_scenarios::convoy::{Arm, SeatKind, Seating, load_network};

use super::Misuse;
use crate::args::{Driver, SeatName};

/// The convoy's own weights take 51 KB.
const WEIGHTS_BYTES_MAX: u64 = 16 << 20;
const NEEDS_MODEL: &str =
    "arm S seats a model; give --seat openai or --seat anthropic, --endpoint and --model";

impl Driver {
    pub(super) fn has_model(&self) -> bool {
        self.seat.seat != SeatName::Planner
    }

    /// Whether these flags are what those arms need.
    pub(super) fn check(&self, arms: &[&Arm]) -> Result<(), Misuse> {
        let has = |kind| arms.iter().any(|arm| arm.seat == kind);
        let names_model = self.has_model() || self.seat.endpoint.is_some();
        let why = match has(SeatKind::Model) {
            true if !self.has_model() => NEEDS_MODEL,
            false if names_model => "a model drives only in arm S; ask for that arm",
            _ if has(SeatKind::Network) || self.weights.is_none() => return Ok(()),
            _ => "--weights are for arm N; ask for that arm",
        };
        Err(Misuse(why.into()))
    }

    pub(super) fn seating(&self, arm: &Arm, halt: &Halt) -> Result<Option<Seating>> {
        Ok(match (arm.seat, &self.weights) {
            (SeatKind::Network, Some(path)) => {
                let mut weights = Vec::new();
                let read = files::open(path)?.take(WEIGHTS_BYTES_MAX).read_to_end(&mut weights);
                read.with_context(|| format!("can't read {}", path.display()))?;
                let network = load_network(&weights).with_context(|| path.display().to_string())?;
                Some(Seating::new("network", move || Ok(network.clone())))
            }
            (SeatKind::Model, _) => {
                let endpoint = self.seat.endpoint(halt)?.context(NEEDS_MODEL)?;
                Model::new(endpoint.clone())?;
                let mut seating = Seating::new("model", move || {
                    Model::new(endpoint.clone()).map_err(SeatError::new)
                });
                seating.model = self.seat.model.clone();
                seating.provider = Some(self.seat.name().into());
                Some(seating)
            }
            _ => None,
        })
    }

    /// The same again, for a truck's process.
    pub(super) fn flags(&self, arm: &Arm) -> Vec<OsString> {
        let seat = &self.seat;
        let flag = |name: &str, value: &OsStr| OsString::from_iter([name.as_ref(), value]);
        if arm.seat != SeatKind::Model {
            return Vec::from_iter(self.weights.iter().map(|it| flag("--weights=", it.as_ref())));
        }
        let [timeout, patience] = [seat.model_timeout, seat.model_patience]
            .map(|it| Some(format!("{}ms", it.as_millis())));
        let texts = [
            ("--seat=", &Some(seat.name().to_owned())),
            ("--endpoint=", &seat.endpoint),
            ("--model=", &seat.model),
            ("--key-env=", &seat.key_env),
            ("--model-timeout=", &timeout),
            ("--model-patience=", &patience),
            ("--max-tokens=", &Some(seat.max_tokens.to_string())),
        ];
        let flags =
            texts.into_iter().filter_map(|(name, it)| Some(flag(name, it.as_ref()?.as_ref())));
        flags.chain(seat.no_functions.then(|| "--no-functions".into())).collect()
    }
}

#[cfg(not(feature = "train"))]
pub(super) fn train(
    _: &mut Output,
    _: Option<&Home>,
    _: &Path,
    _: Range<u32>,
    _: u32,
) -> Result<()> {
    anyhow::bail!(
        "this build can't train; use `cargo run --release --features train -- convoy train`. \
         Arm N needs no training, since weights come with Creatura"
    )
}

#[cfg(feature = "train")]
pub(super) fn train(
    out: &mut Output,
    home: Option<&Home>,
    path: &Path,
    seeds: Range<u32>,
    epochs: u32,
) -> Result<()> {
    use creatura_front::{output, words};
    let trained = files::write(home, path, files::Readers::Anyone, |file| {
        output::note(&format!("Watching the planner under {} seeds, then training.", seeds.len()));
        let bar = output::Bar::new("training");
        let trained = creatura_scenarios::convoy::train(seeds, epochs, &mut |epoch, accuracy| {
            bar.rename(format!("training, {:.2}% right", 100.0 * accuracy));
            bar.show(epoch.into(), epochs.into());
        })?;
        Ok(file.write_all(&trained.weights).map(|()| trained)?)
    })?;
    let (decisions, held_out, epoch) = (trained.decisions, trained.held_out, trained.epoch);
    let json = serde_json::json!({
        "weights": path.to_string_lossy(),
        "decisions": decisions,
        "heldOut": held_out,
        "epoch": epoch,
        "accuracy": trained.accuracy,
    });
    let (percent, file) = (100.0 * trained.accuracy, words::shell_word(&path.to_string_lossy()));
    let lines = vec![
        format!(
            "Of {decisions} decisions, {held_out} were held out. After epoch {epoch} it makes {percent:.2}% of those as the planner does."
        ),
        format!("Try it with: {} convoy battery --arms J,N --weights {file}", words::program()),
    ];
    if !files::is_stdio(path) {
        out.result(&json, || lines);
    }
    Ok(())
}
