//! The run directory: settings, control, status, metrics and checkpoint files.
