//! Scoring a policy on episodes that another one played, by consistent weighted per-decision
//! importance sampling (Thomas, 2015).

use tch::Tensor;

use super::episodes::Episodes;

pub struct OffPolicyEstimate {
    pub value: Tensor,
    /// Summed over the steps, so unguarded it lies between steps and steps × episodes.
    pub effective_size: Tensor,
}

impl OffPolicyEstimate {
    /// `log_probabilities` are those of the logged actions under the policy to score. `guard` is
    /// added to both denominators, so steps that the policy would hardly reach count for little.
    pub fn of(log_probabilities: &Tensor, logged: &Episodes, discount: f64, guard: f64) -> Self {
        // All in log space, so that no product of ratios can vanish or overflow.
        let ratios = (log_probabilities - &logged.log_probabilities).cumsum(0, None);
        let guarded_sum =
            |terms: &Tensor| terms.pad([0, 1], "constant", guard.ln()).logsumexp(1, true);
        let shares = (&ratios - guarded_sum(&ratios)).exp();
        let sizes = ratios.logsumexp(1, true) * 2.0 - guarded_sum(&(&ratios * 2.0));
        Self {
            value: (shares * &logged.rewards * logged.discounts(discount)).sum(None),
            effective_size: sizes.exp().sum(None),
        }
    }

    /// The value, less a penalty for resting on few episodes.
    pub fn penalised(&self, weight: f64) -> Tensor {
        &self.value - self.effective_size.rsqrt() * weight
    }
}

#[cfg(test)]
mod tests {
    use towerctl_learn::scalar;

    use super::*;
    use crate::tensors::{assert_near, finite_differences, gradient, numbers, variable};

    /// By step, then episode.
    const POLICY: [f64; 4] = [0.8, 0.2, 0.6, 0.5];

    fn estimate(policy: &Tensor) -> OffPolicyEstimate {
        let rewards = Tensor::from_slice2(&[[1.0, 0.0], [2.0, -1.0]]);
        let (actions, signals) = (rewards.zeros_like(), rewards.zeros_like());
        let log_probabilities = rewards.full_like(0.5).log();
        let episodes = Episodes { actions, signals, rewards, log_probabilities };
        OffPolicyEstimate::of(&policy.view([2, 2]).log(), &episodes, 0.95, 0.0)
    }

    #[test]
    fn it_gives_the_reference_values() {
        for (policy, expected) in
            [(POLICY, [2.208621, 2.869923, 1.618331]), ([0.5; 4], [0.975, 4.0, 0.475])]
        {
            let estimate = estimate(&Tensor::from_slice(&policy));
            let found = [&estimate.value, &estimate.effective_size, &estimate.penalised(1.0)];
            assert_near(&found.map(scalar), &expected, 1e-6);
        }
    }

    #[test]
    fn its_gradient_matches_finite_differences() {
        let policy = variable(&Tensor::from_slice(&POLICY));
        let found = gradient(&estimate(&policy).penalised(1.0), &policy);
        let expected =
            finite_differences(&POLICY, |policy| scalar(&estimate(policy).penalised(1.0)));
        assert_near(&numbers(&found), &expected, 1e-7);
    }
}
