//! Snapshots of finished updates, and their way into checkpoints and back.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tch::Tensor;
use towerctl_kinds::{Checkpoint, Contents, Settings};
use towerctl_run::{
    CheckpointRef, Inputs, Role, RunDir,
    alert::Alert,
    checkpoint::{
        Draft, REPLAY_FILE, Score, TRAINER_STATE_FILE, TRAINER_TENSORS_FILE, WEIGHTS_FILE,
    },
    files,
};

use super::{Algorithm, Attachment, Report, progress::Progress};
use crate::{Adam, Layout, Weights, weights::write_flat};

pub(super) const ADVERSARY_FILE: &str = "adversary.safetensors";
pub(super) const ADVERSARY_MOMENTS_FILE: &str = "adversary-trainer.safetensors";

/// A copy taken between updates, so that a job can save at any moment of the next one.
pub(super) struct Snapshot {
    trained: Option<(Layout, Tensor, Adam)>,
    adversary: Option<(Layout, Tensor, Adam)>,
    attachments: Vec<Attachment>,
    /// Of either network. Not finite if any weight is not.
    largest_weight: f64,
    /// Serialised only if it is saved.
    state: Box<dyn Fn() -> serde_json::Result<Box<RawValue>>>,
}

/// `trainer.json`
#[derive(Serialize, Deserialize)]
pub(super) struct TrainerState {
    pub progress: Progress,
    /// The highest [`Score::merit`] among the job's checkpoints.
    pub best_saved: Option<f64>,
    pub adam_steps: u64,
    pub algorithm: Box<RawValue>,
}

/// The checkpoint that a job goes on from.
pub(super) struct Resumed {
    pub checkpoint: Checkpoint,
    pub state: TrainerState,
}

impl Resumed {
    /// A job that had nothing left to do may have more under changed settings.
    pub fn progress_under(&self, settings: &Settings) -> Progress {
        let length = settings.kind().length_key();
        let saved_with = &self.checkpoint.manifest.settings;
        let is_same = length.is_none_or(|key| saved_with.get(key) == settings.values().get(key));
        let saved = self.state.progress.clone();
        Progress { completion: saved.completion.filter(|_| is_same), ..saved }
    }
}

impl Snapshot {
    pub fn of(algorithm: &impl Algorithm) -> Self {
        let state = algorithm.state();
        let copy = |(weights, adam): (&Weights, &Adam)| {
            (weights.layout().clone(), weights.flat().copy(), adam.deep_copy())
        };
        let networks = algorithm.trained().into_iter().chain(algorithm.adversary());
        let sizes = networks.map(|(weights, _)| largest_weight(weights));
        Self {
            largest_weight: sizes.max_by(f64::total_cmp).unwrap_or(0.0),
            trained: algorithm.trained().map(copy),
            adversary: algorithm.adversary().map(copy),
            attachments: algorithm.attachments(),
            state: Box::new(move || to_raw_value(&state)),
        }
    }

    pub fn largest_weight(&self) -> f64 {
        self.largest_weight
    }

    pub fn non_finite_weights(&self) -> u64 {
        let suspect = (self.trained.iter().chain(&self.adversary))
            .filter(|_| !self.largest_weight.is_finite());
        suspect
            .map(|(_, flat, _)| flat.isfinite().logical_not().sum(None).int64_value(&[]) as u64)
            .sum()
    }
}

/// The largest magnitude, or NaN if there is one.
pub(super) fn largest_weight(weights: &Weights) -> f64 {
    tch::no_grad(|| weights.flat().abs().max().double_value(&[])).abs()
}

pub(super) struct Saver {
    inputs: Inputs,
    previous: Option<CheckpointRef>,
    best_saved: Option<f64>,
    /// The job's progress at the last save.
    saved: Progress,
    unsaved: Option<(Snapshot, Progress, Report)>,
}

/// A checkpoint that was just written.
pub(super) struct Saved {
    pub checkpoint: Checkpoint,
    pub is_best: bool,
}

impl Saver {
    pub fn new(inputs: Inputs, resumed: Option<&Resumed>) -> Self {
        Self {
            inputs,
            previous: resumed.map(|resumed| resumed.checkpoint.reference()),
            best_saved: resumed.and_then(|resumed| resumed.state.best_saved),
            saved: resumed.map(|resumed| resumed.state.progress.clone()).unwrap_or_default(),
            unsaved: None,
        }
    }

    pub fn hold(&mut self, snapshot: Snapshot, progress: Progress, report: Report) {
        self.unsaved = Some((snapshot, progress, report));
    }

    pub fn is_due(&self, now: &Progress, settings: &Settings) -> bool {
        let saving = &settings.shared.saving;
        saving.every_updates.is_some_and(|updates| now.step.is_multiple_of(updates))
            || saving.every_time.is_some_and(|time| now.active - self.saved.active >= time)
    }

    /// Writes the last finished update, unless it is on the disk already.
    pub fn save(&mut self, run: &RunDir, settings: &Settings) -> Result<Option<Saved>> {
        let Some((snapshot, progress, Report { score, evaluation, .. })) = &self.unsaved else {
            return Ok(None);
        };
        let merit = score.as_ref().map(Score::merit);
        let is_best = merit > self.best_saved;
        let best_saved = if is_best { merit } else { self.best_saved };

        let mut files = BTreeMap::new();
        let algorithm = (snapshot.state)()?;
        let mut state =
            TrainerState { progress: progress.clone(), best_saved, adam_steps: 0, algorithm };
        if let Some((layout, flat, adam)) = &snapshot.trained {
            files.insert(WEIGHTS_FILE, write_flat(layout, &[("", flat)])?);
            files.insert(TRAINER_TENSORS_FILE, adam.to_safetensors(layout)?);
            state.adam_steps = adam.steps();
        }
        if let Some((layout, flat, adam)) = &snapshot.adversary {
            files.insert(ADVERSARY_FILE, write_flat(layout, &[("", flat)])?);
            files.insert(ADVERSARY_MOMENTS_FILE, adam.to_safetensors(layout)?);
        }
        for Attachment { name, encode } in &snapshot.attachments {
            files.insert(name, encode()?);
        }
        files.insert(TRAINER_STATE_FILE, files::to_json(&state)?);
        let mut parents = self.inputs.clone();
        parents.extend(self.previous.clone().map(|previous| (Role::Previous, previous)));
        let model = snapshot.trained.as_ref().and_then(|(layout, ..)| layout.model);
        let draft = Draft {
            step: progress.step,
            settings: settings.values().clone(),
            contents: Contents::of(settings, model),
            score: score.clone(),
            evaluation: evaluation.clone(),
            parents,
            files,
        };
        let checkpoint = draft.commit(run)?;
        if checkpoint.manifest.files.contains_key(REPLAY_FILE) {
            Checkpoint::shed_replays(run)?;
        }

        self.previous = Some(checkpoint.reference());
        self.best_saved = best_saved;
        self.saved = state.progress;
        self.unsaved = None;
        Ok(Some(Saved { checkpoint, is_best }))
    }
}

/// The job's newest checkpoint that is whole. Newer, damaged ones are set aside and reported.
pub(super) fn find_resumable(
    run: &RunDir,
    mut report: impl FnMut(Alert),
) -> Result<Option<Resumed>> {
    Checkpoint::sweep_unfinished(run)?;
    let home = run.home();
    let mut damaged = Vec::new();
    for reference in Checkpoint::list(run)?.into_iter().rev() {
        let verified = Checkpoint::open(home, &reference)
            .and_then(|checkpoint| checkpoint.verify(home).map(|()| checkpoint));
        match verified {
            Err(error) if Checkpoint::is_damage(&error) => damaged.push((reference, error)),
            Err(error) => return Err(error),
            Ok(checkpoint) => {
                for (newer, error) in damaged {
                    let aside = Checkpoint::set_aside(home, &newer)?;
                    let text = format!(
                        "{error:#}. Going back to {reference}; its files are in {}",
                        aside.display()
                    );
                    report(Alert { rule: "damaged_checkpoint", text });
                }
                let state = files::from_json(&checkpoint.read(home, TRAINER_STATE_FILE)?)
                    .with_context(|| format!("cannot resume from {reference}"))?;
                return Ok(Some(Resumed { checkpoint, state }));
            }
        }
    }
    // Starting from nothing would pass off a new network as the old job.
    if let Some((_, error)) = damaged.first() {
        bail!(
            "every checkpoint of this job is damaged; restore one from a backup, or start a new job: {error:#}"
        );
    }
    Ok(None)
}
