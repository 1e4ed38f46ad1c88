//! Demonstrations are played on all threads, and come out the same on any number of them.

use std::{collections::BTreeMap, fs, path::PathBuf};

use crate::support::Sandbox;

/// Every file under the home's data sets, by its path within the home.
fn data_files(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let home = sandbox.home();
    let mut paths = vec![home.recordings_dir(), home.labels_dir()];
    let mut files = BTreeMap::new();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(path.strip_prefix(home.path()).unwrap().into(), fs::read(path).unwrap());
        }
    }
    files
}

#[test]
fn threads_leave_the_data_as_it_is_and_a_park_leaves_no_unfinished_recording() {
    let [several, one] = [Sandbox::tiny(), Sandbox::tiny()];
    several.ok("start demos --set threads=4 --set stop.updates=none");
    several.wait_for_step("demos", 3);
    several.ok("park demos");
    let recordings = several.job("demos")["step"].as_u64().unwrap();

    one.ok(&format!("start demos --wait --set threads=1 --set stop.updates={recordings}"));

    assert!(data_files(&several) == data_files(&one));
}

#[test]
fn hazard_share_makes_waiting_for_a_hazard_common() {
    let [usual, sought] = ["0", "1"].map(|share| {
        let sandbox = Sandbox::tiny();
        sandbox.ok(&format!("start demos --wait --set steps=240 --set hazard_share={share}"));
        let files = data_files(&sandbox);
        let lists = files.iter().filter(|(path, _)| path.ends_with("actions.json"));
        let actions = lists.flat_map(|(_, text)| serde_json::from_slice::<Vec<u8>>(text).unwrap());
        actions.filter(|&action| action == 0).count()
    });
    assert!(sought > 40 && sought > 2 * usual, "{sought} waits against {usual}");
}
