//! Games that fail, under the real trainer.

use std::{fs, time::Duration};

use rustix::process::Signal;
use serde_json::Value;
use towerctl_run::{Event, EventKind};

use crate::support::{Ran, Sandbox, is_alive, signal, wait_for, wait_until};

const ENDLESS: &str = "start eval --set player=random --set episodes=90000 --set env.path=game";

fn workers(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.job("eval")["workers"].as_array().cloned().unwrap_or_default()
}

/// Waits until `count` workers run, and returns their process ids.
fn running(sandbox: &Sandbox, count: usize) -> Vec<u32> {
    wait_for("every worker to run", || {
        let running = workers(sandbox).into_iter().filter(|worker| worker["state"] == "running");
        let pids: Vec<_> =
            running.filter_map(|worker| Some(worker["pid"].as_u64()? as u32)).collect();
        (pids.len() == count && pids.iter().all(|&pid| is_alive(pid))).then_some(pids)
    })
}

fn restarts(sandbox: &Sandbox, worker: usize) -> Vec<Event> {
    let is_its = |event: &Event| {
        event.kind == EventKind::WorkerRestarted && event.details["worker"] == worker
    };
    sandbox.events("eval").into_iter().filter(is_its).collect()
}

#[test]
fn each_failing_worker_is_replaced_alone_and_the_job_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.mock_game("4.1");
    sandbox
        .ok(&format!("{ENDLESS} --set env.workers=4 --set env.timeout=15s --set env.memory=250MB"));
    let before = running(&sandbox, 4);
    let plans = [
        (1, "spin", vec!["silent for 15s"]),
        (2, "die mute", vec!["killed by signal 9", "no handshake"]),
        (3, "garbage bloat", vec!["sent garbage", "env.memory is 250"]),
    ];

    for (worker, faults, _) in &plans {
        sandbox.order_faults(*worker, faults);
    }

    for (worker, faults, reasons) in &plans {
        wait_until("restarts", || restarts(&sandbox, *worker).len() >= reasons.len());
        for ((event, reason), fault) in
            restarts(&sandbox, *worker).iter().zip(reasons).zip(faults.split(' '))
        {
            assert!(event.text.contains(reason), "{event:?}");
            assert!(event.details["log"].as_str().unwrap().contains(fault), "{event:?}");
        }
    }
    let step = sandbox.job("eval")["step"].as_u64().unwrap();
    sandbox.wait_for_step("eval", step + 2);
    assert_eq!(running(&sandbox, 4)[0], before[0]);
    assert!(restarts(&sandbox, 0).is_empty() && sandbox.job("eval")["restarts"] == 0);
    assert!(!before[1..].iter().any(|&pid| is_alive(pid)));

    let hang = &restarts(&sandbox, 1)[0].details;
    let cut =
        sandbox.episodes("eval").into_iter().find(|it| it.worker == 1 && it.is_cut()).unwrap();
    assert_eq!((&hang["seed"], &hang["floor"]), (&cut.seed.into(), &cut.floor.into()));
    assert_eq!(hang["actions"].as_array().unwrap().len() as u64, cut.steps + 1);
    // Every whole episode of the mock reaches floor 1, so a counted cut would show.
    assert_eq!(sandbox.job("eval")["metrics"]["mean_floor"], 1.0);

    sandbox.ok("stop eval");
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn a_start_that_no_game_survives_is_cut_and_the_job_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.mock_game("3.1");
    sandbox.order_faults(0, &["die-on-reset"; 3].join(" "));

    sandbox.ok("start eval --wait --set player=random --set episodes=2 --set env.workers=1 --set env.path=game");

    let played =
        sandbox.episodes("eval").into_iter().map(|episode| (episode.seed, episode.is_cut()));
    assert_eq!(played.collect::<Vec<_>>(), [(1001, true), (1002, false), (1001, false)]);
    assert_eq!(restarts(&sandbox, 0).len(), 3);
}

#[test]
fn only_a_request_restarts_a_healthy_worker_however_long_the_pause() {
    let sandbox = Sandbox::new();
    sandbox.served_tower("");
    sandbox.ok(&format!("{ENDLESS} --set env.workers=2 --set env.timeout=5s"));
    let before = running(&sandbox, 2);

    sandbox.ok("pause eval");
    wait_until("the pause to outlast the timeout", || {
        let idle = workers(&sandbox)[0]["seconds_since_step"].as_f64().unwrap();
        Duration::from_secs_f64(idle) > Duration::from_secs(6)
    });
    sandbox.ok("resume eval");
    sandbox.ok("restart-worker eval 1");

    wait_until("the restart", || workers(&sandbox)[1]["restarts"] == 1);
    let after = running(&sandbox, 2);
    assert!(after[0] == before[0] && !is_alive(before[1]));
    assert!(restarts(&sandbox, 1)[0].text.contains("asked for"));
}

#[test]
fn training_goes_on_beside_a_hung_game() {
    let sandbox = Sandbox::with_classifier();
    sandbox.served_tower("");
    sandbox.ok("start ppo --name eval --set env.path=game --set env.timeout=1h");
    sandbox.wait_for_step("eval", 1);

    signal(running(&sandbox, 2)[0], Signal::STOP);

    let step = sandbox.job("eval")["step"].as_u64().unwrap();
    sandbox.wait_for_step("eval", step + 20);
    assert!(restarts(&sandbox, 0).is_empty());
    sandbox.ok("stop eval");
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn parking_does_not_wait_for_a_hung_game() {
    let sandbox = Sandbox::new();
    sandbox.served_tower("");
    sandbox.ok(&format!("{ENDLESS} --set env.workers=2 --set env.timeout=1h"));
    sandbox.wait_for_step("eval", 1);
    signal(running(&sandbox, 2)[0], Signal::STOP);
    wait_until("the hang", || workers(&sandbox)[0]["seconds_since_step"].as_f64() > Some(1.0));

    sandbox.ok("park eval --no-wait");

    let step = sandbox.wait_for_state("eval", "parked")["step"].as_u64().unwrap();
    sandbox.assert_only_the_supervisor_is_left();
    sandbox.ok("resume eval");
    sandbox.wait_for_step("eval", step + 1);
}

#[test]
fn a_game_that_cannot_start_says_why() {
    let sandbox = Sandbox::new();
    let game = sandbox.path().join("game.x86_64");
    sandbox.run(ENDLESS).fails(2, "there is no game binary");
    fs::write(&game, "").unwrap();
    sandbox.run(ENDLESS).fails(2, "chmod +x");

    sandbox.game("printf 'Unable to open \\033[2Ja window\\n'; exit 1");
    // Xvfb is not on this PATH.
    let ran = Ran::of(sandbox.command(ENDLESS).arg("--wait").env("PATH", sandbox.path()));

    assert_eq!(ran.code, Some(1));
    let failure = sandbox.run_dir("eval").read_status().unwrap().unwrap().failure.unwrap().message;
    for part in ["no handshake", "exited with status 1", "no display", "Unable to open  [2Ja"] {
        assert!(failure.contains(part), "{failure}");
    }
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn doctor_plays_the_game_and_the_pipeline_asks_for_its_recordings() {
    let sandbox = Sandbox::new();
    let game = sandbox.served_tower("");
    let with_game = |line| Ran::of(sandbox.command(line).env("OBS_TOWER_PATH", &game));

    let findings: Vec<Value> = serde_json::from_str(&with_game("doctor --json").stdout).unwrap();

    let found = findings.iter().find(|finding| finding["check"] == "game").unwrap();
    let text = found["text"].as_str().unwrap();
    assert!(found["ok"] == true && text.contains("v4.1") && text.ends_with("steps/s"), "{text}");
    with_game("pipeline").fails(2, "no recordings to train on");
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn an_eval_launches_only_the_games_that_it_needs_and_four_at_a_time() {
    let sandbox = Sandbox::new();
    // Every game but the first goes on loading until the file `loaded` exists.
    sandbox.served_tower(
        "echo >> launched\n\
         mkdir first || until [ -e loaded ]; do sleep 0.05; done",
    );
    let launched = || fs::read(sandbox.path().join("launched")).unwrap_or_default().len();
    sandbox.ok(
        "start eval --set player=forward --set episodes=8 --set env.workers=50 --set env.path=game",
    );

    // The first game has played its episode, and is no longer listed.
    let listed = || Vec::from_iter(workers(&sandbox).iter().map(|worker| worker["id"].clone()));
    wait_until("the workers that have work", || listed() == [1, 2, 3, 4, 5, 6, 7]);
    wait_until("the launches", || launched() > 4);
    assert_eq!(launched(), 1 + 4);

    fs::write(sandbox.path().join("loaded"), "").unwrap();
    sandbox.ok("wait eval");
    assert_eq!(launched(), 8);
    assert_eq!(sandbox.job("eval")["metrics"]["episodes"], 8.0);
}
