//! Weights from the real `torch.save`.

use std::fs;

use serde_json::Value;

use crate::support::{Ran, Sandbox};

const RECORDING: &str = "1_200000000_0_4.1";

fn with_torch_files() -> Sandbox {
    let sandbox = Sandbox::new();
    Ran::of(sandbox.peer_with_torch("torch_files.py").arg(sandbox.path())).ok();
    sandbox
}

/// The weights that the job's one checkpoint holds.
fn stored(sandbox: &Sandbox, job: &str) -> Vec<u8> {
    let listed = sandbox.json(&format!("checkpoints list {job}"));
    fs::read(format!("{}/weights.safetensors", listed[0]["path"].as_str().unwrap())).unwrap()
}

/// On one thread, as several would spin for cores that other tests hold.
fn predict(sandbox: &Sandbox, checkpoint: &str) -> Value {
    let mut command = sandbox.command(&format!("predict {checkpoint} {RECORDING} --json"));
    Ran::of(command.env("OMP_NUM_THREADS", "1")).ok().parse().unwrap()
}

fn numbers(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .map_or_else(|| vec![value.as_f64().unwrap()], |it| it.iter().flat_map(numbers).collect())
}

fn assert_reference(predictions: &Value, field: &str, name: &str) {
    let reference: Value = include_str!("../fixtures/reference-values.json").parse().unwrap();
    let steps = numbers(&reference["steps"]);
    let found = steps.iter().flat_map(|&step| numbers(&predictions[step as usize][field]));
    let (found, expected): (Vec<_>, _) = (found.collect(), numbers(&reference[name]));
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{name}: {found:?}");
}

#[test]
fn saved_weights_give_the_reference_logits_in_every_format() {
    let sandbox = with_torch_files();
    let old_file = fs::read(sandbox.path().join("policy-2019.pkl")).unwrap();
    assert!(!old_file.starts_with(b"PK") && old_file.windows(6).any(|part| part == b"cuda:0"));

    sandbox.ok("checkpoints import classifier.pkl --tag classifier");
    sandbox.ok("checkpoints import policy-2019.pkl --tag prior");

    let classified = predict(&sandbox, "classifier");
    assert_reference(&classified, "logits", "classifier_logits");
    let judged = predict(&sandbox, "prior");
    assert_reference(&judged, "logits", "policy_logits");
    assert_reference(&judged, "value", "policy_values");

    sandbox.ok("checkpoints export prior exported.safetensors");
    sandbox.run("checkpoints export prior exported.safetensors").fails(1, "--force");
    sandbox.run("checkpoints export prior x.onnx").fails(1, "so call it x.safetensors");
    for (file, like) in [
        ("classifier-2019.pkl", "classifier"),
        ("policy.pkl", "policy-2019"),
        ("wrapped.pkl", "policy-2019"),
        ("tuple.pkl", "policy-2019"),
        ("tuple-2019.pkl", "policy-2019"),
        ("compiled.pkl", "policy-2019"),
        ("dumped.pkl", "policy-2019"),
        ("exported.safetensors", "policy-2019"),
    ] {
        let ran = sandbox.run(&format!("checkpoints import {file}"));
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
        assert!(
            stored(&sandbox, file.split('.').next().unwrap()) == stored(&sandbox, like),
            "{file}"
        );
    }
    sandbox.run("checkpoints import cluttered.pkl").fails(0, "not run: argparse.Namespace");
    assert!(stored(&sandbox, "cluttered") == stored(&sandbox, "policy"));
    sandbox.ok("checkpoints import halved.pkl");
    let mixed = sandbox.run("checkpoints import exported.safetensors --classifier halved:latest");
    mixed.fails(0, "trained with a classifier other than");

    sandbox.ok(
        "start ppo --wait --from prior --set stop.updates=1 --set env.workers=1 --set steps=2 \
         --set minibatches=1 --set batch=2 --set threads=1",
    );
    let inputs = sandbox.run_dir("ppo").read_run_file().unwrap().inputs;
    let jobs: Vec<_> = inputs.values().map(|input| input.job.as_str()).collect();
    assert_eq!(jobs, ["policy-2019", "classifier"]);
}

#[test]
fn bad_weights_are_refused_by_cause_and_leave_nothing() {
    let sandbox = with_torch_files();
    for file in ["classifier.pkl", "classifier-2019.pkl"] {
        let whole = fs::read(sandbox.path().join(file)).unwrap();
        fs::write(sandbox.path().join(format!("cut-{file}")), &whole[..whole.len() / 2]).unwrap();
    }
    fs::write(sandbox.path().join("cut.safetensors"), b"\x40\0\0\0\0\0\0\0{\"a\":").unwrap();

    for (file, cause) in [
        ("cut-classifier.pkl", "cut short"),
        ("cut-classifier-2019.pkl", "cut short"),
        ("cut.safetensors", "cut short"),
        ("narrow.pkl", "fixup classifier, but final_layer.bias is [9] and not [11]"),
        ("headless.pkl", "fixup policy, but actor.bias is missing"),
        ("diverged.pkl", "critic.bias holds NaN"),
        ("calling.pkl", "calls \"posix.mkdir\""),
        ("calling-2019.pkl", "calls \"posix.mkdir\""),
        ("calling-dumped.pkl", "calls \"posix.mkdir\""),
        ("policy.pkl", "Import that first with --tag classifier"),
        ("absent.pkl", "No such file"),
    ] {
        sandbox.run(&format!("checkpoints import {file}")).fails(1, cause);
    }

    assert!(!sandbox.path().join("code-ran").exists());
    assert_eq!(sandbox.json("status"), serde_json::json!([]));
}
