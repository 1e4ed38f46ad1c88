//! Tests of the two programs as a user runs them. They share one binary, as linking is slow.

#[cfg(feature = "browser")]
mod browser;
mod catalog;
mod commands;
mod console;
mod console_commands;
mod control;
mod crash;
mod decision_focused;
mod devices;
mod dqn;
mod dynamics;
mod evaluation;
mod exec;
mod format_1;
mod hosts;
mod imports;
mod labeler;
mod learning;
mod linking;
mod mishaps;
mod pipeline;
mod recorder;
mod refusals;
mod resume;
#[cfg(feature = "slurm")]
mod slurm;
mod supervision;
mod support;
mod sweeps;
mod unity_protocol;
mod unity_workers;
mod viewing;
#[cfg(feature = "xvfb")]
mod xvfb;
