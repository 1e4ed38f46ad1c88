//! A run directory is safe to share, and a job's files are as private as its caller's.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::support::{Ran, Sandbox, TOWERCTL, wait_until};

/// The files that hold `SECRET`, as text or as the list of its bytes.
fn leaks(sandbox: &Sandbox, folder: &Path) -> String {
    let mut grep = sandbox.program("grep");
    Ran::of(grep.args(["-rlE", "SECRET|83,69,67,82,69,84"]).arg(folder)).stdout
}

#[test]
fn secrets_are_kept_apart_and_only_until_the_job_is_done() {
    let sandbox = Sandbox::tiny();
    let with_secrets = |line: &str| {
        let mut command = sandbox.command(line);
        command.arg("--set=guard.command=true https://hooks.example/SECRET").env("MINE", "SECRET");
        command
    };
    Ran::of(&mut with_secrets("start dynamics --wait")).ok();
    Ran::of(&mut with_secrets("pipeline --phase demos --wait")).ok();
    let script = r#"echo "$MINE $0" >> seen; until [ -e go ]; do sleep 0.05; done"#;
    Ran::of(with_secrets("exec").args(["--", "sh", "-c", script, "--api-key=SECRET"])).ok();
    let seen = || fs::read_to_string(sandbox.path().join("seen")).unwrap_or_default();
    wait_until("the command", || !seen().is_empty());
    sandbox.ok("park exec");
    sandbox.ok("supervisor stop");
    assert_eq!(leaks(&sandbox, &sandbox.home().runs_dir()), "");

    fs::write(sandbox.path().join("go"), "").unwrap();
    sandbox.ok("resume exec");
    sandbox.ok("wait exec");

    assert_eq!(seen(), "SECRET --api-key=SECRET\n".repeat(2));
    assert_eq!(sandbox.home().secrets_dir().read_dir().unwrap().count(), 0);
}

#[test]
fn a_shared_run_resumes_with_the_variables_of_whoever_resumes_it() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", r#"echo "[$MINE]"; exec sleep 600"#);
    sandbox.wait_for_output("job", "[]");
    sandbox.ok("park job");
    fs::remove_dir_all(sandbox.home().secrets_dir()).unwrap();

    Ran::of(sandbox.command("resume job").env("MINE", "mine")).ok();

    sandbox.wait_for_output("job", "[mine]");
}

#[test]
fn secrets_that_an_earlier_release_left_in_a_run_directory_are_moved_out() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "[ -n \"$MINE\" ] && exit 3; exec sleep 600");
    sandbox.ok("park job");
    sandbox.ok("supervisor stop");
    fs::remove_dir_all(sandbox.home().secrets_dir()).unwrap();
    let folder = sandbox.run_dir("job").path().to_owned();
    let bytes = |text: &str| serde_json::json!({"Unix": text.as_bytes()});
    let directory = bytes(sandbox.path().to_str().unwrap());
    let caller = serde_json::json!({"format": 1, "directory": directory, "variables": [[bytes("MINE"), bytes("SECRET")]]});
    fs::write(folder.join("caller.json"), caller.to_string()).unwrap();
    let stored = fs::read_to_string(folder.join("run.toml")).unwrap();
    fs::write(folder.join("run.toml"), stored + "'guard.command' = 'echo SECRET $MINE > heard'\n")
        .unwrap();

    sandbox.ok("resume job");

    wait_until("the alert", || sandbox.heard() == "SECRET SECRET\n");
    assert_eq!(leaks(&sandbox, &folder), "");
}

#[test]
fn a_job_gets_its_callers_umask_and_not_the_supervisors() {
    let sandbox = Sandbox::new();
    for (umask, mode) in [("022", 0o644), ("077", 0o600), ("027", 0o640)] {
        let script = format!("umask {umask}; exec \"$0\" exec --wait -- touch {umask}");
        Ran::of(sandbox.program("sh").args(["-c", &script, TOWERCTL])).ok();
        let made = sandbox.path().join(umask).metadata().unwrap();
        assert_eq!(made.permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_job_on_a_disk_that_is_mounted_late_keeps_its_secrets() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("exec --name job -- sh -c");
    Ran::of(command.arg("echo $MINE; exec sleep 600").env("MINE", "mine")).ok();
    sandbox.wait_for_output("job", "mine");
    sandbox.ok("park job");
    let away = sandbox.path().join("away");
    for (from, to) in [(&sandbox.home().runs_dir(), &away), (&away, &sandbox.home().runs_dir())] {
        sandbox.ok("supervisor stop");
        fs::rename(from, to).unwrap();
        sandbox.ok("status");
    }

    sandbox.ok("resume job");

    sandbox.wait_for_output("job", "mine\nmine");
}
