//! Tests of the two programs as a user runs them. They share one binary, as linking is slow.

#[cfg(feature = "browser")]
mod browser;
mod labeler;
mod recorder;
mod support;
mod viewing;
