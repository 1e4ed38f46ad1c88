//! Small matrices, whose rows are padded to whole vectors so that a product repacks nothing.

use std::array;

use fearless_simd::{Level, dispatch};

use crate::product::multiply;

/// Two of the widest vectors.
const PADDED_TO: usize = 32;

#[derive(Clone)]
pub struct Matrix {
    columns: usize,
    /// The length of a row with its padding, whose values never reach a result.
    width: usize,
    values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let width = columns.next_multiple_of(PADDED_TO);
        Self { columns, width, values: vec![0.0; rows * width] }
    }

    /// `values` has one column after another.
    pub fn from_columns(values: &[f32], rows: usize) -> Self {
        Self::gather(values.chunks_exact(rows), rows)
    }

    fn gather<'a>(columns: impl ExactSizeIterator<Item = &'a [f32]>, rows: usize) -> Self {
        let mut matrix = Self::zeros(rows, columns.len());
        for (column, values) in columns.enumerate() {
            for (row, &value) in matrix.values.chunks_exact_mut(matrix.width).zip(values) {
                row[column] = value;
            }
        }
        matrix
    }

    /// One column after another.
    pub fn to_columns(&self) -> Vec<f32> {
        let mut values = Vec::with_capacity(self.rows().len() * self.columns);
        for column in 0..self.columns {
            values.extend(self.values.chunks_exact(self.width).map(|row| row[column]));
        }
        values
    }

    #[must_use]
    pub fn transposed(&self) -> Self {
        Self::gather(self.rows(), self.columns)
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.width).map(|row| &row[..self.columns])
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.width).map(|row| &mut row[..self.columns])
    }

    pub fn map(&mut self, change: impl Fn(f32) -> f32) {
        for row in self.rows_mut() {
            for value in row {
                *value = change(*value);
            }
        }
    }

    /// `other` has the same shape.
    pub fn zip_map(&mut self, other: &Self, change: impl Fn(f32, f32) -> f32) {
        for (value, &other) in self.values.iter_mut().zip(&other.values) {
            *value = change(*value, other);
        }
    }

    /// Adds `left` × `right`. `left` has one row after another.
    pub fn add_product(&mut self, left: &[f32], right: &Self) {
        self.add_rows_times(left, right.rows().len(), right);
    }

    /// `self` × `right`
    #[must_use]
    pub fn times(&self, right: &Self) -> Self {
        let mut product = Self::zeros(self.rows().len(), right.columns);
        product.add_rows_times(&self.values, self.width, right);
        product
    }

    /// `left`ᵀ × `right`. `left` has one row after another.
    pub fn transposed_product(left: &[f32], right: &Self) -> Self {
        let rows = left.len() / right.rows().len();
        let mut product = Self::zeros(rows, right.columns);
        let band = |first: usize| {
            let places = array::from_fn(|row| (first + row).min(rows - 1));
            left.chunks_exact(rows).map(move |column| places.map(|place| &column[place]))
        };
        let Self { values, width, .. } = &mut product;
        dispatch!(Level::new(), simd => multiply(simd, band, &right.values, values, *width));
        product
    }

    /// The rows of `left` begin `stride` apart.
    fn add_rows_times(&mut self, left: &[f32], stride: usize, right: &Self) {
        let depth = right.rows().len();
        let last = self.rows().len() - 1;
        // The kernel drops the rows of a band that lie beyond the last.
        let band = |first: usize| {
            let rows = array::from_fn(|row| &left[(first + row).min(last) * stride..][..depth]);
            (0..depth).map(move |at| rows.map(|row: &[f32]| &row[at]))
        };
        let Self { values, width, .. } = self;
        dispatch!(Level::new(), simd => multiply(simd, band, &right.values, values, *width));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_product_is_the_sum_of_its_terms_whatever_the_padding_holds() {
        for (rows, depth, columns) in [(1, 1, 1), (5, 3, 33), (8, 40, 2)] {
            let numbers = |count: usize| Vec::from_iter((0..count).map(|n| (n % 7) as f32 - 3.0));
            let left = numbers(rows * depth);
            let right = numbers(depth * columns);
            let entry = |index: usize| {
                let term = |at| left[index % rows * depth + at] * right[index / rows * depth + at];
                (0..depth).map(term).sum::<f32>()
            };
            let expected = Vec::from_iter((0..rows * columns).map(entry));
            let spoilt = |mut matrix: Matrix| {
                for row in matrix.values.chunks_exact_mut(matrix.width) {
                    row[matrix.columns..].fill(f32::NAN);
                }
                matrix
            };
            let right = spoilt(Matrix::from_columns(&right, depth));
            let left_matrix = spoilt(Matrix::from_columns(&left, depth).transposed());

            let mut added = Matrix::zeros(rows, columns);
            added.add_product(&left, &right);

            let transposed = Matrix::transposed_product(&left_matrix.to_columns(), &right);
            for product in [added, left_matrix.times(&right), transposed] {
                assert_eq!(product.to_columns(), expected);
            }
        }
    }
}
