//! The settings of decision-focused RL. config/full.toml says what each one means.

use std::path::PathBuf;

use chrono::NaiveDate;
use strum::{EnumString, VariantNames};

use super::{
    Rate,
    reader::{Read, Reader, choice, real, switch, verbatim, whole},
};

#[derive(Clone, Debug, PartialEq)]
pub struct DecisionTask {
    pub domain: Domain,
    /// `None` for two-stage learning, which has no use for one.
    pub backprop: Option<Backprop>,
    pub rate: Rate,
    pub loss_weight: f64,
    pub size: usize,
    pub instances: usize,
    pub trajectories: usize,
    pub rollouts: usize,
    pub horizon: usize,
    pub discount: f64,
    pub softness: f64,
    pub demo_softness: f64,
    pub ess_weight: f64,
    pub ratio_guard: f64,
    pub feature_noise: f64,
    pub solver: DeepSolving,
    pub patients: Patients,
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

#[derive(Clone, Debug, PartialEq)]
pub struct DeepSolving {
    pub steps: usize,
    pub warm_steps: usize,
    pub demo_steps: usize,
    pub train_start: usize,
    pub target_every: usize,
    pub rate: f64,
    pub keep_buffer: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patients {
    /// `None` makes up synthetic ones.
    pub adherence: Option<PathBuf>,
    pub enrolled_before: Option<NaiveDate>,
    pub effect_size: f64,
    pub start_adhering: bool,
    pub fully_observed: bool,
}

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Regime {
    Random,
    NearOptimal,
}

impl DecisionTask {
    pub(super) fn read(reader: &Reader) -> Read<Self> {
        let domain = reader.get("domain", choice)?;
        let backprop = reader.get("backprop", backprop)?;
        reader.require(
            backprop.hessian != Hessian::Full || domain == Domain::Gridworld,
            "backprop",
            "a full Hessian is only for gridworld. Elsewhere the solver is a network with \
             thousands of weights, and Woodbury needs no matrix of that size",
        )?;
        let near_optimal = if domain == Domain::Gridworld { 10.0 } else { 5.0 };
        let usual_softness = match reader.get("regime", choice)? {
            Regime::Random => 0.0,
            Regime::NearOptimal => near_optimal,
        };
        let amount = |key| reader.get(key, real(0.0..=1000.0));
        let demo_softness = reader.optional("demo_softness", real(0.0..=1000.0))?;
        Ok(Self {
            domain,
            backprop: reader.get("method", is_decision_focused)?.then_some(backprop),
            rate: Rate::read(reader)?,
            loss_weight: amount("loss_weight")?,
            size: reader.get("size", whole(2..=50))?,
            instances: reader.get("instances", whole(3..=1000))?,
            trajectories: reader.get("trajectories", whole(1..=10_000))?,
            rollouts: reader.get("rollouts", whole(1..=2000))?,
            horizon: reader.get("horizon", whole(1..=1000))?,
            discount: reader.get("discount", real(0.0..=0.999))?,
            softness: amount("softness")?,
            demo_softness: demo_softness.unwrap_or(usual_softness),
            ess_weight: amount("ess_weight")?,
            ratio_guard: amount("ratio_guard")?,
            feature_noise: reader.get("feature_noise", real(0.0..=1.0))?,
            solver: DeepSolving::read(reader)?,
            patients: Patients::read(reader, domain)?,
        })
    }
}

impl DeepSolving {
    fn read(reader: &Reader) -> Read<Self> {
        let train_start = reader.get("solver.train_start", whole(32..=100_000))?;
        let steps = |key| reader.get(key, whole(train_start + 1..=100_000_000));
        Ok(Self {
            steps: steps("solver.steps")?,
            warm_steps: steps("solver.warm_steps")?,
            demo_steps: steps("solver.demo_steps")?,
            train_start,
            target_every: reader.get("solver.target_every", whole(1..=100_000_000))?,
            rate: reader.get("solver.rate", real(0.0..=1.0))?,
            keep_buffer: reader.get("solver.keep_buffer", switch)?,
        })
    }
}

impl Patients {
    fn read(reader: &Reader, domain: Domain) -> Read<Self> {
        let adherence = reader.optional("adherence", verbatim)?;
        let is_used = adherence.is_none() || domain == Domain::Tb;
        reader.require(is_used, "adherence", "only domain=tb has patients")?;
        let date = |text: &str| text.parse().map_err(|_| "a date such as 2017-08-01".to_owned());
        Ok(Self {
            adherence,
            enrolled_before: reader.optional("enrolled_before", date)?,
            effect_size: reader.get("effect_size", real(0.0..=1.0))?,
            start_adhering: reader.get("start_adhering", switch)?,
            fully_observed: reader.get("fully_observed", switch)?,
        })
    }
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
