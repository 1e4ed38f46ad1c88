//! `towerctl-train`, the only program that loads libtorch. `towerctl` starts it for whatever runs
//! a network; users need not.

mod dispatch;
mod export;
mod fast_path;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use clap::{Args, Parser};
use towerctl_kinds::{Kind, Layers, RunFile};
use towerctl_learn::{
    Compute,
    training::{catching_panics, launch},
};
use towerctl_recipe::Prediction;
use towerctl_run::{
    Activity, CheckpointId, CheckpointRef, Exit, Home, JobName, files, settings::Assignment,
};
use towerctl_tower::data::Recording;

use self::dispatch::run_task;

#[derive(Parser)]
#[command(name = "towerctl-train", version, about = "The trainer behind towerctl")]
enum Command {
    /// Run a job from its run directory.
    Run {
        #[arg(long)]
        home: PathBuf,
        job: JobName,
    },
    /// Print a checkpoint's outputs on a recording.
    Predict {
        #[command(flatten)]
        checkpoint: CheckpointArgs,
        recording: PathBuf,
        #[arg(long)]
        json: bool,
    },
    /// Write a whole agent as TorchScript.
    Export(export::Arguments),
    /// Answer questions about frames on standard input, for `watch` and `label`.
    Serve {
        #[arg(long)]
        home: PathBuf,
        /// The checkpoints by role, as JSON.
        inputs: String,
    },
    /// Compute on the device that the settings pick, and name it.
    Device {
        /// As in device=cpu or precision=fp32.
        settings: Vec<Assignment>,
    },
    /// Compare CUDA graphs and fused kernels with the plain way, and fail if they differ.
    CheckFastPath {
        /// As in device=cuda:1 or precision=fp32.
        settings: Vec<Assignment>,
    },
    /// Print how fast frames reach a job's device with no network to wait for, as JSON.
    Feeding {
        #[arg(long)]
        home: PathBuf,
        job: JobName,
        /// In place of the job's own.
        #[arg(long)]
        threads: Option<usize>,
        /// For each figure.
        #[arg(long)]
        seconds: f64,
    },
    /// Print the operations a second of a large matrix product, computed as a job computes.
    MatrixRate {
        #[arg(long)]
        home: PathBuf,
        job: JobName,
    },
}

#[derive(Args)]
struct CheckpointArgs {
    #[arg(long)]
    home: PathBuf,
    #[arg(long)]
    job: JobName,
    #[arg(long)]
    step: u64,
    #[arg(long)]
    id: CheckpointId,
}

pub fn main() -> ExitCode {
    towerctl_learn::configure_process();
    let closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match execute(Command::parse()) {
        Ok(code) => code,
        Err(error) if error.downcast_ref().is_some_and(closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run { home, job } => {
            return match launch(&Home::locate(Some(home))?.run(&job), run_task) {
                Err(error) if files::is_disk_full(&error) => Ok(Exit::DISK_FULL.into()),
                Ok(Activity::Failed) => Ok(ExitCode::FAILURE),
                ended => ended.map(|_| ExitCode::SUCCESS),
            };
        }
        Command::Predict {
            checkpoint: CheckpointArgs { home, job, step, id },
            recording,
            json,
        } => {
            let home = Home::locate(Some(home))?;
            let reference = CheckpointRef { id, job, step };
            let predictions =
                towerctl_recipe::predict(&home, &reference, &Recording::open(&recording)?)?;
            let text =
                if json { serde_json::to_string(&predictions)? } else { table(&predictions) };
            writeln!(io::stdout(), "{text}")?;
        }
        Command::Export(arguments) => catching_panics(|| arguments.run())?,
        Command::Serve { home, inputs } => {
            let home = Home::locate(Some(home))?;
            let inputs = serde_json::from_str(&inputs)?;
            towerctl_recipe::serve(&home, &inputs, io::stdin().lock(), io::stdout())?;
        }
        Command::MatrixRate { home, job } => {
            let home = Home::locate(Some(home))?;
            let compute = Compute::of_job(&home, &RunFile::read(&home.run(&job))?)?;
            writeln!(io::stdout(), "{}", compute.matrix_rate())?;
        }
        Command::Device { settings } => {
            let compute = select(&settings)?;
            let path =
                compute.device.is_cuda().then(|| format!(", {}", fast_path::describe(compute)));
            writeln!(io::stdout(), "{compute}{}", path.unwrap_or_default())?;
        }
        Command::CheckFastPath { settings } => {
            catching_panics(|| towerctl_recipe::check_fast_path(select(&settings)?))?;
        }
        Command::Feeding { home, job, threads, seconds } => {
            let run = Home::locate(Some(home))?.run(&job);
            let mut run_file = RunFile::read(&run)?;
            run_file.threads = threads.or(run_file.threads);
            let time = Duration::try_from_secs_f64(seconds)?;
            let speeds = towerctl_recipe::time_feeding(&run, &run_file, time)?;
            writeln!(io::stdout(), "{}", serde_json::to_string(&speeds)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn select(settings: &[Assignment]) -> Result<Compute> {
    let shared = Layers::preset("full")?.with(settings).job(Kind::Finetune)?.shared;
    Compute::select(shared.device, shared.precision)
}

fn table(predictions: &[Prediction]) -> String {
    let row = |Prediction { step, logits, value }: &Prediction| {
        let value = value.map_or("-".to_owned(), |value| format!("{value:.3}"));
        let logits: String = logits.iter().map(|logit| format!(" {logit:7.3}")).collect();
        format!("\n{step:5} {value:>7} {logits}")
    };
    std::iter::once(" step   value   logits".to_owned())
        .chain(predictions.iter().map(row))
        .collect()
}
