//! Requests that make jobs. Settings and data are checked here, with the user's own variables,
//! and names and input checkpoints by the supervisor. A refusal leaves nothing behind.

use std::path::Path;

use anyhow::Context;
use towerctl_kinds::{
    DataUse, Game, Kind, Layers, Protocol, RunFile, Settings, Task, problems::kept_problem,
};
use towerctl_run::{
    Group, JobName, Role, RunDir,
    settings::{Assignment, GUARD_COMMAND},
};

use super::Client;
use crate::{
    Error, JobAction, Schedule, Started,
    programs::{check_command, check_trainer},
    protocol::{Caller, Naming, Request, Submission},
};

/// How the keys start that say which game a policy has learnt, and on which seeds.
const RULES_OF_THE_GAME: [&str; 4] =
    ["env.total_floors", "env.dense_reward", "env.seed.", "env.unity."];

impl Client {
    /// Queues a job. Without a name it is called after its kind.
    pub fn start(&mut self, name: Option<JobName>, settings: Settings) -> Result<Started, Error> {
        self.submit(Naming::chosen_or(name, settings.kind().name()), settings, Vec::new())
    }

    /// Queues a job like the one that made the checkpoint, from its weights and with `changes`.
    pub fn fork(
        &mut self,
        reference: &str,
        name: Option<JobName>,
        changes: &[Assignment],
    ) -> Result<Started, Error> {
        let checkpoint = self.find(reference)?.open(&self.home)?;
        let manifest = &checkpoint.manifest;
        if !manifest.can_fork() {
            return Err(Error::Invalid(format!(
                "{reference} is not from a training job, so it has no settings to fork. \
                 To start from weights, use `towerctl start KIND --from {reference}`"
            )));
        }
        // By id, since the tags that the first job used may have moved.
        let mut inputs = vec![Assignment::new("from", &checkpoint.id)];
        for role in [Role::Classifier, Role::Prior] {
            let parent = manifest.parents.get(&role);
            inputs.extend(parent.map(|parent| Assignment::new(role.to_string(), &parent.id)));
        }
        // Likewise, the user's file may have changed.
        let copy = Some(kept_problem(&self.home.run(&manifest.job))).filter(|copy| copy.exists());
        inputs.extend(
            manifest
                .contents
                .kind
                .subject_key()
                .zip(copy)
                .map(|(key, copy)| Assignment::new(key, copy.display())),
        );
        // No checkpoint holds it, so it is its job's while that is kept, or else the home's.
        let of_job = RunFile::read(&self.home.run(&manifest.job)).ok();
        let of_home = || Layers::load(&self.home, None).ok()?.job(manifest.contents.kind).ok();
        let guard_command = of_job
            .and_then(|file| file.settings.shared.guards.command)
            .or_else(|| of_home()?.shared.guards.command);
        inputs.extend(guard_command.map(|command| Assignment::new(GUARD_COMMAND, command)));
        let layers = Layers::stored(&manifest.settings).with(&inputs).with(changes);
        let naming = Naming::chosen_or(name, format!("{}-fork", manifest.job));
        self.submit(naming, layers.job(manifest.contents.kind)?, Vec::new())
    }

    /// Queues an `eval` job for one policy, in the game that it was trained in.
    pub fn evaluate(
        &mut self,
        reference: &str,
        name: Option<JobName>,
        changes: &[Assignment],
    ) -> Result<Started, Error> {
        let checkpoint = self.find(reference)?.open(&self.home)?;
        let manifest = &checkpoint.manifest;
        let mut inputs = vec![Assignment::new("from", &checkpoint.id)];
        if manifest.contents.kind != Kind::Import {
            inputs.push(Assignment::new("env.kind", manifest.contents.game));
            let path =
                manifest.settings.get("env.path").filter(|_| manifest.contents.game == Game::Unity);
            inputs.extend(path.map(|path| Assignment::new("env.path", path)));
            let is_rule = |key: &str| RULES_OF_THE_GAME.iter().any(|start| key.starts_with(start));
            let rules = manifest.settings.iter().filter(|(key, _)| is_rule(key));
            inputs.extend(rules.map(|(key, value)| Assignment::new(key, value)));
        }
        let layers = Layers::load(&self.home, None)?;
        let resolve = |inputs: &[_]| layers.clone().with(inputs).with(changes).job(Kind::Eval);
        let mut settings = resolve(&inputs)?;
        // Unity's own evaluation has its own number of floors.
        if matches!(&settings.task, Task::Eval(eval) if eval.protocol == Protocol::Official && eval.env.game == Game::Unity)
        {
            inputs.retain(|input| input.key != "env.total_floors");
            settings = resolve(&inputs)?;
        }
        let naming = Naming::chosen_or(name, format!("eval-{}-{}", manifest.job, manifest.step));
        self.submit(naming, settings, Vec::new())
    }

    /// Queues any program, to run in this process's directory and with its variables.
    pub fn exec(
        &mut self,
        name: Option<JobName>,
        command: Vec<String>,
        changes: &[Assignment],
    ) -> Result<Started, Error> {
        let settings = Layers::load(&self.home, None)?.with(changes).job(Kind::Exec)?;
        self.submit(Naming::chosen_or(name, Kind::Exec.name()), settings, command)
    }

    /// Makes a finished job of kind `import`, called `name` or else something like `stem`.
    /// `fill` writes its checkpoints, or its metrics and status. If that fails, the job is removed.
    pub fn import<T>(
        &mut self,
        name: Option<JobName>,
        stem: &str,
        fill: impl FnOnce(&RunDir, &Settings) -> anyhow::Result<T>,
    ) -> Result<T, Error> {
        let settings = Layers::load(&self.home, None)?.job(Kind::Import)?;
        let job = self.add(name, stem, None, &settings, Vec::new())?;
        let filled = fill(&self.home.run(&job), &settings);
        self.finish_import(job, filled)
    }

    /// Makes a job whose settings and command need no check. An import is then filled by the caller.
    pub fn add(
        &mut self,
        name: Option<JobName>,
        stem: &str,
        group: Option<Group>,
        settings: &Settings,
        command: Vec<String>,
    ) -> Result<JobName, Error> {
        let submission =
            self.submission(Naming::chosen_or(name, stem), settings.clone(), command)?;
        self.call(&Request::Submit(Box::new(Submission { group, ..submission })))
    }

    /// Marks an import as done, or removes it if it could not be `filled`.
    pub fn finish_import<T>(
        &mut self,
        job: JobName,
        filled: anyhow::Result<T>,
    ) -> Result<T, Error> {
        match filled {
            Ok(filled) => {
                let run = self.home.run(&job);
                self.call::<()>(&Request::FinishImport { job })?;
                run.sync().with_context(|| format!("cannot write {}", run.path().display()))?;
                Ok(filled)
            }
            Err(error) => self.act(&job, JobAction::Delete).and(Err(error.into())),
        }
    }

    /// Returns the warnings about the job's data.
    pub(super) fn check(
        &mut self,
        settings: &Settings,
        command: &[String],
    ) -> Result<Vec<String>, Error> {
        self.check_memory(settings)?;
        let warnings = check_command(settings, command, Path::new(".")).map_err(Error::invalid)?;
        let reads_data = matches!(settings.task.needs().data, DataUse::Reads(..));
        match settings.task.check(&self.home) {
            Err(error) if reads_data && self.schedule != Schedule::default() => {
                Ok(vec![format!("unless an earlier job mends this, the job will fail: {error:#}")])
            }
            checked => Ok([warnings, checked.map_err(Error::invalid)?].concat()),
        }
    }

    fn submission(
        &self,
        naming: Naming,
        settings: Settings,
        command: Vec<String>,
    ) -> Result<Submission, Error> {
        let (caller, schedule) = (Caller::this_process()?, self.schedule.clone());
        Ok(Submission { naming, settings, command, caller, schedule, group: None })
    }

    fn submit(
        &mut self,
        naming: Naming,
        settings: Settings,
        command: Vec<String>,
    ) -> Result<Started, Error> {
        let warnings = self.check(&settings, &command)?;
        if settings.kind() != Kind::Exec {
            check_trainer(&self.program)?;
        }
        let submission = self.submission(naming, settings, command)?;
        Ok(Started { name: self.call(&Request::Submit(Box::new(submission)))?, warnings })
    }
}
