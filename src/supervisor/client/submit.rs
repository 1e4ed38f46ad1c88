//! Requests that make jobs. Settings and data are checked here, with the user's own variables,
//! and names and input checkpoints by the supervisor. A refusal leaves nothing behind.

use towerctl_run::{
    JobName, Kind, Phase, Role, RunDir, Settings, Sweep,
    settings::{Assignment, Game, Layers, Task},
};
use towerctl_tower::data::{check_job, needs_demos};

use super::Client;
use crate::{
    Error, JobAction, Phases, Started,
    programs::check_trainer,
    protocol::{Caller, Naming, PipelineOrder, Request, Submission, SweepOrder},
};

impl Client {
    /// Queues a job. Without a name it is called after its kind.
    pub fn start(&mut self, name: Option<JobName>, settings: Settings) -> Result<Started, Error> {
        self.submit(Naming::chosen_or(name, settings.kind().name()), settings, Vec::new())
    }

    /// Queues a job for each combination of swept values, as one group.
    pub fn sweep(
        &mut self,
        name: Option<JobName>,
        kind: Kind,
        layers: &Layers,
        sweeps: &[Sweep],
        parallel: Option<usize>,
    ) -> Result<Started, Error> {
        check_trainer(&self.program)?;
        let (mut members, mut warnings) = (Vec::new(), Vec::new());
        for values in Sweep::product(sweeps).map_err(Error::Invalid)? {
            let settings = layers.clone().with(&values).job(kind)?;
            warnings.extend(self.check(&settings)?);
            members.push((values, settings));
        }
        warnings.sort();
        warnings.dedup();
        let (naming, caller) = (Naming::chosen_or(name, kind.name()), Caller::this_process()?);
        let order = SweepOrder { naming, members, parallel, caller };
        Ok(Started { name: self.call(&Request::Sweep(Box::new(order)))?, warnings })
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
        let copy = Some(self.home.run(&manifest.job).problem_path()).filter(|copy| copy.exists());
        inputs.extend(
            manifest
                .kind
                .subject_key()
                .zip(copy)
                .map(|(key, copy)| Assignment::new(key, copy.display())),
        );
        let layers = Layers::stored(manifest.kind, &manifest.settings).with(&inputs).with(changes);
        let naming = Naming::chosen_or(name, format!("{}-fork", manifest.job));
        self.submit(naming, layers.job(manifest.kind)?, Vec::new())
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
        if manifest.kind != Kind::Import {
            inputs.push(Assignment::new("env.kind", manifest.game));
            let path = manifest.settings.get("env.path").filter(|_| manifest.game == Game::Unity);
            inputs.extend(path.map(|path| Assignment::new("env.path", path)));
            let rules = manifest.settings.iter().filter(|(key, _)| key.starts_with("env.unity."));
            inputs.extend(rules.map(|(key, value)| Assignment::new(key, value)));
        }
        let layers = Layers::load(&self.home, None)?.with(&inputs).with(changes);
        let naming = Naming::chosen_or(name, format!("eval-{}-{}", manifest.job, manifest.step));
        self.submit(naming, layers.job(Kind::Eval)?, Vec::new())
    }

    /// Queues any program, to run in this process's directory and with its variables.
    pub fn exec(
        &mut self,
        name: Option<JobName>,
        command: Vec<String>,
        changes: &[Assignment],
    ) -> Result<Started, Error> {
        if command.is_empty() {
            return Err(Error::Invalid("name the command to run".to_owned()));
        }
        let settings = Layers::load(&self.home, None)?.with(changes).job(Kind::Exec)?;
        self.submit(Naming::chosen_or(name, Kind::Exec.name()), settings, command)
    }

    /// Has the supervisor run phases of the recipe. Returns warnings about the user's data.
    pub fn run_pipeline(&mut self, phases: Phases, layers: &Layers) -> Result<Vec<String>, Error> {
        let settings = layers.phases()?;
        check_trainer(&self.program)?;
        match phases {
            Phases::Remaining => settings.values().try_for_each(|job| self.check_memory(job))?,
            Phases::Only(phase) => self.check_memory(&settings[&phase])?,
        }
        let own_data = !needs_demos(&settings[&Phase::Demos], &self.home);
        let mut readers = match phases {
            // The supervisor checks the others as their turn comes, when their data exists.
            Phases::Remaining if !own_data => Vec::new(),
            Phases::Remaining => {
                let is_due = |phase: &Phase| phase.tag().is_some_and(|tag| self.find(tag).is_err());
                Phase::ALL.iter().copied().filter(is_due).collect()
            }
            Phases::Only(Phase::Demos) if own_data => vec![Phase::Classifier, Phase::Clone],
            Phases::Only(phase) => vec![phase],
        };
        // Labels are made from recordings, so missing recordings are named first.
        readers.sort_by_key(|&phase| phase != Phase::Clone);
        let mut warnings = Vec::new();
        for phase in readers {
            warnings.extend(check_job(&settings[&phase], &self.home).map_err(Error::invalid)?);
        }
        warnings.sort();
        warnings.dedup();
        let (preset, caller) = (layers.preset_name().to_owned(), Caller::this_process()?);
        let order = PipelineOrder { phases, preset, settings, own_data, caller };
        self.call::<()>(&Request::Pipeline(Box::new(order)))?;
        Ok(warnings)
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
        let job = self.submit(Naming::chosen_or(name, stem), settings.clone(), Vec::new())?.name;
        match fill(&self.home.run(&job), &settings) {
            Ok(filled) => self.call(&Request::FinishImport { job }).map(|()| filled),
            Err(error) => self.act(&job, JobAction::Delete).and(Err(error.into())),
        }
    }

    /// Returns the warnings about the job's data.
    fn check(&mut self, settings: &Settings) -> Result<Vec<String>, Error> {
        self.check_memory(settings)?;
        settings
            .check_files()
            .and_then(|()| check_job(settings, &self.home))
            .map_err(Error::invalid)
    }

    fn submit(
        &mut self,
        naming: Naming,
        settings: Settings,
        command: Vec<String>,
    ) -> Result<Started, Error> {
        let warnings = self.check(&settings)?;
        if settings.task != Task::External {
            check_trainer(&self.program)?;
        }
        let submission = Submission { naming, settings, command, caller: Caller::this_process()? };
        Ok(Started { name: self.call(&Request::Submit(Box::new(submission)))?, warnings })
    }
}
