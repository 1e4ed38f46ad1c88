//! What the sheets about a job, a phase and the machine say.

use ratatui::text::{Line, Span};
use towerctl_run::{Inputs, JobName, settings::Stop};
use towerctl_supervisor::{JobView, PhaseState, PhaseView, Usage};

use crate::{
    feeds::Preset,
    format::{self, bytes, joined},
    screens::{progress, time_shares},
    theme,
    widgets::{fact, gauge, heading},
    world::World,
};

pub fn job(name: &JobName, world: &World) -> Vec<Line<'static>> {
    let Some(job) = world.overview.job(name) else { return vec!["It has been deleted.".into()] };
    let mut progress_line = fact("progress", "");
    progress_line.extend(progress(job).spans);
    progress_line.push_span(format!(
        "update {} after {}",
        job.step,
        format::duration(job.status.active_seconds)
    ));
    let mut lines = vec![
        fact("kind", format!("{}: {}", job.kind, job.kind.summary())),
        fact("state", world.state(job)),
    ];
    lines.extend(job.reason.clone().map(|reason| fact("because", reason)));
    lines.push(progress_line);

    let saved = job
        .saved_step
        .zip(job.saved_at)
        .map(|(step, time)| format!("update {step}, {} ago", world.age(time)));
    let adjustable =
        job.adjustable.iter().map(|(key, value)| format!("{key} {}", format::number(*value)));
    let facts = [
        ("group", joined(&job.group, "")),
        ("stops", job.stop_rule.clone()),
        ("saved", saved.unwrap_or("never".into())),
        ("time", time_shares(job)),
        ("command", crate::format::command(&job.command)),
        ("device", job.status.device.clone()),
        ("slurm", joined(&job.slurm, "")),
        (
            "process",
            job.pid
                .zip(job.usage)
                .map(|(pid, used)| format!("pid {pid}, {}", usage(used)))
                .unwrap_or_default(),
        ),
        ("exit code", joined(job.exit_code, "")),
        ("restarts", joined(Some(job.restarts).filter(|&count| count > 0), "")),
        ("adjustable", joined(adjustable, ", ")),
        ("created", world.clock(job.created)),
        ("folder", job.dir.display().to_string()),
    ];
    lines.extend(
        facts
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| fact(name, value)),
    );
    lines.extend(inputs(&job.inputs));
    lines.extend(metrics(job));
    lines
}

/// Three to a row.
fn metrics(job: &JobView) -> Vec<Line<'static>> {
    let cells: Vec<_> = (job.status.metrics.iter())
        .map(|(name, value)| {
            [
                Span::styled(format!("{name:<15} "), theme::DIM),
                format!("{:<9}", format::number(value.0)).into(),
            ]
        })
        .collect();
    let title = (!cells.is_empty()).then(|| [Line::default(), heading("Latest values")]);
    title.into_iter().flatten().chain(cells.chunks(3).map(|row| Line::from(row.concat()))).collect()
}

pub fn machine(world: &World) -> Vec<Line<'static>> {
    let (overview, machine) = (&world.overview, &world.overview.machine);
    let mut lines = Vec::new();
    for gpu in &machine.gpus {
        let busy = gpu.busy_percent.map(|percent| format!(", {percent}% busy")).unwrap_or_default();
        lines.push(fact(&format!("GPU{}", gpu.index), format!("{}{busy}", gpu.name)));
        let mut memory = fact("", "");
        memory.extend(gauge(
            gpu.used_bytes as f64 / gpu.total_bytes.max(1) as f64,
            20,
            theme::ACCENT,
        ));
        let [ours, others, free] =
            [gpu.ours_bytes, gpu.others_bytes(), gpu.free_bytes()].map(bytes);
        memory.push_span(format!(" ours {ours}, other people's {others}, free {free}"));
        lines.push(memory);
    }
    if machine.gpus.is_empty() {
        lines.push(fact("GPU", "none found"));
    }
    let outlook = match machine.disk.days_left {
        Some(days) => format!(", full in {} days at the present rate", format::number(days)),
        None => String::new(),
    };
    let supervisor = &overview.supervisor;
    lines.extend([
        fact("cores", machine.cores.to_string()),
        fact("disk", format!("{} free{outlook}", bytes(machine.disk.free_bytes))),
        fact("home", world.home.path().display().to_string()),
        fact(
            "supervisor",
            format!(
                "pid {}, version {}, up {}",
                supervisor.pid,
                supervisor.version,
                world.age(supervisor.started)
            ),
        ),
    ]);
    let jobs: Vec<_> = overview
        .jobs
        .iter()
        .filter_map(|job| Some(fact(job.name.as_str(), usage(job.usage?))))
        .collect();
    lines.extend(
        (!jobs.is_empty())
            .then(|| [Line::default(), heading("Jobs")])
            .into_iter()
            .flatten()
            .chain(jobs),
    );
    lines
}

/// What a phase does, reads and runs on, and when it stops.
pub fn phase_plan(view: &PhaseView, preset: &Preset, world: &World) -> Vec<Line<'static>> {
    let settings = preset.settings(view.phase, &world.overview.pipeline);
    // A job under way may have been given other settings than the preset's.
    let job = view.job.as_ref().and_then(|job| world.overview.job(job));
    let job = job.filter(|job| view.state == PhaseState::Running && !job.status.device.is_empty());
    let stops = job.map_or_else(|| stop_rule(&settings.shared.stop), |job| job.stop_rule.clone());
    let planned = match (settings.shared.device, world.overview.machine.gpus.len()) {
        (Some(_), _) => settings.values().get("device").cloned().unwrap_or_default(),
        (None, 0) => "auto: the CPU, since no GPU was found".to_owned(),
        (None, _) => format!("auto: a GPU with {} free", bytes(settings.shared.gpu_memory_bytes)),
    };
    let mut lines = vec![fact("does", view.phase.kind().summary())];
    lines.extend(view.reason.clone().map(|reason| fact(&view.state.to_string(), reason)));
    lines.extend(inputs(&view.inputs));
    let device = job.map_or(planned, |job| job.status.device.clone());
    lines.extend([fact("device", device), fact("stops", stops)]);
    lines.extend(view.phase.tag().map(|tag| fact("leaves", format!("a checkpoint tagged {tag}"))));
    lines
}

fn stop_rule(stop: &Stop) -> String {
    let rules = [
        stop.updates.map(|count| format!("{count} updates")),
        stop.time.map(|time| format::duration(time.as_secs_f64())),
        stop.patience.map(|count| format!("{count} tests without progress")),
    ];
    match joined(rules.into_iter().flatten(), " or ") {
        none if none.is_empty() => "when its work is done".to_owned(),
        rules => format!("after {rules}"),
    }
}

fn inputs(inputs: &Inputs) -> impl Iterator<Item = Line<'static>> {
    inputs.iter().map(|(role, checkpoint)| fact(&role.to_string(), checkpoint.to_string()))
}

fn usage(usage: Usage) -> String {
    let gpu = usage.gpu_memory_bytes.map(|used| format!(", GPU memory {}", bytes(used)));
    format!(
        "CPU {:.0}%, memory {}{}",
        usage.cpu_percent,
        bytes(usage.memory_bytes),
        gpu.unwrap_or_default()
    )
}
