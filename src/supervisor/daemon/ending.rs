//! What becomes of a job when its processes are gone.

use std::{
    io,
    time::{Duration, Instant},
};

use anyhow::Result;
use signal_hook::consts::SIGTERM;
use towerctl_kinds::Kind;
use towerctl_run::{
    Activity, Event, EventKind, Exit, JobName, Status, Wanted, alert::Alert, jsonl::Follower,
    settings::Restart,
};

use super::{
    Supervisor,
    job::{Intent, Job, Stage},
};
use crate::{launch::Launch, process::describe_exit, protocol::Caller, slurm::SlurmState};

pub(super) const ENDED_EARLY: &str = "done: it was told to finish early";
const MAX_BACKOFF: Duration = Duration::from_secs(3600);
/// A command saves no checkpoints, so running for this long ends its series of crashes.
const STEADY_RUN: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
enum Ending {
    Done,
    Stopped(Option<&'static str>),
    Parked(Option<&'static str>),
    /// On SIGTERM, or for lack of disk space.
    ParkedUnasked,
    /// The job has said that another try is of no use.
    Failed(String),
    Crashed(String),
    /// Through no fault of its own, for this cause.
    Interrupted(&'static str),
    /// The user resumed it while it was saving.
    Resumed,
}

/// How the processes went.
enum ExitCause<'a> {
    Exit(&'a Exit),
    /// With no exit on record, in this boot.
    Vanished,
    Reboot,
}

fn judge(wanted: Wanted, intent: Option<Intent>, status: &Status, how: &ExitCause) -> Ending {
    use Activity as Said;
    let unsaved = "it ended before it could save";
    let is_terminated = matches!(how, ExitCause::Exit(exit) if exit.signal == Some(SIGTERM));
    match (status.activity, &status.failure, wanted, how) {
        (Said::Done, ..) => Ending::Done,
        _ if intent == Some(Intent::Kill) => Ending::Stopped(Some("killed")),
        _ if intent == Some(Intent::Relaunch) => Ending::Resumed,
        (Said::Failed, Some(failure), ..) if !failure.retry => {
            Ending::Failed(failure.message.clone())
        }
        _ if intent == Some(Intent::Finish) => Ending::Done,
        (Said::Stopped, ..) | (Said::Parked, _, Wanted::Stopped, _) => Ending::Stopped(None),
        (_, _, Wanted::Stopped, _) => Ending::Stopped(Some(unsaved)),
        (Said::Parked, _, Wanted::Parked, _) => Ending::Parked(None),
        (_, _, Wanted::Parked, _) => Ending::Parked(Some(unsaved)),
        (_, _, Wanted::Paused, ExitCause::Reboot) => {
            Ending::Parked(Some("it was paused when the machine restarted"))
        }
        (_, _, _, ExitCause::Reboot) => Ending::Interrupted("the machine restarted"),
        (Said::Parked, _, _, ExitCause::Exit(_)) => Ending::ParkedUnasked,
        _ if is_terminated => Ending::ParkedUnasked,
        (Said::Failed, Some(failure), ..) => Ending::Crashed(failure.message.clone()),
        (_, _, _, ExitCause::Vanished) => {
            Ending::Crashed("its keeper was killed, or could not record its exit".to_owned())
        }
        (_, _, _, ExitCause::Exit(exit)) => Ending::Crashed(describe_exit(exit)),
    }
}

/// What Slurm's word adds, for a job that was neither done nor told to leave.
fn judge_by_slurm(
    slurm_state: &SlurmState,
    wanted: Wanted,
    status: &Status,
    exit: Option<&Exit>,
) -> Option<Ending> {
    let has_saved = status.activity == Activity::Parked;
    let asks_again = exit.is_some_and(|exit| exit.resubmit);
    let state = match slurm_state {
        SlurmState::Refused(cause) => return Some(Ending::Failed(cause.clone())),
        SlurmState::Forgotten if asks_again => "COMPLETED",
        // It may have been cancelled, which a restart would defy.
        SlurmState::Forgotten if has_saved || exit.is_none() => {
            return Some(Ending::Stopped(Some("Slurm no longer knows how it ended")));
        }
        SlurmState::Ended(state) => state.as_str(),
        _ => return None,
    };
    Some(match state {
        "CANCELLED" => Ending::Stopped(Some("it was cancelled in Slurm")),
        "DEADLINE" => Ending::Stopped(Some("its deadline in Slurm has passed")),
        "OUT_OF_MEMORY" => Ending::Crashed("it needed more than slurm.memory".to_owned()),
        "COMPLETED" | "FAILED" if !asks_again => return None,
        _ if wanted == Wanted::Paused => {
            Ending::Parked(Some("it was paused when its allocation ended"))
        }
        _ if has_saved => Ending::Interrupted("its allocation has ended"),
        _ => Ending::Crashed(format!("Slurm ended it with {state} before it could save")),
    })
}

/// The wait before restarting after this many crashes in a row. `None` past the limit.
fn backoff(restart: &Restart, crashes: u32) -> Option<Duration> {
    let doubled = restart.backoff.saturating_mul(2u32.saturating_pow(crashes.saturating_sub(1)));
    (crashes <= restart.limit).then(|| doubled.min(MAX_BACKOFF.max(restart.backoff)))
}

impl Supervisor {
    pub(super) fn end_launch(&mut self, name: &JobName) -> Result<()> {
        let saved = self.catalog.newest(name).map(|(reference, _)| reference.step);
        let job = self.job_mut(name)?;
        let live = std::mem::take(&mut job.live);
        if let Some(mut keeper) = live.keeper {
            // It has let go of its lock, so this is no real wait.
            keeper.wait()?;
        }
        let exit = job.run.read_exit().ok().flatten();
        job.record.exit_code =
            exit.as_ref().and_then(|exit| exit.code.or(exit.signal.map(|signal| 128 + signal)));
        let ending = job.judge(exit.as_ref(), live.slurm_launch.slurm_state.as_ref());
        let (stage, reason) = match ending {
            Ending::Done if job.status.activity != Activity::Done => {
                job.note(EventKind::Done, ENDED_EARLY);
                (Stage::Done, None)
            }
            Ending::Done => (Stage::Done, None),
            Ending::Failed(message) => {
                // A guard that fails a job has run the user's command already.
                if job.last_said(EventKind::Alert).as_ref() != Some(&message) {
                    job.report_failure(&message);
                }
                (Stage::Failed, Some(message))
            }
            Ending::Stopped(reason) => (Stage::Stopped, job.explain(EventKind::Stopped, reason)),
            Ending::Parked(reason) => (Stage::Parked, job.explain(EventKind::Parked, reason)),
            Ending::ParkedUnasked => (Stage::Parked, job.why_parked()),
            Ending::Interrupted(cause) if !job.may_run_again() => {
                let text = format!("{cause}, and restart.limit is 0: resume runs it again");
                job.note(EventKind::Parked, format!("parked: {text}"));
                (Stage::Parked, Some(text))
            }
            Ending::Interrupted(cause) => {
                job.note(EventKind::Note, format!("{cause}, so it starts again"));
                (Stage::Queued, None)
            }
            Ending::Resumed => {
                job.note(EventKind::Note, "resumed while it was saving");
                (Stage::Queued, None)
            }
            Ending::Crashed(cause) => job.crash(cause, saved),
        };
        let folder = job.run.path().to_owned();
        let wait = job.not_before;
        self.watch.remove(&folder);
        self.conclude(name, stage, reason);
        self.job_mut(name)?.not_before = wait;
        self.advance();
        Ok(())
    }

    /// Tags and the pipeline come first: if the supervisor dies in between, the next one finds the
    /// job unfinished and does them again.
    pub(super) fn conclude(&mut self, name: &JobName, stage: Stage, mut reason: Option<String>) {
        let mut owes_tag = false;
        if stage == Stage::Done {
            reason = self.tag_result(name).unwrap_or_else(|error| {
                owes_tag = error.chain().any(|cause| cause.is::<io::Error>());
                let when = if owes_tag { " yet" } else { "" };
                Some(format!("its result has no tag{when}: {error:#}"))
            });
        }
        let Some(job) = self.jobs.get_mut(name) else { return };
        if owes_tag && std::mem::replace(&mut job.record.owes_tag, true) {
            return;
        }
        job.record.owes_tag = owes_tag;
        let cause = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let setback = match stage {
            Stage::Stopped => Some(format!("{name} was stopped")),
            Stage::Failed => Some(format!("{name} failed{cause}")),
            Stage::Done if reason.is_some() && !owes_tag => Some(format!("{name} is done{cause}")),
            _ => None,
        };
        let phase = job.phase_served(self.pipeline.plan.pipeline()).map(|phase| phase.name.clone());
        if let Some((phase, setback)) = phase.zip(setback) {
            self.pipeline.halt(&phase, setback);
        }
        job.enter(stage, reason);
        if stage == Stage::Done {
            self.drop_secrets(&self.jobs[name].file);
            self.catalog.touch();
        }
    }
}

impl Job {
    fn judge(&self, exit: Option<&Exit>, slurm_state: Option<&SlurmState>) -> Ending {
        let wanted = self.control.wanted;
        let intent = self.record.intent;
        let status = &self.status;
        let how = match exit {
            _ if self.record.launch.as_ref().is_none_or(Launch::has_lost_its_machine) => {
                ExitCause::Reboot
            }
            Some(exit) => ExitCause::Exit(exit),
            None => ExitCause::Vanished,
        };
        let is_out_of_disk = self.kind() != Kind::Exec
            && exit.is_some_and(|exit| exit.code == Some(Exit::DISK_FULL.into()));
        let usual = match judge(wanted, intent, status, &how) {
            Ending::Crashed(_) if is_out_of_disk => {
                Ending::Parked(Some("the disk is full. Free some space, then resume"))
            }
            usual => usual,
        };
        let Some(slurm_state) = slurm_state.filter(|_| intent.is_none()) else { return usual };
        let has_begun =
            self.record.launch.as_ref().is_some_and(|launch| launch.has_begun(&self.run));
        match (usual, wanted) {
            (usual @ (Ending::Done | Ending::Failed(_)), _) => usual,
            (_, Wanted::Parked) if !has_begun => Ending::Parked(Some("it had not started")),
            (_, Wanted::Stopped) if !has_begun => Ending::Stopped(Some("it had not started")),
            (usual, Wanted::Parked | Wanted::Stopped) => usual,
            (usual, _) => judge_by_slurm(slurm_state, wanted, status, exit).unwrap_or(usual),
        }
    }

    /// A job that ended in good order has recorded that itself.
    fn explain(&self, kind: EventKind, reason: Option<&str>) -> Option<String> {
        let said = (self.status.activity, kind);
        if !matches!(said, (Activity::Parked, EventKind::Parked) | (Activity::Stopped, _)) {
            self.note(kind, reason?);
        }
        reason.map(str::to_owned)
    }

    /// In the job's own words, if it had time for any.
    fn why_parked(&self) -> Option<String> {
        let has_parked = self.status.activity == Activity::Parked;
        // The events may have found no room, and the keeper adds Slurm's part to them.
        let said = self
            .last_said(EventKind::Parked)
            .filter(|_| self.is_in_slurm() || self.status.farewell.is_none());
        match said.or(self.status.farewell.clone()).filter(|_| has_parked) {
            Some(text) => Some(text.trim_start_matches("parked: ").to_owned()),
            None => self.explain(EventKind::Parked, Some("it was ended by SIGTERM")),
        }
    }

    /// Among the last few dozen events.
    fn last_said(&self, kind: EventKind) -> Option<String> {
        let path = self.run.events_path();
        let tail = path.metadata().map_or(0, |file| file.len().saturating_sub(8192));
        let mut said = None;
        let visit = |event: Event| {
            if event.kind == kind {
                said = Some(event.text);
            }
        };
        Follower::from_offset(path, tail).read_records(visit).ok();
        said
    }

    /// Crashes count as in a row until the job has saved at a later step.
    fn crash(&mut self, cause: String, saved: Option<u64>) -> (Stage, Option<String>) {
        let has_lasted = self.kind() == Kind::Exec && self.entered.elapsed() > STEADY_RUN;
        let record = &mut self.record;
        let shared = &self.file.settings.shared;
        let has_advanced = saved > std::mem::replace(&mut record.saved_at_crash, saved);
        record.crashes =
            if has_advanced || has_lasted { 1 } else { record.crashes.saturating_add(1) };
        let crashes = record.crashes;
        let limit = shared.restart.limit;
        let Some(wait) = backoff(&shared.restart, crashes) else {
            let text = match limit {
                0 => cause,
                _ => format!("{cause}. That is {crashes} crashes in a row, so it is left failed"),
            };
            self.note(EventKind::Failed, &text);
            self.report_failure(&text);
            return (Stage::Failed, Some(text));
        };
        record.restarts += 1;
        let from = match saved {
            _ if self.kind() == Kind::Exec => String::new(),
            step => format!(" from step {}", step.unwrap_or(0)),
        };
        let after = humantime::format_duration(wait);
        let text = format!("{cause}. It restarts{from} after {after} (try {crashes} of {limit})");
        self.note(EventKind::Crashed, &text);
        self.not_before = Some(Instant::now() + wait);
        (Stage::Queued, Some(text))
    }

    /// Runs the user's command as the job would have, since it may need the job's variables.
    pub(super) fn report_failure(&self, cause: &str) {
        let run = self.run.clone();
        let step = self.status.step;
        let guards = self.file.settings.shared.guards.clone();
        let alert = Alert { rule: "failed", text: format!("{} failed: {cause}", run.job()) };
        std::thread::spawn(move || {
            let caller = Caller::read(&run).unwrap_or_default();
            alert.deliver(&run, &guards, step, |shell| caller.lend_to(shell))
        });
    }
}

#[cfg(test)]
mod tests {
    use towerctl_run::Failure;

    use super::*;

    fn ending(wanted: Wanted, activity: Activity, how: &ExitCause) -> Ending {
        judge(wanted, None, &Status { activity, ..Status::default() }, how)
    }

    #[test]
    fn an_exit_that_the_job_did_not_announce_is_a_crash_whatever_its_status() {
        let clean = Exit::now(Some(0), None);
        let judged = ending(Wanted::Running, Activity::Running, &ExitCause::Exit(&clean));
        assert_eq!(judged, Ending::Crashed("it exited with status 0".to_owned()));
    }

    #[test]
    fn a_reboot_resumes_only_what_was_running() {
        for activity in [Activity::Running, Activity::Paused, Activity::Parked] {
            let after = |wanted| ending(wanted, activity, &ExitCause::Reboot);
            assert!(matches!(after(Wanted::Running), Ending::Interrupted(_)));
            assert!(matches!(after(Wanted::Paused), Ending::Parked(_)));
            assert!(matches!(after(Wanted::Parked), Ending::Parked(_)));
            assert!(matches!(after(Wanted::Stopped), Ending::Stopped(_)));
        }
    }

    #[test]
    fn a_failure_is_tried_again_only_if_the_job_says_that_it_could_help() {
        let failed = Exit::now(Some(1), None);
        let text = || "why".to_owned();
        for (retry, expected) in [(true, Ending::Crashed(text())), (false, Ending::Failed(text()))]
        {
            let failure = Some(Failure { message: text(), retry });
            let status = Status { activity: Activity::Failed, failure, ..Status::default() };
            assert_eq!(judge(Wanted::Running, None, &status, &ExitCause::Exit(&failed)), expected);
        }
    }

    #[test]
    fn only_an_end_that_nobody_chose_brings_a_job_back_from_slurm() {
        let after = |slurm_state: SlurmState, wanted, activity| {
            judge_by_slurm(&slurm_state, wanted, &Status { activity, ..Status::default() }, None)
                .unwrap()
        };
        for state in ["PREEMPTED", "TIMEOUT", "NODE_FAIL"] {
            let after = |wanted, activity| after(SlurmState::Ended(state.into()), wanted, activity);
            assert!(matches!(after(Wanted::Running, Activity::Parked), Ending::Interrupted(_)));
            assert!(matches!(after(Wanted::Running, Activity::Running), Ending::Crashed(_)));
            assert!(matches!(after(Wanted::Paused, Activity::Parked), Ending::Parked(_)));
        }
        for slurm_state in [SlurmState::Ended("CANCELLED".into()), SlurmState::Forgotten] {
            assert!(matches!(
                after(slurm_state, Wanted::Running, Activity::Parked),
                Ending::Stopped(_)
            ));
        }
    }

    #[test]
    fn the_backoff_doubles_up_to_its_cap_and_ends_at_the_limit() {
        let restart = Restart { limit: 100, backoff: Duration::from_secs(5) };
        let seconds = |crashes| backoff(&restart, crashes).map(|wait| wait.as_secs());
        assert_eq!(
            [1, 2, 3, 100, 101].map(seconds),
            [Some(5), Some(10), Some(20), Some(3600), None]
        );
    }
}
