//! `towerctl status`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use towerctl_curves::sources::WHAT_IS_READ;
use towerctl_kinds::Kind;
use towerctl_run::{Home, JobName};
use towerctl_supervisor::{Client, JobView};

use crate::output::{self, ago, figure, joined, or_dash, size};

#[derive(Args)]
pub struct Arguments {
    /// A job or a group
    job: Option<JobName>,
    /// List archived jobs too
    #[arg(long)]
    all: bool,
    /// Print an array of jobs as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let mut client = Client::new(home);
        let mut jobs = match &self.job {
            Some(name) => client.jobs_called(name)?,
            None => client.overview()?.jobs,
        };
        jobs.retain(|job| self.all || self.job.is_some() || !job.archived);
        match &jobs[..] {
            _ if self.json => output::json(&jobs.iter().map(to_json).collect::<Vec<_>>()),
            [job] if self.job.is_some() => describe(job),
            [] if client.overview()?.offers_gpu_preset() => say!(
                "No jobs. `towerctl exec` runs a program of yours, and `towerctl pipeline --preset \
                 gpu` the recipe, sized for this machine's GPU."
            ),
            [] => say!(
                "No jobs. `towerctl exec` runs a program of yours, and `towerctl pipeline` the recipe."
            ),
            _ => list(&jobs),
        }
    }
}

/// The metric that best tells whether the job is learning, as in `floor 3.2 (40 episodes)`.
pub fn headline(job: &JobView) -> Option<String> {
    job.status.featured.iter().find_map(|name| Some(format!("{name} {}", value(job, name)?)))
}

fn value(job: &JobView, metric: &str) -> Option<String> {
    let figure = figure(job.status.metrics.get(metric)?.0);
    Some(match job.status.sample_sizes.get(metric) {
        None => figure,
        Some(1) => format!("{figure} (1 episode)"),
        Some(episodes) => format!("{figure} ({episodes} episodes)"),
    })
}

pub fn progress(job: &JobView) -> Option<String> {
    let left = job.status.seconds_left.filter(|_| job.state.is_live());
    let left = left.map(|seconds| format!(", {} left", output::span(seconds))).unwrap_or_default();
    Some(format!("{:.0}%{left}", job.status.progress? * 100.0))
}

fn to_json(job: &JobView) -> Value {
    let status = &job.status;
    json!({
        "name": job.name,
        "kind": job.kind,
        "state": job.state,
        "reason": job.reason,
        "step": job.step,
        "pid": job.pid,
        "slurm": job.slurm,
        "dir": job.dir,
        "exit_code": job.exit_code,
        "restarts": job.restarts,
        "archived": job.archived,
        "phase": job.phase,
        "after": job.schedule.after,
        "queue": job.schedule.queue,
        "group": job.group,
        "created": job.created,
        "saved_step": job.saved_step,
        "saved_at": job.saved_at,
        "device": status.device,
        "progress": status.progress,
        "seconds_left": status.seconds_left,
        "inputs": job.inputs,
        "usage": job.usage,
        "headline": status.featured.iter().find(|name| status.metrics.contains_key(*name)),
        "metrics": status.metrics,
        "sample_sizes": status.sample_sizes,
        "workers": status.workers,
    })
}

fn list(jobs: &[JobView]) -> Result<()> {
    let rows = jobs.iter().map(|job| {
        [
            job.name.to_string(),
            job.kind.to_string(),
            job.state.to_string(),
            job.step.to_string(),
            or_dash(progress(job)),
            or_dash(headline(job)),
            or_dash(job.saved_at.map(ago)),
            (job.reason.iter().flat_map(|reason| reason.lines()).map(String::from).next())
                .unwrap_or_else(|| joined(&job.group, "")),
        ]
    });
    output::headed(["JOB", "KIND", "STATE", "STEP", "PROGRESS", "METRIC", "SAVED", "NOTE"], rows)
}

fn describe(job: &JobView) -> Result<()> {
    let status = &job.status;
    let inputs = job.inputs.iter().map(|(role, input)| format!("{role} {input}"));
    let shares = status.time_shares.iter();
    let shares = shares.map(|(name, share)| format!("{name} {:.0}%", share * 100.0));
    let saved = job.saved_step.zip(job.saved_at);
    let usage = job.usage.map(|usage| {
        format!("{:.0}% of a core, {} of memory", usage.cpu_percent, size(usage.memory_bytes))
    });
    output::facts([
        ("job", format!("{} ({})", job.name, job.kind)),
        ("state", format!("{} since {}", job.state, output::local_time(job.since))),
        ("note", joined(&job.reason, "")),
        ("group", joined(&job.group, "")),
        ("after", joined(&job.schedule.after, ", ")),
        ("queue", joined(&job.schedule.queue, "")),
        ("command", job.command.join(" ")),
        ("step", job.step.to_string()),
        ("progress", joined(progress(job), "")),
        ("stops", job.stop_rule.clone()),
        ("saved", joined(saved.map(|(step, time)| format!("step {step}, {}", ago(time))), "")),
        ("inputs", joined(inputs, ", ")),
        ("device", status.device.clone()),
        ("slurm", joined(&job.slurm, "")),
        ("pid", joined(job.pid, "")),
        ("heard", joined(job.state.is_live().then(|| ago(status.heartbeat)), "")),
        ("uses", joined(usage, "")),
        ("time", joined(shares, ", ")),
        ("restarts", job.restarts.to_string()),
        ("exit code", joined(job.exit_code, "")),
        ("folder", job.dir.display().to_string()),
    ])?;
    if !status.metrics.is_empty() {
        say!("")?;
        let rows = status.metrics.keys().map(|name| [name.clone(), or_dash(value(job, name))]);
        output::headed(["METRIC", "VALUE"], rows)?;
    } else if job.kind == Kind::Exec {
        say!("\nIt has no curves. {WHAT_IS_READ}.")?;
    }
    if status.workers.is_empty() {
        return Ok(());
    }
    say!("")?;
    let rows = status.workers.iter().map(|worker| {
        [
            worker.id.to_string(),
            worker.state.to_string(),
            or_dash(worker.pid),
            worker.seed.to_string(),
            worker.floor.to_string(),
            format!("{:.0}", worker.steps_per_second),
            worker.restarts.to_string(),
        ]
    });
    output::headed(["WORKER", "STATE", "PID", "SEED", "FLOOR", "STEPS/S", "RESTARTS"], rows)
}
