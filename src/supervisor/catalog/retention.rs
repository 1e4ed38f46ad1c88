//! Which of a job's checkpoints may go.

use crate::CheckpointView;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum History {
    /// Keep about two checkpoints for each doubling of age.
    Thin,
    Drop,
}

/// Why the user or another job still wants the checkpoint, if so.
pub fn protection(view: &CheckpointView) -> Option<String> {
    if let Some(tag) = view.tags.first() {
        Some(format!("it is tagged {tag} (`towerctl checkpoints untag {tag}`)"))
    } else if view.pinned {
        Some(format!("it is pinned (`towerctl checkpoints unpin {}`)", view.reference.id.short()))
    } else {
        let jobs: Vec<_> = view.dependants.iter().map(ToString::to_string).collect();
        (!jobs.is_empty()).then(|| format!("it is needed by {}", jobs.join(", ")))
    }
}

/// `views` are one job's, by step. The newest `keep`, the best and the protected always stay,
/// and so does whatever a user's program has saved.
pub fn surplus(
    mut views: Vec<CheckpointView>,
    keep: usize,
    history: History,
) -> Vec<CheckpointView> {
    let newest = views.last().map_or(0, |view| view.reference.step);
    views.truncate(views.len().saturating_sub(keep));
    let mut earlier = None;
    views.retain(|view| {
        let step = view.reference.step;
        let is_history = history == History::Thin && opens_stretch(earlier, step, newest);
        earlier = Some(step);
        !is_history && !view.best && view.external.is_none() && protection(view).is_none()
    });
    views
}

/// Steps are cut into stretches that widen with age, and the first checkpoint in each is kept.
/// Widths are powers of two, so stretches only ever merge, and no gap grows by surprise.
fn opens_stretch(earlier: Option<u64>, step: u64, newest: u64) -> bool {
    let width_bits = newest.saturating_sub(step).max(2).ilog2() - 1;
    earlier.is_none_or(|earlier| earlier >> width_bits != step >> width_bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_a_few_dozen_checkpoints_spread_over_all_of_it() {
        let mut kept: Vec<u64> = Vec::new();
        for newest in (100..=1_000_000).step_by(100) {
            kept.push(newest);
            let mut earlier = None;
            kept.retain(|&step| opens_stretch(earlier.replace(step), step, newest));
        }
        assert!((15..=40).contains(&kept.len()), "{kept:?}");
        assert_eq!(kept[0], 100);
        for pair in kept.windows(2) {
            let age = 1_000_000 - pair[0];
            assert!(pair[1] - pair[0] <= age / 2 + 200, "a gap after {}: {kept:?}", pair[0]);
        }
    }
}
