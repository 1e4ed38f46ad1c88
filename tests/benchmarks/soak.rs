//! Two fine-tunes of the quick preset for `SOAK_MINUTES`, 30 by default. It fails unless memory
//! and descriptors stay flat in every process.

#[path = "../end_to_end/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::{collections::BTreeMap, fs, time::Duration};

use procfs::process::Process;
use support::{Sandbox, variable};

const SAMPLES: usize = 360;
/// Allocators settle slowly, so this much growth from the second quarter to the last is allowed.
const GROWTH: f64 = 1.05;
const SLACK_MEGABYTES: f64 = 1.0;

struct Sample {
    megabytes: f64,
    descriptors: usize,
}

fn main() {
    let length = Duration::from_secs(60 * variable("SOAK_MINUTES", 30));
    let sandbox = start_two_fine_tunes();
    let mut series: BTreeMap<u32, Vec<Sample>> = BTreeMap::new();
    for _ in 0..SAMPLES {
        // As a user who keeps looking.
        sandbox.ok("status");
        sandbox.ok("checkpoints list");
        for pid in sandbox.processes() {
            let process = Process::new(pid as i32).unwrap();
            let megabytes = process.status().unwrap().vmrss.unwrap() as f64 * 1024.0 / 1e6;
            let descriptors = process.fd_count().unwrap();
            series.entry(pid).or_default().push(Sample { megabytes, descriptors });
        }
        std::thread::sleep(length / SAMPLES as u32);
    }
    print!("{}", sandbox.ok("status"));
    let uneven: Vec<_> = series.iter().filter(|(pid, samples)| !is_flat(**pid, samples)).collect();
    assert!(uneven.is_empty(), "{} processes grew", uneven.len());
}

fn start_two_fine_tunes() -> Sandbox {
    let sandbox = Sandbox::tiny();
    for phase in ["demos", "classifier", "clone"] {
        sandbox.ok(&format!("pipeline --phase {phase} --wait"));
    }
    fs::write(sandbox.home().config_path(), "stop.updates = 'none'\ncheckpoint.time = '20s'")
        .unwrap();
    sandbox.ok("pipeline");
    for job in ["low", "tail"] {
        support::wait_until(job, || sandbox.run_dir(job).path().exists());
        sandbox.wait_for_step(job, 1);
    }
    sandbox
}

/// Compares peaks of memory, which each update reaches, and lows of descriptors, between saves.
fn is_flat(pid: u32, samples: &[Sample]) -> bool {
    assert_eq!(samples.len(), SAMPLES, "process {pid} did not last the whole run");
    let quarter = |index: usize| {
        let samples = samples.chunks(SAMPLES / 4).nth(index).unwrap();
        let peak = samples.iter().map(|sample| sample.megabytes).fold(0.0, f64::max);
        (peak, samples.iter().map(|sample| sample.descriptors).min().unwrap())
    };
    let ((early_peak, early_open), (late_peak, late_open)) = (quarter(1), quarter(3));
    let words = Process::new(pid as i32).unwrap().cmdline().unwrap();
    let job = words.last().filter(|_| words[1] != "supervisor").cloned().unwrap_or_default();
    println!(
        "{:<10} {job:<4}  {early_peak:.1} -> {late_peak:.1} MB, {early_open} -> {late_open} descriptors",
        words[1]
    );
    late_peak <= early_peak * GROWTH + SLACK_MEGABYTES && late_open <= early_open
}
