//! A full disk, a read-only home, a cut checkpoint and a NaN: a clear message, and nothing lost.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
};

use rustix::{
    process::{Pid, Resource, Rlimit, prlimit},
    thread::{CapabilitySet, remove_capability_from_bounding_set},
};
use towerctl_kinds::RunFile;
use towerctl_run::{EventKind, checkpoint::WEIGHTS_FILE};

use crate::support::{Ran, Sandbox, pid_of, wait_until, with_guard_command};

/// Job `ppo`, paused, with one checkpoint. Returns its step too.
fn paused_after_a_save() -> (Sandbox, u64) {
    let sandbox = Sandbox::with_classifier();
    Ran::of(with_guard_command(&mut sandbox.command("start ppo"))).ok();
    sandbox.wait_for_step("ppo", 1);
    sandbox.ok("pause ppo");
    sandbox.ok("save ppo");
    let step = sandbox.saved_steps("ppo")[0];
    (sandbox, step)
}

/// To the process, a disk that is full beyond this file size.
fn limit_file_size(pid: u32, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, maximum: None };
    prlimit(Pid::from_raw(pid as i32), Resource::Fsize, limit).unwrap();
}

#[test]
fn a_save_that_fills_the_disk_parks_the_job_with_its_last_checkpoint() {
    let (sandbox, step) = paused_after_a_save();
    sandbox.ok("step ppo");
    limit_file_size(pid_of(&sandbox.job("ppo")), Some(1 << 20));

    sandbox.run("save ppo").fails(1, "Free some space");

    assert_eq!(sandbox.job("ppo")["state"], "parked");
    assert_eq!(fs::read_dir(sandbox.run_dir("ppo").checkpoints_dir()).unwrap().count(), 1);
    sandbox.ok("checkpoints verify");
    sandbox.ok("resume ppo");
    sandbox.wait_for_step("ppo", step + 2);
}

#[test]
fn a_supervisor_that_can_write_nothing_still_answers_and_catches_up_later() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "while [ ! -e go ]; do sleep 0.05; done");
    let pid = sandbox.supervisor_pid().unwrap();
    limit_file_size(pid, Some(0));

    sandbox.run("exec --name new -- true").fails(1, "new was not started: cannot write");
    sandbox.run("pause job").fails(1, "control.json");
    fs::write(sandbox.path().join("go"), "").unwrap();
    sandbox.ok("wait job");

    assert!(!sandbox.run_dir("new").path().exists());
    limit_file_size(pid, None);
    sandbox.ok("exec --name new --wait -- true");
    assert!(
        fs::read_to_string(sandbox.run_dir("job").path().join("job.json"))
            .unwrap()
            .contains("done")
    );
}

#[test]
fn a_job_waits_in_the_queue_while_the_disk_is_low() {
    let sandbox = Sandbox::new();
    sandbox.ok("start demos --set guard.disk=1000PB");
    let job = sandbox.job("demos");
    assert_eq!(job["state"], "queued");
    assert!(job["reason"].as_str().unwrap().starts_with("waiting for disk space"), "{job}");
    sandbox.ok("park demos");
    assert_eq!(sandbox.job("demos")["state"], "parked");
}

#[test]
fn a_trainer_parks_before_the_disk_is_full() {
    let (sandbox, step) = paused_after_a_save();
    sandbox.ok("park ppo");
    // The queue goes by the limit that it knows, so to it the space runs out after the start.
    let run = sandbox.run_dir("ppo");
    let mut file = RunFile::read(&run).unwrap();
    file.settings = file.settings.with(&["guard.disk=1000PB".parse().unwrap()]).unwrap();
    file.write(&run).unwrap();

    sandbox.ok("resume ppo");

    let job = sandbox.wait_for_state("ppo", "parked");
    assert!(job["reason"].as_str().unwrap().contains("below guard.disk"), "{job}");
    assert!(sandbox.heard().contains("low_disk only "), "{}", sandbox.heard());
    assert!(job["saved_step"] == job["step"] && job["step"].as_u64() >= Some(step), "{job}");
}

#[test]
fn a_read_only_home_is_refused_and_can_still_be_read() {
    let sandbox = Sandbox::new();
    // Root ignores modes, unless it gives this up. That holds for what this thread starts.
    remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).ok();
    sandbox.ok("exec --name job --wait -- echo loss=1");
    sandbox.ok("supervisor stop");
    let home = sandbox.home();
    let set_mode = |mode| fs::set_permissions(home.path(), Permissions::from_mode(mode)).unwrap();

    set_mode(0o500);
    let (refused, log) = (sandbox.run("exec -- true"), sandbox.run("logs job"));
    set_mode(0o700);

    refused.fails(1, "it must be a folder that you can write to");
    assert_eq!(log.ok(), "loss=1\n");
    assert_eq!(sandbox.job("job")["state"], "done");
}

#[test]
fn a_cut_checkpoint_is_found_and_the_job_falls_back_to_the_one_before() {
    let (sandbox, step) = paused_after_a_save();
    sandbox.ok("step ppo");
    sandbox.ok("park ppo");
    let weights = sandbox.weights("ppo:latest");
    let path = sandbox.json("checkpoints show ppo:latest")["path"].as_str().unwrap().to_owned();
    File::options()
        .write(true)
        .open(format!("{path}/{WEIGHTS_FILE}"))
        .unwrap()
        .set_len(999)
        .unwrap();

    let verified = sandbox.run("checkpoints verify");
    assert!(verified.stdout.contains("999 bytes instead of"), "{verified:?}");
    verified.fails(1, "1 of 3 checkpoints are damaged");

    sandbox.ok("resume ppo");
    sandbox.ok("pause ppo");
    assert_eq!(sandbox.saved_steps("ppo"), [step]);
    assert!(sandbox.said("ppo", EventKind::Alert)[0].contains("damaged"));
    sandbox.ok("step ppo");
    sandbox.ok("save ppo");
    assert!(sandbox.weights("ppo:latest") == weights, "the lost update is made again");
}

#[test]
fn a_nan_fails_the_job_which_saves_the_last_good_update() {
    let (sandbox, step) = paused_after_a_save();
    // Between two updates, so that the very next one has the new rate.
    sandbox.ok("step ppo");
    sandbox.ok("adjust ppo rate=1e30");
    sandbox.ok("resume ppo");

    sandbox.run("wait ppo").fails(1, "at update");

    assert_eq!(
        (sandbox.saved_steps("ppo"), &sandbox.job("ppo")["restarts"]),
        (vec![step, step + 1], &0.into())
    );
    let is_guard =
        |event: &towerctl_run::Event| event.details.get("rule") == Some(&"non_finite".into());
    assert!(sandbox.events("ppo").iter().any(is_guard));
    sandbox.ok("adjust ppo rate=1e-4");
    sandbox.ok("resume ppo");
    sandbox.wait_for_step("ppo", step + 8);
    assert_eq!(sandbox.heard().matches("at update").count(), 1, "{}", sandbox.heard());
}

#[test]
fn a_trainer_that_fails_saves_the_last_good_update() {
    let sandbox = Sandbox::tiny();
    sandbox.ok("start demos --set stop.updates=none");
    sandbox.wait_for_step("demos", 1);
    sandbox.ok("pause demos");
    let step = sandbox.job("demos")["step"].as_u64().unwrap();
    fs::remove_dir_all(sandbox.home().recordings_dir()).unwrap();
    fs::write(sandbox.home().recordings_dir(), "no folder").unwrap();
    sandbox.ok("resume demos");
    wait_until("a checkpoint", || sandbox.saved_steps("demos") == [step]);
}
