//! Every entry of tests/fixtures/reference-values.json, which the published PyTorch code computed.
//!
//! Weights and frames are drawn from SplitMix64, so that the file need not hold them.

use serde_json::Value;
use tch::Tensor;
use towerctl_kinds::{Kind, Layers, Model, ModelRole, Network, Task};
use towerctl_learn::{Compute, Weights, download, scalar};
use towerctl_tower::{Action, Frame};

use crate::{
    Classifier, Memory, Policy,
    clone::{CloningLoss, target},
    network::{PolicyInput, upload_frames},
    ppo::{
        advantage::{self, Experience, StepEnd},
        objective::{Losses, PpoBatch, of_actions, regularizer_weight},
    },
};

const STEPS: usize = 60;

fn reference() -> Value {
    serde_json::from_str(include_str!("../../tests/fixtures/reference-values.json")).unwrap()
}

fn numbers(value: &Value) -> Vec<f32> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap() as f32],
    }
}

fn indices(value: &Value) -> Tensor {
    Tensor::from_slice(&numbers(value)).to_kind(tch::Kind::Int64)
}

#[track_caller]
fn assert_matches(actual: &[f32], expected: &Value) {
    let expected = numbers(expected);
    assert_eq!(actual.len(), expected.len());
    assert!(
        actual.iter().zip(&expected).all(|(a, e)| (a - e).abs() < 1e-4),
        "{actual:?} is not {expected:?}"
    );
}

fn uniform(seed: u64, index: usize) -> f32 {
    let z = (seed << 32).wrapping_add(index as u64).wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((z ^ (z >> 31)) >> 40) as f32 / (1 << 24) as f32
}

fn weights(role: ModelRole, base: u64) -> Weights {
    let model = Model { role, network: Network::Fixup };
    let mut values = Vec::new();
    for (seed, (name, shape)) in (base..).zip(model.tensor_shapes()) {
        let size: usize = shape.iter().product();
        let (centre, spread) = match name.rsplit('.').next() {
            Some("weight") => (0.0, (3.0 * shape[0] as f32 / size as f32).sqrt()),
            Some("scale") => (1.0, 0.1),
            _ => (0.0, 0.1),
        };
        values.extend((0..size).map(|index| centre + spread * (2.0 * uniform(seed, index) - 1.0)));
    }
    Weights::from_flat(model.into(), Tensor::from_slice(&values), Compute::CPU)
}

fn frame(step: usize) -> Frame {
    let byte = |index: usize| {
        let row = index / 3 / Frame::SIDE;
        let column = index / 3 % Frame::SIDE;
        let channel = index % 3;
        (256.0 * uniform(5000 + step as u64, (row / 12 * 7 + column / 12) * 3 + channel)) as u8
    };
    let mut frame = Frame::from_bytes((0..Frame::BYTES).map(byte).collect()).unwrap();
    frame.draw_bars(u8::from((20..40).contains(&step)), 3000 - 5 * step as i32);
    frame
}

fn action(step: usize) -> Action {
    Action::from_policy(5 * step % Action::POLICY_COUNT)
}

fn reward(step: usize) -> f32 {
    match step {
        19 | 39 => 0.1,
        50 => 1.0,
        _ => 0.0,
    }
}

fn play_through(classifier: &Classifier) -> PolicyInput {
    let frames: Vec<_> = (0..STEPS).map(frame).collect();
    let mut memory = Memory::default();
    let remember = |(step, detection): (usize, _)| {
        memory.push(step.checked_sub(1).map(|before| (action(before), reward(before))), detection);
        memory.clone()
    };
    let memories: Vec<_> = classifier.detect(&frames).iter().enumerate().map(remember).collect();
    let previous =
        upload_frames((0..STEPS).map(|step| &frames[step.saturating_sub(1)]), Compute::CPU);
    PolicyInput::new(&previous, &upload_frames(&frames, Compute::CPU), &memories)
}

#[test]
fn the_generator_of_weights_and_frames() {
    let first = [0, 1, 2].map(|index| uniform(1000, index));
    assert_matches(&first, &reference()["first_uniforms_of_seed_1000"]);
}

#[test]
fn tensor_names_and_shapes() {
    for (role, entry) in
        [(ModelRole::Classifier, "classifier_tensors"), (ModelRole::Policy, "policy_tensors")]
    {
        let shapes = Model { role, network: Network::Fixup }.tensor_shapes();
        assert_eq!(serde_json::to_value(shapes).unwrap(), reference()[entry]);
    }
}

#[test]
fn mirrored_actions() {
    let pair =
        |action: Action| (action.index().to_string(), Value::from(action.mirrored().index()));
    let mirrored: Value = (0..Action::POLICY_COUNT).map(Action::from_policy).map(pair).collect();
    assert_eq!(mirrored, reference()["mirrored_action"]);
}

#[test]
fn advantages() {
    let gae = &reference()["gae"];
    let values = numbers(&gae["values"]);
    let rewards = numbers(&gae["rewards"]);
    let step = |(index, &value): (usize, &f32)| {
        let (reward, end) = match rewards.get(index) {
            None => (0.0, StepEnd::Truncated),
            Some(&reward) if gae["episode_ends_after_step"] == index => {
                (reward, StepEnd::Terminated)
            }
            Some(&reward) => (reward, StepEnd::Continues),
        };
        Experience { worker: 0, reward, value, end }
    };
    let experience: Vec<_> = values.iter().enumerate().map(step).collect();
    let (gamma, lambda) = (numbers(&gae["gamma"])[0], numbers(&gae["lambda"])[0]);
    let advantages = advantage::estimate(&experience, gamma, lambda);
    assert_matches(&advantages[..rewards.len()], &gae["advantages"]);
}

#[test]
fn network_outputs_losses_and_gradients() {
    let reference = reference();
    let classifier = Classifier::new(weights(ModelRole::Classifier, 1000));
    let [policy, prior] = [2000, 3000].map(|base| Policy::new(weights(ModelRole::Policy, base)));
    let all_steps = play_through(&classifier);
    let input = all_steps.select(&indices(&reference["steps"]));

    let logits = classifier.infer(&input.frames.narrow(3, 3, 3));
    assert_matches(&download(&logits), &reference["classifier_logits"]);
    assert_matches(&download(&input.memories.narrow(1, -25, 25)), &reference["newest_memory_row"]);
    let output = policy.forward(&input);
    let prior_logits = prior.infer(&input).logits;
    assert_matches(&download(&output.logits), &reference["policy_logits"]);
    assert_matches(&download(&output.values), &reference["policy_values"]);
    assert_matches(&download(&prior_logits), &reference["prior_logits"]);
    let actions: Vec<_> = (0..STEPS).map(action).collect();
    let targets = Tensor::from_slice(&Vec::from_iter(actions.into_iter().map(target)));
    let cloning = CloningLoss::of(&policy.infer(&all_steps).logits, &targets);
    assert_matches(&download(&cloning.loss), &reference["cloning_loss_all_60_steps"]);

    let batch = &reference["prierarchy_batch"];
    let samples = PpoBatch {
        actions: indices(&batch["actions"]),
        old_log_probabilities: Tensor::from_slice(&numbers(&batch["old_log_probs"])),
        advantages: Tensor::from_slice(&numbers(&batch["advantages"])),
        value_targets: Tensor::from_slice(&numbers(&batch["value_targets"])),
        prior_logits: Some(prior_logits),
    };
    let published = Layers::preset("full").unwrap().job(Kind::Finetune).unwrap();
    for key in ["clip", "kl_weight"] {
        assert_eq!(published.values()[key], batch[key].to_string());
    }
    let Task::Ppo(task) = &published.task else { panic!("not a fine-tune") };
    let losses = Losses::of(&output, &samples, task, &Tensor::from(regularizer_weight(task)));
    let expected = &batch["expected"];
    for (name, term) in [
        ("policy_loss", &losses.policy_loss),
        ("value_loss", &losses.value_loss),
        ("kl", losses.kl.as_ref().unwrap()),
        ("entropy", &losses.entropy),
        ("clip_fraction", &losses.clip_fraction),
        ("explained", &losses.explained),
        ("loss", &losses.loss),
    ] {
        assert_matches(&download(term), &expected[name]);
    }
    let played = of_actions(&output.logits.log_softmax(1, None), &samples.actions);
    let log_ratios = download(&(played - &samples.old_log_probabilities));
    let total: f32 = log_ratios.iter().map(|log_ratio| log_ratio.exp() - 1.0 - log_ratio).sum();
    assert_matches(&download(&losses.approx_kl), &(total / log_ratios.len() as f32).into());
    let gradient = policy.weights.gradient(&losses.loss);
    let by_name =
        Weights::from_flat(policy.weights.layout().clone(), gradient.copy(), Compute::CPU);
    let first_conv = by_name.get("cnn.conv_layers.0.weight").detach();
    for (name, gradient) in [("gradient_norm", gradient), ("first_conv_gradient_norm", first_conv)]
    {
        let ratio =
            scalar(&gradient.to_kind(tch::Kind::Double).norm()) / expected[name].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 1e-3, "{name} is off by a factor of {ratio}");
    }
}
