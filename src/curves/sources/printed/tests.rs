//! Printed logs, each beside its curves.

use std::{collections::BTreeMap, io};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{all_lines, live_lines};

/// As in `loss 1:0.9 2:0.8; acc 2:0.5`, in order of name. A form feed starts a new launch.
fn curves_with(mut printed: Printed, log: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = MetricWriter::new(file.path().to_owned());
    for launch in log.split('\x0c') {
        printed.restart(&mut writer);
        launch.as_bytes().chunks(7).for_each(|piece| printed.read(piece, &mut writer));
    }
    printed.finish(&mut writer);
    writer.finish().unwrap();
    let mut curves = BTreeMap::<String, String>::new();
    let add = |line: towerctl_run::MetricLine| {
        for (name, value) in line.values {
            *curves.entry(name.into_owned()).or_default() += &format!(" {}:{value}", line.step);
        }
        io::Result::Ok(())
    };
    live_lines(file.path(), add).unwrap();
    Vec::from_iter(curves.iter().map(|(name, points)| format!("{name}{points}"))).join("; ")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let read = |log| curves_with(Printed::default(), log);
    let wrong = cases.iter().filter(|(log, expected)| read(log) != *expected);
    let wrong =
        wrong.map(|(log, expected)| format!("{log:?}\n  is {}\n not {expected}\n", read(log)));
    let report: String = wrong.collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn names_and_values() {
    check(&[
        ("step 1: train loss=0.7 val loss=0.9", "train loss 1:0.7; val loss 1:0.9"),
        ("Epoch: 1 \tTrain Loss: 0.75 \tVal Loss: 0.8", "Train Loss 1:0.75; Val Loss 1:0.8"),
        ("step 0: train loss 4.25, val loss 4.5", "train loss 0:4.25; val loss 0:4.5"),
        ("iter 10: loss 3.5, time 35.1ms, mfu 20.5%", "loss 10:3.5; mfu 10:20.5"),
        ("step 5 loss 0.5 acc 0.9", "acc 5:0.9; loss 5:0.5"),
        ("step 1: loss=tensor(0.9, grad_fn=<Mean>) ret=np.float64(3.5)", "loss 1:0.9; ret 1:3.5"),
        ("step 2: n=2, best reward=-2.5!", "n 2:2; reward 2:-2.5"),
        ("step 2: reward=1, best reward=3", "best reward 2:3; reward 2:1"),
        ("step=1,000 loss=2 tokens=1,234,567", "loss 1000:2; tokens 1000:1234567"),
        ("epoch 3 | train: loss=1 | val: loss=2", "loss 3:1; val loss 3:2"),
        ("step 1: loss=1, loss=2", "loss 1:1; loss #2 1:2"),
        (
            "Step: 50. Mean Reward: 1.5. Std of Reward: 0.5.",
            "Mean Reward 50:1.5; Std of Reward 50:0.5",
        ),
        ("\u{feff}step 3: [\x1b[32mloss=1e-4\x1b[0m] --rate=3 took=2s\r\n", "loss 3:0.0001"),
        ("step 1: time=0.5 loss=nan", "logged_time 1:0.5; loss 1:NaN"),
        ("{\"step\": 4, \"val\": {\"loss\": 0.5}}", "val/loss 4:0.5"),
    ]);
}

#[test]
fn steps() {
    check(&[
        (
            "step 100/900: loss=9\nStep: 200, loss=8\n2030-01-01 10:00:00 INFO step 300 loss=7\niter=400 loss=6",
            "loss 100:9 200:8 300:7 400:6",
        ),
        ("global_step=24, episodic_return=[24.]", "episodic_return 24:24"),
        ("Eval num_timesteps=1500, episode_reward=31.00 +/- 2.00", "episode_reward 1500:31"),
        ("Episode 7, steps: 200, reward: 5\nEpisode 8, steps: 90, reward: 6", "reward 7:5 8:6"),
        ("Epoch 1/2\nloss: 3\nEpoch 2/2\nloss: 2", "loss 1:3 2:2"),
        ("loss=3\nhello\nloss=2\nloss=1", "loss 0:3 1:2 2:1"),
        (
            "{'loss': 2.5, 'lr': 0.4, 'epoch': 0.5}\n{'loss': 1.5, 'lr': 0.2, 'epoch': 1}",
            "loss 0:2.5 1:1.5; lr 0:0.4 1:0.2",
        ),
        (
            "Epoch [1/2], Step [300/600], Loss: 3\nEpoch [2/2], Step [300/600], Loss: 2",
            "Loss 300:3 900:2",
        ),
        (
            "Train Epoch: 1 [0/80 (0%)]\tLoss: 3\nTrain Epoch: 1 [40/80 (50%)]\tLoss: 2\n\
             Test set: Average loss: 0.5, Accuracy: 9/10 (90%)\nTrain Epoch: 2 [0/80 (0%)]\tLoss: 1",
            "Loss 0:3 40:2 80:1; Test Average loss 40:0.5",
        ),
        (
            "epoch 1 step 50 loss=3\nepoch 1 loss=2\nepoch 2 step 100 loss=1",
            "loss 50:3 100:1; loss by epoch 1:2",
        ),
        ("step 1: train=9\nstep 5: val=6\nstep 2: train=8", "train 1:9 2:8; val 5:6"),
        ("[rank0] step 20: loss=8\n[rank1] step 10: loss=9", "loss 20:8; rank1/loss 10:9"),
        ("[12/22 22:29:54 d2.events]: iter: 19 loss: 7", "loss 19:7"),
        (
            "Episode: 1, Timesteps: 60, Reward: 5\nEpisode: 2, Timesteps: 10, Reward: 6",
            "Reward 1:5 2:6",
        ),
        ("Epoch 1: Val acc is 86.5%", "Val acc 1:86.5"),
        ("Epoch 5 acc: 3\nBest epoch: 2, acc: 9", "acc 5:3"),
    ]);
}

#[test]
fn going_back_abandons_and_only_obs_tower2_is_joined() {
    check(&[
        ("step 1: loss=9\nstep 2: loss=8\nstep 3: loss=7\nstep 2: loss=6", "loss 1:9 2:6"),
        ("step 1: loss=9\nstep 2: loss=8\n\x0cstep 2: loss=7\nstep 3: loss=6", "loss 1:9 2:7 3:6"),
        ("step 2: reward=9\nstep 2: reward=8", "reward 2:9 2:8"),
        (
            "epoch 1 step 5/5 loss=9\nepoch 2 step 5/5 loss=8\nepoch 3 step 2/5 loss=7\n\x0c\
             epoch 2 step 5/5 loss=6\nepoch 3 step 5/5 loss=5",
            "loss 5:9 10:6 15:5",
        ),
        ("step 0: test=3\nstep 1: test=2\n\x0cstep 0: test=1", "test 0:3 1:2 2:1"),
        (
            "floor=7\nstep 1: clipped=0 entropy=1 explained=2\nstart=10 floor=3",
            "clipped 1:0; entropy 1:1; explained 1:2; floor 0:7 1:13; frames 1:8192; gained 1:3; start 1:10",
        ),
    ]);
}

#[test]
fn settings_sizes_and_prose_are_no_curves() {
    check(&[
        ("Namespace(lr=0.001, seed=1)\n  (fc): Linear(in_features=4, bias=True)", ""),
        ("lr: 0.1\ntotal_timesteps: 1000\nreward: 1.0\nloss_weight: 2", ""),
        ("total_timesteps=1000 gamma=0.99\ntotal_timesteps=1000 gamma=0.99", ""),
        ("Test samples: 100\nTesting:\nversion: 11.7", ""),
        ("layers: 4\nlayers: 6", ""),
        ("step 500: saved 3.5 files to ckpt/epoch=3-val_loss=0.31.ckpt", ""),
        ("2030-01-01 | INFO | main:train:45 - step 3 loss=1", "loss 3:1"),
        ("  num_output: 64\n  num_output: 16\n  num_output: 32", ""),
        ("iter 5 loss: 1 found: 16 phrases, data: 0.25 s / iter", "loss 5:1"),
        ("x=1\nx=2\nx=3", "x 0:1 1:2 2:3"),
        ("drift: 0.123\ndrift: 0.234\ndrift: 0.345", "drift 0:0.123 1:0.234 2:0.345"),
    ]);
}

#[test]
fn two_quantities_of_one_name_are_two_curves() {
    check(&[
        (
            "evaluate:dev\nacc: 1\nCAT: acc: 2\nevaluate:test\nacc: 3\nevaluate:dev\nacc: 4",
            "CAT dev acc 0:2; dev acc 0:1 1:4; test acc 0:3",
        ),
        (
            "Class: A\n  Recall: 0.125\nClass: B\n  Recall: 0.375",
            "B Recall 0:0.375; Recall 0:0.125",
        ),
        (
            "[actor] step 1 loss=1\n[critic] step 1 loss=5\n[actor] step 2 loss=2",
            "critic loss 1:5; loss 1:1 2:2",
        ),
        ("step 1 loss=1\nstep 2 solved! loss=2", "loss 1:1 2:2"),
        (
            "Epoch 0 | Step 9/10 | Loss: 3\nEvaluation:\nLoss: 2\nEpoch 0 done | Mean loss: 4\nPPL: 7",
            "Evaluation Loss 9:2; Loss 9:3; Mean loss 0:4; PPL 9:7",
        ),
        ("Epoch: [0] [5/9] loss: 3\nTest: [1/2] loss: 2", "Test loss 1:2; loss 5:3"),
    ]);
}

#[test]
fn lines_that_a_terminal_has_wrapped_are_joined() {
    let row = |start: &str, end: &str| format!("{start}{end:>0$}\n", 60 - start.len());
    let log = row("step 1", "loss=0.1") + &row("25", "va") + &row("l=2", "acc=0") + ".5\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = MetricWriter::new(file.path().to_owned());
    let mut printed = Printed::default();
    printed.preview(log.as_bytes());
    printed.read(log.as_bytes(), &mut writer);
    writer.finish().unwrap();
    let line = r#"{"step":1,"via":"text","loss":0.125,"val":2.0,"acc":0.5}"#;
    assert_eq!(std::fs::read_to_string(file).unwrap().trim(), line);
}

#[test]
fn a_bar_gives_a_point_only_for_a_new_value() {
    let bar = |epoch, count, postfix| {
        format!(
            "\rEpoch {epoch}:  50%|█████     | {count}/2 [00:01<00:01, 3.1it/s, v_num=0{postfix}"
        )
    };
    let log = [
        bar(0, 1, "]"),
        bar(0, 1, ", loss=9]"),
        bar(0, 2, ", loss=9]"),
        bar(0, 2, ", loss=8]"),
        "\n\rValidation: 100%|██| 5/5 [00:00<00:00, 9it/s]\x1b[A".to_owned(),
        bar(0, 2, ", loss=8, val_loss=5]"),
        bar(1, 0, ", loss=8, val_loss=5]"),
        bar(1, 1, ", loss=7, val_loss=5]"),
        bar(1, 2, ", loss=6, val_loss=0.0"),
    ];
    check(&[
        (&log.concat(), "loss 1:9 2:8 3:7 4:6; val_loss 2:5"),
        ("\rstep 1: loss=3\rstep 1: loss=2\rstep 2: loss=2\n", "loss 1:2 2:2"),
        ("\r 50%|█ | 1/2 [00:01<00:01, 1it/s]{'loss': 2.5}\n", "loss 0:2.5"),
        (
            "Epoch 1/1\n\r1/2 ━━━━ 1s 2ms/step - loss: 9\r2/2 ━━━━ 0s 2ms/step - loss: 8\
             \r2/2 ━━━━ 1s 2ms/step - loss: 7 - val_loss: 6\n\r1/1 ━━━━ 0s 2ms/step - loss: 5\n",
            "loss 1:7; val_loss 1:6",
        ),
    ]);
}

#[test]
fn a_table_is_one_line() {
    let table = |reward, steps| {
        format!(
            "------\n| rollout/ |  |\n|    ep_rew_mean | {reward} |\n| time/ |  |\n\
             |    iterations | 1 |\n|    total_timesteps | {steps} |\n------\n"
        )
    };
    check(&[(
        &(table("20.5", 64) + &table("1.2e+03", 128)),
        "rollout/ep_rew_mean 64:20.5 128:1200",
    )]);
}

#[test]
fn rays_blocks_lie_at_their_last_lines_step() {
    let block = |trial, steps| {
        format!(
            "Result for {trial}:\n  agent_timesteps_total: {steps}\n  episode_reward_mean: 5.5\n  \
             info:\n    learner:\n      kl: 0.25\n    num_steps_trained: {steps}\n  \
             time_total_s: 53.27\n  timesteps_total: {steps}\n  training_iteration: 1\n  \n"
        )
    };
    check(&[(
        &[block("a", 40), block("b", 90), block("a", 80)].concat(),
        "b/episode_reward_mean 90:5.5; b/info/learner/kl 90:0.25; \
         episode_reward_mean 40:5.5 80:5.5; info/learner/kl 40:0.25 80:0.25",
    )]);
}

#[test]
fn earlier_values_and_repeated_settings_are_no_points() {
    check(&[
        ("step 2: loss=1\nModel is improving acc: 44.62 --> 71.31.", "loss 2:1"),
        ("  'latitude': 35.198,\n{'timestep': 20, 'latitude': 35.198}", ""),
        ("Epoch(val) [1][24827]\tmAP: 0.5091", "val mAP 1:0.5091"),
    ]);
}

#[test]
fn a_pattern_reads_what_the_grammar_does_not() {
    let pattern = r"^(?<step>\d+) -> (?<gain>\S+)".parse().ok();
    let printed = Printed { pattern, ..Printed::default() };
    assert_eq!(curves_with(printed, "7 -> 0.5\nstep 8: loss=1"), "gain 7:0.5; loss 8:1");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_give_lines_that_read_back(
        pieces in vec(
            prop_oneof![
                vec(any::<u8>(), 0..20),
                "(step|epoch|time|via|loss|rank|tensor|\\PC{1,3})[ =:(\\['\"/]{1,2}[0-9e.,/-]{1,21}"
                    .prop_map(String::into_bytes),
                "[ \r\n|,\\])]| 5%\\|█\\| 1/2 \\[00:01, 1it/s|1/1 - 0s - ".prop_map(String::into_bytes),
            ],
            0..40,
        )
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = MetricWriter::new(file.path().to_owned());
        let mut printed = Printed::default();
        pieces.iter().for_each(|piece| printed.read(piece, &mut writer));
        printed.finish(&mut writer);
        writer.finish().unwrap();
        let mut lines = 0;
        all_lines(file.path(), |line| {
            lines += usize::from(!line.values.is_empty());
            io::Result::Ok(())
        })?;
        prop_assert_eq!(lines, std::fs::read_to_string(&file)?.lines().count());
    }
}
