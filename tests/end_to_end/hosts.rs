//! A home on a file system that other machines share, and a machine whose libtorch is wrong.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use serde_json::Value;

use crate::support::{Ran, Sandbox, is_alive, pid_of, wait_until};

#[test]
fn a_home_that_another_machine_supervises_is_refused_until_its_lease_lapses() {
    let sandbox = Sandbox::new();
    sandbox.ok("status");
    let (lease, supervisor) =
        (sandbox.home().path().join("supervisor.host"), sandbox.supervisor_pid().unwrap());

    wait_until("the supervisor to give way", || {
        fs::write(&lease, "login2").unwrap();
        !is_alive(supervisor)
    });

    sandbox.run("status").fails(1, "supervised from the machine login2");
    File::open(&lease).unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    sandbox.ok("status");
}

#[test]
fn the_pid_of_a_job_on_another_machine_is_neither_shown_nor_signalled() {
    let sandbox = Sandbox::new();
    sandbox.shell("far", "trap 'echo asked; exit' TERM; echo ready; sleep 600 & wait");
    sandbox.wait_for_output("far", "ready");
    let pid = pid_of(&sandbox.wait_for_job("far", "a pid", |entry| entry["pid"].is_u64()));
    sandbox.ok("supervisor stop");
    let record = sandbox.run_dir("far").path().join("job.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    (stored["launch"]["host"], stored["launch"]["boot"]) = ("login2".into(), "its boot".into());
    fs::write(record, stored.to_string()).unwrap();

    let entry = sandbox.job("far");
    assert_eq!(
        (&entry["state"], &entry["reason"]),
        (&"running".into(), &"it runs on login2".into())
    );
    assert!(entry["pid"].is_null() && is_alive(pid));

    sandbox.ok("kill far");
    assert!(
        sandbox.output("far").contains("asked"),
        "it was killed, and not asked through its files"
    );
}

#[test]
fn a_wrong_or_missing_libtorch_stops_only_training_and_names_the_fix() {
    let sandbox = Sandbox::new();
    let with_torch =
        |line| Ran::of(sandbox.command(line).env("LIBTORCH", sandbox.path().join("torch")));
    let build = |name: &str, flags: &[&str]| {
        let mut compiler = sandbox.program("cc");
        compiler.args([
            "-shared",
            "-x",
            "c",
            "/dev/null",
            "-o",
            &format!("torch/lib/{name}"),
            "-Wl,--no-as-needed",
        ]);
        Ran::of(compiler.args(flags)).ok();
    };
    fs::create_dir_all(sandbox.path().join("torch/lib")).unwrap();
    build("libtorch_cpu.so", &[]);
    fs::write(sandbox.path().join("torch/version.py"), "__version__ = '2.4.1+cu121'\n").unwrap();
    for line in ["start dqn", "pipeline"] {
        with_torch(line)
            .fails(1, "is version 2.4.1+cu121, which will not do. Run `pip install torch==2.11.0`");
    }

    fs::remove_file(sandbox.path().join("torch/version.py")).unwrap();
    build("libgone.so", &[]);
    build("libtorch_cpu.so", &["-Ltorch/lib", "-lgone"]);
    fs::remove_file(sandbox.path().join("torch/lib/libgone.so")).unwrap();
    with_torch("start dqn").fails(1, "libgone.so is not found. Run `pip install torch==2.11.0`");
    assert!(with_torch("doctor").stdout.contains("FAIL  device      training needs libtorch"));
    with_torch("exec --wait -- true").ok();
}
