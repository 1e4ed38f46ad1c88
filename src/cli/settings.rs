//! `towerctl settings`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use towerctl_kinds::Kind;
use towerctl_run::Home;

use crate::{
    options::{self, Preset},
    output,
};

#[derive(Args)]
pub struct Arguments {
    #[arg(value_parser = options::kinds(Kind::startable().chain([Kind::Exec])))]
    kind: Kind,
    #[command(flatten)]
    preset: Preset,
    /// Print an array of settings as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let settings = self.preset.layers(&home)?.job(self.kind)?;
        let rows = self.kind.fields().into_iter().filter_map(|field| {
            Some([field.key, settings.values().get(field.key)?, field.help].map(String::from))
        });
        if self.json {
            let object =
                |[key, value, help]: [String; 3]| json!({"key": key, "value": value, "help": help});
            output::json(&rows.map(object).collect::<Vec<_>>())
        } else {
            output::headed(["KEY", "VALUE", "MEANING"], rows)
        }
    }
}
