//! Tests of the two programs as a user runs them. They share one binary, as linking is slow.

mod support;
