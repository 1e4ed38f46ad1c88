//! Jobs under a real Slurm.

mod cluster;
mod federation;

use std::ffi::OsStr;

use serde_json::Value;
use towerctl_run::EventKind;

use self::cluster::Cluster;
use crate::support::{Ran, Sandbox, kill, wait_until};

const ENDLESS: &str =
    "start dqn --name agent --set max_steps=1e9 --set eval_freq=1e9 --set log_freq=500";

fn running(cluster: &Cluster, changes: &str) -> u64 {
    cluster.ok(&format!("{ENDLESS} {changes}"));
    cluster.wait_for_step("agent", 1);
    cluster.submissions("agent")[0]
}

fn wait_for_reason(sandbox: &Sandbox, job: &str, text: &str) -> Value {
    sandbox.wait_for_job(job, text, |entry| {
        entry["reason"].as_str().is_some_and(|it| it.contains(text))
    })
}

/// Waits for the job to train on after this many resumes, and asserts that its curve is one line.
fn assert_goes_on(cluster: &Cluster, resumes: usize) {
    wait_until("a resume", || cluster.said("agent", EventKind::Resumed).len() >= resumes);
    let entry = cluster.wait_for_step("agent", cluster.saved_steps("agent").last().unwrap() + 2);
    let points = cluster.json("metrics agent --name eps --abandoned");
    let steps = points.as_array().unwrap().iter().map(|point| point["step"].as_u64().unwrap());
    assert!(steps.zip(1..).all(|(step, expected)| step == expected), "{points}");
    assert_eq!(entry["restarts"], 0);
}

#[test]
fn a_job_is_submitted_paused_parked_resumed_and_killed() {
    let cluster = Cluster::new();
    let id =
        running(&cluster, "--set slurm.time=2h --set slurm.memory=2GiB --set slurm.flags=--nice=7");
    let entry = cluster.wait_for_job("agent", "its node", |entry| entry["slurm"]["node"] == "node");
    assert_eq!(
        (&entry["slurm"]["id"], &entry["pid"], &entry["usage"]),
        (&id.into(), &Value::Null, &Value::Null)
    );
    assert_eq!(cluster.slurm("squeue -h -o %l,%m,%c,%y"), "2:00:00,2G,2,7");

    assert!(cluster.ok("pause agent").contains("agent: paused"));
    assert_eq!(cluster.slurm("squeue -h -o %T"), "RUNNING");
    assert!(cluster.ok("park agent").contains("agent: parked"));
    assert_eq!(cluster.slurm("squeue -h"), "");

    cluster.ok("resume agent");
    assert_goes_on(&cluster, 1);
    assert_eq!(cluster.submissions("agent").len(), 2);
    assert!(cluster.ok("kill agent").contains("agent: stopped"));
    assert_eq!(cluster.slurm("squeue -h"), "");
}

#[test]
fn a_command_a_sweep_and_a_pipeline_all_run_and_a_bad_request_says_why() {
    let cluster = Cluster::new();
    let words = ["two words", "$(touch x)", "'\"; exit 3", "%j\n#SBATCH --time=1"];
    Ran::of(cluster.command("exec --name say --wait -- printf [%s]").args(words)).ok();
    assert_eq!(cluster.output("say"), words.map(|word| format!("[{word}]")).concat());
    cluster.run("exec --wait -- false").fails(1, "it exited with status 1");
    cluster.run("exec --wait --set slurm.partition=none-such -- true").fails(1, "nvalid partition");

    cluster.ok("start dynamics --name rules --wait --sweep rule=sga,lola,stackelberg");
    assert_eq!(cluster.json("compare rules").as_array().unwrap().len(), 3);

    cluster.make_tiny();
    cluster.ok("pipeline --wait --set launcher=slurm --set slurm.poll=500ms");
    assert_eq!(["demos", "tail", "eval"].map(|job| cluster.submissions(job).len()), [1; 3]);
}

#[test]
fn before_its_time_limit_a_job_saves_and_requeues_itself_without_a_supervisor() {
    let cluster = Cluster::new();
    let id = running(&cluster, "--set slurm.time=3m --set slurm.warning=2m");
    cluster.ok("supervisor stop");

    wait_until("a resume", || !cluster.said("agent", EventKind::Resumed).is_empty());

    assert!(cluster.said("agent", EventKind::Note).iter().any(|note| note.contains("requeued")));
    assert_goes_on(&cluster, 1);
    assert_eq!(cluster.submissions("agent"), [id]);
}

#[test]
fn a_job_that_is_warned_at_once_parks_instead_of_requeueing_for_ever() {
    let cluster = Cluster::new();
    for (job, limit, reason) in
        [("brief", 1, "a longer slurm.time"), ("once", 0, "restart.limit is 0")]
    {
        let mut command =
            cluster.command(&format!("exec --name {job} --set restart.limit={limit} -- sh -c"));
        Ran::of(command.arg("echo ready; sleep 600")).ok();
        cluster.wait_for_output(job, "ready");

        cluster.slurm(&format!("scancel --batch --signal=USR1 --name={job}"));

        assert_eq!(wait_for_reason(&cluster, job, reason)["state"], "parked");
    }
}

#[test]
fn a_preempted_job_goes_on_and_a_cancelled_one_is_stopped() {
    let cluster = Cluster::new();
    let id = running(&cluster, "");

    cluster.block("urgent");
    assert_eq!(wait_for_reason(&cluster, "agent", "waiting in Slurm")["state"], "queued");
    cluster.slurm("scancel --name=blocker");
    assert_goes_on(&cluster, 1);

    cluster.slurm(&format!("scancel {id}"));
    let entry = wait_for_reason(&cluster, "agent", "cancelled in Slurm");
    assert_eq!((&entry["state"], &entry["saved_step"]), (&"stopped".into(), &entry["step"]));
    assert_eq!(cluster.submissions("agent"), [id]);
}

#[test]
fn a_requeued_command_gets_its_own_checkpoint() {
    let cluster = Cluster::new();
    let script = r#"[ $1 ] && exec echo "got $1"; echo 7 > model_7; echo ready; sleep 600"#;
    std::fs::write(cluster.path().join("train.sh"), script).unwrap();
    cluster.ok(
        "exec --name own --set checkpoints=model_* --set resume.args={checkpoint} -- sh train.sh",
    );
    cluster.wait_for_output("own", "ready");

    cluster.block("urgent");
    wait_for_reason(&cluster, "own", "waiting in Slurm");
    cluster.slurm("scancel --name=blocker");

    cluster.ok("wait own");
    assert!(cluster.output("own").ends_with("/model_7\n"));
}

#[test]
fn while_the_controller_is_down_one_job_trains_on_and_another_waits() {
    let mut cluster = Cluster::new();
    let id = running(&cluster, "");

    cluster.stop_controller();
    cluster.ok("exec --name later -- true");
    let entry = wait_for_reason(&cluster, "agent", "Unable to contact slurm controller");
    assert_eq!(
        (&entry["state"], &cluster.job("later")["state"]),
        (&"running".into(), &"queued".into())
    );
    cluster.wait_for_step("agent", entry["step"].as_u64().unwrap() + 2);

    cluster.start_controller();
    cluster.ok("wait later");
    assert_eq!(
        cluster.wait_for_job("agent", "no note", |entry| entry["reason"].is_null())["restarts"],
        0
    );
    assert_eq!((cluster.submissions("agent"), cluster.submissions("later").len()), (vec![id], 1));
}

#[test]
fn a_pending_job_shows_slurms_reason_and_outlives_its_supervisor() {
    let cluster = Cluster::new();
    cluster.block("main");
    cluster.ok("exec --name first -- echo ran=1");
    cluster.ok("exec --name second -- true");
    assert_eq!(wait_for_reason(&cluster, "first", ": Resources")["state"], "queued");
    assert!(cluster.ok("park second").contains("second: parked"));

    // As if it had died between sbatch and writing down the id.
    kill(cluster.supervisor_pid().unwrap());
    let record = cluster.run_dir("first").path().join("job.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(&record).unwrap()).unwrap();
    let id = stored["launch"]["batch"]["id"].take();
    std::fs::write(record, stored.to_string()).unwrap();

    assert_eq!(wait_for_reason(&cluster, "first", ": Resources")["slurm"]["id"], id);
    cluster.slurm("scancel --name=blocker");
    cluster.ok("wait first");
    assert_eq!(
        (cluster.submissions("first").len(), cluster.output("first").as_str()),
        (1, "ran=1\n")
    );
    assert_eq!(cluster.slurm("squeue -h --states=all --name=second -o %T"), "CANCELLED");
}

#[test]
fn a_job_waits_for_a_drained_partition_and_holds_up_no_other() {
    let cluster = Cluster::new();
    cluster.slurm("scontrol update PartitionName=main State=DRAIN");
    cluster.ok("exec --name patient -- true");
    assert_eq!(wait_for_reason(&cluster, "patient", "inactive or drain")["state"], "queued");

    cluster.ok("exec --name other --wait --set slurm.partition=urgent -- true");

    cluster.slurm("scontrol update PartitionName=main State=UP");
    cluster.ok("wait patient");
    assert_eq!(cluster.submissions("patient").len(), 1);
}

#[test]
fn a_buffer_that_the_node_cannot_hold_fails_before_it_fills() {
    let cluster = Cluster::new();
    let huge = "--set problem=tower --set recurrence=true --set buffer_size=4e6";
    cluster.run(&format!("{ENDLESS} {huge} --wait")).fails(1, "TB of memory for its replay buffer");
    assert_eq!(cluster.job("agent")["restarts"], 0);
}

#[test]
fn a_job_that_asks_for_no_gpu_sees_none() {
    let cluster = Cluster::new();
    running(&cluster, "--set slurm.gpus=0");

    let status = cluster.run_dir("agent").read_status().unwrap().unwrap();
    let variables = procfs::process::Process::new(status.pid as i32).unwrap().environ().unwrap();
    assert_eq!(variables[OsStr::new("CUDA_VISIBLE_DEVICES")], "");
    assert_eq!(status.device, "cpu");
}
