//! Which labelled frames come up for review, and what a correction does to the folder.

use std::{fs, path::Path};

use towerctl_labeler::{Card, Classify, LabelQueue, Review, SaveOutcome};
use towerctl_tower::data::{LabelSet, LabelledFrame, Split, write_own_label};
use towerctl_tower::{Frame, Label, Labels};

const TEST_UID: u32 = 2;

fn only(label: Label) -> Labels {
    Labels(Label::ALL.map(|other| other == label))
}

/// Each frame's index and shade are the percentage that [`classifier`] gives to a key in it.
fn labelled(folder: &Path) -> Vec<LabelledFrame> {
    let frames = [(5, Label::Key), (10, Label::Orb), (40, Label::Key), (80, Label::Orb)];
    for (percent, label) in frames.into_iter().chain([(99, Label::Key)]) {
        let frame = Frame::from_bytes(vec![percent; Frame::BYTES]).unwrap();
        write_own_label(folder, 1, TEST_UID, percent.into(), &frame, only(label)).unwrap();
    }
    LabelSet::open(folder).unwrap().frames
}

/// It never sees anything but keys.
fn classifier() -> Classify {
    let chances = |frame: &Frame| {
        let key = f32::from(frame.bytes()[0]) / 100.0;
        Label::ALL.map(|label| if label == Label::Key { key } else { 0.0 })
    };
    Box::new(move |frames| Ok(frames.iter().map(chances).collect()))
}

fn queue(folder: &Path, filter: &[Label]) -> LabelQueue {
    let labelled = LabelSet::open(folder).unwrap().frames;
    let review = Review::by_dispute(&labelled, filter, classifier(), || {}).unwrap();
    LabelQueue::reviewing(review, Vec::new(), &labelled, folder.into())
}

fn deal_all(queue: &mut LabelQueue) -> Vec<Card> {
    (0..).map_while(|position| queue.card(position).unwrap().cloned()).collect()
}

fn names(queue: &mut LabelQueue) -> Vec<String> {
    deal_all(queue).into_iter().map(|card| card.name).collect()
}

#[test]
fn the_most_disputed_come_first_and_a_filter_finds_missing_ticks_too() {
    let folder = tempfile::tempdir().unwrap();
    labelled(folder.path());

    let all = names(&mut queue(folder.path(), &[]));
    assert_eq!(all, ["1_2_10", "1_2_80", "1_2_5", "1_2_40", "1_2_99"]);
    let mut keys = queue(folder.path(), &[Label::Key]);
    assert_eq!(names(&mut keys), ["1_2_5", "1_2_80", "1_2_40", "1_2_99"]);
    let disputed = deal_all(&mut keys).into_iter().map(|card| card.disputes(Label::Key));
    assert!(disputed.eq([true, true, true, false]));
    assert_eq!(keys.progress().to_review, Some(4));
}

#[test]
fn without_a_classifier_a_filter_goes_by_the_ticks_and_a_damaged_image_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let labelled = labelled(folder.path());
    fs::write(folder.path().join("1_2_40.png"), "").unwrap();

    let review = Review::at_random(&labelled, &[Label::Key]);
    let mut queue = LabelQueue::reviewing(review, Vec::new(), &labelled, folder.path().into());

    let mut dealt = names(&mut queue);
    dealt.sort();
    assert_eq!(dealt, ["1_2_5", "1_2_99"]);
    assert!(queue.summary()[0].contains("1_2_40.png"));
    let ranked = Review::by_dispute(&labelled, &[], classifier(), || {}).unwrap();
    assert_eq!((ranked.frame_count(), ranked.broken().len()), (4, 1));
}

#[test]
fn a_correction_keeps_the_name_the_image_and_every_earlier_label() {
    let folder = tempfile::tempdir().unwrap();
    labelled(folder.path());
    // As another program may have written it.
    let file = |ending| folder.path().join(format!("01_2_5.{ending}"));
    fs::rename(folder.path().join("1_2_5.png"), file("png")).unwrap();
    fs::rename(folder.path().join("1_2_5.json"), file("json")).unwrap();
    fs::write(file("json"), "\u{feff}[0,0,0,0,1,0,0,0,0,0,0]").unwrap();
    let image = fs::read(file("png")).unwrap();
    let mut queue = queue(folder.path(), &[Label::Key]);
    deal_all(&mut queue);

    let versions = [Label::Key, Label::Goal, Label::Box].map(only);
    for pair in versions.windows(2) {
        assert_eq!(queue.save(0, pair[1], Some(pair[0])).unwrap(), SaveOutcome::Saved);
    }
    let orb = only(Label::Orb);
    assert_eq!(queue.save(1, orb, Some(orb)).unwrap(), SaveOutcome::Saved);

    let read = |ending| serde_json::from_slice::<Labels>(&fs::read(file(ending)).unwrap()).unwrap();
    assert_eq!(["json.~1~", "json.~2~", "json"].map(read), versions);
    assert_eq!(fs::read(file("png")).unwrap(), image);
    let set = LabelSet::open(folder.path()).unwrap();
    assert_eq!((set.frames.len(), set.skipped), (5, Vec::new()));
    assert_eq!((set.frames[0].labels, set.frames[0].split()), (versions[2], Split::Test));
    assert_eq!(folder.path().read_dir().unwrap().count(), 12, "a confirmation writes nothing");
    let progress = queue.progress();
    assert_eq!((progress.total, progress.counts[Label::Key as usize]), (5, 2));
    assert!(queue.summary()[0].starts_with("Reviewed 2 of 4 and corrected 1"));
    assert_eq!(queue.unsaved(), [2, 3]);
}

#[test]
fn a_correction_replaces_nothing_that_has_changed_since_it_was_shown() {
    let folder = tempfile::tempdir().unwrap();
    labelled(folder.path());
    let [mut first, mut second] = [(); 2].map(|()| queue(folder.path(), &[Label::Key]));
    deal_all(&mut first);
    deal_all(&mut second);
    let [key, goal, orb] = [Label::Key, Label::Goal, Label::Orb].map(only);

    assert_eq!(first.save(0, goal, Some(key)).unwrap(), SaveOutcome::Saved);
    assert_eq!(second.save(0, orb, Some(key)).unwrap(), SaveOutcome::Conflict(goal));
    assert_eq!(second.save(0, key, Some(key)).unwrap(), SaveOutcome::Conflict(goal));

    let deleted = folder.path().join("1_2_80.json");
    fs::remove_file(&deleted).unwrap();
    let error = first.save(1, key, Some(orb)).unwrap_err();
    assert!(error.to_string().contains("1_2_80.json") && !deleted.exists(), "{error}");
}
