//! The `dynamics` job: one step of a rule in each update, and a verdict at the end.

use anyhow::{Context, Result, bail};
use tch::Tensor;
use towerctl_kinds::{
    DynamicsTask, GameChoice, Opening, Task, problems::GameFile, problems::kept_problem,
};
use towerctl_learn::{
    scalar,
    training::{Algorithm, Report, Session, Setup, train},
};
use towerctl_run::{
    EventKind,
    files::{self, Durability},
};

use super::{
    Learner, Outcome, Rule, Verdict, catalogue::CatalogueGame, nash_near, stackelberg_near,
};
use crate::tensors::{normal, numbers};

/// A player with more parameters than this has no curve for each.
const MAX_COORDINATES: usize = 4;
/// Play is at rest once its field is this share of the tolerance, so that a verdict has room.
const AT_REST: f64 = 0.01;

pub fn run(setup: &Setup, task: &DynamicsTask, session: &mut Session) -> Result<String> {
    let entry = match &task.game {
        GameChoice::BuiltIn(source) => CatalogueGame::from_file(GameFile::parse(source)?),
        GameChoice::File(_) => CatalogueGame::from_file(GameFile::read(&kept_problem(&setup.run))?),
        GameChoice::Formula(formula) => {
            CatalogueGame::from_formula(*formula, setup.settings.shared.seed)
        }
    };
    task.check(entry.game.sizes())?;
    let equilibria = equilibria(&entry, task, 0);
    let mut rng = setup.rng();
    let start = match &task.start {
        Opening::Usual => entry.start.clone(),
        Opening::Random => entry.start.iter().map(|usual| usual + normal(&mut rng)).collect(),
        Opening::Equilibrium => {
            equilibria.first().context("this game has no known equilibrium to start on")?.clone()
        }
        Opening::Point(point) => point.clone(),
    };
    let learner = setup.state()?.unwrap_or_else(|| Learner::new(&start));
    train(Dynamics { entry, learner, equilibria }, session)
}

struct Dynamics {
    entry: CatalogueGame,
    learner: Learner,
    equilibria: Vec<Vec<f64>>,
}

/// Those near the game's guesses: Stackelberg's under that rule, and else Nash's.
fn equilibria(entry: &CatalogueGame, task: &DynamicsTask, step: u64) -> Vec<Vec<f64>> {
    let (game, leader) = match task.rule {
        Rule::Stackelberg { leader, .. } => (&entry.game, Some(leader)),
        _ => (&entry.game, None),
    };
    let find = |guess: &Vec<f64>| {
        let x = match leader {
            Some(leader) => stackelberg_near(game, leader, guess, step)?,
            None => nash_near(game, guess, step)?,
        };
        let verdict = Verdict::at(&game.at(&x, step).ok()?, &[1.0], task.tolerance).ok()?;
        let sought = leader.map_or(&verdict.nash, |leader| &verdict.stackelberg[leader]);
        // Gradient play can also rest on a Stackelberg equilibrium that is no Nash equilibrium.
        let leads = verdict.stackelberg.iter().any(|finding| finding.outcome == Outcome::Holds);
        (sought.outcome != Outcome::Fails || leads).then_some(x)
    };
    entry.guesses.iter().filter_map(find).collect()
}

impl Dynamics {
    /// For the step of this number, counted from 1.
    fn rates(&self, task: &DynamicsTask, step: u64) -> Vec<f64> {
        let pairs = task.rates.iter().cycle().zip(task.rate_decays.iter().cycle());
        let pairs = pairs.take(self.entry.game.sizes().len());
        pairs.map(|(rate, &decay)| rate / (step as f64).powf(decay)).collect()
    }

    fn advance(&mut self, task: &DynamicsTask) -> Result<Report> {
        let rates = self.rates(task, self.learner.steps + 1);
        let field_norm = self.learner.step(&self.entry.game, task.rule, &rates)?;
        let CatalogueGame { game, finite, varies_with_time, .. } = &self.entry;
        let Learner { x, steps, .. } = &self.learner;
        if *varies_with_time {
            self.equilibria = equilibria(&self.entry, task, *steps);
        }
        let here = game.at(x, *steps)?;
        let x = Tensor::from_slice(x);
        let vectors = game.split(&x);

        let mut report = Report::default();
        for (player, vector) in
            (1..).zip(&vectors).filter(|(_, vector)| vector.numel() <= MAX_COORDINATES)
        {
            for (index, value) in (1..).zip(numbers(vector)) {
                let suffix = if vector.numel() > 1 { format!("_{index}") } else { String::new() };
                report.add(format!("x{player}{suffix}"), value);
            }
        }
        (1..)
            .zip(here.costs())
            .for_each(|(player, cost)| report.add(format!("cost{player}"), cost));
        let gradient_norm = scalar(&here.form().norm());
        report.add("gradient_norm", gradient_norm);
        report.add("field_norm", field_norm);
        let distances =
            self.equilibria.iter().map(|known| scalar(&x.dist(&Tensor::from_slice(known))));
        if let Some(nearest) = distances.reduce(f64::min) {
            report.add("distance", nearest);
        }
        if let Some(finite) = finite {
            report.add("exploitability", finite.exploitability(&vectors, *steps));
            let chances = (1..).zip(finite.first_actions(&vectors));
            chances.for_each(|(player, chance)| report.add(format!("p{player}"), chance));
        }
        // A memory can cancel the gradient for one step, anywhere.
        let drive =
            if self.learner.remembers() { field_norm.max(gradient_norm) } else { field_norm };
        let is_at_rest = drive < AT_REST * task.tolerance && !varies_with_time;
        report.completion = is_at_rest.then_some(1.0);
        Ok(report)
    }
}

/// With the user's adjustments.
fn live_task<'a>(session: &'a Session) -> Result<&'a DynamicsTask> {
    let Task::Dynamics(task) = &session.settings().task else { bail!("this is no dynamics job") };
    Ok(task)
}

impl Algorithm for Dynamics {
    type State = Learner;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let report = self.advance(live_task(session)?);
        session.spent_on("learning");
        report
    }

    fn conclude(&mut self, session: &mut Session) -> Result<Option<String>> {
        let task = live_task(session)?;
        let Learner { x, steps, .. } = &self.learner;
        let point = self.entry.game.at(x, *steps)?;
        let verdict = Verdict::at(&point, &self.rates(task, *steps), task.tolerance)?;
        let path = session.run().path().join("verdict.json");
        files::write_json(&path, &verdict, Durability::Synced)?;
        for line in verdict.to_string().lines() {
            session.log_event(EventKind::Note, line)?;
        }
        // Far out on a softmax every gradient vanishes, at the worst play as at the best.
        let vectors = self.entry.game.split(&Tensor::from_slice(x));
        let measured =
            self.entry.finite.iter().map(|finite| finite.exploitability(&vectors, *steps));
        let caveat: String = measured.map(|gain| format!("; exploitability {gain:.3}")).collect();
        Ok(Some(format!("verdict: {}{caveat}", verdict.headline())))
    }

    fn state(&self) -> Learner {
        self.learner.clone()
    }

    fn featured(&self) -> &'static [&'static str] {
        &["distance", "exploitability", "gradient_norm", "cost1", "cost2"]
    }
}
