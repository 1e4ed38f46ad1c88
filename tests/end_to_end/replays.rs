//! A job's episodes, shown again as they were played.

use std::path::PathBuf;

use towerctl_run::{Episode, replays::Replay};
use towerctl_tower::{
    Action, Tower, TowerOptions,
    data::{RecordingWriter, SCRIPTED_VERSION},
};

use crate::support::{Pty, Sandbox, wait_until};

fn kept(sandbox: &Sandbox, job: &str) -> Vec<Replay> {
    let run = sandbox.run_dir(job);
    run.replays(|_| true).unwrap().iter().map(|entry| entry.load(&run).unwrap()).collect()
}

/// A recording of the very frames that the trainer saw, as its checksum of them attests.
fn as_recording(sandbox: &Sandbox, replay: &Replay) -> PathBuf {
    let Episode { seed, start_floor, .. } = replay.episode;
    let mut tower = Tower::new(seed, start_floor, TowerOptions::default());
    let first = tower.observe().frame;
    let folder = sandbox.path().join("played");
    let mut writer =
        RecordingWriter::create(&folder, seed, 1, start_floor, SCRIPTED_VERSION, &first).unwrap();
    let mut checksum = first.checksum_after(0);
    for action in replay.actions.iter().map(|&index| Action::new(index).unwrap()) {
        let step = tower.step(action);
        checksum = step.observation.frame.checksum_after(checksum);
        writer.push(action, step.reward, &step.observation.frame).unwrap();
    }
    assert_eq!(Some(checksum), replay.checksum);
    writer.finish().unwrap();
    folder.read_dir().unwrap().next().unwrap().unwrap().path()
}

#[test]
fn a_failed_episode_of_an_evaluation_is_replayed_from_its_floor_frame_for_frame() {
    let sandbox = Sandbox::with_classifier();
    sandbox.ok("start ppo --set stop.updates=2 --set rate=3e-3 --wait");
    sandbox.ok("start eval --from ppo:latest --set episodes=2 --set stop.updates=none --wait");
    let replay = kept(&sandbox, "eval").pop().unwrap();
    let Episode { seed, floor, steps, .. } = replay.episode;
    assert_eq!(Some(&replay.episode), sandbox.episodes("eval").last());
    let recording = as_recording(&sandbox, &replay);
    let predicted = sandbox.json(&format!("predict ppo:latest {}", recording.display()));

    let console = Pty::start(&sandbox, "");
    console.wait_for("eval");
    console.press("3/clear\r");
    console.wait_for("clear rate per floor");
    console.press(&format!("\rg{}", "l".repeat(floor as usize)));
    console.wait_for(&format!("Floor {floor}: "));
    console.press(Pty::ENTER);
    console.wait_for(&format!("seed {seed}"));
    console.press(Pty::ENTER);
    console.wait_for(&format!("{seed}   time out on {floor}"));

    let recorded = Pty::start(&sandbox, &format!("replay {}", recording.display()));
    recorded.wait_for("Replay");
    let mut pictures = Vec::new();
    for (keys, step) in [("G", steps), ("g", 0), ("kkkl", 151), ("h", 150), ("j", 100)] {
        for screen in [&console, &recorded] {
            screen.press(keys);
            screen.wait_for(&format!("step    {step} of {steps}"));
        }
        wait_until("the two pictures to be the same", || console.picture() == recorded.picture());
        pictures.push(console.picture());
        // After a leap too, the policy remembers what it would have.
        let value = predicted[step as usize]["value"].as_f64().unwrap();
        console.wait_for(&format!("value   {value:.2}"));
    }
    pictures.dedup();
    assert_eq!(pictures.len(), 5);
    let screen = console.wait_for("policy  ppo:2");
    assert!(screen.contains("exit") && !screen.contains("differ"), "{screen}");
    console.press("q");
    console.wait_for("[5 Logs]");

    let verified = sandbox.ok(&format!("replay --job eval --seed {seed} --verify --gif a.gif"));
    assert!(verified.contains(&format!("for all {steps} steps")), "{verified}");
    let watched = sandbox.ok(&format!("watch ppo:latest --seed {seed} --steps 2 --gif b.gif"));
    assert!(watched.contains(&format!("replay --job eval --seed {seed}")), "{watched}");
}

#[test]
fn every_kind_that_plays_keeps_each_episode_once_across_a_roll_back() {
    let sandbox = Sandbox::with_classifier();
    for start in [
        "demos --set stop.updates=2",
        "ppo --set steps=320 --set stop.updates=3 --set checkpoint.updates=1",
        "dqn --set problem=tower --set max_steps=20 --set train_start=8 --set max_episode_length=5 \
         --set eval_episode_length=2 --set num_ep_eval=1 --set batch_size=2 --set buffer_size=64",
        "eval --set player=scripted --set protocol=floors --set env.start_floor.max=2 --set stop.updates=9",
    ] {
        let job = start.split(' ').next().unwrap();
        sandbox.ok(&format!("start {start} --wait"));
        if job == "ppo" {
            sandbox.ok("checkpoints remove ppo:3");
            sandbox.ok("checkpoints remove ppo:2");
            sandbox.ok("extend ppo --set stop.updates=4 --wait");
        }
        let episodes = Vec::from_iter(kept(&sandbox, job).into_iter().map(|replay| replay.episode));
        assert!(episodes.len() > 1, "{job}");
        assert_eq!(episodes, sandbox.episodes(job));
        sandbox.ok(&format!("replay --job {job} --verify"));
    }
    sandbox.run("replay --job eval --seed 7 --verify").fails(1, "has kept no such episode");
    sandbox.run("replay --job classifier --verify").fails(1, "plays no tower");

    let path = sandbox.run_dir("eval").path().join("replays.jsonl");
    let turned =
        std::fs::read_to_string(&path).unwrap().replace("\"actions\":[", "\"actions\":[6,");
    std::fs::write(path, turned).unwrap();
    sandbox.run("replay --job eval --verify").fails(1, "does not play the same again");
    sandbox.run("replay --job eval --gif a.gif").fails(1, "would differ");
}

#[test]
fn of_unity_the_last_ten_seconds_are_kept_and_need_no_game() {
    let sandbox = Sandbox::new();
    let game = sandbox.served_tower("");
    let scripted = "start eval --wait --set player=forward --set episodes=1 --set env.workers=1";
    sandbox.ok(&format!("{scripted} --name builtin"));
    sandbox.ok(&format!("{scripted} --name unity --set env.path=game --set env.total_floors=25"));
    std::fs::remove_file(game).unwrap();

    let steps = sandbox.episodes("unity")[0].steps;
    let [builtin, unity] =
        ["builtin", "unity"].map(|job| Pty::start(&sandbox, &format!("replay --job {job}")));
    for (screen, keys) in [(&builtin, "Gjjl"), (&unity, "g")] {
        screen.wait_for("No probabilities");
        screen.press(keys);
        screen.wait_for(&format!("step    {} of {steps}", steps - 99));
    }
    wait_until("the two pictures to be the same", || builtin.picture() == unity.picture());
}
