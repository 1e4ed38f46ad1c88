//! The model server behind `watch` and the labeler, which ask through `towerctl_tower::model_link`.

use std::io::{BufRead, Write};

use anyhow::{Context, Result};
use tch::{Kind, Tensor};
use towerctl_run::{Home, Inputs, Role};
use towerctl_tower::{
    Frame,
    model_link::{Acting, LabelChances, Opinion, Question, Situation},
};

use crate::{Classifier, Compute, Memory, Policy, compute::download};

struct Server {
    classifier: Classifier,
    low: Option<Policy>,
    tail: Option<Policy>,
    /// The two policies share it.
    memory: Memory,
    previous: Option<Frame>,
}

/// Answers until `questions` ends. It keeps to one CPU thread, so as to take little from training.
pub fn serve(
    home: &Home,
    inputs: &Inputs,
    questions: impl BufRead,
    mut answers: impl Write,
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
    for line in questions.lines() {
        let answer = match serde_json::from_str(&line?)? {
            Question::Classify(frames) => serde_json::to_string(&server.classify(&frames))?,
            Question::Decide(situation) => serde_json::to_string(&server.decide(situation)?)?,
        };
        writeln!(answers, "{answer}")?;
        answers.flush()?;
    }
    Ok(())
}

impl Server {
    fn classify(&self, frames: &[Frame]) -> Vec<LabelChances> {
        const BATCH: usize = 16;
        let percepts = frames.chunks(BATCH).flat_map(|batch| self.classifier.perceive(batch));
        percepts.map(|percept| percept.labels).collect()
    }

    fn decide(&mut self, Situation { frame, after, policy }: Situation) -> Result<Opinion> {
        if after.is_none() {
            (self.memory, self.previous) = (Memory::default(), None);
        }
        let percept = self.classifier.perceive(std::slice::from_ref(&frame))[0];
        self.memory.push(after, &percept);
        let policy = match policy {
            Acting::Low => &self.low,
            Acting::Tail => &self.tail,
        };
        let policy = policy.as_ref().context("that policy is not loaded")?;
        let (logits, value) =
            policy.consider(self.previous.as_ref().unwrap_or(&frame), &frame, &self.memory);
        self.previous = Some(frame);
        let actions = download(&Tensor::from_slice(&logits).softmax(0, Kind::Float));
        Ok(Opinion { actions: actions[..].try_into()?, value, labels: percept.labels })
    }
}
