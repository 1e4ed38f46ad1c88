//! The machine and the supervisor as clients see them.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineView {
    pub cores: usize,
    /// Empty where there is no NVIDIA driver.
    pub gpus: Vec<GpuView>,
    /// The file system that holds the run directories.
    pub disk: DiskView,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuView {
    /// As `nvidia-smi` numbers it.
    pub index: usize,
    pub name: String,
    pub busy_percent: Option<u32>,
    pub total_bytes: u64,
    /// By everyone.
    pub used_bytes: u64,
    /// The part of `used_bytes` that this home's jobs hold.
    pub ours_bytes: u64,
}

impl GpuView {
    pub fn others_bytes(&self) -> u64 {
        self.used_bytes.saturating_sub(self.ours_bytes)
    }

    pub fn free_bytes(&self) -> u64 {
        self.total_bytes.saturating_sub(self.used_bytes)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskView {
    pub free_bytes: u64,
    /// At the rate of the last hours. `None` while the disk is not filling, or it is too early to say.
    pub days_left: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SupervisorView {
    pub pid: u32,
    pub version: String,
    #[serde(default)]
    pub home: PathBuf,
    pub started: DateTime<Utc>,
}
