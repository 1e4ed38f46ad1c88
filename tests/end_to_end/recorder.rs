//! `record`, played through a real terminal.

use rustix::process::Signal;
use towerctl_tower::{
    Action, Tower, TowerOptions,
    data::{Recording, RecordingSet},
};

use crate::support::{Pty, Sandbox, is_alive, signal, wait_until};

/// A seed whose first exit lies straight ahead, so that the play does not depend on timing.
fn straight_seed() -> u32 {
    let clears = |&seed: &u32| {
        let mut tower = Tower::new(seed, 0, TowerOptions::default());
        (0..40).any(|_| tower.advance(Action::FORWARD) >= 1.0)
    };
    (2000..3000).find(clears).unwrap()
}

fn takes(sandbox: &Sandbox) -> Vec<Recording> {
    let set = RecordingSet::open(&sandbox.home().recordings_dir()).unwrap();
    assert_eq!(set.skipped, []);
    set.recordings
}

/// A recorder that has played at least 10 steps, and plays on.
fn under_way(sandbox: &Sandbox) -> Pty {
    let recorder = Pty::start(sandbox, "record");
    recorder.wait_for("ready");
    recorder.press(Pty::UP);
    wait_until("10 steps", || {
        let screen = recorder.screen();
        let step = screen.split("step    ").nth(1).and_then(|rest| rest.split_whitespace().next());
        step.and_then(|step| step.parse().ok()) >= Some(10)
    });
    recorder
}

#[test]
fn a_floor_played_after_the_demos_is_what_cloning_trains_on() {
    let sandbox = Sandbox::new();
    sandbox.copy_sample_data();
    sandbox.train_briefly("classifier");
    sandbox.train_briefly("clone");
    let cloning = || sandbox.json("pipeline --status")["phases"][2].take();
    assert_eq!(cloning()["state"], "done");

    let mut recorder = Pty::start(&sandbox, &format!("record --seed {}", straight_seed()));
    assert!(recorder.wait_for("start running").contains('▀'));
    recorder.press(Pty::UP);
    recorder.wait_for("floor   1");
    recorder.press("p");
    recorder.wait_for("paused");
    recorder.press("q");
    recorder.wait_for("my-recordings");
    assert_eq!(recorder.exit_code(), 0);

    let stats = sandbox.json("data stats");
    assert_eq!(stats["train"]["episodes"], 1);
    assert!(stats["train"]["best_floor"].as_u64() >= Some(1));
    assert_eq!(takes(&sandbox).len(), 3, "the scripted set is as it was");
    assert!(sandbox.ok("replay --verify").contains("plays the same again"));

    wait_until("cloning to be stale", || {
        cloning()["reason"] == "the recordings have changed since"
    });
    assert_eq!(cloning()["state"], "stale");
    sandbox.ok("pipeline --phase clone --set stop.updates=1 --wait");
    assert_eq!(cloning()["state"], "done");
    assert!(sandbox.job("clone-2")["metrics"]["loss"].as_f64().unwrap() > 0.0);
    let settings = std::fs::read_to_string(sandbox.run_dir("clone-2").path().join("run.toml"));
    assert!(settings.unwrap().contains("my-recordings"));
}

#[test]
fn short_takes_repeat_on_new_seeds_and_one_can_be_discarded() {
    let sandbox = Sandbox::new();
    let mut recorder = Pty::start(&sandbox, "record --floor 5 --steps 40");
    for (seed, keys, outcome) in
        [(2000, "", "step limit"), (2001, "xy", "discarded"), (2001, Pty::ENTER, "finished")]
    {
        recorder.wait_for("Move to start");
        recorder.wait_for(&format!("seed    {seed}"));
        recorder.press(Pty::UP);
        recorder.wait_for("action  forward");
        recorder.press(keys);
        recorder.wait_for(outcome);
        recorder.press(Pty::ENTER);
    }
    recorder.press("q");
    assert_eq!(recorder.exit_code(), 0);

    let takes = takes(&sandbox);
    assert!(takes.iter().map(|take| (take.seed, take.start_floor)).eq([(2000, 5), (2001, 5)]));
    assert_eq!(takes[0].actions.len(), 40);
    sandbox.run("replay --verify --set env.total_floors=5").fails(1, "starts on floor 5");
}

#[test]
fn a_take_over_the_unity_link_names_the_games_version_and_plays_the_same_again() {
    let sandbox = Sandbox::new();
    let game = format!("--set env.path={}", sandbox.served_tower("").display());
    let mut recorder = Pty::start(&sandbox, &format!("record --steps 5 {game}"));
    recorder.wait_for("Move to start");
    recorder.press(Pty::UP);
    recorder.wait_for("step limit");
    recorder.press("q");
    assert_eq!(recorder.exit_code(), 0);

    assert!(takes(&sandbox)[0].version.starts_with("4."));
    sandbox.run("replay --verify").fails(1, "is of the Unity game");
    sandbox.ok(&format!("replay --verify {game}"));
}

#[test]
fn a_lost_connection_keeps_what_was_played() {
    let sandbox = Sandbox::new();
    let recorder = under_way(&sandbox);
    let pid = recorder.pid();
    drop(recorder);
    wait_until("the recorder to end", || !is_alive(pid));
    assert!(takes(&sandbox)[0].actions.len() >= 10);
    sandbox.ok("replay --verify");
}

#[test]
fn a_killed_take_stays_hidden_until_the_next_recorder_recovers_it() {
    let sandbox = Sandbox::new();
    let mut killed = under_way(&sandbox);
    signal(killed.pid(), Signal::KILL);
    killed.exit_code();
    assert_eq!(sandbox.json("data stats")["train"]["episodes"], 0);

    let mut next = Pty::start(&sandbox, "record");
    next.wait_for("seed    2001");
    next.press("q");
    assert_eq!(next.exit_code(), 0);
    assert!(takes(&sandbox)[0].actions.len() >= 10);
    sandbox.ok("replay --verify");
}

#[test]
fn a_kitty_terminal_gets_real_pictures_and_keys_that_act_while_held() {
    const KITTY: &[(&str, &str)] = &[
        ("a=q,t=d,f=24;AAAA\x1b\\", "\x1b_Gi=31;OK\x1b\\"),
        ("\x1b[16t", "\x1b[6;20;10t"),
        ("\x1b[?u", "\x1b[?0u"),
    ];
    const UP_RELEASED: &str = "\x1b[1;1:3A";
    let sandbox = Sandbox::new();
    let mut recorder = Pty::answering(&sandbox, "record", KITTY);
    recorder.wait_for("hold to run");
    recorder.press(Pty::UP);
    recorder.wait_for("action  forward");
    recorder.press(UP_RELEASED);
    recorder.wait_for("action  wait");
    recorder.press("q");
    recorder.wait_for("Saved");
    assert_eq!(recorder.exit_code(), 0);

    let received = recorder.received();
    assert!(received.contains("a=T,U=1") && !received.contains('▀'));
    assert!(received.contains("\x1b[<1u"), "the keyboard is given back as it was");
}

#[test]
fn a_sixel_terminal_gets_sixels() {
    const SIXEL: &[(&str, &str)] = &[("\x1b[c", "\x1b[?62;4c"), ("\x1b[16t", "\x1b[6;20;10t")];
    let sandbox = Sandbox::new();
    let recorder = Pty::answering(&sandbox, "record", SIXEL);
    recorder.wait_for("start running");
    assert!(recorder.received().contains("\x1bP") && !recorder.received().contains('▀'));
}

#[test]
fn bad_requests_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    sandbox.run("record").fails(1, "needs a terminal");
    sandbox.run("record --floor 25").fails(2, "above the top floor, 24");
    sandbox.run("record --seed 99999").fails(2, "99998");
    assert!(!sandbox.home().recordings_dir().exists());
}
