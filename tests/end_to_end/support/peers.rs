//! The Python programs in tests/peers, and stand-ins for Unity's binary.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use super::{Ran, Sandbox, TOWERCTL};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Where `make peers` has put what they import.
struct Installation {
    environment: PathBuf,
    torch: PathBuf,
}

static INSTALLED: LazyLock<Installation> = LazyLock::new(|| {
    let mut make = Command::new("make");
    let printed =
        Ran::of(make.args(["--silent", "peers"]).current_dir(ROOT).env("MAKEFLAGS", "")).ok();
    let mut lines = printed.lines().rev().map(PathBuf::from);
    Installation { torch: lines.next().unwrap(), environment: lines.next().unwrap() }
});

impl Sandbox {
    /// One of the peers, ready for its arguments.
    pub fn peer(&self, script: &str) -> Command {
        let mut command = self.program(INSTALLED.environment.join("bin/python"));
        command.arg("-B").arg(Path::new(ROOT).join("tests/peers").join(script));
        command
    }

    pub fn peer_with_torch(&self, script: &str) -> Command {
        let mut command = self.peer(script);
        command.env("PYTHONPATH", &INSTALLED.torch);
        command
    }

    /// Queues one of tests/peers/programs as a job, with `python` as the options of Python.
    pub fn exec_python(&self, options: &str, python: &str, program: &str) {
        let mut command = self.command(&format!("exec {options} --"));
        command
            .arg(INSTALLED.environment.join("bin/python"))
            .arg("-B")
            .args(python.split_whitespace());
        let mut words = program.split(' ');
        command.arg(Path::new(ROOT).join("tests/peers/programs").join(words.next().unwrap()));
        Ran::of(
            command.args(words).env("PYTHONPATH", &INSTALLED.torch).env("OMP_NUM_THREADS", "1"),
        )
        .ok();
    }

    /// Writes a shell script called `game.x86_64`, and returns its path.
    pub fn game(&self, script: &str) -> PathBuf {
        // Through a child, or another test's fork could hold the file open as it is run.
        let mut writer = self.program("sh");
        writer.args(["-c", "cat > game.x86_64 && chmod 700 game.x86_64"]).stdin(Stdio::piped());
        let mut writer = writer.spawn().unwrap();
        writeln!(writer.stdin.take().unwrap(), "#!/bin/sh\n{script}").unwrap();
        assert!(writer.wait().unwrap().success());
        self.path().join("game.x86_64")
    }

    /// The built-in tower as the game, after `preamble`.
    pub fn served_tower(&self, preamble: &str) -> PathBuf {
        self.game(&format!("{preamble}\nexec '{TOWERCTL}' serve-tower \"$@\""))
    }

    /// The mock in tests/peers as the game.
    pub fn mock_game(&self, version: &str) -> PathBuf {
        let (environment, faults) = (INSTALLED.environment.display(), self.path().display());
        self.game(&format!(
            "export PYTHONPATH='{environment}/v3'\n\
             exec '{environment}/bin/python' -B '{ROOT}/tests/peers/mock_game.py' {version} \
             '{faults}' \"$@\""
        ))
    }

    /// Has the mock of that worker fail in each of these ways, one after another.
    pub fn order_faults(&self, worker: usize, faults: &str) {
        let order = self.path().join("order");
        fs::write(&order, faults).unwrap();
        fs::rename(order, self.path().join(worker.to_string())).unwrap();
    }
}
