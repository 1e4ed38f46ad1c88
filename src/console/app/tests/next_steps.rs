//! From a curve to its episodes, and on to the next run.

use towerctl_kinds::Kind;
use towerctl_run::{Group, checkpoint::Evaluation, settings::Assignment};
use towerctl_supervisor::{JobAction, Phases};

use super::{Rig, fixture::FIXTURE};
use crate::feeds::{Launch, Message, Operation};

fn rig() -> Rig {
    Rig::new((80, 24))
}

/// `low` and `tail` are the two seeds of `study`.
fn rig_with_group() -> Rig {
    let mut overview = FIXTURE.overview.clone();
    for (seed, job) in overview.jobs.iter_mut().skip(2).enumerate() {
        let values = vec![Assignment::new("seed", seed)];
        job.group = Some(Group { name: "study".parse().unwrap(), values, parallel: None });
    }
    let mut rig = rig();
    rig.app.receive(Message::Overview(overview.into()));
    rig
}

fn changes(text: &str) -> Vec<Assignment> {
    text.split(' ').map(|change| change.parse().unwrap()).collect()
}

#[track_caller]
fn take_act(rig: &mut Rig) -> (String, JobAction) {
    match &std::mem::take(&mut rig.operations)[..] {
        [Operation::Act(jobs, action)] => (crate::format::joined(jobs, " "), action.clone()),
        other => panic!("{other:?} is not one order"),
    }
}

#[test]
fn a_floor_of_the_clear_rates_leads_to_its_failures_and_their_replay() {
    let mut rig = rig();
    let curves = &FIXTURE.curves[&"tail".parse().unwrap()];
    let record = curves.floors.records(&[])[1];
    let failed = record.tried - record.cleared;
    let causes = curves.floors.failures_on(record.floor);
    assert_eq!(causes.iter().map(|&(_, count)| count as u32).sum::<u32>(), failed);

    let counted = format!("Floor {}: {failed} of", record.floor);
    rig.press("3/clear\n\ngl").shows(&counted).shows("Enter list the failures");
    rig.press("\n").shows("[5 Logs]").shows(&counted).shows("Enter replay");
    let screen = rig.screen();
    let listed = Vec::from_iter(screen.lines().filter(|line| line.contains(" seed ")));
    assert!(listed.iter().all(|line| line.contains(&format!("→{}", record.floor))), "{screen}");
    assert!(listed.len() > 1 && !screen.contains("cut"), "{screen}");

    let [command] = &rig.press("\n").commands[..] else { panic!("{:?}", rig.commands) };
    assert!(command.starts_with("replay --job tail --time 20"), "{command}");
    assert!(command.ends_with(&format!("--failed-on {}", record.floor)), "{command}");
    rig.press("\x1b").hides(&counted);
}

#[test]
fn a_group_is_one_row_that_opens_and_that_keys_act_on_whole() {
    let mut rig = rig_with_group();
    rig.shows("> + study").shows("2 jobs over seed: 1 running, 1 paused").hides(" low ");
    rig.press("P").shows("Park 2 jobs?").shows("low, tail").press("y");
    assert_eq!(take_act(&mut rig), ("low tail".into(), JobAction::Park));

    rig.press("\n").shows("> - study").press("j").shows(">   low").shows("seed=0").press("r");
    assert_eq!(take_act(&mut rig), ("low".into(), JobAction::Resume));
    rig.press("k\n").shows("> + study").press("3p");
    assert_eq!(take_act(&mut rig), ("tail".into(), JobAction::Pause));
}

#[test]
fn marks_gather_jobs_for_a_key_only_while_the_cursor_is_on_one() {
    let mut rig = rig();
    rig.press("/done\n*/\x1b").shows("2 marked").press("Gp");
    assert_eq!(take_act(&mut rig), ("tail".into(), JobAction::Pause));
    rig.press("gD").shows("Delete 2 jobs?").press("y");
    assert_eq!(take_act(&mut rig), ("classifier clone".into(), JobAction::Delete));
}

#[test]
fn a_form_opens_on_the_common_settings_and_finds_the_others() {
    let mut rig = rig();
    rig.press("n").shows("kl_weight").shows("stop.time").hides("gamma");
    rig.press("\x06discount").shows("gamma").hides("minibatches").press("\n0.9");
    rig.press("\x06clip\n0.1").shows("gamma").press("\n");
    let [Operation::Launch(None, Launch::Job(settings))] = &rig.operations[..] else {
        panic!("{:?}", rig.operations)
    };
    assert_eq!([&settings.values()["gamma"], &settings.values()["clip"]], ["0.9", "0.1"]);
}

#[test]
fn a_phase_starts_with_the_settings_typed_in_its_dialog() {
    let mut rig = rig();
    rig.press("2g").press("jj\n").shows("Start clone").press("\x06stop.up\nmany\n");
    rig.shows("! stop.updates").press("\x1b\n\x06stop.up\n70\n");
    let Some(Operation::Pipeline(Phases::Only(phase), _, typed)) = rig.operations.last() else {
        panic!("{:?}", rig.operations)
    };
    assert_eq!((phase.as_str(), typed), ("clone", &changes("stop.updates=70")));
}

#[test]
fn a_job_is_finished_early_given_another_end_or_extended() {
    let mut rig = rig();
    rig.press("2F").shows("Finish tail?").press("y");
    assert_eq!(take_act(&mut rig), ("tail".into(), JobAction::Finish));
    rig.press("c\t\t\t30d\n");
    assert_eq!(take_act(&mut rig), ("tail".into(), JobAction::Adjust(changes("stop.time=30d"))));
    rig.press("\x1b1C").shows("Press c to change its stop rule");
    rig.press("gj").shows("C extend").press("C").shows("falling rate").press("3000\n");
    assert_eq!(
        take_act(&mut rig),
        ("clone".into(), JobAction::Extend(changes("stop.updates=3000")))
    );
}

#[test]
fn checkpoints_lists_the_tagged_and_then_the_models_of_the_selected_job() {
    let mut checkpoints = FIXTURE.checkpoints.clone();
    let newest = checkpoints.iter_mut().find(|view| view.reference.job.as_str() == "tail").unwrap();
    newest.evaluations.push(Evaluation {
        job: "eval".parse().unwrap(),
        metric: "mean_floor".into(),
        mean: 21.8,
        margin: Some(0.52),
        episodes: 200,
        conditions: Vec::new(),
    });
    let mut place_only = newest.clone();
    place_only.kind = Kind::Eval;
    place_only.reference.step = 77_777;
    checkpoints.push(place_only);
    let is_hidden = |view: &&towerctl_supervisor::CheckpointView| {
        view.tags.is_empty() && view.reference.job.as_str() != "tail"
    };
    let hidden = checkpoints.iter().find(is_hidden).unwrap().reference.id.short().to_owned();
    let mut rig = Rig::new((200, 50));
    rig.app.receive(Message::Checkpoints(checkpoints));

    let screen = rig.press("4").shows("> tail").shows("21.80 ± 0.52").hides("77777").screen();
    assert!(screen.lines().nth(3).unwrap().contains("classifier"), "{screen}");
    rig.hides(&hidden).press("g").shows("tail running").press("A").shows(&hidden).hides("77777");
}
