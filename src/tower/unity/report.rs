//! Between the game's entries and our observations and steps.

use anyhow::{Context, Result, ensure};

use super::wire::{Dialect, Entry, Floats, Sensor};
use crate::{End, Frame, Observation, Step};

/// The vector is the key count one-hot in this many numbers, then the time left and the floor.
const KEY_COUNTS: usize = 6;
const TICKS_PER_STEP: i32 = 5;
const HIGHEST_FLOOR: f32 = 100.0;
/// Keys and doors pay a tenth, so only a floor pays this much in one step.
const FLOOR_REWARD: f32 = 0.99;

pub fn observation(entry: &Entry) -> Result<Observation> {
    let png = entry.sensors.iter().find_map(|sensor| sensor.png.as_ref()).or(entry.images.first());
    let sensed = entry.sensors.iter().find_map(|sensor| sensor.floats.as_ref());
    let vector = sensed.map_or(&entry.vector, |floats| &floats.values);
    let (one_hot, &[time_left, floor]) = vector.split_at(KEY_COUNTS.min(vector.len())) else {
        anyhow::bail!("its vector has {} numbers instead of {}", vector.len(), KEY_COUNTS + 2);
    };
    ensure!(
        time_left.is_finite() && (0.0..=HIGHEST_FLOOR).contains(&floor),
        "it has {time_left} ticks left on floor {floor}"
    );
    let keys = one_hot.iter().position(|&bit| bit > 0.5).unwrap_or(0) as u8;
    let mut frame = Frame::from_png(png.context("it holds no PNG frame")?)?;
    frame.draw_bars(keys, time_left as i32);
    Ok(Observation { frame, keys, time_left: time_left as i32, floor: floor as u32 })
}

/// The step that led from `previous` to `entry`.
pub fn step(
    entry: &Entry,
    previous: &Observation,
    dialect: Dialect,
    total_floors: u32,
) -> Result<Step> {
    let reward = entry.reward;
    ensure!(reward.is_finite(), "its reward is {reward}");
    let mut observation = match dialect {
        // That entry shows the next episode already, so the last frame stands in.
        Dialect::V3 if entry.done => Observation {
            time_left: previous.time_left.saturating_sub(TICKS_PER_STEP),
            ..previous.clone()
        },
        _ => observation(entry)?,
    };
    let end = entry.done.then(|| {
        if reward > FLOOR_REWARD && previous.floor + 1 >= total_floors {
            // As in the built-in tower, the last floor counts once it is cleared.
            observation.floor = previous.floor + 1;
            End::Finished
        } else {
            observation.floor = observation.floor.max(previous.floor);
            let expired = observation.time_left <= 0 || previous.time_left <= TICKS_PER_STEP;
            if expired { End::TimeOut } else { End::Unknown }
        }
    });
    Ok(Step { observation, reward, end })
}

/// What a v4 game would send for `step`.
pub fn entry(step: &Step, episode: i32) -> Entry {
    let Observation { frame, keys, time_left, floor } = &step.observation;
    let side = Frame::SIDE as i32;
    let png = Some(frame.to_png());
    let camera = Sensor { shape: vec![side, side, 3], is_png: true, png, floats: None };
    let mut values = vec![0.0; KEY_COUNTS];
    values[usize::from(*keys).min(KEY_COUNTS - 1)] = 1.0;
    values.extend([*time_left as f32, *floor as f32]);
    let shape = vec![values.len() as i32];
    let vector = Sensor { shape, floats: Some(Floats { values }), ..Sensor::default() };
    let (reward, done) = (step.reward, step.end.is_some());
    Entry { reward, done, episode, sensors: vec![camera, vector], ..Entry::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(floor: u32, time_left: i32) -> Observation {
        let mut frame = Frame::black();
        frame.draw_bars(2, time_left);
        Observation { frame, keys: 2, time_left, floor }
    }

    fn ending(observation: Observation, reward: f32) -> Entry {
        entry(&Step { observation, reward, end: Some(End::Unknown) }, 0)
    }

    #[test]
    fn every_form_of_end_keeps_the_floor_that_was_reached() {
        let next_episode = seen(0, 3000);
        for (dialect, previous, last, reward, expected) in [
            (Dialect::V4, seen(3, 4), seen(3, 0), 0.0, (End::TimeOut, 3)),
            (Dialect::V4, seen(3, 900), seen(3, 897), 0.0, (End::Unknown, 3)),
            (Dialect::V4, seen(9, 900), seen(9, 897), 1.0, (End::Finished, 10)),
            (Dialect::V3, seen(3, 4), next_episode.clone(), 0.0, (End::TimeOut, 3)),
            (Dialect::V3, seen(3, 900), next_episode.clone(), 0.0, (End::Unknown, 3)),
            (Dialect::V3, seen(9, 900), next_episode.clone(), 1.0, (End::Finished, 10)),
        ] {
            let step = step(&ending(last, reward), &previous, dialect, 10).unwrap();
            assert_eq!((step.end.unwrap(), step.observation.floor), expected);
        }
    }

    #[test]
    fn numbers_that_would_poison_training_are_refused() {
        let refusal = |entry: Entry| step(&entry, &seen(0, 9), Dialect::V4, 10).unwrap_err();
        assert!(refusal(ending(seen(0, 9), f32::NAN)).to_string().contains("reward is NaN"));
        assert!(refusal(ending(seen(4000, 9), 0.0)).to_string().contains("floor 4000"));
        assert!(refusal(Entry::default()).to_string().contains("0 numbers"));
    }
}
