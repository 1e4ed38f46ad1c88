//! `towerctl serve-tower`.

use anyhow::{Context, Result};
use clap::Args;

const PORT_FLAG: &str = "--mlagents-port";

#[derive(Args)]
pub struct Arguments {
    /// The loopback port on which the trainer listens
    #[arg(long, value_name = "N", required_unless_present = "unity_flags")]
    mlagents_port: Option<u16>,
    /// Unity's other flags, such as -logFile, which are passed over
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "FLAG")]
    unity_flags: Vec<String>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        // A launcher may put the port after flags that are unknown here.
        let among_flags = || self.unity_flags.iter().skip_while(|flag| *flag != PORT_FLAG).nth(1);
        let port = self.mlagents_port.or_else(|| among_flags()?.parse().ok());
        towerctl_tower::serve_tower(port.with_context(|| format!("name the port: {PORT_FLAG} N"))?)
    }
}
