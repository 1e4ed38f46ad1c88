//! A real Slurm cluster of one node, private to a sandbox.

use std::{
    fs::{self, File},
    ops::Deref,
    process::Child,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::support::{Ran, Sandbox, signal, wait_until};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm.sh");
/// For the clean-up, which must not fail.
const PATIENCE: Duration = Duration::from_secs(20);

/// Its sandbox submits every job to it. A job takes two of its four cores.
pub struct Cluster {
    sandbox: Sandbox,
    controller: Option<Child>,
    others: Vec<Child>,
}

impl Cluster {
    /// The home's name would trouble a shell, and sbatch's own patterns.
    pub fn new() -> Self {
        let mut sandbox = Sandbox::with_home("it's $(a) %j home");
        sandbox.set_variable("SLURM_CONF", sandbox.path().join("slurm/slurm.conf"));
        sandbox.configure("launcher = 'slurm'\nslurm.poll = '500ms'\nguard.disk = 'none'\n");
        let mut cluster = Self { sandbox, controller: None, others: Vec::new() };
        assert!(
            cluster.spawn("configure").wait().unwrap().success(),
            "{}",
            cluster.log("configure")
        );
        cluster.others.push(cluster.spawn("munged"));
        wait_until("munged", || cluster.path().join("slurm/munge.sock").exists());
        cluster.start_controller();
        cluster.others.push(cluster.spawn("slurmd"));
        wait_until("the node", || cluster.slurm("sinfo -h -p main -o %T") == "idle");
        cluster
    }

    pub fn start_controller(&mut self) {
        self.controller = Some(self.spawn("slurmctld"));
        wait_until("the controller", || self.slurm("scontrol ping").contains("UP"));
    }

    pub fn stop_controller(&mut self) {
        let mut controller = self.controller.take().unwrap();
        signal(controller.id(), Signal::TERM);
        controller.wait().unwrap();
    }

    /// What one of Slurm's commands prints.
    pub fn slurm(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        Ran::of(self.program(words.next().unwrap()).args(words)).stdout.trim().to_owned()
    }

    /// The ids of all that Slurm has ever had under this name.
    pub fn submissions(&self, job: &str) -> Vec<u64> {
        let listed = self.slurm(&format!("squeue -h --states=all --name={job} --sort=i -o %i"));
        listed.lines().map(|id| id.parse().unwrap()).collect()
    }

    /// Takes the whole node until it is cancelled by the name `blocker`.
    pub fn block(&self, partition: &str) {
        let mut sbatch = self.program("sbatch");
        sbatch.args([
            "-J",
            "blocker",
            "-c",
            "4",
            "-o",
            "/dev/null",
            "-p",
            partition,
            "--wrap",
            "sleep 600",
        ]);
        Ran::of(&mut sbatch).ok();
        wait_until("the blocker", || self.slurm("squeue -h --name=blocker -o %T") == "RUNNING");
    }

    fn spawn(&self, part: &str) -> Child {
        let log = File::create(self.path().join(format!("{part}.log"))).unwrap();
        let mut script = self.program(SCRIPT);
        script
            .arg(self.path().join("slurm"))
            .arg(part)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        script.spawn().unwrap()
    }

    fn log(&self, part: &str) -> String {
        fs::read_to_string(self.path().join(format!("{part}.log"))).unwrap_or_default()
    }
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{}", self.log("slurmctld"), self.log("slurmd"));
        }
        // A job's slurmstepd is none of the sandbox's, and would wait long for a lost controller.
        if self.controller.is_some() {
            self.run("supervisor stop");
            self.slurm("scancel --me --full --signal=KILL");
            let left = Instant::now();
            wait_until("an empty queue", || {
                self.slurm("squeue -h").is_empty() || left.elapsed() > PATIENCE
            });
        }
        self.sandbox.kill_everything();
        for mut daemon in self.others.drain(..).chain(self.controller.take()) {
            daemon.wait().ok();
        }
    }
}
