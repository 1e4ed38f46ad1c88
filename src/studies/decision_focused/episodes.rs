//! Playing a batch of episodes, and reading them again under other parameters.

use rand::RngExt;
use tch::Tensor;
use towerctl_learn::Generator;

use super::domains::{Domain, Feedback};
use crate::tensors::numbers;

/// Keeps the logarithm finite where a predictor rules out what happened.
const LEAST_LIKELIHOOD: f64 = 1e-12;

/// Each has the shape [steps, episodes].
pub struct Episodes {
    pub actions: Tensor,
    pub signals: Tensor,
    pub rewards: Tensor,
    /// Of the actions, under the policy that played.
    pub log_probabilities: Tensor,
}

/// What an agent with the model θ infers from episodes. All of it is differentiable by θ.
pub struct Beliefs {
    /// [steps + 1, episodes, ...]
    pub observations: Tensor,
    /// Of each episode's signals, where the transitions are unknown.
    pub log_likelihood: Option<Tensor>,
    /// What θ says that the rewards were, where those are unknown.
    pub rewards: Option<Tensor>,
}

/// Where episodes are played.
pub struct Simulator<'a> {
    pub domain: &'a dyn Domain,
    /// The θ by which the world runs.
    pub truth: &'a Tensor,
    /// The θ by which the agent reads it.
    pub belief: &'a Tensor,
    pub horizon: usize,
}

impl Simulator<'_> {
    /// `policy` turns observations into probabilities of shape [episodes, actions]. The
    /// observations are returned too, as in [`Beliefs::observations`].
    pub fn play(
        &self,
        count: usize,
        rng: &mut Generator,
        policy: impl Fn(&Tensor) -> Tensor,
    ) -> (Episodes, Tensor) {
        let _no_gradients = tch::no_grad_guard();
        let domain = self.domain;
        let truth = numbers(self.truth);
        let mut states = vec![domain.first_state(); count];
        let mut observations = vec![domain.first_observation(count as i64)];
        let (mut actions, mut signals) = (Vec::new(), Vec::new());
        let (mut rewards, mut probabilities) = (Vec::new(), Vec::new());
        for time in 0..self.horizon {
            let offered = numbers(&policy(&observations[time]));
            for (state, offered) in states.iter_mut().zip(offered.chunks(domain.sizes().actions)) {
                let action = sample(offered, rng);
                let Feedback { signal, reward } = domain.step(&truth, state, action, rng);
                actions.push(action as i64);
                signals.push(signal);
                rewards.push(reward);
                probabilities.push(offered[action]);
            }
            let [taken, seen] =
                [&actions, &signals].map(|all| Tensor::from_slice(&all[time * count..]));
            observations.push(domain.observe(self.belief, &observations[time], &taken, &seen).0);
        }
        let shape = [-1, count as i64];
        let episodes = Episodes {
            actions: Tensor::from_slice(&actions).view(shape),
            signals: Tensor::from_slice(&signals).view(shape),
            rewards: Tensor::from_slice(&rewards).view(shape),
            log_probabilities: Tensor::from_slice(&probabilities).view(shape).log(),
        };
        (episodes, Tensor::stack(&observations, 0))
    }
}

impl Episodes {
    pub fn read(&self, domain: &dyn Domain, theta: &Tensor) -> Beliefs {
        let mut observations = vec![domain.first_observation(self.actions.size()[1])];
        let mut likelihoods = Vec::new();
        for (time, (taken, seen)) in
            self.actions.unbind(0).iter().zip(self.signals.unbind(0)).enumerate()
        {
            let (next, likelihood) = domain.observe(theta, &observations[time], taken, &seen);
            observations.push(next);
            likelihoods.extend(likelihood);
        }
        let total = || {
            Tensor::cat(&likelihoods, 1)
                .clamp_min(LEAST_LIKELIHOOD)
                .log()
                .sum_dim_intlist(1, false, None)
        };
        Beliefs {
            observations: Tensor::stack(&observations, 0),
            log_likelihood: (!likelihoods.is_empty()).then(total),
            rewards: domain.rewards(theta, &self.signals),
        }
    }

    /// What two-stage learning minimises: the rewards' squared error, or the signals' surprise.
    pub fn predictive_loss(&self, reading: &Beliefs) -> Tensor {
        let squared = reading.rewards.iter().map(|rewards| (rewards - &self.rewards).square());
        let surprise = reading.log_likelihood.iter().map(Tensor::neg);
        squared.chain(surprise).map(|terms| terms.sum(None)).sum::<Tensor>()
            / self.actions.size()[1]
    }

    /// The entries of `by_action`, of shape [steps or more, episodes, actions], that were taken.
    pub fn taken(&self, by_action: &Tensor) -> Tensor {
        by_action.gather(2, &self.actions.unsqueeze(2), false).squeeze_dim(2)
    }

    /// γ to the power of each step, with the shape [steps, 1].
    pub fn discounts(&self, discount: f64) -> Tensor {
        let powers: Vec<_> =
            (0..self.actions.size()[0]).map(|time| discount.powi(time as i32)).collect();
        Tensor::from_slice(&powers).unsqueeze(1)
    }
}

pub fn sample(probabilities: &[f64], rng: &mut Generator) -> usize {
    let mut left: f64 = rng.random();
    let reaches = |&probability: &f64| {
        left -= probability;
        left < 0.0
    };
    // Rounding can leave a little over, which must not go to an action that is never taken.
    let last_possible = || probabilities.iter().rposition(|&probability| probability > 0.0);
    probabilities.iter().position(reaches).or_else(last_possible).unwrap_or(0)
}
