//! How fast frames reach the device when no network has to be waited for.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rand::{RngExt, seq::IndexedRandom};
use serde::Serialize;
use tch::Tensor;
use towerctl_kinds::{Env, RunFile};
use towerctl_learn::{Compute, choose_arenas, scalar, stream};
use towerctl_run::RunDir;
use towerctl_tower::{Action, Start, WorkerReply, Workers, data::RecordingSet};

use crate::{
    cache::CacheBudget,
    frame_store::{FrameId, FrameStore},
    network::upload_frames,
    sampler::LoadError,
};

const BATCH: usize = 256;
const GAMES_PER_THREAD: usize = 32;

/// In frames a second.
#[derive(Serialize)]
pub struct Feeding {
    threads: usize,
    png: f64,
    cache: f64,
    games: f64,
}

/// With the recordings in the home of `run`, and on the device and threads of that fine-tune.
pub fn time_feeding(run: &RunDir, run_file: &RunFile, time: Duration) -> Result<Feeding> {
    choose_arenas(&run_file.settings);
    let compute = Compute::of_job(run.home(), run_file)?;
    let recordings = RecordingSet::open(&run.home().recordings_dir())?.recordings;
    let frames_of = |index: usize| (0..recordings[index].frame_count()).map(move |it| (index, it));
    let all = Vec::<FrameId>::from_iter((0..recordings.len()).flat_map(frames_of));
    let mut rng = stream(0, 0);
    let mut read = |cache_bytes| {
        let budget = CacheBudget::on(compute.device, cache_bytes);
        let mut store = FrameStore::new(recordings.clone(), budget);
        let mut load = |ids: &[FrameId]| match store.frames(ids) {
            Ok(frames) => Ok(frames),
            Err(LoadError::Other(error)) => Err(error),
            Err(LoadError::Unreadable(faults)) => bail!("cannot read {}", faults[0].1),
        };
        let _ = load(&all)?;
        frames_per_second(time, || load(&Vec::from_iter(all.sample(&mut rng, BATCH).copied())))
    };
    let [png, cache] = [read(0)?, read(u64::MAX)?];

    let threads = rayon::current_num_threads();
    let env = run_file.settings.task.needs().env.context("the job plays no game")?;
    let env = Env { workers: GAMES_PER_THREAD * threads, ..env.clone() };
    Ok(Feeding { threads, png, cache, games: play(&env, run, compute, time)? })
}

/// Random play that mostly runs, from every floor.
fn play(env: &Env, run: &RunDir, compute: Compute, time: Duration) -> Result<f64> {
    let mut workers = Workers::launch(env, run, rayon::current_num_threads(), Default::default())?;
    let mut rng = stream(0, 0);
    let mut ended = Vec::from_iter(0..env.workers);
    frames_per_second(time, || {
        for worker in ended.drain(..) {
            workers.reset(
                worker,
                Start { seed: rng.random(), floor: rng.random_range(0..env.total_floors) },
            )?;
        }
        let action = |_| Some(Action::from_policy(rng.random_range(4..Action::POLICY_COUNT)));
        let replies = workers.step(&Vec::from_iter((0..env.workers).map(action)))?;
        let mut frames = Vec::new();
        for (worker, reply) in replies.iter().enumerate() {
            if let Some(WorkerReply::Stepped(step)) = reply {
                frames.push(&step.observation.frame);
                ended.extend(step.end.map(|_| worker));
            }
        }
        Ok(upload_frames(frames, compute))
    })
}

fn frames_per_second(time: Duration, mut batch: impl FnMut() -> Result<Tensor>) -> Result<f64> {
    let started = Instant::now();
    let mut frames = 0;
    loop {
        let last = batch()?;
        frames += last.size()[0];
        if started.elapsed() >= time {
            // A GPU may still have work queued.
            scalar(&last.view(-1).get(0));
            return Ok(frames as f64 / started.elapsed().as_secs_f64());
        }
    }
}
