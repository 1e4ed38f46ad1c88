//! Jobs on a second cluster. That needs Slurm's database, so scripts stand in for its commands.

use std::{fs, os::unix::fs::symlink};

use serde_json::Value;

use crate::support::{Sandbox, kill, wait_until};

/// Each cluster's listing is a file with its name. `west` takes every job, as number 7.
const COMMANDS: &str = r#"cd "$HOME"
clusters=main
for flag; do
    case $flag in
    --clusters=all) clusters=west,south ;;
    --clusters=*) clusters=${flag#*=} ;;
    --comment=*) comment=${flag#*=} ;;
    esac
done
echo "${0##*/} $clusters $SLURM_CLUSTERS" >>calls
case $0 in
*sbatch)
    echo "7|PENDING||$comment|Priority" >west
    echo "7;west" ;;
*scancel) sed -i s/PENDING/CANCELLED/ "$clusters" ;;
*squeue)
    for cluster in $(echo "$clusters" | tr , ' '); do
        [ "$cluster" = main ] || echo "CLUSTER: $cluster"
        cat "$cluster" || exit
    done ;;
esac"#;

/// A job that waits on `west`, while other clusters have strangers with the same id.
fn submitted() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let script = sandbox.game(COMMANDS);
    for program in ["sbatch", "squeue", "scancel"] {
        symlink(&script, sandbox.path().join(program)).unwrap();
    }
    for cluster in ["main", "east"] {
        fs::write(sandbox.path().join(cluster), "7|FAILED|n1|(null)|None\n").unwrap();
    }
    fs::write(sandbox.path().join("west"), "").unwrap();
    sandbox.set_variable("PATH", format!("{}:/usr/bin:/bin", sandbox.path().display()));
    sandbox.set_variable("SLURM_CLUSTERS", "east,west");
    sandbox.configure("launcher = 'slurm'\nslurm.poll = '100ms'\n");
    sandbox.ok("exec --name job -- true");
    wait_for_reason(&sandbox, "job 7 of cluster west: Priority");
    sandbox
}

fn wait_for_reason(sandbox: &Sandbox, text: &str) -> Value {
    super::wait_for_reason(sandbox, "job", text)
}

fn calls(sandbox: &Sandbox, start: &str) -> Vec<String> {
    let calls = fs::read_to_string(sandbox.path().join("calls")).unwrap();
    calls.lines().filter(|call| call.starts_with(start)).map(|call| call.trim().into()).collect()
}

fn list(sandbox: &Sandbox, cluster: &str, rows: &str) {
    let draft = sandbox.path().join("draft");
    fs::write(&draft, rows).unwrap();
    fs::rename(draft, sandbox.path().join(cluster)).unwrap();
}

#[test]
fn a_job_is_followed_and_cancelled_on_the_cluster_that_took_it() {
    let sandbox = submitted();

    // As if it had died between sbatch and writing down the answer.
    kill(sandbox.supervisor_pid().unwrap());
    let record = sandbox.run_dir("job").path().join("job.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    stored["launch"]["batch"] = serde_json::json!({"id": null});
    fs::write(record, stored.to_string()).unwrap();

    assert_eq!(wait_for_reason(&sandbox, "Priority")["slurm"]["cluster"], "west");
    assert!(sandbox.ok("stop job").contains("job: stopped"));
    assert_eq!(calls(&sandbox, "sbatch"), ["sbatch east,west"]);
    assert_eq!(calls(&sandbox, "scancel"), ["scancel west"]);
}

#[test]
fn a_revoked_job_is_alive_and_takes_the_state_of_its_copy() {
    let sandbox = submitted();
    let row = fs::read_to_string(sandbox.path().join("west")).unwrap();

    list(&sandbox, "west", &row.replace("PENDING", "REVOKED"));
    assert_eq!(wait_for_reason(&sandbox, "another cluster")["state"], "queued");

    list(&sandbox, "south", &row.replace("PENDING|", "RUNNING|s3"));
    wait_until("its node", || sandbox.job("job")["slurm"]["node"] == "s3");

    list(&sandbox, "south", &row.replace("PENDING", "CANCELLED"));
    assert_eq!(wait_for_reason(&sandbox, "cancelled in Slurm")["state"], "stopped");
    assert_eq!(calls(&sandbox, "sbatch").len(), 1);
}

#[test]
fn a_revoked_job_that_has_not_started_stops_at_once() {
    let sandbox = submitted();
    let row = fs::read_to_string(sandbox.path().join("west")).unwrap();
    list(&sandbox, "west", &row.replace("PENDING", "REVOKED"));

    assert!(sandbox.ok("stop job").contains("job: stopped"));
    assert_eq!(calls(&sandbox, "scancel"), ["scancel west"]);
}
