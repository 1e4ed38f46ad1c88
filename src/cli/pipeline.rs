//! `towerctl pipeline`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use towerctl_kinds::{PhaseName, Pipeline};
use towerctl_run::Home;
use towerctl_supervisor::{
    Client, Overview, PhaseState, PhaseView, Phases, PipelineView, WhichPipeline,
};

use crate::{options::Preset, output, progress, status};

#[derive(Args)]
pub struct Arguments {
    /// Run the phases of this TOML file [default: the pipeline that was run last, else the recipe]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Go back to the recipe
    #[arg(long, conflicts_with = "file")]
    recipe: bool,
    /// Run this phase alone, even if it is done
    #[arg(long)]
    phase: Option<PhaseName>,
    #[command(flatten)]
    preset: Preset,
    /// Show the progress until the last phase has finished
    #[arg(long)]
    wait: bool,
    /// Start nothing, and list the phases with their states
    #[arg(long, conflicts_with_all = ["recipe", "phase", "preset", "set", "wait"])]
    status: bool,
    /// Print the phases as JSON
    #[arg(long, conflicts_with = "wait")]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        if !self.status {
            let phases = self.phase.clone().map_or(Phases::Remaining, Phases::Only);
            let Preset { preset, changes } = &self.preset;
            let which = match &self.file {
                Some(file) => WhichPipeline::File(file.clone()),
                None if self.recipe => WhichPipeline::Recipe,
                None => WhichPipeline::Present,
            };
            let started = client.run_pipeline(which, &phases, preset.as_deref(), &changes.set)?;
            output::warn(&started.warnings);
            if !self.json {
                started.notes.iter().try_for_each(|note| say!("{}", output::printable(note)))?;
            }
        }
        let overview = if self.wait { self.follow(&mut client)? } else { client.overview()? };
        if let Some(file) = self.file.filter(|_| self.status) {
            let is_present = overview.pipeline.file == Pipeline::read(&file)?.file;
            ensure!(
                is_present,
                "{} is valid, but not the pipeline that this home last ran",
                file.display()
            );
        }
        if self.json { output::json(&overview.pipeline) } else { list(&overview) }?;
        match overview.pipeline.halted {
            Some(reason) if self.wait => bail!("{reason}"),
            _ => Ok(()),
        }
    }

    fn follow(&self, client: &mut Client) -> Result<Overview> {
        let is_awaited =
            |view: &&PhaseView| self.phase.as_ref().is_none_or(|phase| *phase == view.phase);
        progress::follow(client, |overview| {
            let PipelineView { phases, .. } = &overview.pipeline;
            let awaited = || phases.iter().filter(is_awaited);
            let running = || awaited().filter(|view| view.state == PhaseState::Running);
            let is_active = running().next().is_some() || awaited().any(|view| view.pending);
            is_active.then(|| running().filter_map(|view| view.job.clone()).collect())
        })
    }
}

fn list(overview: &Overview) -> Result<()> {
    let rows = overview.pipeline.phases.iter().map(|view| {
        let job = view.job.as_ref().and_then(|name| overview.job(name));
        let state = match job.filter(|_| view.state == PhaseState::Running) {
            Some(job) => job.state.to_string(),
            None if view.pending && view.state != PhaseState::Done => "waiting".to_owned(),
            None => view.state.to_string(),
        };
        [
            view.phase.to_string(),
            state,
            output::or_dash(view.job.as_ref()),
            output::or_dash(job.and_then(status::headline)),
            view.reason.clone().unwrap_or_default(),
        ]
    });
    output::headed(["PHASE", "STATE", "JOB", "METRIC", "NOTE"], rows)
}
