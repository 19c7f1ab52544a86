//! The seats of arms N and S, and `convoy train`.

use std::ffi::OsString;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context as _, Result};
use creatura_agent::Halt;
use creatura_agent::seats::Model;
use creatura_front::files;
use creatura_scenarios::convoy::{Arm, SeatKind, Seating, load_network};

use super::{Desk, Misuse};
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
        Err(Misuse(match () {
            () if has(SeatKind::Model) && !self.has_model() => NEEDS_MODEL.into(),
            () if !has(SeatKind::Model) && (self.has_model() || self.seat.endpoint.is_some()) => {
                "a model drives only in arm S; ask for that arm".into()
            }
            () if !has(SeatKind::Network) && self.weights.is_some() => {
                "--weights are for arm N; ask for that arm".into()
            }
            () => return Ok(()),
        }))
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
                let mut seating = Seating::new("model", move || Model::new(endpoint.clone()));
                (seating.model, seating.provider) =
                    (self.seat.model.clone(), Some(self.seat.name().into()));
                Some(seating)
            }
            _ => None,
        })
    }

    /// The same again, for a truck's process.
    pub(super) fn flags(&self, arm: &Arm) -> Vec<OsString> {
        let (seat, flag) = (&self.seat, |name: &str, value: &std::ffi::OsStr| {
            OsString::from_iter([name.as_ref(), value])
        });
        if arm.seat != SeatKind::Model {
            return Vec::from_iter(self.weights.iter().map(|it| flag("--weights=", it.as_ref())));
        }
        let timeout = Some(format!("{}ms", seat.model_timeout.as_millis()));
        let texts = [
            ("--seat=", &Some(seat.name().to_owned())),
            ("--endpoint=", &seat.endpoint),
            ("--model=", &seat.model),
            ("--key-env=", &seat.key_env),
            ("--model-timeout=", &timeout),
        ];
        let flags =
            texts.into_iter().filter_map(|(name, it)| Some(flag(name, it.as_ref()?.as_ref())));
        flags.chain(seat.no_functions.then(|| "--no-functions".into())).collect()
    }
}

impl Desk<'_> {
    #[cfg(not(feature = "train"))]
    pub(super) fn train(&mut self, _: &Path, _: Range<u32>, _: u32) -> Result<()> {
        anyhow::bail!(
            "this build can't train; use `cargo run --release --features train -- convoy train`. \
             Arm N needs no training, since weights come with Creatura"
        )
    }

    #[cfg(feature = "train")]
    pub(super) fn train(&mut self, path: &Path, seeds: Range<u32>, epochs: u32) -> Result<()> {
        let trained = files::write(self.home, path, files::Readers::Anyone, |file| {
            creatura_front::output::note(&format!(
                "Watching the planner under {} seeds, then training.",
                seeds.len()
            ));
            let bar = creatura_front::output::Bar::new("training");
            let it = creatura_scenarios::convoy::train(seeds, epochs, &mut |epoch, accuracy| {
                bar.rename(format!("training, {:.2}% right", 100.0 * accuracy));
                bar.show(epoch.into(), epochs.into());
            })?;
            Ok(file.write_all(&it.weights).map(|()| it)?)
        })?;
        let json = serde_json::json!({
            "weights": path.to_string_lossy(),
            "decisions": trained.decisions,
            "heldOut": trained.held_out,
            "epoch": trained.epoch,
            "accuracy": trained.accuracy,
        });
        let file = creatura_front::words::shell_word(&path.to_string_lossy());
        let lines = vec![
            format!(
                "Of {} decisions, {} were held out. After epoch {} it makes {:.2}% of those as the planner does.",
                trained.decisions,
                trained.held_out,
                trained.epoch,
                100.0 * trained.accuracy
            ),
            format!(
                "Try it with: {} convoy battery --arms J,N --weights {file}",
                creatura_front::words::program()
            ),
        ];
        if !files::is_stdio(path) {
            self.out.result(&json, || lines);
        }
        Ok(())
    }
}
