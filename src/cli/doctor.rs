//! `towerctl doctor`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use towerctl_kinds::{Kind, Layers};
use towerctl_run::{Home, files};
use towerctl_supervisor::{Client, trainer_command};

use crate::output::{self, size};

/// Each says what it found, or what is wrong and what to do.
type Check = fn(&Home) -> Result<String>;

const CHECKS: &[(&str, Check)] = &[
    ("settings", settings),
    ("supervisor", supervisor),
    ("disk", disk),
    ("device", device),
    ("game", crate::game_check::run),
    ("data", data_set),
];

#[derive(Args)]
pub struct Arguments {
    /// Print an array of checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    ok: bool,
    text: String,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut findings = Vec::new();
        for &(check, run) in CHECKS {
            let outcome = run(&home);
            let ok = outcome.is_ok();
            let text = outcome.unwrap_or_else(|error| format!("{error:#}"));
            if !self.json {
                say!("{:<4}  {check:<10}  {text}", if ok { "ok" } else { "FAIL" })?;
            }
            findings.push(Finding { check, ok, text });
        }
        if self.json {
            output::json(&findings)?;
        }
        let failed: Vec<_> = findings.iter().filter(|found| !found.ok).map(|f| f.check).collect();
        ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
        Ok(())
    }
}

fn settings(home: &Home) -> Result<String> {
    let layers = Layers::load(home, None)?;
    layers.recipe()?;
    Kind::startable().try_for_each(|kind| layers.job(kind).map(drop))?;
    Ok(format!("valid, with the preset {}", layers.preset_name()))
}

fn supervisor(home: &Home) -> Result<String> {
    let pid = Client::new(home.clone()).overview()?.supervisor.pid;
    Ok(format!("pid {pid} serves {}", home.path().display()))
}

fn disk(home: &Home) -> Result<String> {
    let free = files::free_bytes(&home.runs_dir())?;
    let guards = Layers::load(home, None)?.job(Kind::Finetune)?.shared.guards;
    let floor = guards.disk_bytes.unwrap_or(0);
    ensure!(free >= floor, "{} free, and jobs park below {} (guard.disk)", size(free), size(floor));
    Ok(format!("{} free", size(free)))
}

/// Tries each device that some job would use on this machine.
fn device(home: &Home) -> Result<String> {
    let layers = Layers::load(home, None)?;
    let mut jobs = layers.recipe()?;
    for kind in Kind::startable() {
        jobs.push(layers.job(kind)?);
    }
    let mut choices = BTreeSet::new();
    let mut notes = BTreeSet::new();
    for job in jobs.iter().filter(|job| job.task.needs().gpu) {
        let is_here = job.shared.slurm.is_none();
        if job.wants_gpu() && !is_here {
            notes.insert("jobs get a GPU from Slurm, which is not tried here".to_owned());
        }
        let device = if job.wants_gpu() && is_here { &job.values()["device"] } else { "cpu" };
        choices.insert((device, &job.values()["precision"]));
    }
    for (device, precision) in choices {
        notes.insert(try_device(device, precision)?);
    }
    Ok(Vec::from_iter(notes).join("; "))
}

fn try_device(device: &str, precision: &str) -> Result<String> {
    let settings = [format!("device={device}"), format!("precision={precision}")];
    let ran = trainer_command()?.arg("device").args(settings).output();
    let ran = ran.context("cannot start towerctl-train")?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    ensure!(ran.status.success(), "towerctl-train ({}): {}", ran.status, text(&ran.stderr));
    Ok(text(&ran.stdout))
}

fn data_set(home: &Home) -> Result<String> {
    let layers = Layers::load(home, None)?;
    if layers.job(Kind::Demos)?.task.check(home).is_ok() {
        return Ok("none of your own, so the pipeline uses scripted demonstrations".to_owned());
    }
    let mut notes = vec!["your own data set can be trained on".to_owned()];
    for kind in [Kind::Classifier, Kind::Clone] {
        notes.extend(layers.job(kind)?.task.check(home)?);
    }
    notes.dedup();
    Ok(notes.join("; "))
}
