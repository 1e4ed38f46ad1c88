//! The settings that the supervisor and the training loop act on. A kind takes those that it uses.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Slurm, Stop, parsers::*};

crate::settings! {
    /// `None` stands for `auto` or `none` throughout.
    pub struct Shared {
        /// Seeds every random choice of the job.
        pub seed: u64 = "0", whole(0..=u64::MAX);
        /// auto (a GPU if there is one and the network is not tiny), cpu or cuda:N.
        pub device: Option<Device> = "auto", optional(device);
        /// auto (bf16 where that is faster), fp32 or bf16. Weights are always kept in fp32.
        pub precision: Option<Precision> = "auto", optional(choice);
        /// Compute threads, or auto to share the cores with the jobs that start alongside.
        pub threads: Option<usize> = "auto", optional(whole(1..=1024));
        /// Checkpoint whose weights the job starts from (eval: the policy to score), or auto.
        pub from: Option<String> = "auto", optional(verbatim);
        pub stop: Stop;
        pub saving: Saving;
        /// Whether to mirror every metric to TensorBoard event files in the job's folder.
        pub tensorboard: bool = "false", switch;
        pub restart: Restart;
        /// Free GPU memory that the job waits for before it starts.
        pub gpu_memory_bytes as "gpu.memory": u64 = "8GB", bytes;
        /// Whether to use CUDA graphs and fused kernels, if they pass their check on the card.
        pub gpu_fast as "gpu.fast": bool = "true", switch;
        /// Set for `launcher=slurm`.
        pub slurm: Option<Slurm>;
        pub guards: Guards;
    };

    pub struct Saving {
        /// Save after this many updates, or none.
        pub every_updates as "checkpoint.updates": Option<u64> = "1000",
            optional(whole(1..=u64::MAX));
        /// Save after this much training time, or none.
        pub every_time as "checkpoint.time": Option<Duration> = "10m", optional(duration);
        // At least two, so that a damaged newest checkpoint has one to fall back to.
        /// How many of a job's newest checkpoints are always kept.
        pub keep as "checkpoint.keep": usize = "3", whole(2..=1_000_000);
    };

    pub struct Restart {
        /// Crashes in a row after which the job is left failed.
        pub limit as "restart.limit": u32 = "5", whole(0..=1_000_000);
        /// Wait before the first restart. It doubles with each further crash.
        pub backoff as "restart.backoff": Duration = "5s", duration;
    };

    pub struct Guards {
        /// Alert when the policy's entropy, in nats, falls below this, or none.
        pub entropy as "guard.entropy": Option<f64> = "0.05", optional(real(0.0..=100.0));
        /// Alert when the KL divergence from the prior, in nats, rises above this, or none.
        pub kl as "guard.kl": Option<f64> = "3.0", optional(real(0.0..=100.0));
        /// Alert when no update finishes for this long, or none. For a command, when it neither
        /// prints nor logs.
        pub stall as "guard.stall": Option<Duration> = "30m", optional(duration);
        /// Alert when the score has not improved for this much training time, or none.
        pub plateau as "guard.plateau": Option<Duration> = "2d", optional(duration);
        /// Park the job when less disk space than this is free, or none.
        pub disk_bytes as "guard.disk": Option<u64> = "1GB", optional(bytes);
        /// Shell command to run on each alert, with TOWERCTL_JOB, TOWERCTL_RULE and TOWERCTL_TEXT
        /// set.
        pub command as "guard.command": Option<String> = "none", optional(verbatim);
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Cuda(usize),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    Fp32,
    Bf16,
}

fn device(text: &str) -> Result<Device, String> {
    match text {
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda(0)),
        _ => (text.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Device::Cuda))
            .ok_or_else(|| "auto, cpu or cuda:N".to_owned()),
    }
}
