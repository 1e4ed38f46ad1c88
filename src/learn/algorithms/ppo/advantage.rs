//! Generalised advantage estimation (Schulman et al., 2016).

#[derive(Clone, Copy)]
pub(crate) struct Experience {
    pub reward: f32,
    /// The value of the state in which the action was taken.
    pub value: f32,
    pub sequel: Sequel,
}

#[derive(Clone, Copy)]
pub(crate) enum Sequel {
    Continues,
    Ends,
    /// The game failed, so the action's result is unknown. Earlier steps lean on this one's value.
    Cut,
}

/// `experience` goes step by step, with one entry in each step for each of `final_values`.
pub(crate) fn estimate(
    experience: &[Experience],
    final_values: &[f32],
    gamma: f32,
    lambda: f32,
) -> Vec<f32> {
    let mut next: Vec<(f32, f32)> = final_values.iter().map(|&value| (value, 0.0)).collect();
    let mut advantages = vec![0.0; experience.len()];
    for (index, step) in experience.iter().enumerate().rev() {
        let (next_value, next_advantage) = &mut next[index % final_values.len()];
        advantages[index] = match step.sequel {
            Sequel::Continues => {
                step.reward + gamma * (*next_value + lambda * *next_advantage) - step.value
            }
            Sequel::Ends => step.reward - step.value,
            Sequel::Cut => 0.0,
        };
        (*next_value, *next_advantage) = (step.value, advantages[index]);
    }
    advantages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_bootstrapped_where_an_end_is_not() {
        let step = |sequel| Experience { reward: 0.0, value: 2.0, sequel };
        let two_workers =
            [Sequel::Continues, Sequel::Continues, Sequel::Cut, Sequel::Ends].map(step);
        assert_eq!(estimate(&two_workers, &[9.0, 9.0], 1.0, 1.0), [0.0, -2.0, 0.0, -2.0]);
    }
}
