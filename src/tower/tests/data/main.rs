//! Data sets as users really have them, and the rules that keep scripted data apart.

mod jobs;
mod untidy;
mod writing;

use std::path::{Path, PathBuf};

use towerctl_tower::data::RecordingWriter;
use towerctl_tower::{Action, Frame};

const TRAIN_UID: u32 = 500_000_000;
const TEST_UID: u32 = 5;

fn shade(value: u8) -> Frame {
    Frame::from_bytes(vec![value; Frame::BYTES]).unwrap()
}

/// Three steps from floor 4, of which the second clears it. Frame `t` has shade `t`.
fn unfinished(folder: &Path, uid: u32, version: &str) -> RecordingWriter {
    let mut writer = RecordingWriter::create(folder, 7, uid, 4, version, &shade(0)).unwrap();
    let steps = [(Action::FORWARD, 0.1), (Action::FORWARD, 1.0), (Action::WAIT, 0.0)];
    for (index, (action, reward)) in (1..).zip(steps) {
        writer.push(action, reward, &shade(index)).unwrap();
    }
    writer
}

fn record(folder: &Path, uid: u32, version: &str) -> PathBuf {
    unfinished(folder, uid, version).finish().unwrap()
}

#[track_caller]
fn assert_says(text: impl std::fmt::Display, parts: &[&str]) {
    let text = format!("{text:#}");
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
