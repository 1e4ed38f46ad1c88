//! Changing the settings of a job that has begun: as it runs, or to train a finished one on.

use anyhow::{Context, Result, bail};
use towerctl_kinds::{Layers, RunFile, Settings};
use towerctl_run::{
    EventKind, JobName, Request, SettingValue,
    secrets::Secrets,
    settings::{Assignment, GUARD_COMMAND, Reached, Stop, parsers::whole},
};

use super::{
    Supervisor,
    job::{Job, Stage},
};
use crate::{Error, Receipt, protocol::Caller};

impl Job {
    /// Recorded as well as asked for, so that it also holds after a crash or a park.
    pub(super) fn adjust(&mut self, changes: &[Assignment]) -> Result<Receipt> {
        let name = self.run.job().clone();
        check_keys(&name, changes, &self.kind().adjustable(), "while it runs")?;
        let elapsed = self.status.elapsed();
        let settings = self.wanted_settings().adjusted(changes, elapsed).map_err(Error::from)?;
        self.require_undone()?;

        let values = || changes.iter().map(|it| (it.key.clone(), SettingValue::from(&*it.value)));
        self.try_change(|record| record.adjusted.extend(values()))?;
        let mut request = None;
        if self.is_launched() && !self.is_told_to_leave() {
            let met = self.status.met;
            let requests = values().map(|(key, value)| Request::Adjust { key, value });
            let last = self.tell(|control| requests.map(|it| control.ask(it, met)).max())?;
            request = last.filter(|_| !self.is_pending());
        }

        let stop = &settings.shared.stop;
        let message = match stop.reached(elapsed) {
            _ if !changes.iter().any(|change| Stop::KEYS.contains(&&*change.key)) => {
                format!("{name} takes the new value from its next update")
            }
            Some(Reached { key, .. }) => {
                format!("{name} has reached the new {key}, so it finishes")
            }
            None if stop.is_empty() => format!("{name} runs until it is told to stop"),
            None => format!("{name} now stops {stop}{}", self.rate_outlook(&settings)),
        };
        Ok(Receipt { message, request })
    }

    /// A sentence on what a new stop rule does to a falling rate, if the job has one.
    fn rate_outlook(&self, settings: &Settings) -> String {
        let falling = settings.task.needs().rate.and_then(|rate| rate.last);
        match falling.zip(settings.rate_after(self.status.elapsed())) {
            None => String::new(),
            Some((last, present)) if (present - last).abs() <= 1e-9 * last => {
                format!(". Its rate has fallen to {last:.1e} and stays there, unless you set rate")
            }
            Some((last, present)) => {
                format!(
                    ". Its rate falls on from {present:.1e}, to reach {last:.1e} at the new end"
                )
            }
        }
    }

    /// Refuses settings under which the job would finish at once, or learn nothing.
    fn check_has_more_to_do(&self, before: &Settings, after: &Settings) -> Result<(), Error> {
        let name = self.run.job();
        let elapsed = self.status.elapsed();
        let length = |settings: &Settings| {
            whole(0..=u64::MAX)(settings.values().get(self.kind().length_key()?)?).ok()
        };
        let is_complete = self.status.progress.is_some_and(|share| share >= 1.0)
            && before.shared.stop.reached(elapsed).is_none();
        let refusal = match (after.shared.stop.reached(elapsed), self.kind().length_key()) {
            (Some(Reached { key, reason }), _) => {
                format!("{name} would finish at once ({reason}): set a larger {key}, or none")
            }
            (_, Some(key))
                if length(after) < length(before)
                    || (is_complete && length(after) == length(before)) =>
            {
                format!("{name} needs a {key} above {}", before.values()[key])
            }
            (_, None) if is_complete => format!("{name} has nothing left to do"),
            _ if after.rate_after(elapsed) == Some(0.0) => {
                format!("the rate of {name} has fallen to 0, so it would learn nothing: set rate")
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(refusal))
    }
}

impl Supervisor {
    /// The job resumes from its last checkpoint, and so keeps its optimizer, steps and curves.
    pub(super) fn extend(
        &mut self,
        name: &JobName,
        changes: &[Assignment],
        caller: Option<Caller>,
    ) -> Result<Receipt> {
        let saved = self.catalog.newest(name).map(|(reference, _)| reference.step);
        let job = self.job_mut(name)?;
        let kind = job.kind();
        if kind.extendable().is_empty() {
            bail!(Error::Invalid(format!("{name} is an {kind} job, which cannot be extended")));
        }
        check_keys(name, changes, &kind.extendable(), "as it is extended")?;
        job.require(job.is_at_rest(), "`towerctl adjust` changes its stop rule")?;
        let saved = saved.with_context(|| format!("{name} has no checkpoint to go on from"))?;

        // The trainer has written to it too.
        job.file = RunFile::read(&job.run)?;
        let before = job.wanted_settings().into_owned();
        let after = before.adjusted(changes, job.status.elapsed()).map_err(Error::from)?;
        job.check_has_more_to_do(&job.file.settings, &after)?;
        let stop = &after.shared.stop;
        let mut message = format!("{name} trains on from update {saved}");
        if !stop.is_empty() {
            message += &format!(", and stops {stop}");
        }
        message += &job.rate_outlook(&after);
        if let Some((key, ..)) =
            before.differences(&after).find(|(key, ..)| Some(*key) == kind.length_key())
        {
            message += &format!(
                ". What falls or rises over {key} goes back to where the longer run has it"
            );
        }

        job.file.settings = after;
        job.renew_secrets(caller)?;
        job.file.write(&job.run)?;
        job.status.progress = None;
        job.status.seconds_left = None;
        job.try_change(|record| {
            record.adjusted.clear();
            record.stage = Stage::Stopped;
            record.owes_tag = false;
        })?;
        job.note(EventKind::Adjusted, format!("extended: {message}"));
        self.resume(name, None)?;
        Ok(Receipt { message, request: None })
    }
}

impl Job {
    /// A job's secrets are deleted when it is done, so it gets those that a new job would.
    fn renew_secrets(&mut self, caller: Option<Caller>) -> Result<()> {
        let home = self.run.home();
        let Some(caller) = caller.filter(|_| Secrets::read(home, &self.file).is_none()) else {
            return Ok(());
        };
        let usual = Layers::load(home, None).and_then(|layers| layers.job(self.kind()));
        if let Some(command) = usual.ok().and_then(|settings| settings.shared.guards.command) {
            self.file.settings =
                self.file.settings.with(&[Assignment::new(GUARD_COMMAND, command)])?;
        }
        caller.write(&self.run, &self.file)
    }
}

fn check_keys(
    name: &JobName,
    changes: &[Assignment],
    keys: &[&str],
    when: &str,
) -> Result<(), Error> {
    let Some(Assignment { key, .. }) = changes.iter().find(|it| !keys.contains(&&*it.key)) else {
        return Ok(());
    };
    let known = if keys.is_empty() { "nothing".to_owned() } else { keys.join(", ") };
    Err(Error::Invalid(format!("{name} can change {known} {when}, not {key:?}")))
}
