//! Supervising a command of the user's.

use std::fs;

use procfs::process::Process;
use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, pid_of, wait_until, with_guard_command};

/// Leaves a grandchild in a session of its own, with no variables but the test's marker.
const WITH_ESCAPEE: &str = "(setsid env -i TOWERCTL_TEST_SANDBOX=$TOWERCTL_TEST_SANDBOX \
                            sh -c 'echo ready; exec sleep 600' &); sleep 600";

#[test]
fn printed_and_appended_numbers_become_curves() {
    let sandbox = Sandbox::new();
    sandbox.shell(
        "job",
        r#"echo '{"step": 1, "=own": 5}' >> "$TOWERCTL_RUN_DIR/metrics.jsonl"
           echo 'step 1: loss=0.5'; echo 'start=10 floor=3'; printf 'step 2: loss=0.25'"#,
    );
    sandbox.ok("wait job");

    let csv = sandbox.ok("metrics job");
    let without_time = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        format!("{} {} {}", cells[0], cells[2], cells[3])
    };
    let points: Vec<_> = csv.lines().map(without_time).collect();
    let expected =
        "step name value|1 '=own 5.0|1 loss 0.5|1 start 10.0|1 gained 3.0|1 floor 13.0|2 loss 0.25";
    assert_eq!(points.join("|"), expected);
    let job = sandbox.job("job");
    assert_eq!((&job["step"], &job["exit_code"]), (&2.into(), &0.into()));
    assert_eq!(job["metrics"]["loss"], 0.25);
}

#[test]
fn output_is_not_held_back_by_buffering() {
    let sandbox = Sandbox::new();
    // Into a pipe, sed would keep its line until it ends.
    sandbox.shell("job", "(echo first; sleep 600) | sed s/first/seen/");
    sandbox.wait_for_output("job", "seen\n");
    assert_eq!(sandbox.ok("logs job"), "seen\n");
}

#[test]
fn a_job_gets_its_own_callers_folder_and_variables_and_its_arguments_unread() {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.command("status").env("OTHER", "the supervisor's")).ok();
    let folder = sandbox.path().join("work");
    fs::create_dir(&folder).unwrap();
    let mut command = sandbox.command("exec --name job --wait -- sh -c");
    command.args([r#"echo "${PWD##*/} $MINE [$OTHER] $0""#, "$(date); --wait"]);

    Ran::of(command.current_dir(folder).env("MINE", "mine")).ok();

    assert_eq!(sandbox.output("job"), "work mine [] $(date); --wait\n");
}

#[test]
fn a_failing_command_is_not_run_twice_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "echo the cause; exit 3");
    sandbox.run("wait job").fails(1, "exited with status 3\n  | the cause");
    let job = sandbox.job("job");
    assert_eq!((&job["exit_code"], &job["restarts"]), (&3.into(), &0.into()));
}

#[test]
fn crashes_are_retried_up_to_the_limit_and_then_the_users_command_hears_of_it() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("exec --set restart.limit=2 --set restart.backoff=10ms");
    Ran::of(with_guard_command(&mut command).args(["--wait", "--", "false"]))
        .fails(1, "3 crashes in a row");

    assert_eq!(sandbox.job("exec")["restarts"], 2);
    assert!(sandbox.said("exec", EventKind::Crashed)[1].contains("after 20ms"));
    wait_until("the alert", || sandbox.heard().starts_with("failed exec failed: it exited with"));
}

#[test]
fn the_users_command_hears_of_any_failure_with_the_jobs_variables_and_as_data() {
    let sandbox = Sandbox::new();
    // This supervisor lacks the variable that the command needs.
    sandbox.ok("status");

    let program = ["python3", "-c", "raise Exception('$(touch ran)')"];
    Ran::of(with_guard_command(&mut sandbox.command("exec")).arg("--").args(program)).ok();

    wait_until("the alert", || sandbox.heard().contains("Exception: $(touch ran)"));
    assert!(!sandbox.path().join("ran").exists());
}

#[test]
fn an_appended_line_that_is_no_metric_is_reported_once() {
    let sandbox = Sandbox::new();
    let line = r#"echo '{"loss": 1}' >> "$TOWERCTL_RUN_DIR/metrics.jsonl""#;
    sandbox.shell("job", &format!("{line}; {line}"));
    sandbox.ok("wait job");
    let [warning] = &sandbox.said("job", EventKind::Warning)[..] else { panic!("not one warning") };
    assert!(warning.contains("passed over"), "{warning}");
}

#[test]
fn pause_freezes_the_whole_tree_and_park_leaves_none_of_it() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", WITH_ESCAPEE);
    sandbox.wait_for_output("job", "ready");
    let frozen = || {
        let state =
            |pid| Process::new(pid as i32).and_then(|found| found.stat()).map(|stat| stat.state);
        sandbox.processes().into_iter().filter(|&pid| state(pid).is_ok_and(|s| s == 'T')).count()
    };
    let ours = || sandbox.processes().len() - ["supervisor", "keeper"].len();

    assert!(sandbox.ok("pause job").contains("frozen"));
    wait_until("the tree to freeze", || frozen() == ours() && frozen() >= 2);
    sandbox.ok("resume job");
    wait_until("the tree to thaw", || frozen() == 0);
    sandbox.run("save job").fails(1, "is a command");

    sandbox.ok("pause job");
    sandbox.ok("park job");
    assert_eq!(sandbox.job("job")["state"], "parked");
    sandbox.assert_only_the_supervisor_is_left();

    sandbox.ok("resume job");
    sandbox.wait_for_output("job", "ready\nready");
}

#[test]
fn stop_lets_a_command_save_and_kill_does_not_ask() {
    let sandbox = Sandbox::new();
    sandbox.shell("polite", "trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait");
    sandbox.shell("stubborn", &format!("trap '' TERM; {WITH_ESCAPEE}"));
    for (job, verb) in [("polite", "stop"), ("stubborn", "kill")] {
        sandbox.wait_for_output(job, "ready");
        sandbox.ok(&format!("{verb} {job}"));
        assert_eq!(sandbox.job(job)["state"], "stopped");
    }
    assert!(sandbox.output("polite").contains("saved"));
    assert_eq!(sandbox.job("stubborn")["exit_code"], 137);
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn a_supervisor_that_a_job_started_outlives_that_job() {
    let sandbox = Sandbox::new();
    let towerctl = crate::support::TOWERCTL;
    sandbox.shell("job", &format!("'{towerctl}' supervisor stop; '{towerctl}' exec -- sleep 600"));
    wait_until("the job to end", || sandbox.run_dir("job").exit_path().exists());

    let second = sandbox.wait_for_job("exec", "a pid", |job| job["pid"].is_u64());
    assert!(crate::support::is_alive(pid_of(&second)));
    assert_eq!(
        (&second["state"], &sandbox.job("job")["state"]),
        (&"running".into(), &"done".into())
    );
}
