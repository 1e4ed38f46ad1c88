//! What is equivalent reads the same, and what is skipped is named with its reason.

use std::fs;
use std::path::Path;

use image::{DynamicImage, RgbImage};
use towerctl_kinds::Data;
use towerctl_run::Home;
use towerctl_tower::data::{
    DataSets, LabelSet, Recording, RecordingSet, Split, SplitStats, write_own_label,
};
use towerctl_tower::{Frame, Label, Labels};

use crate::{TEST_UID, TRAIN_UID, assert_says, record, shade};

const KEY_ONLY: Labels =
    Labels([false, false, false, false, true, false, false, false, false, false, false]);

fn open_home(path: &Path) -> DataSets {
    DataSets::open(&Data { recordings: None, labels: None, cache_bytes: 0 }, &Home::at(path))
        .unwrap()
}

fn write_palette_png(path: &Path, value: u8) {
    let mut encoder = png::Encoder::new(fs::File::create(path).unwrap(), 84, 84);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(vec![value; 3]);
    encoder.write_header().unwrap().write_image_data(&[0; 84 * 84]).unwrap();
}

#[test]
fn a_recording_saved_by_other_tools_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let path = record(&folder.path().join("mes données à moi"), TRAIN_UID, "4.1?team=0_b");
    let clean = Recording::open(&path).unwrap();
    assert_eq!((clean.seed, clean.uid, &*clean.version), (7, TRAIN_UID, "4.1?team=0_b"));
    assert_eq!([0, 1, 2, 3].map(|step| clean.floor_at(step)), [4, 4, 5, 5]);

    fs::write(path.join("actions.json"), "\u{feff}[18,\r\n 18.0,\r\n 0]\r\n").unwrap();
    fs::write(path.join("rewards.json"), "\u{feff}[0.10000000149011612, 1, 0]").unwrap();
    fs::write(path.join("Thumbs.db"), "").unwrap();
    let image = RgbImage::from_raw(84, 84, shade(1).bytes().to_vec()).unwrap();
    DynamicImage::from(image).into_rgba8().save(path.join("1.png")).unwrap();
    write_palette_png(&path.join("2.png"), 2);

    let untidy = Recording::open(&path).unwrap();
    assert_eq!(untidy, clean);
    assert_eq!([0, 1, 2, 3].map(|index| untidy.frame(index).unwrap()), [0, 1, 2, 3].map(shade));
}

#[test]
fn each_broken_recording_is_skipped_with_its_reason() {
    let cases = [
        ("actions.json", None, "unfinished"),
        ("rewards.json", None, "cannot read rewards.json"),
        ("3.png", None, "3.png is missing"),
        ("actions.json", Some("[18, 18"), "cannot read actions.json"),
        ("actions.json", Some("[18, 18]"), "has 2 entries and rewards.json has 3"),
        ("actions.json", Some("[18, 54, 0]"), "holds 54"),
        ("actions.json", Some("[18, -1, 0]"), "holds -1"),
        ("rewards.json", Some("[0, NaN, 0]"), "cannot read rewards.json"),
    ];
    for (file, content, reason) in cases {
        let folder = tempfile::tempdir().unwrap();
        let [broken, sound] = [TEST_UID, TRAIN_UID].map(|uid| record(folder.path(), uid, "3.1"));
        match content {
            Some(text) => fs::write(broken.join(file), text).unwrap(),
            None => fs::remove_file(broken.join(file)).unwrap(),
        }
        let set = RecordingSet::open(folder.path()).unwrap();
        assert_eq!(set.recordings, [Recording::open(&sound).unwrap()]);
        assert_eq!(set.skipped.len(), 1);
        assert_says(&set.skipped[0], &[broken.to_str().unwrap(), reason]);
    }
}

#[test]
fn labels_may_be_numbers_and_broken_ones_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for index in 0..6 {
        write_own_label(folder.path(), 1, 2, index, &shade(9), KEY_ONLY).unwrap();
    }
    fs::write(path("1_2_1.json"), "\u{feff}[0,0,0,0,1,0,0,0,0,0,0.0]\r\n").unwrap();
    fs::write(path("1_2_2.json"), "[true, false]").unwrap();
    fs::write(path("1_2_3.json"), "[0,0,0,0,2,0,0,0,0,0,0]").unwrap();
    fs::remove_file(path("1_2_4.png")).unwrap();
    fs::remove_file(path("1_2_5.json")).unwrap();
    fs::write(path("notes\u{1b}[2J.txt"), "").unwrap();

    let set = LabelSet::open(folder.path()).unwrap();
    let read: Vec<_> = set.frames.iter().map(|frame| (frame.frame_index, frame.labels)).collect();
    assert_eq!(read, [(0, KEY_ONLY), (1, KEY_ONLY)]);
    let reasons =
        ["2 entries", "other than true", "no PNG", "1_2_5.json", "notes\u{fffd}[2J.txt: a stray"];
    assert_eq!(set.skipped.len(), reasons.len());
    set.skipped.iter().zip(reasons).for_each(|(skipped, reason)| assert_says(skipped, &[reason]));
}

#[test]
fn the_audit_finds_a_cut_frame_and_notes_what_is_not_used() {
    let home = tempfile::tempdir().unwrap();
    let path = record(&home.path().join("recordings"), TRAIN_UID, "3.1");
    fs::write(path.join("2.png"), &Frame::black().to_png()[..60]).unwrap();
    fs::write(path.join("actions.json"), "[18, 37, 0]").unwrap();
    fs::copy(path.join("0.png"), path.join("4.png")).unwrap();
    fs::write(path.join("Thumbs.db"), "").unwrap();
    fs::write(home.path().join("recordings/.DS_Store"), "").unwrap();

    let sets = open_home(home.path());
    assert_says(sets.recordings.recordings[0].frame(2).unwrap_err(), &["2.png"]);
    let audit = sets.audit(|| ());
    assert_eq!((audit.frames_read, audit.skipped.len()), (4, 2));
    assert_says(&audit.skipped[0], &[".DS_Store: a stray file"]);
    assert_says(&audit.skipped[1], &["2.png: not a PNG"]);
    assert_says(&audit.notes[0], &["1 of its actions"]);
    assert_says(&audit.notes[1], &["2 of its files, such as 4.png"]);
}

#[test]
fn statistics_are_per_split_and_an_empty_split_has_no_means() {
    let home = tempfile::tempdir().unwrap();
    let path = record(&home.path().join("recordings"), TRAIN_UID, "3.1");
    fs::write(path.join("rewards.json"), "[1, 1, 1]").unwrap();
    record(&home.path().join("recordings"), TRAIN_UID + 1, "3.1");
    write_own_label(&home.path().join("labels"), 7, TRAIN_UID, 0, &shade(0), KEY_ONLY).unwrap();

    let [train, test] = Split::ALL.map(|split| SplitStats::of(&open_home(home.path()), split));
    assert_eq!(
        (train.episodes, train.frames, train.mean_floor, train.best_floor),
        (2, 8, Some(6.0), Some(7))
    );
    assert!((train.mean_reward.unwrap() - 2.05).abs() < 1e-6);
    assert!((train.action_entropy.unwrap() - 0.636_514).abs() < 1e-6);
    assert_eq!(train.labels, KEY_ONLY.0.map(usize::from));
    assert_eq!((test.episodes, test.mean_floor, test.action_entropy), (0, None, None));
}

#[test]
fn the_sample_is_sound_and_has_every_label_in_both_splits() {
    let sets = open_home(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../data"));
    assert_eq!(sets.audit(|| ()).skipped, []);
    assert!(sets.labels.frames.iter().all(|frame| frame.is_scripted()));
    for split in Split::ALL {
        let stats = SplitStats::of(&sets, split);
        assert!(stats.episodes > 0);
        assert_eq!(stats.labels.iter().filter(|&&count| count > 0).count(), Label::COUNT);
    }
}
