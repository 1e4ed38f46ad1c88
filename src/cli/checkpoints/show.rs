//! `towerctl checkpoints show`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use towerctl_run::{Role, checkpoint::TensorStatistics};
use towerctl_supervisor::{CheckpointView, Client};

use super::{CheckpointArg, list};
use crate::output::{self, joined};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    one: CheckpointArg,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let view = client.find(&self.one.checkpoint)?;
        let checkpoint = view.open(client.home())?;
        // Damaged weights still leave the rest to show.
        let tensors = checkpoint.tensor_statistics(client.home()).unwrap_or_else(|error| {
            output::warn(&[format!("{error:#}")]);
            Vec::new()
        });
        let file = checkpoint.external_file(client.home()).ok();
        let manifest = checkpoint.manifest;
        if self.json {
            let mut object = list::to_json(client.home(), &view);
            if let Some(file) = file {
                object["path"] = json!(file);
            }
            object["settings"] = json!(manifest.settings);
            object["files"] = json!(manifest.files);
            object["tensors"] = json!(tensors);
            return output::json(&object);
        }
        let model = view.model.map(|model| format!("{}, {} network", model.role, model.network));
        output::facts([
            ("id", view.reference.id.to_string()),
            ("job", format!("{} ({})", view.reference.job, view.kind)),
            ("step", view.reference.step.to_string()),
            ("saved", output::local_time(view.created)),
            ("model", joined(model, "")),
            ("game", joined(view.external.is_none().then_some(manifest.contents.game), "")),
            ("score", joined(&view.score, "")),
            ("size", output::size(view.bytes)),
            ("tags", view.tags.join(", ")),
            ("notes", list::notes(&view)),
            ("needed by", joined(&view.dependants, ", ")),
            match file.or(view.external.clone()) {
                Some(file) => ("file", file.display().to_string()),
                None => ("folder", view.reference.path(client.home()).display().to_string()),
            },
        ])?;
        if !view.evaluations.is_empty() {
            say!("\nEVALUATIONS\n{}", joined(&view.evaluations, "\n"))?;
        }
        if !view.parents.is_empty() {
            say!("\nLINEAGE")?;
            print_parents(client, &view, 0)?;
        }
        if !tensors.is_empty() {
            let row = |tensor: TensorStatistics| {
                let [norm, largest] = [tensor.norm, tensor.largest].map(output::figure);
                let non_finite = tensor.non_finite.to_string();
                [tensor.name, joined(tensor.shape, "x"), norm, largest, non_finite]
            };
            say!("")?;
            let headings = ["TENSOR", "SHAPE", "NORM", "LARGEST", "NON-FINITE"];
            output::headed(headings, tensors.into_iter().map(row))?;
        }
        say!("")?;
        output::headed(["SETTING", "VALUE"], manifest.settings.into_iter().map(Into::into))
    }
}

/// A job's own earlier checkpoints share their other parents, so only the first is shown.
fn print_parents(client: &mut Client, view: &CheckpointView, depth: usize) -> Result<()> {
    for (&role, parent) in &view.parents {
        if role != Role::Previous || depth == 0 {
            say!("{}{role}: {parent}", "  ".repeat(depth))?;
        }
        if role != Role::Previous
            && let Ok(parent) = client.find(parent.id.as_str())
        {
            print_parents(client, &parent, depth + 1)?;
        }
    }
    Ok(())
}
