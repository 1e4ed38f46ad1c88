//! Real training jobs, made tiny.

use std::fs;

use towerctl_kinds::{Checkpoint, Contents, Kind, Layers, Model, ModelRole, Network};
use towerctl_run::{
    CheckpointRef, Inputs,
    checkpoint::{Draft, Score, WEIGHTS_FILE},
};

use super::{Ran, SAMPLE_DATA, Sandbox};

/// An update takes a fraction of a second. `ppo` runs until it is stopped.
const TINY: &str = r#"
threads = 1
restart.backoff = "10ms"
guard.disk = "none"
env.workers = 2
batch = 8
final_rate = "none"
test.size = 8
demos = { stop.updates = 12, steps = 24, labels = 3 }
classifier = { stop.updates = 1, mixmatch.frames = 2 }
clone = { stop.updates = 1, segments = 1, segment_steps = 8 }
finetune = { stop.updates = 1, steps = 4, minibatches = 1 }
ppo = { stop.updates = "none", steps = 4, minibatches = 1 }
eval = { episodes = 1, stop.updates = 1 }
"#;

impl Sandbox {
    /// A home whose config.toml makes every job tiny. It has no data.
    pub fn tiny() -> Self {
        let sandbox = Self::new();
        sandbox.make_tiny();
        sandbox
    }

    pub fn make_tiny(&self) {
        self.configure(TINY);
    }

    /// A tiny home in which policies can be trained, as the tag `classifier` is there.
    pub fn with_classifier() -> Self {
        let sandbox = Self::tiny();
        let mut command = sandbox.command("start classifier --wait --set method=supervised");
        Ran::of(command.env("OBS_TOWER_IMAGE_LABELS", format!("{SAMPLE_DATA}/labels"))).ok();
        sandbox
    }

    /// The bytes of a checkpoint's weights.
    pub fn weights(&self, reference: &str) -> Vec<u8> {
        let shown = self.json(&format!("checkpoints show {reference}"));
        fs::read(format!("{}/{WEIGHTS_FILE}", shown["path"].as_str().unwrap())).unwrap()
    }

    /// Steps of the job's listed checkpoints.
    pub fn saved_steps(&self, job: &str) -> Vec<u64> {
        let listed = self.json(&format!("checkpoints list {job}"));
        listed.as_array().unwrap().iter().map(|entry| entry["step"].as_u64().unwrap()).collect()
    }

    /// Saves a policy of a few bytes in the job's folder, for tests that never load it.
    pub fn save_dummy(&self, job: &str, step: u64, score: f64, parents: Inputs) -> CheckpointRef {
        let settings = Layers::preset("quick").unwrap().job(Kind::Ppo).unwrap();
        let model = Model { role: ModelRole::Policy, network: Network::Small };
        let draft = Draft {
            step,
            settings: settings.values().clone(),
            contents: Contents::of(&settings, Some(model)),
            score: Some(Score { metric: "floor".to_owned(), value: score, higher_is_better: true }),
            evaluation: None,
            parents,
            files: [(WEIGHTS_FILE, step.to_string().into_bytes())].into(),
        };
        Checkpoint::reference(&draft.commit(&self.run_dir(job)).unwrap())
    }
}

/// The arguments of `start`, with `device=cpu` for a kind that could use a GPU.
pub fn on_the_cpu(arguments: &str) -> String {
    let kind: Kind = arguments.split(' ').next().unwrap().parse().unwrap();
    let has_device = kind.fields().iter().any(|field| field.key == "device");
    format!("{arguments}{}", if has_device { " --set device=cpu" } else { "" })
}
