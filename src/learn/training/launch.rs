//! Starting a job from its run directory, and recording how it ends.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use towerctl_kinds::{Checkpoint, RunFile, Settings};
use towerctl_run::{
    Activity, CheckpointRef, Event, EventKind, Failure, Home, Inputs, Role, RunDir, Status, Wanted,
    alert::Alert,
    checkpoint::{TRAINER_TENSORS_FILE, WEIGHTS_FILE},
    files,
};

use super::{
    Interrupted, Session, guards,
    monitor::Monitor,
    saver::{self, Resumed},
};
use crate::{
    Adam, Compute, Generator, Layout, Weights, choose_arenas, compute::without_backtrace, stream,
};

/// What an algorithm is built from. Resuming is the ordinary way to start.
pub struct Setup {
    pub run: RunDir,
    pub home: Home,
    pub settings: Settings,
    pub compute: Compute,
    inputs: Inputs,
    resumed: Option<Resumed>,
}

impl Setup {
    /// The algorithm's saved state, unless the job is new.
    pub fn state<S: DeserializeOwned>(&self) -> Result<Option<S>> {
        let Some(resumed) = &self.resumed else { return Ok(None) };
        let state = serde_json::from_str(resumed.state.algorithm.get());
        state.map(Some).context("the checkpoint's trainer state does not fit this job")
    }

    /// For a new job. A resumed one has its generator in its state.
    pub fn rng(&self) -> Generator {
        stream(self.settings.shared.seed, 0)
    }

    /// The checkpoint that the job goes on from, unless it is new.
    pub fn resumed(&self) -> Option<&Checkpoint> {
        self.resumed.as_ref().map(|resumed| &resumed.checkpoint)
    }

    /// The network to train and its optimizer: resumed, else from the job's inputs, else `fresh`.
    pub fn trainable(&self, fresh: &Weights) -> Result<(Weights, Adam)> {
        let layout = fresh.layout().clone();
        let Some(origin) = self.origin() else {
            return self.with_optimizer(Weights::from_flat(layout, fresh.flat(), self.compute));
        };
        let file = Checkpoint::open(&self.home, &origin)?.read(&self.home, WEIGHTS_FILE)?;
        let weights = Weights::read(&file, layout, self.compute);
        self.with_optimizer(weights.with_context(|| format!("{origin} holds another network"))?)
    }

    /// Where the weights come from, unless they are new.
    pub fn origin(&self) -> Option<CheckpointRef> {
        let input = self.inputs.get(&Role::From).or(self.inputs.get(&Role::Prior));
        self.resumed().map(Checkpoint::reference).or(input.cloned())
    }

    /// With the saved optimizer if the job is resumed, and else a new one.
    pub fn with_optimizer(&self, weights: Weights) -> Result<(Weights, Adam)> {
        let adam = match &self.resumed {
            None => Adam::new(&weights),
            Some(Resumed { checkpoint, state }) => {
                let moments = checkpoint.read(&self.home, TRAINER_TENSORS_FILE)?;
                Adam::from_safetensors(&moments, state.adam_steps, &weights)?
            }
        };
        Ok((weights, adam))
    }

    /// A resumed job's [`Algorithm::adversary`](super::Algorithm::adversary).
    pub fn adversary(&self, layout: Layout, adam_steps: u64) -> Result<(Weights, Adam)> {
        let checkpoint = self.resumed().context("the job is new")?;
        let read = |name| checkpoint.read(&self.home, name);
        let weights = Weights::read(&read(saver::ADVERSARY_FILE)?, layout, self.compute)?;
        let adam =
            Adam::from_safetensors(&read(saver::ADVERSARY_MOMENTS_FILE)?, adam_steps, &weights)?;
        Ok((weights, adam))
    }

    pub fn has(&self, role: Role) -> bool {
        self.inputs.contains_key(&role)
    }

    pub fn input(&self, role: Role) -> Result<&CheckpointRef> {
        self.inputs.get(&role).with_context(|| format!("this job names no {role} checkpoint"))
    }
}

/// A panic, which is how tch reports an error of libtorch's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Panicked(String);

/// Runs `body` as the job in `run`, and returns how it ended. `body` returns why it is done.
pub fn launch(
    run: &RunDir,
    body: impl FnOnce(&mut Setup, &mut Session) -> Result<String>,
) -> Result<Activity> {
    let run_file = RunFile::read(run)?;
    choose_arenas(&run_file.settings);
    // A power cut can leave the last heartbeat unreadable.
    let earlier = run.read_status().ok().flatten().unwrap_or_default();
    let status =
        Status { pid: std::process::id(), activity: Activity::Starting, failure: None, ..earlier };
    let monitor = Monitor::start(run, &run_file.settings, status)?;

    let outcome = catching_panics(|| attempt(run, &monitor, run_file, body));
    let (activity, text, retry) = match outcome {
        Ok((activity, text)) => (activity, text, false),
        Err(error) => classify_failure(error, &monitor),
    };

    let kind = match activity {
        Activity::Done => EventKind::Done,
        Activity::Parked => EventKind::Parked,
        Activity::Stopped => EventKind::Stopped,
        _ => EventKind::Failed,
    };
    let step = monitor.handle.state().status.step;
    println!("step {step}: {text}");
    // The status says the same, and has room set aside for it on a full disk.
    run.record(&Event::new(kind, step, &text)).ok();
    monitor.finish(|status| {
        status.activity = activity;
        match activity {
            Activity::Failed => status.failure = Some(Failure { message: text, retry }),
            Activity::Parked => status.farewell = text.strip_prefix("parked: ").map(String::from),
            _ => {}
        }
    })?;
    Ok(activity)
}

fn attempt(
    run: &RunDir,
    monitor: &Monitor,
    mut run_file: RunFile,
    body: impl FnOnce(&mut Setup, &mut Session) -> Result<String>,
) -> Result<(Activity, String)> {
    let compute = fix_compute(run, &mut run_file)?;
    compute.check_memory(&run_file.settings, run)?;
    monitor.announce(|status| status.device = compute.device_name());
    let resumed = saver::find_resumable(run, |alert| monitor.handle.raise(alert))?;
    let settings = run_file.settings.clone();
    let inputs = run_file.inputs.clone();
    let mut session = Session::open(run, monitor, run_file, resumed.as_ref())?;
    let place = format!("{compute}, threads: {}", tch::get_num_threads());
    match &resumed {
        None => session.log_event(EventKind::Started, format!("started on {place}"))?,
        Some(Resumed { checkpoint, .. }) => {
            let text = format!("resumed from {} on {place}", checkpoint.id.short());
            session.log_event(EventKind::Resumed, text)?;
        }
    }

    let mut setup =
        Setup { run: run.clone(), home: run.home().clone(), settings, compute, inputs, resumed };
    match catching_panics(|| body(&mut setup, &mut session)) {
        Ok(reason) => Ok((Activity::Done, format!("done: {reason}"))),
        Err(error) if error.is::<Interrupted>() => {
            session.save()?;
            let state = monitor.handle.state();
            Ok(match (state.control.wanted, &state.emergency) {
                (Wanted::Stopped, _) => (Activity::Stopped, "stopped".to_owned()),
                (_, Some(reason)) => (Activity::Parked, format!("parked: {reason}")),
                (_, None) => (Activity::Parked, "parked".to_owned()),
            })
        }
        Err(error) => {
            if let Err(unsaved) = catching_panics(|| session.rescue()) {
                eprintln!("the last finished update could not be saved: {unsaved:#}");
            }
            Err(error)
        }
    }
}

/// Turns a panic, and so an error of libtorch's, into an error of one line.
pub fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(panic.downcast_ref::<&str>().copied());
        let message = message.unwrap_or("the trainer panicked");
        // tch unwraps libtorch's error. The job's output has all of it, with the backtrace.
        let cause = message.split_once("Torch(\"").map_or(message, |(_, cause)| cause);
        Err(anyhow!(Panicked(without_backtrace(cause).trim_end_matches("\")").to_owned())))
    })
}

/// Threads and precision both change the rounding, so a job keeps those of its first launch.
fn fix_compute(run: &RunDir, run_file: &mut RunFile) -> Result<Compute> {
    let compute = Compute::of_job(run.home(), run_file)?;
    let fixed = (Some(tch::get_num_threads() as usize), Some(compute.precision));
    if (run_file.threads, run_file.precision) != fixed {
        (run_file.threads, run_file.precision) = fixed;
        run_file.write(run)?;
    }
    Ok(compute)
}

/// The activity that an error leaves the job in, what to tell the user, and whether to retry.
fn classify_failure(error: anyhow::Error, monitor: &Monitor) -> (Activity, String, bool) {
    let text = format!("{error:#}");
    let io_kind =
        error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    if let Some(alert) = error.downcast_ref::<Alert>() {
        monitor.handle.raise(alert.clone());
        (Activity::Failed, text, false)
    } else if let Some(Panicked(message)) = error.downcast_ref() {
        let Some(alert) = guards::gpu_memory(message) else {
            return (Activity::Failed, message.clone(), true);
        };
        monitor.handle.raise(alert);
        (Activity::Failed, "the GPU ran out of memory".to_owned(), true)
    } else if files::is_disk_full(&error) {
        let text = format!("{text}. Free some space, then resume from the last checkpoint");
        monitor.handle.raise(Alert { rule: "low_disk", text: text.clone() });
        (Activity::Parked, format!("parked: {text}"), false)
    } else {
        use io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem};
        let lasting =
            matches!(io_kind, None | Some(NotFound | PermissionDenied | ReadOnlyFilesystem));
        (Activity::Failed, text, !lasting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_libtorch_is_told_in_its_own_words() {
        let reshape = || Ok(tch::Tensor::from_slice(&[1, 2]).view(3));
        let error = catching_panics(reshape).unwrap_err();
        assert_eq!(error.to_string(), "shape '[3]' is invalid for input of size 2");
    }
}
