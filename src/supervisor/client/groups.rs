//! Queueing a group of jobs, and adding to one.

use towerctl_kinds::{Kind, Layers, RunFile};
use towerctl_run::{
    JobName, Sweep,
    secrets::hide_secrets,
    settings::{Assignment, GUARD_COMMAND},
};

use super::Client;
use crate::{
    Error, Started,
    programs::check_trainer,
    protocol::{Caller, Member, Naming, Request, SweepOrder},
};

/// A job for each combination of swept values. In `changes` and `command`, `{KEY}` stands for the
/// job's value of that key.
pub struct GroupOrder<'a> {
    pub name: Option<JobName>,
    pub kind: Kind,
    pub layers: &'a Layers,
    pub changes: &'a [Assignment],
    pub command: &'a [String],
    pub sweeps: &'a [Sweep],
    pub parallel: Option<usize>,
}

impl GroupOrder<'_> {
    fn member(&self, values: Vec<Assignment>) -> Result<Member, Error> {
        let fill = |text: &String| filled(text, &values);
        let mut changes: Vec<_> =
            self.changes.iter().map(|it| Assignment::new(&it.key, fill(&it.value))).collect();
        for value in &values {
            let placeholder = format!("{{{}}}", value.key);
            let is_used = self.command.iter().any(|argument| argument.contains(&placeholder));
            let is_setting = self.kind.fields().iter().any(|field| field.key == value.key);
            if self.kind != Kind::Exec || is_setting {
                changes.push(value.clone());
            } else if !is_used {
                return Err(Error::Invalid(format!(
                    "{} is swept, so put {placeholder} into the command where its value goes",
                    value.key
                )));
            }
        }
        let settings = self.layers.clone().with(&changes).job(self.kind)?;
        Ok(Member { command: self.command.iter().map(fill).collect(), settings, values })
    }

    /// Refuses unless this order would have made `job` as it is.
    fn check_made(&self, job: &JobName, file: &RunFile, keys: &[Assignment]) -> Result<(), Error> {
        let values = file.group.as_ref().map(|group| group.values.clone()).unwrap_or_default();
        let refuse = |difference: String| {
            Err(Error::Invalid(format!(
                "these jobs cannot join {job} in its group, since {difference}. Repeat its command \
                 with further values, or choose another name"
            )))
        };
        let names = |values: &[Assignment]| Vec::from_iter(values.iter().map(|it| it.key.clone()));
        if file.settings.kind() != self.kind || names(&values) != names(keys) {
            let kind = file.settings.kind();
            return refuse(format!(
                "that is a sweep of {kind} over {}",
                names(&values).join(" and ")
            ));
        }
        let Member { settings, command, .. } = self.member(values)?;
        match file.settings.differences(&settings).find(|(key, ..)| *key != GUARD_COMMAND) {
            Some((key, old, new)) => refuse(format!("its {key} is {old} and not {new}")),
            None if hide_secrets(&command) != hide_secrets(&file.command) => {
                refuse(format!("it runs `{}`", hide_secrets(&file.command).join(" ")))
            }
            None => Ok(()),
        }
    }
}

/// So that 0.001 joins the jobs with 1e-3.
fn respell(new: &mut Assignment, known: &[Assignment]) {
    let number = |it: &Assignment| it.value.parse::<f64>().ok().filter(|it| it.abs() < 1e15);
    let is_same = |old: &&Assignment| {
        old.key == new.key && number(old).is_some() && number(old) == number(new)
    };
    if let Some(old) = known.iter().find(is_same) {
        new.value.clone_from(&old.value);
    }
}

/// In one pass, so that a value is never taken for a placeholder.
fn filled(text: &str, values: &[Assignment]) -> String {
    let mut pieces = text.split('{');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let swept = piece
            .split_once('}')
            .and_then(|(key, rest)| Some((values.iter().find(|it| it.key == key)?, rest)));
        result +=
            &swept.map_or_else(|| format!("{{{piece}"), |(it, rest)| format!("{}{rest}", it.value));
    }
    result
}

impl Client {
    /// Queues the jobs. Where the name is that of a group, it gains those that it lacks.
    pub fn sweep(&mut self, order: GroupOrder) -> Result<Started, Error> {
        if order.kind != Kind::Exec {
            check_trainer(&self.program)?;
        }
        let mut combinations = Sweep::product(order.sweeps).map_err(Error::Invalid)?;
        let keys = combinations[0].clone();
        let mut parallel = order.parallel;
        let mut schedule = self.schedule.clone();
        let jobs = if order.name.is_some() { self.overview()?.jobs } else { Vec::new() };
        for job in jobs {
            let Some(group) = job.group.filter(|it| Some(&it.name) == order.name.as_ref()) else {
                continue;
            };
            order.check_made(&job.name, &RunFile::read(&self.home.run(&job.name))?, &keys)?;
            for new in combinations.iter_mut().flatten() {
                respell(new, &group.values);
            }
            combinations.retain(|values| *values != group.values);
            parallel = parallel.or(group.parallel);
            schedule.queue = schedule.queue.or(job.schedule.queue);
        }
        let naming = Naming::chosen_or(order.name.clone(), order.kind.name());
        if let (Naming::Exact(name), []) = (&naming, &combinations[..]) {
            return Err(Error::Invalid(format!(
                "{name} already has a job for each of these values"
            )));
        }
        let mut members = Vec::new();
        let mut warnings = Vec::new();
        for values in combinations {
            let member = order.member(values)?;
            warnings.extend(self.check(&member.settings, &member.command)?);
            members.push(member);
        }
        warnings.sort();
        warnings.dedup();
        let order =
            SweepOrder { naming, members, parallel, caller: Caller::this_process()?, schedule };
        Ok(Started { name: self.call(&Request::Sweep(Box::new(order)))?, warnings })
    }
}
