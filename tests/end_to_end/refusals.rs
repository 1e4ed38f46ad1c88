//! Mistakes get a clear message before anything starts, and leave nothing behind.

use std::fs;

use crate::support::Sandbox;

#[track_caller]
fn assert_no_job(sandbox: &Sandbox) {
    assert_eq!(sandbox.json("status"), serde_json::json!([]));
    assert_eq!(fs::read_dir(sandbox.home().runs_dir()).unwrap().count(), 0);
}

#[test]
fn bad_names_settings_inputs_and_data_are_refused() {
    let sandbox = Sandbox::new();
    let broken = sandbox.path().join("broken/1_500000000_0_4.1");
    fs::create_dir_all(&broken).unwrap();
    fs::write(broken.join("actions.json"), "[1, 2").unwrap();
    for (line, message) in [
        ("start demos --name ../x", "cannot name a job"),
        ("exec --name a/b -- true", "cannot name a job"),
        ("start teleport", "possible values: demos"),
        ("start ppo --set stop.updtes=3", "the nearest valid key is stop.updates"),
        ("start ppo --set gamma=2", "a number from 0 to 1"),
        ("pipeline --set low.stop.time=soon", "with its unit"),
        ("start ppo", "Run `towerctl start classifier`"),
        ("start finetune", "Run `towerctl start clone`"),
        ("pipeline --phase low", "no prior checkpoint"),
        ("start eval --from nowhere", "no checkpoint has the tag or id \"nowhere\""),
        ("start classifier", "labels"),
        ("start clone --set data.recordings=broken", "actions.json"),
        ("pipeline --set data.recordings=broken", "actions.json"),
        ("start classifier --set data.labels=missing", "missing"),
    ] {
        sandbox.run(line).fails(2, message);
    }
    sandbox.run("pause nobody").fails(1, "no job is called nobody");
    assert_no_job(&sandbox);
    assert_eq!(fs::read_to_string(broken.join("actions.json")).unwrap(), "[1, 2");
}

#[test]
fn a_taken_name_is_refused_and_the_first_job_is_untouched() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name job --wait -- echo first");
    sandbox.run("exec --name job -- echo second").fails(2, "already called job");
    assert_eq!(sandbox.output("job"), "first\n");
}

#[test]
fn config_toml_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::tiny();
    let read = |text: &str| {
        fs::write(sandbox.home().config_path(), text).unwrap();
        sandbox.run("settings ppo")
    };
    let clean = read("[ppo]\nsteps = 7\n").ok();
    assert_eq!(read("\u{feff}[ppo]\r\nsteps = 7\r\n").ok(), clean);
    read("[ppo]\nsteps = 7\nstesp = 8\n").fails(2, "config.toml:3: unknown key \"stesp\"");
}

#[test]
fn a_buffer_or_rollout_that_cannot_fit_in_memory_is_refused() {
    let sandbox = Sandbox::new();
    let slurm = "--set launcher=slurm --set slurm.memory=1GB";
    let tower = "start dqn --set problem=tower --set max_steps=1e12";
    for (line, message) in [
        (
            format!("{tower} --set recurrence=true --set buffer_size=4e6"),
            "needs 25.5 TB of memory for its replay buffer",
        ),
        (
            format!("{tower} {slurm} --sweep buffer_size=1000,1e5"),
            "needs 4.3 GB of memory for its replay buffer and the copy that is saved, and \
             slurm.memory is 1.0 GB. Lower buffer_size",
        ),
        (format!("start gail {slurm} --set steps=4000"), "2.8 GB of memory for its rollout"),
        (format!("pipeline {slurm} --set tail.steps=4000"), "Lower steps or env.workers"),
        (
            format!("start decision-focused {slurm} --set instances=1e3 --set trajectories=1e4"),
            "6.4 GB of memory for its trajectories",
        ),
    ] {
        sandbox.run(&line).fails(2, message);
    }
    assert_no_job(&sandbox);
}
