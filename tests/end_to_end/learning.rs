//! Each algorithm learns, in a small seeded job on the built-in tower.

use crate::support::Sandbox;

/// The points of one curve.
fn curve(sandbox: &Sandbox, job: &str, name: &str) -> Vec<f64> {
    let value = |line: &str| line.split_once(&format!(",{name},"))?.1.parse().ok();
    sandbox.ok(&format!("metrics {job}")).lines().filter_map(value).collect()
}

fn start(sandbox: &Sandbox, job: &str, settings: &str) {
    let settings = settings.split_whitespace().map(|setting| format!(" --set {setting}"));
    sandbox.ok(&format!("start {job} --wait --set device=cpu{}", String::from_iter(settings)));
}

/// On a tower of one floor, the return is what reaching the stairs soon is worth.
fn discounted_return(sandbox: &Sandbox, policy: &str) -> f64 {
    let job = format!("eval-{}", policy.replace(':', "-"));
    let settings = "episodes=16 env.workers=16 env.total_floors=1 stop.updates=1";
    start(sandbox, &format!("eval --from {policy} --name {job}"), settings);
    let episodes = sandbox.episodes(&job).into_iter();
    episodes.map(|it| f64::from(it.floor) * 0.98_f64.powi(it.steps as i32)).sum::<f64>() / 16.0
}

#[test]
fn ppo_and_prierarchy_raise_the_return() {
    let sandbox = Sandbox::with_classifier();
    // Its actor is all zeros, so it plays at random.
    start(&sandbox, "ppo --name untrained", "stop.updates=1 rate=0");
    let before = discounted_return(&sandbox, "untrained:latest");
    let settings = "env.total_floors=1 env.workers=16 steps=64 minibatches=8 batch=128 gamma=0.98 \
                    rate=5e-4 normalize_advantages=true augment=false stop.updates=12";

    for (kind, own) in [("ppo", ""), ("finetune", "prior=untrained:latest")] {
        start(&sandbox, kind, &format!("{settings} {own}"));
        let after = discounted_return(&sandbox, &format!("{kind}:latest"));
        assert!(after > 2.0 * before + 0.05, "{kind}: {before} to {after}");
    }
}

#[test]
fn the_classifier_cloning_and_the_discriminator_learn_from_demonstrations() {
    let sandbox = Sandbox::tiny();
    start(&sandbox, "demos", "stop.updates=24 steps=80 labels=40 env.start_floor.max=1");
    let gain = |job| {
        let losses = curve(&sandbox, job, "test_loss");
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
    start(&sandbox, "gail", &format!("prior=ppo:latest stop.updates=5 rate=5e-4 {sizes}"));
    for name in ["discriminator_loss", "imitation_reward"] {
        let points = curve(&sandbox, "gail", name);
        assert!(points[4] < 0.5 * points[0], "{name}: {points:?}");
    }
}
