//! What the pages about a job, a phase and the machine say.

use ratatui::text::{Line, Span};
use towerctl_run::{Inputs, JobName, secrets::hide_secrets, settings::Stop};
use towerctl_supervisor::{JobView, PhaseState, PhaseView, SupervisorView, Usage};

use crate::{
    describe::{progress, time_shares},
    feeds::Preset,
    format::{self, bytes, joined},
    store::Store,
    theme,
    widgets::{fact, gauge, heading},
};

pub fn job(name: &JobName, store: &Store) -> Vec<Line<'static>> {
    let Some(job) = store.overview.job(name) else { return vec!["It has been deleted.".into()] };
    let mut progress_line = fact("progress", "");
    progress_line.extend(progress(job).spans);
    let active = format::duration(job.status.active_seconds);
    progress_line.push_span(format!("update {} after {active}", job.step));
    let mut lines = vec![
        fact("kind", format!("{}: {}", job.kind, job.kind.summary())),
        fact("state", store.state(job)),
    ];
    lines.extend(job.reason.clone().map(|reason| fact("because", reason)));
    lines.push(progress_line);

    let saved = job
        .saved_step
        .zip(job.saved_at)
        .map(|(step, time)| format!("update {step}, {} ago", store.age(time)));
    let adjustable = job.adjustable.iter().filter(|it| !Stop::KEYS.contains(&it.key.as_str()));
    let adjustable = adjustable.map(|it| format!("{} {}", it.key, it.value));
    let process = job.pid.zip(job.usage).map(|(pid, used)| format!("pid {pid}, {}", usage(used)));
    let facts = [
        ("group", joined(&job.group, "")),
        ("stops", job.stop_rule.clone()),
        ("saved", saved.unwrap_or("never".into())),
        ("time", time_shares(job)),
        ("command", crate::format::command(&job.command)),
        ("device", job.status.device.clone()),
        ("slurm", joined(&job.slurm, "")),
        ("process", joined(process, "")),
        ("exit code", joined(job.exit_code, "")),
        ("restarts", joined(Some(job.restarts).filter(|&count| count > 0), "")),
        ("adjustable", joined(adjustable, ", ")),
        ("created", store.clock(job.created)),
        ("folder", job.dir.display().to_string()),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    lines.extend(known.map(|(name, value)| fact(name, value)));
    lines.extend(inputs(&job.inputs));
    lines.extend(metrics(job));
    lines
}

/// Nothing if there are no `lines`.
fn section(title: &str, lines: Vec<Line<'static>>) -> Vec<Line<'static>> {
    if lines.is_empty() { lines } else { [vec![Line::default(), heading(title)], lines].concat() }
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
    section("Latest values", cells.chunks(3).map(|row| Line::from(row.concat())).collect())
}

pub fn machine(store: &Store) -> Vec<Line<'static>> {
    let overview = &store.overview;
    let machine = &store.overview.machine;
    let mut lines = Vec::new();
    for gpu in &machine.gpus {
        let busy = gpu.busy_percent.map(|percent| format!(", {percent}% busy")).unwrap_or_default();
        lines.push(fact(&format!("GPU{}", gpu.index), format!("{}{busy}", gpu.name)));
        let mut memory = fact("", "");
        let share = gpu.used_bytes as f64 / gpu.total_bytes.max(1) as f64;
        memory.extend(gauge(share, 20, theme::ACCENT));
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
    let SupervisorView { pid, version, started, .. } = &overview.supervisor;
    lines.extend([
        fact("cores", machine.cores.to_string()),
        fact("disk", format!("{} free{outlook}", bytes(machine.disk.free_bytes))),
        fact("home", store.home.path().display().to_string()),
        fact("supervisor", format!("pid {pid}, version {version}, up {}", store.age(*started))),
    ]);
    let used = |job: &JobView| Some(fact(job.name.as_str(), usage(job.usage?)));
    lines.extend(section("Jobs", overview.jobs.iter().filter_map(used).collect()));
    lines
}

/// What a phase does, reads and runs on, and when it stops.
pub fn phase_plan(view: &PhaseView, preset: &Preset, store: &Store) -> Vec<Line<'static>> {
    let phase = &view.definition;
    let settings = match preset.settings(phase, &store.overview.pipeline) {
        Ok(settings) => settings,
        Err(problem) => return vec![Line::styled(problem, theme::BAD)],
    };
    // A job under way may have been given other settings than the preset's.
    let job = view.job.as_ref().and_then(|job| store.overview.job(job));
    let job = job.filter(|job| view.state == PhaseState::Running && !job.status.device.is_empty());
    let stops = job.map_or_else(|| stop_rule(&settings.shared.stop), |job| job.stop_rule.clone());
    let planned = match (settings.shared.device, store.overview.machine.gpus.len()) {
        (Some(_), _) => settings.values().get("device").cloned().unwrap_or_default(),
        (None, 0) => "auto: the CPU, since no GPU was found".to_owned(),
        (None, _) => format!("auto: a GPU with {} free", bytes(settings.shared.gpu_memory_bytes)),
    };
    let mut lines = vec![match &phase.command[..] {
        [] => fact("does", phase.kind.summary()),
        command => fact("runs", hide_secrets(command).join(" ")),
    }];
    lines.extend(view.reason.clone().map(|reason| fact(&view.state.to_string(), reason)));
    lines.extend(inputs(&view.inputs));
    let device = job.map_or(planned, |job| job.status.device.clone());
    lines
        .extend((phase.command.is_empty() || settings.wants_gpu()).then(|| fact("device", device)));
    lines.push(fact("stops", stops));
    lines
        .extend(phase.tag.as_ref().map(|tag| fact("leaves", format!("a checkpoint tagged {tag}"))));
    lines
}

fn stop_rule(stop: &Stop) -> String {
    if stop.is_empty() { "when its work is done".to_owned() } else { stop.to_string() }
}

pub(super) fn inputs(inputs: &Inputs) -> impl Iterator<Item = Line<'static>> {
    inputs.iter().map(|(role, checkpoint)| fact(&role.to_string(), checkpoint.to_string()))
}

fn usage(usage: Usage) -> String {
    let gpu = usage.gpu_memory_bytes.map(|used| format!(", GPU memory {}", bytes(used)));
    let memory = bytes(usage.memory_bytes);
    format!("CPU {:.0}%, memory {memory}{}", usage.cpu_percent, gpu.unwrap_or_default())
}
