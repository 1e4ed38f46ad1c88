//! One launch of a job, as its algorithm and the training loop see it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use towerctl_kinds::{RunFile, Settings, adjust};
use towerctl_run::{
    Activity, Event, EventKind, LiveFrame, Number, NumberedRequest, Request, RunDir, SettingValue,
    Wanted,
};

use super::{
    Report, WorkerPool,
    guards::{self, ActiveAlerts},
    journal::Journal,
    monitor::Monitor,
    progress::Progress,
    saver::{Resumed, Saved, Saver, Snapshot},
    stopwatch::Stopwatch,
};
use crate::compute::release_free_memory;

/// An update that multiplies the largest weight by more than this has diverged.
const EXPLOSION: f64 = 10.0;
const LIVE_FRAME_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Debug, thiserror::Error)]
#[error("the job is to park or stop")]
pub struct Interrupted;

pub struct Session<'a> {
    run: &'a RunDir,
    monitor: &'a Monitor,
    run_file: RunFile,
    /// As they stood when the update began.
    settings: Settings,
    progress: Progress,
    saver: Saver,
    journal: Journal,
    stopwatch: Stopwatch,
    alerts: ActiveAlerts,
    /// The largest magnitude among the weights, after the last update.
    largest_weight: f64,
    /// Whether the weights have exploded since the last save.
    has_exploded: bool,
    /// The number of the single-step request that is under way.
    stepping: Option<u64>,
    last_live_frame: Option<Instant>,
}

impl<'a> Session<'a> {
    pub(super) fn open(
        run: &'a RunDir,
        monitor: &'a Monitor,
        run_file: RunFile,
        resumed: Option<&Resumed>,
    ) -> Result<Self> {
        let progress = resumed.map(|it| it.progress_under(&run_file.settings)).unwrap_or_default();
        let journal = Journal::open(run, &run_file.settings, progress.step)?;
        Ok(Self {
            run,
            monitor,
            settings: run_file.settings.clone(),
            progress,
            saver: Saver::new(run_file.inputs.clone(), resumed),
            run_file,
            journal,
            stopwatch: Stopwatch::start(),
            alerts: ActiveAlerts::default(),
            largest_weight: 0.0,
            has_exploded: false,
            stepping: None,
            last_live_frame: None,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The number of the update that is under way, from 1.
    pub fn step(&self) -> u64 {
        self.progress.step + 1
    }

    /// Whether the update that is under way, and has come to `report`, is the job's last.
    pub fn ends_with(&self, report: &Report) -> bool {
        let active = self.progress.active + self.update_time();
        let completion = report.completion;
        let next = Progress { step: self.step(), active, completion, ..self.progress.clone() };
        next.reason_to_finish(&self.run_file.settings.shared.stop).is_some()
    }

    pub fn rate(&self) -> f64 {
        self.settings.rate_after(self.progress.elapsed()).unwrap_or(0.0)
    }

    /// Books the time since the last call to `activity`.
    pub fn spent_on(&mut self, activity: &'static str) {
        self.stopwatch.lap(activity);
    }

    /// Writes to the job's events and its output.
    pub fn log_event(&self, kind: EventKind, text: impl Into<String>) -> Result<()> {
        self.record(&Event::new(kind, self.progress.step, text))
    }

    pub fn run(&self) -> &RunDir {
        self.run
    }

    /// Set once the job is to park or stop. A long wait should then fail with [`Interrupted`].
    pub fn abandon_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.monitor.handle.abandon)
    }

    /// Lists the workers in the job's status, and lets the user restart them.
    pub fn monitor_workers(&self, workers: impl WorkerPool + 'static) {
        workers.set_step(self.progress.step);
        self.monitor.handle.state().workers = Some(Arc::new(workers));
    }

    /// Publishes the frame of the worker that someone is looking at. Otherwise it does nothing.
    pub fn publish_frame(&mut self, frame_of: impl FnOnce(usize) -> Option<LiveFrame>) {
        let watched = self.monitor.handle.state().watched;
        let watched = watched.filter(|(_, asked)| asked.elapsed() < Request::FRAMES_LAST);
        if self.last_live_frame.is_none_or(|last| last.elapsed() >= LIVE_FRAME_INTERVAL)
            && let Some(frame) = watched.and_then(|(worker, _)| frame_of(worker))
        {
            self.last_live_frame = Some(Instant::now());
            // A lost preview is no reason to stop training.
            self.run.write_live_frame(&frame).ok();
        }
    }

    /// Serves requests, and holds while the job is paused. Fails with [`Interrupted`] when the job
    /// is to park or stop, which drops the unfinished update.
    pub fn poll(&mut self) -> Result<()> {
        let mut paused_since = None;
        loop {
            let wants_pause = self.monitor.handle.state().control.wanted == Wanted::Paused;
            if self.monitor.handle.abandon.load(Ordering::Relaxed) {
                return Err(Interrupted.into());
            } else if let Some(request) = self.unmet_request() {
                self.serve(request)?;
            } else if !wants_pause || self.stepping.is_some() {
                return paused_since.map_or(Ok(()), |since| self.end_pause(since));
            } else if paused_since.is_none() {
                paused_since = Some(Instant::now());
                self.log_event(EventKind::Paused, "paused")?;
                self.monitor.announce(|status| status.activity = Activity::Paused);
            } else {
                self.monitor.handle.wait_for_control();
            }
        }
    }

    /// The oldest. Requests wait while a single step is under way.
    fn unmet_request(&self) -> Option<NumberedRequest> {
        let state = self.monitor.handle.state();
        let mut requests = state.control.requests.iter().filter(|_| self.stepping.is_none());
        requests.find(|request| request.number > state.status.met).cloned()
    }

    fn end_pause(&mut self, since: Instant) -> Result<()> {
        self.stopwatch.skip(since.elapsed());
        self.monitor.handle.state().last_progress = Instant::now();
        self.monitor.announce(|status| status.activity = Activity::Running);
        let text = if self.stepping.is_some() { "taking one step" } else { "going on" };
        self.log_event(EventKind::Unpaused, text)
    }

    fn serve(&mut self, NumberedRequest { number, request }: NumberedRequest) -> Result<()> {
        match request {
            Request::Step => {
                self.stepping = Some(number);
                return Ok(());
            }
            Request::Save => self.save()?,
            Request::Adjust { key, value } => self.adjust(&key, &value)?,
            // The monitor's thread handles these.
            Request::RestartWorker { .. } | Request::Frames { .. } => {}
        }
        self.monitor.announce(|status| status.met = number);
        Ok(())
    }

    fn adjust(&mut self, key: &str, value: &SettingValue) -> Result<()> {
        let event = adjust(self.run, &mut self.run_file, key, value, self.progress.elapsed())?;
        self.publish_progress();
        self.record(&event)
    }

    fn record(&self, event: &Event) -> Result<()> {
        println!("step {}: {}", event.step, event.text);
        self.run.record(event)
    }
}

/// The loop's side.
impl Session<'_> {
    pub(super) fn begin(&mut self, featured: &[&str], largest_weight: f64) -> Result<()> {
        self.largest_weight = largest_weight;
        let falls = self.settings.task.needs().rate.is_some_and(|rate| rate.last.is_some());
        if falls && self.progress.share_done(&self.settings.shared.stop).is_none() {
            let text =
                "final_rate is never reached without stop.updates or stop.time, so the rate stays";
            self.log_event(EventKind::Warning, text)?;
        }
        self.journal.begin(self.run, &self.settings, self.progress.step)?;
        self.stopwatch = Stopwatch::start();
        self.publish_progress();
        self.monitor.announce(|status| {
            status.activity = Activity::Running;
            status.featured = featured.iter().map(|&name| name.to_owned()).collect();
        });
        Ok(())
    }

    pub(super) fn conclude(&self, conclusion: Option<String>) {
        self.monitor.handle.state().status.conclusion = conclusion;
    }

    /// Returns the reason to finish instead, if a stop rule holds.
    pub(super) fn begin_update(&mut self) -> Result<Option<String>> {
        // A job at its end is not held by a pause, but may have been given a later end.
        while let Some(change @ NumberedRequest { request: Request::Adjust { .. }, .. }) =
            self.unmet_request()
        {
            self.serve(change)?;
        }
        if self.progress.reason_to_finish(&self.run_file.settings.shared.stop).is_none() {
            self.poll()?;
        }
        self.settings.clone_from(&self.run_file.settings);
        Ok(self.progress.reason_to_finish(&self.settings.shared.stop))
    }

    /// Since the last update finished, pauses left out.
    pub(super) fn update_time(&self) -> Duration {
        self.stopwatch.elapsed()
    }

    pub(super) fn finish_update(
        &mut self,
        mut report: Report,
        tested: bool,
        snapshot: Snapshot,
    ) -> Result<()> {
        let step = self.step();
        let took = self.stopwatch.claim();
        let frames = self.progress.frames + report.frames;
        if frames > 0 {
            report.add("frames", frames as f64);
        }
        if self.settings.task.needs().rate.is_some() {
            report.add("rate", self.rate());
        }
        self.log(step, &report)?;
        if let Some(alert) = guards::non_finite(&report, snapshot.non_finite_weights(), step) {
            return Err(alert.into());
        }
        // Such weights are finite, but lead to NaN next. The update before them is the last good one.
        let before = std::mem::replace(&mut self.largest_weight, snapshot.largest_weight());
        if self.largest_weight > EXPLOSION * before.max(1.0) && !self.has_exploded {
            self.save()?;
            self.has_exploded = true;
        }

        self.progress.step = step;
        self.progress.frames = frames;
        self.progress.active += took;
        self.progress.completion = report.completion;
        let improved =
            report.score.as_ref().is_some_and(|score| self.progress.note_score(score, tested));
        let limits = &self.settings.shared.guards;
        let findings = [
            guards::entropy_collapse(limits, &report),
            guards::runaway_kl(limits, &report),
            guards::plateau(limits, &self.progress),
        ];
        self.publish_progress();
        for alert in self.alerts.newly_raised(findings) {
            self.monitor.handle.raise(alert);
        }

        let is_evaluated = report.evaluation.is_some();
        self.saver.hold(snapshot, self.progress.clone(), report);
        if is_evaluated || (tested && improved) || self.saver.is_due(&self.progress, &self.settings)
        {
            self.save()?;
            self.spent_on("saving");
        }
        if let Some(number) = self.stepping.take() {
            self.monitor.announce(|status| status.met = number);
        }
        Ok(())
    }

    /// Writes a checkpoint of the last finished update, if it has none.
    pub(super) fn save(&mut self) -> Result<()> {
        // First, so that a power cut never leaves a checkpoint ahead of its curve.
        self.journal.sync()?;
        let Some(Saved { checkpoint, is_best }) = self.saver.save(self.run, &self.settings)? else {
            return Ok(());
        };
        release_free_memory();
        self.has_exploded = false;
        let id = checkpoint.id.short();
        let (kind, text) = match checkpoint.manifest.score {
            Some(score) if is_best => {
                (EventKind::Best, format!("saved {id}, the best so far: {score}"))
            }
            Some(score) => (EventKind::Checkpoint, format!("saved {id}: {score}")),
            None => (EventKind::Checkpoint, format!("saved {id}")),
        };
        self.record(&Event::new(kind, self.progress.step, text).with("id", checkpoint.id.as_str()))
    }

    /// Saves the last finished update of a job that is failing, unless it may be the cause.
    pub(super) fn rescue(&mut self) -> Result<()> {
        if self.has_exploded { Ok(()) } else { self.save() }
    }

    fn log(&mut self, step: u64, report: &Report) -> Result<()> {
        self.journal.append(step, report)?;
        let latest = report.metrics.iter().map(|(name, value)| (name.to_string(), Number(*value)));
        let status = &mut self.monitor.handle.state().status;
        // A mean that now has too few episodes behind it must not stay in the status.
        for name in std::mem::take(&mut status.sample_sizes).keys() {
            status.metrics.remove(name);
        }
        status.metrics.extend(latest);
        status.sample_sizes =
            report.sample_sizes.iter().map(|&(name, size)| (name.to_owned(), size)).collect();
        Ok(())
    }

    fn publish_progress(&self) {
        let progress = &self.progress;
        let stop = &self.run_file.settings.shared.stop;
        let mut state = self.monitor.handle.state();
        state.last_progress = Instant::now();
        if let Some(workers) = &state.workers {
            workers.set_step(progress.step);
        }
        let status = &mut state.status;
        status.step = progress.step;
        status.active_seconds = progress.active.as_secs_f64();
        status.tests_since_best = progress.tests_since_best;
        status.progress = progress.share_done(stop);
        status.seconds_left = progress.seconds_left(stop);
        status.time_shares = self.stopwatch.shares();
    }
}
