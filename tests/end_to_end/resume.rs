//! A job that is parked and resumed is, bit for bit, the job that was left alone.

use crate::support::{Sandbox, on_the_cpu};

const UPDATES: u64 = 12;

/// Every point but those that measure time, as `step,name,value`.
fn curves(sandbox: &Sandbox, job: &str) -> Vec<String> {
    let timeless = |line: &str| {
        let [step, _, name, value] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        (name != "fps").then(|| format!("{step},{name},{value}"))
    };
    sandbox.ok(&format!("metrics {job}")).lines().filter_map(timeless).collect()
}

/// Runs `start` as the job `whole`, and as the job `broken`, which is parked twice on its way.
fn run_both_ways(sandbox: &Sandbox, start: &str) {
    let start = format!("start {} --set stop.updates={UPDATES}", on_the_cpu(start));
    sandbox.ok(&format!("{start} --name whole --wait"));
    sandbox.ok(&format!("{start} --name broken"));
    for _ in 0..2 {
        sandbox.ok("step broken");
        sandbox.ok("step broken");
        sandbox.ok("park broken");
        assert!(sandbox.job("broken")["step"].as_u64() < Some(UPDATES), "it was never interrupted");
        sandbox.ok("resume broken");
    }
    sandbox.ok("wait broken");

    let whole = curves(sandbox, "whole");
    assert!(whole.last().unwrap().starts_with(&format!("{UPDATES},")));
    assert_eq!(curves(sandbox, "broken"), whole);
}

fn assert_resumes_exactly(sandbox: &Sandbox, start: &str) {
    run_both_ways(sandbox, start);
    let last = sandbox.weights("whole:latest");
    assert!(sandbox.weights("broken:latest") == last, "the weights differ");
    let earlier = sandbox.saved_steps("broken")[0];
    assert!(sandbox.weights(&format!("broken:{earlier}")) != last, "the weights never moved");
}

fn with_networks(kinds: &[&str]) -> Sandbox {
    let sandbox = Sandbox::tiny();
    sandbox.copy_sample_data();
    kinds.iter().for_each(|kind| sandbox.train_briefly(kind));
    sandbox
}

#[test]
fn classifier() {
    assert_resumes_exactly(&with_networks(&[]), "classifier --set test.every=3 --set threads=2");
}

#[test]
fn the_fixup_network_on_several_threads() {
    let start = "classifier --set network=fixup --set precision=fp32 --set threads=3 \
                 --set method=supervised --set batch=5 --set test.size=4";
    assert_resumes_exactly(&with_networks(&[]), start);
}

#[test]
fn cloning() {
    for cached in [false, true] {
        let start =
            format!("clone --set cache_labels={cached} --set action_noise=0.2 --set test.every=3");
        assert_resumes_exactly(&with_networks(&["classifier"]), &start);
    }
}

#[test]
fn fine_tuning() {
    let start = "finetune --set kl_reward=0.1 --set env.start_floor.max=20";
    assert_resumes_exactly(&with_networks(&["classifier", "clone"]), start);
}

#[test]
fn ppo() {
    assert_resumes_exactly(&with_networks(&["classifier"]), "ppo --set precision=fp32");
}

#[test]
fn gail() {
    let start = "gail --set steps=4 --set minibatches=1 --set discriminator.steps=2 \
                 --set discriminator.segments=1 --set discriminator.segment_steps=8";
    assert_resumes_exactly(&with_networks(&["classifier", "clone"]), start);
}

#[test]
fn deep_q_learning() {
    let small = "--set log_freq=90 --set eval_freq=300 --set num_ep_eval=2 --set batch_size=4 \
                 --set train_start=8 --set max_episode_length=12 --set target_update_freq=70";
    for problem in [
        "gridworld --set buffer_size=200",
        "tiger --set buffer_size=20 --set trace_length=5 --set prioritized_replay=true",
        "tower --set history=2 --set buffer_size=50 --set train_freq=16 --set action_repeat=1",
    ] {
        assert_resumes_exactly(&Sandbox::tiny(), &format!("dqn {small} --set problem={problem}"));
    }
}

#[test]
fn deep_q_learning_on_a_gymnasium_environment() {
    let start = "dqn --set problem=gym:CartPole-v1 --set log_freq=300 --set num_ep_eval=2 \
                 --set train_start=200";
    assert_resumes_exactly(&Sandbox::tiny().with_python(), start);
}

#[test]
fn decision_focused_learning() {
    let start = "decision-focused --set domain=tb --set instances=3 --set horizon=4 --set rollouts=8 \
                 --set solver.train_start=32 --set solver.steps=80 --set solver.warm_steps=40 \
                 --set solver.demo_steps=80 --set regime=near-optimal --set solver.keep_buffer=true";
    assert_resumes_exactly(&Sandbox::tiny(), start);
}

#[test]
fn dynamics() {
    run_both_ways(
        &Sandbox::tiny(),
        "dynamics --set game=hunters --set rule=optimistic --set start=random",
    );
}

#[test]
fn evaluation() {
    let sandbox = with_networks(&["classifier", "clone"]);
    run_both_ways(&sandbox, "eval --from prior --set episodes=50 --set env.workers=1");
    assert!(sandbox.job("whole")["metrics"]["episodes"].as_f64() > Some(1.0));
}
