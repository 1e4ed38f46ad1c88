//! `decision-focused`: learning an MDP's parameters through its solver.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::NaiveDate;
use strum::{EnumString, VariantNames};
use towerctl_run::{
    Home,
    settings::{KeyGroup, Read, Reader, parsers::*},
};

use crate::{
    DataUse, Footprint, Needs, Rate, Task,
    footprint::REPLAY_STEP_BYTES,
    inputs::Reads,
    kind::{LOOP, Spec, TESTED, Workload},
    problems::{Habit, read_habits},
};

pub(crate) const SPEC: Spec = Spec {
    summary: "learn an MDP's missing parameters through its solver",
    fields: DecisionTask::fields,
    omitted: &[],
    shared: &[LOOP, TESTED],
    common: &["domain", "method", "backprop", "regime", "rate"],
    adjustable: &["rate"],
    length: None,
    subject: Some(("domain", || Domain::VARIANTS.to_vec())),
    trains: None,
    read: |reader| DecisionTask::read(reader).map(Task::DecisionFocused),
};

towerctl_run::settings! {
    /// The defaults are those of Wang et al.'s code.
    pub struct DecisionTask {
        /// gridworld (unknown rewards), or snare or tb (unknown transitions).
        pub domain: Domain = "gridworld", choice;
        /// decision-focused (DF), or two-stage (TS), which only minimises the predictive loss.
        is_decision_focused as "method": bool = "decision-focused", is_decision_focused;
        /// pg or bellman, then -full, -woodbury or -identity. Or the authors' number: 0, 1, 3, 4,
        /// 5 or 7.
        backprop: Backprop = "pg-woodbury", backprop;
        /// How the logged trajectories were played: random or near-optimal.
        regime: Regime = "random", choice;
        /// Softness of the policy that played them. auto is 0 if random, else 10 on gridworld and
        /// 5 elsewhere.
        demo_softness: Option<f64> = "auto", optional(real(0.0..=1000.0));
        /// Which of the two softnesses that policy's action values are solved under: softness or
        /// demo_softness.
        demo_solved_at: SolvedAt = "demo_softness", choice;
        /// Faults of the authors' code to repeat, with spaces between them: max-target,
        /// logged-beliefs, plain-miss, absolute-residuals or last-rollout.
        pub authors: Vec<AuthorsWay> = "none", authors_ways;
        pub rate: Rate;
        /// Weight of the predictive loss beside the evaluation, in decision-focused learning.
        pub loss_weight: f64 = "0.1", real(0.0..=1000.0);
        /// Rows of the grid, sites or patients.
        pub size: usize = "5", whole(2..=50);
        /// MDPs to draw: 70% to train on, 10% to validate and 20% to test.
        pub instances: usize = "10", whole(3..=1000);
        /// Logged trajectories of each.
        pub trajectories: usize = "100", whole(1..=10_000);
        /// Rollouts in the predicted MDP for each backward pass.
        pub rollouts: usize = "100", whole(1..=2000);
        /// Steps in a trajectory.
        pub horizon: usize = "20", whole(1..=1000);
        /// Discount per step.
        pub discount: f64 = "0.95", real(0.0..=0.999);
        /// The policy is the softmax of this multiple of the action values, so more is greedier.
        pub softness: f64 = "0.1", real(0.0..=1000.0);
        /// The evaluation loses this over the root of its effective sample size.
        pub ess_weight: f64 = "1.0", real(0.0..=1000.0);
        /// Added to its sums of importance ratios. At 0, trajectories that all agree score every
        /// policy alike.
        pub ratio_guard: f64 = "0.0", real(0.0..=1000.0);
        /// Share of noise in the features.
        pub feature_noise: f64 = "0.75", real(0.0..=1.0);
        pub solver: Solving;
        pub patients: Patients;
    } check check_domain;

    pub struct Solving {
        /// How gridworld is solved: exact, or sampled by Q-learning.
        pub tabular as "solver.tabular": TabularMethod = "exact", choice;
        /// Steps that a sampled or deep solver plays on an instance that is new to it.
        pub steps as "solver.steps": usize = "10000", whole(1..=100_000_000);
        /// Its steps when it starts from the instance's last solution.
        pub warm_steps as "solver.warm_steps": usize = "10000", whole(1..=100_000_000);
        /// Its steps for the policy that plays the logged trajectories.
        pub demo_steps as "solver.demo_steps": usize = "100000", whole(1..=100_000_000);
        /// Steps in the deep solver's buffer before it begins to learn.
        pub train_start as "solver.train_start": usize = "1000", whole(32..=100_000);
        /// Steps between copies to its target network.
        pub target_every as "solver.target_every": usize = "1000", whole(1..=100_000_000);
        /// Its learning rate.
        pub rate as "solver.rate": f64 = "1e-4", real(0.0..=1.0);
        /// Whether an instance keeps its replay buffer from one epoch to the next.
        pub keep_buffer as "solver.keep_buffer": bool = "false", switch;
    } check check_steps;

    pub struct Patients {
        /// CSV file with the columns EnrollmentDate and AdherenceString. none makes up synthetic
        /// patients.
        pub adherence: Option<PathBuf> = "none", optional(verbatim);
        /// Only patients of that file who enrolled before this day are used, or none.
        pub enrolled_before: Option<NaiveDate> = "2017-08-01", optional(date);
        /// The most by which each effect of treatment changes a patient's chances.
        pub effect_size: f64 = "0.4", real(0.0..=1.0);
        /// Whether patients adhere at the start.
        pub start_adhering: bool = "false", switch;
        /// Whether every patient's state is seen, and not only that of the one who is treated.
        pub fully_observed: bool = "false", switch;
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Domain {
    Gridworld,
    Snare,
    Tb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backprop {
    pub condition: Optimality,
    pub hessian: Hessian,
}

/// What the solver's output is taken to satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimality {
    PolicyGradient,
    Bellman,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Hessian {
    Full,
    Woodbury,
    Identity,
}

#[derive(Clone, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Regime {
    Random,
    NearOptimal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum SolvedAt {
    Softness,
    DemoSoftness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum TabularMethod {
    Exact,
    Sampled,
}

/// Where the authors' code departs from their method. Each can be repeated, to measure its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum AuthorsWay {
    /// The deep solver backs up the highest action value, whatever the policy.
    MaxTarget,
    /// The evaluation shows the policy the beliefs that the true θ gave.
    LoggedBeliefs,
    /// The belief after a missed snare lacks the denominator of Bayes' rule.
    PlainMiss,
    /// The Bellman passes sum the sizes of the residuals, and bootstrap at the last step.
    AbsoluteResiduals,
    /// Of how the transitions' likelihood depends on θ, only the last rollout's share is kept.
    LastRollout,
}

impl DecisionTask {
    pub fn follows(&self, way: AuthorsWay) -> bool {
        self.authors.contains(&way)
    }

    /// The softness under which the player of the logged trajectories gets its action values.
    pub fn demo_solver_softness(&self) -> f64 {
        match self.demo_solved_at {
            SolvedAt::Softness => self.softness,
            SolvedAt::DemoSoftness => self.demo_softness(),
        }
    }

    /// `None` for two-stage learning, which has no use for one.
    pub fn backprop(&self) -> Option<Backprop> {
        self.is_decision_focused.then_some(self.backprop)
    }

    pub fn demo_softness(&self) -> f64 {
        self.demo_softness.unwrap_or(match (&self.regime, self.domain) {
            (Regime::Random, _) => 0.0,
            (Regime::NearOptimal, Domain::Gridworld) => 10.0,
            (Regime::NearOptimal, Domain::Snare | Domain::Tb) => 5.0,
        })
    }

    fn check_domain(&self, reader: &Reader) -> Read<()> {
        reader.require(
            self.backprop.hessian != Hessian::Full || self.domain == Domain::Gridworld,
            "backprop",
            "a full Hessian is only for gridworld. Elsewhere the solver is a network with \
             thousands of weights, and Woodbury needs no matrix of that size",
        )?;
        let is_used = self.patients.adherence.is_none() || self.domain == Domain::Tb;
        reader.require(is_used, "adherence", "only domain=tb has patients")
    }
}

impl Solving {
    fn check_steps(&self, reader: &Reader) -> Read<()> {
        let rule = format!("it must be above solver.train_start, which is {}", self.train_start);
        reader.require(self.steps > self.train_start, "solver.steps", &rule)?;
        reader.require(self.warm_steps > self.train_start, "solver.warm_steps", &rule)?;
        reader.require(self.demo_steps > self.train_start, "solver.demo_steps", &rule)
    }
}

impl Patients {
    /// From the user's table, if the job has one.
    pub(crate) fn read_habits(&self) -> Result<Option<Vec<Habit>>> {
        self.adherence.as_deref().map(|path| read_habits(path, self.enrolled_before)).transpose()
    }
}

impl Workload for DecisionTask {
    fn needs(&self) -> Needs<'_> {
        // The tensors are too small to gain from a GPU.
        Needs {
            gpu: false,
            rate: Some(self.rate),
            checkpoints: Reads::OwnKind,
            game: None,
            env: None,
            data: DataUse::None,
            problem_file: None,
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        self.patients.read_habits().map(|_| Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        // An action, a signal, a reward and a probability.
        let logged = (self.instances * self.trajectories * self.horizon) as u64 * 4 * 8;
        if !self.solver.keep_buffer || self.domain == Domain::Gridworld {
            let keys = "instances, trajectories or horizon";
            return Ok(Some(Footprint {
                bytes: logged,
                follows_device: false,
                what: "its trajectories",
                keys,
            }));
        }
        let buffer =
            Footprint::SOLVER_BUFFER_STEPS as u64 * (self.size as u64 * 4 + REPLAY_STEP_BYTES);
        Ok(Some(Footprint {
            bytes: logged + self.instances as u64 * buffer,
            follows_device: false,
            what: "its trajectories and its solvers' buffers",
            keys: "instances, trajectories or horizon, or set solver.keep_buffer=false",
        }))
    }
}

fn date(text: &str) -> Result<NaiveDate, String> {
    text.parse().map_err(|_| "a date such as 2017-08-01".to_owned())
}

fn authors_ways(text: &str) -> Result<Vec<AuthorsWay>, String> {
    text.split_whitespace().filter(|word| !is_unset(word)).map(choice).collect()
}

fn is_decision_focused(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "decision-focused" | "df" => Ok(true),
        "two-stage" | "ts" => Ok(false),
        _ => Err("two-stage (TS) or decision-focused (DF)".to_owned()),
    }
}

fn backprop(text: &str) -> Result<Backprop, String> {
    const NAMES: &str = "pg-full (0), pg-woodbury (1), pg-identity (3), bellman-full (4), \
                         bellman-woodbury (5) or bellman-identity (7)";
    let name = match text {
        "0" => "pg-full",
        "1" => "pg-woodbury",
        "3" => "pg-identity",
        "4" => "bellman-full",
        "5" => "bellman-woodbury",
        "7" => "bellman-identity",
        "2" | "6" => {
            return Err(format!(
                "{NAMES}. 2 and 6 were pseudo-inverses that the authors abandoned"
            ));
        }
        name => name,
    };
    let parse = |(condition, hessian): (&str, &str)| {
        let condition = match condition {
            "pg" | "policy-gradient" => Optimality::PolicyGradient,
            "bellman" => Optimality::Bellman,
            _ => return None,
        };
        Some(Backprop { condition, hessian: hessian.parse().ok()? })
    };
    name.rsplit_once('-').and_then(parse).ok_or_else(|| NAMES.to_owned())
}
