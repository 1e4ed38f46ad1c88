//! `classifier`: learning to name the objects in a frame.

use std::path::Path;

use anyhow::{Context, Result};
use strum::{EnumString, VariantNames};
use towerctl_run::{
    Home,
    settings::{KeyGroup, parsers::*},
};
use towerctl_tower::data::DataCheck;

use super::{FAST, MAX_BATCH, Testing};
use crate::{
    Data, DataSet, DataUse, Footprint, Game, ModelRole, Needs, Network, Rate, Task,
    inputs::Reads,
    kind::{GPU, LOOP, Spec, TESTED, Workload},
};

pub(crate) const CLASSIFIER: Spec = Spec {
    summary: "learn to name the objects in a frame",
    fields: ClassifierTask::fields,
    omitted: &[],
    shared: &[LOOP, GPU, FAST, TESTED],
    common: &["network", "rate", "final_rate"],
    adjustable: &["rate"],
    length: None,
    subject: None,
    trains: Some(ModelRole::Classifier),
    read: |reader| ClassifierTask::read(reader).map(Task::Classifier),
};

towerctl_run::settings! {
    pub struct ClassifierTask {
        /// fixup (the published network), impala or small.
        pub network: Network = "fixup", choice;
        pub rate: Rate;
        /// Labelled images per update.
        pub batch: usize = "128", whole(1..=MAX_BATCH);
        mixmatch: MixMatch;
        /// Whether to jitter colours, shift and mirror the images.
        pub augment: bool = "true", switch;
        pub testing: Testing;
        pub data: Data;
        game: Game;
    };

    #[derive(Copy)]
    pub struct MixMatch {
        /// mixmatch or supervised.
        method: Method = "mixmatch", choice;
        /// Unlabelled recording frames per update.
        pub frames as "mixmatch.frames": usize = "128", whole(1..=MAX_BATCH);
        /// Augmentations of each unlabelled frame.
        pub augmentations as "mixmatch.augmentations": usize = "2", whole(1..=16);
        /// Mixing weights are drawn from Beta(alpha, alpha).
        pub alpha as "mixmatch.alpha": f64 = "0.75", real(0.001..=1000.0);
        /// Weight of the unlabelled loss.
        pub weight as "mixmatch.weight": f64 = "1.0", real(0.0..=1000.0);
    };
}

#[derive(Clone, Copy, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Method {
    MixMatch,
    Supervised,
}

impl ClassifierTask {
    /// `None` for plain supervised training.
    pub fn mixmatch(&self) -> Option<MixMatch> {
        Some(self.mixmatch).filter(|mixmatch| mixmatch.method == Method::MixMatch)
    }
}

impl Workload for ClassifierTask {
    fn needs(&self) -> Needs<'_> {
        let sets: &[_] = match self.mixmatch() {
            Some(_) => &[DataSet::Labels, DataSet::Recordings],
            None => &[DataSet::Labels],
        };
        Needs {
            gpu: true,
            rate: Some(self.rate),
            checkpoints: Reads::Classifier,
            game: Some(self.game),
            env: None,
            data: DataUse::Reads(&self.data, sets),
            problem_file: None,
        }
    }

    fn check(&self, home: &Home) -> Result<Vec<String>> {
        let mut check = DataCheck::new(self.game, &self.data, home);
        let labelled = check.labels()?;
        if self.mixmatch().is_some() {
            let recordings = check.recordings().context(
                "MixMatch learns from recordings too (--set method=supervised does not)",
            )?;
            check.same_game(&recordings, &labelled)?;
        }
        Ok(check.warnings)
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}
