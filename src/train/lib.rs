//! The towerctl-train command line.

use std::process::ExitCode;

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
