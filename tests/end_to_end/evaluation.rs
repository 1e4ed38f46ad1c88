//! The protocols of `eval`, and `bench`.

use towerctl_kinds::RunFile;
use towerctl_run::EventKind;

use crate::support::Sandbox;

#[test]
fn the_official_protocol_plays_its_five_seeds() {
    let sandbox = Sandbox::new();
    let start = "start eval --wait --set protocol=official --set player=scripted";
    sandbox.run(&format!("{start} --set env.start_floor.max=3")).fails(2, "starts on floor 0");

    sandbox.ok(&format!("{start} --set env.total_floors=2"));

    let output = sandbox.ok("logs eval");
    for part in [" 1001      2", " 1005      2", "ends: 5 finished", "mean floor 2.00 ± 0.00"] {
        assert!(output.contains(part), "{output}");
    }
}

#[test]
fn the_floors_protocol_plays_each_floor_of_each_seed_once() {
    let sandbox = Sandbox::new();
    let floors = "--set protocol=floors --set episodes=2 --set env.start_floor.min=5 --set env.start_floor.max=7";
    for (player, row, solved) in
        [("scripted", "1002  #  #  #", 1.0), ("forward", "1002  .  .  .", 0.0)]
    {
        sandbox.ok(&format!("start eval --name {player} --wait --set player={player} {floors}"));

        let metrics = &sandbox.job(player)["metrics"];
        assert_eq!((&metrics["episodes"], &metrics["solved"]), (&6.0.into(), &solved.into()));
        assert!(sandbox.output(player).contains(row), "{}", sandbox.output(player));
    }
}

#[test]
fn bench_times_every_phase_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let tiny = "--set batch=8 --set segments=1 --set finetune.steps=2 --set minibatches=1 --set threads=1 \
                --set demos.stop.updates=3 --set demos.steps=20";

    let results = sandbox.json(&format!("bench --preset quick --time 1ms {tiny}"));

    let phases = results["phases"].as_array().unwrap();
    let names = Vec::from_iter(phases.iter().map(|phase| &phase["name"]));
    assert_eq!(names, ["classifier", "clone", "clone-cached", "finetune"]);
    for phase in phases {
        let flops = phase["flops"].as_f64().unwrap();
        assert!(flops > 0.0 && phase["time_shares"]["learning"].is_number(), "{phase}");
    }
    let feeding = &results["feeding"][0];
    assert!(["png", "cache", "games"].iter().all(|source| feeding[source].as_f64() > Some(0.0)));
    assert_eq!(sandbox.home().path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_evaluation_passes_over_the_seeds_of_training() {
    let sandbox = Sandbox::new();
    let start = "start eval --wait --set player=scripted --set env.total_floors=1";
    sandbox.run("start eval --set episodes=2001").fails(2, "only 2000 seeds lie outside");

    sandbox.ok(&format!("{start} --set first_seed=1998 --set episodes=4"));

    let mut seeds: Vec<_> = sandbox.episodes("eval").iter().map(|episode| episode.seed).collect();
    seeds.sort_unstable();
    assert_eq!(seeds, [0, 1, 1998, 1999]);
    assert!(sandbox.said("eval", EventKind::Warning)[0].contains("goes on from seed 0"));
}

#[test]
fn a_checkpoint_is_evaluated_in_the_game_that_it_was_trained_in() {
    let sandbox = Sandbox::with_classifier();
    let game = "--set env.total_floors=3 --set env.dense_reward=false --set env.seed.min=1000 --set env.seed.max=5000";
    sandbox.ok(&format!("start ppo --wait --set stop.updates=1 {game}"));

    sandbox.ok("checkpoints evaluate ppo:latest --name score --wait");

    let env = RunFile::read(&sandbox.run_dir("score"))
        .unwrap()
        .settings
        .task
        .needs()
        .env
        .unwrap()
        .clone();
    assert_eq!((env.total_floors, env.dense_reward), (3, false));
    assert!(sandbox.ok("logs score --events").contains("trained on, 1000 to 5000"));
}
