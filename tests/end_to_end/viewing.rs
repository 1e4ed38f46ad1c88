//! `data`, `replay` and `watch`.

use std::{fs, path::Path};

use towerctl_tower::data::RecordingSet;

use crate::support::{Pty, Sandbox, wait_until};

fn gif_frames(path: &Path) -> usize {
    let decoder = gif::DecodeOptions::new().read_info(fs::File::open(path).unwrap()).unwrap();
    decoder.into_iter().map(Result::unwrap).count()
}

#[test]
fn data_check_names_each_broken_file_and_stats_counts_the_rest() {
    let sandbox = Sandbox::with_home("mes données");
    sandbox.run("data check").fails(1, "there is no data");
    sandbox.run("data stats --set data.labels=nowhere").fails(1, "nowhere");
    sandbox.copy_sample_data();
    assert!(sandbox.ok("data check").contains("0 skipped"));

    let recordings = RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings;
    fs::write(recordings[0].path.join("3.png"), "cut").unwrap();
    fs::remove_file(recordings[1].path.join("2.png")).unwrap();
    let checked = sandbox.run("data check");
    for expected in ["3.png: not a PNG", "2.png is missing", "2 skipped"] {
        assert!(checked.stdout.contains(expected), "{checked:?}");
    }
    assert_eq!(checked.code, Some(1));
    assert!(sandbox.ok("data stats").contains("1 skipped"));
    assert_eq!(sandbox.json("data stats")["train"]["frames"], recordings[0].frame_count());
}

#[test]
fn cloning_trains_on_an_untidy_set_and_names_what_it_leaves_out() {
    let sandbox = Sandbox::with_home("mes données");
    sandbox.copy_sample_data();
    sandbox.train_briefly("classifier");
    let recordings = RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings;
    let [cut, short, test] = [0, 1, 2].map(|index| &recordings[index].path);
    (0..recordings[0].frame_count())
        .for_each(|index| fs::write(cut.join(format!("{index}.png")), "").unwrap());
    fs::write(short.join("actions.json"), "\u{feff}[18, 37]").unwrap();
    fs::write(short.join("rewards.json"), "[0, 0]").unwrap();
    fs::remove_file(test.join("actions.json")).unwrap();

    let started = sandbox.run("start clone --set stop.updates=2 --set threads=1 --wait");
    assert!(
        started.stderr.contains("unfinished") && started.stderr.contains("test split"),
        "{started:?}"
    );
    started.ok();
    let events = sandbox.ok("logs clone --events");
    assert!(events.contains("1 recorded actions") && events.contains("not a PNG"), "{events}");
}

#[test]
fn replay_steps_exports_and_reports_the_first_difference() {
    let sandbox = Sandbox::new();
    sandbox.ok("start demos --set stop.updates=1 --set steps=12 --wait");
    let recording = &RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings[0];
    let replay = format!("replay {}", recording.path.file_name().unwrap().display());

    let mut screen = Pty::start(&sandbox, &replay);
    screen.wait_for("12 of 12");
    screen.press(&format!("g{0}{0}", Pty::RIGHT));
    screen.wait_for("step    2 of 12");
    screen.wait_for(&format!("action  {}", recording.actions[2]));
    screen.press("q");
    assert_eq!(screen.exit_code(), 0);

    sandbox.ok(&format!("{replay} --verify --gif take.gif"));
    assert_eq!(gif_frames(&sandbox.path().join("take.gif")), 13);
    sandbox.run(&format!("{replay} --gif notes.txt")).fails(1, "does not end in .gif");

    fs::copy(recording.path.join("0.png"), recording.path.join("9.png")).unwrap();
    sandbox.run(&format!("{replay} --verify")).fails(1, "frame 9 differs");
    let mut rewards = recording.rewards.clone();
    rewards[4] = 0.5;
    fs::write(recording.path.join("rewards.json"), serde_json::to_vec(&rewards).unwrap()).unwrap();
    sandbox.run(&format!("{replay} --verify")).fails(1, "and 0.5 was recorded");
}

#[test]
fn watch_shows_what_the_agent_thinks_and_hands_over_to_the_tail() {
    let sandbox = Sandbox::new();
    sandbox.run("watch").fails(1, "no checkpoint is tagged");
    sandbox.copy_sample_data();
    sandbox.train_briefly("classifier");
    sandbox.train_briefly("clone");
    sandbox.run("watch classifier --gif no.gif").fails(1, "holds no policy");

    assert!(sandbox.ok("watch --gif agent.gif --steps 5").contains("seed 1001"));
    assert_eq!(gif_frames(&sandbox.path().join("agent.gif")), 6);

    let before = sandbox.processes().len();
    let mut screen = Pty::start(&sandbox, "watch prior --tail prior --floor 10");
    for expected in ["10 (tail policy)", "value", "forward+right+jump", "likeliest labels"] {
        screen.wait_for(expected);
    }
    screen.press(" n.");
    screen.wait_for("1002    step 1");
    screen.press("q");
    assert_eq!(screen.exit_code(), 0);
    wait_until("the model server to end", || sandbox.processes().len() <= before);
}
