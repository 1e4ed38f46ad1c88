//! Retention, marks and removal, on checkpoints that the test saves in a running job's folder.

use std::fs;

use towerctl_run::{Inputs, Role};

use crate::support::Sandbox;

/// Job `long` runs, and has saved steps 1 to 200, of which 77 scored best. Step 41 is pinned,
/// 43 is tagged, and a checkpoint of job `user` needs 45.
fn long_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("long", "sleep 600");
    sandbox.shell("user", "sleep 600");
    for step in 1..=200 {
        let score = if step == 77 { 9.0 } else { 1.0 };
        let saved = sandbox.save_dummy("long", step, score, Inputs::new());
        match step {
            41 => drop(sandbox.ok("checkpoints pin long:41")),
            43 => drop(sandbox.ok("checkpoints tag long:latest mine")),
            45 => {
                sandbox.save_dummy("user", 1, 0.0, [(Role::Prior, saved)].into());
                assert_eq!(sandbox.saved_steps("user"), [1]);
            }
            _ => {}
        }
    }
    sandbox
}

#[test]
fn retention_thins_the_history_and_nothing_removes_what_is_wanted() {
    let sandbox = long_run();
    // A new supervisor thins before it answers, so the listing has settled.
    sandbox.ok("supervisor stop");
    let wanted = [41, 43, 45, 77, 198, 199, 200];
    let steps = sandbox.saved_steps("long");
    assert!(wanted.iter().all(|step| steps.contains(step)), "{steps:?}");
    assert!(steps[0] == 1 && (14..25).contains(&steps.len()), "{steps:?}");
    assert_eq!(
        fs::read_dir(sandbox.run_dir("long").checkpoints_dir()).unwrap().count(),
        steps.len()
    );

    for (step, why) in
        [(41, "pinned"), (43, "tagged mine"), (45, "needed by user"), (198, "resumes")]
    {
        sandbox.run(&format!("checkpoints remove long:{step}")).fails(1, why);
    }
    sandbox.ok("checkpoints remove long:1");
    sandbox.ok("checkpoints prune --dry-run");
    assert_eq!(sandbox.saved_steps("long"), steps[1..]);
    sandbox.ok("checkpoints prune");
    assert_eq!(sandbox.saved_steps("long"), wanted);
    assert_eq!(sandbox.json("checkpoints show long:best")["lineage"]["previous"]["step"], 45);

    sandbox.run("checkpoints tag mine classifier").fails(2, "holds no classifier");
    sandbox.ok("stop long");
    sandbox.ok("checkpoints unpin long:41");
    sandbox.ok("checkpoints untag mine");
    sandbox.run("delete long").fails(1, "needed by user");
}

#[test]
fn a_deleted_or_damaged_catalog_comes_back_with_tags_pins_and_lineage() {
    let sandbox = long_run();
    // A new supervisor thins before it answers, so the listing has settled.
    sandbox.ok("supervisor stop");
    let (before, catalog) =
        (sandbox.json("checkpoints list"), sandbox.home().path().join("catalog"));

    fs::remove_dir_all(&catalog).unwrap();
    assert_eq!(sandbox.json("checkpoints list"), before, "deleted under the supervisor");
    assert!(catalog.exists());

    sandbox.ok("supervisor stop");
    fs::remove_dir_all(&catalog).unwrap();
    assert_eq!(sandbox.json("checkpoints list"), before, "deleted");

    sandbox.ok("supervisor stop");
    for entry in fs::read_dir(&catalog).unwrap() {
        fs::write(entry.unwrap().path(), "rubbish".repeat(1000)).ok();
    }
    assert_eq!(sandbox.json("checkpoints list"), before, "damaged");
    let log = fs::read_to_string(sandbox.home().path().join("supervisor.log")).unwrap();
    assert!(log.contains("the catalog is damaged, and is rebuilt"), "{log}");
}
