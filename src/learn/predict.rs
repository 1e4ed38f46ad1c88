//! A checkpoint's outputs on a recording.

use anyhow::{Context, Result};
use serde::Serialize;
use towerctl_run::{Checkpoint, CheckpointRef, Home, Role, checkpoint::ModelRole};
use towerctl_tower::data::Recording;

use crate::{Classifier, Compute, Memory, Policy, compute::download};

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
        .model
        .with_context(|| format!("checkpoint {reference} holds no classifier or policy"))?;
    let frames =
        (0..recording.frame_count()).map(|step| anyhow::Ok((step, recording.frame(step)?)));

    if model.role == ModelRole::Classifier {
        let classifier = Classifier::load(home, reference, Compute::CPU)?;
        let logits = |frame| download(&classifier.infer(&Compute::CPU.upload_frames([&frame])));
        return frames
            .map(|read| {
                read.map(|(step, frame)| Prediction { step, logits: logits(frame), value: None })
            })
            .collect();
    }

    let own_classifier =
        manifest.parents.get(&Role::Classifier).context("the policy names no classifier")?;
    let classifier = Classifier::load(home, own_classifier, Compute::CPU)?;
    let policy = Policy::load(home, reference, Compute::CPU)?;
    let (mut memory, mut previous, mut predictions) = (Memory::default(), None, Vec::new());
    for read in frames {
        let (step, frame) = read?;
        let cause = step
            .checked_sub(1)
            .map(|before| (recording.actions[before], recording.rewards[before]));
        memory.push(cause, &classifier.perceive(std::slice::from_ref(&frame))[0]);
        let (logits, value) = policy.consider(previous.as_ref().unwrap_or(&frame), &frame, &memory);
        predictions.push(Prediction { step, logits, value: Some(value) });
        previous = Some(frame);
    }
    Ok(predictions)
}
