//! The tower's workers within a job.

use anyhow::Result;
use rand::RngExt;
use towerctl_kinds::Env;
use towerctl_learn::{
    Generator,
    training::{Session, WorkerPool},
};
use towerctl_run::WorkerStatus;
use towerctl_tower::{Start, WorkerMonitor, Workers};

pub(crate) fn launch_workers(session: &Session, env: &Env) -> Result<Workers> {
    let threads = tch::get_num_threads() as usize;
    let workers = Workers::launch(env, session.run(), threads, session.abandon_flag())?;
    session.monitor_workers(Monitored(workers.monitor()));
    Ok(workers)
}

pub(crate) fn draw_start(env: &Env, rng: &mut Generator) -> Start {
    let seed = rng.random_range(env.seeds.clone());
    Start { seed, floor: rng.random_range(env.start_floors.clone()) }
}

struct Monitored(WorkerMonitor);

impl WorkerPool for Monitored {
    fn statuses(&self) -> Vec<WorkerStatus> {
        self.0.statuses()
    }

    fn restart(&self, worker: usize) {
        self.0.restart(worker);
    }

    fn set_step(&self, step: u64) {
        self.0.set_step(step);
    }
}
