//! `towerctl checkpoints diff`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use towerctl_run::{
    Number,
    checkpoint::{SettingChange, TensorChange},
};
use towerctl_supervisor::Client;

use crate::output::{self, figure, or_dash};

#[derive(Args)]
pub struct Arguments {
    /// An id prefix, a tag, JOB:latest, JOB:best or JOB:STEP
    #[arg(value_name = "CKPT")]
    first: String,
    /// The one to compare it with
    #[arg(value_name = "CKPT")]
    second: String,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let first = client.find(&self.first)?.open(client.home())?;
        let second = client.find(&self.second)?.open(client.home())?;
        let diff = first.diff(&second, client.home())?;
        if self.json {
            return output::json(&json!({
                "first": first.id,
                "second": second.id,
                "settings": diff.settings,
                "tensors": diff.tensors,
            }));
        }
        output::facts([
            ("first", first.reference().to_string()),
            ("second", second.reference().to_string()),
        ])?;
        if diff.settings.is_empty() {
            say!("\nThe settings are the same.\n")?;
        } else {
            let row =
                |change: SettingChange| [change.key, or_dash(change.first), or_dash(change.second)];
            say!("")?;
            output::headed(["SETTING", "FIRST", "SECOND"], diff.settings.into_iter().map(row))?;
            say!("")?;
        }
        let row = |change: TensorChange| {
            let cell = |value: Option<Number>| or_dash(value.map(|number| figure(number.0)));
            let note = change.mismatch().unwrap_or_default();
            [change.name, cell(change.distance), cell(change.relative), note]
        };
        output::headed(["TENSOR", "DISTANCE", "RELATIVE", ""], diff.tensors.into_iter().map(row))
    }
}
