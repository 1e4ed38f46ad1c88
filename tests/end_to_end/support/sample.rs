//! The sample data set, and the smallest networks that can be trained on it.

use std::path::Path;

use super::{Ran, Sandbox};

pub const SAMPLE_DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data");

impl Sandbox {
    /// Fills the home with scripted data, as `demos` would.
    pub fn copy_sample_data(&self) {
        let sample = Path::new(SAMPLE_DATA);
        std::fs::create_dir_all(self.home().path()).unwrap();
        let folders = ["recordings", "labels"].map(|name| sample.join(name));
        Ran::of(self.program("cp").arg("-r").args(folders).arg(self.home().path())).ok();
    }

    /// Runs a job of one update, which leaves its tag behind.
    #[track_caller]
    pub fn train_briefly(&self, kind: &str) {
        self.ok(&format!(
            "start {kind} --set stop.updates=1 --set threads=1 --set test.size=8 --wait"
        ));
    }
}
