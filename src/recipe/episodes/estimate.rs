//! Means over whole episodes, by the estimator of Kaplan and Meier (1958).
//!
//! Short episodes end first, so a plain mean of those that have ended starts low and rises by
//! itself. Here an unfinished episode hands its weight on to those that lasted longer than it has.

use towerctl_learn::training::Report;
use towerctl_run::{Episode, student_95};

pub(crate) struct Estimate<'a> {
    /// A weight is how many of the episodes this one stands for: 1, if all are finished.
    weighted: Vec<(f64, &'a Episode)>,
    /// The share of the weight that unfinished episodes hold, having outlasted all the finished.
    /// They count as they stand.
    unresolved: f64,
}

impl<'a> Estimate<'a> {
    /// With fewer episodes behind it, a figure says too little to be drawn.
    pub const MIN_EPISODES: usize = 10;

    pub fn of(episodes: impl IntoIterator<Item = &'a Episode>) -> Self {
        let mut by_length: Vec<_> = episodes.into_iter().collect();
        by_length.sort_by_key(|episode| (episode.steps, !episode.is_finished()));
        let longest_finished = by_length.iter().rposition(|episode| episode.is_finished());

        let mut estimate = Self { weighted: Vec::new(), unresolved: 0.0 };
        let total = by_length.len() as f64;
        let mut unassigned = total;
        for (index, &episode) in by_length.iter().enumerate() {
            let outlasts_all = Some(index) > longest_finished;
            if episode.is_finished() || outlasts_all {
                let at_risk = by_length.len() - index;
                let weight = unassigned / at_risk as f64;
                unassigned -= weight;
                estimate.weighted.push((weight, episode));
                if outlasts_all {
                    estimate.unresolved += weight / total;
                }
            }
        }
        estimate
    }

    /// How many episodes of equal weight it is worth: Kish's effective sample size.
    pub fn episodes(&self) -> usize {
        let squares: f64 = self.weighted.iter().map(|(weight, _)| weight * weight).sum();
        (self.total().powi(2) / squares.max(1.0)).round() as usize
    }

    /// Whether it is worth `episodes`, and waits on so few that they can move it by only about half
    /// of its standard error.
    pub fn is_sound(&self, episodes: usize) -> bool {
        let worth = self.episodes();
        worth >= episodes.max(1) && self.unresolved * (worth as f64).sqrt() <= 0.5
    }

    pub fn mean(&self, of: impl Fn(&Episode) -> f64) -> f64 {
        let sum: f64 = self.weighted.iter().map(|(weight, episode)| weight * of(episode)).sum();
        sum / self.total()
    }

    /// Half the width of the mean's 95% interval. One episode has none.
    pub fn margin(&self, of: impl Fn(&Episode) -> f64) -> Option<f64> {
        let freedom = self.episodes() as f64 - 1.0;
        let mean = self.mean(&of);
        let variance = self.mean(|episode| (of(episode) - mean).powi(2));
        (freedom > 0.0).then(|| student_95(freedom) * (variance / freedom).sqrt())
    }

    fn total(&self) -> f64 {
        self.weighted.iter().map(|(weight, _)| weight).sum()
    }

    /// Reports the mean of `of` as the metric `name`, with the number of episodes behind it.
    pub fn report_mean(
        &self,
        report: &mut Report,
        name: &'static str,
        of: impl Fn(&Episode) -> f64,
    ) {
        report.add(name, self.mean(of));
        report.sample_sizes.push((name, self.episodes()));
    }

    /// Reports half the width of the mean floor's 95% interval, if it has one.
    pub fn report_floor_margin(&self, report: &mut Report) {
        if let Some(margin) = self.margin(|episode| episode.floor.into()) {
            report.add("floor_margin", margin);
            report.sample_sizes.push(("floor_margin", self.episodes()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn episodes(played: &[(u64, &str)]) -> Vec<Episode> {
        let episode = |&(steps, end): &(u64, &str)| Episode {
            steps,
            end: end.to_owned(),
            ..Episode::beginning(0, 0, 0)
        };
        played.iter().map(episode).collect()
    }

    #[test]
    fn an_unfinished_episode_hands_its_weight_to_the_longer_ones() {
        let played = episodes(&[(10, "fell"), (20, ""), (30, Episode::CUT), (50, "fell")]);
        let estimate = Estimate::of(&played);
        assert_eq!(estimate.mean(|episode| episode.steps as f64), 0.25 * 10.0 + 0.75 * 50.0);
        assert_eq!(estimate.episodes(), 2);
    }

    #[test]
    fn nothing_is_sound_while_the_long_episodes_are_still_running() {
        let played = episodes(&[[(10, "fell"); 50], [(500, ""); 50]].concat());
        assert!(!Estimate::of(&played).is_sound(1));
        assert!(!Estimate::of([]).is_sound(0));
        assert!(Estimate::of(&played[..51]).is_sound(50));
    }
}
