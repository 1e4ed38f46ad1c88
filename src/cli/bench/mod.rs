//! `towerctl bench`: the speed of the tower and of each phase, measured on real jobs.

mod scratch;
mod tower;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, builder::PossibleValuesParser};
use serde::{Deserialize, Serialize};
use towerctl_kinds::{
    Layers, Model, ModelRole, Phase, Pipeline, RunFile, Settings, Task, preset_names,
};
use towerctl_run::{Home, RunDir, settings::Assignment};
use towerctl_tower::{DEFAULT_FLOORS, MAX_FLOORS};

use self::scratch::Scratch;
use crate::{options::Changes, output};

/// A small data set, and a frame cache that holds as little of it as of a large one.
const SETTINGS: [&str; 10] = [
    "demos.stop.updates=6",
    "demos.stop.time=none",
    "demos.steps=192",
    "demos.labels=100",
    "data.cache=2MB",
    "test.size=16",
    "checkpoint.updates=none",
    "checkpoint.time=none",
    "guard.disk=none",
    "final_rate=none",
];

/// Each one's name, phase and own setting.
const TRIALS: [(&str, &str, Option<&str>); 4] = [
    ("classifier", "classifier", None),
    ("clone", "clone", Some("cache_labels=false")),
    ("clone-cached", "clone", Some("cache_labels=true")),
    ("finetune", "low", None),
];

#[derive(Args)]
pub struct Arguments {
    /// Whose networks and batch sizes to time. config.toml is not read
    #[arg(long, default_value = "full", value_parser = PossibleValuesParser::new(preset_names()))]
    preset: String,
    #[command(flatten)]
    changes: Changes,
    /// Training time for each phase, which finishes the update that it is in
    #[arg(long, default_value = "15s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Results {
    /// As in `cpu in bf16, threads: 2`.
    compute: String,
    matrix_flops: f64,
    tower_steps_per_second: f64,
    /// On the floors with the largest rooms.
    high_tower_steps_per_second: f64,
    /// On one thread, and on all of a job's.
    feeding: Vec<Feeding>,
    phases: Vec<Timing>,
}

/// Frames a second that reach the device when no network has to be waited for.
#[derive(Serialize, Deserialize)]
struct Feeding {
    threads: usize,
    png: f64,
    cache: f64,
    games: f64,
}

#[derive(Serialize)]
struct Timing {
    name: &'static str,
    /// Trained frames, or played ones in a fine-tune. The median over the updates.
    frames_per_second: f64,
    /// Those of the linear layers and of direct convolution, of which Winograd's way skips most.
    flops: f64,
    time_shares: BTreeMap<String, f64>,
}

impl Arguments {
    pub fn run(self, home: &Home) -> Result<()> {
        let results = self.measure(home)?;
        if self.json { output::json(&results) } else { print(&results) }
    }

    fn settings(&self, phase: &Phase, own: Option<&str>) -> Result<Settings> {
        let mut ours = vec![Assignment::new("stop.time", humantime::format_duration(self.time))];
        for text in SETTINGS.into_iter().chain(own) {
            ours.push(text.parse().map_err(anyhow::Error::msg)?);
        }
        let layers = Layers::preset(&self.preset)?.with(&ours).with(&self.changes.set);
        layers.check_typed_for(&Pipeline::recipe().phases)?;
        Ok(layers.phase(phase, &[])?)
    }

    fn measure(&self, home: &Home) -> Result<Results> {
        let demos = Pipeline::recipe().named("demos")?;
        let mut scratch = Scratch::create(home)?;
        let (mut last_run, _) = scratch.run("demos", demos, self.settings(demos, None)?)?;
        let mut phases = Vec::new();
        let mut classifier = 0.0;
        for (name, phase, own) in TRIALS {
            output::note(&format!("timing {name}"));
            let phase = Pipeline::recipe().named(phase)?;
            let settings = self.settings(phase, own)?;
            let (run, checkpoint) = scratch.run(name, phase, settings.clone())?;
            let model: Model =
                checkpoint.manifest.contents.model.context("the job trained no network")?;
            if model.role == ModelRole::Classifier {
                classifier = model.forward_flops() as f64;
            }
            let frames_per_second = median_speed(&run)?;
            let work = flops_per_frame(&settings, model.forward_flops() as f64, classifier);
            let mut time_shares = run.read_status()?.unwrap_or_default().time_shares;
            time_shares.retain(|_, share| *share >= 0.005);
            let flops = frames_per_second * work;
            phases.push(Timing { name, frames_per_second, flops, time_shares });
            last_run = run;
        }
        let run_file = RunFile::read(&last_run)?;
        let status = last_run.read_status()?.unwrap_or_default();
        let precision = output::or_dash(run_file.precision);
        let threads = run_file.threads.unwrap_or(1);
        output::note("timing the feeding");
        let feeding = BTreeSet::from([1, threads]).into_iter();
        let feeding = feeding.map(|threads| scratch.feeding(&last_run, threads, self.time / 10));
        Ok(Results {
            compute: format!("{} in {precision}, threads: {threads}", status.device),
            matrix_flops: scratch.matrix_rate(&last_run)?,
            tower_steps_per_second: tower::steps_per_second(0..DEFAULT_FLOORS, self.time / 5),
            high_tower_steps_per_second: tower::steps_per_second(60..MAX_FLOORS, self.time / 5),
            feeding: feeding.collect::<Result<_>>()?,
            phases,
        })
    }
}

/// The median, so that warming up and filling caches count for as little as in a long job.
fn median_speed(run: &RunDir) -> Result<f64> {
    let mut speeds = Vec::new();
    towerctl_curves::live_lines(&run.metrics_path(), |line| {
        speeds.extend(line.get("fps"));
        anyhow::Ok(())
    })?;
    speeds.sort_by(f64::total_cmp);
    speeds.get(speeds.len() / 2).copied().context("the job finished no update")
}

/// `network` and `classifier` are the costs of a forward pass. Training on a frame costs three.
fn flops_per_frame(settings: &Settings, network: f64, classifier: f64) -> f64 {
    match &settings.task {
        Task::Classifier(task) => {
            let guessed =
                task.mixmatch().map_or(0, |mixmatch| mixmatch.frames * mixmatch.augmentations);
            network * (3.0 + guessed as f64 / (task.batch + guessed) as f64)
        }
        // The frames that only fill a segment's first memory are left out.
        Task::Clone(task) => 3.0 * network + if task.cache_labels { 0.0 } else { classifier },
        Task::Ppo(task) => {
            let played = task.steps * task.env.workers;
            let epochs = (task.minibatches * task.batch.min(played)) as f64 / played as f64;
            // The policy and the prior each look at every frame once more.
            network * (3.0 * epochs + 2.0) + classifier
        }
        _ => 0.0,
    }
}

fn print(results: &Results) -> Result<()> {
    say!("{}; matrix products run at {:.0} GFLOP/s", results.compute, results.matrix_flops / 1e9)?;
    say!(
        "tower: {:.0} rendered steps/s on one core, and {:.0} on floors 60 to 99\n",
        results.tower_steps_per_second,
        results.high_tower_steps_per_second
    )?;
    let row = |Feeding { threads, png, cache, games }: &Feeding| {
        [*threads as f64, *png, *cache, *games].map(|number| format!("{number:.0}"))
    };
    let heads = ["THREADS", "FRAMES/S FROM PNG", "FROM CACHE", "FROM GAMES"];
    output::headed(heads, results.feeding.iter().map(row))?;
    say!("")?;
    let row = |timing: &Timing| {
        let mut shares = Vec::from_iter(&timing.time_shares);
        shares.sort_by(|left, right| right.1.total_cmp(left.1));
        let shares = shares.iter().map(|(what, share)| format!("{what} {:.0}%", 100.0 * *share));
        [
            timing.name.to_owned(),
            format!("{:.0}", timing.frames_per_second),
            format!("{:.0}%", 100.0 * timing.flops / results.matrix_flops),
            output::joined(shares, ", "),
        ]
    };
    output::headed(
        ["PHASE", "FRAMES/S", "OF MATRIX RATE", "WHERE THE TIME GOES"],
        results.phases.iter().map(row),
    )
}
