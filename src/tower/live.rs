//! A frame of the tower as the console shows it.

use towerctl_run::LiveFrame;

use crate::{Action, Frame, Label};

/// `labels` and `actions` are probabilities, in the order of the networks' outputs.
pub fn live_frame(
    worker: usize,
    pixels: Vec<u8>,
    labels: Vec<f32>,
    actions: Vec<f32>,
    value: f32,
) -> LiveFrame {
    let action_names =
        (0..Action::POLICY_COUNT).map(|output| Action::from_policy(output).to_string());
    LiveFrame {
        time: std::time::SystemTime::now().into(),
        worker,
        pixels,
        size: (Frame::SIDE as u16, Frame::SIDE as u16),
        labels,
        actions,
        value,
        label_names: Label::ALL.map(|label| label.name().replace('_', " ")).into(),
        action_names: action_names.collect(),
    }
}
