//! `towerctl watch`.

use std::{
    cell::RefCell,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use towerctl_kinds::{Checkpoint, Kind, Task, resolve_inputs};
use towerctl_play::{Agent, Animation, PlayTerminal, stop_flag};
use towerctl_run::{Home, JobName, Role, settings::Assignment};
use towerctl_supervisor::Client;
use towerctl_tower::{SingleGame, Start};

use super::{CommonOptions, checked_floor, seeds, start_model, tagged};
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// The policy [default: the tags low and tail as a pair, or else the tag prior]
    #[arg(value_name = "CKPT")]
    checkpoint: Option<String>,
    /// A policy that takes over at the setting tail_floor
    #[arg(long, value_name = "CKPT")]
    tail: Option<String>,
    /// Tower seed [default: the first that evaluation plays]
    #[arg(long, value_parser = seeds())]
    seed: Option<u32>,
    /// Floor to start on
    #[arg(long, default_value_t = 0)]
    floor: u32,
    /// Show nothing, and save one episode as a GIF
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    /// Most steps in the GIF [default: the whole episode]
    #[arg(long, requires = "gif")]
    steps: Option<usize>,
    #[command(flatten)]
    common: CommonOptions,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home.clone());
        let settings =
            self.common.preset.layers(&home)?.with(&self.policies(&mut client)?).job(Kind::Eval)?;
        let Task::Eval(eval) = &settings.task else {
            unreachable!("the settings are those of an evaluation")
        };
        let env = &eval.env;
        let start = Start {
            seed: self.seed.unwrap_or(eval.seeds().start),
            floor: checked_floor(self.floor, env),
        };
        let client = RefCell::new(client);
        let inputs = resolve_inputs(&settings, |reference| {
            client.borrow_mut().find(reference)?.open(&home)
        })?;
        let has_classifier = inputs.contains_key(&Role::Classifier);
        ensure!(has_classifier, "watch cannot play a Q-network; `checkpoints evaluate` scores one");
        let trained_on = Checkpoint::open(&home, &inputs[&Role::From])?.manifest.contents.game;
        if trained_on != env.game {
            output::warn(&[format!(
                "the policy learnt on the {trained_on} game, and plays {}",
                env.game
            )]);
        }
        let animation = self.gif.as_deref().map(Animation::create).transpose()?;
        if animation.is_none() {
            PlayTerminal::require_terminal()?;
        }

        let stop = stop_flag()?;
        let game = SingleGame::launch(env, Arc::clone(&stop))?;
        output::warn(&game.caveats());
        let tail = inputs.get(&Role::Tail).map(|tail| Checkpoint::open(&home, tail)).transpose()?;
        let tail_floor = tail.map(|tail| eval.tail_floor(&tail.manifest));
        let mut agent = Agent::new(game, start_model(&home, &inputs)?, tail_floor, start)?;
        if let Some(mut animation) = animation {
            animation.push(agent.frame())?;
            for _ in 0..self.steps.unwrap_or(usize::MAX) {
                if stop.load(Ordering::Relaxed) || !agent.step()? {
                    break;
                }
                animation.push(agent.frame())?;
            }
            say!("Saved {}", animation.finish()?.display())?;
        } else {
            towerctl_play::watch(&mut PlayTerminal::open(self.common.graphics, stop)?, &mut agent)?;
        }
        say!("{}", agent.summary())?;
        let evaluations = client.borrow_mut().find(inputs[&Role::From].id.as_str())?.evaluations;
        let has_played = |job: &JobName| {
            let on_seed = home.run(job).replays(|episode| episode.seed == start.seed);
            on_seed.is_ok_and(|episodes| !episodes.is_empty())
        };
        let job = evaluations.into_iter().map(|it| it.job).rfind(has_played);
        let advice = job.map(|job| {
            format!(
                " `towerctl replay --job {job} --seed {}` shows the one that {job} played.",
                start.seed
            )
        });
        say!(
            "Its actions were drawn anew, so this was a new episode.{}",
            advice.unwrap_or_default()
        )
    }

    /// The policies to play, as the settings of an evaluation.
    fn policies(&self, client: &mut Client) -> Result<Vec<Assignment>> {
        let mut existing = |tag| anyhow::Ok(tagged(client, tag)?.map(|_| tag));
        let (first, tail) = if let Some(named) = &self.checkpoint {
            (named.as_str(), None)
        } else if let Some(low) = existing("low")? {
            (low, existing("tail")?)
        } else if let Some(prior) = existing("prior")? {
            (prior, None)
        } else {
            bail!(
                "no checkpoint is tagged low or prior. Run `towerctl pipeline`, or name a policy"
            );
        };
        let tail = self.tail.as_deref().or(tail);
        for reference in tail.into_iter().chain([first]) {
            // Here, as an evaluation's advice on a missing one names options that `watch` lacks.
            client.find(reference)?;
        }
        let tail = tail.map(|tail| Assignment::new("tail_policy", tail));
        Ok([Assignment::new("player", "policy"), Assignment::new("from", first)]
            .into_iter()
            .chain(tail)
            .collect())
    }
}
