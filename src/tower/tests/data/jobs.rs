//! The check before a job starts, and where a person's own data goes.

use std::fs;

use tempfile::TempDir;
use towerctl_kinds::{Data, DataUse, Layers};
use towerctl_kinds::{Kind, Settings};
use towerctl_run::Home;
use towerctl_run::settings::Assignment;
use towerctl_tower::Labels;
use towerctl_tower::data::{Destination, SCRIPTED_VERSION, write_label, write_own_label};

use crate::{TEST_UID, TRAIN_UID, assert_says, record, shade};

fn empty_home() -> (TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    (folder, home)
}

fn scripted_home() -> (TempDir, Home) {
    let (folder, home) = empty_home();
    for uid in [TRAIN_UID, TEST_UID] {
        record(&home.recordings_dir(), uid, SCRIPTED_VERSION);
        write_label(&home.labels_dir(), 7, uid, 0, &shade(0), Labels::default()).unwrap();
    }
    (folder, home)
}

fn data(settings: &Settings) -> &Data {
    let DataUse::Reads(data, _) = settings.task.needs().data else { panic!("it reads no data") };
    data
}

fn settings(home: &Home, kind: Kind, typed: &[&str]) -> Settings {
    let mut typed: Vec<Assignment> = typed.iter().map(|text| text.parse().unwrap()).collect();
    typed.extend((kind == Kind::Classifier).then(|| Assignment::new("method", "mixmatch")));
    Layers::load(home, None).unwrap().with(&typed).job(kind).unwrap()
}

fn check(home: &Home, kind: Kind, typed: &[&str]) -> anyhow::Result<Vec<String>> {
    settings(home, kind, typed).task.check(home)
}

#[test]
fn missing_empty_and_broken_data_name_the_folder_and_the_way_out() {
    let (_folder, home) = empty_home();
    let folder = home.recordings_dir();
    let refused_for = |problem| {
        let error = check(&home, Kind::Clone, &[]).unwrap_err();
        assert_says(error, &[folder.to_str().unwrap(), problem, "towerctl record"]);
    };
    refused_for("does not exist");
    assert_says(
        check(&home, Kind::Classifier, &[]).unwrap_err(),
        &["towerctl start demos", "towerctl label"],
    );
    fs::create_dir(&folder).unwrap();
    refused_for("is empty");
    fs::write(folder.join("notes.txt"), "").unwrap();
    refused_for("notes.txt: a stray file");
    record(&folder, TEST_UID, "3.1");
    refused_for("all are in the test split");
    let cut = record(&folder, TRAIN_UID, "3.1");
    (0..4).for_each(|index| fs::write(cut.join(format!("{index}.png")), "").unwrap());
    refused_for("1 of 1 sampled frames are broken");
}

#[test]
fn usable_data_passes_with_a_warning_for_each_flaw() {
    let (_folder, home) = empty_home();
    record(&home.recordings_dir(), TRAIN_UID, "3.1");
    fs::create_dir(home.recordings_dir().join("1_2_0_3.1")).unwrap();
    let warnings = check(&home, Kind::Clone, &[]).unwrap();
    assert_says(&warnings[0], &["1 skipped", "1_2_0_3.1: unfinished"]);
    assert_says(&warnings[1], &["test split", "is empty"]);
}

#[test]
fn demos_stay_away_from_a_users_data_and_from_unity() {
    let (_folder, home) = scripted_home();
    let allowed = |typed: &[&str]| {
        let demos = settings(&home, Kind::Demos, typed);
        demos.task.check(&home).is_ok()
    };
    assert!(allowed(&[]));
    assert!(!allowed(&["data.labels=elsewhere"]));
    assert!(!allowed(&["env.path=obstacletower.x86_64"]));

    let linked = home.path().join("elsewhere");
    write_own_label(&linked, 1, 2, 3, &shade(0), Labels::default()).unwrap();
    fs::remove_dir_all(home.labels_dir()).unwrap();
    std::os::unix::fs::symlink(linked, home.labels_dir()).unwrap();
    assert!(!allowed(&[]));
}

#[test]
fn scripted_data_never_stands_in_for_unity_or_shares_a_folder() {
    let (_folder, home) = scripted_home();
    assert!(check(&home, Kind::Classifier, &[]).unwrap().is_empty());
    assert_says(check(&home, Kind::Clone, &["env.path=game"]).unwrap_err(), &["cannot stand in"]);

    record(&home.own_recordings_dir(), TRAIN_UID, "4.1");
    assert_says(
        check(&home, Kind::Classifier, &[]).unwrap_err(),
        &["are scripted", "towerctl label"],
    );

    record(&home.own_recordings_dir(), TRAIN_UID, SCRIPTED_VERSION);
    assert_says(check(&home, Kind::Clone, &[]).unwrap_err(), &["1 of the 2 are scripted"]);
}

#[test]
fn a_take_after_the_demos_goes_beside_them_and_only_new_jobs_switch_to_it() {
    let (_folder, home) = scripted_home();
    let earlier = settings(&home, Kind::Clone, &[]);
    let destination = Destination::for_recordings(data(&earlier), &home).unwrap();
    record(&destination.folder, TRAIN_UID, "builtin");

    let later = settings(&home, Kind::Clone, &[]);
    assert_eq!(data(&earlier.with(&[]).unwrap()).recordings_dir(&home), home.recordings_dir());
    assert_eq!(data(&later).recordings_dir(&home), home.own_recordings_dir());
    assert!(check(&home, Kind::Classifier, &[]).is_ok());
    assert!(settings(&home, Kind::Demos, &[]).task.check(&home).is_err());

    let named =
        settings(&home, Kind::Clone, &[&format!("data.labels={}", home.labels_dir().display())]);
    assert_says(
        Destination::for_labels(data(&named), &home).unwrap_err(),
        &["holds scripted data"],
    );
}
