//! Playing a recording's actions again, to see whether the game still does the same.

use anyhow::Result;
use towerctl_tower::data::Recording;
use towerctl_tower::{Frame, SingleGame, Start};

/// Rewards are stored as decimals.
const REWARD_TOLERANCE: f32 = 1e-4;

/// The first difference, if there is one.
pub fn verify(recording: &Recording, game: &mut SingleGame) -> Result<Option<String>> {
    let first = game.reset(Start { seed: recording.seed, floor: recording.start_floor })?;
    // Unity's pixels depend on the graphics driver.
    let compares_frames = game.tower().is_some();
    let frame_difference = |index: usize, played: &Frame| -> Result<_> {
        let pixels =
            if compares_frames { differing_pixels(&recording.frame(index)?, played) } else { 0 };
        Ok((pixels > 0).then(|| format!("frame {index} differs in {pixels} pixels")))
    };
    if let Some(difference) = frame_difference(0, &first.frame)? {
        return Ok(Some(difference));
    }
    let steps = recording.actions.len();
    for (index, (&action, &reward)) in recording.actions.iter().zip(&recording.rewards).enumerate()
    {
        let step = game.step(action)?;
        let difference = if (step.reward - reward).abs() > REWARD_TOLERANCE {
            Some(format!("step {index} ({action}) pays {}, and {reward} was recorded", step.reward))
        } else if let Some(end) = step.end.filter(|_| index + 1 < steps) {
            Some(format!(
                "the episode ends ({end}) at step {index}, and {steps} steps were recorded"
            ))
        } else {
            frame_difference(index + 1, &step.observation.frame)?
        };
        if difference.is_some() {
            return Ok(difference);
        }
    }
    Ok(None)
}

fn differing_pixels(left: &Frame, right: &Frame) -> usize {
    let pairs = left.bytes().chunks(3).zip(right.bytes().chunks(3));
    pairs.filter(|(left, right)| left != right).count()
}
