//! A trainer's latest episodes, chosen by when they began, so that short ones are not favoured.

use serde::{Deserialize, Serialize};
use towerctl_run::Episode;

use super::Estimate;

/// If games are so often cut that no estimate is ever sound, this many times the usual is kept.
const MOST_KEPT: usize = 20;

/// In the order that they began, the running and the cut ones included.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct EpisodeWindow(Vec<Episode>);

impl EpisodeWindow {
    /// An episode that the worker was still playing has been lost in a restart.
    pub fn begin(&mut self, episode: Episode) {
        if let Some(lost) = self.running_on(episode.worker) {
            lost.end = Episode::CUT.to_owned();
        }
        self.0.push(episode);
    }

    /// Takes note of how far an episode has come, or of its end.
    pub fn advance(&mut self, episode: &Episode) {
        if let Some(known) = self.running_on(episode.worker) {
            known.clone_from(episode);
        }
    }

    /// From the fewest latest episodes that are worth `episodes`, or else from all.
    pub fn estimate(&self, episodes: usize) -> Estimate<'_> {
        Estimate::of(&self.0[self.surplus(episodes)..])
    }

    /// Forgets what no estimate of up to `episodes` needs.
    pub fn trim(&mut self, episodes: usize) {
        let running = self.0.iter().filter(|episode| episode.is_running()).count();
        let overflow = self.0.len().saturating_sub(MOST_KEPT * (episodes + running));
        self.0.drain(..self.surplus(episodes).max(overflow.min(self.oldest_running())));
    }

    /// How many of the oldest can be left out. Never a running one, which would favour the short.
    fn surplus(&self, episodes: usize) -> usize {
        let counts: Vec<_> = (1..=self.oldest_running()).collect();
        counts.partition_point(|&count| Estimate::of(&self.0[count..]).is_sound(episodes))
    }

    fn oldest_running(&self) -> usize {
        self.0.iter().position(Episode::is_running).unwrap_or(self.0.len())
    }

    fn running_on(&mut self, worker: usize) -> Option<&mut Episode> {
        self.0.iter_mut().rfind(|episode| episode.worker == worker).filter(|last| last.is_running())
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    const FLOORS: u32 = 25;
    const CLEAR_RATE: f64 = 0.92;
    const FLOOR_STEPS: u64 = 100;
    /// Waiting for the time to run out takes far longer than clearing a floor.
    const TIME_OUT_STEPS: u64 = 600;
    const WINDOW: usize = 100;

    /// The drawn floors and their margins, of a policy that never changes. Every game is lost
    /// halfway, as Unity's are in a restart.
    fn curve(workers: usize, updates: u64, seed: u64) -> Vec<(f64, f64)> {
        let mut rng = towerctl_learn::stream(seed, 0);
        let mut window = EpisodeWindow::default();
        // Each game's episode so far, with the floor and the step at which it will end.
        let mut games: Vec<Option<(Episode, u32, u64)>> = vec![None; workers];
        let mut points = Vec::new();
        for update in 0..updates {
            if update == updates / 2 {
                games.fill(None);
            }
            for (worker, game) in games.iter_mut().enumerate() {
                let (episode, last_floor, last_step) = game.get_or_insert_with(|| {
                    window.begin(Episode::beginning(worker, 0, 0));
                    let climbed = (0..FLOORS).take_while(|_| rng.random_bool(CLEAR_RATE));
                    let floor = climbed.count() as u32;
                    let lingers = rng.random_range(1..=TIME_OUT_STEPS);
                    let last_step = u64::from(floor) * FLOOR_STEPS + lingers;
                    (Episode::beginning(worker, 0, 0), floor, last_step)
                });
                episode.steps = (episode.steps + 64).min(*last_step);
                episode.floor = ((episode.steps / FLOOR_STEPS) as u32).min(*last_floor);
                if episode.steps == *last_step {
                    episode.end = "time_out".to_owned();
                }
                window.advance(episode);
                game.take_if(|(episode, ..)| episode.is_finished());
            }
            window.trim(WINDOW);
            let estimate = window.estimate(WINDOW);
            let floor = |episode: &Episode| f64::from(episode.floor);
            if estimate.is_sound(Estimate::MIN_EPISODES) {
                points.push((estimate.mean(floor), estimate.margin(floor).unwrap()));
            }
        }
        assert!(window.0.len() < 3 * (WINDOW + workers), "{} are kept", window.0.len());
        points
    }

    #[test]
    fn a_frozen_policy_draws_a_flat_curve_with_few_games_or_many_and_across_a_restart() {
        let truth: f64 = (1..=FLOORS).map(|floor| CLEAR_RATE.powi(floor as i32)).sum();
        for (workers, updates, seeds) in [(8, 500, 12), (512, 120, 3)] {
            let curves: Vec<_> = (0..seeds).map(|seed| curve(workers, updates, seed)).collect();
            // In margins, of which one is two standard errors.
            let error = |&(floor, margin): &(f64, f64)| (floor - truth) / margin;
            let errors: Vec<_> = curves.iter().flatten().map(error).collect();
            let within = errors.iter().filter(|error| error.abs() <= 1.0).count();
            let first = curves.iter().map(|curve| error(&curve[0])).sum::<f64>() / seeds as f64;

            assert!(errors.len() as u64 > seeds * updates / 2, "{} points", errors.len());
            assert!(within * 10 >= errors.len() * 9, "{within} of {}", errors.len());
            assert!(errors.iter().all(|error| error.abs() < 2.0), "{errors:?}");
            assert!(first.abs() < 0.6, "the first points are off by {first}");
        }
    }
}
