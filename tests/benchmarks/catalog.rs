//! How soon the supervisor answers, and what it costs while idle, with 10,000 checkpoints.

#[path = "../end_to_end/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::time::{Duration, Instant};

use procfs::process::Process;
use support::{Sandbox, TOWERCTL};
use towerctl_run::{Inputs, Role};
use towerctl_supervisor::Client;

const JOBS: u64 = 200;
const CHECKPOINTS_PER_JOB: u64 = 50;
/// Saves wait for the disk, so many threads help even on few cores.
const WRITERS: usize = 20;
const IDLE: Duration = Duration::from_secs(20);

fn main() {
    let sandbox = filled_home();
    let mut client = Client::new(sandbox.home()).with_program(TOWERCTL);
    // The first start finds every checkpoint missing from the catalog.
    report("start, with the catalog to rebuild", restart(&mut client));
    let mut starts: Vec<_> = (0..5).map(|_| restart(&mut client)).collect();
    starts.sort();
    report("start, median of 5", starts[2]);

    let mut overview = client.overview().unwrap();
    let process = Process::new(overview.supervisor.pid as i32).unwrap();
    let ticks = || process.stat().map(|stat| stat.utime + stat.stime).unwrap();
    let megabytes = || process.status().unwrap().vmrss.unwrap() as f64 * 1024.0 / 1e6;
    let (before, began) = (ticks(), Instant::now());
    while began.elapsed() < IDLE {
        client.refresh(&mut overview).unwrap();
        std::thread::sleep(Duration::from_millis(250));
    }
    let busy = (ticks() - before) as f64 / procfs::ticks_per_second() as f64 / IDLE.as_secs_f64();
    println!(
        "idle, polled 4 times a second: {:.1} MB, {:.2}% of a core",
        megabytes(),
        busy * 100.0
    );

    let began = Instant::now();
    assert_eq!(client.checkpoints(None).unwrap().len() as u64, JOBS * CHECKPOINTS_PER_JOB);
    report("listing them all", began.elapsed());
    println!("after that listing: {:.1} MB", megabytes());
    let bytes = sandbox.home().path().join("catalog/db").metadata().unwrap().len();
    println!("catalog on disk: {:.1} MB", bytes as f64 / 1e6);
}

fn filled_home() -> Sandbox {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..JOBS).map(|job| format!("job-{job}")).collect();
    for name in &names {
        sandbox.ok(&format!("exec --name {name} -- true"));
    }
    names.iter().for_each(|name| drop(sandbox.wait_for_state(name, "done")));
    sandbox.ok("supervisor stop");
    let fill = |name: &String| {
        let mut parents = Inputs::new();
        for step in 1..=CHECKPOINTS_PER_JOB {
            let saved = sandbox.save_dummy(name, step * 100, step as f64, parents.clone());
            parents.entry(Role::Prior).or_insert_with(|| saved.clone());
            parents.insert(Role::Previous, saved);
        }
    };
    std::thread::scope(|scope| {
        for share in names.chunks(names.len() / WRITERS) {
            scope.spawn(|| share.iter().for_each(fill));
        }
    });
    sandbox
}

/// From no supervisor to the list of jobs.
fn restart(client: &mut Client) -> Duration {
    client.stop_supervisor().unwrap();
    let began = Instant::now();
    assert_eq!(client.overview().unwrap().jobs.len() as u64, JOBS);
    began.elapsed()
}

fn report(what: &str, time: Duration) {
    println!("{what}: {} ms", time.as_millis());
}
