//! `clone`: behaviour cloning.

use std::path::Path;

use anyhow::Result;
use towerctl_run::{
    Home,
    settings::{KeyGroup, Read, Reader, parsers::*},
};
use towerctl_tower::data::DataCheck;

use super::{FAST, MAX_BATCH, PolicyKeys, Testing};
use crate::{
    Data, DataSet, DataUse, Footprint, Game, ModelRole, Needs, Network, Rate, Task,
    inputs::Reads,
    kind::{GPU, LOOP, Spec, TESTED, Workload},
};

pub(crate) const CLONE: Spec = Spec {
    summary: "learn a prior by imitating the recordings",
    fields: CloneTask::fields,
    omitted: &[],
    shared: &[LOOP, GPU, FAST, TESTED],
    common: &["network", "rate", "final_rate"],
    adjustable: &["rate"],
    length: None,
    subject: None,
    trains: Some(ModelRole::Policy),
    read: |reader| CloneTask::read(reader).map(Task::Clone),
};

towerctl_run::settings! {
    pub struct CloneTask {
        /// fixup (the published network), impala or small.
        pub network: Network = "fixup", choice;
        pub rate: Rate;
        /// Stretches of recordings per update.
        pub segments: usize = "4", whole(1..=MAX_BATCH);
        /// Steps in each stretch.
        pub segment_steps: usize = "64", whole(1..=4096);
        /// Cut recordings where they reach this floor, or none.
        pub max_floor: Option<u32> = "none", optional(whole(1..=100));
        /// Share of target actions replaced at random.
        pub action_noise: f64 = "0.0", real(0.0..=1.0);
        /// Whether to jitter colours and shift the frames.
        pub augment: bool = "true", switch;
        /// Whether to train on mirrored copies too.
        pub mirror: bool = "true", switch;
        /// Classify each frame once per mirror image under a fixed jitter, instead of again in
        /// every segment.
        pub cache_labels: bool = "false", switch;
        pub testing: Testing;
        policy: PolicyKeys;
        pub data: Data;
        game: Game;
    } check check_batch;
}

impl CloneTask {
    fn check_batch(&self, reader: &Reader) -> Read<()> {
        let rule = format!("times segment_steps, it must be at most {MAX_BATCH}");
        reader.require(self.segments * self.segment_steps <= MAX_BATCH, "segments", &rule)
    }
}

impl Workload for CloneTask {
    fn needs(&self) -> Needs<'_> {
        Needs {
            gpu: true,
            rate: Some(self.rate),
            checkpoints: Reads::Policy {
                classifier: self.policy.classifier.as_deref(),
                prior: None,
            },
            game: Some(self.game),
            env: None,
            data: DataUse::Reads(&self.data, &[DataSet::Recordings]),
            problem_file: None,
        }
    }

    fn check(&self, home: &Home) -> Result<Vec<String>> {
        let mut check = DataCheck::new(self.game, &self.data, home);
        check.recordings()?;
        Ok(check.warnings)
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}
