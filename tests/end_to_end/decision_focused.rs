//! Decision-focused RL as a job.

use std::fs;

use serde_json::Value;
use towerctl_run::EventKind;

use crate::support::Sandbox;

fn curve(sandbox: &Sandbox, job: &str, metric: &str) -> Vec<f64> {
    let points = sandbox.json(&format!("metrics {job} --name {metric}"));
    points.as_array().unwrap().iter().map(|point| point["value"].as_f64().unwrap()).collect()
}

#[test]
fn both_methods_learn_and_are_read_at_the_epoch_that_validation_picks() {
    let sandbox = Sandbox::new();
    let easy = "--set feature_noise=0.1 --set stop.updates=12 --set loss_weight=0";
    sandbox.ok(&format!("start decision-focused --name g --wait {easy} --sweep method=TS,DF"));

    for (job, metric, sign) in [("g-1", "validation/loss", -1.0), ("g-2", "validation/soft", 1.0)] {
        let metrics: Value = sandbox.job(job)["metrics"].take();
        let figure = |name: &str| metrics[name].as_f64().unwrap();
        let merits: Vec<_> =
            curve(&sandbox, job, metric).iter().map(|value| sign * value).collect();
        let best = (0..merits.len()).max_by(|&a, &b| merits[a].total_cmp(&merits[b])).unwrap();
        assert_eq!(figure("result/epoch"), best as f64 + 1.0);
        assert_eq!(figure("result/soft"), curve(&sandbox, job, "test/soft")[best]);
        assert_eq!(sandbox.json(&format!("checkpoints show {job}:best"))["step"], best + 1);
        assert!(figure("result/soft") > figure("untrained/soft") + 5.0, "{job}: {metrics}");
        assert_eq!(figure("true/loss"), 0.0);
    }
}

#[test]
fn the_sampled_solvers_player_breaks_ties_and_so_lowers_the_near_optimal_scores() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "start decision-focused --name g --wait --preset full --set regime=near-optimal \
         --set stop.updates=1 --set instances=25 --set method=TS --sweep solver.tabular=exact,sampled",
    );

    let [exact, sampled] = ["g-1", "g-2"].map(|job| sandbox.job(job)["metrics"].take());
    let lead = |name: &str| exact[name].as_f64().unwrap() - sampled[name].as_f64().unwrap();
    assert!(lead("true/strict").abs() < 1e-6 && lead("true/soft") > 5.0, "{exact} {sampled}");
}

#[test]
fn patients_are_synthetic_or_the_users_and_the_job_says_which() {
    let sandbox = Sandbox::new();
    let table =
        format!("Name;EnrollmentDate;AdherenceString\r\nX;31.01.2017;{}\r\n", "44446".repeat(8));
    fs::write(sandbox.path().join("doses.csv"), table).unwrap();
    let start = "start decision-focused --wait --set domain=tb --set stop.updates=1 --set instances=3 \
                 --set solver.steps=240 --set solver.warm_steps=240 --set backprop=5";
    for (name, source, expected) in
        [("ours", "none", "are synthetic"), ("theirs", "doses.csv", "drawn from 1 in")]
    {
        sandbox.ok(&format!("{start} --name {name} --set adherence={source}"));
        assert!(sandbox.said(name, EventKind::Note)[0].contains(expected));
    }
    assert_ne!(
        sandbox.job("ours")["metrics"]["true/strict"],
        sandbox.job("theirs")["metrics"]["true/strict"]
    );
}

#[test]
fn backward_passes_that_do_not_exist_are_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    for (settings, expected) in [
        ("backprop=2", "pseudo-inverses that the authors abandoned"),
        ("backprop=6", "pseudo-inverses that the authors abandoned"),
        ("backprop=0 --set domain=snare", "a full Hessian is only for gridworld"),
        ("backprop=bellman-full --set domain=tb", "a full Hessian is only for gridworld"),
        ("authors=max-target,typo", "one of max-target, logged-beliefs"),
        ("domain=tb --set adherence=absent.csv", "cannot read"),
    ] {
        sandbox.run(&format!("start decision-focused --set {settings}")).fails(2, expected);
    }
}
