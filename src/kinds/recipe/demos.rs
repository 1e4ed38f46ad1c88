//! `demos`: scripted demonstrations on the built-in tower.

use std::path::Path;

use anyhow::Result;
use towerctl_run::{
    Home,
    settings::{KeyGroup, parsers::*},
};
use towerctl_tower::data::DataCheck;

use crate::{
    Data, DataUse, Env, Footprint, Needs, Task,
    inputs::Reads,
    kind::{LOOP, Spec, Workload},
};

pub(crate) const DEMOS: Spec = Spec {
    summary: "record scripted demonstrations and labels on the built-in tower",
    fields: DemosTask::fields,
    omitted: &[
        "env.workers",
        "env.timeout",
        "env.memory",
        "env.unity.allowed_rooms",
        "env.unity.allowed_floors",
        "env.unity.allowed_modules",
        "env.unity.train_mode",
        "env.unity.time_scale",
        "data.cache",
    ],
    shared: &[LOOP],
    common: &["steps", "env.start_floor.min", "env.start_floor.max"],
    adjustable: &[],
    length: None,
    subject: None,
    trains: None,
    read: |reader| DemosTask::read(reader).map(Task::Demos),
};

towerctl_run::settings! {
    pub struct DemosTask {
        /// Longest recording, in steps.
        pub steps: usize = "1000", whole(1..=20_000);
        /// Frames of each recording that are also saved as labelled images.
        pub labels: usize = "10", whole(0..=20_000);
        /// Share of recordings that look for a starting floor whose way crosses a hazard's orbit.
        pub hazard_share: f64 = "0.0", real(0.0..=1.0);
        pub env: Env;
        data: Data;
    };
}

impl Workload for DemosTask {
    fn needs(&self) -> Needs<'_> {
        Needs {
            gpu: false,
            rate: None,
            checkpoints: Reads::Nothing,
            game: Some(self.env.game),
            env: Some(&self.env),
            data: DataUse::Writes,
            problem_file: None,
        }
    }

    fn check(&self, home: &Home) -> Result<Vec<String>> {
        DataCheck::new(self.env.game, &self.data, home).demos().map(|()| Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}
