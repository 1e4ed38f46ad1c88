//! The homes that the console is measured on.

use std::{
    fs::File,
    io::{BufWriter, Write},
    ops::RangeInclusive,
    path::Path,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use towerctl_run::{Inputs, MetricLine};

use crate::{
    PROGRAM,
    support::{Ran, Sandbox},
};

pub const JOBS: usize = 200;
pub const UPDATES: u64 = 1_000_000;
pub const LOG_BYTES: u64 = 2_000_000_000;
pub const LINE_BYTES: u64 = 10_000_000;
/// The last line of the long log, and a phrase that only its first line holds.
pub const LAST_WORDS: &str = "that was all";
pub const FIRST_WORDS: &str = "in the beginning";
/// One value of `gained` is this high. All others are below 2.
pub const SPIKE: f64 = 900.0;

/// What a fine-tune reports at each update, besides `frames`.
const METRICS: [&str; 14] = [
    "gained",
    "floor",
    "reward",
    "episode_steps",
    "loss",
    "policy_loss",
    "value_loss",
    "entropy",
    "kl",
    "explained",
    "clipped",
    "gradient",
    "rate",
    "fps",
];

/// Finished jobs named from `job-001` on, each with 5,000 updates and 5 checkpoints.
pub fn crowded() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in (1..=JOBS).map(|number| format!("job-{number:03}")) {
        finished_job(&sandbox, &name, 5000);
        for step in 1..=5 {
            sandbox.save_dummy(&name, step * 1000, step as f64, Inputs::new());
        }
    }
    // The next supervisor finds the checkpoints.
    towerctl(&sandbox, &["supervisor", "stop"]);
    towerctl(&sandbox, &["status"]);
    sandbox
}

/// Adds a job whose curves and log change every second.
pub fn start_reporting(sandbox: &Sandbox) {
    let script = "while sleep 1; do n=$((n + 1)); echo step $n: gained=$((n % 7)) loss=0.$n; done";
    towerctl(sandbox, &["exec", "--name", "live", "--", "sh", "-c", script]);
    sandbox.wait_for_step("live", 2);
}

/// One job, with `scale` times [`UPDATES`], [`LOG_BYTES`] and [`LINE_BYTES`].
pub fn long_run(scale: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    finished_job(&sandbox, "long", 0);
    let run = sandbox.run_dir("long");
    write_log(&run.output_path(), scale);
    write_metrics(&run.metrics_path(), scale * UPDATES);
    // Or the kernel would be writing them out during the measurement.
    for path in [run.output_path(), run.metrics_path()] {
        File::open(path).unwrap().sync_all().unwrap();
    }
    sandbox
}

/// Appends 1,000 updates to the job of [`long_run`].
pub fn train_on(sandbox: &Sandbox, scale: u64) {
    let file = File::options().append(true).open(sandbox.run_dir("long").metrics_path());
    let updates = scale * UPDATES;
    write_updates(file.unwrap(), updates + 1..=updates + 1000);
}

fn towerctl(sandbox: &Sandbox, arguments: &[&str]) {
    Ran::of(sandbox.program(&*PROGRAM).args(arguments)).ok();
}

fn finished_job(sandbox: &Sandbox, name: &str, updates: u64) {
    towerctl(sandbox, &["exec", "--name", name, "--wait", "--", "echo", "gained=1", "floor=1"]);
    write_metrics(&sandbox.run_dir(name).metrics_path(), updates);
}

fn write_metrics(path: &Path, updates: u64) {
    write_updates(File::create(path).unwrap(), 1..=updates);
}

/// Every value has all 17 digits, which is the slowest to read.
fn write_updates(file: File, steps: RangeInclusive<u64>) {
    let mut file = BufWriter::new(file);
    let updates = *steps.end();
    let mut random = ChaCha8Rng::seed_from_u64(updates);
    for step in steps {
        let trend = step as f64 / updates as f64;
        let mut values =
            Vec::from(METRICS.map(|name| (name.into(), trend + random.random::<f64>())));
        values.push(("frames".into(), step as f64 * 4096.0));
        if step == updates / 3 {
            values[0].1 = SPIKE;
        }
        let time = Some(1.7e9 + step as f64 * 2.5);
        serde_json::to_writer(&mut file, &MetricLine { step, time, values, ..Default::default() })
            .unwrap();
        file.write_all(b"\n").unwrap();
    }
    file.flush().unwrap();
}

/// The long line is next to last, so that it is on the first screen.
fn write_log(path: &Path, scale: u64) {
    let mut file = File::create(path).unwrap();
    let line =
        |step| format!("step {step}: clipped=0.113 entropy=1.214 explained=0.831 kl=0.142\n");
    let block: String = (0..10_000).map(line).collect();
    writeln!(file, "{FIRST_WORDS}").unwrap();
    for _ in 0..scale * (LOG_BYTES - LINE_BYTES) / block.len() as u64 + 1 {
        file.write_all(block.as_bytes()).unwrap();
    }
    writeln!(file, "{}\n{LAST_WORDS}", "x".repeat((scale * LINE_BYTES) as usize)).unwrap();
}
