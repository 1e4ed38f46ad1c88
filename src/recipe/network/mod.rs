//! The classifier and the policy, built from the layouts in `towerctl_run::checkpoint`.

mod fused;
mod init;
mod kernels;
mod trunk;
mod winograd;

use anyhow::Result;
use rayon::prelude::*;
use tch::{Kind, Tensor};
use towerctl_kinds::{Model, ModelRole};
use towerctl_learn::{Compute, Weights, cast, download, training::Setup, upload, upload_bytes};
use towerctl_run::{CheckpointRef, Home, Role};
use towerctl_tower::Frame;

pub(crate) use self::init::{initial_weights, trainable};
pub(crate) use self::trunk::Trunk;
use self::trunk::TrunkCache;
use crate::{Detection, Memory};

pub(crate) const FRAME_SHAPE: [i64; 3] = [Frame::SIDE as i64, Frame::SIDE as i64, 3];

/// Names the objects in a frame.
pub struct Classifier {
    pub weights: Weights,
    trunk: TrunkCache,
}

/// Chooses actions from two frames and a memory.
pub struct Policy {
    pub weights: Weights,
    trunk: TrunkCache,
}

/// What a policy is shown, for a batch of steps.
pub(crate) struct PolicyInput {
    /// Bytes of shape [steps, 84, 84, 6]: the previous frame's channels, then the current one's.
    pub frames: Tensor,
    /// [steps, 1250]
    pub memories: Tensor,
}

/// In fp32, whatever the precision of the network.
pub(crate) struct PolicyOutput {
    /// [steps, 12]
    pub logits: Tensor,
    /// [steps]
    pub values: Tensor,
}

impl Classifier {
    pub fn new(weights: Weights) -> Self {
        Self { weights, trunk: TrunkCache::default() }
    }

    pub fn load(home: &Home, checkpoint: &CheckpointRef, compute: Compute) -> Result<Self> {
        Weights::load(home, checkpoint, ModelRole::Classifier, compute).map(Self::new)
    }

    pub fn of_job(setup: &Setup) -> Result<Self> {
        Self::load(&setup.home, setup.input(Role::Classifier)?, setup.compute)
    }

    /// For a [trace](towerctl_learn::ScriptModule) of its inference. It can no longer be trained.
    pub(crate) fn for_tracing(self) -> Self {
        Self { trunk: TrunkCache::for_tracing(&self.weights), ..self }
    }

    /// What [`Self::logits_with`] needs of the present weights.
    pub(crate) fn trunk(&self) -> Trunk {
        Trunk::of(&self.weights)
    }

    /// [frames, 84, 84, 3] on the scale of bytes, to [frames, 11].
    pub(crate) fn logits_with(&self, trunk: &Trunk, frames: &Tensor) -> Tensor {
        let pixels = frames.to_dtype(self.weights.compute().kind(), false, true);
        let _ = pixels.narrow(1, 0, Frame::BAR_ROWS as i64).zero_();
        let features = trunk.features(&self.weights, &pixels);
        self.weights.linear("final_layer", &cast(&features, Kind::Float))
    }

    /// The logits, without gradients.
    pub(crate) fn infer(&self, frames: &Tensor) -> Tensor {
        self.trunk.infer(&self.weights, |trunk| self.logits_with(trunk, frames))
    }

    /// A [`Detection`] for each frame, as [frames, 12].
    pub(crate) fn detections(&self, frames: &Tensor) -> Tensor {
        let key_row = frames.select(1, Frame::KEY_ROW as i64).flatten(1, -1);
        let shows_key = cast(&key_row.any_dim(1, true), Kind::Float);
        Tensor::cat(&[shows_key, self.infer(frames).sigmoid()], 1)
    }

    pub fn detect(&self, frames: &[Frame]) -> Vec<Detection> {
        let detections = self.detections(&upload_frames(frames, self.weights.compute()));
        download(&detections).as_chunks().0.to_vec()
    }
}

impl Policy {
    pub fn new(weights: Weights) -> Self {
        Self { weights, trunk: TrunkCache::default() }
    }

    pub fn load(home: &Home, checkpoint: &CheckpointRef, compute: Compute) -> Result<Self> {
        Weights::load(home, checkpoint, ModelRole::Policy, compute).map(Self::new)
    }

    pub fn of_job(setup: &Setup, role: Role) -> Result<Self> {
        Self::load(&setup.home, setup.input(role)?, setup.compute)
    }

    /// For a [trace](towerctl_learn::ScriptModule) of its inference. It can no longer be trained.
    pub(crate) fn for_tracing(self) -> Self {
        Self { trunk: TrunkCache::for_tracing(&self.weights), ..self }
    }

    pub(crate) fn forward(&self, input: &PolicyInput) -> PolicyOutput {
        self.forward_with(&Trunk::of(&self.weights), input)
    }

    fn forward_with(&self, trunk: &Trunk, input: &PolicyInput) -> PolicyOutput {
        self.heads(self.features_with(trunk, &input.frames), &input.memories)
    }

    fn features_with(&self, trunk: &Trunk, frames: &Tensor) -> Tensor {
        trunk.features(&self.weights, &cast(frames, self.weights.compute().kind()))
    }

    /// What the policy sees in pairs of frames, without gradients.
    pub(crate) fn infer_features(&self, frames: &Tensor) -> Tensor {
        self.trunk.infer(&self.weights, |trunk| self.features_with(trunk, frames))
    }

    /// All that follows the trunk.
    pub(crate) fn heads(&self, seen: Tensor, memories: &Tensor) -> PolicyOutput {
        let weights = &self.weights;
        let two_layers = |name: &str, input: &Tensor| {
            let hidden = weights.linear(&format!("{name}.0"), input).relu();
            weights.linear(&format!("{name}.2"), &hidden).relu()
        };
        let remembered = two_layers("state_mlp", &cast(memories, seen.kind()));
        let mixed = two_layers("state_mixer", &Tensor::cat(&[seen, remembered], 1));
        let mixed = cast(&mixed, Kind::Float);
        PolicyOutput {
            logits: weights.linear("actor", &mixed),
            values: weights.linear("critic", &mixed).squeeze_dim(1),
        }
    }

    /// [`Self::forward`] without gradients.
    pub(crate) fn infer(&self, input: &PolicyInput) -> PolicyOutput {
        self.trunk.infer(&self.weights, |trunk| self.forward_with(trunk, input))
    }

    /// Lets a CUDA graph of [`Self::infer_features`] see the present weights.
    pub(crate) fn refresh(&self) {
        self.trunk.refresh(&self.weights);
    }

    /// The logits and the value for a previous and a current frame. An episode's first is both.
    pub fn infer_step(&self, frames: [&Frame; 2], memory: &Memory) -> (Vec<f32>, f32) {
        let [previous, current] = frames.map(|it| upload_frames([it], self.weights.compute()));
        let output = self.infer(&PolicyInput::new(&previous, &current, [memory]));
        (download(&output.logits), download(&output.values)[0])
    }
}

impl PolicyInput {
    pub fn new<'a>(
        previous: &Tensor,
        current: &Tensor,
        memories: impl IntoIterator<Item = &'a Memory>,
    ) -> Self {
        let numbers = memories.into_iter().map(Memory::numbers).collect::<Vec<_>>().concat();
        let memories = upload(&numbers, current.device()).view([-1, Memory::SIZE as i64]);
        Self { frames: Tensor::cat(&[previous, current], 3), memories }
    }

    pub fn len(&self) -> i64 {
        self.memories.size()[0]
    }

    /// A view of the rows that show the time left, as [steps, 4, 84, 6].
    pub fn time_bars(&self) -> Tensor {
        const FIRST_ROW: i64 = 6;
        self.frames.slice(1, FIRST_ROW, Frame::BAR_ROWS as i64, 1)
    }

    /// For the inputs of a CUDA graph.
    pub fn sharing(frames: &Tensor, memories: &Tensor) -> Self {
        Self { frames: frames.shallow_clone(), memories: memories.shallow_clone() }
    }

    pub fn select(&self, steps: &Tensor) -> Self {
        Self {
            frames: self.frames.index_select(0, steps),
            memories: self.memories.index_select(0, steps),
        }
    }
}

/// Bytes of shape [frames, 84, 84, 3].
pub(crate) fn upload_frames<'a>(
    frames: impl IntoIterator<Item = &'a Frame>,
    compute: Compute,
) -> Tensor {
    /// A processor copies fewer frames in less time than it takes to wake a thread.
    const FRAMES_PER_THREAD: usize = 32;
    let frames = Vec::from_iter(frames);
    let bytes = upload_bytes(frames.len() * Frame::BYTES, compute.device, |bytes| {
        let pairs = bytes.par_chunks_mut(Frame::BYTES).zip(frames).with_min_len(FRAMES_PER_THREAD);
        pairs.for_each(|(place, frame)| place.copy_from_slice(frame.bytes()));
    });
    as_frames(&bytes)
}

/// A view of shape [frames, 84, 84, 3].
pub(crate) fn as_frames(bytes: &Tensor) -> Tensor {
    let [rows, columns, channels] = FRAME_SHAPE;
    bytes.view([-1, rows, columns, channels])
}

pub(crate) fn model_of(weights: &Weights) -> Model {
    weights.layout().model.expect("the recipe's networks are all made from a model")
}

#[cfg(test)]
mod tests {
    use towerctl_kinds::Network;
    use towerctl_learn::Adam;

    use super::*;

    #[test]
    fn inference_follows_a_change_of_the_weights() {
        let model = Model { role: ModelRole::Classifier, network: Network::Impala };
        let classifier = Classifier::new(initial_weights(model, 0, Compute::CPU));
        let frames = upload_frames([&Frame::black()], Compute::CPU);
        let before = classifier.infer(&frames);

        let logits = || classifier.logits_with(&classifier.trunk(), &frames);
        let loss = logits().sum(None);
        Adam::new(&classifier.weights).minimize(&classifier.weights, &loss, 0.01);

        let after = classifier.infer(&frames);
        assert!(after.equal(&logits()) && !after.equal(&before));
    }
}
