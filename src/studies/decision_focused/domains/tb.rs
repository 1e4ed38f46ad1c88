//! A health worker treats one tuberculosis patient a day, and earns the number who adhere.

use anyhow::{Context, Result};
use rand::{RngExt, seq::IndexedRandom};
use tch::{Kind, Tensor};
use towerctl_kinds::{Patients, problems::Habit};
use towerctl_learn::Generator;

use super::{Domain, Feedback, Sizes};
use crate::tensors::DOUBLE;

const SYNTHETIC_HABITS: usize = 100;
const MAX_DRAWS: usize = 10_000;

/// θ is P[treated][adhering][adhering next] for each patient. The state has a bit for each
/// patient who adheres, and the signal is its visible bits. The policy sees each patient's
/// probability of adhering.
pub struct Tuberculosis {
    pub count: usize,
    pub patients: Patients,
    /// Each patient is one of these, with effects of treatment drawn on top.
    pub habits: Vec<Habit>,
}

impl Tuberculosis {
    /// The authors' stand-in for their confidential data.
    pub fn synthetic_habits(rng: &mut Generator) -> Vec<Habit> {
        let mut stays = || {
            let [same, other]: [f64; 2] = rng.random();
            (same + 0.2) / (same + 0.2 + other)
        };
        let habit = |_| Habit { stays_lapsed: stays(), stays_adhering: stays() };
        (0..SYNTHETIC_HABITS).map(habit).collect()
    }

    /// `None` if lapsing would help this patient to adhere.
    fn draw_patient(&self, rng: &mut Generator) -> Option<[f64; 8]> {
        let Habit { stays_lapsed, stays_adhering } = *self.habits.choose(rng)?;
        let [u1, u2, u3, u4] = rng.random::<[f64; 4]>().map(|u| u * self.patients.effect_size);
        let [lapsed, adhering, treated_lapsed, treated_adhering] = [
            stays_lapsed + u3 + u4,
            stays_adhering - u3,
            stays_lapsed - u1,
            stays_adhering + u1 + u2,
        ]
        .map(|stays| stays.clamp(0.05, 0.95));
        let rows = [lapsed, 1.0 - adhering, treated_lapsed, 1.0 - treated_adhering];
        let is_sound = rows[1] - rows[0] <= 0.05 && rows[3] - rows[2] <= 0.05;
        let entry = |index: usize| {
            if index.is_multiple_of(2) { rows[index / 2] } else { 1.0 - rows[index / 2] }
        };
        is_sound.then(|| std::array::from_fn(entry))
    }
}

impl Domain for Tuberculosis {
    fn sizes(&self) -> Sizes {
        Sizes { entities: self.count, parameters: 8, actions: self.count }
    }

    fn draw(&self, rng: &mut Generator) -> Result<Vec<f64>> {
        let patient = |_| (0..MAX_DRAWS).find_map(|_| self.draw_patient(rng));
        let patients: Option<Vec<_>> = (0..self.count).map(patient).collect();
        let trouble =
            "every patient of the file is likelier to adhere after a miss than after a dose";
        Ok(patients.context(trouble)?.concat())
    }

    fn decode(&self, outputs: Tensor) -> Tensor {
        let rows = outputs.view([-1, 2]);
        (&rows / rows.sum_dim_intlist(1, true, None)).view([-1, 8])
    }

    fn first_state(&self) -> u64 {
        u64::from(self.patients.start_adhering) * ((1 << self.count) - 1)
    }

    fn step(&self, theta: &[f64], state: &mut u64, action: usize, rng: &mut Generator) -> Feedback {
        let adheres = |(patient, own): (usize, &[f64])| {
            let row = 2 * usize::from(patient == action) + (*state >> patient & 1) as usize;
            u64::from(rng.random::<f64>() < own[2 * row + 1]) << patient
        };
        *state = theta.chunks(8).enumerate().map(adheres).sum();
        let visible = if self.patients.fully_observed { u64::MAX } else { 1 << action };
        Feedback { signal: (*state & visible) as i64, reward: state.count_ones().into() }
    }

    fn first_observation(&self, episodes: i64) -> Tensor {
        Tensor::full([episodes, self.count as i64], f64::from(self.patients.start_adhering), DOUBLE)
    }

    fn observe(
        &self,
        theta: &Tensor,
        belief: &Tensor,
        actions: &Tensor,
        signals: &Tensor,
    ) -> (Tensor, Option<Tensor>) {
        let patients = Tensor::arange(self.count as i64, (Kind::Int64, DOUBLE.1));
        let treated = actions.unsqueeze(1).eq_tensor(&patients);
        let adhering_next = |from: i64| {
            theta.select(1, 4 + 2 * from + 1).where_self(&treated, &theta.select(1, 2 * from + 1))
        };
        let predicted = adhering_next(0).lerp_tensor(&adhering_next(1), belief);
        let bits = signals.unsqueeze(1).bitwise_right_shift(&patients).bitwise_and(1);
        let unseen =
            if self.patients.fully_observed { treated.zeros_like() } else { treated.logical_not() };
        let likelihood = predicted.where_self(&bits.to_kind(Kind::Bool), &(predicted.neg() + 1.0));
        (predicted.where_self(&unseen, &bits), Some(likelihood.masked_fill(&unseen, 1.0)))
    }
}

#[cfg(test)]
mod tests {
    use towerctl_learn::stream;

    use super::*;
    use crate::tensors::{assert_near, numbers};

    fn domain(fully_observed: bool) -> Tuberculosis {
        let (adherence, enrolled_before) = (None, None);
        let patients = Patients {
            adherence,
            enrolled_before,
            effect_size: 0.4,
            start_adhering: false,
            fully_observed,
        };
        Tuberculosis {
            count: 2,
            patients,
            habits: Tuberculosis::synthetic_habits(&mut stream(0, 0)),
        }
    }

    #[test]
    fn treatment_and_yesterdays_dose_both_help_a_drawn_patient() {
        let domain = domain(false);
        let mut rng = stream(1, 0);
        for _ in 0..100 {
            let own = domain.draw(&mut rng).unwrap();
            assert!(own[5] >= own[1] && own[7] >= own[3], "{own:?}");
            assert!(own[1] - own[3] <= 0.05 && own[5] - own[7] <= 0.05, "{own:?}");
            assert!(own.chunks(2).all(|row| (row[0] + row[1] - 1.0).abs() < 1e-12));
        }
    }

    #[test]
    fn what_is_seen_replaces_the_belief_and_gives_the_likelihood() {
        let theta =
            Tensor::from_slice(&[0.9, 0.1, 0.5, 0.5, 0.6, 0.4, 0.2, 0.8].repeat(2)).view([2, 8]);
        let [treated, signal] = [1_i64, 0b10].map(|only| Tensor::from_slice(&[only]));
        let before = Tensor::from_slice2(&[[0.25, 0.5]]);
        for (fully, beliefs, likelihoods) in
            [(false, [0.2, 1.0], [1.0, 0.6]), (true, [0.0, 1.0], [0.8, 0.6])]
        {
            let (belief, likelihood) = domain(fully).observe(&theta, &before, &treated, &signal);
            assert_near(&numbers(&belief), &beliefs, 1e-12);
            assert_near(&numbers(&likelihood.unwrap()), &likelihoods, 1e-12);
        }
    }
}
