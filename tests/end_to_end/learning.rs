//! Each algorithm learns, in a small seeded job.

use crate::support::{Sandbox, on_the_cpu};

fn start(sandbox: &Sandbox, job: &str, settings: &str) {
    let settings = settings.split_whitespace().map(|setting| format!(" --set {setting}"));
    sandbox.ok(&format!("start {} --wait{}", on_the_cpu(job), String::from_iter(settings)));
}

/// The tower pays too seldom for a test, so this plays the mock game. On these seeds an episode
/// ends with 0.3 for random play, and 0.6 at best.
#[test]
fn ppo_and_prierarchy_raise_the_return() {
    let sandbox = Sandbox::with_classifier();
    sandbox.mock_game("4.1");
    let game = "env.path=game env.seed.min=99000 env.workers=1";
    // Its actor is all zeros, so it plays at random.
    start(&sandbox, "ppo --name untrained", &format!("{game} stop.updates=1 rate=0"));
    let settings = "steps=120 minibatches=4 batch=60 rate=1e-3 window=20 stop.updates=10";

    for (kind, own) in [("ppo", ""), ("finetune", "prior=untrained:latest")] {
        start(&sandbox, kind, &format!("{game} {settings} {own}"));
        let returns = sandbox.curve(kind, "reward");
        let late = returns[7..].iter().sum::<f64>() / 3.0;
        assert!(returns[0] < 0.38 && late > 0.43, "{kind}: {returns:?}");
    }
}

#[test]
fn the_classifier_cloning_and_the_discriminator_learn_from_demonstrations() {
    let sandbox = Sandbox::tiny();
    start(
        &sandbox,
        "demos",
        "stop.updates=24 steps=80 labels=40 env.start_floor.min=0 env.start_floor.max=1",
    );
    let gain = |job| {
        let losses = sandbox.curve(job, "test_loss");
        losses[losses.len() - 1] / losses[0]
    };

    start(&sandbox, "classifier", "stop.updates=150 batch=16 test.every=25 test.size=120");
    assert!(gain("classifier") < 0.7, "{}", gain("classifier"));

    let batches = "segments=16 segment_steps=2 test.size=240";
    start(&sandbox, "clone", &format!("stop.updates=200 test.every=25 {batches}"));
    assert!(gain("clone") < 0.8, "{}", gain("clone"));

    // Against a policy that plays at random, which is easy to tell from the recordings.
    start(&sandbox, "ppo", "stop.updates=1 rate=0");
    let sizes =
        "steps=32 batch=32 minibatches=1 discriminator.segments=4 discriminator.segment_steps=16";
    start(&sandbox, "gail", &format!("prior=ppo:latest stop.updates=8 rate=5e-4 {sizes}"));
    for name in ["discriminator_loss", "imitation_reward"] {
        let points = sandbox.curve("gail", name);
        assert!(points[7] < 0.6 * points[0], "{name}: {points:?}");
    }
}

#[test]
fn the_rate_falls_with_the_time_that_is_left() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set rate=1e-3 --set final_rate=0 --set stop.time=1h");
    sandbox.wait_for_step("ppo", 1);
    sandbox.ok("pause ppo");
    let share_done = sandbox.job("ppo")["progress"].as_f64().unwrap();

    sandbox.ok("step ppo");

    let rate = sandbox.curve("ppo", "rate").pop().unwrap();
    assert!(share_done > 0.0 && (rate / 1e-3 - (1.0 - share_done)).abs() < 1e-12, "{rate}");
}

#[test]
fn clipping_the_gradient_holds_the_policy_back_only_when_the_limit_is_low() {
    let sandbox = Sandbox::with_classifier();
    sandbox.copy_sample_data();
    // A new policy is uniform, and has no gradient until its first reward.
    sandbox.train_briefly("clone");
    let [free, loose, tight] = ["none", "1e9", "1e-12"].map(|limit| {
        let job = format!("limit{limit}");
        let settings = format!("stop.updates=2 minibatches=4 rate=1e-3 max_grad_norm={limit}");
        start(&sandbox, &format!("ppo --from prior --name {job}"), &settings);
        sandbox.curve(&job, "approx_kl")
    });

    assert_eq!(loose, free);
    // Adam undoes any scale, until the gradient falls below its epsilon.
    assert!(free[1] > 0.0 && tight[1] < free[1] / 100.0, "{tight:?} against {free:?}");
}
