//! Keeping the jobs, the checkpoint catalog and the user's presets fresh.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Utc};
use towerctl_kinds::{Layers, Phase, Settings, preset_names};
use towerctl_run::{Home, settings::SettingsError};
use towerctl_supervisor::{Client, Error, Overview, PipelineView};

use super::{Channels, Feed, Message, POLL, RecentEvents};

/// After this long without an answer, the screen says that its figures are old.
const TIMEOUT: Duration = Duration::from_secs(4);

/// A preset under the user's config.toml and variables.
#[derive(Debug)]
pub struct Preset {
    pub layers: Layers,
}

#[derive(Debug)]
pub struct Presets {
    pub all: Vec<Preset>,
    /// Index of the one that applies when none is named.
    pub usual: usize,
}

impl Preset {
    /// What the phase's next job would get: under this preset, what was chosen for it before.
    pub fn settings(&self, phase: &Phase, pipeline: &PipelineView) -> Result<Settings, String> {
        let chosen =
            pipeline.choices.get(&phase.name).filter(|it| it.preset == self.layers.preset_name());
        let kept = chosen.and_then(|choices| choices.under(&self.layers, phase).ok());
        kept.map_or_else(|| self.layers.phase(phase, &[]), Ok).map_err(|error| error.to_string())
    }
}

impl Presets {
    pub fn load(home: &Home) -> Result<Self, SettingsError> {
        let preset = |name| {
            let layers = Layers::load(home, Some(name))?;
            layers.recipe()?;
            Ok(Preset { layers })
        };
        let usual = Layers::load(home, None)?.preset_name();
        Ok(Self {
            all: preset_names().map(preset).collect::<Result<_, _>>()?,
            usual: preset_names().position(|name| name == usual).unwrap_or(0),
        })
    }
}

pub struct OverviewFeed {
    client: Client,
    overview: Overview,
    reachable: bool,
    /// The supervisor's pid and the revision of the checkpoints that were last sent.
    catalog_sent: Option<(u32, u64)>,
    /// When config.toml had been changed at its last reading, if it exists.
    config_read: Option<Option<SystemTime>>,
    /// The user's last look, until the summary is sent.
    away_since: Option<DateTime<Utc>>,
}

impl OverviewFeed {
    pub fn new(client: Client, away_since: Option<DateTime<Utc>>) -> Self {
        Self {
            client: client.with_timeout(TIMEOUT),
            overview: Overview::default(),
            reachable: true,
            catalog_sent: None,
            config_read: None,
            away_since,
        }
    }

    fn refresh(&mut self, with_checkpoints: bool, channels: &Channels<bool>) -> Result<(), Error> {
        if self.client.refresh(&mut self.overview)? || !self.reachable {
            channels.send(Message::Overview(Arc::new(self.overview.clone())));
        }
        let catalog = Some((self.overview.supervisor.pid, self.overview.checkpoints_revision));
        if with_checkpoints && self.catalog_sent != catalog {
            let mut checkpoints = self.client.checkpoints(None)?;
            let rank: BTreeMap<_, _> =
                self.overview.jobs.iter().map(|job| &job.name).zip(0..).collect();
            checkpoints
                .sort_by_key(|view| (rank.get(&view.reference.job), Reverse(view.reference.step)));
            channels.send(Message::Checkpoints(checkpoints));
            self.catalog_sent = catalog;
        }
        if let Some(since) = self.away_since.take() {
            channels.send(Message::RecentEvents(RecentEvents::gather(
                self.client.home(),
                &self.overview,
                since,
            )));
        }
        Ok(())
    }
}

impl Feed for OverviewFeed {
    /// Whether checkpoints are on the screen.
    type Query = bool;

    fn poll(&mut self, &with_checkpoints: &bool, channels: &Channels<bool>) -> Duration {
        // First, so that every key works as soon as the jobs are on the screen.
        let home = self.client.home();
        let changed = home.config_path().metadata().and_then(|file| file.modified()).ok();
        if self.config_read.replace(changed) != Some(changed) {
            let presets = Presets::load(home).map(Arc::new).map_err(|error| error.to_string());
            channels.send(Message::Presets(presets));
        }

        let refreshed = self.refresh(with_checkpoints, channels);
        self.reachable = refreshed.is_ok();
        if let Err(error) = refreshed {
            channels.send(Message::Unreachable(error.to_string()));
        }
        if self.reachable { POLL } else { 2 * POLL }
    }
}
