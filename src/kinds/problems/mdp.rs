//! A Markov decision process as tables, from a user's file or built in.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Spaces;

const MAX_STATES: usize = 4096;

/// States by their index, each with its probability.
type Distribution = Vec<(usize, f64)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Mdp {
    pub discount: f64,
    pub actions: usize,
    pub start: Distribution,
    pub states: Vec<MdpState>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MdpState {
    /// What the network is shown.
    pub features: Vec<f32>,
    /// One for each action, or none in a terminal state.
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub reward: f64,
    pub next: Distribution,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MdpFile {
    discount: f64,
    actions: Vec<String>,
    start: BTreeMap<String, f64>,
    states: BTreeMap<String, StateEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StateEntry {
    features: Option<Vec<f32>>,
    #[serde(default)]
    actions: BTreeMap<String, MoveEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MoveEntry {
    #[serde(default)]
    reward: f64,
    next: BTreeMap<String, f64>,
}

impl Mdp {
    pub fn read(path: &Path) -> Result<Self> {
        super::read_text(path, Self::parse)
    }

    fn parse(source: &str) -> Result<Self> {
        let file: MdpFile = super::parse_toml(source)?;
        ensure!((0.0..=1.0).contains(&file.discount), "discount must be from 0 to 1");
        ensure!(file.states.len() <= MAX_STATES, "it has more than {MAX_STATES} states");
        let distinct = BTreeSet::from_iter(&file.actions).len();
        ensure!(distinct == file.actions.len(), "actions names one of them twice");
        let names: Vec<_> = file.states.keys().collect();
        let states = (file.states.iter().enumerate()).map(|(index, (name, entry))| {
            entry.resolve(index, &names, &file.actions).with_context(|| format!("state {name:?}"))
        });
        let states: Vec<_> = states.collect::<Result<_>>()?;
        let start = distribution(&file.start, &names).context("start")?;
        for &(state, _) in &start {
            ensure!(!states[state].moves.is_empty(), "start: {:?} has no actions", names[state]);
        }
        let described = |entry: &StateEntry| entry.features.as_ref().map(Vec::len);
        let first = file.states.values().next().and_then(described);
        if let Some((odd, _)) = file.states.iter().find(|(_, entry)| described(entry) != first) {
            anyhow::bail!(
                "states {:?} and {odd:?} differ in how many features they have",
                names[0]
            );
        }
        Ok(Self { discount: file.discount, actions: file.actions.len(), start, states })
    }

    pub fn spaces(&self) -> Spaces {
        Spaces { observation: vec![self.states[0].features.len()], actions: self.actions }
    }

    /// Each state's discounted value, where `backup` turns its action values into its own.
    pub fn values(&self, backup: impl Fn(usize, &[f64]) -> f64) -> Vec<f64> {
        const MAX_SWEEPS: usize = 10_000;
        let mut values = vec![0.0; self.states.len()];
        let mut options = Vec::new();
        for _ in 0..MAX_SWEEPS {
            let mut change = 0.0_f64;
            for (index, state) in self.states.iter().enumerate() {
                options.clear();
                options.extend(state.moves.iter().map(|Move { reward, next }| {
                    reward + self.discount * expectation(next, &values)
                }));
                let value = if options.is_empty() { 0.0 } else { backup(index, &options) };
                change = change.max((value - std::mem::replace(&mut values[index], value)).abs());
            }
            if change < 1e-10 {
                break;
            }
        }
        values
    }

    pub fn optimal_values(&self) -> Vec<f64> {
        self.values(|_, options| options.iter().copied().fold(f64::MIN, f64::max))
    }

    /// The mean of `values` over the starting states.
    pub fn at_start(&self, values: &[f64]) -> f64 {
        expectation(&self.start, values)
    }
}

impl StateEntry {
    fn resolve(&self, index: usize, states: &[&String], actions: &[String]) -> Result<MdpState> {
        if let Some(unknown) = self.actions.keys().find(|name| !actions.contains(name)) {
            anyhow::bail!("{unknown:?} is not among the actions");
        }
        let offered = if self.actions.is_empty() { &[] } else { actions };
        let moves = offered.iter().map(|name| {
            let entry = self.actions.get(name).with_context(|| format!("it lacks {name:?}"))?;
            ensure!(entry.reward.is_finite(), "action {name:?}: the reward is not finite");
            let next = distribution(&entry.next, states).context(format!("action {name:?}"))?;
            Ok(Move { reward: entry.reward, next })
        });
        let one_hot = || (0..states.len()).map(|other| f32::from(other == index)).collect();
        let features = self.features.clone().unwrap_or_else(one_hot);
        let usable = !features.is_empty() && features.iter().all(|value| value.is_finite());
        ensure!(usable, "features must be one or more finite numbers");
        Ok(MdpState { features, moves: moves.collect::<Result<_>>()? })
    }
}

/// `states` is sorted.
fn distribution(written: &BTreeMap<String, f64>, states: &[&String]) -> Result<Distribution> {
    let total: f64 = written.values().sum();
    ensure!((total - 1.0).abs() < 1e-6, "the probabilities sum to {}, not 1", total as f32);
    let resolve = |(name, &probability): (&String, &f64)| {
        ensure!(probability >= 0.0, "the probability of {name:?} is negative");
        let index = states.binary_search(&name).ok();
        Ok((index.with_context(|| format!("no state is called {name:?}"))?, probability / total))
    };
    written.iter().map(resolve).collect()
}

fn expectation(distribution: &Distribution, values: &[f64]) -> f64 {
    distribution.iter().map(|&(state, probability)| probability * values[state]).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACHINE: &str = include_str!("../../../data/problems/machine.toml");

    #[test]
    fn the_sample_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", MACHINE.replace('\n', "\r\n"));
        assert_eq!(Mdp::parse(&windows).unwrap(), Mdp::parse(MACHINE).unwrap());
    }

    #[test]
    fn mistakes_name_their_place() {
        for (right, wrong, expected) in [
            ("0.8", "0.7", r#"state "good": action "run": the probabilities sum to 0.9, not 1"#),
            ("worn = 0.2", "warn = 0.2", r#"no state is called "warn""#),
            ("actions.mend", "actions.fix", r#""fix" is not among the actions"#),
            ("reward = 1.0", "rewrad = 1.0", "line 7: unknown field `rewrad`"),
            ("start = { good", "start = { broken", r#""broken" has no actions"#),
            ("[states.worn]", "[states.worn]\nfeatures = [1]", "how many features"),
        ] {
            let error = Mdp::parse(&MACHINE.replacen(right, wrong, 1)).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{error:#}");
        }
    }
}
