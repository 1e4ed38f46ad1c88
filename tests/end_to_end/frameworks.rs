//! Real training programs, unchanged, two at a time in one folder.

use std::{fs, path::PathBuf};

use towerctl_run::EventKind;

use crate::support::{Curves, Ran, Sandbox, wait_until};

/// What TensorBoard's own reader finds at `path`.
fn tensorboards(sandbox: &Sandbox, path: impl Into<PathBuf>) -> Curves {
    let mut curves = Curves::new();
    for row in Ran::of(sandbox.peer("read_tensorboard.py").arg(path.into())).ok().lines() {
        let cells: Vec<_> = row.split(',').collect();
        let point = (cells[0].parse().unwrap(), cells[2].parse().unwrap());
        curves.entry(cells[1].to_owned()).or_default().push(point);
    }
    assert!(!curves.is_empty());
    curves
}

/// In single precision, as event files have their values.
#[track_caller]
fn assert_same(ours: &Curves, theirs: &Curves) {
    let rounded = |curves: &Curves| {
        let round =
            |points: &Vec<(u64, f64)>| Vec::from_iter(points.iter().map(|it| (it.0, it.1 as f32)));
        Vec::from_iter(curves.iter().map(|(name, points)| (name.clone(), round(points))))
    };
    assert_eq!(rounded(ours), rounded(theirs));
}

/// The files that the job says its curves come from.
fn sources(sandbox: &Sandbox, job: &str) -> Vec<PathBuf> {
    let notes = sandbox.said(job, EventKind::Note);
    notes
        .iter()
        .filter_map(|note| Some(note.strip_prefix("curves are read from ")?.into()))
        .collect()
}

#[test]
fn stable_baselines3() {
    let sandbox = Sandbox::new();
    sandbox.exec_python(
        "--name ppo --sweep seed=1,2 --set checkpoints=ppo{seed}.zip",
        "",
        "train_sb3.py {seed}",
    );
    sandbox.ok("wait ppo");

    for seed in [1, 2] {
        let job = format!("ppo-{seed}");
        assert_same(&sandbox.curves(&job), &tensorboards(&sandbox, format!("tb/seed{seed}_1")));
        assert!(sandbox.ok(&format!("checkpoints show {job}:latest")).contains("action_net.bias"));
        let status = sandbox.job(&job);
        assert_eq!(
            (&status["headline"], &status["step"]),
            (&"rollout/ep_rew_mean".into(), &320.into())
        );
    }
    assert_eq!(sandbox.json("compare ppo")[0]["metrics"]["rollout/ep_rew_mean"]["count"], 2);
}

#[test]
fn tensorboardx_is_read_while_it_runs() {
    let sandbox = Sandbox::new();
    let jobs = [("one", "1"), ("two", "2")];
    for (job, scale) in jobs {
        sandbox.exec_python(
            &format!("--name {job}"),
            "",
            &format!("train_tensorboardx.py runs/{job} {scale}"),
        );
    }
    for (job, _) in jobs {
        assert_eq!(sandbox.wait_for_step(job, 390)["state"], "running");
    }
    fs::write(sandbox.path().join("end"), "").unwrap();

    for (job, _) in jobs {
        sandbox.ok(&format!("wait {job}"));
        assert_same(&sandbox.curves(job), &tensorboards(&sandbox, format!("runs/{job}")));
    }
    sandbox.ok("import-log runs/two --name again");
    assert_eq!(sandbox.curves("again"), sandbox.curves("two"));
}

#[test]
fn each_rank_of_torchrun_has_its_curves() {
    let sandbox = Sandbox::new();
    let torchrun =
        "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2";
    sandbox.exec_python("--name ddp --sweep run=1,2", torchrun, "train_ranks.py runs/{run}");
    sandbox.ok("wait ddp");

    for run in [1, 2] {
        let mut expected = Curves::new();
        for file in fs::read_dir(sandbox.path().join(format!("runs/{run}"))).unwrap() {
            let path = file.unwrap().path();
            let prefix = if path.extension().unwrap() == "rank0" { "" } else { "rank1/" };
            let curves = tensorboards(&sandbox, path).into_iter();
            expected.extend(curves.map(|(name, points)| (format!("{prefix}{name}"), points)));
        }
        assert_eq!(expected.len(), 4);
        assert_same(&sandbox.curves(&format!("ddp-{run}")), &expected);
    }
}

#[test]
fn lightning_is_parked_and_resumed_from_its_own_checkpoint_and_draws_one_curve() {
    let sandbox = Sandbox::new();
    let hold = sandbox.path().join("hold");
    fs::write(&hold, "").unwrap();
    let settings = "--set checkpoints=lightning_logs/*/checkpoints/*.ckpt \
                    --set resume.args=--resume={checkpoint} --set stop.grace=1s";
    // In turn, since two that start in one instant may choose the same folder.
    for job in ["parked", "whole"] {
        sandbox.exec_python(
            &format!("--name {job} {settings}"),
            "",
            "train_lightning.py tensorboard",
        );
        sandbox.wait_for_output(job, "holding");
    }
    wait_until("a checkpoint", || sandbox.saved_steps("parked") == [10]);
    sandbox.ok("checkpoints tag parked:latest early");
    sandbox.ok("park parked");
    fs::remove_file(hold).unwrap();
    sandbox.ok("wait whole");
    sandbox.ok("resume parked");
    sandbox.ok("wait parked");

    let whole = tensorboards(&sandbox, "lightning_logs/version_1");
    assert_same(&sandbox.curves("whole"), &whole);
    let resumed = sandbox.curves("parked");
    assert_eq!(resumed["train_loss"], whole["train_loss"]);
    assert_eq!(resumed["val_loss"], sandbox.curves("whole")["val_loss"]);
    assert_eq!((sources(&sandbox, "parked").len(), sources(&sandbox, "whole").len()), (2, 1));
    assert!(sandbox.said("parked", EventKind::Resumed)[0].contains("version_0/checkpoints"));
    assert_eq!(sandbox.job("parked")["headline"], "val_loss");
    assert_eq!(sandbox.saved_steps("whole"), [30]);
    let diff = sandbox.json("checkpoints diff early parked:latest");
    let mut tensors = diff["tensors"].as_array().unwrap().iter();
    let bias = tensors.find(|tensor| tensor["name"] == "state_dict.layer.bias").unwrap();
    assert!((bias["distance"].as_f64().unwrap() - 2.0).abs() < 1e-5, "{diff}");
}

#[test]
fn lightning_without_event_files_is_read_from_its_table_or_its_bar() {
    let sandbox = Sandbox::new();
    for logger in ["csv", "none"] {
        sandbox.exec_python(
            &format!("--name {logger} --wait"),
            "",
            &format!("train_lightning.py {logger}"),
        );

        let curves = sandbox.curves(logger);
        assert_eq!(Vec::from_iter(curves.keys()), ["train_loss", "val_loss"]);
        assert_eq!(
            sandbox.curve(logger, "train_loss"),
            Vec::from_iter((71..=100).rev().map(f64::from))
        );
        let val_loss = &curves["val_loss"];
        assert!(val_loss.len() == 3 && (val_loss[2].1 - 0.0726).abs() < 1e-6, "{val_loss:?}");
    }
    assert_eq!(sources(&sandbox, "csv").len(), 1);
}
