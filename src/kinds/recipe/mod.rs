//! The kinds of the Obstacle Tower recipe.

mod classifier;
mod clone;
mod demos;
mod eval;
mod ppo;
pub(crate) mod unity_defaults;

pub(crate) use classifier::CLASSIFIER;
pub use classifier::{ClassifierTask, MixMatch};
pub(crate) use clone::CLONE;
pub use clone::CloneTask;
pub(crate) use demos::DEMOS;
pub use demos::DemosTask;
pub(crate) use eval::EVAL;
pub use eval::{EvalTask, Player, Protocol, training_seeds, unusual_rules};
pub(crate) use ppo::{FINETUNE, GAIL, PPO};
pub use ppo::{Gail, HeldOut, PpoTask, Regularizer};
use towerctl_run::settings::parsers::*;

use crate::{Data, Env, Game};

/// The tower's networks have a fast path on a GPU.
const FAST: &[&str] = &["gpu.fast"];
/// Frames in one gradient step. More would not fit any GPU.
const MAX_BATCH: usize = 65_536;

towerctl_run::settings! {
    #[derive(Copy)]
    pub struct Testing {
        /// Updates between tests.
        pub every as "test.every": u64 = "100", whole(1..=u64::MAX);
        /// Most test images or steps to score.
        pub size as "test.size": usize = "2048", whole(1..=MAX_BATCH);
    };

    pub struct PolicyKeys {
        /// Classifier checkpoint. auto is the one that the policy was trained with, else the tag
        /// classifier.
        pub classifier: Option<String> = "auto", optional(verbatim);
    };

    /// For the commands that record, label and replay.
    pub struct Play {
        pub env: Env;
        pub data: Data;
        pub policy: PolicyKeys;
    };
}

/// Refuses a Unity game that is not there.
pub(crate) fn check_game(env: &Env) -> anyhow::Result<()> {
    let path = env.path.as_deref().filter(|_| env.game == Game::Unity);
    path.map(towerctl_tower::find_game).transpose().map(drop)
}
