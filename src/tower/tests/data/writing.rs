//! Writers never show half a recording, and never replace a person's work.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use towerctl_tower::Labels;
use towerctl_tower::data::{
    Recording, RecordingSet, RecordingWriter, SCRIPTED_VERSION, recover_interrupted, write_label,
    write_own_label,
};

use crate::{TRAIN_UID, assert_says, record, shade, unfinished};

#[test]
fn a_recording_appears_whole_and_private() {
    let folder = tempfile::tempdir().unwrap();
    let writer = unfinished(folder.path(), TRAIN_UID, "4.1/../x");
    assert_eq!(RecordingSet::open(folder.path()).unwrap().recordings, []);

    let path = writer.finish().unwrap();
    assert_eq!(path, folder.path().join("7_500000000_4_4.1-..-x"));
    assert_eq!(fs::read_to_string(path.join("actions.json")).unwrap(), "[18,18,0]");
    let files: Vec<_> = fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 6);
    for path in files.iter().chain([&path]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn only_scripted_data_is_written_twice() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    drop(unfinished(folder, 1, SCRIPTED_VERSION));
    assert_eq!(record(folder, 1, SCRIPTED_VERSION), record(folder, 1, SCRIPTED_VERSION));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);

    record(folder, 1, "3.1");
    assert!(RecordingWriter::create(folder, 7, 1, 4, "3.1", &shade(0)).is_err());

    let computed = || write_label(folder, 7, 1, 0, &shade(0), Labels::default());
    computed().and_then(|()| computed()).unwrap();
    write_own_label(folder, 7, 1, 0, &shade(0), Labels::default()).unwrap();
    assert_says(computed().unwrap_err(), &["not scripted"]);
}

#[test]
fn a_killed_take_is_recovered_up_to_its_last_whole_step() {
    let folder = tempfile::tempdir().unwrap();
    let writer = unfinished(folder.path(), TRAIN_UID, "builtin");
    assert!(recover_interrupted(folder.path()).unwrap().is_empty(), "its recorder still runs");
    drop(writer);
    let leftovers = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let journal = fs::File::options().append(true).open(leftovers.join("steps.jsonl"));
    journal.unwrap().write_all(b"[18,0.").unwrap();
    fs::write(leftovers.join("4.png"), "cut").unwrap();

    let recovered = recover_interrupted(folder.path()).unwrap();
    assert_eq!(Recording::open(&recovered[0]).unwrap().rewards, [0.1, 1.0, 0.0]);
    assert!(!recovered[0].join("4.png").exists());
}
