//! Agents that are exported as TorchScript, and run in plain PyTorch.

use std::{fs, path::Path};

use towerctl_tower::data::Recording;

use crate::support::{SAMPLE_DATA, Sandbox};

/// The longest of the sample's recordings, which outlasts the memory and clears a floor.
fn recording(sandbox: &Sandbox) -> (String, Recording) {
    let folders = Path::new(SAMPLE_DATA).join("recordings").read_dir().unwrap();
    let open = |folder: fs::DirEntry| {
        (folder.path().display().to_string(), Recording::open(&folder.path()).unwrap())
    };
    let all = folders.map(Result::unwrap).map(open);
    let (path, longest) = all.max_by_key(|(_, recording)| recording.frame_count()).unwrap();
    let frames = (0..longest.frame_count()).map(|step| longest.frame(step).unwrap());
    let bytes: Vec<u8> = frames.flat_map(|frame| frame.bytes().to_vec()).collect();
    fs::write(sandbox.path().join("frames"), bytes).unwrap();
    (path, longest)
}

/// For each frame the logits, and then the value if there is one.
fn predicted(sandbox: &Sandbox, checkpoint: &str, recording: &str) -> Vec<Vec<f64>> {
    let steps = sandbox.json(&format!("predict {checkpoint} {recording}"));
    let outputs = |step: &serde_json::Value| {
        let logits = step["logits"].as_array().unwrap().iter();
        logits.chain(step.get("value")).map(|number| number.as_f64().unwrap()).collect()
    };
    steps.as_array().unwrap().iter().map(outputs).collect()
}

fn agree(ours: &[f64], theirs: &[f64]) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-4)
}

fn assert_a_pair_gives_the_logits_of_predict(network: &str) {
    let sandbox = Sandbox::tiny().with_python();
    sandbox.copy_sample_data();
    let start = format!("--wait --set network={network} --set stop.updates=2 --set rate=0.003");
    sandbox.ok(&format!("start classifier {start}"));
    sandbox.ok(&format!("start clone {start} --name first"));
    sandbox.ok(&format!("start clone {start} --name second --set seed=1"));
    let (path, recording) = recording(&sandbox);
    let actions = recording.actions.iter().map(|action| action.policy_index().unwrap());
    let steps = serde_json::to_string(&Vec::from_iter(actions.zip(&recording.rewards))).unwrap();

    sandbox.ok("checkpoints export classifier classifier.pt");
    sandbox.ok("checkpoints export first:latest pair.pt --tail second:latest --tail-floor 7");

    let labels: Vec<Vec<f64>> = sandbox.run_export(&["classifier.pt", "classify", "frames"]);
    let expected = predicted(&sandbox, "classifier", &path);
    assert!(agree(&labels.concat(), &expected.concat()));

    let outputs: Vec<[Vec<f64>; 3]> =
        sandbox.run_export(&["pair.pt", "recording", "frames", &steps, "7", "0", "6"]);
    let low = predicted(&sandbox, "first:latest", &path);
    let tail = predicted(&sandbox, "second:latest", &path);
    let climbed_at = 1 + recording.rewards.iter().position(|&reward| reward >= 1.0).unwrap();
    assert_eq!(outputs.len(), low.len());
    for (step, [above, below, crossing]) in outputs.iter().enumerate() {
        assert!(!agree(&low[step], &tail[step]));
        assert!(agree(above, &tail[step]) && agree(below, &low[step]), "step {step}");
        assert!(agree(crossing, if step < climbed_at { below } else { above }), "step {step}");
    }
}

#[test]
fn a_pair_of_small_networks_gives_the_logits_of_predict() {
    assert_a_pair_gives_the_logits_of_predict("small");
}

#[test]
fn a_pair_of_fixup_networks_gives_the_logits_of_predict() {
    assert_a_pair_gives_the_logits_of_predict("fixup");
}

#[test]
fn a_policy_plays_the_gymnasium_tower_and_mistakes_leave_no_file() {
    let sandbox = Sandbox::with_classifier().with_python();
    sandbox.ok("start ppo --wait --set stop.updates=1");
    sandbox.ok("start dynamics --wait --set stop.updates=1");
    for (arguments, expected) in [
        ("dynamics:latest a.pt", "holds no policy, classifier or Q-network"),
        ("classifier a.pt --tail ppo:latest", "--tail goes with a policy"),
        ("ppo:latest a.pt --tail classifier", "holds no policy"),
        ("ppo:latest a.safetensors --tail ppo:latest", "only a .pt file can hold --tail"),
        ("ppo:latest absent/a.pt", "cannot write"),
    ] {
        sandbox.run(&format!("checkpoints export {arguments}")).fails(1, expected);
    }

    sandbox.ok("checkpoints export ppo:latest a.pt");

    sandbox.run("checkpoints export ppo:latest a.pt").fails(1, "--force");
    let returns: Vec<f64> =
        sandbox.run_export(&["a.pt", "play", "towerctl:towerctl/Tower-v0", "3"]);
    // It is untrained, and random play leaves the first floor in most episodes.
    assert!(returns.iter().any(|&total| total >= 1.0), "{returns:?}");
}
