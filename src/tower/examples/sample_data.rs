//! Writes the sample data set: `cargo run -p towerctl-tower --example sample_data -- data`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use towerctl_tower::data::{RecordingWriter, SCRIPTED_VERSION, Split, draw_uid, write_label};
use towerctl_tower::{Label, ScriptedPlayer, Tower, TowerOptions};

/// Each recording's split, tower seed, starting floor and number of steps.
const RECORDINGS: [(Split, u32, u32, usize); 3] =
    [(Split::Train, 2000, 0, 70), (Split::Train, 2001, 5, 12), (Split::Test, 2002, 0, 20)];
/// Each split's first tower seed for labels, and how many frames show each label on purpose.
const LABELS: [(Split, u32, usize); 2] = [(Split::Train, 2100, 2), (Split::Test, 2200, 1)];
/// Every kind of object is found from this floor up.
const LABELLED_FLOOR: u32 = 10;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name the folder to write")?);
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for (split, seed, floor, steps) in RECORDINGS {
        record(&folder.join("recordings"), seed, draw_uid(&mut random, split), floor, steps)?;
    }
    for (split, first_seed, each) in LABELS {
        for (seed, label) in (first_seed..).zip(Label::ALL.repeat(each)) {
            label_first_sight(&folder.join("labels"), seed, draw_uid(&mut random, split), label)?;
        }
    }
    Ok(())
}

fn record(folder: &Path, seed: u32, uid: u32, floor: u32, steps: usize) -> Result<()> {
    let mut tower = Tower::new(seed, floor, TowerOptions::default());
    let mut player = ScriptedPlayer::new(seed.into());
    let first = tower.observe().frame;
    let mut writer = RecordingWriter::create(folder, seed, uid, floor, SCRIPTED_VERSION, &first)?;
    while writer.steps() < steps && tower.end().is_none() {
        let action = player.act(&tower);
        let step = tower.step(action);
        writer.push(action, step.reward, &step.observation.frame)?;
    }
    writer.finish().map(drop)
}

fn label_first_sight(folder: &Path, seed: u32, uid: u32, label: Label) -> Result<()> {
    let mut tower = Tower::new(seed, LABELLED_FLOOR, TowerOptions::default());
    let mut player = ScriptedPlayer::new(seed.into());
    let mut index = 0;
    while !tower.labels()[label] {
        anyhow::ensure!(tower.end().is_none(), "seed {seed} never shows the {label}");
        tower.advance(player.act(&tower));
        index += 1;
    }
    write_label(folder, seed, uid, index, &tower.observe().frame, tower.labels())
}
