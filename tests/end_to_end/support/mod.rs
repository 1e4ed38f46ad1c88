//! What the end-to-end tests share.

mod peers;
mod processes;
mod pty;
mod sample;
mod sandbox;
mod training;

use std::time::{Duration, Instant};

pub use processes::{is_alive, kill, parent_of, pid_of, signal};
pub use pty::Pty;
pub use sample::SAMPLE_DATA;
pub use sandbox::{Curves, Ran, Sandbox, with_guard_command};

pub const TOWERCTL: &str = env!("CARGO_BIN_EXE_towerctl");

pub use training::on_the_cpu;

/// Generous, since tests share a few cores with real training.
const DEADLINE: Duration = Duration::from_secs(180);

/// A number that the person who runs the test may set in the environment.
pub fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Polls until `probe` has a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "timed out waiting for {what}");
        // Quick at first, and gentle on the machine later.
        let pause = started.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
