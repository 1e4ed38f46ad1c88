//! A checkpoint's outputs on a recording.

use anyhow::{Context, Result};
use serde::Serialize;
use towerctl_kinds::{Checkpoint, ModelRole};
use towerctl_learn::{Compute, download};
use towerctl_run::{CheckpointRef, Home, Role};
use towerctl_tower::data::Recording;

use crate::{Classifier, Memory, Policy, network::upload_frames};

#[derive(Debug, Serialize)]
pub struct Prediction {
    pub step: usize,
    pub logits: Vec<f32>,
    /// Only a policy has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f32>,
}

/// One prediction for each frame, in fp32 on the CPU so that it is the same on every machine.
pub fn predict(
    home: &Home,
    reference: &CheckpointRef,
    recording: &Recording,
) -> Result<Vec<Prediction>> {
    let manifest = Checkpoint::open(home, reference)?.manifest;
    let model = manifest
        .contents
        .model
        .with_context(|| format!("checkpoint {reference} holds no classifier or policy"))?;
    if model.role == ModelRole::Classifier {
        let classifier = Classifier::load(home, reference, Compute::CPU)?;
        let predict = |step| {
            let logits = classifier.infer(&upload_frames([&recording.frame(step)?], Compute::CPU));
            Ok(Prediction { step, logits: download(&logits), value: None })
        };
        return (0..recording.frame_count()).map(predict).collect();
    }

    let own_classifier =
        manifest.parents.get(&Role::Classifier).context("the policy names no classifier")?;
    let classifier = Classifier::load(home, own_classifier, Compute::CPU)?;
    let policy = Policy::load(home, reference, Compute::CPU)?;
    let mut memory = Memory::default();
    let mut previous = None;
    let mut predictions = Vec::new();
    for step in 0..recording.frame_count() {
        let frame = recording.frame(step)?;
        let cause = step
            .checked_sub(1)
            .map(|before| (recording.actions[before], recording.rewards[before]));
        memory.push(cause, &classifier.detect(std::slice::from_ref(&frame))[0]);
        let frames = [previous.as_ref().unwrap_or(&frame), &frame];
        let (logits, value) = policy.infer_step(frames, &memory);
        predictions.push(Prediction { step, logits, value: Some(value) });
        previous = Some(frame);
    }
    Ok(predictions)
}
