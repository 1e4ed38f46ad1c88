//! Only a job that queued for a GPU opens CUDA. No machine has the card `cuda:99`.

use serde_json::Value;

use crate::support::Sandbox;

#[test]
fn a_baseline_eval_leaves_the_gpu_alone() {
    let sandbox = Sandbox::tiny();
    sandbox.ok("start eval --wait --set player=random --set device=cuda:99");
    assert_eq!(sandbox.job("eval")["device"], "cpu");
}

#[test]
fn doctor_tries_the_devices_that_jobs_would_use() {
    let sandbox = Sandbox::new();
    let finding = |config: &str| {
        sandbox.configure(config);
        let findings: Vec<Value> =
            serde_json::from_str(&sandbox.run("doctor --json").stdout).unwrap();
        let found = findings.iter().find(|finding| finding["check"] == "device").unwrap();
        (found["ok"] == true, found["text"].as_str().unwrap().to_owned())
    };
    assert_eq!(finding("device = 'cpu'\nprecision = 'bf16'"), (true, "cpu in bf16".to_owned()));

    let (ok, text) = finding("device = 'cpu'\ntail.device = 'cuda:99'");
    assert!(!ok && text.contains("cuda:99 cannot be used"), "{text}");

    let (ok, text) = finding("device = 'cuda:99'\nlauncher = 'slurm'");
    assert!(ok && text.contains("a GPU from Slurm"), "{text}");
}
