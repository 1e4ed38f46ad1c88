//! Real jobs in a home of their own, run as children of this process and removed afterwards.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use towerctl_kinds::{Checkpoint, Phase, RunFile, Settings, resolve_inputs};
use towerctl_run::{Home, RunDir, files};
use towerctl_supervisor::trainer_command;

use super::Feeding;

pub struct Scratch {
    home: Home,
    /// The latest result of each phase, by its tag.
    tagged: BTreeMap<&'static str, Checkpoint>,
}

impl Scratch {
    /// Always the same folder, so that what an interrupted benchmark left is cleared by the next.
    pub fn create(parent: &Home) -> Result<Self> {
        let home = Home::at(parent.path().join("bench"));
        fs::remove_dir_all(home.path()).ok();
        files::create_private_dir(home.path())?;
        Ok(Self { home, tagged: BTreeMap::new() })
    }

    /// Runs a job to its end, and returns its directory and its last checkpoint.
    pub fn run(
        &mut self,
        name: &str,
        phase: &'static Phase,
        settings: Settings,
    ) -> Result<(RunDir, Checkpoint)> {
        let inputs = resolve_inputs(&settings, |tag| {
            self.tagged.get(tag).cloned().context("the benchmark makes its own networks")
        })?;
        let run = self.home.run(&name.parse()?);
        RunFile::new(settings, inputs).write(&run)?;
        self.ask_trainer(&["run"], &run)?;
        let last = Checkpoint::list(&run)?.pop().context("the job saved nothing")?;
        let last = Checkpoint::open(&self.home, &last)?;
        self.tagged.extend(phase.tag.as_deref().map(|tag| (tag, last.clone())));
        Ok((run, last))
    }

    /// Floating-point operations a second, with the device, precision and threads of that job.
    pub fn matrix_rate(&self, run: &RunDir) -> Result<f64> {
        Ok(self.ask_trainer(&["matrix-rate"], run)?.trim().parse()?)
    }

    /// On that job's device, with `time` for each figure.
    pub fn feeding(&self, run: &RunDir, threads: usize, time: Duration) -> Result<Feeding> {
        let options = [format!("--threads={threads}"), format!("--seconds={}", time.as_secs_f64())];
        Ok(serde_json::from_str(&self.ask_trainer(&["feeding", &options[0], &options[1]], run)?)?)
    }

    fn ask_trainer(&self, command: &[&str], run: &RunDir) -> Result<String> {
        let mut trainer = trainer_command()?;
        trainer.args(command).args([run.job().as_str(), "--home"]).arg(self.home.path());
        let output = trainer.output().context("cannot start towerctl-train")?;
        let [said, complaint] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "{} failed:\n{said}{complaint}", run.job());
        Ok(said.into_owned())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(self.home.path()).ok();
    }
}
