//! A Q-network, built from the layers that the settings name.

use std::{collections::VecDeque, ops::Range};

use anyhow::{Context, Result, ensure};
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};
use towerctl_kinds::problems::{Activation, QLayer, QPlan};
use towerctl_winograd::Matrix;

use super::{
    Observation, QShape, argmax,
    dense::{DenseNetwork, DensePass},
};
use crate::{
    Compute, Generator, Layout, Weights, cast, download, transfer::lend, weights::write_flat,
};

/// Where a file of weights keeps its [`QShape`].
const SHAPE_KEY: &str = "towerctl.qnetwork";

pub struct QNetwork {
    shape: QShape,
    plan: QPlan,
    weights: Weights,
    /// The same layers, where they are quicker without libtorch.
    dense: Option<DenseNetwork>,
}

/// Both begin with the axes [times, episodes].
pub struct QInput {
    pub observations: Tensor,
    /// One-hot, for a network that takes them.
    pub last_actions: Option<Tensor>,
}

/// A forward pass from the start of some episodes, which can be followed by a backward one.
pub(super) struct Pass<'a> {
    /// [times, episodes, actions]
    pub values: Vec<f32>,
    weights: &'a Weights,
    tape: Tape<'a>,
}

enum Tape<'a> {
    Autograd(Tensor),
    Dense(&'a DenseNetwork, DensePass),
}

/// What a network carries from step to step of one episode.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecurrentState {
    /// Oldest first.
    recent: VecDeque<Observation>,
    hidden: Vec<Vec<f32>>,
    last_action: Option<usize>,
}

impl RecurrentState {
    /// [`QNetwork::step`] takes it that the best action follows. This names another.
    pub fn took(&mut self, action: usize) {
        self.last_action = Some(action);
    }
}

impl QInput {
    fn at(&self, times: Range<usize>) -> Self {
        let part = |all: &Tensor| all.narrow(0, times.start as i64, times.len() as i64);
        Self {
            observations: part(&self.observations),
            last_actions: self.last_actions.as_ref().map(part),
        }
    }
}

impl From<Tensor> for QInput {
    fn from(observations: Tensor) -> Self {
        Self { observations, last_actions: None }
    }
}

impl QNetwork {
    pub fn new(shape: QShape, rng: &mut Generator, compute: Compute) -> Result<Self> {
        let (plan, layout) = lay_out(&shape)?;
        Ok(Self::assemble(shape, plan, Weights::fresh(layout, rng, compute)))
    }

    pub fn from_safetensors(file: &[u8], compute: Compute) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(file)?;
        let described = header.metadata().as_ref().and_then(|texts| texts.get(SHAPE_KEY));
        let shape = serde_json::from_str(described.context("it holds no Q-network")?)?;
        let (plan, layout) = lay_out(&shape)?;
        Ok(Self::assemble(shape, plan, Weights::read(file, layout, compute)?))
    }

    fn assemble(shape: QShape, plan: QPlan, weights: Weights) -> Self {
        let is_on_host = !weights.compute().device.is_cuda();
        let dense = DenseNetwork::new(&plan, weights.layout()).filter(|_| is_on_host);
        Self { shape, plan, weights, dense }
    }

    pub fn to_safetensors(&self) -> Result<Vec<u8>> {
        write_flat(self.weights.layout(), &[("", &self.weights.flat())])
    }

    /// The same layers over `flat`, which is laid out like [`Weights::flat`] and is not copied.
    #[must_use]
    pub fn over(&self, flat: Tensor) -> Self {
        let layout = self.weights.layout().clone();
        let compute = self.weights.compute();
        let weights = Weights::from_flat(layout, flat, compute);
        Self::assemble(self.shape.clone(), self.plan.clone(), weights)
    }

    #[must_use]
    pub fn deep_copy(&self) -> Self {
        self.over(self.weights.flat().copy())
    }

    pub fn shape(&self) -> &QShape {
        &self.shape
    }

    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// Action values of shape [times, episodes, actions]. `hidden` carries the recurrent layers'
    /// state on, and is empty at the start.
    pub fn forward(&self, input: &QInput, hidden: &mut Vec<Tensor>) -> Tensor {
        let QInput { observations, last_actions } = input;
        // Only this size is taken as a number, so that a trace holds for any count of episodes.
        let times = observations.size()[0];
        let mut earlier = std::mem::take(hidden).into_iter();
        let mut through = |layers: &[(String, QLayer)], input: Tensor| {
            layers.iter().fold(input, |input, (name, layer)| match *layer {
                QLayer::Flatten | QLayer::Encoder => cast(&input.flatten(1, -1), Kind::Float),
                QLayer::LastAction => {
                    let last_actions = last_actions.as_ref().expect("the network takes them");
                    Tensor::cat(&[input, last_actions.flatten(0, 1)], 1)
                }
                QLayer::Normalize { centre, spread } => (input - centre) / spread,
                QLayer::Dense { activation, .. } => {
                    activate(self.weights.linear(name, &input), activation)
                }
                QLayer::Conv { stride, activation, .. } => {
                    activate(self.convolve(name, &input, stride as i64), activation)
                }
                QLayer::Lstm { width } | QLayer::Gru { width } => {
                    let steps = input.chunk(times, 0);
                    let zeros =
                        || input.new_zeros([steps[0].size()[0], width as i64], options(&input));
                    let parts = if matches!(layer, QLayer::Lstm { .. }) { 2 } else { 1 };
                    let state = (0..parts).map(|_| earlier.next().unwrap_or_else(zeros));
                    let mut state: Vec<_> = state.collect();
                    let outputs = self.unroll(name, &steps, &mut state);
                    hidden.extend(state);
                    outputs
                }
            })
        };
        let mut values = through(&self.plan.trunk, observations.flatten(0, 1));
        if self.shape.dueling {
            let advantage = through(&self.plan.advantage, values.shallow_clone());
            let baseline = through(&self.plan.value, values) - advantage.mean_dim(1, true, None);
            values = advantage + baseline;
        }
        values.view([times, -1, self.shape.spaces.actions as i64])
    }

    /// As [`Self::forward`] over some of the times, with the values on the host.
    pub(super) fn pass(&self, input: &QInput, times: Range<usize>) -> Pass<'_> {
        let weights = &self.weights;
        let Some(dense) = &self.dense else {
            let values = self.forward(&input.at(times), &mut Vec::new());
            return Pass { values: download(&values), weights, tape: Tape::Autograd(values) };
        };
        let shape = input.observations.size();
        let inputs = shape[2..].iter().product::<i64>() as usize;
        let per_time = shape[1] as usize * inputs;
        let input = lend(&input.observations, |all| {
            Matrix::from_columns(&all[times.start * per_time..times.end * per_time], inputs)
        });
        let pass = weights.on_host(|weights| dense.forward(weights, input));
        Pass { values: pass.values.to_columns(), weights, tape: Tape::Dense(dense, pass) }
    }

    /// The input for `observations`, which come by time, then episode, then history.
    pub(super) fn input(
        &self,
        observations: &[&Observation],
        last_actions: &[Option<usize>],
        episodes: usize,
    ) -> QInput {
        let mut numbers = Vec::new();
        let mut bytes = Vec::new();
        match observations.first() {
            Some(Observation::Numbers(first)) => numbers.reserve(first.len() * observations.len()),
            Some(Observation::Pixels(first)) => bytes.reserve(first.len() * observations.len()),
            None => {}
        }
        for observation in observations {
            match observation {
                Observation::Numbers(more) => numbers.extend_from_slice(more),
                Observation::Pixels(more) => bytes.extend_from_slice(more),
            }
        }
        let compute = self.weights.compute();
        let flat = if bytes.is_empty() { compute.upload(&numbers) } else { compute.upload(&bytes) };
        let input = self.arrange(&flat, observations.len() / (episodes * self.shape.history));
        let one_hot = || {
            let actions = self.shape.spaces.actions;
            let row = |&last| (0..actions).map(move |action| f32::from(last == Some(action)));
            let rows: Vec<_> = last_actions.iter().flat_map(row).collect();
            compute.upload(&rows).view([-1, episodes as i64, actions as i64])
        };
        QInput {
            observations: if bytes.is_empty() { input } else { scale_pixels(&input) },
            last_actions: self.shape.layers.takes_last_action().then(one_hot),
        }
    }

    /// Gives numbers in the order of [`Self::input`] the shape that [`Self::forward`] takes.
    pub(super) fn arrange(&self, numbers: &Tensor, times: usize) -> Tensor {
        let shape = |history: &[usize]| {
            let sizes = history.iter().chain(&self.shape.spaces.observation);
            Vec::from_iter([times as i64, -1].into_iter().chain(sizes.map(|&size| size as i64)))
        };
        match self.shape.history {
            1 => numbers.view(&*shape(&[])),
            history => {
                numbers.view(&*shape(&[history])).movedim_int(2, -2).flatten(-2, -1).contiguous()
            }
        }
    }

    pub(super) fn check(&self, seen: &Observation) -> Result<()> {
        let expected = &self.shape.spaces.observation;
        ensure!(
            seen.size() == expected.iter().product::<usize>(),
            "the observation has {} values, and the network takes the shape {expected:?}",
            seen.size()
        );
        Ok(())
    }

    /// The action values after one more observation of an episode.
    pub fn step(&self, recurrent: &mut RecurrentState, seen: &Observation) -> Result<Vec<f32>> {
        self.check(seen)?;
        recurrent.recent.pop_front();
        recurrent.recent.resize(self.shape.history, seen.clone());
        let input = self.input(&Vec::from_iter(&recurrent.recent), &[recurrent.last_action], 1);
        if self.dense.is_some() {
            return Ok(self.pass(&input, 0..1).values);
        }
        let _no_gradients = tch::no_grad_guard();
        let upload = |state: &Vec<f32>| self.weights.compute().upload(state).unsqueeze(0);
        let mut hidden = recurrent.hidden.iter().map(upload).collect();
        let values = download(&self.forward(&input, &mut hidden));
        recurrent.hidden = hidden.iter().map(download).collect();
        recurrent.took(argmax(&values));
        Ok(values)
    }

    /// Images stay channels-last. Only convolutions gain from bf16, so only they use it.
    fn convolve(&self, layer: &str, images: &Tensor, stride: i64) -> Tensor {
        let kind = self.weights.compute().kind();
        let part = |part| cast(self.weights.get(&format!("{layer}.{part}")), kind);
        let images = cast(&images.permute([0, 3, 1, 2]), kind);
        images.conv2d(&part("weight"), Some(part("bias")), stride, 0, 1, 1).permute([0, 2, 3, 1])
    }

    /// `state` has an LSTM's two parts or a GRU's one. Returns the outputs of all the times.
    fn unroll(&self, layer: &str, times: &[Tensor], state: &mut Vec<Tensor>) -> Tensor {
        let [w_ih, w_hh, b_ih, b_hh] = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
            .map(|part| self.weights.get(&format!("{layer}.{part}")));
        let advance = |input: &Tensor| {
            *state = match &state[..] {
                [only] => vec![input.gru_cell(only, w_ih, w_hh, Some(b_ih), Some(b_hh))],
                both => {
                    let both = Vec::from_iter(both);
                    <[_; 2]>::from(input.lstm_cell(&both, w_ih, w_hh, Some(b_ih), Some(b_hh)))
                        .into()
                }
            };
            state[0].shallow_clone()
        };
        Tensor::cat(&times.iter().map(advance).collect::<Vec<_>>(), 0)
    }
}

impl Pass<'_> {
    /// The gradient by the weights, from `slope`, which is that by [`Self::values`].
    pub fn gradient(self, slope: Vec<f32>) -> Tensor {
        let weights = self.weights;
        match self.tape {
            Tape::Autograd(values) => {
                weights.gradient(&values.flatten(0, -1).dot(&weights.compute().upload(&slope)))
            }
            Tape::Dense(dense, pass) => {
                let slope = Matrix::from_columns(&slope, pass.values.rows().len());
                Tensor::from_slice(&weights.on_host(|flat| dense.backward(flat, &pass, slope)))
            }
        }
    }
}

/// What a network sees of [`Observation::Pixels`].
pub(super) fn scale_pixels(bytes: &Tensor) -> Tensor {
    let mut numbers = bytes.to_dtype(Kind::Float, false, true);
    numbers -= 128.0;
    numbers /= 64.0;
    numbers
}

fn lay_out(shape: &QShape) -> Result<(QPlan, Layout)> {
    let plan = shape.plan().map_err(anyhow::Error::msg)?;
    let layout = Layout::new(plan.shapes.clone());
    Ok((plan, layout.described(SHAPE_KEY, serde_json::to_string(shape)?)))
}

fn activate(input: Tensor, activation: Activation) -> Tensor {
    match activation {
        Activation::Identity => input,
        Activation::Relu => input.relu(),
        Activation::Tanh => input.tanh(),
        Activation::Sigmoid => input.sigmoid(),
    }
}

fn options(like: &Tensor) -> (Kind, tch::Device) {
    (like.kind(), like.device())
}

#[cfg(test)]
mod tests {
    use towerctl_kinds::problems::QLayers;

    use super::*;
    use crate::{dqn::Spaces, stream};

    #[test]
    fn dense_layers_give_the_values_and_the_gradient_that_libtorch_gives() {
        let layers = "normalize:1:3 flatten dense:7:sigmoid normalize:0.5:0.2 dense:9:relu \
                      dense:6:tanh dense:actions";
        for (dueling, episodes) in [(false, 1), (false, 5), (true, 1), (true, 5)] {
            let spaces = Spaces { observation: vec![2, 2], actions: 3 };
            let shape = QShape { layers: layers.parse().unwrap(), spaces, history: 1, dueling };
            let ours = QNetwork::new(shape, &mut stream(0, 0), Compute::CPU).unwrap();
            let libtorch = QNetwork { dense: None, ..ours.deep_copy() };
            assert!(ours.dense.is_some());
            let wave = |count| Tensor::arange(count, tch::kind::FLOAT_CPU).sin() * 3.0;

            let [ours, libtorch] = [ours, libtorch].map(|network| {
                let pass = network.pass(&wave(4 * episodes).view([1, -1, 2, 2]).into(), 0..1);
                [Tensor::from_slice(&pass.values), pass.gradient(download(&wave(3 * episodes)))]
            });

            for (ours, libtorch) in ours.iter().zip(&libtorch) {
                assert!(ours.allclose(libtorch, 1e-4, 1e-5, false), "{ours} {libtorch}");
            }
        }
    }

    #[test]
    fn acting_step_by_step_gives_the_values_that_training_unrolls() {
        let layers = "conv:3:2:1:relu flatten lstm:5 gru:4 dense:6:tanh dense:actions";
        let layers = layers.parse::<QLayers>().unwrap().with_last_action();
        let spaces = Spaces { observation: vec![3, 3, 2], actions: 4 };
        let shape = QShape { layers, spaces, history: 2, dueling: true };
        let network = QNetwork::new(shape, &mut stream(0, 0), Compute::CPU).unwrap();
        let network = QNetwork::from_safetensors(&network.to_safetensors().unwrap(), Compute::CPU);
        let network = network.unwrap();
        let mut recurrent = RecurrentState::default();
        let [a, b, c] =
            [1, 7, 13].map(|gap| Observation::Pixels((0..18).map(|n| n * gap).collect()));

        let first = network.step(&mut recurrent, &a).unwrap();
        let second = network.step(&mut recurrent, &b).unwrap();
        let stray = (argmax(&second) + 1) % 4;
        let greedy = network.step(&mut recurrent.clone(), &c).unwrap();
        recurrent.took(stray);
        let acted = [first, second, network.step(&mut recurrent, &c).unwrap()];

        assert_ne!(acted[2], greedy);
        let last_actions = [None, Some(argmax(&acted[0])), Some(stray)];
        let input = network.input(&[&a, &a, &a, &b, &b, &c], &last_actions, 1);
        let unrolled = network.forward(&input, &mut vec![]);
        assert!(Tensor::from_slice2(&acted).allclose(&unrolled.squeeze(), 0.0, 1e-6, false));
        assert_ne!(acted[2], network.step(&mut RecurrentState::default(), &c).unwrap());
    }
}
