//! `towerctl checkpoints list`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use towerctl_run::{CheckpointRef, Home, JobName, checkpoint::Evaluation};
use towerctl_supervisor::{CheckpointView, Client};

use crate::output::{self, or_dash};

#[derive(Args)]
pub struct Arguments {
    job: Option<JobName>,
    /// Print an array of checkpoints as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let views = client.checkpoints(self.job.as_ref())?;
        if self.json {
            output::json(&views.iter().map(|view| to_json(client.home(), view)).collect::<Vec<_>>())
        } else if views.is_empty() {
            say!("No checkpoints yet.")
        } else {
            table(&views)
        }
    }
}

pub fn to_json(home: &Home, view: &CheckpointView) -> Value {
    let CheckpointRef { id, job, step } = &view.reference;
    json!({
        "id": id,
        "job": job,
        "step": step,
        "path": view.external.clone().unwrap_or_else(|| view.reference.path(home)),
        "tags": view.tags,
        "parents": view.parents.values().map(|parent| &parent.id).collect::<Vec<_>>(),
        "lineage": view.parents,
        "kind": view.kind,
        "model": view.model,
        "created": view.created,
        "bytes": view.bytes,
        "score": view.score,
        "evaluations": view.evaluations,
        "best": view.best,
        "pinned": view.pinned,
        "can_resume": view.can_resume,
        "dependants": view.dependants,
    })
}

pub fn table(views: &[CheckpointView]) -> Result<()> {
    let rows = views.iter().map(|view| {
        [
            view.reference.id.short().to_owned(),
            view.reference.job.to_string(),
            view.reference.step.to_string(),
            output::ago(view.created),
            output::size(view.bytes),
            or_dash(view.score.as_ref()),
            or_dash(view.evaluations.last().map(Evaluation::brief)),
            view.tags.join(","),
            notes(view),
        ]
    });
    output::headed(
        ["ID", "JOB", "STEP", "SAVED", "SIZE", "SCORE", "EVALUATION", "TAGS", "NOTES"],
        rows,
    )
}

pub fn notes(view: &CheckpointView) -> String {
    let notes = [
        (view.best && view.score.is_some(), "best"),
        (view.pinned, "pinned"),
        (!view.can_resume, "weights only"),
    ];
    let notes = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| (*note).into());
    let file = view.external.as_ref().and_then(|path| path.file_name());
    output::joined(notes.chain(file.map(|name| name.to_string_lossy())), ", ")
}
