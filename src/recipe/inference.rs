//! Running the agent's networks on the games that wait for an action.
//!
//! A batch is submitted, and collected later with a single wait. On a GPU, many games go in two
//! groups, so that one plays while the networks look at the other.

use std::collections::VecDeque;

use rand::RngExt;
use tch::{Kind, Tensor};
use towerctl_kinds::{Env, Game};
use towerctl_learn::{
    Compute, Download, Generator,
    cuda::{Graphs, side_by_side},
};
use towerctl_tower::Action;

use crate::{
    Classifier, Detection, Memory, Policy,
    augment::{AugmentationBatch, augment},
    network::upload_frames,
    rollout_buffer::RolloutBuffer,
    vec_env::VecEnv,
};

/// With fewer, a GPU takes nearly as long for half of the games as for all.
const MIN_GAMES_FOR_GROUPS: usize = 128;
/// The probabilities, the value and the detection.
const RESULT_SIZE: usize = Action::POLICY_COUNT + 1 + size_of::<Detection>() / size_of::<f32>();

/// The networks that play. The policies share one memory.
#[derive(Clone, Copy)]
pub(crate) struct Agent<'a> {
    pub classifier: &'a Classifier,
    pub low: &'a Policy,
    /// With the floor from which it acts.
    pub tail: Option<(&'a Policy, u32)>,
}

/// What the agent makes of one game's frame.
pub(crate) struct Decision {
    pub worker: usize,
    pub probabilities: [f32; Action::POLICY_COUNT],
    pub value: f32,
    pub detection: Detection,
}

pub(crate) struct Inference {
    compute: Compute,
    /// The most games in a batch.
    group: usize,
    buffer: RolloutBuffer,
    /// The steps in it, which are in the order of their decisions.
    steps: usize,
    /// By worker, the entry of its latest step.
    latest: Vec<Option<i64>>,
    submitted: VecDeque<Batch>,
    is_submitted: Vec<bool>,
    graphs: Graphs,
}

struct Batch {
    workers: Vec<usize>,
    logits: Tensor,
    results: Download,
}

impl Inference {
    /// It keeps up to `steps` for each game, and forgets them all when it needs room for more.
    pub fn new(env: &Env, steps: usize, compute: Compute) -> Self {
        // Unity's games answer at their own pace, which overlaps them with the networks anyway.
        let halves = compute.device.is_cuda()
            && env.game == Game::Builtin
            && env.workers >= MIN_GAMES_FOR_GROUPS;
        Self::in_groups(env.workers, if halves { 2 } else { 1 }, steps, compute)
    }

    pub fn in_groups(workers: usize, groups: usize, steps: usize, compute: Compute) -> Self {
        Self {
            compute,
            group: workers.div_ceil(groups),
            buffer: RolloutBuffer::new(steps * workers, workers, compute),
            steps: 0,
            latest: vec![None; workers],
            submitted: VecDeque::new(),
            is_submitted: vec![false; workers],
            graphs: Graphs::new(compute),
        }
    }

    pub fn buffer(&self) -> &RolloutBuffer {
        &self.buffer
    }

    pub fn groups(&self) -> usize {
        self.latest.len().div_ceil(self.group)
    }

    /// Whether a batch is still to be collected.
    pub fn is_busy(&self) -> bool {
        !self.submitted.is_empty()
    }

    /// The next step is the buffer's first.
    pub fn clear(&mut self) {
        self.steps = 0;
        self.latest.fill(None);
    }

    /// Starts on every ready game that is not submitted yet.
    pub fn submit(&mut self, envs: &mut VecEnv, agent: Agent) {
        let ready = Vec::from_iter(envs.ready().filter(|&worker| !self.is_submitted[worker]));
        if self.steps + ready.len() > self.buffer.capacity() {
            self.clear();
        }
        for &worker in &ready {
            envs.slot_mut(worker).forget_current();
            self.is_submitted[worker] = true;
        }
        for group in ready.chunks(self.group) {
            self.open_episodes(envs, group);
            let is_high = |&&worker: &&usize| {
                agent.tail.is_some_and(|(_, floor)| envs.slot(worker).floor() >= floor)
            };
            let (high, low): (Vec<_>, Vec<_>) = group.iter().partition(is_high);
            let policies = [Some(agent.low), agent.tail.map(|(policy, _)| policy)];
            let (mut logits, mut results) = (Vec::new(), Vec::new());
            for (number, (policy, workers)) in policies.into_iter().zip([&low, &high]).enumerate() {
                if let Some(policy) = policy.filter(|_| !workers.is_empty()) {
                    let [some, more] = self.run(envs, workers, agent.classifier, (number, policy));
                    logits.push(some);
                    results.push(more);
                }
            }
            let results = Download::start(&joined(results));
            self.submitted.push_back(Batch {
                workers: [low, high].concat(),
                logits: joined(logits),
                results,
            });
        }
    }

    /// The oldest batch's decisions, and their logits on the device. The games remember them.
    pub fn collect(&mut self, envs: &mut VecEnv) -> Option<(Vec<Decision>, Tensor)> {
        let Batch { workers, logits, results } = self.submitted.pop_front()?;
        let results = results.wait();
        let decide = |(worker, result): (usize, &[f32; RESULT_SIZE])| {
            let decision = Decision {
                worker,
                probabilities: std::array::from_fn(|action| result[action]),
                value: result[Action::POLICY_COUNT],
                detection: std::array::from_fn(|index| result[Action::POLICY_COUNT + 1 + index]),
            };
            envs.slot_mut(worker).remember(&decision.detection);
            self.is_submitted[worker] = false;
            decision
        };
        Some((workers.into_iter().zip(results.as_chunks().0).map(decide).collect(), logits))
    }

    /// Sends the past of those episodes that began before the buffer did.
    fn open_episodes(&mut self, envs: &VecEnv, workers: &[usize]) {
        let lacks_past =
            |&worker: &usize| envs.slot(worker).has_moved() && self.latest[worker].is_none();
        let workers = Vec::from_iter(workers.iter().copied().filter(lacks_past));
        if workers.is_empty() {
            return;
        }
        let compute = self.compute;
        let slots = || workers.iter().map(|&worker| envs.slot(worker));
        let frames = upload_frames(slots().map(|slot| slot.previous()), compute);
        let augmentations = Vec::from_iter(slots().map(|slot| slot.augmentation()));
        let memories = Vec::from_iter(slots().map(|slot| slot.memory().numbers())).concat();
        self.buffer.set_openings(
            &compute.upload(&Vec::from_iter(workers.iter().map(|&worker| worker as i64))),
            &augment(frames, &augmentations, compute),
            &compute.upload(&memories),
        );
        for worker in workers {
            self.latest[worker] = Some(self.buffer.opening(worker));
        }
    }

    /// Stores a step of each game, and gives their logits and their results.
    fn run(
        &mut self,
        envs: &VecEnv,
        workers: &[usize],
        classifier: &Classifier,
        (number, policy): (usize, &Policy),
    ) -> [Tensor; 2] {
        let Self { compute, buffer, graphs, .. } = self;
        let size = compute.padded(workers.len(), self.group);
        let mut links = Vec::new();
        for &worker in workers {
            let parent = self.latest[worker].filter(|_| envs.slot(worker).has_moved());
            links.push([self.steps as i64, parent.unwrap_or(buffer.blank())]);
            self.latest[worker] = Some(self.steps as i64);
            self.steps += 1;
        }
        links.resize(size, [buffer.spare(), buffer.blank()]);
        let links = compute.upload(links.as_flattened()).view([-1, 2]);

        let slots = || workers.iter().cycle().take(size).map(|&worker| envs.slot(worker));
        let frames = upload_frames(slots().map(|slot| slot.frame()), *compute);
        let causes = Memory::upload_causes(slots().map(|slot| slot.cause()), *compute);
        let augmentations = Vec::from_iter(slots().map(|slot| slot.augmentation()));
        let AugmentationBatch { effect, numbers } =
            AugmentationBatch::upload(&augmentations, *compute);

        policy.refresh();
        let variant = 2 * effect as usize + number;
        let inputs = [&frames, &numbers, &causes, &links];
        let outputs = graphs.run(variant, inputs, |[frames, numbers, causes, links]| {
            effect.apply(frames, numbers);
            let [entries, parents] = [0, 1].map(|column| links.select(1, column));
            let classify = || classifier.detections(frames);
            let (detections, seen) = side_by_side(*compute, classify, || {
                buffer.append_frames(&entries, &parents, frames);
                policy.infer_features(&buffer.pairs(&entries))
            });
            buffer.append_rows(&entries, &Tensor::cat(&[causes, &detections], 1));
            let output = tch::no_grad(|| policy.heads(seen, &buffer.memories(&entries)));
            let probabilities = output.logits.softmax(1, Kind::Float);
            [
                output.logits,
                Tensor::cat(&[probabilities, output.values.unsqueeze(1), detections], 1),
            ]
        });
        outputs.map(|padded| padded.narrow(0, 0, workers.len() as i64))
    }
}

fn joined(mut parts: Vec<Tensor>) -> Tensor {
    if parts.len() == 1 { parts.swap_remove(0) } else { Tensor::cat(&parts, 0) }
}

impl Decision {
    /// The index of an action, drawn by our generator so that it can be resumed.
    pub fn sample(&self, rng: &mut Generator) -> usize {
        let mut left: f32 = rng.random();
        let passed = self.probabilities.iter().take_while(|&&probability| {
            left -= probability;
            left >= 0.0
        });
        passed.count().min(Action::POLICY_COUNT - 1)
    }
}
