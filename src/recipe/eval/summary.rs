//! What an evaluation's episodes add up to, as metrics and as text.

use std::{collections::BTreeMap, fmt};

use towerctl_kinds::Protocol;
use towerctl_learn::training::Report;
use towerctl_run::Episode;

use crate::episodes::Estimate;

pub(super) struct EvalSummary<'a> {
    pub played: &'a [Episode],
    pub protocol: Protocol,
    pub total_floors: u32,
}

impl EvalSummary<'_> {
    /// Until all have ended, means are reported only if they and the `running` ones suffice.
    pub fn report(&self, running: &[Episode], planned: usize, report: &mut Report) {
        report.add("episodes", self.played.len() as f64);
        let estimate = Estimate::of(self.played.iter().chain(running));
        if self.played.len() < planned && !estimate.is_sound(Estimate::MIN_EPISODES) {
            return;
        }
        if self.protocol == Protocol::Floors {
            return estimate.report_mean(report, "solved", |episode| is_solved(episode).into());
        }
        estimate.report_mean(report, "mean_floor", floor);
        estimate.report_floor_margin(report);
        report.add("best_floor", self.played.iter().chain(running).map(floor).fold(0.0, f64::max));
        estimate.report_mean(report, "mean_reward", |episode| episode.reward.into());
    }

    /// For each floor that was played, how many episodes cleared it and how many tried.
    fn clearances(&self) -> BTreeMap<u32, (usize, usize)> {
        let mut floors = BTreeMap::<_, (usize, usize)>::new();
        for episode in self.played {
            let last = match self.protocol {
                Protocol::Floors => episode.start_floor,
                Protocol::Seeds | Protocol::Official => episode.floor.min(self.total_floors - 1),
            };
            for floor in episode.start_floor..=last {
                let (cleared, tried) = floors.entry(floor).or_default();
                *cleared += usize::from(episode.floor > floor);
                *tried += 1;
            }
        }
        floors
    }

    fn by_seed(&self) -> BTreeMap<u32, BTreeMap<u32, &Episode>> {
        let mut seeds = BTreeMap::<_, BTreeMap<_, _>>::new();
        for episode in self.played {
            seeds.entry(episode.seed).or_default().insert(episode.start_floor, episode);
        }
        seeds
    }

    fn write_seeds(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protocol {
            Protocol::Seeds => {}
            Protocol::Official => {
                writeln!(out, "\n seed  floor  reward")?;
                for episode in self.by_seed().into_values().flat_map(BTreeMap::into_values) {
                    let Episode { seed, floor, reward, .. } = episode;
                    writeln!(out, "{seed:5}  {floor:5}  {reward:6.1}")?;
                }
            }
            Protocol::Floors => {
                let floors = self.clearances().into_keys().map(|floor| format!("{floor:3}"));
                writeln!(out, "\n# is solved\n seed{}", String::from_iter(floors))?;
                for (seed, floors) in self.by_seed() {
                    let mark = |episode| if is_solved(episode) { "  #" } else { "  ." };
                    writeln!(out, "{seed:5}{}", String::from_iter(floors.into_values().map(mark)))?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for EvalSummary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "floor  tried  cleared")?;
        for (floor, (cleared, tried)) in self.clearances() {
            writeln!(out, "{floor:5}  {tried:5}  {:6.0}%", 100.0 * cleared as f64 / tried as f64)?;
        }
        self.write_seeds(out)?;

        let mut ends = BTreeMap::<_, usize>::new();
        self.played.iter().for_each(|episode| *ends.entry(&episode.end).or_default() += 1);
        let ends: Vec<_> = ends.into_iter().map(|(end, count)| format!("{count} {end}")).collect();
        writeln!(out, "\nends: {}", ends.join(", "))?;

        let count = self.played.len();
        if self.protocol == Protocol::Floors {
            let solved = self.played.iter().filter(|episode| is_solved(episode)).count();
            return write!(out, "solved {solved} of {count}");
        }
        let estimate = Estimate::of(self.played);
        let mean = estimate.mean(floor);
        let interval =
            estimate.margin(floor).map(|margin| format!(" ± {margin:.2} (95% interval)"));
        let interval = interval.unwrap_or_default();
        write!(out, "mean floor {mean:.2}{interval}, episodes: {count}")
    }
}

fn is_solved(episode: &Episode) -> bool {
    episode.floor > episode.start_floor
}

fn floor(episode: &Episode) -> f64 {
    episode.floor.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(protocol: Protocol, played: &[(u32, u32, u32, &str)]) -> String {
        let episode = |&(seed, start_floor, floor, end): &(u32, u32, u32, &str)| Episode {
            floor,
            reward: floor as f32,
            steps: 1,
            end: end.to_owned(),
            ..Episode::beginning(0, seed, start_floor)
        };
        let played = &Vec::from_iter(played.iter().map(episode));
        EvalSummary { played, protocol, total_floors: 3 }.to_string()
    }

    #[test]
    fn whole_episodes_give_clear_rates_ends_and_an_interval() {
        let played = [
            (1, 0, 3, "finished"),
            (2, 0, 1, "fell"),
            (3, 0, 1, "fell"),
            (4, 0, 0, "time_out"),
            (5, 0, 0, "fell"),
        ];
        let expected = "floor  tried  cleared\n    0      5      60%\n    1      3      33%\n    2      1     100%\n\n\
                        ends: 3 fell, 1 finished, 1 time_out\n\
                        mean floor 1.00 ± 1.52 (95% interval), episodes: 5";
        assert_eq!(text(Protocol::Seeds, &played), expected);
    }

    #[test]
    fn single_floors_give_a_table_of_seeds() {
        let played =
            [(8, 2, 2, "fell"), (7, 2, 3, "finished"), (7, 1, 1, "fell"), (8, 1, 2, "cleared")];
        let text = text(Protocol::Floors, &played);
        assert!(text.contains(" seed  1  2\n    7  .  #\n    8  #  .\n"), "{text}");
        assert!(text.ends_with("solved 2 of 4"), "{text}");
    }
}
