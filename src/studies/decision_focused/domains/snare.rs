//! A ranger visits one site at a time. θ is each site's chance of gaining a snare in a step.

use anyhow::Result;
use rand::RngExt;
use tch::{Kind, Tensor};
use towerctl_learn::Generator;

use super::{Domain, Feedback, Sizes};
use crate::tensors::{DOUBLE, normal};

/// The chance of finding a snare that is there.
const DETECTION: f64 = 0.9;

/// The state has a bit for each site with a snare, and the signal is 1 for a find. The policy
/// sees each site's probability of holding one.
pub struct Snares {
    pub sites: usize,
    /// Whether the belief after a miss follows Bayes' rule.
    pub is_bayesian: bool,
}

impl Domain for Snares {
    fn sizes(&self) -> Sizes {
        Sizes { entities: self.sites, parameters: 1, actions: self.sites }
    }

    fn draw(&self, rng: &mut Generator) -> Result<Vec<f64>> {
        let arrival = |_| {
            let (mean, spread) = if rng.random_bool(0.2) { (0.8, 0.1) } else { (0.1, 0.05) };
            (mean + spread * normal(rng)).clamp(0.0, 1.0)
        };
        Ok((0..self.sites).map(arrival).collect())
    }

    fn decode(&self, outputs: Tensor) -> Tensor {
        outputs
    }

    fn step(&self, theta: &[f64], state: &mut u64, action: usize, rng: &mut Generator) -> Feedback {
        let found = *state >> action & 1 == 1 && rng.random_bool(DETECTION);
        *state ^= u64::from(found) << action;
        for (site, &arrival) in theta.iter().enumerate() {
            *state |= u64::from(rng.random::<f64>() < arrival && site != action) << site;
        }
        Feedback { signal: found.into(), reward: if found { 1.0 } else { -1.0 } }
    }

    fn first_observation(&self, episodes: i64) -> Tensor {
        Tensor::zeros([episodes, self.sites as i64], DOUBLE)
    }

    fn observe(
        &self,
        theta: &Tensor,
        belief: &Tensor,
        actions: &Tensor,
        signals: &Tensor,
    ) -> (Tensor, Option<Tensor>) {
        let visited = actions.unsqueeze(1);
        let found = signals.unsqueeze(1).to_kind(Kind::Bool);
        let there = belief.gather(1, &visited, false);
        let finding = &there * DETECTION;
        let missing = finding.neg() + 1.0;
        let overlooked = (there - &finding).masked_fill(&found, 0.0);
        let overlooked = if self.is_bayesian { overlooked / &missing } else { overlooked };
        let elsewhere = belief.lerp_tensor(&belief.ones_like(), &theta.view([-1]));
        (elsewhere.scatter(1, &visited, &overlooked), Some(finding.where_self(&found, &missing)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensors::{assert_near, numbers};

    #[test]
    fn a_miss_follows_bayes_and_the_other_sites_fill_up() {
        let theta = Tensor::from_slice(&[0.3, 0.2]);
        let belief = Tensor::full([2, 2], 0.5, DOUBLE);
        let [actions, signals] = [[0_i64, 1], [0, 1]].map(|both| Tensor::from_slice(&both));
        for (is_bayesian, missed) in [(true, 0.090909), (false, 0.05)] {
            let snares = Snares { sites: 2, is_bayesian };
            let (belief, likelihood) = snares.observe(&theta, &belief, &actions, &signals);
            assert_near(&numbers(&belief), &[missed, 0.6, 0.65, 0.0], 1e-6);
            assert_near(&numbers(&likelihood.unwrap()), &[0.55, 0.45], 1e-12);
        }
    }
}
