//! A tiger behind one of two doors, which can only be heard, and not always rightly.

use anyhow::Result;
use rand::RngExt;

use crate::{
    Generator,
    dqn::{Environment, Observation, QNetwork, Spaces, Step},
};

/// The actions are to listen, and to open the left or the right door. It never ends.
#[derive(Clone)]
pub struct Tiger {
    /// For listening, the tiger's door and the other door.
    rewards: [f64; 3],
    accuracy: f64,
    shows_opening: bool,
    pub(crate) is_right: bool,
}

impl Tiger {
    pub const LISTEN: usize = 0;

    pub fn new(rewards: [f64; 3], accuracy: f64) -> Self {
        Self { rewards, accuracy, shows_opening: false, is_right: false }
    }

    /// As a stored `network` sees it. One of format 1 may take a second number, which is 1 if
    /// the agent has just opened a door.
    #[must_use]
    pub fn seen_by(self, network: Option<&QNetwork>) -> Self {
        let shows_opening = network.is_some_and(|it| it.shape().spaces.observation == [2]);
        Self { shows_opening, ..self }
    }

    fn hear(&self, has_opened: bool, rng: &mut Generator) -> Observation {
        let is_true = rng.random_bool(if has_opened { 0.5 } else { self.accuracy });
        [self.is_right == is_true, has_opened].map(f32::from)[..=self.shows_opening.into()].into()
    }
}

impl Environment for Tiger {
    fn spaces(&self) -> Spaces {
        Spaces { observation: vec![1 + usize::from(self.shows_opening)], actions: 3 }
    }

    fn discount(&self) -> f64 {
        0.95
    }

    fn reset(&mut self, rng: &mut Generator) -> Result<Observation> {
        self.is_right = rng.random();
        Ok(self.hear(false, rng))
    }

    fn act(&mut self, action: usize, rng: &mut Generator) -> Result<Step> {
        let [listening, eaten, safe] = self.rewards;
        let mut reward = listening;
        let opens = action != Self::LISTEN;
        if opens {
            reward = if (action == 2) == self.is_right { eaten } else { safe };
            self.is_right = rng.random();
        }
        Ok(Step { observation: self.hear(opens, rng), reward, terminal: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Compute, dqn::QShape, stream};

    /// The mean discounted return of opening once one side has been heard `lead` times more.
    fn counting(mut tiger: Tiger, lead: i32) -> f64 {
        const EPISODES: u32 = 4000;
        let mut rng = stream(0, 0);
        let mut total = 0.0;
        let vote = |heard| if heard == Observation::from([1.0]) { 1 } else { -1 };
        for _ in 0..EPISODES {
            let mut count = vote(tiger.reset(&mut rng).unwrap());
            for time in 0..200 {
                let action = if i32::abs(count) < lead { 0 } else { 1 + usize::from(count < 0) };
                let step = tiger.act(action, &mut rng).unwrap();
                count = if action == Tiger::LISTEN { count + vote(step.observation) } else { 0 };
                total += 0.95_f64.powi(time) * step.reward;
            }
        }
        total / f64::from(EPISODES)
    }

    #[test]
    fn a_stored_network_with_a_second_input_is_shown_its_openings() {
        let rng = &mut stream(0, 0);
        let spaces = Spaces { observation: vec![2], actions: 3 };
        let shape =
            QShape { layers: "dense:3".parse().unwrap(), spaces, history: 1, dueling: false };
        let network = QNetwork::new(shape, rng, Compute::CPU).unwrap();
        let mut tiger = Tiger::new([0.0; 3], 1.0).seen_by(Some(&network));

        assert_eq!(tiger.spaces(), network.shape().spaces);
        assert_eq!(tiger.act(Tiger::LISTEN, rng).unwrap().observation, [0.0, 0.0].into());
        let opened = tiger.act(1, rng).unwrap().observation;
        assert!([[0.0, 1.0].into(), [1.0, 1.0].into()].contains(&opened));
    }

    #[test]
    fn the_best_policies_earn_the_reference_values() {
        // Three standard errors.
        assert!((counting(Tiger::new([-1.0, -100.0, 10.0], 0.85), 2) - 21.443546).abs() < 1.5);
        assert!((counting(Tiger::new([0.01, -1.0, 0.1], 0.8), 3) - 0.439395).abs() < 0.01);
    }
}
