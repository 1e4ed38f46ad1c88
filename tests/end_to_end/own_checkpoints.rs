//! The checkpoints that a user's command saves.

use std::fs;

use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, wait_until};

fn exec(sandbox: &Sandbox, options: &str, script: &str) -> Ran {
    fs::write(sandbox.path().join("train.sh"), script).unwrap();
    let mut command =
        sandbox.command(&format!("exec --name job --set checkpoints=ckpt/* {options}"));
    Ran::of(command.args(["--set", "resume.args=--from {checkpoint}", "--", "sh", "train.sh"]))
}

#[test]
fn a_crashed_program_gets_its_newest_whole_checkpoint_and_no_older_runs() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path().join("ckpt")).unwrap();
    fs::write(sandbox.path().join("ckpt/step-900.json"), "{}").unwrap();
    sandbox.ok("status");
    let script = r#"[ "$1" ] && { echo "got $2"; exit; }
        echo '{}' > 'ckpt/step-10 $(touch ran).json'; printf '{"cut' > ckpt/step-20.json
        echo '{}' > ckpt/optimizer-10.json; exit 1"#;

    exec(&sandbox, "--set restart.limit=1 --set restart.backoff=10ms --wait", script).ok();

    assert!(sandbox.output("job").ends_with("ckpt/step-10 $(touch ran).json\n"));
    assert_eq!(sandbox.saved_steps("job"), [10, 10]);
    assert!(!sandbox.path().join("ran").exists());
}

#[test]
fn after_a_power_cut_it_goes_on_from_a_checkpoint_that_was_never_listed() {
    let sandbox = Sandbox::new();
    let script = r#"[ "$1" ] && { echo "got $2"; exit; }; echo ready; sleep 600"#;
    exec(&sandbox, "", script).ok();
    sandbox.wait_for_output("job", "ready");
    sandbox.reboot(&["job"]);
    fs::create_dir_all(sandbox.path().join("ckpt/checkpoint-5")).unwrap();
    fs::write(sandbox.path().join("ckpt/checkpoint-5/state"), "5").unwrap();

    sandbox.ok("wait job");
    assert!(sandbox.output("job").ends_with("ckpt/checkpoint-5\n"));
}

#[test]
fn its_files_are_never_touched_and_a_pin_outlasts_them() {
    let sandbox = Sandbox::new();
    let script =
        "mkdir ckpt; echo first > ckpt/last; for i in 1 2 3 4 5 6; do echo $i > ckpt/model_$i; done
                  until [ -e go ]; do sleep 0.05; done; echo second > ckpt/last; rm ckpt/model_1";
    exec(&sandbox, "", script).ok();
    wait_until("the checkpoints", || sandbox.saved_steps("job").len() == 7);
    sandbox.ok("checkpoints pin job:0");
    let pinned = sandbox.json("checkpoints show job:0")["id"].as_str().unwrap().to_owned();
    fs::write(sandbox.path().join("go"), "").unwrap();
    sandbox.ok("wait job");

    let read = |reference: &str| {
        fs::read_to_string(
            sandbox.json(&format!("checkpoints show {reference}"))["path"].as_str().unwrap(),
        )
    };
    assert_eq!([read(&pinned).unwrap(), read("job:latest").unwrap()], ["first\n", "second\n"]);
    sandbox.ok("checkpoints verify");
    assert!(sandbox.ok("checkpoints prune").contains("removed 0"));
    sandbox.run("checkpoints remove job:3").fails(1, "never deletes");
    sandbox.ok(&format!("checkpoints unpin {pinned}"));
    sandbox.ok("delete job");
    assert_eq!(fs::read_dir(sandbox.path().join("ckpt")).unwrap().count(), 6);
}

#[test]
fn a_program_whose_only_checkpoint_is_lost_does_not_start_over_unasked() {
    let sandbox = Sandbox::new();
    exec(&sandbox, "", "mkdir -p ckpt; echo '{}' > ckpt/last.json; echo ready; sleep 600").ok();
    sandbox.wait_for_output("job", "ready");
    sandbox.ok("park job");
    fs::write(sandbox.path().join("ckpt/last.json"), "{").unwrap();

    sandbox.ok("resume job --no-wait");
    sandbox.run("wait job").fails(1, "last.json is cut short, overwritten or gone");

    sandbox.ok("resume job");
    sandbox.wait_for_output("job", "ready\nready");
}

#[test]
fn what_another_script_in_its_folder_saves_is_not_its_own() {
    let sandbox = Sandbox::new();
    exec(&sandbox, "", "mkdir ckpt; echo 1 > ckpt/model_1; while :; do sleep 1; done").ok();
    wait_until("its own", || sandbox.saved_steps("job") == [1]);
    fs::write(sandbox.path().join("other.sh"), "echo 2 > ckpt/model_2; while :; do sleep 1; done")
        .unwrap();
    sandbox.ok("exec -- sh other.sh");

    wait_until("the warning", || !sandbox.said("job", EventKind::Warning).is_empty());
    assert_eq!(sandbox.saved_steps("job"), [1]);
}
