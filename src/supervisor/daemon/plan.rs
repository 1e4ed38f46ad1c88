//! `pipeline.json`: which pipeline the home runs, and what is left of it. It outlives the supervisor.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use towerctl_kinds::{Choices, PhaseName, Pipeline, Settings};
use towerctl_run::{
    Home,
    files::{self, Durability},
};

use super::{data_stamps::Stamper, loading::is_copy_of};
use crate::{PipelineView, protocol::Caller};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The user's, as it was when it was last ordered. `None` for the recipe.
    own: Option<Pipeline>,
    pub preset: Option<String>,
    pub own_data: bool,
    /// The phases whose turn has not come.
    pub pending: BTreeMap<PhaseName, Settings>,
    pub halted: Option<String>,
    #[serde(default)]
    pub choices: BTreeMap<PhaseName, Choices>,
    /// The choices for other pipelines, by file. The recipe's is empty.
    #[serde(default)]
    pub shelved: BTreeMap<PathBuf, BTreeMap<PhaseName, Choices>>,
    /// Kept only while a phase is pending, since its variables may be secret.
    pub caller: Caller,
    /// Where the home was when this was written, by which a copy knows that it is one.
    place: Option<PathBuf>,
    /// The file cannot be read, so it stays as it is until a new order replaces it.
    #[serde(skip)]
    pub is_lost: bool,
}

pub struct PipelineState {
    path: PathBuf,
    pub plan: Plan,
    /// The user's file as it was last seen, with its time.
    written: Option<(SystemTime, Option<Pipeline>)>,
    /// Dropped whenever a job or a tag changes.
    pub view: Option<PipelineView>,
    pub stamper: Stamper,
    pub is_checking: bool,
    is_unsaved: bool,
}

impl Plan {
    pub fn pipeline(&self) -> &Pipeline {
        self.own.as_ref().unwrap_or(Pipeline::recipe())
    }

    /// Keeps what was chosen for the pipeline that this one replaces.
    pub fn turn_to(&mut self, pipeline: Pipeline) {
        let key = |pipeline: &Pipeline| pipeline.file.clone().unwrap_or_default();
        self.shelved.insert(key(self.pipeline()), self.choices.clone());
        self.shelved.remove(&key(&pipeline));
        self.pending.retain(|name, _| pipeline.get(name).is_some());
        self.own = pipeline.file.is_some().then_some(pipeline);
    }

    fn write(&mut self, path: &Path) -> Result<()> {
        if self.pending.is_empty() {
            self.caller = Caller::default();
        }
        self.place = path.parent().map(Path::to_owned);
        files::write_json(path, self, Durability::Synced)
    }
}

impl PipelineState {
    pub fn load(home: &Home) -> Self {
        let path = home.path().join("pipeline.json");
        let lost =
            |error| Plan { halted: Some(format!("{error:#}")), is_lost: true, ..Plan::default() };
        let plan = files::read_json(&path).map_or_else(lost, Option::unwrap_or_default);
        let mut state = Self {
            path,
            plan,
            written: None,
            view: None,
            stamper: Stamper::default(),
            is_checking: false,
            is_unsaved: false,
        };
        let plan = &state.plan;
        let is_copy = plan.place.as_ref().and_then(|original| is_copy_of(original, home.path()));
        if is_copy == Some(true) && !plan.pending.is_empty() {
            let reason = "this home is a copy; `towerctl pipeline` goes on here";
            state.change(|plan| {
                plan.pending.clear();
                plan.halted = Some(reason.to_owned());
            });
        } else if plan.pending.is_empty() && !plan.caller.variables.is_empty() {
            state.change(|_| ());
        }
        state
    }

    /// The pipeline with the edits that its file has had since it was ordered.
    pub fn as_written(&self) -> &Pipeline {
        self.written.as_ref().and_then(|(_, it)| it.as_ref()).unwrap_or(self.plan.pipeline())
    }

    /// Writes a plan that the disk had no room for, and notices changes to files.
    pub fn catch_up(&mut self) {
        if self.is_unsaved {
            self.is_unsaved = self.plan.write(&self.path).is_err();
        }
        let Some(file) = &self.plan.pipeline().file else { return };
        if let Ok(modified) = file.metadata().and_then(|file| file.modified())
            && self.written.as_ref().is_none_or(|(seen, _)| *seen != modified)
        {
            self.written = Some((modified, Pipeline::read(file).ok()));
        }
        self.view = None;
    }

    /// On the disk too, or not at all.
    pub fn replace(&mut self, mut plan: Plan) -> Result<()> {
        plan.write(&self.path)?;
        self.plan = plan;
        self.written = None;
        Ok(())
    }

    /// Gives up on the phases that build on `phase`. Others go on.
    pub fn halt(&mut self, phase: &PhaseName, reason: String) {
        let mut lost = vec![phase.clone()];
        for later in &self.plan.pipeline().phases {
            if later.needs.iter().any(|need| lost.contains(need)) {
                lost.push(later.name.clone());
            }
        }
        self.change(|plan| {
            plan.pending.retain(|phase, _| !lost.contains(phase));
            plan.halted = Some(reason);
        });
    }

    pub fn forget_halt(&mut self) {
        self.change(|plan| plan.halted = None);
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Plan)) {
        change(&mut self.plan);
        self.view = None;
        if !self.plan.is_lost
            && let Err(error) = self.plan.write(&self.path)
        {
            self.is_unsaved = true;
            log!("{error:#}");
        }
    }
}
