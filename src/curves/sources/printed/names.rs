//! Which printed names are curves. A setting is printed like one, but only once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::steps::Place;
use crate::{MAX_CURVES, vocabulary::Counter};

/// Points of a name in doubt that wait for it to prove a curve.
const MAX_HELD_POINTS: usize = 64;
/// A layer's size may be printed twice with different values. A third makes it a curve.
const VALUES_OF_A_CURVE: usize = 3;

/// How much a line says for its numbers being results.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Sure,
    /// It has a step or a result, so it counts once it comes again.
    Likely,
    Doubtful,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    curves: BTreeMap<String, Curve>,
    /// The steps that were counted in earlier launches, for want of the program's own.
    pub carried: u64,
    #[serde(skip)]
    held: BTreeMap<String, Vec<(Place, f64)>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Curve {
    /// What its steps count. `None` while the lines that give it have no counter.
    counter: Option<Counter>,
    /// The step of its next point, where lines are counted.
    next: u64,
}

impl Names {
    pub fn restart(&mut self) {
        self.held.clear();
        let mut counted =
            self.curves.values().map(|curve| curve.counter.is_none().then_some(curve.next));
        self.carried = counted.try_fold(0, |most, next| Some(next?.max(most))).unwrap_or(0);
    }

    /// The names that have not proved to be curves.
    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        self.held.keys()
    }

    /// Calls `emit` with the curve, the step and the value of each point that is now known.
    pub fn take(
        &mut self,
        name: &str,
        (place, value): (Place, f64),
        trust: Trust,
        emit: &mut impl FnMut(&str, u64, f64),
    ) {
        if trust == Trust::Sure || self.curves.contains_key(name) {
            self.held.remove(name);
            return self.emit(name, place, value, emit);
        }
        if self.held.len() >= MAX_CURVES && !self.held.contains_key(name) {
            self.held.pop_first();
        }
        let held = self.held.entry(name.to_owned()).or_default();
        if held.len() == MAX_HELD_POINTS {
            held.remove(0);
        }
        let is_new = |(at, earlier): &(Place, f64)| match place {
            Place::Given(..) => *at != place,
            _ => earlier.to_bits() != value.to_bits(),
        };
        let others = held.iter().filter(|point| is_new(point)).count();
        let has_changed = held.iter().any(|(_, it)| it.to_bits() != held[0].1.to_bits());
        let is_curve = match trust {
            Trust::Likely => others > 0,
            _ => has_changed && others == held.len() && others + 1 >= VALUES_OF_A_CURVE,
        };
        held.push((place, value));
        if is_curve {
            for (place, value) in self.held.remove(name).into_iter().flatten() {
                self.emit(name, place, value, emit);
            }
        }
    }

    fn emit(
        &mut self,
        name: &str,
        place: Place,
        value: f64,
        emit: &mut impl FnMut(&str, u64, f64),
    ) {
        if !self.curves.contains_key(name) && self.curves.len() < 4 * MAX_CURVES {
            self.curves.insert(name.to_owned(), Curve::default());
        }
        let Some(curve) = self.curves.get_mut(name) else { return };
        match (place, curve.counter) {
            // An epoch's summary must not roll back the curve of the steps within it.
            (Place::Given(counter, step), Some(known)) if counter != known => {
                emit(&format!("{name} by {counter}"), step, value);
            }
            (Place::Given(counter, step), _) => {
                curve.counter = Some(counter);
                emit(name, step, value);
            }
            (_, Some(_)) => {}
            (Place::Following(step), None) if curve.next == 0 => emit(name, step, value),
            (_, None) => {
                emit(name, curve.next, value);
                curve.next += 1;
            }
        }
    }
}
