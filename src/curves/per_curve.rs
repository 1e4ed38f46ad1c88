//! Something for each curve, found by name at the speed that millions of points need.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::vocabulary::is_result;

/// Further curves are stored and exported, but not shown, so that no file can exhaust a console.
pub const MAX_CURVES: usize = 1024;
/// Of those, for names such as `val_loss`, which may come after a curve for every layer.
const KEPT_FOR_RESULTS: usize = 128;

/// Curves are numbered in order of first appearance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PerCurve<T> {
    pub names: Vec<String>,
    pub items: Vec<T>,
    numbers: HashMap<String, usize>,
    /// The curve that was asked for after each. Programs repeat their order, which saves a lookup.
    successors: Vec<usize>,
    last: usize,
    limit: usize,
}

impl<T> Default for PerCurve<T> {
    /// For the curves that are shown.
    fn default() -> Self {
        Self::up_to(MAX_CURVES)
    }
}

impl<T> PerCurve<T> {
    /// For the curves that are stored.
    pub fn unabridged() -> Self {
        Self::up_to(1 << 16)
    }

    fn up_to(limit: usize) -> Self {
        Self {
            names: Vec::new(),
            items: Vec::new(),
            numbers: HashMap::new(),
            successors: Vec::new(),
            last: 0,
            limit,
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        Some(&self.items[self.find(name)?])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> + Clone {
        self.names.iter().zip(&self.items)
    }

    /// The number of the curve, if it is the one that is due. `name` need not be valid text.
    #[inline]
    pub fn expected(&mut self, name: &[u8]) -> Option<usize> {
        let number = *self.successors.get(self.last)?;
        (self.names[number].as_bytes() == name).then(|| {
            self.last = number;
            number
        })
    }

    /// Adds the curve if it is new. `None` if there is no room for it.
    pub fn number(&mut self, name: &str, new: impl FnOnce() -> T) -> Option<usize> {
        if let Some(number) = self.expected(name.as_bytes()) {
            return Some(number);
        }
        let number = self.find(name).or_else(|| self.add(name, new))?;
        self.successors[self.last] = number;
        self.last = number;
        Some(number)
    }

    pub fn entry(&mut self, name: &str) -> Option<&mut T>
    where
        T: Default,
    {
        let number = self.number(name, T::default)?;
        Some(&mut self.items[number])
    }

    fn add(&mut self, name: &str, new: impl FnOnce() -> T) -> Option<usize> {
        let number = self.names.len();
        if number >= self.limit || (number >= self.limit - KEPT_FOR_RESULTS && !is_result(name)) {
            return None;
        }
        self.names.push(name.to_owned());
        self.items.push(new());
        self.numbers.insert(name.to_owned(), number);
        self.successors.push(0);
        Some(number)
    }
}
