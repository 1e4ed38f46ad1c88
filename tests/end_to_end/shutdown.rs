//! How a user's program is asked to end.

use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, wait_until};

const SAVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/saves_on_signal.py");

/// Runs a bash script in which `$0` is the program that saves, and parks it once that is ready.
fn park(sandbox: &Sandbox, job: &str, settings: &str, script: &str) -> String {
    let mut command = sandbox.command(&format!("exec --name {job} {settings} -- bash -c"));
    Ran::of(command.args([script, SAVER])).ok();
    sandbox.wait_for_output(job, "ready");
    sandbox.ok(&format!("park {job}"))
}

#[test]
fn the_program_saves_with_its_loaders_alive_whatever_shell_wraps_it() {
    let sandbox = Sandbox::new();
    for (job, script, output) in [
        ("bare", r#"exec python3 "$0" SIGTERM"#, "ready\nSAVED\n"),
        ("followed", r#"python3 "$0" SIGTERM; echo next"#, "ready\nSAVED\n"),
        ("piped", r#"python3 "$0" SIGTERM | tee copy"#, "ready\nSAVED\n"),
        (
            "nested",
            r#"timeout 1h sh -c 'python3 "$0" SIGTERM; echo next' "$0"; echo next"#,
            "ready\nSAVED\n",
        ),
        (
            "read",
            r#"python3 "$0" SIGTERM | while read line; do echo "$line"; done"#,
            "ready\nSAVED\n",
        ),
        (
            "logged",
            r#"python3 "$0" SIGTERM | python3 -c 'for line in open(0): print(end=line)'"#,
            "ready\nSAVED\n",
        ),
        ("background", r#"python3 "$0" SIGTERM & wait"#, "ready\nSAVED\n"),
        (
            "tidy",
            r#"trap 'echo tidied' EXIT; sleep 600 & python3 "$0" SIGTERM"#,
            "ready\nSAVED\ntidied\n",
        ),
    ] {
        park(&sandbox, job, "", script);
        assert_eq!(sandbox.output(job), output, "{job}");
        assert_eq!(sandbox.said(job, EventKind::Alert), [""; 0], "{job}");
    }
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn the_ranks_of_torchrun_are_asked_and_not_its_agent() {
    let sandbox = Sandbox::new();
    let agent = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2";
    let python = sandbox.peer_with_torch("");
    let mut command = sandbox.command("exec --name job --set stop.grace=10m --");
    command
        .arg(python.get_program())
        .envs(python.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ran::of(command.args(agent.split(' ')).args([SAVER, "SIGTERM"])).ok();
    wait_until("both ranks", || sandbox.output("job").matches("ready").count() == 2);

    sandbox.ok("park job");

    assert_eq!(sandbox.output("job").matches("SAVED").count(), 2, "{}", sandbox.output("job"));
    assert_eq!(sandbox.said("job", EventKind::Alert), [""; 0]);
}

#[test]
fn the_signal_can_be_chosen_and_the_shell_still_goes_no_further() {
    let sandbox = Sandbox::new();
    sandbox.run("exec --set stop.signal=KILL -- true").fails(2, "one of TERM, INT");

    park(&sandbox, "job", "--set stop.signal=INT", r#"python3 "$0" SIGINT; echo next"#);

    assert_eq!(sandbox.output("job"), "ready\nSAVED\n");
}

#[test]
fn a_program_that_ends_badly_or_too_late_is_reported() {
    let sandbox = Sandbox::new();
    let failing = "import signal, sys; signal.signal(15, lambda *_: sys.exit(3)); print('ready'); signal.pause()";
    for (job, settings, script, trouble) in [
        ("bare", "", format!("exec python3 -c \"{failing}\""), "exited with status 3"),
        ("wrapped", "", format!("python3 -c \"{failing}\"; true"), "exited with status 3"),
        ("watched", "", format!("python3 -c \"{failing}\" & sleep 600"), "exited with status 3"),
        (
            "deaf",
            "--set stop.grace=50ms",
            "trap '' TERM; echo ready; sleep 600".into(),
            "stop.grace of 50ms",
        ),
    ] {
        let said = park(&sandbox, job, settings, &script);
        assert!(said.contains("parked, step 0") && said.contains(trouble), "{job}: {said}");
        assert_eq!(sandbox.said(job, EventKind::Alert).len(), 1, "{job}");
    }
    sandbox.assert_only_the_supervisor_is_left();
}
