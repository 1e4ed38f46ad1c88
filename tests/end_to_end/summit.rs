//! The upper floors and the visual settings, through every way to the built-in tower.

use towerctl_kinds::RunFile;
use towerctl_tower::{Frame, Tower, data::RecordingSet};

use crate::support::Sandbox;

const LOOKS: &str = "--set env.unity.visual_theme=fixed --set env.unity.default_theme=future \
                     --set env.unity.lighting_type=extreme --set env.unity.agent_perspective=first-person";

#[test]
fn the_served_tower_has_the_same_upper_floors_and_looks() {
    let sandbox = Sandbox::new();
    sandbox.served_tower("");
    let start = format!(
        "start eval --wait --set player=random --set episodes=1 --set env.workers=1 {LOOKS} \
         --set env.total_floors=100 --set env.start_floor.min=99 --set env.start_floor.max=99"
    );
    sandbox.ok(&format!("{start} --name builtin"));
    sandbox.ok(&format!("{start} --name served --set env.path=game"));

    let replay = |job| {
        let run = sandbox.run_dir(job);
        run.replays(|_| true).unwrap()[0].load(&run).unwrap()
    };
    let (builtin, served) = (replay("builtin"), replay("served"));
    assert_eq!((builtin.episode.floor, &builtin.actions), (99, &served.actions));
    let settings = RunFile::read(&sandbox.run_dir("builtin")).unwrap().settings;
    let options = settings.task.needs().env.unwrap().tower_options();
    assert_eq!(options.visuals.describe(), ["in future", "under extreme sun", "in first person"]);
    let mut tower = Tower::new(1001, 99, options);
    for &action in &builtin.actions {
        tower.advance(action.try_into().unwrap());
    }
    let frames = Frame::strip_from_png(&served.ending.unwrap().png).unwrap();
    let scene = |frame: &Frame| frame.bytes()[frame.bytes().len() / 2..].to_vec();
    assert!(scene(frames.last().unwrap()) == scene(&tower.observe().frame));
}

#[test]
fn the_summit_preset_records_upper_floors_that_verify() {
    let sandbox = Sandbox::new();
    let demos = "start demos --preset summit --wait --set stop.updates=1 --set steps=30 \
                 --set env.start_floor.min=60";
    sandbox.ok(demos);
    let recording = &RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings[0];
    assert!(recording.start_floor >= 60);

    sandbox.ok("replay --verify");
    sandbox.run(&format!("replay --verify {LOOKS}")).fails(1, "frame 0 differs");
}
