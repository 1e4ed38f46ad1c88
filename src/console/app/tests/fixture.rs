//! A made-up home in the middle of the recipe, and the supervisor's view of it.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, TimeDelta, Utc};
use towerctl_curves::{Curves, trend};
use towerctl_kinds::{Layers, Phase, Pipeline, preset_names};
use towerctl_run::{
    Home, Inputs, JobName, LiveFrame, Number, Role, Status, WorkerState, WorkerStatus,
};
use towerctl_supervisor::{
    CheckpointView, DiskView, GpuView, JobState, JobView, MachineView, Overview, PhaseState,
    PhaseView, Usage,
};

use super::run_files::{self, UPDATES};
use crate::{
    feeds::{Preset, Presets},
    store::headline,
};

/// What the app takes for its home, so that no screen depends on where the files really are.
pub const SHOWN_HOME: &str = "/data/towerctl";
const GIB: u64 = 1 << 30;

pub static FIXTURE: LazyLock<Fixture> = LazyLock::new(Fixture::new);

pub struct Fixture {
    pub home: Home,
    pub overview: Overview,
    pub checkpoints: Vec<CheckpointView>,
    pub presets: Arc<Presets>,
    pub curves: BTreeMap<JobName, Arc<Curves>>,
    pub trends: BTreeMap<JobName, Vec<f64>>,
}

pub fn now() -> DateTime<Utc> {
    "2026-03-09T12:05:00Z".parse().unwrap()
}

impl Fixture {
    fn new() -> Self {
        // A static is never dropped, so the files go beside the test program and not into /tmp.
        let home = Home::at(std::env::current_exe().unwrap().with_file_name("console-fixture"));
        std::fs::remove_dir_all(home.path()).ok();
        let preset = |name| Preset { layers: Layers::preset(name).unwrap() };
        let presets = Arc::new(Presets { all: preset_names().map(preset).collect(), usual: 0 });
        let (overview, checkpoints, curves, trends) = Default::default();
        let mut fixture = Self { home, overview, checkpoints, presets, curves, trends };

        let mut inputs = Inputs::new();
        for (phase, state, height, role) in [
            ("classifier", JobState::Done, 0.3, Some(Role::Classifier)),
            ("clone", JobState::Done, 2.9, Some(Role::Prior)),
            ("low", JobState::Paused, 12.0, None),
            ("tail", JobState::Running, 4.3, None),
        ] {
            let phase = Pipeline::recipe().named(phase).unwrap();
            fixture.add_job(job(phase, state, height, inputs.clone()), height);
            let newest = fixture.checkpoints.iter().find(|view| view.reference.job == phase.name);
            inputs.extend(role.zip(newest.map(|view| view.reference.clone())));
        }
        fixture.overview.pipeline.phases =
            Pipeline::recipe().phases.iter().map(|phase| fixture.phase(phase)).collect();
        fixture.overview.pipeline.preset = Some("full".into());
        fixture.overview.machine = machine();
        fixture.overview.supervisor.started = now() - TimeDelta::days(6);
        fixture.overview.revision = Some(1);
        fixture
    }

    fn add_job(&mut self, job: JobView, height: f64) {
        let run = self.home.run(&job.name);
        run_files::write_metrics(&run, job.kind, height);
        if job.state == JobState::Running {
            run_files::write_logs(&run);
        }
        let first = self.checkpoints.len();
        let mut parents = job.inputs.clone();
        for step in [500, UPDATES] {
            let checkpoint = run_files::write_checkpoint(&run, job.kind, step, parents.clone());
            parents.insert(Role::Previous, checkpoint.reference());
            let tags = job
                .phase
                .as_ref()
                .and_then(|phase| Pipeline::recipe().get(phase)?.tag.as_deref())
                .filter(|_| step == UPDATES && job.state == JobState::Done);
            let best = step == UPDATES;
            let tags = tags.into_iter().map(String::from).collect();
            self.checkpoints.insert(first, CheckpointView { best, tags, ..(&checkpoint).into() });
        }
        let mut curves = Curves::new(&run);
        curves.advance(&run).unwrap();
        let sampled =
            trend(&run.metrics_path(), curves.history.bytes_read(), headline(&job).unwrap().0);
        self.trends.insert(job.name.clone(), sampled);
        self.curves.insert(job.name.clone(), curves.into());
        self.overview.jobs.push(job);
    }

    fn phase(&self, phase: &Phase) -> PhaseView {
        let job = self.overview.jobs.iter().find(|job| job.phase.as_ref() == Some(&phase.name));
        let (state, reason) = match job {
            Some(job) if job.state.is_live() => (PhaseState::Running, None),
            None if phase.name.as_str() == "eval" => {
                (PhaseState::Blocked, Some("needs low and tail".into()))
            }
            _ => (PhaseState::Done, None),
        };
        let result = self
            .checkpoints
            .iter()
            .find(|view| view.tags.first().is_some_and(|tag| Some(tag) == phase.tag.as_ref()));
        PhaseView {
            phase: phase.name.clone(),
            definition: phase.clone(),
            state,
            reason,
            pending: false,
            job: job.map(|job| job.name.clone()),
            inputs: job.map(|job| job.inputs.clone()).unwrap_or_default(),
            result: result.map(|view| view.reference.clone()),
        }
    }
}

fn job(phase: &Phase, state: JobState, height: f64, inputs: Inputs) -> JobView {
    let kind = phase.kind;
    let live = state.is_live();
    let metrics = run_files::metrics(kind, UPDATES, height);
    let worker = |id: usize| WorkerStatus {
        id,
        pid: Some(7100 + id as u32),
        state: if id == 5 && phase.name.as_str() == "tail" {
            WorkerState::Restarting
        } else {
            WorkerState::Running
        },
        restarts: u64::from(id == 5),
        seed: 4400 + id as u32,
        start_floor: 10,
        floor: 10 + id as u32,
        steps_per_second: 26.5,
        seconds_since_step: 0.0,
        memory_bytes: Some(GIB / 3),
    };
    let status = Status {
        heartbeat: now(),
        step: UPDATES,
        device: "cuda:0".into(),
        active_seconds: 195_000.0,
        progress: Some(if live { 0.11 } else { 1.0 }),
        seconds_left: Some(1_620_000.0),
        featured: metrics.iter().take(4).map(|(name, _)| name.to_string()).collect(),
        metrics: metrics.into_iter().map(|(name, value)| (name.into(), Number(value))).collect(),
        time_shares: [("game".into(), 0.78), ("acting".into(), 0.06), ("learning".into(), 0.16)]
            .into(),
        workers: (0..8).filter(|_| live).map(worker).collect(),
        ..Status::default()
    };
    let usage =
        Usage { cpu_percent: 640.0, memory_bytes: 5 * GIB, gpu_memory_bytes: Some(6 * GIB) };
    JobView {
        state,
        since: now() - if live { TimeDelta::minutes(4) } else { TimeDelta::days(5) },
        created: now() - TimeDelta::days(6),
        step: UPDATES,
        pid: live.then_some(7000),
        dir: format!("{SHOWN_HOME}/runs/{}", phase.name).into(),
        phase: Some(phase.name.clone()),
        inputs,
        stop_rule: "after 21d".into(),
        adjustable: ["rate=5e-6", "kl_weight=0.003", "stop.updates=1500", "stop.time=21d"]
            .map(|it| it.parse().unwrap())
            .into(),
        saved_step: Some(UPDATES - 3),
        saved_at: Some(now() - if live { TimeDelta::seconds(38) } else { TimeDelta::days(5) }),
        status,
        usage: live.then_some(usage),
        ..JobView::new(phase.name.clone(), kind)
    }
}

fn machine() -> MachineView {
    let gpu = GpuView {
        index: 0,
        name: "NVIDIA RTX A5000".into(),
        busy_percent: Some(71),
        total_bytes: 24 * GIB,
        used_bytes: 14 * GIB,
        ours_bytes: 12 * GIB,
    };
    MachineView {
        cores: 32,
        gpus: vec![gpu],
        disk: DiskView { free_bytes: 410 * GIB, days_left: Some(52.0) },
    }
}

pub fn live_frame(worker: usize) -> LiveFrame {
    let pixels = (0..3 * 84 * 84).map(|index| (index / 84) as u8).collect();
    let labels = vec![0.9, 0.0, 0.0, 0.1, 0.72, 0.0, 0.0, 0.3, 0.0, 0.0, 0.0];
    let actions = vec![0.0, 0.0, 0.05, 0.0, 0.0, 0.0, 0.6, 0.1, 0.25, 0.0, 0.0, 0.0];
    let [label_names, action_names] = [
        "closed door,locked door,boxed door,open door,key,box,hurdle,orb,goal,box target,box undo",
        "wait,jump,left,left+jump,right,right+jump,forward,forward+jump,forward+left,\
         forward+left+jump,forward+right,forward+right+jump",
    ]
    .map(|names| names.split(',').map(String::from).collect());
    let size = (84, 84);
    LiveFrame {
        time: now(),
        worker,
        pixels,
        size,
        labels,
        actions,
        value: 2.4,
        label_names,
        action_names,
    }
}
