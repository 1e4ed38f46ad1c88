//! The protocols of `eval`, and `bench`.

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
    assert_eq!(sandbox.home().path().read_dir().unwrap().count(), 0);
}
