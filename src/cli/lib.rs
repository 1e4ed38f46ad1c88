//! The towerctl command line. Each command has a file with its `Arguments` and their `run`.

#[macro_use]
mod output;

mod bench;
mod checkpoints;
mod compare;
mod completions;
mod control;
mod data;
mod doctor;
mod events;
mod exec;
mod game_check;
mod import_log;
mod logs;
mod machine;
mod man;
mod metrics;
mod options;
mod pipeline;
mod play;
mod plot;
mod predict;
mod progress;
mod selection;
mod serve_tower;
mod settings;
mod start;
mod status;
mod supervisor;
mod wait;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use towerctl_run::{Home, JobName, settings::SettingsError};
use towerctl_supervisor::{StartedBy, keep};

/// A console for long reinforcement-learning runs. With no command it opens the console.
#[derive(Parser)]
#[command(name = "towerctl", version, max_term_width = 100)]
struct Cli {
    /// Folder of jobs, checkpoints and data [default: TOWERCTL_HOME, else ~/.local/share/towerctl]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Queue a job
    Start(start::Arguments),
    /// Run the remaining phases of the recipe, or of a pipeline of yours
    Pipeline(pipeline::Arguments),
    /// Queue any program as a job
    Exec(exec::Arguments),
    /// List the jobs, or describe one
    Status(status::Arguments),
    #[command(flatten)]
    Control(control::Command),
    /// Wait until a job has finished
    Wait(wait::Arguments),
    /// Print a job's output, episodes or events
    Logs(logs::Arguments),
    /// Print what has happened to every job lately
    Events(events::Arguments),
    /// Print every point of a job's curves as CSV
    Metrics(metrics::Arguments),
    /// Compare the settings of a sweep over their seeds, or two agents seed for seed
    Compare(compare::Arguments),
    /// Draw curves as a PNG or SVG file
    Plot(plot::Arguments),
    /// List, mark, check and use checkpoints
    #[command(subcommand)]
    Checkpoints(checkpoints::Command),
    /// Print a model's outputs on a recording
    Predict(predict::Arguments),
    /// Count and check the recordings and labels
    #[command(subcommand)]
    Data(data::Command),
    #[command(flatten)]
    Play(play::Command),
    /// Turn event files, CSV, JSON or printed logs into jobs with curves
    ImportLog(import_log::Arguments),
    /// Play the built-in tower for an ML-Agents trainer, in place of Unity's binary
    ServeTower(serve_tower::Arguments),
    /// List the settings of a kind of job, with their values and help
    Settings(settings::Arguments),
    /// Show the GPUs, the disk and what each job uses
    Machine(machine::Arguments),
    /// Check that this machine can train
    Doctor(doctor::Arguments),
    /// Time the built-in tower and each phase of training on this machine
    Bench(bench::Arguments),
    /// Inspect, run or stop the background process that watches the jobs
    #[command(subcommand)]
    Supervisor(supervisor::Command),
    /// Print a completion script for a shell
    Completions(completions::Arguments),
    /// Print the man page, or write one for each command
    Man(man::Arguments),
    /// Keep reading logs into the job that runs this. Only `import-log --follow` starts it
    #[command(hide = true)]
    Follow { paths: Vec<PathBuf> },
    /// Be the parent of one job. Only the supervisor and Slurm run this
    #[command(hide = true)]
    Keep {
        job: JobName,
        #[arg(long)]
        slurm: bool,
    },
}

impl Cli {
    fn run(self) -> Result<()> {
        let home = Home::locate(self.home)?;
        let Some(command) = self.command else { return towerctl_console::run(home) };
        match command {
            Command::Start(command) => command.run(home),
            Command::Pipeline(command) => command.run(home),
            Command::Exec(command) => command.run(home),
            Command::Status(command) => command.run(home),
            Command::Control(command) => command.run(home),
            Command::Wait(command) => command.run(home),
            Command::Logs(command) => command.run(home),
            Command::Events(command) => command.run(home),
            Command::Metrics(command) => command.run(home),
            Command::Compare(command) => command.run(home),
            Command::Plot(command) => command.run(home),
            Command::Checkpoints(command) => command.run(home),
            Command::Predict(command) => command.run(home),
            Command::Data(command) => command.run(home),
            Command::Play(command) => command.run(home),
            Command::ImportLog(command) => command.run(home),
            Command::ServeTower(command) => command.run(),
            Command::Settings(command) => command.run(home),
            Command::Machine(command) => command.run(home),
            Command::Doctor(command) => command.run(home),
            Command::Bench(command) => command.run(&home),
            Command::Supervisor(command) => command.run(home),
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
            Command::Follow { paths } => import_log::follow(&paths),
            Command::Keep { job, slurm } => {
                keep(&home.run(&job), if slurm { StartedBy::Slurm } else { StartedBy::Supervisor })
            }
        }
    }
}

/// Exits with 0 on success, 1 on failure and 2 on bad usage or settings.
pub fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let message = output::printable(&format!("{error:#}"));
            writeln!(std::io::stderr(), "error: {message}").ok();
            ExitCode::from(if is_usage(&error) { 2 } else { 1 })
        }
    }
}

fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<SettingsError>()
        || error.downcast_ref().is_some_and(towerctl_supervisor::Error::is_usage)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_commands_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
