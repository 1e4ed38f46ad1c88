//! `towerctl events`: the console's recent events, for scripts and morning mail.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use clap::Args;
use serde_json::json;
use towerctl_console::RecentEvents;
use towerctl_run::Home;
use towerctl_supervisor::Client;

use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// How far to look back, as in 9h or 3d
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = humantime::parse_duration)]
    last: Duration,
    /// Print an array as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let last = TimeDelta::from_std(self.last).unwrap_or(TimeDelta::MAX);
        let since = Utc::now().checked_sub_signed(last).unwrap_or(DateTime::UNIX_EPOCH);
        let recent = RecentEvents::gather(&home, &Client::new(home.clone()).overview()?, since);
        let events = recent.events.iter().rev();
        if self.json {
            let entries = events.map(|(job, event)| json!({"job": job, "event": event}));
            return output::json(&Vec::from_iter(entries));
        }
        output::table(events.map(|(job, event)| {
            [output::local_time(event.time), job.to_string(), event.text.clone()]
        }))?;
        match recent.summary() {
            none if none.is_empty() => say!("Nothing of note has happened."),
            summary => say!("In short: {summary}."),
        }
    }
}
