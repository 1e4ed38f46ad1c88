//! The Fixup network's convolutions on a CPU in fp32, forward and backward.
//!
//! libtorch convolves directly, at the processor's peak rate, so only doing less can be faster.
//! Winograd's algorithm (Lavin and Gray, 2016) makes a 4×4 tile of outputs with 36 multiplications
//! for each pair of channels, where the direct way takes 144.
//!
//! [`Matrix`] gives small dense layers the same kernel for their products.

mod convolution;
mod images;
mod matrix;
mod product;
mod spectra;
mod stack;
mod stage;
mod vectors;

pub use convolution::Filter;
pub use matrix::Matrix;
pub use stack::{Stack, Trace};
pub use stage::Stage;
