//! Moving the processor's own vectors in and out of slices.

use fearless_simd::prelude::*;

/// The floats in the widest vector of any processor.
pub(crate) const LANES: usize = 16;

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..][..S::f32s::LEN])
}

#[inline(always)]
pub(crate) fn accumulate<S: Simd>(simd: S, values: &mut [f32], at: usize, addend: S::f32s) {
    (load(simd, values, at) + addend).store_slice(&mut values[at..][..S::f32s::LEN]);
}
