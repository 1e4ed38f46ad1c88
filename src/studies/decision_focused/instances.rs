//! Drawing the MDPs of a study, with their features and their logged trajectories.

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_kinds::DecisionTask;
use towerctl_learn::{Compute, Generator, Layout, Weights, scalar, stream};

use super::{
    domains::Domain,
    episodes::{Episodes, Simulator},
    solvers::{MdpSpec, Solver, WarmStart},
};
use crate::tensors::{DOUBLE, normals};

pub const FEATURES: usize = 16;
pub const SPLITS: [&str; 3] = ["train", "validation", "test"];

pub struct Instance {
    /// Index into [`SPLITS`].
    pub split: usize,
    pub truth: Tensor,
    /// [entities, 16]
    pub features: Tensor,
    pub logged: Episodes,
    /// The predictive loss of the true θ, which reported losses are measured from.
    pub least_loss: f64,
}

/// The training instances come first. A seed gives the same MDPs and features in either regime.
pub fn draw(
    domain: &dyn Domain,
    solver: &dyn Solver,
    task: &DecisionTask,
    seed: u64,
    pace: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<Instance>> {
    let rng = &mut stream(seed, 4);
    let sizes = domain.sizes();
    let share = |tenths: usize| ((task.instances * tenths + 5) / 10).max(1);
    let first_test = task.instances - share(2);
    let training = first_test - share(1);

    let truths = (0..task.instances).map(|_| domain.draw(rng)).collect::<Result<Vec<_>>>()?;
    let truths =
        Tensor::from_slice2(&truths).view([-1, sizes.entities as i64, sizes.parameters as i64]);
    let features = features(&truths, training as i64, task.feature_noise, rng);

    let mut instances = Vec::new();
    for (index, (truth, features)) in
        truths.unbind(0).into_iter().zip(features.unbind(0)).enumerate()
    {
        let theta = &truth;
        let softness = task.demo_softness();
        let mdp = MdpSpec {
            theta,
            softness: task.demo_solver_softness(),
            is_demonstrator: true,
            rng,
            pace,
        };
        let solve = || solver.solve(mdp, &mut WarmStart::default());
        let demonstrator = (softness > 0.0).then(solve).transpose()?;
        let simulator = Simulator { domain, truth: theta, belief: theta, horizon: task.horizon };
        let shape = [task.trajectories as i64, sizes.actions as i64];
        let (mut logged, _) = simulator.play(task.trajectories, rng, |seen| match &demonstrator {
            Some(weights) => solver.policy(weights, softness, seen),
            None => Tensor::full(shape, 1.0 / sizes.actions as f64, DOUBLE),
        });
        logged.rewards += normals(&logged.rewards.size(), rng) * domain.logging_noise();
        instances.push(Instance {
            split: usize::from(index >= training) + usize::from(index >= first_test),
            least_loss: scalar(&logged.predictive_loss(&logged.read(domain, theta))),
            truth,
            features,
            logged,
        });
    }
    Ok(instances)
}

/// A network of dense layers with these widths, the input's first.
pub fn perceptron(widths: &[usize], rng: &mut Generator) -> Weights {
    let tensors = widths.windows(2).enumerate().flat_map(|(layer, pair)| {
        [
            (format!("{layer}.weight"), vec![pair[1], pair[0]]),
            (format!("{layer}.bias"), vec![pair[1]]),
        ]
    });
    Weights::fresh(Layout::new(tensors.collect()), rng, Compute::CPU)
}

/// With ReLU between the layers.
pub fn apply(perceptron: &Weights, input: &Tensor) -> Tensor {
    let first = perceptron.linear("0", &input.to_kind(Kind::Double));
    let layers = perceptron.tensors().count() / 2;
    (1..layers).fold(first, |input, layer| perceptron.linear(&layer.to_string(), &input.relu()))
}

/// Each entity's θ through a fixed random network, mixed with noise. Only the first `training`
/// instances set the scale, so nothing leaks from the others.
fn features(truths: &Tensor, training: i64, noise: f64, rng: &mut Generator) -> Tensor {
    let standardise = |columns: Tensor| {
        let known = columns.narrow(0, 0, training).flatten(0, 1);
        (columns - known.mean_dim(0, false, None)) / (known.std_dim(0, false, false) + 0.001)
    };
    let network = perceptron(&[truths.size()[2] as usize, 64, 64, FEATURES], rng);
    let clean = standardise(apply(&network, truths).detach());
    standardise(clean.lerp(&normals(&clean.size(), rng), noise))
}
