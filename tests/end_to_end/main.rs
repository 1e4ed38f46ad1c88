//! Tests of the two programs as a user runs them. They share one binary, as linking is slow.

#[cfg(feature = "browser")]
mod browser;
mod catalog;
mod commands;
mod comparing;
mod console;
mod console_commands;
mod control;
mod copies;
mod crash;
mod damage;
mod decision_focused;
mod demos;
mod devices;
mod dqn;
mod dynamics;
mod episodes;
mod evaluation;
mod exec;
mod export;
mod extending;
mod format_1;
mod frameworks;
#[cfg(feature = "tmpfs")]
mod full_disk;
mod gym;
mod hosts;
mod import_log;
mod imports;
mod labeler;
mod learning;
mod linking;
mod mishaps;
mod own_checkpoints;
mod own_curves;
mod pictures;
mod pipeline;
mod plot;
mod python;
mod recorder;
mod refusals;
mod replays;
mod resume;
mod schedules;
mod secrets;
mod shutdown;
#[cfg(feature = "slurm")]
mod slurm;
mod summit;
mod supervision;
mod support;
mod sweeps;
mod unity_protocol;
mod unity_workers;
mod viewing;
#[cfg(feature = "xvfb")]
mod xvfb;
