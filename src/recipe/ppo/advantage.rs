//! Generalised advantage estimation (Schulman et al., 2016).

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub(crate) struct Experience {
    pub worker: usize,
    pub reward: f32,
    /// The value of the state in which the action was taken.
    pub value: f32,
    pub end: StepEnd,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StepEnd {
    Continues,
    Terminated,
    /// The game failed or the rollout ended first. Earlier steps bootstrap from its value.
    Truncated,
}

/// Each worker's steps are in order, and its last one does not continue.
pub(crate) fn estimate(experience: &[Experience], gamma: f32, lambda: f32) -> Vec<f32> {
    let mut next: HashMap<usize, (f32, f32)> = HashMap::new();
    let mut advantages = vec![0.0; experience.len()];
    for (index, step) in experience.iter().enumerate().rev() {
        let (next_value, next_advantage) = next.entry(step.worker).or_default();
        advantages[index] = match step.end {
            StepEnd::Continues => {
                step.reward + gamma * (*next_value + lambda * *next_advantage) - step.value
            }
            StepEnd::Terminated => step.reward - step.value,
            StepEnd::Truncated => 0.0,
        };
        *next_value = step.value;
        *next_advantage = advantages[index];
    }
    advantages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_bootstrapped_where_an_end_is_not() {
        let step = |(worker, end)| Experience { worker, reward: 0.0, value: 2.0, end };
        let interleaved = [
            (0, StepEnd::Continues),
            (1, StepEnd::Continues),
            (1, StepEnd::Terminated),
            (0, StepEnd::Truncated),
        ];
        assert_eq!(estimate(&interleaved.map(step), 1.0, 1.0), [0.0, -2.0, -2.0, 0.0]);
    }
}
