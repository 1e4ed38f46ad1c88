//! Decision-focused RL (Wang et al., NeurIPS 2021): a predictor learns an MDP's missing
//! parameters θ from features, for the sake of the policy that a solver makes of them.

mod domains;
mod episodes;
mod implicit;
mod instances;
mod off_policy;
mod solvers;
mod study;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tch::Tensor;
use towerctl_kinds::{
    DecisionTask, Domain,
    problems::{Habit, kept_habits},
};
use towerctl_learn::{
    Adam, Generator, Weights, clip_grad_norm, scalar, stream,
    training::{Algorithm, Attachment, Report, Session, Setup, train},
};
use towerctl_run::{
    EventKind,
    checkpoint::{REPLAY_FILE, Score},
};

use self::{
    domains::Tuberculosis,
    instances::{FEATURES, Instance, SPLITS, apply, perceptron},
    solvers::{MdpSpec, WarmStart},
    study::Study,
};
use crate::tensors::{is_finite, variable};

const MAX_GRADIENT_NORM: f64 = 1.0;

pub fn run(setup: &Setup, task: &DecisionTask, session: &mut Session) -> Result<String> {
    train(DecisionFocused::new(setup, task, session)?, session)
}

struct DecisionFocused {
    study: Study,
    /// Drawn again from the seed when the job resumes.
    instances: Vec<Instance>,
    predictor: Weights,
    adam: Adam,
    warm: Vec<WarmStart>,
    rng: Generator,
    /// The epoch that validation picks so far.
    picked: Option<(u64, Epoch)>,
}

#[derive(Serialize, Deserialize)]
struct State {
    solutions: Vec<Option<Vec<f64>>>,
    #[serde(rename = "generator")]
    rng: Generator,
    picked: Option<(u64, Epoch)>,
}

/// Means over the instances of each of [`SPLITS`].
type Epoch = [Scores; 3];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Scores {
    loss: f64,
    soft: f64,
    strict: f64,
}

/// Where an epoch takes θ from, and whether it learns.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Over the test instances alone.
    Truth,
    Untrained,
    Learning,
}

impl DecisionFocused {
    fn new(setup: &Setup, task: &DecisionTask, session: &mut Session) -> Result<Self> {
        let seed = setup.settings.shared.seed;
        let State { solutions, rng, picked } = setup.state()?.unwrap_or_else(|| State {
            solutions: vec![None; task.instances],
            rng: setup.rng(),
            picked: None,
        });
        let study = Study::new(task, &habits(setup, task, session)?, seed)?;
        let instances =
            instances::draw(&*study.domain, &*study.solver, task, seed, &mut || session.poll())?;
        let widths = [FEATURES, FEATURES, study.domain.sizes().parameters];
        let (predictor, adam) = setup.trainable(&perceptron(&widths, &mut stream(seed, 1)))?;

        let mut buffers = Vec::new();
        if let Some(checkpoint) = setup.resumed().filter(|_| task.solver.keep_buffer)
            && let Some(bytes) = checkpoint.read_replay(&setup.home)?
        {
            buffers = postcard::from_bytes(&bytes).context("cannot read the buffers")?;
        }
        let mut buffers = buffers.into_iter();
        let warm = |weights| WarmStart { weights, replay: buffers.next().flatten() };
        let warm = solutions.into_iter().map(warm).collect();
        Ok(Self { study, instances, predictor, adam, warm, rng, picked })
    }

    fn epoch(&mut self, pass: Pass, session: &mut Session) -> Result<Epoch> {
        let (mut totals, mut counts) = (Epoch::default(), [0.0; 3]);
        for index in 0..self.instances.len() {
            let split = self.instances[index].split;
            if pass != Pass::Truth || SPLITS[split] == "test" {
                let Scores { loss, soft, strict } = self.visit(index, pass, session)?;
                let total = &mut totals[split];
                *total = Scores {
                    loss: total.loss + loss,
                    soft: total.soft + soft,
                    strict: total.strict + strict,
                };
                counts[split] += 1.0;
            }
        }
        Ok(std::array::from_fn(|split| {
            let Scores { loss, soft, strict } = totals[split];
            let count = counts[split];
            Scores { loss: loss / count, soft: soft / count, strict: strict / count }
        }))
    }

    /// Scores one instance, and then takes a gradient step if it is for training.
    fn visit(&mut self, index: usize, pass: Pass, session: &mut Session) -> Result<Scores> {
        let study = &self.study;
        let instance = &self.instances[index];
        let (theta, warm) = match pass {
            Pass::Truth => (instance.truth.shallow_clone(), &mut WarmStart::default()),
            _ => {
                let outputs = apply(&self.predictor, &instance.features).sigmoid();
                (study.domain.decode(outputs), &mut self.warm[index])
            }
        };
        let mdp = MdpSpec {
            theta: &theta.detach(),
            softness: study.task.softness,
            is_demonstrator: false,
            rng: &mut self.rng,
            pace: &mut || session.poll(),
        };
        let weights = variable(&study.solver.solve(mdp, warm)?);
        session.spent_on("solving");
        let assessed = study.assess(instance, &theta, &weights);
        let scores = Scores {
            loss: scalar(&assessed.loss) - instance.least_loss,
            soft: scalar(&assessed.soft),
            strict: study.strict(instance, &theta, &weights),
        };
        session.spent_on("evaluating");

        if pass == Pass::Learning && SPLITS[instance.split] == "train" {
            let loss = match study.task.backprop() {
                None => assessed.loss,
                Some(backprop) => {
                    study.decision_loss(backprop, &assessed.soft, (&theta, &weights), &mut self.rng)
                        + assessed.loss * study.task.loss_weight
                }
            };
            self.descend(&loss, session.rate());
            session.spent_on("learning");
        }
        Ok(scores)
    }

    fn descend(&mut self, loss: &Tensor, rate: f64) {
        let gradient = self.predictor.gradient(loss);
        if is_finite(&gradient.norm()) {
            self.adam.descend(&self.predictor, clip_grad_norm(&gradient, MAX_GRADIENT_NORM), rate);
        }
    }

    /// What validation picks an epoch by.
    fn score(&self, [_, validation, _]: &Epoch) -> Score {
        let higher_is_better = self.study.task.backprop().is_some();
        let (metric, value) = match higher_is_better {
            true => ("validation/soft", validation.soft),
            false => ("validation/loss", validation.loss),
        };
        Score { metric: metric.to_owned(), value, higher_is_better }
    }
}

impl Algorithm for DecisionFocused {
    type State = State;

    /// One epoch. The first also scores the true θ, and the untrained predictor as epoch 0.
    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let mut report = Report::default();
        let mut picked = match self.picked {
            Some(picked) => picked,
            None => {
                self.epoch(Pass::Truth, session)?[2].add_to(&mut report, "true");
                let untrained = self.epoch(Pass::Untrained, session)?;
                untrained[2].add_to(&mut report, "untrained");
                (0, untrained)
            }
        };
        let epoch = self.epoch(Pass::Learning, session)?;
        if self.score(&epoch).merit() > self.score(&picked.1).merit() {
            picked = (session.step(), epoch);
        }
        self.picked = Some(picked);

        SPLITS.iter().zip(epoch).for_each(|(split, scores)| scores.add_to(&mut report, split));
        picked.1[2].add_to(&mut report, "result");
        report.add("result/epoch", picked.0 as f64);
        report.score = Some(self.score(&epoch)).filter(|score| score.value.is_finite());
        Ok(report)
    }

    fn test_every(&self) -> Option<u64> {
        Some(1)
    }

    fn state(&self) -> State {
        State {
            solutions: self.warm.iter().map(|warm| warm.weights.clone()).collect(),
            rng: self.rng.clone(),
            picked: self.picked,
        }
    }

    fn trained(&self) -> Option<(&Weights, &Adam)> {
        Some((&self.predictor, &self.adam))
    }

    fn attachments(&self) -> Vec<Attachment> {
        let buffers: Vec<_> = self.warm.iter().map(|warm| warm.replay.clone()).collect();
        let encode = Box::new(move || Ok(postcard::to_stdvec(&buffers)?));
        Vec::from_iter(
            self.study.task.solver.keep_buffer.then(|| Attachment { name: REPLAY_FILE, encode }),
        )
    }

    fn featured(&self) -> &'static [&'static str] {
        &["result/soft", "result/strict", "validation/soft", "validation/loss"]
    }
}

impl Scores {
    fn add_to(self, report: &mut Report, prefix: &str) {
        for (name, value) in [("loss", self.loss), ("soft", self.soft), ("strict", self.strict)] {
            report.add(format!("{prefix}/{name}"), value);
        }
    }
}

/// Also says whose they are.
fn habits(setup: &Setup, task: &DecisionTask, session: &Session) -> Result<Vec<Habit>> {
    let (habits, source) = match (task.domain, &task.patients.adherence) {
        (Domain::Tb, Some(path)) => {
            let habits = kept_habits(&setup.run)?;
            let source = format!("drawn from {} in {}", habits.len(), path.display());
            (habits, source)
        }
        (Domain::Tb, None) => {
            let source =
                "synthetic, as the paper's are confidential. Set adherence to use your own";
            let rng = &mut stream(setup.settings.shared.seed, 3);
            (Tuberculosis::synthetic_habits(rng), source.to_owned())
        }
        _ => return Ok(Vec::new()),
    };
    session.log_event(EventKind::Note, format!("the patients are {source}"))?;
    Ok(habits)
}

#[cfg(test)]
fn quick_task(changes: &[&str]) -> DecisionTask {
    use towerctl_kinds::{Kind, Layers, Task};

    tch::set_num_threads(1);
    let changes: Vec<_> = changes.iter().map(|change| change.parse().unwrap()).collect();
    let layers = Layers::preset("quick").unwrap().with(&changes);
    match layers.job(Kind::DecisionFocused).unwrap().task {
        Task::DecisionFocused(task) => task,
        other => panic!("{other:?}"),
    }
}
