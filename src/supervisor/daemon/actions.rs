//! What a user can do to a job.

use anyhow::{Result, ensure};
use towerctl_kinds::{Kind, Task};
use towerctl_run::{EventKind, JobName, Request, Wanted, secrets::Secrets};

use super::{
    Supervisor,
    ending::ENDED_EARLY,
    job::{Intent, Job, Stage},
};
use crate::{Error, JobAction, JobState, Receipt, protocol::Caller};

/// A job that meets no requests must not collect them without end.
const MAX_UNMET_REQUESTS: usize = 100;

impl Supervisor {
    pub(super) fn act(
        &mut self,
        name: &JobName,
        action: JobAction,
        caller: Option<Caller>,
    ) -> Result<Receipt> {
        let job = self.job_mut(name)?;
        if let Some(cause) = &job.unreadable {
            let ends_it = [JobAction::Park, JobAction::Stop, JobAction::Kill].contains(&action);
            let is_allowed = action == JobAction::Delete || (ends_it && job.is_launched());
            ensure!(is_allowed, "{name} is left alone: {cause}");
        }
        let (done, request) = match action {
            JobAction::Pause => (job.pause()?, None),
            JobAction::Park => (job.park()?, None),
            JobAction::Resume => (self.resume(name, caller)?, None),
            JobAction::Stop => (self.stop(name, None)?, None),
            JobAction::Kill => (self.stop(name, Some(Intent::Kill))?, None),
            JobAction::Step => ("finishes one update, then holds", Some(job.step()?)),
            JobAction::Save => ("saves a checkpoint", Some(job.ask(Request::Save)?)),
            JobAction::Finish => (self.finish_early(name)?, None),
            JobAction::Adjust(changes) => return job.adjust(&changes),
            JobAction::Extend(changes) => return self.extend(name, &changes, caller),
            JobAction::Headline { metric } => (job.feature(metric)?, None),
            JobAction::RestartWorker { id } => {
                job.check_worker(id)?;
                ("restarts the worker", Some(job.ask(Request::RestartWorker { id })?))
            }
            JobAction::Frames { worker } => {
                job.check_worker(worker)?;
                ("publishes the worker's frames", Some(job.ask(Request::Frames { worker })?))
            }
            JobAction::Archive => {
                job.require(job.is_at_rest(), "park or stop it first")?;
                job.try_change(|record| record.archived = true)?;
                ("is archived; `towerctl status --all` lists it", None)
            }
            JobAction::Unarchive => {
                job.try_change(|record| record.archived = false)?;
                ("is listed again", None)
            }
            JobAction::Delete => (self.delete(name).map(|()| "is deleted")?, None),
        };
        Ok(Receipt { message: format!("{name} {done}"), request })
    }

    pub(super) fn resume(
        &mut self,
        name: &JobName,
        caller: Option<Caller>,
    ) -> Result<&'static str> {
        let has_checkpoint = self.catalog.newest(name).is_some();
        let job = self.job_mut(name)?;
        job.require(job.kind() != Kind::Import, "an import has nothing to run")?;
        job.require_undone()?;
        job.require(job.record.intent != Some(Intent::Kill), "wait until it has been killed")?;
        if job.is_launched() && job.is_told_to_leave() {
            job.try_change(|record| record.intent = Some(Intent::Relaunch))?;
            return Ok("starts again as soon as its processes have ended");
        }
        job.want(Wanted::Running)?;
        job.not_before = None;
        if !job.is_at_rest() {
            return Ok("goes on");
        }
        if let Some(caller) = caller.filter(|_| Secrets::read(job.run.home(), &job.file).is_none())
        {
            let stored = Caller::read_as_stored(&job.run).ok().flatten();
            let mut own = stored.unwrap_or_else(|| caller.clone());
            own.variables = caller.variables;
            own.write(&job.run, &job.file)?;
            let text = "this home has neither its environment nor its guard.command, so it gets the environment of this resume";
            job.note(EventKind::Warning, text);
        }
        job.record.crashes = 0;
        job.record.is_blocked = false;
        job.record.archived = false;
        job.enter(Stage::Queued, None);
        let kind = job.kind();
        let takes_checkpoint =
            matches!(&job.file.settings.task, Task::Exec(task) if task.resume_arguments.is_some());
        if job.record.phase.is_some() {
            self.pipeline.forget_halt();
        }
        Ok(match kind {
            Kind::Exec if takes_checkpoint && has_checkpoint => {
                "goes on from its newest checkpoint"
            }
            Kind::Exec if takes_checkpoint => "has no checkpoint, so it starts from the beginning",
            Kind::Exec => "runs its command again",
            _ if has_checkpoint => "goes on from its last checkpoint",
            _ => "has no checkpoint, so it starts again from step 0",
        })
    }

    /// As if its stop rule held now: the result gets its tag, and later phases go on.
    fn finish_early(&mut self, name: &JobName) -> Result<&'static str> {
        let has_checkpoint = self.catalog.newest(name).is_some();
        let job = self.job_mut(name)?;
        if job.record.stage == Stage::Done {
            return Ok("is already done");
        }
        job.require(job.record.intent != Some(Intent::Kill), "wait until it has been killed")?;
        job.require(
            job.kind() != Kind::Eval,
            "part of an evaluation is no result. `towerctl stop` ends it",
        )?;
        let outcome = match job.kind().trains() {
            Some(_) => "finishes early, and keeps its best result",
            None => "finishes early, and counts as done",
        };
        let has_result = match job.kind() {
            Kind::Exec => job.record.launched.is_some(),
            _ => has_checkpoint || (job.is_launched() && job.status.step > 0),
        };
        job.require(has_result, "it has no result yet. `towerctl stop` ends it without one")?;
        if job.is_launched() {
            job.try_change(|record| record.intent = Some(Intent::Finish))?;
            job.want(Wanted::Stopped)?;
        } else {
            job.note(EventKind::Done, ENDED_EARLY);
            if job.record.phase.is_some() {
                self.pipeline.forget_halt();
            }
            self.conclude(name, Stage::Done, None);
        }
        Ok(outcome)
    }

    fn stop(&mut self, name: &JobName, intent: Option<Intent>) -> Result<&'static str> {
        let job = self.job_mut(name)?;
        if job.state().is_finished() {
            return Ok("has already finished");
        }
        if !job.is_launched() {
            job.note(EventKind::Stopped, "stopped while it was not running");
            self.conclude(name, Stage::Stopped, None);
            return Ok("is stopped");
        }
        if intent == Some(Intent::Kill) {
            // Even on a full disk.
            job.record.intent = intent;
            job.is_unsaved = true;
            job.try_change(|_| ()).ok();
            self.look_at(name);
            return Ok("is killed");
        }
        job.leave(Wanted::Stopped)?;
        Ok(match job.kind() {
            _ if job.is_pending() => "leaves Slurm's queue",
            Kind::Exec => "is asked to end",
            _ => "saves and stops",
        })
    }
}

impl Job {
    pub(super) fn is_told_to_leave(&self) -> bool {
        matches!(self.control.wanted, Wanted::Parked | Wanted::Stopped)
    }

    pub(super) fn require(&self, holds: bool, advice: &str) -> Result<()> {
        ensure!(holds, "{} is {}: {advice}", self.run.job(), self.state());
        Ok(())
    }

    pub(super) fn require_undone(&self) -> Result<()> {
        let advice = match self.kind() {
            Kind::Exec => "start it anew with `towerctl exec`",
            Kind::Eval => "start another evaluation",
            _ => "`towerctl extend` trains it on",
        };
        self.require(self.record.stage != Stage::Done, advice)
    }

    fn require_staying(&self) -> Result<()> {
        self.require(!self.is_at_rest() && !self.is_told_to_leave(), "resume it first")
    }

    fn pause(&mut self) -> Result<&'static str> {
        self.require_staying()?;
        self.want(Wanted::Paused)?;
        Ok(match (self.state(), self.kind()) {
            (JobState::Queued, _) => "will hold as soon as it has started",
            (_, Kind::Exec) => {
                "has all its processes frozen. Clocks run on, so its own timeouts may fire on resume"
            }
            _ => "holds at its next step, and keeps its memory",
        })
    }

    fn park(&mut self) -> Result<&'static str> {
        self.require(!self.state().is_finished(), "there is nothing to park")?;
        self.leave(Wanted::Parked)?;
        if self.record.stage == Stage::Queued {
            self.note(EventKind::Parked, "parked while it was queued");
            self.enter(Stage::Parked, None);
        }
        Ok(match (self.record.stage, self.kind()) {
            _ if self.is_pending() => "leaves Slurm's queue",
            (Stage::Launched, Kind::Exec) => "is asked to end; resume runs its command again",
            (Stage::Launched, _) => "saves and frees its memory",
            _ => "is parked",
        })
    }

    fn leave(&mut self, wanted: Wanted) -> Result<()> {
        if matches!(self.record.intent, Some(Intent::Relaunch | Intent::Finish)) {
            self.try_change(|record| record.intent = None)?;
        }
        self.want(wanted)
    }

    fn step(&mut self) -> Result<u64> {
        self.check_can_ask()?;
        let met = self.status.met;
        self.tell(|control| {
            control.wanted = Wanted::Paused;
            control.ask(Request::Step, met)
        })
    }

    fn ask(&mut self, request: Request) -> Result<u64> {
        self.check_can_ask()?;
        let met = self.status.met;
        // A viewer asks for frames again and again, also of a job that is too busy to answer.
        let is_frames = |request: &Request| matches!(request, Request::Frames { .. });
        self.tell(|control| {
            control.requests.retain(|earlier| !is_frames(&earlier.request) || !is_frames(&request));
            control.ask(request, met)
        })
    }

    fn check_can_ask(&self) -> Result<()> {
        let name = self.run.job();
        ensure!(self.kind() != Kind::Exec, "{name} is a command, which towerctl can only signal");
        self.require_staying()?;
        self.require(self.state() != JobState::Queued, "wait until it has started")?;
        let unmet = self.control.requests.iter().filter(|asked| asked.number > self.status.met);
        ensure!(unmet.count() < MAX_UNMET_REQUESTS, "{name} has yet to meet its earlier requests");
        Ok(())
    }

    fn check_worker(&self, id: usize) -> Result<()> {
        let name = self.run.job();
        let workers = &self.status.workers;
        self.check_can_ask()?;
        ensure!(
            workers.iter().any(|worker| worker.id == id),
            "{name} has no worker {id}; `towerctl status {name}` lists its workers"
        );
        Ok(())
    }

    fn feature(&mut self, metric: String) -> Result<&'static str> {
        let known = Vec::from_iter(self.status.metrics.keys().map(String::as_str));
        let refusal = format!("no metric is called {metric:?}; there are {}", known.join(", "));
        ensure!(known.is_empty() || known.contains(&metric.as_str()), Error::Invalid(refusal));
        self.try_change(|record| record.headline = Some(metric))?;
        Ok("has a new headline")
    }
}
