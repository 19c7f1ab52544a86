//! Teaching a network to choose as the planner does.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{D, Device, Tensor, Var};
use candle_nn::{AdamW, Linear, Module, Optimizer, ParamsAdamW};
use creatura_agent::Seat;
use creatura_agent::seats::{Choice, Features, SeatError, View};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha12Rng;
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::error::{ConvoyError, Result};
use super::truck::Planner;
use super::{Arm, Convoy, Seating, network};

const HIDDEN: [usize; 2] = [64, 64];
const BATCH: usize = 256;
const LEARNING_RATE: f64 = 0.001;
/// Epochs in a row that bring no lower held-out loss, after which it stops.
const PATIENCE: u32 = 30;
/// Added to the score of a move that is not on offer.
const MASKED: f64 = -1e9;

/// What training gave.
#[derive(Clone, Debug, Default)]
pub struct Trained {
    /// A safetensors file, for [`crate::convoy::load_network`].
    pub weights: Vec<u8>,
    /// The planner's decisions in all.
    pub decisions: usize,
    /// Those of them that were held out.
    pub held_out: usize,
    /// The epoch of the lowest held-out loss, whose weights these are.
    pub epoch: u32,
    /// The share of held-out decisions in which it agrees with the planner.
    pub accuracy: f64,
}

/// A network's input, and the index of the planner's move.
type Decision = (Vec<f32>, u32);

struct Watched(Features, Arc<Mutex<Vec<Decision>>>);

impl Seat for Watched {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let choice = Planner.choose(view)?;
        let index = self.0.actions.iter().position(|action| Some(action) == choice.tool.as_ref());
        let mut decisions = self.1.lock().unwrap_or_else(PoisonError::into_inner);
        decisions.extend(index.map(|index| (self.0.input(view), index as u32)));
        Ok(choice)
    }
}

fn decisions(seeds: Range<u32>) -> Result<Vec<Decision>> {
    let of_seed = |seed| {
        let seen = Arc::<Mutex<Vec<Decision>>>::default();
        let (mut convoy, sink) =
            (Convoy::new(Arm::named("J").expect("J is an arm"), seed), seen.clone());
        convoy.seating =
            Some(Seating::new("planner", move || Ok(Watched(network::features(), sink.clone()))));
        convoy.run(&mut |_| {})?;
        Ok(std::mem::take(&mut *seen.lock().unwrap_or_else(PoisonError::into_inner)))
    };
    Ok(seeds.into_par_iter().map(of_seed).collect::<Result<Vec<Vec<Decision>>>>()?.concat())
}

/// Trains on arm J under these seeds, of which the last tenth is held out. `on_epoch` is given each
/// epoch and its held-out accuracy.
pub fn train(
    seeds: Range<u32>,
    epochs: u32,
    on_epoch: &mut dyn FnMut(u32, f64),
) -> Result<Trained> {
    if seeds.len() < 2 || epochs == 0 {
        let why = "training needs an epoch and two seeds, since one is held out";
        return Err(ConvoyError::other(why));
    }
    let split = seeds.end - (seeds.end - seeds.start).div_ceil(10);
    let (taught, held_out) = (decisions(seeds.start..split)?, decisions(split..seeds.end)?);
    fit(taught, &held_out, epochs, on_epoch)
        .map_err(|error| ConvoyError::other(format!("training failed: {error}")))
}

/// Each layer's weights and biases.
struct Layers(Vec<[Var; 2]>);

impl Layers {
    /// He's uniform initialisation. The library's own generator can't be seeded on a CPU.
    fn new(widths: &[usize], rng: &mut ChaCha12Rng) -> candle_core::Result<Self> {
        let layer = |pair: &[usize]| {
            let (inputs, outputs, bound) = (pair[0], pair[1], (6.0 / pair[0] as f32).sqrt());
            let weights =
                Vec::from_iter((0..inputs * outputs).map(|_| rng.random_range(-bound..bound)));
            let biases = Var::from_vec(vec![0f32; outputs], outputs, &Device::Cpu)?;
            Ok([Var::from_vec(weights, (outputs, inputs), &Device::Cpu)?, biases])
        };
        widths.windows(2).map(layer).collect::<candle_core::Result<_>>().map(Self)
    }

    /// The loss on these decisions, and how many of them it gets right.
    fn judge(&self, decisions: &[Decision]) -> candle_core::Result<(Tensor, usize)> {
        let inputs =
            Tensor::from_iter(decisions.iter().flat_map(|it| it.0.iter().copied()), &Device::Cpu)?;
        let inputs = inputs.reshape((decisions.len(), ()))?;
        let mut scores = inputs.clone();
        for (number, [weights, biases]) in self.0.iter().enumerate() {
            let layer = Linear::new(weights.as_tensor().clone(), Some(biases.as_tensor().clone()));
            scores = layer.forward(&if number == 0 { scores } else { scores.relu()? })?;
        }
        let moves = scores.dim(1)?;
        let offered = inputs.narrow(1, inputs.dim(1)? - moves, moves)?;
        let scores = (scores + offered.affine(-MASKED, MASKED)?)?;
        let wanted = Tensor::from_iter(decisions.iter().map(|decision| decision.1), &Device::Cpu)?;
        let chosen = scores.argmax(D::Minus1)?.to_vec1::<u32>()?;
        let right = chosen.iter().zip(decisions).filter(|(chosen, it)| **chosen == it.1).count();
        Ok((candle_nn::loss::cross_entropy(&scores, &wanted)?, right))
    }

    fn save(&self, features: &Features) -> candle_core::Result<Vec<u8>> {
        let mut tensors = Vec::new();
        for (number, layer) in self.0.iter().enumerate() {
            for (name, tensor) in ["weight", "bias"].into_iter().zip(layer) {
                let numbers = tensor.flatten_all()?.to_vec1()?;
                let bytes = Vec::from_iter(numbers.into_iter().flat_map(f32::to_le_bytes));
                tensors.push((format!("layers.{number}.{name}"), tensor.dims().to_vec(), bytes));
            }
        }
        let views = tensors.iter().map(|(name, shape, bytes)| {
            Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytes)?))
        });
        let actions = serde_json::Value::from(features.actions.clone()).to_string();
        let about = [("features".into(), features.hash.clone()), ("actions".into(), actions)];
        let views = views.collect::<Result<Vec<_>, _>>();
        let file =
            views.and_then(|views| safetensors::serialize(views, Some(HashMap::from(about))));
        file.map_err(candle_core::Error::wrap)
    }
}

fn fit(
    mut taught: Vec<Decision>,
    held_out: &[Decision],
    epochs: u32,
    on_epoch: &mut dyn FnMut(u32, f64),
) -> candle_core::Result<Trained> {
    let (features, mut rng) = (network::features(), ChaCha12Rng::seed_from_u64(0));
    let layers =
        Layers::new(&[taught[0].0.len(), HIDDEN[0], HIDDEN[1], features.actions.len()], &mut rng)?;
    // With no decay, AdamW is Adam.
    let terms = ParamsAdamW { lr: LEARNING_RATE, weight_decay: 0.0, ..ParamsAdamW::default() };
    let mut adam = AdamW::new(layers.0.concat(), terms)?;
    let (decisions, count) = (taught.len() + held_out.len(), held_out.len());
    let mut best = Trained { decisions, held_out: count, ..Trained::default() };
    let mut lowest = f32::INFINITY;
    for epoch in 1..=epochs {
        taught.shuffle(&mut rng);
        taught.chunks(BATCH).try_for_each(|batch| adam.backward_step(&layers.judge(batch)?.0))?;
        let (loss, right) = layers.judge(held_out)?;
        let (loss, accuracy) = (loss.to_scalar::<f32>()?, right as f64 / count as f64);
        on_epoch(epoch, accuracy);
        if loss < lowest {
            lowest = loss;
            best = Trained { weights: layers.save(&features)?, epoch, accuracy, ..best };
        } else if epoch - best.epoch >= PATIENCE {
            break;
        }
    }
    Ok(best)
}
