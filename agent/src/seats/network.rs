//! A small trained network in the seat.
//!
//! Its weights are a safetensors file of `layers.N.weight` (outputs by inputs) and `layers.N.bias`,
//! in `f32`, with ReLU between layers. The file's metadata has `features` and `actions`, the latter
//! as a JSON list. Its input is the features, and then a 1 for each action on offer.

use safetensors::{Dtype, SafeTensors};

use super::{Choice, Seat, SeatError, View};

/// How one kind of world is put to a network.
#[derive(Clone)]
pub struct Features {
    /// Changes whenever their meaning does.
    pub hash: String,
    /// The tool of each output.
    pub actions: Vec<String>,
    /// Each from 0 to 1.
    pub encode: fn(&View<'_>) -> Vec<f32>,
}

impl Features {
    /// See the fields.
    pub fn new(hash: &str, actions: Vec<String>, encode: fn(&View<'_>) -> Vec<f32>) -> Self {
        Self { hash: hash.to_owned(), actions, encode }
    }

    /// A network's whole input.
    pub fn input(&self, view: &View<'_>) -> Vec<f32> {
        let offered =
            self.actions.iter().map(|id| f32::from(view.tools.iter().any(|tool| tool.id == *id)));
        (self.encode)(view).into_iter().chain(offered).collect()
    }
}

/// It plays the action on offer that scores highest, and of equals the first.
#[derive(Clone)]
pub struct Network {
    features: Features,
    /// Each layer's weights and biases.
    layers: Vec<(Vec<f32>, Vec<f32>)>,
}

impl Network {
    /// Refuses weights that were trained for other features or actions.
    pub fn load(weights: &[u8], features: Features) -> Result<Self, SeatError> {
        let fails = |why: &dyn std::fmt::Display| {
            SeatError(format!("can't use these weights: {why}; train them again"))
        };
        let tensors = SafeTensors::deserialize(weights).map_err(|error| fails(&error))?;
        let header = SafeTensors::read_metadata(weights).ok();
        let about = header.and_then(|(_, meta)| meta.metadata().clone()).unwrap_or_default();
        let actions = about.get("actions").and_then(|list| serde_json::from_str(list).ok());
        let has_actions = actions.is_some_and(|actions: Vec<String>| actions == features.actions);
        if about.get("features") != Some(&features.hash) || !has_actions {
            return Err(fails(&"they are for other features or actions"));
        }
        let read = |name: String| {
            let tensor = tensors.tensor(&name).ok().filter(|view| view.dtype() == Dtype::F32)?;
            let (words, _) = tensor.data().as_chunks();
            let numbers = Vec::from_iter(words.iter().copied().map(f32::from_le_bytes));
            numbers.iter().all(|it| it.is_finite()).then(|| (tensor.shape().to_vec(), numbers))
        };
        let (mut layers, mut width) = (Vec::new(), None);
        for number in 0..tensors.len().div_ceil(2) {
            let malformed = || fails(&format!("layer {number} is missing or malformed"));
            let (shape, weights) = read(format!("layers.{number}.weight")).ok_or_else(malformed)?;
            let (_, biases) = read(format!("layers.{number}.bias")).ok_or_else(malformed)?;
            let [outputs, inputs] = shape[..] else { return Err(malformed()) };
            if outputs * inputs == 0 || outputs != biases.len() || width.unwrap_or(inputs) != inputs
            {
                return Err(malformed());
            }
            width = Some(biases.len());
            layers.push((weights, biases));
        }
        if width != Some(features.actions.len()) {
            return Err(fails(&"they do not give one score for each action"));
        }
        Ok(Self { features, layers })
    }
}

impl Seat for Network {
    fn choose(&mut self, view: &View<'_>) -> Result<Choice, SeatError> {
        let mut values = self.features.input(view);
        for (number, (weights, biases)) in self.layers.iter().enumerate() {
            if weights.len() != values.len() * biases.len() {
                return Err(SeatError("the weights take another number of features".into()));
            }
            let floor = if number + 1 < self.layers.len() { 0.0 } else { f32::MIN };
            let sum = |(row, bias): (&[f32], &f32)| {
                row.iter().zip(&values).map(|(a, b)| a * b).sum::<f32>() + bias
            };
            values =
                weights.chunks(values.len()).zip(biases).map(|it| sum(it).max(floor)).collect();
        }
        let scores = self.features.actions.iter().zip(values);
        let offered = scores.filter(|(id, _)| view.tools.iter().any(|tool| tool.id == **id));
        Ok(match offered.min_by(|a, b| b.1.total_cmp(&a.1)) {
            Some((id, _)) => Choice::of(id, "it scores highest"),
            None => Choice::none("it knows no tool on offer"),
        })
    }
}

#[cfg(test)]
mod tests {
    use safetensors::tensor::TensorView;

    use super::*;
    use crate::{Facts, Tool};

    /// One feature, which a hidden unit passes on as the score of `b`. `a` and `c` score 0.5.
    fn weights(hash: &str) -> Vec<u8> {
        let tensors: [(&str, &[usize], &[f32]); 4] = [
            ("layers.0.weight", &[1, 4], &[2.0, 0.0, 0.0, 0.0]),
            ("layers.0.bias", &[1], &[-1.0]),
            ("layers.1.weight", &[3, 1], &[0.0, 1.0, -1.0]),
            ("layers.1.bias", &[3], &[0.5, 0.0, 0.5]),
        ];
        let bytes = tensors.map(|it| Vec::from_iter(it.2.iter().flat_map(|it| it.to_le_bytes())));
        let views = tensors
            .iter()
            .zip(&bytes)
            .map(|(it, bytes)| (it.0, TensorView::new(Dtype::F32, it.1.to_vec(), bytes).unwrap()));
        let about = [("features", hash), ("actions", r#"["a","b","c"]"#)];
        safetensors::serialize(views, Some(about.map(|(k, v)| (k.into(), v.into())).into()))
            .unwrap()
    }

    #[test]
    fn it_plays_the_best_action_on_offer_and_refuses_other_weights() {
        let features = Features::new("v1", ["a", "b", "c"].map(Into::into).into(), |it| {
            vec![it.freedom as f32]
        });
        let mut network = Network::load(&weights("v1"), features.clone()).unwrap();
        for (freedom, offer, best) in [(1.0, "abc", "b"), (0.0, "abc", "a"), (1.0, "c", "c")] {
            let (tools, none) = (Vec::from_iter(offer.chars().map(Tool::new)), Facts::new());
            let (goal_text, tick, stage, memory, habit, notes, history) = Default::default();
            let view = View {
                facts: &none,
                tools: &tools,
                goal: &none,
                goal_text,
                tick,
                freedom,
                stage,
                identity: None,
                memory,
                habit,
                notes,
                history,
            };
            assert_eq!(network.choose(&view).unwrap().tool.unwrap(), best);
        }
        for bad in [&weights("v2")[..], &weights("v1")[..100], &[]] {
            assert!(Network::load(bad, features.clone()).is_err());
        }
    }
}
