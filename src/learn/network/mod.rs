//! The classifier and the policy, built from the layouts in `towerctl_run::checkpoint`.

mod trunk;
mod weights;
mod winograd;

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_run::{CheckpointRef, Home, checkpoint::ModelRole};
use towerctl_tower::{Frame, Label};
pub use weights::{Layout, Weights};
pub(crate) use weights::{read_flat, write_flat};

use self::trunk::Trunk;
use crate::{
    Compute, Memory, Percept,
    compute::{download, upload},
};

/// Names the objects in a frame.
pub struct Classifier(pub(crate) Weights);

/// Chooses actions from two frames and a memory.
pub struct Policy(pub(crate) Weights);

/// What a policy is shown, for a batch of steps.
pub(crate) struct Sight {
    /// Bytes of shape [steps, 84, 84, 6]: the previous frame's channels, then the current one's.
    pub frames: Tensor,
    /// [steps, 1250]
    pub memories: Tensor,
}

/// In fp32, whatever the precision of the network.
pub(crate) struct Judgement {
    /// [steps, 12]
    pub logits: Tensor,
    /// [steps]
    pub values: Tensor,
}

impl Classifier {
    pub fn load(home: &Home, checkpoint: &CheckpointRef, compute: Compute) -> Result<Self> {
        Weights::load(home, checkpoint, ModelRole::Classifier, compute).map(Self)
    }

    /// [frames, 84, 84, 3] on the scale of bytes, to [frames, 11]. As with [`Policy::judge`],
    /// a gradient must follow.
    pub(crate) fn logits(&self, frames: &Tensor) -> Tensor {
        self.logits_with(&Trunk::of(&self.0), frames)
    }

    /// [`Self::logits`] without gradients.
    pub(crate) fn infer(&self, frames: &Tensor) -> Tensor {
        self.0.with_frozen_trunk(|trunk| self.logits_with(trunk, frames))
    }

    fn logits_with(&self, trunk: &Trunk, frames: &Tensor) -> Tensor {
        let pixels = frames.to_dtype(self.0.compute().kind(), false, true);
        let _ = pixels.narrow(1, 0, Frame::BAR_ROWS as i64).zero_();
        let features = trunk.features(&self.0, &pixels);
        self.0.linear("final_layer", &features.to_kind(Kind::Float))
    }

    /// `pixels` are the `frames` as they are to be classified, so perhaps augmented.
    pub(crate) fn perceive_as<'a>(
        &self,
        frames: impl IntoIterator<Item = &'a Frame>,
        pixels: &Tensor,
    ) -> Vec<Percept> {
        let probabilities = download(&self.infer(pixels).sigmoid());
        let (labels, _) = probabilities.as_chunks::<{ Label::COUNT }>();
        let percept =
            |(frame, &labels): (&Frame, _)| Percept { holds_key: frame.shows_key(), labels };
        frames.into_iter().zip(labels).map(percept).collect()
    }

    pub fn perceive(&self, frames: &[Frame]) -> Vec<Percept> {
        self.perceive_as(frames, &self.0.compute().upload_frames(frames))
    }
}

impl Policy {
    pub fn load(home: &Home, checkpoint: &CheckpointRef, compute: Compute) -> Result<Self> {
        Weights::load(home, checkpoint, ModelRole::Policy, compute).map(Self)
    }

    /// Outside `no_grad`, its activations may be kept until the next [`Weights::gradient`].
    pub(crate) fn judge(&self, sight: &Sight) -> Judgement {
        self.judge_with(&Trunk::of(&self.0), sight)
    }

    fn judge_with(&self, trunk: &Trunk, sight: &Sight) -> Judgement {
        let weights = &self.0;
        let kind = weights.compute().kind();
        let two_layers = |name: &str, input: &Tensor| {
            let hidden = weights.linear(&format!("{name}.0"), input).relu();
            weights.linear(&format!("{name}.2"), &hidden).relu()
        };
        let seen = trunk.features(weights, &sight.frames.to_kind(kind));
        let remembered = two_layers("state_mlp", &sight.memories.to_kind(kind));
        let mixed =
            two_layers("state_mixer", &Tensor::cat(&[seen, remembered], 1)).to_kind(Kind::Float);
        Judgement {
            logits: weights.linear("actor", &mixed),
            values: weights.linear("critic", &mixed).squeeze_dim(1),
        }
    }

    /// [`Self::judge`] without gradients.
    pub(crate) fn infer(&self, sight: &Sight) -> Judgement {
        self.0.with_frozen_trunk(|trunk| self.judge_with(trunk, sight))
    }

    /// The logits and the value for one step. At an episode's start both frames are the first.
    pub fn consider(&self, previous: &Frame, current: &Frame, memory: &Memory) -> (Vec<f32>, f32) {
        let compute = self.0.compute();
        let [previous, current] = [previous, current].map(|frame| compute.upload_frames([frame]));
        let judgement = self.infer(&Sight::new(&previous, &current, [memory]));
        (download(&judgement.logits), download(&judgement.values)[0])
    }
}

impl Sight {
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

#[cfg(test)]
mod tests {
    use towerctl_run::{checkpoint::Model, settings::Network};

    use super::*;
    use crate::{Adam, stream};

    #[test]
    fn inference_follows_a_change_of_the_weights() {
        let model = Model { role: ModelRole::Classifier, network: Network::Impala };
        let classifier = Classifier(Weights::initial(model, &mut stream(0, 0), Compute::CPU));
        let frames = Compute::CPU.upload_frames([&Frame::black()]);
        let before = classifier.infer(&frames);

        let loss = classifier.logits(&frames).sum(None);
        Adam::new(&classifier.0).minimize(&classifier.0, &loss, 0.01);

        let after = classifier.infer(&frames);
        assert!(after.equal(&classifier.logits(&frames)) && !after.equal(&before));
    }
}
