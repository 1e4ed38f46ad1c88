//! A temporary home, the programs run in it, and the clean-up of whatever they leave.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use towerctl_run::{Episode, Event, EventKind, Home, RunDir, jsonl::Follower};

use super::{TOWERCTL, processes, wait_for};

/// Commands are given as one line, which is split at spaces: `sandbox.ok("pause low")`.
pub struct Sandbox {
    folder: TempDir,
    home: PathBuf,
    further_variables: Vec<(&'static str, OsString)>,
}

pub type Curves = BTreeMap<String, Vec<(u64, f64)>>;

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Asserts success and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts the exit status, and that the error says `expected`.
    #[track_caller]
    pub fn fails(self, code: i32, expected: &str) {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        assert!(self.stderr.contains(expected), "no {expected:?} in: {}", self.stderr);
    }
}

/// Has the new job's alerts written down for [`Sandbox::heard`].
pub fn with_guard_command(command: &mut Command) -> &mut Command {
    let setting = r#"--set=guard.command=echo "$TOWERCTL_RULE $TOWERCTL_TEXT" >> "$LISTENER""#;
    command.arg(setting).env("LISTENER", "heard")
}

impl Sandbox {
    pub fn new() -> Self {
        Self::with_home("home")
    }

    /// `home` is relative to the sandbox's folder, and does not exist yet.
    pub fn with_home(home: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { home: folder.path().join(home), folder, further_variables: Vec::new() }
    }

    pub fn set_variable(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.further_variables.push((name, value.into()));
    }

    /// Writes the home's config.toml.
    pub fn configure(&self, text: &str) {
        towerctl_run::files::create_private_dir(&self.home).unwrap();
        std::fs::write(self.home().config_path(), text).unwrap();
    }

    /// The working directory of every command, for the test's own files.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn home(&self) -> Home {
        Home::at(&self.home)
    }

    pub fn run_dir(&self, job: &str) -> RunDir {
        self.home().run(&job.parse().unwrap())
    }

    /// The whole environment of the programs, for tests that start them some other way.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let usual = [
            ("PATH", std::env::var_os("PATH").unwrap_or_default()),
            ("HOME", self.path().into()),
            ("TOWERCTL_HOME", self.home.clone().into()),
            (processes::MARKER, self.path().into()),
        ];
        [&usual[..], &self.further_variables].concat()
    }

    /// Any program, with the sandbox's folder and variables. It ends with the sandbox.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables()).current_dir(self.path()).stdin(Stdio::null());
        command
    }

    /// `towerctl`, ready for more arguments or variables.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(TOWERCTL);
        command.args(line.split_whitespace());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&Ran::of(self.command(line).arg("--json")).ok()).unwrap()
    }

    /// Queues a shell script as an `exec` job.
    #[track_caller]
    pub fn shell(&self, job: &str, script: &str) {
        Ran::of(self.command(&format!("exec --name {job} -- sh -c")).arg(script)).ok();
    }

    /// Queues a command that runs until it is ended, and returns its pid.
    #[track_caller]
    pub fn sleeper(&self, job: &str) -> u32 {
        self.shell(job, "exec sleep 600");
        processes::pid_of(&self.wait_for_job(job, "a pid", |entry| entry["pid"].is_u64()))
    }

    /// The points of one curve.
    pub fn curve(&self, job: &str, name: &str) -> Vec<f64> {
        let points = self.json(&format!("metrics {job} --name {name}"));
        points.as_array().unwrap().iter().map(|point| point["value"].as_f64().unwrap()).collect()
    }

    /// The steps and values of every curve.
    pub fn curves(&self, job: &str) -> Curves {
        let csv = self.ok(&format!("metrics {job}"));
        let point = |row: &str| {
            let cells: Vec<_> = row.split(',').collect();
            (cells[2].to_owned(), (cells[0].parse().unwrap(), cells[3].parse().unwrap()))
        };
        let mut curves = Curves::new();
        for (name, point) in csv.lines().skip(1).map(point) {
            curves.entry(name).or_default().push(point);
        }
        curves
    }

    /// The job's entry in `status --json`.
    #[track_caller]
    pub fn job(&self, job: &str) -> Value {
        self.json(&format!("status {job}"))[0].take()
    }

    /// Waits until `holds` for the job's entry, and returns it. Fails at once if the job does.
    #[track_caller]
    pub fn wait_for_job(&self, job: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{job}: {what}"), || {
            let entry = self.job(job);
            assert!(holds(&entry) || entry["state"] != "failed", "{entry}\n{}", self.output(job));
            holds(&entry).then_some(entry)
        })
    }

    #[track_caller]
    pub fn wait_for_state(&self, job: &str, state: &str) -> Value {
        self.wait_for_job(job, state, |entry| entry["state"] == state)
    }

    #[track_caller]
    pub fn wait_for_step(&self, job: &str, step: u64) -> Value {
        self.wait_for_job(job, &format!("step {step}"), |entry| {
            entry["step"].as_u64() >= Some(step)
        })
    }

    pub fn output(&self, job: &str) -> String {
        let bytes = std::fs::read(self.run_dir(job).output_path()).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A line of rule and text for each alert, given [`with_guard_command`].
    pub fn heard(&self) -> String {
        std::fs::read_to_string(self.path().join("heard")).unwrap_or_default()
    }

    pub fn events(&self, job: &str) -> Vec<Event> {
        let mut events = Vec::new();
        let mut follower = Follower::new(self.run_dir(job).events_path());
        follower.read_records(|event| events.push(event)).unwrap();
        events
    }

    pub fn episodes(&self, job: &str) -> Vec<Episode> {
        let mut episodes = Vec::new();
        let mut follower = Follower::new(self.run_dir(job).episodes_path());
        follower.read_records(|episode| episodes.push(episode)).unwrap();
        episodes
    }

    /// The texts of the job's events of one kind.
    pub fn said(&self, job: &str, kind: EventKind) -> Vec<String> {
        let events = self.events(job).into_iter();
        events.filter(|event| event.kind == kind).map(|event| event.text).collect()
    }

    #[track_caller]
    pub fn wait_for_output(&self, job: &str, text: &str) {
        super::wait_until(&format!("{job} to print {text:?}"), || self.output(job).contains(text));
    }

    /// Asserts that every job's processes are gone.
    #[track_caller]
    pub fn assert_only_the_supervisor_is_left(&self) {
        assert_eq!(self.processes(), Vec::from_iter(self.supervisor_pid()));
    }

    /// `None` if no supervisor is running.
    pub fn supervisor_pid(&self) -> Option<u32> {
        let status: Value =
            serde_json::from_str(&self.run("supervisor status --json").stdout).ok()?;
        Some(status["pid"].as_u64()? as u32)
    }

    /// Every living process that was started through this sandbox, however indirectly.
    pub fn processes(&self) -> Vec<u32> {
        processes::marked(self.path().as_os_str())
    }

    /// Ends every process, and has these jobs' launches be of an earlier boot.
    pub fn reboot(&self, jobs: &[&str]) {
        self.kill_everything();
        for job in jobs {
            let path = self.run_dir(job).path().join("job.json");
            let mut record: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
            record["launch"]["boot"] = "an earlier boot".into();
            std::fs::write(path, record.to_string()).unwrap();
        }
    }

    /// As a power cut would. One may start another meanwhile, so this goes on until none is left.
    pub fn kill_everything(&self) {
        super::wait_until("the sandbox's processes to end", || {
            let left = self.processes();
            // Frozen first, so that none sees another die.
            for signal in [Signal::STOP, Signal::KILL] {
                for &pid in &left {
                    processes::signal(pid, signal);
                }
            }
            left.is_empty()
        });
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill_everything();
    }
}
