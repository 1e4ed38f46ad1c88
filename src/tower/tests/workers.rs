//! Built-in towers played side by side.

use tempfile::TempDir;
use towerctl_run::settings::KeyGroup;
use towerctl_run::{Event, Home, RunDir};
use towerctl_tower::{Action, Start, WorkerReply, Workers};

/// Enough for three threads to get a share.
const WORKERS: usize = 25;

fn launch(threads: usize) -> (Workers, RunDir, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let run = Home::at(folder.path()).run(&"low".parse().unwrap());
    std::fs::create_dir_all(run.path()).unwrap();
    let mut env = towerctl_tower::settings::Env::defaults();
    env.workers = WORKERS;
    let mut workers = Workers::launch(&env, &run, threads, Default::default()).unwrap();
    for worker in 0..WORKERS {
        workers.reset(worker, Start { seed: 100 + worker as u32, floor: 3 }).unwrap();
    }
    (workers, run, folder)
}

/// Worker 0 stays idle.
fn play(workers: &mut Workers, steps: usize) -> Vec<Vec<Option<WorkerReply>>> {
    let actions = |step| {
        let action = |worker| Action::from_policy((step + worker) % Action::POLICY_COUNT);
        Vec::from_iter((0..WORKERS).map(|worker| (worker > 0).then(|| action(worker))))
    };
    (0..steps).map(|step| workers.step(&actions(step)).unwrap()).collect()
}

#[test]
fn the_thread_count_changes_nothing() {
    let [alone, spread] = [1, 3].map(|threads| play(&mut launch(threads).0, 8));
    assert_eq!(alone, spread);
    assert!(alone[7][0].is_none() && alone[7][1..].iter().all(Option::is_some));
}

#[test]
fn restored_games_play_on_as_if_never_saved() {
    let (mut original, mut restored) = (launch(1).0, launch(1).0);
    play(&mut original, 5);
    let saved = serde_json::to_string(&original.save()).unwrap();

    assert!(restored.restore(serde_json::from_str(&saved).unwrap()));

    assert_eq!(play(&mut restored, 5), play(&mut original, 5));
    assert!(!restored.restore(Default::default()));
}

#[test]
fn a_restart_cuts_one_episode_and_records_how_to_replay_it() {
    let (mut workers, run, _folder) = launch(1);
    let monitor = workers.monitor();
    play(&mut workers, 2);

    monitor.set_step(40);
    monitor.restart(4);

    let outcomes = play(&mut workers, 1).remove(0);
    let cut = (0..WORKERS).filter(|&worker| outcomes[worker] == Some(WorkerReply::Cut));
    assert_eq!(cut.collect::<Vec<_>>(), [4]);
    let event: Event = serde_json::from_slice(&std::fs::read(run.events_path()).unwrap()).unwrap();
    let details = serde_json::json!({
        "worker": 4, "seed": 104, "start_floor": 3, "floor": 3, "actions": [12, 15, 12],
    });
    assert_eq!((event.step, event.details.into()), (40, details));
    workers.reset(4, Start::default()).unwrap();
    assert!(matches!(play(&mut workers, 1)[0][4], Some(WorkerReply::Stepped(_))));
    assert_eq!(monitor.statuses()[4].restarts, 1);
}
