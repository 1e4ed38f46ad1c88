//! Jobs that wait for others, and pipelines of the user's.

use std::fs;

use crate::support::{Pty, Ran, Sandbox, wait_until};

fn exec(sandbox: &Sandbox, options: &str, script: &str) {
    Ran::of(sandbox.command(&format!("exec {options} -- sh -c")).arg(script)).ok();
}

fn read(sandbox: &Sandbox, file: &str) -> String {
    fs::read_to_string(sandbox.path().join(file)).unwrap().replace('\n', " ")
}

fn states(sandbox: &Sandbox) -> String {
    let phases = sandbox.json("pipeline --status")["phases"].take();
    let states = phases.as_array().unwrap().iter().map(|phase| phase["state"].as_str().unwrap());
    Vec::from_iter(states).join(" ")
}

#[test]
fn a_queue_runs_in_order_past_a_failure_and_under_a_new_supervisor() {
    let sandbox = Sandbox::new();
    exec(
        &sandbox,
        "--name a --queue night",
        "until [ -e go ]; do sleep 0.05; done; echo a >> order; false",
    );
    exec(&sandbox, "--name b --queue night --sweep n=1,2", "echo b{n} >> order");
    exec(&sandbox, "--name c --after b", "echo c >> order");
    sandbox.ok("supervisor stop");
    assert_eq!(sandbox.job("b-2")["reason"], "waiting in queue night behind a");
    assert_eq!(sandbox.job("c")["reason"], "waiting for b-1");

    fs::write(sandbox.path().join("go"), "").unwrap();
    sandbox.ok("wait c");
    assert_eq!(read(&sandbox, "order"), "a b1 b2 c ");
}

#[test]
fn a_job_whose_predecessor_failed_says_so_and_goes_on_with_it() {
    let sandbox = Sandbox::new();
    exec(&sandbox, "--name first", "test -e mended");
    exec(&sandbox, "--name second --after first", "true");
    exec(&sandbox, "--name third --after second", "true");
    sandbox.run("wait third").fails(1, "its predecessor second failed");

    fs::write(sandbox.path().join("mended"), "").unwrap();
    sandbox.ok("resume first");
    sandbox.ok("wait third");
}

#[test]
fn a_job_reads_the_checkpoint_that_its_predecessor_ends_with() {
    let sandbox = Sandbox::new();
    exec(&sandbox, "--name gate", "until [ -e go ]; do sleep 0.05; done");
    sandbox.ok("start dqn --name first --after gate --set max_steps=100");
    sandbox.ok("start dqn --name second --after first --from first:latest --set max_steps=100");
    sandbox.run("start dqn --after first --from frist:latest").fails(2, "no job is called frist");

    fs::write(sandbox.path().join("go"), "").unwrap();
    sandbox.ok("wait second");
    assert_eq!(
        sandbox.job("second")["inputs"]["from"]["id"],
        sandbox.json("checkpoints show first:latest")["id"]
    );
}

#[test]
fn what_cannot_work_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    let phase = |name: &str, rest: &str| format!("[[phase]]\nname = '{name}'\n{rest}\n");
    let fine = phase("a", "command = 'true'");
    for (file, text) in [
        ("cycle", phase("a", "command = 'true'\nafter = 'b'") + &phase("b", "command = 'true'")),
        ("missing", fine.clone() + &phase("b", "command = 'python3 trian.py'")),
        ("setting", fine.clone() + &phase("b", "kind = 'dqn'\nset.batch_size = 0")),
    ] {
        fs::write(sandbox.path().join(file), text).unwrap();
    }
    for (line, cause) in [
        ("exec --name a --after a -- true", "no job is called a"),
        ("exec -- no-such-program", "cannot start \"no-such-program\""),
        ("exec --sweep lr=1,2 -- echo {rate}", "put {lr} into the command"),
        ("exec --set resume.args=--resume -- true", "also set checkpoints"),
        ("pipeline --file cycle", "cycle: a needs b needs a"),
        ("pipeline --file missing", "in phase b: cannot start \"python3\": there is no trian.py"),
        ("pipeline --file setting", "in phase b: bad setting: batch_size"),
    ] {
        sandbox.run(line).fails(2, cause);
    }
    assert_eq!(sandbox.json("status"), serde_json::json!([]));
}

#[test]
fn seeds_are_added_to_a_group_only_if_nothing_else_differs() {
    let sandbox = Sandbox::new();
    let sweep = |seeds: &str, script: &str| {
        let options =
            format!("exec --name study --sweep lr=1,2 --sweep seed={seeds} --wait -- echo");
        Ran::of(sandbox.command(&options).arg(script))
    };
    sweep("1", "step 1: reward={lr}{seed}").ok();
    sweep("1..3", "step 1: reward={lr}{seed}").ok();

    let rows = sandbox.json("compare study");
    assert_eq!(
        (&rows[1]["jobs"], &rows[1]["metrics"]["reward"]["mean"]),
        (&3.into(), &22.0.into())
    );
    sweep("4", "step 2: reward={lr}{seed}").fails(2, "it runs `echo step 1: reward=11`");
    sweep("2", "step 1: reward={lr}{seed}").fails(2, "already has a job");
}

#[test]
fn a_pipeline_of_the_users_runs_in_its_folder_and_marks_what_is_stale() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path().join("project");
    fs::create_dir(&folder).unwrap();
    let write = |file: &str, text: &str| fs::write(folder.join(file), text).unwrap();
    let phases = r#"
        [[phase]]
        name = "prepare"
        command = "sh prepare.sh"
        [[phase]]
        name = "learn"
        kind = "dqn"
        tag = "agent"
        after = []
        set = { max_steps = 100 }
        [[phase]]
        name = "more"
        kind = "dqn"
        inputs.from = "learn"
        set.max_steps = 100
        [[phase]]
        name = "report"
        command = "echo report >> order"
        after = ["prepare", "more"]"#;
    write("night.toml", phases);
    write("prepare.sh", "echo prepare >> order; until [ -e go ]; do sleep 0.05; done");

    sandbox.ok("pipeline --file project/night.toml --set more.seed=7");
    sandbox.run("pipeline --recipe").fails(2, "one pipeline at a time");
    sandbox.ok("supervisor stop");
    write("go", "");
    wait_until("every phase", || states(&sandbox) == "done done done done");
    assert_eq!(sandbox.job("more")["inputs"]["from"]["job"], "learn");
    assert_eq!(sandbox.json("checkpoints show more:latest")["settings"]["seed"], "7");

    write("prepare.sh", "echo again >> order");
    assert_eq!(states(&sandbox), "stale done done stale");
    let console = Pty::start(&sandbox, "");
    console.wait_for("report");
    console.press("2");
    console.wait_for("prepare.sh has changed since");
    console.press("a");
    wait_until("the stale phases", || states(&sandbox) == "done done done done");
    assert_eq!(read(&sandbox, "project/order"), "prepare report again report ");

    write("night.toml", &phases.replace("set.max_steps = 100", "set.max_steps = 200"));
    assert_eq!(states(&sandbox), "done done stale stale");
}
