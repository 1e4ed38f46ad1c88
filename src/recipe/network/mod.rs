//! The classifier and the policy, built from the layouts in `towerctl_run::checkpoint`.

mod init;
mod trunk;
mod winograd;

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_kinds::{Model, ModelRole};
use towerctl_learn::{Compute, Weights, download, training::Setup, upload};
use towerctl_run::{CheckpointRef, Home, Role};
use towerctl_tower::{Frame, Label};

pub(crate) use self::init::{initial_weights, trainable};
use self::trunk::{Trunk, TrunkCache};
use crate::{Detection, Memory};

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

    /// [frames, 84, 84, 3] on the scale of bytes, to [frames, 11].
    pub(crate) fn logits(&self, frames: &Tensor) -> Tensor {
        self.logits_with(&Trunk::of(&self.weights), frames)
    }

    /// [`Self::logits`] without gradients.
    pub(crate) fn infer(&self, frames: &Tensor) -> Tensor {
        self.trunk.infer(&self.weights, |trunk| self.logits_with(trunk, frames))
    }

    fn logits_with(&self, trunk: &Trunk, frames: &Tensor) -> Tensor {
        let pixels = frames.to_dtype(self.weights.compute().kind(), false, true);
        let _ = pixels.narrow(1, 0, Frame::BAR_ROWS as i64).zero_();
        let features = trunk.features(&self.weights, &pixels);
        self.weights.linear("final_layer", &features.to_kind(Kind::Float))
    }

    /// `pixels` are the `frames` as they are to be classified, so perhaps augmented.
    pub(crate) fn detect_in<'a>(
        &self,
        frames: impl IntoIterator<Item = &'a Frame>,
        pixels: &Tensor,
    ) -> Vec<Detection> {
        let probabilities = download(&self.infer(pixels).sigmoid());
        let (labels, _) = probabilities.as_chunks::<{ Label::COUNT }>();
        let detection =
            |(frame, &labels): (&Frame, _)| Detection { holds_key: frame.shows_key(), labels };
        frames.into_iter().zip(labels).map(detection).collect()
    }

    pub fn detect(&self, frames: &[Frame]) -> Vec<Detection> {
        self.detect_in(frames, &upload_frames(frames, self.weights.compute()))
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

    pub(crate) fn forward(&self, input: &PolicyInput) -> PolicyOutput {
        self.forward_with(&Trunk::of(&self.weights), input)
    }

    fn forward_with(&self, trunk: &Trunk, input: &PolicyInput) -> PolicyOutput {
        let weights = &self.weights;
        let kind = weights.compute().kind();
        let two_layers = |name: &str, input: &Tensor| {
            let hidden = weights.linear(&format!("{name}.0"), input).relu();
            weights.linear(&format!("{name}.2"), &hidden).relu()
        };
        let seen = trunk.features(weights, &input.frames.to_kind(kind));
        let remembered = two_layers("state_mlp", &input.memories.to_kind(kind));
        let mixed =
            two_layers("state_mixer", &Tensor::cat(&[seen, remembered], 1)).to_kind(Kind::Float);
        PolicyOutput {
            logits: weights.linear("actor", &mixed),
            values: weights.linear("critic", &mixed).squeeze_dim(1),
        }
    }

    /// [`Self::forward`] without gradients.
    pub(crate) fn infer(&self, input: &PolicyInput) -> PolicyOutput {
        self.trunk.infer(&self.weights, |trunk| self.forward_with(trunk, input))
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

    pub fn concatenate(parts: &[Self]) -> Self {
        let join = |field: fn(&Self) -> &Tensor| {
            Tensor::cat(&parts.iter().map(field).collect::<Vec<_>>(), 0)
        };
        Self { frames: join(|part| &part.frames), memories: join(|part| &part.memories) }
    }

    pub fn len(&self) -> i64 {
        self.memories.size()[0]
    }

    /// In order, with at most `steps` in each part.
    pub fn split(&self, steps: usize) -> impl Iterator<Item = Self> {
        let [frames, memories] =
            [&self.frames, &self.memories].map(|all| all.split(steps as i64, 0));
        frames.into_iter().zip(memories).map(|(frames, memories)| Self { frames, memories })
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
    let bytes = frames.into_iter().map(Frame::bytes).collect::<Vec<_>>().concat();
    compute.upload(&bytes).view([-1, Frame::SIDE as i64, Frame::SIDE as i64, 3])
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

        let loss = classifier.logits(&frames).sum(None);
        Adam::new(&classifier.weights).minimize(&classifier.weights, &loss, 0.01);

        let after = classifier.infer(&frames);
        assert!(after.equal(&classifier.logits(&frames)) && !after.equal(&before));
    }
}
