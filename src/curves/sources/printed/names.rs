//! Which printed names are curves, and which curve each goes to. A setting is printed like a
//! result, and two results may be printed under one name.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{line::Field, steps::Place};
use crate::{MAX_CURVES, vocabulary::Counter};

/// Points of a name in doubt that wait for it to prove a curve.
const MAX_HELD_POINTS: usize = 256;

/// How much a line says for a number being a result.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Sure,
    /// It counts once it has come with this many values, or at this many steps.
    After(usize),
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    curves: BTreeMap<String, Curve>,
    /// The steps that were counted in earlier launches, for want of the program's own.
    pub carried: u64,
    #[serde(skip)]
    held: BTreeMap<String, (Curve, Vec<(Place, f64)>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Curve {
    /// That of its first point.
    label: String,
    /// What its steps count. `None` while the lines that give it have no counter.
    counter: Option<Counter>,
    step: u64,
    /// How many of its points were counted.
    counted: u64,
}

impl Names {
    pub fn restart(&mut self) {
        self.held.clear();
        let mut counted =
            self.curves.values().map(|curve| curve.counter.is_none().then_some(curve.counted));
        self.carried = counted.try_fold(0, |most, count| Some(count?.max(most))).unwrap_or(0);
    }

    /// The names that have not proved to be curves.
    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        self.held.keys()
    }

    /// Whether lines without a step give this curve.
    pub fn is_unplaced_curve(&self, name: &str) -> bool {
        self.curves.get(name).is_some_and(|curve| curve.counter.is_none())
    }

    /// Calls `emit` with the curve, the step and the value of each point that is now known.
    pub fn take(
        &mut self,
        field: &Field,
        place: Place,
        trust: Trust,
        emit: &mut impl FnMut(&str, u64, f64),
    ) {
        let Some(name) = self.curve_for(field, place) else { return };
        let mut points =
            self.held.remove(&name).filter(|_| trust != Trust::Sure).unwrap_or_default().1;
        points.push((place, field.value));
        if self.curves.contains_key(&name) || proves_curve(&points, trust) {
            for (place, value) in points {
                if let Some(step) = self.step(&name, &field.label, place) {
                    emit(&name, step, value);
                }
            }
            return;
        }
        points.drain(..points.len().saturating_sub(MAX_HELD_POINTS));
        if self.held.len() >= MAX_CURVES {
            self.held.pop_first();
        }
        self.held.insert(name, (Curve { label: field.label.clone(), ..Curve::default() }, points));
    }

    /// The field's own name, unless that is the curve of another sort of line.
    fn curve_for(&self, field: &Field, place: Place) -> Option<String> {
        let Field { name, label, .. } = field;
        let held = || {
            self.held
                .get(name)
                .map(|(curve, _)| curve)
                .filter(|_| !matches!(place, Place::Given(..)))
        };
        let Some(curve) = self.curves.get(name).or_else(held) else { return Some(name.clone()) };
        let labelled =
            || if label.is_empty() { format!("{name} #2") } else { format!("{label} {name}") };
        Some(match (place, curve.counter) {
            // An epoch's summary must not roll back the curve of the steps within it.
            (Place::Given(counter, _), Some(known)) if counter != known => {
                format!("{name} by {counter}")
            }
            (Place::Given(..), _) if *label == curve.label => name.clone(),
            // A remark may come and go. It takes a second point at a step to show another quantity.
            (Place::Given(_, step), _) => {
                let labelled = labelled();
                let is_other = step <= curve.step || self.curves.contains_key(&labelled);
                if is_other { labelled } else { name.clone() }
            }
            (_, Some(_)) if label.is_empty() || *label == curve.label => return None,
            (_, None) if *label == curve.label => name.clone(),
            _ => labelled(),
        })
    }

    fn step(&mut self, name: &str, label: &str, place: Place) -> Option<u64> {
        if !self.curves.contains_key(name) && self.curves.len() < 4 * MAX_CURVES {
            self.curves
                .insert(name.to_owned(), Curve { label: label.to_owned(), ..Curve::default() });
        }
        let curve = self.curves.get_mut(name)?;
        curve.step = match place {
            Place::Given(counter, step) => {
                curve.counter = Some(counter);
                step
            }
            _ if curve.counter.is_some() => return None,
            Place::Following(step) if step >= curve.counted => step,
            // Before its program gives a step again, a point has no place among those that had one.
            Place::Unknown if curve.step > curve.counted => return None,
            _ => {
                curve.counted += 1;
                curve.counted - 1
            }
        };
        Some(curve.step)
    }
}

fn proves_curve(points: &[(Place, f64)], trust: Trust) -> bool {
    let Trust::After(needed) = trust else { return trust == Trust::Sure };
    let mut steps = BTreeSet::new();
    let mut values = BTreeSet::new();
    for &(place, value) in points {
        match place {
            Place::Given(_, step) => steps.insert(step),
            _ => values.insert(value.to_bits()),
        };
    }
    steps.len().max(values.len()) >= needed
}
