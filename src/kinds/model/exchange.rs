//! Weights coming in from other programs, and going out to them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use towerctl_run::{
    CheckpointRef, Home, Inputs, Role, RunDir,
    checkpoint::{Draft, ForeignFile, WEIGHTS_FILE},
};

use super::{Contents, Model, ModelRole, Network};
use crate::{Checkpoint, Game, Settings};

/// Every network has this tensor, so what precedes its name is the prefix of a wrapped state dict.
const LANDMARK: &str = "cnn.linear.weight";
/// The largest network takes 12 MB, so this leaves room for doubles and an optimizer beside it.
const MAX_FILE_BYTES: u64 = 256_000_000;
/// What `torch.compile` puts into the names of a module that it wraps.
const COMPILED: &str = "_orig_mod.";
/// Keys of an export's metadata.
const GAME_KEY: &str = "towerctl.game";
const CLASSIFIER_KEY: &str = "towerctl.classifier_blake3";

type Shapes = BTreeMap<String, Vec<usize>>;

/// One whole network with finite values, read from a file.
pub struct ImportedWeights {
    pub model: Model,
    /// Unity's, unless the file is our own export and says otherwise.
    pub game: Game,
    /// The types of the other objects in the file.
    pub passed_over: BTreeSet<String>,
    /// In fp32, as a checkpoint stores them.
    safetensors: Vec<u8>,
    classifier_hash: Option<String>,
}

impl ImportedWeights {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let megabytes = MAX_FILE_BYTES / 1_000_000;
            ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "it is over {megabytes} MB");
            Self::from_file(ForeignFile::open(path)?)
        };
        read().with_context(|| format!("cannot import {}", path.display()))
    }

    /// Whether the file says that its policy was trained with some other classifier.
    pub fn knows_another(&self, classifier: &Checkpoint) -> bool {
        self.classifier_hash.as_ref().is_some_and(|hash| Some(hash) != weights_hash(classifier))
    }

    /// A checkpoint of weights alone, which jobs can start from but not resume.
    pub fn commit(
        self,
        run: &RunDir,
        settings: &Settings,
        classifier: Option<CheckpointRef>,
    ) -> Result<Checkpoint> {
        Draft {
            step: 0,
            settings: settings.values().clone(),
            contents: Contents { game: self.game, ..Contents::of(settings, Some(self.model)) },
            score: None,
            evaluation: None,
            parents: Inputs::from_iter(classifier.map(|reference| (Role::Classifier, reference))),
            files: [(WEIGHTS_FILE, self.safetensors)].into(),
        }
        .commit(run)
    }

    fn from_file(mut file: ForeignFile) -> Result<Self> {
        let stored_names: HashMap<_, _> =
            file.shapes.keys().map(|name| (name.replace(COMPILED, ""), name)).collect();
        let plain =
            stored_names.iter().map(|(name, stored)| (name.clone(), file.shapes[*stored].clone()));
        let plain: Shapes = plain.collect();
        let prefix = prefix_of_network(&plain)?;
        let unwrapped = |(name, shape): (&String, &Vec<usize>)| {
            Some((name.strip_prefix(prefix)?.to_owned(), shape.clone()))
        };
        let shapes: Shapes = plain.iter().filter_map(unwrapped).collect();
        let model = recognise(&shapes)?;

        let mut tensors = Vec::new();
        for (name, shape) in shapes {
            let values = file.values(stored_names[&format!("{prefix}{name}")])?;
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "{name} holds NaN or infinity, so the run that saved it had diverged"
            );
            tensors.push((name, shape, Vec::from_iter(values.into_iter().map(f32::to_le_bytes))));
        }
        let views = tensors.iter().map(|(name, shape, values)| {
            Ok((name, TensorView::new(Dtype::F32, shape.clone(), values.as_flattened())?))
        });
        Ok(Self {
            model,
            game: file.metadata.get(GAME_KEY).map_or(Ok(Game::Unity), |game| game.parse())?,
            safetensors: safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?,
            passed_over: file.passed_over,
            classifier_hash: file.metadata.remove(CLASSIFIER_KEY),
        })
    }
}

/// A safetensors file that the published recipe's models load as a state dict.
pub fn export(checkpoint: &Checkpoint, home: &Home) -> Result<Vec<u8>> {
    ensure!(
        checkpoint.manifest.has_weights(),
        "checkpoint {} holds no network",
        checkpoint.reference()
    );
    let described = [
        ("format", "pt".to_owned()),
        ("towerctl.checkpoint", checkpoint.reference().to_string()),
        (GAME_KEY, checkpoint.manifest.contents.game.to_string()),
    ];
    let mut metadata = HashMap::from(described.map(|(key, value)| (key.to_owned(), value)));
    if let Some(classifier) = checkpoint.manifest.parents.get(&Role::Classifier) {
        let hash = weights_hash(&Checkpoint::open(home, classifier)?).cloned();
        metadata.extend(hash.map(|hash| (CLASSIFIER_KEY.to_owned(), hash)));
    }
    let weights = checkpoint.read(home, WEIGHTS_FILE)?;
    metadata.extend(SafeTensors::read_metadata(&weights)?.1.metadata().clone().unwrap_or_default());
    Ok(safetensors::serialize(SafeTensors::deserialize(&weights)?.tensors(), Some(metadata))?)
}

fn weights_hash(checkpoint: &Checkpoint) -> Option<&String> {
    Some(&checkpoint.manifest.files.get(WEIGHTS_FILE)?.blake3)
}

/// As in `module.` from `DataParallel`, or `state_dict.` from a dictionary with more in it.
fn prefix_of_network(shapes: &Shapes) -> Result<&str> {
    ensure!(!shapes.is_empty(), "it holds no tensors");
    match Vec::from_iter(shapes.keys().filter_map(|name| name.strip_suffix(LANDMARK)))[..] {
        [] => Ok(""),
        [prefix] => Ok(prefix),
        [first, second, ..] => {
            bail!(
                "it holds networks under both {first:?} and {second:?}: save each to its own file"
            )
        }
    }
}

/// The model that has exactly these tensors. A refusal says how the nearest one differs.
fn recognise(found: &Shapes) -> Result<Model> {
    let models =
        [Network::Fixup, Network::Impala, Network::Small].into_iter().flat_map(|network| {
            [ModelRole::Policy, ModelRole::Classifier].map(|role| Model { role, network })
        });
    let (model, differences) = (models.map(|model| (model, differences(found, model))))
        .min_by_key(|(_, differences)| differences.len())
        .context("there is no model")?;
    let Some(first) = differences.first() else { return Ok(model) };
    bail!(
        "its architecture is not that of a classifier or a policy. The nearest is the {} {}, but \
         {first} (tensors that differ: {})",
        model.network,
        model.role,
        differences.len()
    )
}

fn differences(found: &Shapes, model: Model) -> Vec<String> {
    let expected = model.tensor_shapes();
    let present = found.iter().filter_map(|(name, shape)| match expected.get(name) {
        None => Some(format!("that has no {name:?}")),
        Some(wanted) if wanted != shape => Some(format!("{name} is {shape:?} and not {wanted:?}")),
        Some(_) => None,
    });
    let missing = expected.keys().filter(|name| !found.contains_key(*name));
    present.chain(missing.map(|name| format!("{name} is missing"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_is_told_from_the_others() {
        for network in [Network::Fixup, Network::Impala, Network::Small] {
            for role in [ModelRole::Policy, ModelRole::Classifier] {
                let model = Model { role, network };
                assert_eq!(recognise(&model.tensor_shapes()).unwrap(), model);
            }
        }
    }
}
