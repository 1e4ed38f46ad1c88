//! The curves and alerts of a user's command.

use std::fs;

use towerctl_run::EventKind;

use crate::support::{Ran, Sandbox, wait_until};

const APPEND: &str = ">> $TOWERCTL_RUN_DIR/metrics.jsonl";

fn run(sandbox: &Sandbox, options: &str, script: &str) -> Ran {
    Ran::of(sandbox.command(&format!("exec {options} -- sh -c")).arg(script))
}

#[test]
fn a_program_that_starts_again_keeps_its_own_steps_and_is_not_stopped_early() {
    let sandbox = Sandbox::new();
    for (job, line) in [("steps", "step $i: loss=$i"), ("lines", "loss=$i")] {
        let script = format!(
            "last=30; [ -e {job} ] && last=39; touch {job}; \
             for i in $(seq $last); do echo \"{line}\"; done; sleep 600"
        );
        run(&sandbox, &format!("--name {job} --set stop.updates=40"), &script).ok();
        sandbox.wait_for_step(job, 29);
        sandbox.ok(&format!("park {job}"));
        sandbox.ok(&format!("resume {job}"));
        let status = sandbox.wait_for_job(job, "its last line", |it| it["metrics"]["loss"] == 39.0);
        assert!(
            status["state"] == "running" && status["progress"].as_f64() < Some(1.0),
            "{status}"
        );
    }
    assert_eq!(sandbox.curves("steps")["loss"], Vec::from_iter((1..=39).map(|it| (it, it as f64))));
}

#[test]
fn printed_numbers_never_mix_into_a_curve_that_has_a_better_source() {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"echo 'step 9: loss=0.3 acc=1'; until grep -q acc $TOWERCTL_RUN_DIR/metrics.jsonl; do sleep 0.05; done
           echo '{{"step": 1, "loss": 0.25}}' {APPEND}; echo 'step 10: loss=0.2'"#
    );
    run(&sandbox, "--name job --wait", &script).ok();
    let curves = sandbox.curves("job");
    assert_eq!((&curves["loss"][..], &curves["acc"][..]), (&[(1, 0.25)][..], &[(9, 1.0)][..]));
    assert_eq!(sandbox.job("job")["metrics"]["loss"], 0.25);
}

#[test]
fn a_table_is_read_only_where_it_is_surely_the_jobs_own() {
    let sandbox = Sandbox::new();
    let write = |folder: &str| {
        format!("mkdir {folder}; printf 'step,loss\\n1,2\\n' > {folder}/metrics.csv")
    };
    run(&sandbox, "--name alone --wait", &write("a")).ok();
    sandbox.sleeper("bystander");
    run(&sandbox, "--name unsure --wait", &write("b")).ok();
    run(&sandbox, "--name told --set logdir=c --wait", &write("c")).ok();
    run(&sandbox, "--name naming --wait", &write("d").replace("d;", "d ;")).ok();
    sandbox.ok("stop bystander");

    let counts =
        ["alone", "unsure", "told", "naming", "bystander"].map(|job| sandbox.curves(job).len());
    assert_eq!(counts, [1, 0, 1, 1, 0]);
    assert!(sandbox.said("unsure", EventKind::Warning)[0].contains("--set logdir"));
    assert!(sandbox.ok("status unsure").contains("reads TensorBoard event files"));
}

#[test]
fn the_metrics_stay_in_proportion_to_the_output_and_keep_the_last_value() {
    let sandbox = Sandbox::new();
    run(&sandbox, "--name job --wait", "seq 150000 | sed s/^/acc=/").ok();
    let run = sandbox.run_dir("job");
    let [metrics, output] =
        [run.metrics_path(), run.output_path()].map(|it| it.metadata().unwrap().len());
    assert!(metrics < 3 * output, "{metrics} and {output}");
    assert_eq!(sandbox.job("job")["metrics"]["acc"], 150_000.0);
}

#[test]
fn each_curve_has_its_own_nan_alert_even_in_the_first_instant() {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"echo '{{"step": 7, "\u03bb": NaN, "reward": null}}' {APPEND}
           echo 'Namespace(max_norm=inf)'; echo 'step 1: loss=nan'; echo 'step 2: loss=nan'"#
    );
    run(&sandbox, "--name job --wait", &script).ok();
    assert_eq!(
        sandbox.said("job", EventKind::Alert),
        ["λ is NaN at step 7", "loss is NaN at step 1"]
    );
}

#[test]
fn a_quiet_program_alerts_once_each_time() {
    let sandbox = Sandbox::new();
    let script = "until [ -e go ]; do sleep 0.05; done; echo alive; sleep 600";
    run(&sandbox, "--name job --set guard.stall=1s", script).ok();
    wait_until("the alert", || sandbox.said("job", EventKind::Alert).len() == 1);
    fs::write(sandbox.path().join("go"), "").unwrap();
    wait_until("the next", || sandbox.said("job", EventKind::Alert).len() == 2);
    assert!(sandbox.said("job", EventKind::Alert)[1].contains("neither printed nor logged for 1s"));
}

#[test]
fn a_crash_is_reported_with_its_exception() {
    let sandbox = Sandbox::new();
    sandbox.run("exec --name job --wait -- python3 -c {}[7]").fails(1, "status 1: KeyError: 7");
    assert_eq!(sandbox.job("job")["reason"], "it exited with status 1: KeyError: 7");
}
