//! The model server behind `watch` and the labeler, which ask through `towerctl_tower::model_link`.

use std::io::{BufRead, Write};

use anyhow::{Context, Result};
use tch::{Kind, Tensor};
use towerctl_learn::{Compute, download};
use towerctl_run::{Home, Inputs, Role};
use towerctl_tower::{
    Frame,
    model_link::{LabelProbs, ModelRequest, PolicyChoice, PolicyReply, PolicyRequest},
};

use crate::{Classifier, Memory, Policy};

struct Server {
    classifier: Classifier,
    low: Option<Policy>,
    tail: Option<Policy>,
    /// The two policies share it.
    memory: Memory,
    previous: Option<Frame>,
}

/// Answers until `requests` ends. It keeps to one CPU thread, so as to take little from training.
pub fn serve(
    home: &Home,
    inputs: &Inputs,
    requests: impl BufRead,
    mut replies: impl Write,
) -> Result<()> {
    tch::set_num_threads(1);
    let policy =
        |role| inputs.get(&role).map(|policy| Policy::load(home, policy, Compute::CPU)).transpose();
    let classifier = inputs.get(&Role::Classifier).context("no classifier is named")?;
    let mut server = Server {
        classifier: Classifier::load(home, classifier, Compute::CPU)?,
        low: policy(Role::From)?,
        tail: policy(Role::Tail)?,
        memory: Memory::default(),
        previous: None,
    };
    for line in requests.lines() {
        let reply = match serde_json::from_str(&line?)? {
            ModelRequest::Classify(frames) => serde_json::to_string(&server.classify(&frames))?,
            ModelRequest::Decide(request) => serde_json::to_string(&server.decide(request)?)?,
        };
        writeln!(replies, "{reply}")?;
        replies.flush()?;
    }
    Ok(())
}

impl Server {
    fn classify(&self, frames: &[Frame]) -> Vec<LabelProbs> {
        const BATCH: usize = 16;
        let detections = frames.chunks(BATCH).flat_map(|batch| self.classifier.detect(batch));
        detections.map(|[_, labels @ ..]| labels).collect()
    }

    fn decide(&mut self, request: PolicyRequest) -> Result<PolicyReply> {
        let PolicyRequest { frame, after, policy } = request;
        if after.is_none() {
            self.memory = Memory::default();
            self.previous = None;
        }
        let detection = self.classifier.detect(std::slice::from_ref(&frame))[0];
        self.memory.push(after, &detection);
        let policy = match policy {
            PolicyChoice::Low => &self.low,
            PolicyChoice::Tail => &self.tail,
        };
        let policy = policy.as_ref().context("that policy is not loaded")?;
        let previous = self.previous.as_ref().unwrap_or(&frame);
        let (logits, value) = policy.infer_step([previous, &frame], &self.memory);
        self.previous = Some(frame);
        let actions = download(&Tensor::from_slice(&logits).softmax(0, Kind::Float));
        let [_, labels @ ..] = detection;
        Ok(PolicyReply { actions: actions[..].try_into()?, value, labels })
    }
}
