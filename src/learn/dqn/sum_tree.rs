//! Drawing an index in proportion to its weight, in logarithmic time.

use serde::{Deserialize, Serialize};

/// A binary heap in which each node is the sum of its two children. The root is at 1.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SumTree(Vec<f64>);

impl SumTree {
    pub fn zeros(count: usize) -> Self {
        Self(vec![0.0; 2 * count.next_power_of_two()])
    }

    pub fn total(&self) -> f64 {
        self.0[1]
    }

    pub fn get(&self, index: usize) -> f64 {
        self.0[self.first_leaf() + index]
    }

    /// Sums are taken anew and not adjusted, so rounding errors never add up.
    pub fn set(&mut self, index: usize, weight: f64) {
        let mut node = self.first_leaf() + index;
        self.0[node] = weight;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node] + self.0[2 * node + 1];
        }
    }

    /// The index at which the running sum passes `share` of the total. Its weight is never zero.
    pub fn find(&self, share: f64) -> usize {
        let mut node = 1;
        let mut mass = share * self.total();
        while node < self.first_leaf() {
            node *= 2;
            if mass >= self.0[node] && self.0[node + 1] > 0.0 {
                mass -= self.0[node];
                node += 1;
            }
        }
        node - self.first_leaf()
    }

    fn first_leaf(&self) -> usize {
        self.0.len() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_come_in_proportion_to_their_weights() {
        let mut tree = SumTree::zeros(5);
        for (index, weight) in [(1, 7.0), (1, 1.0), (2, 3.0), (4, 4.0)] {
            tree.set(index, weight);
        }
        let found = (0..=8).map(|eighth| tree.find(f64::from(eighth) / 8.0));
        assert_eq!(found.collect::<Vec<_>>(), [1, 2, 2, 2, 4, 4, 4, 4, 4]);
    }
}
