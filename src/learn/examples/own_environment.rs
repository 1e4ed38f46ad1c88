//! Deep Q-learning on an environment, an exploration policy and an evaluation of your own.
//!
//! Under `towerctl exec`, the console draws its curves, `reached_goal` among them.

use anyhow::{Result, ensure};
use rand::RngExt;
use towerctl_learn::{
    Generator,
    dqn::{
        Environment, Evaluation, Observation, Options, QPolicy, Situation, Solver, Spaces, Step,
        Trial, epsilon_greedy, greedy_rollouts,
    },
};

const GOAL: u8 = 8;
const RIGHT: usize = 1;

/// A corridor whose far end pays 1.
#[derive(Clone, Default)]
struct Corridor {
    cell: u8,
}

impl Corridor {
    fn observe(&self) -> Observation {
        [f32::from(self.cell) / f32::from(GOAL)].into()
    }
}

impl Environment for Corridor {
    fn spaces(&self) -> Spaces {
        Spaces { observation: vec![1], actions: 2 }
    }

    fn discount(&self) -> f64 {
        0.9
    }

    fn reset(&mut self, generator: &mut Generator) -> Result<Observation> {
        self.cell = generator.random_range(0..GOAL);
        Ok(self.observe())
    }

    fn act(&mut self, action: usize, _: &mut Generator) -> Result<Step> {
        self.cell = if action == RIGHT { self.cell + 1 } else { self.cell.saturating_sub(1) };
        let terminal = self.cell == GOAL;
        Ok(Step { observation: self.observe(), reward: terminal.into(), terminal })
    }
}

/// Walking into the wall teaches nothing.
fn explore(situation: &Situation<Corridor>, generator: &mut Generator) -> usize {
    if situation.environment.cell == 0 { RIGHT } else { epsilon_greedy(situation, generator) }
}

/// Scores by the discounted return, which also counts how soon the goal is reached.
fn evaluate(
    policy: &mut QPolicy,
    corridor: &mut Corridor,
    trial: &mut Trial,
) -> Result<Evaluation> {
    let played = greedy_rollouts(policy, corridor, trial)?;
    let extras = [("reached_goal".to_owned(), played.reward)].into();
    Ok(Evaluation { reward: played.extras[Evaluation::DISCOUNTED], steps: played.steps, extras })
}

fn main() -> Result<()> {
    tch::set_num_threads(1);
    let options = Options {
        qnetwork: "dense:16:tanh dense:actions".parse().map_err(anyhow::Error::msg)?,
        learning_rate: 0.005,
        max_steps: 4000,
        target_update_freq: 100,
        eval_freq: 500,
        num_ep_eval: 20,
        max_episode_length: 30,
        ..Options::default()
    };
    let solver = Solver::new(options).seed(1).exploration(explore).evaluation(evaluate);
    let trained = solver.solve(Corridor::default())?;

    let folder = tempfile::tempdir()?;
    trained.save(folder.path().join("corridor.safetensors"))?;
    let mut policy = QPolicy::load(folder.path().join("corridor.safetensors"))?;
    println!("{} weights", policy.network().weights().flat().numel());
    for cell in 0..GOAL {
        // It would matter to a recurrent network.
        policy.reset();
        let observation = Corridor { cell }.observe();
        println!("cell {cell} has the action values {:.2?}", policy.action_values(&observation)?);
        ensure!(policy.action(&observation)? == RIGHT, "cell {cell} leads the wrong way");
    }
    Ok(())
}
