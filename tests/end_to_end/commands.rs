//! The command line's manners: pipes, terminals and listings.

use std::{fs, process::Stdio};

use towerctl_supervisor::{Client, JobAction};

use crate::support::{Pty, Sandbox, TOWERCTL};

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "echo step 1: loss=1");
    sandbox.ok("wait job");
    let lines =
        "status|status --json|logs job|logs job --events|metrics job|wait job|completions zsh";
    for line in lines.split('|') {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let ran = sandbox.command(line).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(ran.status.success() && ran.stderr.is_empty(), "{line}: {ran:?}");
    }
}

#[test]
fn waiting_draws_a_bar_on_a_terminal_and_plain_lines_in_a_pipe() {
    let sandbox = Sandbox::new();
    let line = "exec --wait --set stop.time=1s -- sleep 600";
    let piped = sandbox.ok(line);
    assert!(piped.contains("exec: running") && piped.contains("exec: done"), "{piped}");
    assert!(!piped.contains(['\x1b', '\r']), "{piped:?}");

    let mut pty = Pty::start(&sandbox, line);
    assert_eq!(pty.exit_code(), 0);
    pty.wait_for("exec-2: done");
    let drawn = pty.received();
    assert!(drawn.contains("] exec-2: running"), "{drawn:?}");
}

#[test]
fn following_a_log_ends_with_the_job() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "echo one; sleep 0.5; echo two");
    assert_eq!(sandbox.ok("logs job --follow"), "one\ntwo\n");
}

#[test]
fn metrics_are_one_line_through_roll_backs_and_cut_lines() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name job --wait -- true");
    let point = |step: u64| format!("{{\"step\":{step},\"loss\":1}}\n");
    let back = |step: u64| format!("{{\"step\":{step},\"resumed\":true}}\n");
    let cut = "{\"step\":9,\"lo".to_owned();
    let lines = [point(1), point(2), point(3), back(2), point(3), back(1), point(2), cut];
    fs::write(sandbox.run_dir("job").metrics_path(), lines.concat()).unwrap();
    let steps = |line| -> Vec<_> {
        sandbox.json(line).as_array().unwrap().iter().map(|point| point["step"].clone()).collect()
    };
    assert_eq!(steps("metrics job"), [1, 2]);
    assert_eq!(steps("metrics job --abandoned"), [1, 2, 3, 3, 2]);
}

#[test]
fn every_command_leaves_out_what_a_falling_step_abandons() {
    let sandbox = Sandbox::new();
    let lines = [
        r#"{"step":1,"loss":9,"test":5}"#,
        r#"{"step":2,"loss":NaN}"#,
        r#"{"step":3,"loss":7,"test":1}"#,
        r#"{"step":2,"loss":8}"#,
        r#"{"step":2,"resumed":true}"#,
    ];
    let file = sandbox.run_dir("job").metrics_path();
    sandbox.shell("job", &format!("echo '{}' >> {}", lines.join("\n"), file.display()));
    sandbox.ok("wait job");

    let points = sandbox.ok("metrics job");
    assert_eq!(points, "step,time,name,value\n1,,loss,9.0\n1,,test,5.0\n2,,loss,8.0\n");
    let status = &sandbox.json("status job")[0];
    assert_eq!(status["step"], 2);
    assert_eq!(status["metrics"], serde_json::json!({"loss": 8.0, "test": 5.0}));
    assert_eq!(sandbox.json("compare job")[0]["metrics"]["test"]["mean"], 5.0);
    sandbox.ok("plot job -o job.svg");
    assert!(!fs::read_to_string(sandbox.path().join("job.svg")).unwrap().contains("NaN)"));
}

#[test]
fn jobs_are_archived_and_deleted_only_at_rest() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "sleep 600");
    let listed = |line| sandbox.json(line).as_array().unwrap().len();
    sandbox.run("archive job").fails(1, "park or stop it first");
    sandbox.run("delete job").fails(1, "still running");

    sandbox.ok("stop job");
    sandbox.ok("archive job");
    assert_eq!((listed("status"), listed("status --all")), (0, 1));
    sandbox.ok("delete job");
    assert_eq!(listed("status --all"), 0);
    assert!(!sandbox.run_dir("job").path().exists());
}

#[test]
fn a_polling_client_keeps_up_with_changes_deletions_and_a_new_supervisor() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name old --wait -- true");
    let mut client = Client::new(sandbox.home()).with_program(TOWERCTL);
    let mut overview = client.overview().unwrap();
    let mut listed = |client: &mut Client| -> Vec<_> {
        client.refresh(&mut overview).unwrap();
        overview.jobs.iter().map(|job| format!("{} {}", job.name, job.archived)).collect()
    };
    let old = "old".parse().unwrap();

    sandbox.ok("exec --name new --wait -- true");
    client.act(&old, JobAction::Archive).unwrap();
    assert_eq!(listed(&mut client), ["old true", "new false"]);
    client.act(&old, JobAction::Delete).unwrap();
    assert_eq!(listed(&mut client), ["new false"]);
    sandbox.ok("supervisor stop");
    sandbox.ok("archive new");
    assert_eq!(listed(&mut client), ["new true"]);
}

#[test]
fn the_machine_view_counts_each_jobs_processes() {
    let sandbox = Sandbox::new();
    sandbox.shell("job", "sleep 600");
    sandbox.wait_for_job("job", "memory", |job| job["usage"]["memory_bytes"].as_u64() > Some(0));
    assert!(sandbox.json("machine")["disk"]["free_bytes"].as_u64() > Some(0));
    assert!(sandbox.ok("completions bash").contains("restart-worker"));
}
