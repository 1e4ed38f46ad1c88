//! Homes and run directories that the user has copied, renamed or linked.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Ran, Sandbox, is_alive, pid_of, wait_until};

fn copy(sandbox: &Sandbox, from: &str, to: &str) {
    // It fails over a heartbeat's temporary file that has gone meanwhile, and copies the rest.
    Ran::of(sandbox.program("cp").args(["-a", from, to]));
}

#[test]
fn a_copy_neither_touches_the_jobs_of_its_original_nor_runs_unasked() {
    let sandbox = Sandbox::new();
    sandbox.configure("exec.restart.limit = 3");
    let pid = sandbox.sleeper("job");
    copy(&sandbox, "home", "backup");
    copy(&sandbox, "home/runs/job", "home/runs/job.bak");
    sandbox.ok("supervisor stop");

    for copy in ["job --home backup", "job.bak"] {
        let entry = sandbox.job(copy);
        assert_eq!(entry["state"], "parked", "{entry}");
        assert!(entry["reason"].as_str().unwrap().contains("a copy"), "{entry}");
        sandbox.ok(&format!("kill {copy}"));
    }

    assert!(is_alive(pid) && pid_of(&sandbox.job("job")) == pid);
    sandbox.ok("resume job.bak");
    let resumed = sandbox.wait_for_job("job.bak", "a pid", |entry| entry["pid"].is_u64());
    assert!(is_alive(pid) && pid_of(&resumed) != pid);
}

#[test]
fn a_copied_home_starts_no_phase_of_its_pipeline() {
    let sandbox = Sandbox::tiny();
    sandbox.ok("pipeline --set demos.guard.disk=1000PB");
    wait_until("the first phase", || sandbox.run("status demos").code == Some(0));
    copy(&sandbox, "home", "backup");

    let pending = |home: &str| {
        sandbox.json(&format!("pipeline --status --home {home}"))["phases"][1]["pending"].clone()
    };

    assert_eq!([pending("home"), pending("backup")], [true, false]);
}

#[test]
fn a_renamed_run_resumes_and_keeps_its_tags_and_dependants() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo");
    sandbox.wait_for_step("ppo", 1);
    sandbox.ok("park ppo");
    let step = sandbox.job("ppo")["step"].as_u64().unwrap();
    sandbox.ok("checkpoints tag ppo:latest keep");
    sandbox.ok("supervisor stop");
    for (old, new) in [("ppo", "new"), ("classifier", "eyes")] {
        fs::rename(sandbox.run_dir(old).path(), sandbox.run_dir(new).path()).unwrap();
    }
    copy(&sandbox, "home/runs/new", "home/runs/spare");

    sandbox.ok("checkpoints verify");
    assert_eq!(sandbox.json("checkpoints show keep")["job"], "new");
    sandbox.run("delete new").fails(1, "tagged keep");
    sandbox.ok("delete spare");
    sandbox.ok("checkpoints untag classifier");
    sandbox.run("delete eyes").fails(1, "needed by new");

    sandbox.ok("resume new");
    sandbox.wait_for_step("new", step + 1);
    assert!(sandbox.output("new").contains("resumed from"));
}

#[test]
fn deleting_a_job_that_is_a_link_frees_what_it_leads_to() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name job --wait -- true");
    let link = sandbox.run_dir("job").path().to_owned();
    let other_disk = sandbox.path().join("other");
    fs::create_dir(&other_disk).unwrap();
    fs::rename(&link, other_disk.join("job")).unwrap();
    symlink(other_disk.join("job"), &link).unwrap();

    sandbox.ok("delete job");

    assert!(!link.is_symlink());
    wait_until("its files to go", || other_disk.read_dir().unwrap().count() == 0);
}

#[test]
fn a_copy_that_leads_to_the_originals_files_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    fs::create_dir(sandbox.path().join("other")).unwrap();
    symlink(sandbox.path().join("other"), sandbox.home().runs_dir()).unwrap();
    let pid = sandbox.sleeper("job");
    copy(&sandbox, "home", "linked");
    Ran::of(sandbox.program("cp").args(["-al", "home", "snapshot"]));

    sandbox.run("kill job --home linked").fails(1, "another home's supervisor");
    sandbox.run("kill job --home snapshot").fails(1, "made of hard links");

    assert_eq!(pid_of(&sandbox.job("job")), pid);
}
