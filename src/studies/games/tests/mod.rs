//! The reference values were computed independently, with NumPy or by hand.

mod control;
mod finite;
mod random;
mod smooth;

use towerctl_kinds::{DynamicsTask, GameChoice, Kind, Layers, Task, problems::GameFile};
use towerctl_run::settings::Assignment;

use super::{catalogue::CatalogueGame, *};
use crate::tensors::{assert_near, numbers};

const TOLERANCE: f64 = 1e-6;

fn task(key: &str, value: &str) -> DynamicsTask {
    tch::set_num_threads(1);
    let layers = Layers::preset("quick").unwrap().with(&[Assignment::new(key, value)]);
    match layers.job(Kind::Dynamics).unwrap().task {
        Task::Dynamics(task) => task,
        other => panic!("{other:?}"),
    }
}

fn entry(name: &str) -> CatalogueGame {
    match task("game", name).game {
        GameChoice::BuiltIn(source) => CatalogueGame::from_file(GameFile::parse(source).unwrap()),
        GameChoice::Formula(formula) => CatalogueGame::from_formula(formula, 0),
        GameChoice::File(path) => panic!("{path:?}"),
    }
}

fn rule(name: &str) -> Rule {
    task("rule", name).rule
}

fn advance(learner: &mut Learner, steps: u64, game: &Game, rule: Rule, rate: f64) {
    for _ in 0..steps {
        learner.step(game, rule, &[rate]).unwrap();
    }
}

/// Where the rule comes to rest from the game's start, at the preset's rates.
fn rest(name: &str, rule: Rule) -> Vec<f64> {
    let entry = entry(name);
    let rates = task("game", name).rates;
    let mut learner = Learner::new(&entry.start);
    while learner.step(&entry.game, rule, &rates).unwrap() > 1e-9 {
        assert!(learner.steps < 5000, "{rule:?} has not come to rest on {name}: {:?}", learner.x);
    }
    learner.x
}

/// Asserts the costs at `x`, and returns the verdict on it.
#[track_caller]
fn judge(game: &Game, x: &[f64], costs: &[f64]) -> Verdict {
    let point = game.at(x, 0).unwrap();
    assert_near(&point.costs(), costs, TOLERANCE);
    Verdict::at(&point, &[1.0], TOLERANCE).unwrap()
}

/// Real and imaginary parts by turns, of the finding's last matrix.
fn eigenvalues(finding: &Finding) -> Vec<f64> {
    finding.spectra.last().unwrap().iter().flat_map(|&pair| <[f64; 2]>::from(pair)).collect()
}
