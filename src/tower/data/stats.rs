//! What one split of the data holds, in figures.

use serde::{Serialize, Serializer};

use super::{DataSets, Split};
use crate::{Action, Label};

/// Means and the best floor are `None` where there are no recordings.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SplitStats {
    pub episodes: usize,
    pub frames: usize,
    /// Of the floor on which each recording ends.
    pub mean_floor: Option<f64>,
    pub best_floor: Option<u32>,
    /// Of each recording's total.
    pub mean_reward: Option<f64>,
    /// In nats, of how often each action is taken.
    pub action_entropy: Option<f64>,
    /// Actions outside a policy's 12.
    pub other_actions: usize,
    pub labelled_frames: usize,
    #[serde(serialize_with = "by_label")]
    pub labels: [usize; Label::COUNT],
}

impl SplitStats {
    pub fn of(sets: &DataSets, split: Split) -> Self {
        let recordings =
            || sets.recordings.recordings.iter().filter(|recording| recording.split() == split);
        let labelled = || sets.labels.frames.iter().filter(|frame| frame.split() == split);
        let floors = || recordings().map(|recording| recording.final_floor());
        let rewards = recordings().flat_map(|recording| &recording.rewards).copied();
        let episodes = recordings().count();
        let per_episode = |total: f64| (episodes > 0).then(|| total / episodes as f64);
        Self {
            episodes,
            frames: recordings().map(|recording| recording.frame_count()).sum(),
            mean_floor: per_episode(floors().map(f64::from).sum()),
            best_floor: floors().max(),
            mean_reward: per_episode(rewards.map(f64::from).sum()),
            action_entropy: entropy(recordings().flat_map(|recording| &recording.actions)),
            other_actions: recordings().map(|recording| recording.other_actions()).sum(),
            labelled_frames: labelled().count(),
            labels: Label::ALL.map(|label| labelled().filter(|frame| frame.labels[label]).count()),
        }
    }
}

fn entropy<'a>(actions: impl Iterator<Item = &'a Action>) -> Option<f64> {
    let mut counts = [0.0_f64; Action::COUNT];
    for action in actions {
        counts[usize::from(action.index())] += 1.0;
    }
    let total: f64 = counts.iter().sum();
    let taken = counts.iter().filter(|&&count| count > 0.0);
    (total > 0.0).then(|| taken.map(|count| count / total * (total / count).ln()).sum())
}

fn by_label<S: Serializer>(
    counts: &[usize; Label::COUNT],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Label::ALL.iter().zip(counts))
}
