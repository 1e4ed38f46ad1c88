//! Which frames are handed out, and in what order.

use std::path::Path;

use towerctl_labeler::{Card, Classify, LabelQueue, SaveOutcome};
use towerctl_tower::data::{LabelSet, Recording, RecordingWriter};
use towerctl_tower::{Action, Frame, Label, Labels};

const FRAMES: u8 = 60;
const KEY_FRAME: u8 = 55;

/// Frame `t` has shade `t`, and a key is held from [`KEY_FRAME`] on.
fn recording(folder: &Path) -> Recording {
    let frame = |index: u8| {
        let mut frame = Frame::from_bytes(vec![index; Frame::BYTES]).unwrap();
        frame.draw_bars((index >= KEY_FRAME).into(), 3000);
        frame
    };
    let mut writer = RecordingWriter::create(folder, 1, 2, 0, "builtin", &frame(0)).unwrap();
    (1..FRAMES).for_each(|index| writer.push(Action::FORWARD, 0.0, &frame(index)).unwrap());
    Recording::open(&writer.finish().unwrap()).unwrap()
}

fn deal_all(queue: &mut LabelQueue) -> Vec<Card> {
    (0..).map_while(|position| queue.card(position).unwrap().cloned()).collect()
}

fn frame_index(card: &Card) -> u8 {
    card.name.strip_prefix("1_2_").unwrap().parse().unwrap()
}

#[test]
fn the_least_certain_frames_come_first() {
    let folder = tempfile::tempdir().unwrap();
    let doubt_rises =
        |frame: &Frame| [f32::from(frame.bytes()[Frame::BYTES - 1]) / 200.0; Label::COUNT];
    let classify: Classify = Box::new(move |frames| Ok(frames.iter().map(doubt_rises).collect()));
    let mut queue =
        LabelQueue::new(vec![recording(folder.path())], &[], folder.path().into(), Some(classify));

    let cards = deal_all(&mut queue);
    assert!(cards.iter().map(frame_index).eq((0..FRAMES).rev()));
    let before_the_key = cards.iter().filter(|card| card.key_ahead == Some(true)).map(frame_index);
    assert!(before_the_key.eq((KEY_FRAME - 50..KEY_FRAME).rev()));
}

#[test]
fn labelled_and_broken_frames_are_not_dealt_and_a_failed_classifier_ends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let recording = recording(folder.path());
    let labels = folder.path().join("labels");
    let mut first = LabelQueue::new(vec![recording.clone()], &[], labels.clone(), None);
    let done = frame_index(first.card(0).unwrap().unwrap());
    assert_eq!(first.save(0, Labels::default(), None).unwrap(), SaveOutcome::Saved);
    let cut = (done + 1) % FRAMES;
    std::fs::write(recording.path.join(format!("{cut}.png")), "").unwrap();

    let labelled = LabelSet::open(&labels).unwrap().frames;
    let failing: Classify = Box::new(|_| anyhow::bail!("out of memory"));
    let mut second = LabelQueue::new(vec![recording], &labelled, labels, Some(failing));
    let mut dealt: Vec<_> = deal_all(&mut second).iter().map(frame_index).collect();
    dealt.sort_unstable();
    assert!(dealt.into_iter().eq((0..FRAMES).filter(|index| ![done, cut].contains(index))));
    assert_eq!(second.progress().classifier_failure.unwrap(), "out of memory");
    assert!(second.summary()[0].contains(&format!("{cut}.png")));
}

#[test]
fn a_save_replaces_only_labels_that_its_user_has_seen() {
    let folder = tempfile::tempdir().unwrap();
    let recording = recording(folder.path());
    let labels = folder.path().join("labels");
    let mut first = LabelQueue::new(vec![recording.clone()], &[], labels.clone(), None);
    let mut second = LabelQueue::new(vec![recording], &[], labels.clone(), None);
    let name = first.card(0).unwrap().unwrap().name.clone();
    let position = deal_all(&mut second).iter().position(|card| card.name == name).unwrap();
    let stored = || LabelSet::open(&labels).unwrap().frames[0].labels;
    let everything = Labels([true; Label::COUNT]);
    let nothing = Labels::default();

    assert_eq!(first.save(0, everything, None).unwrap(), SaveOutcome::Saved);
    assert_eq!(first.save(0, everything, None).unwrap(), SaveOutcome::Saved, "a repeat");
    assert_eq!(first.progress().total, 1);

    assert_eq!(second.save(position, nothing, None).unwrap(), SaveOutcome::Conflict(everything));
    assert_eq!(stored(), everything);
    assert!(!second.unsaved().contains(&position));
    assert_eq!(second.save(position, nothing, Some(everything)).unwrap(), SaveOutcome::Saved);
    assert_eq!(stored(), nothing);
}
