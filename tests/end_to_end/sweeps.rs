//! Groups of jobs: queueing, control and `compare`.

use crate::support::Sandbox;

#[test]
fn compare_gives_the_mean_and_standard_error_over_the_seeds_of_each_setting() {
    let sandbox = Sandbox::new();
    let sweep = "--sweep seed=1..2 --sweep rule=sga,lola --set start=random --set stop.updates=2";
    sandbox.ok(&format!("start dynamics --name grid --wait {sweep}"));

    let [first, third] =
        ["grid-1", "grid-3"].map(|job| sandbox.job(job)["metrics"]["x1"].as_f64().unwrap());
    let csv = sandbox.ok("compare grid --metric x1 --csv");
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0], ["group", "rule", "metric", "count", "mean", "standard_error"]);
    assert_eq!((rows.len(), &rows[1][..4]), (3, &["grid", "sga", "x1", "2"][..]));
    for (cell, expected) in
        rows[1][4..].iter().zip([(first + third) / 2.0, (first - third).abs() / 2.0])
    {
        assert!(first != third && (cell.parse::<f64>().unwrap() - expected).abs() < 1e-12, "{csv}");
    }
    let table = sandbox.ok("compare grid");
    assert!(
        table.contains("distance") && table.contains("lola  2/2") && table.contains(" ± "),
        "{table}"
    );
    sandbox.ok("plot grid -o grid.png");
}

#[test]
fn a_group_takes_turns_also_under_a_new_supervisor_and_is_controlled_as_one() {
    let sandbox = Sandbox::new();
    sandbox.ok("start dqn --name many --set max_steps=1e9 --sweep seed=0..2 --parallel 1");
    sandbox.wait_for_step("many-1", 1);
    sandbox.ok("supervisor stop");
    assert_eq!(sandbox.job("many-2")["reason"], "waiting for its turn: many runs 1 at a time");
    sandbox.ok("stop many-1");
    sandbox.wait_for_state("many-2", "running");
    assert_eq!(sandbox.job("many-3")["state"], "queued");
    sandbox.run("start dqn --name many").fails(2, "already called many");

    sandbox.ok("stop many");

    assert_eq!(sandbox.job("many-3")["step"], 0);
    assert_eq!(sandbox.json("compare many")[0]["done"], 0);
    sandbox.run("wait many").fails(1, "many-1 was stopped");
    sandbox.ok("delete many");
    assert_eq!(sandbox.ok("status --json").trim(), "[]");
}

#[test]
fn one_bad_member_leaves_no_job_behind() {
    let sandbox = Sandbox::new();
    sandbox.ok("start dqn --wait --set max_steps=100");
    for (sweep, expected) in [
        ("batch_size=8,0", "batch_size is \"0\""),
        ("from=dqn:latest,nobody", "no checkpoint has the tag or id"),
        ("sed=1,2", "the nearest valid key is seed"),
        ("seed=1,2,1", "it has 1 twice"),
        ("seed=1 --sweep seed=2", "seed is swept twice"),
        ("seed=0..99999999999", "at most 1000 jobs"),
        ("seed=1..40 --sweep history=1..40", "at most 1000 jobs"),
    ] {
        sandbox.run(&format!("start dqn --sweep {sweep}")).fails(2, expected);
    }
    assert_eq!(sandbox.json("status").as_array().unwrap().len(), 1);
}
