//! A Q-network as an agent that plain PyTorch runs.

use anyhow::{Context, Result};
use tch::{
    Tensor,
    kind::{FLOAT_CPU, INT64_CPU},
};
use towerctl_kinds::{Problem, problems::GymSpaces};

use super::{QInput, QNetwork, network::scale_pixels, scoring::SavedNetwork};
use crate::ScriptModule;

/// Traces the network over a batch of episodes. Each has a row of state, which is zero at its start.
struct Tracer<'a> {
    network: &'a QNetwork,
    /// The form in which observations are given.
    given: GymSpaces,
    /// The parts of a row: whether the episode has begun, the last action if the network takes it,
    /// the latest observations, and then the state of each recurrent layer.
    widths: Vec<i64>,
}

impl SavedNetwork {
    /// The bytes of a TorchScript file.
    pub fn export(self) -> Result<Vec<u8>> {
        let action_repeat = match self.task.problem {
            Problem::Tower { action_repeat } => action_repeat,
            _ => 1,
        };
        let tracer = Tracer::new(&self.network, self.observations_as_given()?);
        tracer.export(self.task.options.eval_eps, action_repeat)
    }

    fn observations_as_given(&self) -> Result<GymSpaces> {
        if let Problem::Gym(_) = self.task.problem {
            return GymSpaces::of_job(&self.run)?.context("the job's gym.json is gone");
        }
        let spaces = &self.network.shape().spaces;
        Ok(GymSpaces {
            shape: spaces.observation.clone(),
            pixels: matches!(self.task.problem, Problem::Tower { .. }),
            channels_first: false,
            actions: spaces.actions,
            first_action: 0,
            step_limit: None,
        })
    }
}

impl<'a> Tracer<'a> {
    fn new(network: &'a QNetwork, given: GymSpaces) -> Self {
        let recent = (network.shape().history * given.shape.iter().product::<usize>()) as i64;
        let last_action =
            i64::from(network.shape().layers.takes_last_action()) * given.actions as i64;
        let input = QInput {
            observations: network.arrange(&Tensor::zeros(recent, FLOAT_CPU), 1),
            last_actions: Some(Tensor::zeros([1, 1, last_action], FLOAT_CPU)),
        };
        let mut hidden = Vec::new();
        let _ = network.forward(&input, &mut hidden);
        let widths =
            [1, last_action, recent].into_iter().chain(hidden.iter().map(|part| part.size()[1]));
        Self { network, given, widths: widths.collect() }
    }

    /// The agent takes a random action with chance `epsilon`.
    fn export(&self, epsilon: f64, action_repeat: u32) -> Result<Vec<u8>> {
        self.network.weights().freeze();
        let shape = Vec::from_iter(self.given.shape.iter().map(|&size| size as i64));
        let observation = Tensor::zeros(shape, FLOAT_CPU);
        let state = Tensor::zeros([1, self.widths.iter().sum()], FLOAT_CPU);
        let examples = [observation.unsqueeze(0), state.copy()];
        ScriptModule::trace("QAgent", examples, |[seen, state]| self.step(seen, state))?
            .with_buffer(c"observation", observation)
            .with_buffer(c"epsilon", epsilon)
            .with_buffer(c"action_repeat", i64::from(action_repeat))
            .with_buffer(c"first_action", self.given.first_action)
            .with_buffer(c"remembered_actions", Tensor::arange(self.widths[1], INT64_CPU))
            .with_buffer(c"state", state)
            .with_buffer(c"action", 0_i64)
            .with_buffer(c"repeats_left", 0_i64)
            .finish(include_str!("export.jit"))
    }

    /// Each row has the action values, and then the next state.
    fn step(&self, observations: &Tensor, state: &Tensor) -> Tensor {
        let mut parts = state.split_with_sizes(&self.widths, 1);
        let mut hidden = parts.split_off(3);
        let has_begun = parts[0].gt(0);
        let earlier = &parts[2];

        let seen = match self.given.channels_first {
            true => observations.permute([0, 2, 3, 1]).flatten(1, -1),
            false => observations.flatten(1, -1),
        };
        let shifted = Tensor::cat(&[&earlier.slice(1, seen.size()[1], None, 1), &seen], 1);
        let history = self.network.shape().history as i64;
        let recent = shifted.where_self(&has_begun, &seen.repeat([1, history]));
        let input = self.network.arrange(&recent, 1);
        let input = QInput {
            observations: if self.given.pixels { scale_pixels(&input) } else { input },
            last_actions: Some(parts[1].unsqueeze(0)),
        };
        let values = self.network.forward(&input, &mut hidden).select(0, 0);

        let outputs = [values, parts[0].ones_like(), parts.remove(1), recent];
        let outputs = outputs.into_iter().chain(hidden);
        Tensor::cat(&Vec::from_iter(outputs), 1)
    }
}

#[cfg(test)]
mod tests {
    use tch::{CModule, IValue};
    use towerctl_kinds::problems::QLayers;

    use super::*;
    use crate::{
        Compute, download,
        dqn::{Observation, QShape, RecurrentState},
        stream,
    };

    #[test]
    fn the_file_gives_a_batch_of_episodes_the_values_that_the_network_gives_each() {
        let given = GymSpaces {
            shape: vec![3, 2],
            pixels: true,
            channels_first: false,
            actions: 4,
            first_action: 0,
            step_limit: None,
        };
        let layers = "conv:3:2:1:tanh flatten lstm:5 gru:4 dense:actions";
        let layers = layers.parse::<QLayers>().unwrap().with_last_action();
        let shape = QShape { layers, spaces: given.for_network(), history: 3, dueling: true };
        let network = QNetwork::new(shape, &mut stream(0, 0), Compute::CPU).unwrap();
        let file = Tracer::new(&network, given).export(0.0, 1).unwrap();
        let agent = CModule::load_data(&mut file.as_slice()).unwrap();

        let mut state = agent.method_is("initial_state", &[IValue::Int(2)]).unwrap();
        let mut episodes = [RecurrentState::default(), RecurrentState::default()];
        for time in 1..6_u8 {
            let seen = [3, 8].map(|gap| [0, 1, 2, 3, 4, 5].map(|pixel| pixel * gap * time));
            let batch = Tensor::from_slice(seen.as_flattened()).view([2, 3, 2]);
            let outputs = agent.forward_is(&[IValue::Tensor(batch), state]).unwrap();
            let (values, next_state): (Tensor, Tensor) = outputs.try_into().unwrap();
            state = IValue::Tensor(next_state);

            for (row, (episode, seen)) in (0..).zip(episodes.iter_mut().zip(seen)) {
                let expected = network.step(episode, &Observation::Pixels(seen.into())).unwrap();
                let is_near = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-6;
                assert!(download(&values.get(row)).iter().zip(&expected).all(is_near));
            }
            if time == 3 {
                let strays = IValue::Tensor(Tensor::from_slice(&[3_i64, 1]));
                state = agent.method_is("took", &[state, strays]).unwrap();
                episodes[0].took(3);
                episodes[1].took(1);
            }
        }
    }
}
