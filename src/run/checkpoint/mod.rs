//! Checkpoints: immutable folders, named by the hash of a manifest that hashes every other file.

mod evaluation;
mod external;
mod foreign;
mod lineage;
mod manifest;
mod repack;
mod store;
mod tensors;

pub use evaluation::Evaluation;
pub use external::External;
pub use foreign::ForeignFile;
pub use lineage::{Inputs, Role};
pub use manifest::{CheckpointId, CheckpointRef, Digest, Manifest, Score};
pub use store::{Checkpoint, Draft};
pub use tensors::{Diff, SettingChange, TensorChange, TensorStatistics};

/// The network's tensors, in fp32.
pub const WEIGHTS_FILE: &str = "weights.safetensors";
/// The optimizer's moments and any other tensors that resuming needs.
pub const TRAINER_TENSORS_FILE: &str = "trainer.safetensors";
/// Counters, generators and games. A checkpoint can be resumed if it has this file.
pub const TRAINER_STATE_FILE: &str = "trainer.json";
/// A replay buffer. It is large, so only a job's newest two checkpoints keep theirs.
pub const REPLAY_FILE: &str = "replay.bin";
const MANIFEST_FILE: &str = "manifest.json";
