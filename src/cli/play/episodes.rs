//! `towerctl replay --job`: finding a job's episodes, and the policy that played them.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use towerctl_kinds::{Checkpoint, Env, Game, Kind, RunFile, Task};
use towerctl_play::{EpisodeList, Playback, PolicyTrack};
use towerctl_run::{
    CheckpointRef, Episode, Home, Inputs, JobName, Role, RunDir, replays::ReplayEntry,
};

use super::{seeds, start_model};

#[derive(Args)]
pub struct Choice {
    /// Replay this job's latest episode as it was played, with its others a key away
    #[arg(long, conflicts_with = "recording")]
    pub job: Option<JobName>,
    /// Only the job's episodes on this tower seed
    #[arg(long, requires = "job", value_parser = seeds())]
    seed: Option<u32>,
    /// Only the job's episodes that failed on this floor
    #[arg(long, requires = "job", value_name = "FLOOR")]
    failed_on: Option<u32>,
    /// Start with the episode that ended at this time, as `logs --episodes --json` prints it
    #[arg(long, requires = "job")]
    time: Option<DateTime<Utc>>,
}

pub struct JobEpisodes {
    run: RunDir,
    file: RunFile,
    pub env: Env,
    entries: Vec<ReplayEntry>,
    /// What the running model server has loaded.
    served: Option<Inputs>,
}

impl Choice {
    /// The chosen episodes, and the index of the one to start with.
    pub fn find(&self, home: &Home, job: &JobName) -> Result<(JobEpisodes, usize)> {
        let run = home.run(job);
        ensure!(run.path().exists(), "no single job is called {job}; `towerctl status` lists them");
        let file = RunFile::read(&run)?;
        let env = file.settings.task.needs().env.cloned();
        let env =
            env.with_context(|| format!("{job} plays no tower, so it has nothing to replay"))?;
        let entries = run.replays(|episode| self.accepts(episode))?;
        let is_first =
            |entry: &ReplayEntry| self.time.is_none_or(|time| entry.episode.time == time);
        let Some(index) = entries.iter().rposition(is_first) else {
            let kept = match file.settings.kind() {
                _ if run.replays(|_| true)?.is_empty()
                    && run.episodes_path().metadata().is_ok_and(|it| it.len() > 0) =>
                {
                    bail!(
                        "an older release played the episodes of {job}, and kept no actions. `towerctl checkpoints evaluate` plays new ones"
                    );
                }
                Kind::Eval => "An episode is kept once it has ended",
                _ => "A training job keeps only its latest",
            };
            bail!(
                "{job} has kept no such episode. {kept}; `towerctl logs {job} --episodes` lists those that it played"
            );
        };
        Ok((JobEpisodes { run, file, env, entries, served: None }, index))
    }

    fn accepts(&self, episode: &Episode) -> bool {
        self.seed.is_none_or(|seed| episode.seed == seed)
            && self.failed_on.is_none_or(|floor| episode.floor == floor && episode.is_failure())
    }
}

impl JobEpisodes {
    /// A training job's weights change all the time, so the nearest that were saved stand in.
    fn nearest_checkpoint(&self, episode: &Episode) -> Result<Inputs> {
        let saved = Checkpoint::list(&self.run)?.into_iter();
        // The weights that play an update are those saved after the one before.
        let nearest = saved.min_by_key(|it| (it.step + 1).abs_diff(episode.step));
        let nearest = nearest.context("the job has saved no checkpoint")?;
        let mut inputs = self.file.inputs.clone();
        inputs.retain(|role, _| *role == Role::Classifier);
        inputs.insert(Role::From, nearest);
        Ok(inputs)
    }
}

impl EpisodeList for JobEpisodes {
    fn job(&self) -> &str {
        self.run.job().as_str()
    }

    fn count(&self) -> usize {
        self.entries.len()
    }

    fn load(&self, index: usize) -> Result<Playback> {
        let options = (self.env.game == Game::Builtin).then(|| self.env.tower_options());
        let replay = self.entries[index].load(&self.run);
        replay.and_then(|replay| Playback::new(replay, options)).context("the replay is damaged")
    }

    fn find_policy(&mut self, episode: &Episode, track: &mut Option<PolicyTrack>) -> Result<()> {
        let home = self.run.home();
        ensure!(self.file.inputs.contains_key(&Role::Classifier), "no policy played it");
        let name = |it: &CheckpointRef| format!("{}:{}", it.job, it.step);
        let (inputs, low, tail, is_blind) = match &self.file.settings.task {
            Task::Eval(eval) => {
                let inputs = self.file.inputs.clone();
                let tail = inputs.get(&Role::Tail).map(|tail| {
                    let manifest = Checkpoint::open(home, tail)?.manifest;
                    anyhow::Ok((name(tail), eval.tail_floor(&manifest)))
                });
                let low = inputs.get(&Role::From).map(name).unwrap_or_default();
                (inputs, low, tail.transpose()?, eval.blank_frames)
            }
            _ => {
                let inputs = self.nearest_checkpoint(episode)?;
                let low = format!("{} (nearest)", name(&inputs[&Role::From]));
                (inputs, low, None, false)
            }
        };
        if track.is_none() || self.served.as_ref() != Some(&inputs) {
            *track = Some(PolicyTrack::new(start_model(home, &inputs)?, low, tail, is_blind));
            self.served = Some(inputs);
        }
        Ok(())
    }
}
