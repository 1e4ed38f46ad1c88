//! Jobs do not depend on the supervisor, and the supervisor does not depend on its clients.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::Path,
};
use towerctl_kinds::RunFile;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Pty, Ran, Sandbox, TOWERCTL, kill, parent_of, pid_of, signal, wait_until};

fn edit(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    change(&mut document);
    fs::write(path, document.to_string()).unwrap();
}

fn connect(sandbox: &Sandbox) -> UnixStream {
    UnixStream::connect(sandbox.home().path().join("supervisor.sock")).unwrap()
}

fn exchange(sandbox: &Sandbox, request: &[u8]) -> String {
    let (mut stream, mut reply) = (connect(sandbox), String::new());
    // The supervisor may hang up before it has heard everything.
    stream.write_all(request).ok();
    BufReader::new(stream).read_line(&mut reply).unwrap();
    reply
}

#[test]
fn after_kill_9_the_next_command_finds_every_job_as_it_really_is() {
    let sandbox = Sandbox::new();
    let pid = sandbox.sleeper("runs");
    sandbox.sleeper("holds");
    sandbox.ok("pause holds");
    for (job, code) in [("ends", 0), ("fails", 7)] {
        sandbox.shell(job, &format!("while [ ! -e go ]; do sleep 0.05; done; exit {code}"));
    }

    kill(sandbox.supervisor_pid().unwrap());
    fs::write(sandbox.path().join("go"), "").unwrap();
    wait_until("two jobs to end", || sandbox.processes().len() == 4);

    let jobs = sandbox.json("status");
    let states: Vec<_> = jobs.as_array().unwrap().iter().map(|job| &job["state"]).collect();
    assert_eq!(states, ["running", "paused", "done", "failed"]);
    assert_eq!((pid_of(&jobs[0]), &jobs[3]["exit_code"]), (pid, &7.into()));
}

#[test]
fn a_reboot_resumes_what_was_running_and_leaves_the_rest_alone() {
    let sandbox = Sandbox::new();
    sandbox.configure("exec.restart.limit = 1");
    let jobs = ["cut-off", "shut-down", "paused", "parked"];
    let pids = jobs.map(|job| sandbox.sleeper(job));
    sandbox.ok("pause paused");
    sandbox.ok("park parked");
    signal(parent_of(pids[1]).unwrap(), Signal::TERM);
    sandbox.wait_for_state("shut-down", "parked");

    sandbox.reboot(&jobs);

    let states = jobs.map(|job| sandbox.job(job)["state"].clone());
    assert_eq!(states, ["running", "running", "parked", "parked"]);
    assert_eq!(sandbox.job("cut-off")["restarts"], 0, "a reboot is no crash");
}

#[test]
fn a_reboot_does_not_run_a_command_again_unless_its_user_allows_restarts() {
    let sandbox = Sandbox::new();
    let jobs = ["cut-off", "shut-down"];
    let pids = jobs.map(|job| sandbox.sleeper(job));
    signal(parent_of(pids[1]).unwrap(), Signal::TERM);
    sandbox.wait_for_state("shut-down", "parked");

    sandbox.reboot(&jobs);

    assert_eq!(jobs.map(|job| sandbox.job(job)["state"].clone()), ["parked", "parked"]);
    assert!(sandbox.ok("status cut-off").contains("the machine restarted, and restart.limit is 0"));
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn with_supervisor_and_console_frozen_a_job_trains_and_another_writes_200_megabytes() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set checkpoint.updates=2");
    let script = "while [ ! -e go ]; do sleep 0.05; done; yes $(printf %0999d 0) | head -n 200000";
    sandbox.shell("loud", script);
    let console = Pty::start(&sandbox, "");
    console.wait_for("loud");
    let frozen = [sandbox.supervisor_pid().unwrap(), console.pid()];

    frozen.iter().for_each(|&pid| assert!(signal(pid, Signal::STOP)));
    fs::write(sandbox.path().join("go"), "").unwrap();
    let step = || sandbox.run_dir("ppo").read_status().unwrap().unwrap().step;
    let first = step();
    wait_until("the output", || sandbox.run_dir("loud").exit_path().exists());
    wait_until("training", || step() > first + 4);

    assert_eq!(sandbox.run_dir("loud").output_path().metadata().unwrap().len(), 200_000_000);
    frozen.iter().for_each(|&pid| assert!(signal(pid, Signal::CONT)));
    sandbox.ok("wait loud");
    assert_eq!(sandbox.job("ppo")["restarts"], 0);
}

#[test]
fn a_deep_home_works_and_nothing_in_it_is_open_to_others() {
    fn assert_private(path: &Path) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        // sled chooses the modes of its files, inside a private folder.
        if path.is_dir() && !path.ends_with("catalog") {
            fs::read_dir(path).unwrap().for_each(|entry| assert_private(&entry.unwrap().path()));
        }
    }
    let sandbox = Sandbox::with_home(&"a rather long folder/".repeat(12));
    fs::create_dir_all(sandbox.home().path()).unwrap();
    sandbox.ok("exec --wait -- echo loss=1");
    assert_private(sandbox.home().path());
}

#[test]
fn clients_that_start_together_share_one_supervisor_which_ends_with_its_home() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| sandbox.ok("exec --wait -- true"));
        }
    });
    assert_eq!(sandbox.json("status").as_array().unwrap().len(), 6);
    sandbox.assert_only_the_supervisor_is_left();

    fs::rename(sandbox.home().path(), sandbox.path().join("moved")).unwrap();
    wait_until("the supervisor to leave", || sandbox.processes().is_empty());
}

#[test]
fn stalled_oversized_and_mismatched_clients_harm_nobody() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --wait -- true");
    let pid = sandbox.supervisor_pid();
    let mut halfway = connect(&sandbox);
    halfway.write_all(b"{\"protocol\":").unwrap();
    let mut deaf = connect(&sandbox);
    deaf.set_nonblocking(true).unwrap();
    while deaf.write_all(b"{\"protocol\":2,\"request\":{\"changes\":{}}}\n").is_ok() {}

    assert!(exchange(&sandbox, &vec![b' '; 9 << 20]).contains("at most 8 MiB"));
    assert!(exchange(&sandbox, b"\xff\x00{\n").contains("Err"));
    let mismatch = exchange(&sandbox, b"{\"protocol\":99,\"request\":\"new\"}\n");
    assert!(mismatch.contains("`towerctl supervisor stop`"), "{mismatch}");
    sandbox.ok("exec --wait -- true");
    assert_eq!(sandbox.supervisor_pid(), pid);

    exchange(&sandbox, b"{\"protocol\":99,\"request\":\"shutdown\"}\n");
    wait_until("any version can stop it", || sandbox.processes().is_empty());
}

#[test]
fn the_program_can_be_replaced_while_jobs_run() {
    let sandbox = Sandbox::new();
    let program = sandbox.path().join("towerctl");
    // By another process, so that no thread here can hold the file open while it is started.
    let install = || Ran::of(sandbox.program("install").arg(TOWERCTL).arg(&program)).ok();
    install();
    Ran::of(sandbox.program(&program).arg("status")).ok();
    let pid = sandbox.sleeper("old");

    install();

    sandbox.ok("exec --wait -- true");
    sandbox.run("start demos").fails(1, "towerctl-train is missing");
    sandbox.ok("supervisor stop");
    assert_eq!(pid_of(&sandbox.job("old")), pid);
    sandbox.ok("stop old");
}

#[test]
fn times_from_before_a_change_of_the_clock_trip_nothing() {
    let sandbox = Sandbox::new();
    let pid = sandbox.sleeper("first");
    sandbox.ok("supervisor stop");
    let (run, future) = (sandbox.run_dir("first"), "2199-01-01T00:00:00Z");
    let mut file = RunFile::read(&run).unwrap();
    file.created = future.parse().unwrap();
    file.write(&run).unwrap();
    edit(&run.path().join("job.json"), |record| record["since"] = future.into());

    sandbox.ok("exec --name second --wait -- true");

    let jobs = sandbox.json("status");
    assert_eq!((pid_of(&jobs[0]), &jobs[1]["name"]), (pid, &"second".into()));
}

#[test]
fn a_job_from_a_later_release_is_listed_and_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name job --wait -- true");
    sandbox.ok("supervisor stop");
    let record = sandbox.run_dir("job").path().join("job.json");
    edit(&record, |record| record["format"] = 2.into());
    let bytes = fs::read(&record).unwrap();

    sandbox.run("resume job").fails(1, "install the newer release");

    assert_eq!(fs::read(&record).unwrap(), bytes);
}

#[test]
fn the_supervisor_rotates_its_own_log_and_never_a_file_of_the_users() {
    let sandbox = Sandbox::new();
    sandbox.ok("status");
    sandbox.ok("supervisor stop");
    let (ours, theirs) = (sandbox.home().path().join("supervisor.log"), sandbox.path().join("log"));
    let long = "a line\n".repeat(200_000);
    [&ours, &theirs].iter().for_each(|path| fs::write(path, &long).unwrap());

    let appending = fs::File::options().append(true).open(&theirs).unwrap();
    let mut service = sandbox.command("supervisor run").stderr(appending).spawn().unwrap();
    wait_until("a supervisor", || sandbox.supervisor_pid().is_some());
    sandbox.ok("supervisor stop");
    assert!(service.wait().unwrap().success());
    sandbox.ok("status");

    assert!(fs::read_to_string(theirs).unwrap().starts_with(&long));
    assert!(fs::read_to_string(ours.with_extension("log.1")).unwrap() == long);
    assert!(fs::read_to_string(ours).unwrap().contains("is supervising"));
}

#[test]
fn a_home_in_a_folder_of_the_users_takes_none_of_their_files() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().path().to_owned();
    let theirs = ["runs/exec/events.out.tfevents", "catalog/notes.txt"].map(|file| home.join(file));
    for path in &theirs {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "mine").unwrap();
    }

    sandbox.run("exec --name exec -- true").fails(2, "already holds other files");
    assert!(sandbox.ok("exec --wait -- true").contains("exec-2: done"));
    fs::remove_file(home.join("catalog/db")).unwrap();
    sandbox.ok("delete exec-2");

    assert!(home.join("catalog/db").exists(), "the catalog was rebuilt");
    assert!(theirs.iter().all(|path| path.exists()));
}
