//! What keys and news do.

use chrono::TimeDelta;
use towerctl_kinds::{Kind, Layers};
use towerctl_supervisor::{JobAction, Overview, Phases};

use super::{
    Rig,
    fixture::{FIXTURE, now},
};
use crate::feeds::{Launch, Message, Operation};

fn rig() -> Rig {
    Rig::new((80, 24))
}

#[track_caller]
fn actions(rig: &Rig) -> Vec<(&str, &JobAction)> {
    let actions = rig.operations.iter().map(|operation| match operation {
        Operation::Act(jobs, action) if jobs.len() == 1 => (jobs[0].as_str(), action),
        other => panic!("{other:?} is not the control of one job"),
    });
    actions.collect()
}

#[test]
fn an_empty_home_opens_on_the_pipeline_and_runs_the_chosen_preset() {
    let mut rig = Rig::unconnected((80, 24));
    rig.shows("Connecting");
    let mut overview = Overview { jobs: Vec::new(), ..FIXTURE.overview.clone() };
    overview.pipeline.preset = None;
    rig.app.receive(Message::Overview(overview.into()));

    rig.shows("[2 Pipeline]").shows("Press a").shows("[quick]").press("la");

    assert!(matches!(&rig.operations[..], [Operation::Pipeline(Phases::Remaining, "cpu", _)]));
}

#[test]
fn an_empty_home_beside_a_large_gpu_offers_its_preset() {
    let needed = Layers::preset("gpu").unwrap().job(Kind::Clone).unwrap().shared.gpu_memory_bytes;
    for (free_bytes, preset) in [(needed - 1, "[quick]"), (needed, "[gpu]")] {
        let mut rig = Rig::unconnected((80, 24));
        let mut overview = Overview { jobs: Vec::new(), ..FIXTURE.overview.clone() };
        overview.pipeline.preset = None;
        overview.machine.gpus[0].total_bytes = overview.machine.gpus[0].used_bytes + free_bytes;
        rig.app.receive(Message::Overview(overview.into()));
        rig.shows(preset);
    }
}

#[test]
fn the_footer_offers_only_what_works_and_always_the_way_out() {
    let mut rig = Rig::unconnected((80, 24));
    rig.shows("n new  ? help  q detach").press("3").shows("\n? help  q detach");
}

#[test]
fn the_selection_moves_on_from_a_finished_phase_to_the_one_that_begins() {
    let mut rig = Rig::unconnected((80, 24));
    let early = Overview { jobs: FIXTURE.overview.jobs[..2].into(), ..FIXTURE.overview.clone() };
    rig.app.receive(Message::Overview(early.into()));
    rig.press("2").shows("> clone");
    rig.app.receive(Message::Overview(FIXTURE.overview.clone().into()));
    rig.shows("> tail").press("1").shows("> tail");
}

#[test]
fn only_y_confirms_a_loss() {
    let mut rig = rig();
    rig.press("K").shows("Kill tail?").shows("3 updates since").press("\nXnD\x1b4D\n");
    assert_eq!(actions(&rig), []);
    rig.press("1kXy");
    assert_eq!(actions(&rig), [("low", &JobAction::Stop)]);
}

#[test]
fn job_control_follows_the_cursor_on_every_screen() {
    let mut rig = rig();
    rig.press("3p2kr4AGs6Ry2Gp").shows("eval has no job");
    let restart = JobAction::RestartWorker { id: 5 };
    let expected = [
        ("tail", &JobAction::Pause),
        ("low", &JobAction::Resume),
        ("tail", &JobAction::Save),
        ("tail", &restart),
    ];
    assert_eq!(actions(&rig), expected);
}

#[test]
fn the_form_refuses_a_bad_value_and_keeps_what_was_typed_when_the_supervisor_refuses() {
    let mut rig = rig();
    rig.press("n\t\t../x\n")
        .shows("cannot name a job")
        .press("\x1bn\t\tmine\tfast\n")
        .shows("! rate");
    assert!(rig.operations.is_empty());

    rig.press("\x1bn\t\tmine\t3e-4\n");
    rig.app.receive(Message::Outcome(Err("mine is taken".into())));

    rig.shows("mine is taken").shows("3e-4");
    let [Operation::Launch(Some(name), Launch::Job(settings))] = &rig.operations[..] else {
        panic!("{:?}", rig.operations)
    };
    assert_eq!((name.as_str(), &*settings.values()["rate"]), ("mine", "3e-4"));
}

#[test]
fn a_rate_is_changed_on_a_running_job() {
    let mut rig = rig();
    rig.press("c2e-6\n");
    assert_eq!(actions(&rig), [("tail", &JobAction::Adjust(vec!["rate=2e-6".parse().unwrap()]))]);
}

#[test]
fn a_fork_carries_only_the_changed_settings() {
    let mut rig = rig();
    rig.press("4f").shows("5e-6").press("\t1e-4\n");
    let [Operation::Launch(None, Launch::Fork(from, changes))] = &rig.operations[..] else {
        panic!("{:?}", rig.operations)
    };
    assert_eq!((from.step, &changes[..]), (1500, &["rate=1e-4".parse().unwrap()][..]));
}

#[test]
fn the_log_scrolls_filters_and_finds() {
    let mut rig = rig();
    rig.press("5").shows("following").shows("seed 4399");
    rig.press("g").shows("0 new lines").shows("seed 4000").press("G").shows("seed 4399");
    rig.press("/seed<4002\n").shows("seed 4001").hides("seed 4002").press("\x1b");
    rig.press("fseed 403\n").shows("seed 4039").press("nN").press("N").shows("No newer line holds");
    rig.press("l").shows("ready on cuda:0").shows("100%").hides("50%").hides("title");
}

#[test]
fn the_cursor_finds_a_spike_and_a_zoom_asks_for_detail() {
    let mut rig = rig();
    rig.press("3/kl\n\nxg").shows("at update 1\n");
    assert!((0..80).any(|_| rig.press("l").screen().contains("max 1.50")));
    let (_, window) = rig.press("+++").shows("zoom ×8").app.queries().curves.zoom.unwrap();
    assert!(window.contains(700.0) && window.length() < 200.0, "{window:?}");
    assert_eq!(rig.press("0").app.queries().curves.zoom, None);
}

#[test]
fn frames_are_asked_for_only_while_they_are_on_the_screen() {
    let mut rig = Rig::new((200, 50));
    assert_eq!(rig.shows("RESTARTS").app.queries().frames, None);
    assert_eq!(rig.press("6").app.queries().frames, Some(("tail".parse().unwrap(), 5)));
    assert_eq!(rig.press("?").app.queries().frames, None);
}

#[test]
fn old_figures_say_how_old_they_are() {
    let later = (now() + TimeDelta::minutes(2)).fixed_offset();
    let mut silent = rig();
    silent.app.set_time(later);
    silent.shows("silent 2m");

    let mut cut_off = rig();
    cut_off.app.receive(Message::Unreachable("no answer".into()));
    cut_off.app.set_time(later);
    cut_off.shows("No supervisor for 2m").hides("silent 2m");
    cut_off.app.receive(Message::Overview(FIXTURE.overview.clone().into()));
    cut_off.shows("Reconnected").hides("No supervisor");
}

#[test]
fn the_seeds_of_a_group_are_one_curve_with_their_standard_error() {
    let mut overview = super::FIXTURE.overview.clone();
    for (seed, job) in overview.jobs.iter_mut().skip(2).enumerate() {
        let values = vec![towerctl_run::settings::Assignment::new("seed", seed)];
        job.group =
            Some(towerctl_run::Group { name: "study".parse().unwrap(), values, parallel: None });
    }
    let mut rig = Rig::new((80, 24));
    rig.app.receive(Message::Overview(overview.into()));

    // At the end `low` has gained 9.5 and `tail` 3.4.
    rig.press("3\n").shows("━ study ×2  6.").shows("standard error 3.");
    rig.press("u").hides("study").shows("━ tail  3.");
}
