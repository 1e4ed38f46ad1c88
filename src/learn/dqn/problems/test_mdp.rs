//! Three cells that look different, with a reward that depends on the last one.

use std::sync::Arc;

use anyhow::Result;
use rand::RngExt;

use crate::{
    Generator,
    dqn::{Environment, Observation, Spaces, Step},
    stream,
};

/// Actions 0 to 2 go to that cell, and 3 stays.
#[derive(Clone)]
pub struct TestMdp {
    side: usize,
    stack: usize,
    max_time: u64,
    images: Arc<[Vec<f32>; 3]>,
    /// The latest cells, newest first, and the clock.
    pub(crate) state: ([usize; 4], u64),
}

impl TestMdp {
    /// It shows the latest `stack` cells, at most 4, and ends when its clock reaches `max_time`.
    pub fn new(side: usize, stack: usize, max_time: u64) -> Self {
        let mut rng = stream(0, 3);
        let images = [1..=50_u8, 100..=150, 150..=200].map(|shades| {
            let pixel = |_| f32::from(rng.random_range(shades.clone())) / 255.0;
            (0..side * side).map(pixel).collect()
        });
        Self { side, stack, max_time, images: images.into(), state: ([0; 4], 1) }
    }

    fn observe(&self) -> Observation {
        let shown = &self.state.0[..self.stack];
        let channels = |pixel| shown.iter().map(move |&cell| self.images[cell][pixel]);
        Observation::Numbers((0..self.side * self.side).flat_map(channels).collect())
    }
}

impl Environment for TestMdp {
    fn spaces(&self) -> Spaces {
        Spaces { observation: vec![self.side, self.side, self.stack], actions: 4 }
    }

    fn discount(&self) -> f64 {
        0.99
    }

    fn reset(&mut self, _: &mut Generator) -> Result<Observation> {
        self.state = ([0; 4], 1);
        Ok(self.observe())
    }

    fn act(&mut self, action: usize, _: &mut Generator) -> Result<Step> {
        let ([left, second, third, _], clock) = self.state;
        let entered = if action == 3 { left } else { action };
        self.state = ([entered, left, second, third], clock + 1);
        let reward = [-0.1, 0.0, 0.1][entered] * if left == 1 { -10.0 } else { 1.0 };
        Ok(Step { observation: self.observe(), reward, terminal: clock + 1 >= self.max_time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_sequences_of_five_actions_give_the_reference_returns() {
        let mut mdp = TestMdp::new(5, 4, 6);
        let mut rng = stream(0, 0);
        let play = |sequence: usize| {
            mdp.reset(&mut rng).unwrap();
            let earn = |time: i32| {
                let step = mdp.act(sequence >> (2 * time) & 3, &mut rng).unwrap();
                assert_eq!(step.terminal, time == 4);
                0.99_f64.powi(time) * step.reward
            };
            (0..5).map(earn).sum()
        };
        let returns: Vec<f64> = (0..1024).map(play).collect();
        let best = returns[0b10_00_01_00_01];
        assert!((best - 2.056359).abs() < 1e-6 && returns.iter().all(|&other| other <= best));
        assert!((returns.iter().sum::<f64>() / 1024.0 + 0.033192).abs() < 1e-6);
    }
}
