//! Soft double DQN, for the domains whose states are beliefs.

use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_kinds::{AuthorsWay, DecisionTask, Footprint, Solving};
use towerctl_learn::{
    Compute,
    dqn::{Backup, Observation, QLearning, QNetwork, QShape, Replay, Spaces, Step},
    stream,
};

use super::{MdpSpec, Solver, WarmStart};
use crate::{
    decision_focused::{
        domains::Domain,
        episodes::{Episodes, Simulator},
    },
    tensors::numbers,
};

const LAYERS: &str = "dense:64:relu dense:64:relu dense:actions";
const BATCH: usize = 32;
const BUFFER: usize = Footprint::SOLVER_BUFFER_STEPS;
const STEPS_PER_LESSON: usize = 4;
const MAX_GRADIENT_NORM: f64 = 10.0;
/// The episodes between two copies to the target network are played side by side, up to this
/// many, since one call for all costs little more than for one.
const MAX_EPISODES_AT_ONCE: usize = 50;

/// w is the network's flat weights.
pub struct DeepSolver {
    domain: Rc<dyn Domain>,
    /// The weights that every cold solve starts from.
    untrained: QNetwork,
    settings: Solving,
    has_max_target: bool,
    horizon: usize,
    discount: f64,
}

impl DeepSolver {
    pub fn new(domain: Rc<dyn Domain>, task: &DecisionTask, seed: u64) -> Result<Self> {
        let sizes = domain.sizes();
        let spaces = Spaces { observation: vec![sizes.entities], actions: sizes.actions };
        let layers = LAYERS.parse().map_err(anyhow::Error::msg)?;
        let shape = QShape { layers, spaces, history: 1, dueling: false };
        let untrained = QNetwork::new(shape, &mut stream(seed, 2), Compute::CPU)?;
        let settings = task.solver.clone();
        let horizon = task.horizon;
        let discount = task.discount;
        let has_max_target = task.follows(AuthorsWay::MaxTarget);
        Ok(Self { domain, untrained, settings, has_max_target, horizon, discount })
    }

    /// The last step of each episode is terminal.
    fn store(&self, played: &Episodes, beliefs: &Tensor, replay: &mut Replay) {
        let by_episode = |tensor: &Tensor| numbers(&tensor.transpose(0, 1));
        let beliefs: Vec<_> = by_episode(beliefs).into_iter().map(|belief| belief as f32).collect();
        let mut beliefs = beliefs.chunks(self.domain.sizes().entities).map(Observation::from);
        let mut moves = by_episode(&played.actions).into_iter().zip(by_episode(&played.rewards));
        while let Some(first) = beliefs.next() {
            replay.begin(first);
            for (time, ((action, reward), observation)) in
                (1..=self.horizon).zip(moves.by_ref().zip(beliefs.by_ref()))
            {
                let terminal = time == self.horizon;
                replay.record(action as usize, Step { observation, reward, terminal });
            }
        }
    }
}

impl Solver for DeepSolver {
    fn solve(&self, mdp: MdpSpec, warm: &mut WarmStart) -> Result<Tensor> {
        let settings = &self.settings;
        let steps = mdp.steps(settings, warm);
        let MdpSpec { theta, softness, is_demonstrator, rng, pace } = mdp;
        let network = match &warm.weights {
            Some(weights) => self.untrained.over(Tensor::from_slice(weights).to_kind(Kind::Float)),
            None => self.untrained.deep_copy(),
        };
        let backup = match self.has_max_target && !is_demonstrator {
            true => Backup::Max,
            false => Backup::SoftDouble(softness),
        };
        let mut learning = QLearning::new(network, backup, self.discount);
        learning.max_gradient_norm = Some(MAX_GRADIENT_NORM);
        let mut replay = warm.replay.take().unwrap_or_else(|| Replay::new(BUFFER, None, None));
        let simulator =
            Simulator { domain: &*self.domain, truth: theta, belief: theta, horizon: self.horizon };

        let at_once = (settings.target_every / self.horizon).clamp(1, MAX_EPISODES_AT_ONCE);
        let round = at_once * self.horizon;
        for played in (0..steps).step_by(round) {
            pace()?;
            // From 1 to 0.05 over the first tenth.
            let epsilon = (1.0 - 9.5 * played as f64 / steps as f64).max(0.05);
            let (episodes, beliefs) = simulator.play(at_once, rng, |belief| {
                let values = learning
                    .online
                    .forward(&belief.to_kind(Kind::Float).unsqueeze(0).into(), &mut Vec::new());
                (values * softness).softmax(2, None) * (1.0 - epsilon)
                    + epsilon / self.domain.sizes().actions as f64
            });
            let unready = settings.train_start.saturating_sub(replay.stock());
            self.store(&episodes, &beliefs, &mut replay);
            for step in played + unready + 1..=steps.min(played + round) {
                if step.is_multiple_of(STEPS_PER_LESSON) {
                    learning.learn(replay.sample(BATCH, 1, 0.0, rng), settings.rate);
                }
                if step.is_multiple_of(settings.target_every) {
                    learning.update_target();
                }
            }
        }
        let weights = learning.online.weights().flat().to_kind(Kind::Double);
        *warm = WarmStart {
            weights: Some(numbers(&weights)),
            replay: settings.keep_buffer.then_some(replay),
        };
        Ok(weights.unsqueeze(0))
    }

    fn action_values(&self, weights: &Tensor, beliefs: &Tensor) -> Tensor {
        let shapes: Vec<_> =
            self.untrained.weights().tensors().map(|(_, tensor)| tensor.size()).collect();
        let lengths: Vec<i64> = shapes.iter().map(|shape| shape.iter().product()).collect();
        let parts = weights.split_with_sizes(lengths, 1);
        let mut values = beliefs.transpose(0, 1);
        // By name, each layer's bias comes just before its weight.
        for (layer, (part, shape)) in parts.chunks(2).zip(shapes.chunks(2)).enumerate() {
            let matrices = part[1].unflatten(1, &*shape[1]).transpose(1, 2).squeeze_dim(0);
            values = if layer == 0 { values } else { values.relu() }.matmul(&matrices)
                + part[0].unsqueeze(1);
        }
        values.transpose(0, 1)
    }

    fn bootstraps(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use towerctl_learn::scalar;

    use super::*;
    use crate::{
        decision_focused::{domains::Snares, quick_task},
        tensors::{assert_near, normals},
    };

    fn solver() -> DeepSolver {
        DeepSolver::new(
            Rc::new(Snares { sites: 4, is_bayesian: true }),
            &quick_task(&["domain=snare"]),
            0,
        )
        .unwrap()
    }

    #[test]
    fn the_differentiable_values_are_the_networks() {
        let solver = solver();
        let beliefs = normals(&[3, 2, 4], &mut stream(0, 0));
        let expected =
            solver.untrained.forward(&beliefs.to_kind(Kind::Float).into(), &mut Vec::new());
        for copies in [1, 2] {
            let weights =
                solver.untrained.weights().flat().to_kind(Kind::Double).repeat([copies, 1]);
            let found = solver.action_values(&weights, &beliefs);
            assert_near(&numbers(&found), &numbers(&expected), 1e-5);
        }
    }

    #[test]
    fn it_learns_to_alternate_between_the_two_rich_sites() {
        let solver = solver();
        let mut rng = stream(0, 0);
        let theta = &Tensor::from_slice(&[0.02, 0.9, 0.02, 0.9]);
        let pace = &mut || Ok(());
        let mdp = MdpSpec { theta, softness: 5.0, is_demonstrator: false, rng: &mut rng, pace };
        let weights = solver.solve(mdp, &mut WarmStart::default()).unwrap();

        let simulator =
            Simulator { domain: &*solver.domain, truth: theta, belief: theta, horizon: 20 };
        let (played, _) =
            simulator.play(100, &mut rng, |seen| solver.policy(&weights, 100.0, seen));
        // Alternating earns 0.56 a step, and random visits lose 0.25.
        let earned = scalar(&played.rewards.mean(None));
        assert!(earned > 0.5, "{earned}");
    }
}
