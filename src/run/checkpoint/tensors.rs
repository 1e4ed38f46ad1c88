//! What is inside a checkpoint's weights, and how two checkpoints differ, without libtorch.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{Checkpoint, ForeignFile, WEIGHTS_FILE};
use crate::{Home, Number};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorStatistics {
    pub name: String,
    pub shape: Vec<usize>,
    /// Euclidean, of the finite values.
    pub norm: f64,
    /// The largest finite magnitude.
    pub largest: f64,
    pub non_finite: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    /// Only those that differ.
    pub settings: Vec<SettingChange>,
    /// Every tensor of either checkpoint, by name.
    pub tensors: Vec<TensorChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SettingChange {
    pub key: String,
    pub first: Option<String>,
    pub second: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorChange {
    pub name: String,
    /// Its shape in each checkpoint that has it.
    pub first: Option<Vec<usize>>,
    pub second: Option<Vec<usize>>,
    /// Euclidean. `None` unless the shapes are the same.
    pub distance: Option<Number>,
    /// `distance` over the larger of the two norms, so from 0 to 2.
    pub relative: Option<Number>,
}

impl TensorChange {
    /// Why there is no distance.
    pub fn mismatch(&self) -> Option<String> {
        match (&self.first, &self.second) {
            (None, _) => Some("only in the second".to_owned()),
            (_, None) => Some("only in the first".to_owned()),
            (Some(first), Some(second)) => {
                (first != second).then(|| format!("shape {first:?} became {second:?}"))
            }
        }
    }
}

impl<C: DeserializeOwned> Checkpoint<C> {
    /// By name. Empty for a checkpoint without weights.
    pub fn tensor_statistics(&self, home: &Home) -> Result<Vec<TensorStatistics>> {
        let Some(weights) = self.weights(home)? else { return Ok(Vec::new()) };
        let describe = |(name, shape): (&String, &Vec<usize>)| {
            let values = weights.values(name)?;
            let finite = || values.iter().copied().filter(|value| value.is_finite());
            Ok(TensorStatistics {
                name: name.clone(),
                shape: shape.clone(),
                norm: norm(finite().map(f64::from)),
                largest: finite().map(f32::abs).fold(0.0, f32::max).into(),
                non_finite: values.len() - finite().count(),
            })
        };
        weights.shapes.iter().map(describe).collect()
    }

    pub fn diff(&self, second: &Self, home: &Home) -> Result<Diff> {
        let settings = paired(&self.manifest.settings, &second.manifest.settings)
            .filter(|(_, first, second)| first != second)
            .map(|(key, first, second)| SettingChange {
                key,
                first: first.cloned(),
                second: second.cloned(),
            })
            .collect();

        let weights = [self.weights(home)?, second.weights(home)?];
        let [first, second] = weights
            .each_ref()
            .map(|file| file.as_ref().map(|it| it.shapes.clone()).unwrap_or_default());
        let mut tensors = Vec::new();
        for (name, first, second) in paired(&first, &second) {
            let (distance, relative) = match &weights {
                [Some(left), Some(right)] if first == second => {
                    Some(distances(&left.values(&name)?, &right.values(&name)?)).unzip()
                }
                _ => (None, None),
            };
            let (first, second) = (first.cloned(), second.cloned());
            tensors.push(TensorChange { name, first, second, distance, relative });
        }
        Ok(Diff { settings, tensors })
    }

    /// Without tensors of integers, and without the state of Lightning's callbacks.
    fn weights(&self, home: &Home) -> Result<Option<ForeignFile>> {
        let path = match &self.manifest.external {
            Some(_) => self.external_weights(home)?,
            None if self.manifest.has_weights() => self.verified_path(home, WEIGHTS_FILE)?,
            None => return Ok(None),
        };
        let mut file = ForeignFile::open(&path)
            .with_context(|| format!("cannot read the tensors of {}", path.display()))?;
        let mut shapes = std::mem::take(&mut file.shapes);
        shapes.retain(|name, _| file.holds_floats(name) && !name.starts_with("callbacks."));
        file.shapes = shapes;
        Ok(Some(file))
    }
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |sum, value| sum + value * value).sqrt()
}

fn distances(first: &[f32], second: &[f32]) -> (Number, Number) {
    let size = |values: &[f32]| norm(values.iter().copied().map(f64::from));
    let distance = norm(first.iter().zip(second).map(|(&a, &b)| f64::from(a) - f64::from(b)));
    let size = size(first).max(size(second));
    (Number(distance), Number(if distance == 0.0 { 0.0 } else { distance / size }))
}

/// Every key of either map, with its value in each.
fn paired<'a, T>(
    first: &'a BTreeMap<String, T>,
    second: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (String, Option<&'a T>, Option<&'a T>)> {
    let keys: BTreeSet<_> = first.keys().chain(second.keys()).collect();
    keys.into_iter().map(|key| (key.clone(), first.get(key), second.get(key)))
}

#[cfg(test)]
mod tests {
    use safetensors::{Dtype, tensor::TensorView};

    use super::*;
    use crate::{Inputs, checkpoint::Draft};

    fn commit(home: &Home, rate: &str, tensors: &[(&str, &[f32])]) -> Checkpoint<()> {
        let bytes = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let stored: Vec<(_, Vec<u8>)> =
            tensors.iter().map(|(name, values)| (name, bytes(values))).collect();
        let views = stored.iter().map(|(name, bytes)| {
            (name, TensorView::new(Dtype::F32, vec![bytes.len() / 4], bytes).unwrap())
        });
        let files = [(WEIGHTS_FILE, safetensors::serialize(views, None).unwrap())].into();
        let settings = [("rate".to_owned(), rate.to_owned())].into();
        let draft = Draft {
            step: 1,
            settings,
            contents: (),
            score: None,
            evaluation: None,
            parents: Inputs::new(),
            files,
        };
        draft.commit(&home.run(&"clone".parse().unwrap())).unwrap()
    }

    #[test]
    fn statistics_count_non_finite_values_and_leave_them_out() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let checkpoint = commit(&home, "1", &[("w", &[3.0, f32::NAN, -4.0, f32::INFINITY])]);
        let expected = TensorStatistics {
            name: "w".into(),
            shape: vec![4],
            norm: 5.0,
            largest: 4.0,
            non_finite: 2,
        };
        assert_eq!(checkpoint.tensor_statistics(&home).unwrap(), [expected]);
    }

    #[test]
    fn a_diff_measures_matching_tensors_and_names_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let first = commit(&home, "1", &[("a", &[3.0, 4.0]), ("b", &[0.0]), ("c", &[1.0])]);
        let second = commit(&home, "2", &[("a", &[3.0, 3.0]), ("b", &[0.0, 0.0])]);

        let Diff { settings, tensors } = first.diff(&second, &home).unwrap();

        let rate =
            SettingChange { key: "rate".into(), first: Some("1".into()), second: Some("2".into()) };
        assert_eq!(settings, [rate]);
        assert_eq!(
            (tensors[0].distance, tensors[0].relative),
            (Some(Number(1.0)), Some(Number(0.2)))
        );
        assert_eq!(tensors[1].mismatch().unwrap(), "shape [1] became [2]");
        assert_eq!(tensors[2].mismatch().unwrap(), "only in the first");
    }
}
