//! `kill -9` at random moments, to the trainer, its keeper and the supervisor.
//!
//! `CRASH_ROUNDS` and `CRASH_SEED` choose the run. The seed fixes who is killed and at which sort
//! of moment; the scheduler decides the rest.

use std::{collections::HashSet, fs, time::Duration};

use procfs::process::all_processes;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;
use towerctl_kinds::Checkpoint;
use towerctl_run::{CheckpointId, EventKind, JobName};
use towerctl_supervisor::{Client, Error, JobView};

use crate::support::{
    Ran, Sandbox, TOWERCTL, is_alive, kill, parent_of, pid_of, signal, variable, wait_for,
    wait_until,
};

const SETTINGS: &str = "--set checkpoint.updates=1 --set restart.limit=1000000";
/// Takes every blow that the trainer does. Its grandchild leaves the session and loses its parent.
const TREE: &str = "(setsid sleep 100000 &); exec sleep 100000";
/// The supervisor, a bystander, two keepers, the trainer, and the command with its grandchild.
const POPULATION: usize = 7;

struct Trial {
    sandbox: Sandbox,
    client: Client,
    random: ChaCha8Rng,
    verified: HashSet<CheckpointId>,
    cut_saves: u64,
}

impl Trial {
    /// Through a client in this process, since polling with commands would cost more than training.
    fn job(&mut self, name: &str) -> JobView {
        if self.client.running_supervisor().is_ok_and(|running| running.is_none()) {
            self.sandbox.ok("status");
        }
        let name: JobName = name.parse().unwrap();
        let job = self.client.job(&name).unwrap_or_else(|error: Error| panic!("{error}"));
        assert!(!job.state.is_finished(), "{job:?}\n{}", self.sandbox.output(name.as_str()));
        job
    }

    fn living_pid(&mut self, name: &str) -> u32 {
        wait_for("a process", || self.job(name).pid.filter(|&pid| is_alive(pid)))
    }

    fn is_saving(&self) -> bool {
        let entries = fs::read_dir(self.sandbox.run_dir("ppo").checkpoints_dir()).unwrap();
        // Folders that retention is removing have the same prefix, and then 16 digits.
        let is_new = |name: &str| name.strip_prefix(".unfinished-").is_some_and(|id| id.len() < 16);
        entries.flatten().any(|entry| is_new(&entry.file_name().to_string_lossy()))
    }

    /// Kills one or more of job, keeper and supervisor, and returns once all of those are dead.
    fn strike(&mut self, during_save: bool) {
        let supervisor = [self.client.overview().unwrap().supervisor.pid];
        let jobs = ["ppo", "tree"].map(|name| self.living_pid(name));
        let keepers = jobs.map(|pid| parent_of(pid).unwrap());
        let (targets, delay) = (self.random.random_range(1..8), self.random.random_range(0..200));
        let groups = [&jobs[..], &keepers, &supervisor].into_iter().enumerate();
        let victims: Vec<_> =
            groups.filter(|(bit, _)| targets >> bit & 1 == 1).flat_map(|(_, pids)| pids).collect();
        if during_save {
            while !self.is_saving() {
                assert!(is_alive(jobs[0]), "{}", self.sandbox.output("ppo"));
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        std::thread::sleep(Duration::from_millis(if during_save { delay / 20 } else { delay }));
        for &&pid in &victims {
            signal(pid, Signal::KILL);
        }
        self.cut_saves += u64::from(targets & 1 == 1 && self.is_saving());
        // Whatever loses its keeper is ended too.
        let doomed = if targets & 3 == 0 { Vec::new() } else { [jobs, keepers].concat() };
        wait_until("the victims to die", || victims.iter().all(|&&pid| !is_alive(pid)));
        wait_until("the rest of the jobs to go", || {
            self.job("ppo");
            doomed.iter().all(|&pid| !is_alive(pid))
        });
    }

    fn wait_for_a_new_checkpoint(&mut self) {
        let saved = self.job("ppo").saved_step;
        wait_until("a new checkpoint", || self.job("ppo").saved_step > saved);
    }

    fn check(&mut self) {
        let home = self.sandbox.home();
        for view in self.client.checkpoints(None).unwrap() {
            if self.verified.insert(view.reference.id.clone()) {
                let verdict = view.open(&home).and_then(|opened: Checkpoint| opened.verify(&home));
                // Retention may have taken it since it was listed.
                assert!(verdict.is_ok() || !view.reference.path(&home).exists(), "{verdict:?}");
            }
        }
        wait_until("no stray process and no zombie", || {
            let ours = self.sandbox.processes();
            let mut stats =
                all_processes().unwrap().flatten().filter_map(|found| found.stat().ok());
            let has_zombie =
                stats.any(|stat| stat.state == 'Z' && ours.contains(&(stat.ppid as u32)));
            ours.len() == POPULATION && !has_zombie
        });
    }
}

#[test]
fn training_survives_kill_9_and_ends_with_the_weights_of_an_undisturbed_run() {
    let (rounds, seed) = (variable("CRASH_ROUNDS", 20), variable("CRASH_SEED", 1));
    let sandbox = Sandbox::with_classifier();
    let mut bystander = sandbox.program("sleep").arg("100000").spawn().unwrap();
    sandbox.ok(&format!("start ppo {SETTINGS}"));
    // Its back-off doubles with every blow, as it never lives long enough to be forgiven.
    let tree = "exec --name tree --set restart.limit=1000000 --set restart.backoff=1ns -- sh -c";
    Ran::of(sandbox.command(tree).arg(TREE)).ok();
    let client = Client::new(sandbox.home()).with_program(TOWERCTL);
    let random = ChaCha8Rng::seed_from_u64(seed);
    let mut trial = Trial { sandbox, client, random, verified: HashSet::new(), cut_saves: 0 };

    trial.wait_for_a_new_checkpoint();
    for round in 1..=rounds {
        let during_save = trial.random.random_bool(0.5);
        trial.strike(during_save);
        if trial.random.random_bool(0.2) {
            // Again, while it is starting up.
            trial.strike(false);
        }
        trial.wait_for_a_new_checkpoint();
        trial.check();
        if round % 5 == 0 {
            // Resuming by hand starts the count of crashes anew.
            trial.sandbox.ok("park tree");
            trial.sandbox.ok("resume tree");
        }
    }

    let Trial { sandbox, verified, cut_saves, .. } = trial;
    sandbox.ok("stop ppo");
    sandbox.ok("stop tree");
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    sandbox.assert_only_the_supervisor_is_left();
    sandbox.ok("checkpoints verify");
    let job = sandbox.job("ppo");
    let (steps, restarts) = (&job["step"], &job["restarts"]);
    sandbox.ok(&format!("start ppo --name calm --set stop.updates={steps} --wait"));
    assert!(sandbox.weights("ppo:latest") == sandbox.weights("calm:latest"));
    let curve = sandbox.json("metrics ppo --name entropy");
    let curve = curve.as_array().unwrap().iter().map(|point| point["step"].as_u64().unwrap());
    assert!(curve.eq(1..=steps.as_u64().unwrap()), "the curve is one line");
    println!(
        "{rounds} rounds with seed {seed}: {restarts} restarts, {cut_saves} saves cut short, \
         {} checkpoints verified, equal weights after {steps} updates",
        verified.len()
    );
}

/// A game in a process of its own starts a new episode, so here the weights may differ.
#[test]
fn training_goes_on_while_its_games_are_killed() {
    let (rounds, seed) = (variable("CRASH_ROUNDS", 20).div_ceil(5), variable("CRASH_SEED", 1));
    let sandbox = Sandbox::with_classifier();
    sandbox.served_tower("");
    // A game that keeps dying is restarted ever more slowly, so each launch takes only a few blows.
    const BLOWS_PER_LAUNCH: u64 = 4;
    sandbox.ok("start ppo --set env.path=game");
    let mut random = ChaCha8Rng::seed_from_u64(seed);

    for round in 1..=rounds {
        let worker = random.random_range(0..2usize);
        let plays = |job: &serde_json::Value| {
            let entry = &job["workers"][worker];
            entry["state"] == "running"
                && entry["pid"].as_u64().is_some_and(|pid| is_alive(pid as u32))
        };
        let job = sandbox.wait_for_job("ppo", "the worker to play", plays);
        std::thread::sleep(Duration::from_millis(random.random_range(0..200)));
        kill(pid_of(&job["workers"][worker]));
        let replaced = || sandbox.said("ppo", EventKind::WorkerRestarted).len() as u64;
        wait_until("a new game", || replaced() == round);
        sandbox.wait_for_step("ppo", sandbox.job("ppo")["step"].as_u64().unwrap() + 2);
        if round % BLOWS_PER_LAUNCH == 0 {
            sandbox.ok("park ppo");
            sandbox.assert_only_the_supervisor_is_left();
            sandbox.ok("resume ppo");
        }
    }

    sandbox.ok("stop ppo");
    sandbox.assert_only_the_supervisor_is_left();
    sandbox.ok("checkpoints verify");
    assert_eq!(sandbox.job("ppo")["restarts"], 0);
    println!("{rounds} games killed with seed {seed}, and the trainer never restarted");
}
