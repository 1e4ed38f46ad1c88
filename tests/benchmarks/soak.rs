//! Two fine-tunes of the quick preset for `SOAK_MINUTES`, 30 by default. It fails unless memory
//! and descriptors stay flat in every process.
//!
//! With `SOAK_HOME` it starts no job, and watches that home once two fine-tunes run there.

#[path = "../end_to_end/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::{
    fs,
    time::{Duration, Instant},
};

use procfs::process::Process;
use support::{Sandbox, TOWERCTL, parent_of, variable};
use towerctl_kinds::Kind;
use towerctl_run::Home;
use towerctl_supervisor::{Client, JobState, JobView};

const SAMPLES: u32 = 360;
/// Allocators settle slowly, so this much growth from the second quarter to the last is allowed.
const GROWTH: f64 = 1.05;
const SLACK_MEGABYTES: f64 = 1.0;

struct Watched {
    role: String,
    process: Process,
    samples: Vec<Sample>,
}

struct Sample {
    megabytes: f64,
    descriptors: usize,
}

fn main() {
    let length = Duration::from_secs(60 * variable("SOAK_MINUTES", 30));
    let sandbox;
    let home = match std::env::var_os("SOAK_HOME") {
        Some(path) => Home::locate(Some(path.into())).unwrap(),
        None => {
            sandbox = start_two_fine_tunes();
            sandbox.home()
        }
    };
    let client = || Client::new(home.clone()).with_program(TOWERCTL);
    let mut watched = wait_for_two_fine_tunes(&mut client());

    let began = Instant::now();
    let lasted = (0..SAMPLES).all(|_| {
        // As a user who keeps looking, with a new connection each time.
        client().overview().unwrap();
        client().checkpoints(None).unwrap();
        std::thread::sleep(length / SAMPLES);
        watched.iter_mut().all(|one| one.sample().is_some())
    });

    println!("after {:.1} minutes:", began.elapsed().as_secs_f64() / 60.0);
    let grown = watched.iter().filter(|one| !one.is_flat()).count();
    assert!(lasted, "a process ended early");
    assert_eq!(grown, 0, "some processes grew");
}

fn start_two_fine_tunes() -> Sandbox {
    let sandbox = Sandbox::tiny();
    for phase in ["demos", "classifier", "clone"] {
        sandbox.ok(&format!("pipeline --phase {phase} --wait"));
    }
    fs::write(sandbox.home().config_path(), "checkpoint.time = '20s'").unwrap();
    sandbox.ok("pipeline --set finetune.stop.updates=none --set finetune.stop.time=none");
    sandbox
}

/// Returns the supervisor, and each job's keeper and trainer.
fn wait_for_two_fine_tunes(client: &mut Client) -> Vec<Watched> {
    let trains = |job: &&JobView| {
        (job.kind, job.state) == (Kind::Finetune, JobState::Running) && job.step > 0
    };
    loop {
        let overview = client.overview().unwrap();
        assert_eq!(overview.pipeline.halted, None);
        let mut watched = vec![Watched::new("supervisor".to_owned(), overview.supervisor.pid)];
        for (job, pid) in
            overview.jobs.iter().filter(trains).filter_map(|job| Some((job, job.pid?)))
        {
            watched.push(Watched::new(format!("{} keeper", job.name), parent_of(pid).unwrap()));
            watched.push(Watched::new(format!("{} trainer", job.name), pid));
        }
        if watched.len() >= 5 {
            return watched;
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

impl Watched {
    fn new(role: String, pid: u32) -> Self {
        Self { role, process: Process::new(pid as i32).unwrap(), samples: Vec::new() }
    }

    /// `None` once the process has ended.
    fn sample(&mut self) -> Option<()> {
        let megabytes = self.process.status().ok()?.vmrss? as f64 * 1024.0 / 1e6;
        self.samples.push(Sample { megabytes, descriptors: self.process.fd_count().ok()? });
        Some(())
    }

    /// Compares peaks of memory, which each update reaches, and lows of descriptors, between saves.
    fn is_flat(&self) -> bool {
        let quarter = |index: usize| {
            let samples = self.samples.chunks(self.samples.len() / 4).nth(index).unwrap();
            let peak = samples.iter().map(|sample| sample.megabytes).fold(0.0, f64::max);
            (peak, samples.iter().map(|sample| sample.descriptors).min().unwrap())
        };
        let ((early_peak, early_open), (late_peak, late_open)) = (quarter(1), quarter(3));
        println!(
            "{:<12}  {early_peak:.1} -> {late_peak:.1} MB, {early_open} -> {late_open} descriptors",
            self.role
        );
        late_peak <= early_peak * GROWTH + SLACK_MEGABYTES && late_open <= early_open
    }
}
