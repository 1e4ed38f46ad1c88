//! The recipe's networks as a module that plain PyTorch runs.

use anyhow::{Context, Result};
use tch::{Device, Kind, Tensor, kind::FLOAT_CPU};
use towerctl_learn::{Compute, ScriptModule};
use towerctl_run::{Home, Inputs, Role};
use towerctl_tower::{Action, Frame};

use crate::{
    Classifier, Memory, Policy,
    network::{FRAME_SHAPE, PolicyInput, as_frames},
};

/// The parts of an episode's row of state: its floor, whether it has moved, its memory and its
/// previous frame. All but the floor are zero at its start.
const STATE_WIDTHS: [i64; 4] = [1, 1, Memory::SIZE as i64, Frame::BYTES as i64];
/// Only a cleared floor pays more, which is how the agent knows where it is.
const FLOOR_REWARD: f64 = 0.99;

struct Agent {
    classifier: Classifier,
    low: Policy,
    /// With the floor from which it acts.
    tail: Option<(Policy, u32)>,
    /// 0 to 11. Made outside the trace, which would tie it to one device.
    outputs: Tensor,
}

/// The bytes of a TorchScript file, with the policies among `inputs` or else the classifier alone.
pub fn export(home: &Home, inputs: &Inputs, tail_floor: Option<u32>) -> Result<Vec<u8>> {
    let classifier = inputs.get(&Role::Classifier).context("the policy names no classifier")?;
    let classifier = Classifier::load(home, classifier, Compute::CPU)?.for_tracing();
    let policy = |role| {
        let loaded = inputs.get(&role).map(|policy| Policy::load(home, policy, Compute::CPU));
        anyhow::Ok(loaded.transpose()?.map(Policy::for_tracing))
    };
    let frames = Tensor::zeros(FRAME_SHAPE, FLOAT_CPU).unsqueeze(0);
    let Some(low) = policy(Role::From)? else {
        let module = trace("Classifier", [frames], |[frames]| classifier.infer(frames))?;
        return module.finish(concat!(include_str!("frames.jit"), include_str!("classifier.jit")));
    };

    let tail = policy(Role::Tail)?.zip(tail_floor);
    let outputs = Tensor::arange(Action::POLICY_COUNT as i64, FLOAT_CPU);
    let agent = Agent { classifier, low, tail, outputs };
    let state = Tensor::zeros([1, STATE_WIDTHS.iter().sum()], FLOAT_CPU);
    let examples = [frames, Tensor::zeros(1, FLOAT_CPU), Tensor::zeros(1, FLOAT_CPU), state.copy()];
    trace("Agent", examples, |inputs| agent.step(inputs))?
        .with_buffer(c"state", state)
        .with_buffer(c"action", Tensor::from_slice(&[0_i64]))
        .finish(concat!(include_str!("frames.jit"), include_str!("agent.jit")))
}

fn trace<const N: usize>(
    class: &str,
    examples: [Tensor; N],
    compute: impl FnOnce(&[Tensor; N]) -> Tensor,
) -> Result<ScriptModule> {
    let frame = Tensor::zeros(FRAME_SHAPE, (Kind::Uint8, Device::Cpu));
    Ok(ScriptModule::trace(class, examples, compute)?.with_buffer(c"frame", frame))
}

impl Agent {
    /// `actions` and `rewards` are those that led to `frames`. Each row of the result has the
    /// logits, the value and the next state.
    fn step(&self, [frames, actions, rewards, state]: &[Tensor; 4]) -> Tensor {
        let parts = state.split_with_sizes(STATE_WIDTHS, 1);
        let [floor, has_moved, memory, previous] = std::array::from_fn(|part| &parts[part]);

        let taken = actions.unsqueeze(1).eq_tensor(&self.outputs) * has_moved;
        let rewards = rewards.unsqueeze(1) * has_moved;
        let floor = floor + rewards.gt(FLOOR_REWARD);
        let older = memory.slice(1, Memory::ROW as i64, None, 1);
        let memory = Tensor::cat(&[older, taken, rewards, self.classifier.detections(frames)], 1);

        let current = frames.flatten(1, -1);
        let previous = as_frames(&previous.where_self(&has_moved.gt(0), &current));
        let input = PolicyInput::sharing(&Tensor::cat(&[&previous, frames], 3), &memory);
        let decided = self.decide(&input, &floor.select(1, 0));
        Tensor::cat(&[decided, floor, has_moved.ones_like(), memory, current], 1)
    }

    /// The logits and the value. A trace has no branches, so each policy gets its rows, if any.
    fn decide(&self, input: &PolicyInput, floors: &Tensor) -> Tensor {
        let run = |policy: &Policy, input: &PolicyInput| {
            let output = policy.infer(input);
            Tensor::cat(&[output.logits, output.values.unsqueeze(1)], 1)
        };
        let Some((tail, tail_floor)) = &self.tail else { return run(&self.low, input) };
        let is_high = floors.ge(i64::from(*tail_floor));
        let [low, high] = [is_high.logical_not(), is_high].map(|mask| mask.nonzero().select(1, 0));
        let decided = [run(&self.low, &input.select(&low)), run(tail, &input.select(&high))];
        Tensor::cat(&decided, 0).index_select(0, &Tensor::cat(&[low, high], 0).argsort(0, false))
    }
}
