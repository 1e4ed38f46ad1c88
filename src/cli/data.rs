//! `towerctl data`: what the data sets hold, and what is wrong with them.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use indicatif::ProgressBar;
use serde_json::json;
use towerctl_kinds::Play;
use towerctl_run::Home;
use towerctl_tower::{
    Label,
    data::{DataSets, Split, SplitStats},
};

use crate::{
    options::Preset,
    output::{self, or_dash},
};

#[derive(Subcommand)]
pub enum Command {
    /// Count the recordings and labels of each split
    Stats(Arguments),
    /// Read every file, name each that training would skip, and fail if there is one
    Check(Arguments),
}

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    preset: Preset,
    /// Print an object as JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self, home: Home) -> Result<()> {
        let (Self::Stats(arguments) | Self::Check(arguments)) = &self;
        let sets = DataSets::open(&arguments.preset.layers(&home)?.read::<Play>()?.data, &home)?;
        match self {
            Self::Stats(arguments) => arguments.stats(&sets),
            Self::Check(arguments) => arguments.check(&sets),
        }
    }
}

impl Arguments {
    fn stats(&self, sets: &DataSets) -> Result<()> {
        let [train, test] = Split::ALL.map(|split| SplitStats::of(sets, split));
        if self.json {
            return output::json(&json!({
                "recordings_dir": sets.recordings_dir.to_string_lossy(),
                "labels_dir": sets.labels_dir.to_string_lossy(),
                "train": train,
                "test": test,
                "skipped": sets.skipped().collect::<Vec<_>>(),
            }));
        }
        describe_folders(sets)?;
        let row = |name: &str, cell: &dyn Fn(&SplitStats) -> String| {
            [name.to_owned(), cell(&train), cell(&test)]
        };
        let rounded = |value: Option<f64>| or_dash(value.map(|value| format!("{value:.2}")));
        let totals = [
            row("episodes", &|split| split.episodes.to_string()),
            row("frames", &|split| split.frames.to_string()),
            row("mean final floor", &|split| rounded(split.mean_floor)),
            row("best floor", &|split| or_dash(split.best_floor)),
            row("mean reward", &|split| rounded(split.mean_reward)),
            row("action entropy, nats", &|split| rounded(split.action_entropy)),
            row("actions outside the 12", &|split| split.other_actions.to_string()),
            row("labelled frames", &|split| split.labelled_frames.to_string()),
        ];
        let labels = Label::ALL.map(|label| {
            row(&format!("  {label}"), &|split| split.labels[label as usize].to_string())
        });
        output::headed(["", "TRAIN", "TEST"], totals.into_iter().chain(labels))?;
        match sets.skipped().count() {
            0 => Ok(()),
            count => say!("{count} skipped: `towerctl data check` names them"),
        }
    }

    fn check(&self, sets: &DataSets) -> Result<()> {
        let progress = ProgressBar::new(sets.frame_count() as u64);
        let audit = sets.audit(|| progress.inc(1));
        progress.finish_and_clear();
        if self.json {
            output::json(&audit)?;
        } else {
            describe_folders(sets)?;
            audit.notes.iter().try_for_each(|note| say!("note: {note}"))?;
            audit.skipped.iter().try_for_each(|skipped| say!("skipped: {skipped}"))?;
            say!("{} frames read, {} skipped", audit.frames_read, audit.skipped.len())?;
        }
        ensure!(audit.skipped.is_empty(), "training leaves out what is skipped, and uses the rest");
        ensure!(
            audit.frames_read > 0,
            "there is no data. Make some with `towerctl start demos` or `towerctl record`"
        );
        Ok(())
    }
}

fn describe_folders(sets: &DataSets) -> Result<()> {
    let recordings = sets.recordings.recordings.iter().any(|recording| recording.is_scripted());
    let labels = sets.labels.frames.iter().any(|frame| frame.is_scripted());
    let noting = |holds: bool, note| if holds { note } else { "" };
    output::facts([
        (
            "recordings",
            format!("{}{}", sets.recordings_dir.display(), noting(recordings, " (scripted)")),
        ),
        ("labels", format!("{}{}", sets.labels_dir.display(), noting(labels, " (computed)"))),
    ])
}
