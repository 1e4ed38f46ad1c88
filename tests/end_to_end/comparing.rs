//! Evaluations on their checkpoints, beside each other, and during training.

use crate::support::Sandbox;

#[test]
fn an_evaluation_shows_on_its_checkpoint_and_in_compare() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set stop.updates=1 --wait");
    let evaluate = "checkpoints evaluate ppo:1 --wait --set episodes=2";
    sandbox.ok(&format!("{evaluate} --name unfinished"));
    sandbox.ok(&format!("{evaluate} --name blind --set stop.updates=none --set blank_frames=true"));
    assert_eq!(sandbox.json("checkpoints show ppo:1")["evaluations"], serde_json::json!([]));

    let start = "--set env.start_floor.min=3 --set env.start_floor.max=9";
    sandbox.ok(&format!("{evaluate} --name scored --set stop.updates=none {start}"));

    let metrics = &sandbox.job("scored")["metrics"];
    let [mean, margin] = ["mean_floor", "floor_margin"].map(|name| metrics[name].as_f64().unwrap());
    let score = format!("{mean:.2} ± {margin:.2}");
    let line = format!("{score} (95% interval) over 2 episodes from floors 3-9, by scored");
    assert!(sandbox.ok("checkpoints show ppo:1").contains(&line));
    assert!(sandbox.ok("checkpoints list ppo").contains(&score));
    let interval = format!("{mean:.2} [{:.2}, {:.2}]", mean - margin, mean + margin);
    assert_eq!(sandbox.ok("compare ppo scored").matches(&interval).count(), 2);
    assert!(sandbox.ok("compare ppo").contains("over 2 episodes of ppo:1"));
    sandbox.run("compare --paired ppo unfinished").fails(1, "unfinished has not played all");
    sandbox
        .run("compare --paired ppo:1 blind")
        .fails(1, "scored and blind played no seed from the same floor");
}

#[test]
fn two_agents_are_compared_on_the_seeds_that_both_played() {
    let sandbox = Sandbox::new();
    let start = "start eval --wait --set env.total_floors=3";
    sandbox.ok(&format!(
        "{start} --name random --set env.kind=builtin --set player=random --set episodes=6"
    ));
    sandbox.ok(&format!(
        "{start} --name scripted --set player=scripted --set episodes=6 --set first_seed=1003"
    ));

    let pairing = sandbox.json("compare --paired random scripted");

    let floor =
        |job: &str, seed| sandbox.episodes(job).iter().find(|it| it.seed == seed).unwrap().floor;
    let gains = [1003, 1004, 1005, 1006]
        .map(|seed| f64::from(floor("scripted", seed) - floor("random", seed)));
    let mean = gains.iter().sum::<f64>() / 4.0;
    let deviation = (gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / 3.0).sqrt();
    assert_eq!(pairing["difference"]["mean"], mean);
    assert!(
        (pairing["difference"]["margin"].as_f64().unwrap() - 3.182 * deviation / 2.0).abs() < 0.01
    );
    assert!(sandbox.ok("compare --paired random scripted").contains("scripted is better"));
    assert_eq!(sandbox.ok("compare --paired random scripted --csv").lines().count(), 5);

    sandbox.ok("start eval --wait --name short --set player=scripted --set episodes=1 --set env.total_floors=1");
    sandbox.run("compare --paired random short").fails(1, "env.total_floors is 3 in random");
    sandbox.run("compare --paired random nobody").fails(1, "nobody");
}

#[test]
fn a_job_that_evaluates_itself_trains_as_it_would_have() {
    let sandbox = Sandbox::with_classifier();
    let start =
        "start ppo --wait --set device=cpu --set stop.updates=3 --set env.start_floor.max=9";
    sandbox.ok(&format!("{start} --name plain"));

    sandbox.ok(&format!("{start} --set held_out.every=2 --set held_out.episodes=3"));

    assert!(sandbox.weights("ppo:3") == sandbox.weights("plain:3"));
    let floors = sandbox.curve("ppo", "held_out_floor");
    assert_eq!(sandbox.saved_steps("ppo"), [2, 3]);
    for (step, floor) in [2, 3].into_iter().zip(floors) {
        let shown = sandbox.json(&format!("checkpoints show ppo:{step}"));
        assert_eq!(shown["evaluations"][0]["mean"], floor);
        let played = sandbox.run_dir("ppo").replays(|episode| episode.step == step).unwrap();
        let mut seeds = Vec::from_iter(played.iter().map(|it| it.episode.seed));
        seeds.sort_unstable();
        assert_eq!(seeds, [1001, 1002, 1003]);
        assert!(
            (played.iter().map(|it| f64::from(it.episode.floor)).sum::<f64>() / 3.0 - floor).abs()
                < 1e-9
        );
    }
    assert_eq!(sandbox.episodes("ppo"), []);
}
