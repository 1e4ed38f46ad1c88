//! The Python programs in tests/peers, and stand-ins for Unity's binary.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde::de::DeserializeOwned;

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

    /// Gives every program a `python` with the present NumPy, torch, the modules of tests/python,
    /// and the package as the wheel lays it out.
    pub fn with_python(mut self) -> Self {
        let site = self.path().join("site");
        fs::create_dir(&site).unwrap();
        Ran::of(self.program("cp").arg("-r").arg(format!("{ROOT}/src/python/towerctl")).arg(&site))
            .ok();
        let library = env::current_exe().unwrap().with_file_name("libtowerctl_python.so");
        symlink(library, site.join("towerctl/_native.abi3.so")).unwrap();

        let Installation { environment, torch } = &*INSTALLED;
        let tests = Path::new(ROOT).join("tests/python");
        let modules = [&site, &tests, &environment.join("present"), torch];
        self.set_variable("PYTHONPATH", env::join_paths(modules).unwrap());
        let others = env::var_os("PATH").unwrap_or_default();
        let programs = [environment.join("bin")].into_iter().chain(env::split_paths(&others));
        self.set_variable("PATH", env::join_paths(programs).unwrap());
        self.set_variable("PYTHONDONTWRITEBYTECODE", "1");
        self
    }

    /// That `python`, with its `options` and a file of tests/python.
    pub fn python(&self, options: &str, file: &str) -> Command {
        let mut command = self.program("python");
        command
            .args(options.split_whitespace())
            .arg(Path::new(ROOT).join("tests/python").join(file));
        command
    }

    /// What tests/python/run_export.py prints.
    #[track_caller]
    pub fn run_export<T: DeserializeOwned>(&self, arguments: &[&str]) -> T {
        let printed = Ran::of(self.python("", "run_export.py").args(arguments)).ok();
        serde_json::from_str(&printed).unwrap()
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
