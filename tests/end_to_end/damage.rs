//! A damaged file neither keeps a job from being ended nor costs it its last good checkpoint.

use std::fs;

use towerctl_run::{Inputs, checkpoint::WEIGHTS_FILE};

use crate::support::{Sandbox, is_alive};

#[test]
fn a_running_job_can_be_ended_whichever_of_its_files_is_damaged() {
    let sandbox = Sandbox::new();
    let files = ["run.toml", "job.json", "control.json", "status.json", "keeper.json"];
    let jobs: Vec<_> = (files.iter().flat_map(|&file| [(file, "stop"), (file, "kill")]))
        .map(|(file, verb)| (file, verb, format!("{verb}-{file}")))
        .collect();
    let pids: Vec<_> = jobs.iter().map(|(.., job)| sandbox.sleeper(job)).collect();
    sandbox.ok("supervisor stop");
    for (file, _, job) in &jobs {
        fs::write(sandbox.run_dir(job).path().join(file), "").unwrap();
    }

    for ((_, verb, job), pid) in jobs.iter().zip(pids) {
        assert_eq!(sandbox.job(job)["state"], "running", "{job}");
        assert!(is_alive(pid), "{job}");
        sandbox.ok(&format!("{verb} {job}"));
        assert_eq!(sandbox.job(job)["state"], "stopped", "{job}");
    }

    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn a_mended_run_file_is_taken_up_at_once() {
    let sandbox = Sandbox::new();
    sandbox.sleeper("job");
    sandbox.ok("park job");
    sandbox.ok("supervisor stop");
    let path = sandbox.run_dir("job").path().join("run.toml");
    let sound = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("{sound}oops")).unwrap();
    sandbox.run("resume job").fails(1, "run.toml");

    fs::write(&path, sound).unwrap();

    sandbox.ok("resume job");
    sandbox.wait_for_job("job", "a pid", |entry| entry["pid"].is_u64());
}

#[test]
fn a_lease_that_a_power_cut_has_emptied_locks_nobody_out() {
    let sandbox = Sandbox::new();
    sandbox.ok("status");
    for remains in ["", "\0\0\0\0"] {
        sandbox.ok("supervisor stop");
        fs::write(sandbox.home().path().join("supervisor.host"), remains).unwrap();
        assert!(sandbox.ok("status").starts_with("No jobs"));
    }
}

#[test]
fn prune_and_remove_leave_a_job_its_newest_good_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.configure("checkpoint.keep = 2");
    sandbox.sleeper("job");
    for step in 1..=4 {
        let saved = sandbox.save_dummy("job", step, step as f64, Inputs::new());
        if step > 2 {
            fs::write(saved.path(&sandbox.home()).join(WEIGHTS_FILE), "").unwrap();
        }
    }
    sandbox.ok("stop job");

    sandbox.ok("checkpoints prune job");

    assert_eq!(sandbox.saved_steps("job"), [2, 3, 4]);
    sandbox.run("checkpoints remove job:2").fails(1, "has no other that is whole");
    sandbox.ok("checkpoints remove job:4");
}
