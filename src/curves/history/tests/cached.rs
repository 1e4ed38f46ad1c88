//! A history that comes from the cache, against one that is read afresh.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{loss, read_afresh, resumed};
use crate::{
    Axis, History, Interval,
    history::{cache, follow::CACHED_BYTES},
};

/// More than there are buckets.
const UPDATES: u64 = 9000;

/// A metrics file that is long enough to be cached.
struct Job {
    folder: TempDir,
    metrics: PathBuf,
}

impl Job {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let metrics = folder.path().join("metrics.jsonl");
        fs::write(&metrics, long_text(UPDATES, 1)).unwrap();
        Self { folder, metrics }
    }

    fn append(&self, text: &str) {
        let mut file = File::options().append(true).open(&self.metrics).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// The history, and whether its first small batch reached further than parsing could have.
    #[track_caller]
    fn open(&self) -> (History, bool) {
        let mut history = History::new(self.metrics.clone());
        history.follow(1).unwrap();
        let was_cached = history.bytes_read() >= CACHED_BYTES;
        self.catch_up(&mut history);
        (history, was_cached)
    }

    #[track_caller]
    fn catch_up(&self, history: &mut History) {
        while history.follow(1 << 20).unwrap().loading.is_some() {}
        assert!(contents(history) == contents(&read_afresh(&self.metrics)), "they differ");
    }

    #[track_caller]
    fn opens_from_cache(&self) -> bool {
        self.open().1
    }
}

/// `digit` is in every value. Most of the bytes are in lines so long that they are passed over.
fn long_text(updates: u64, digit: u8) -> String {
    let line = |step| {
        let filler = if step % 1000 == 500 { "x".repeat(1 << 20) + "\n" } else { String::new() };
        let values = format!(r#""frames":{step}0,"loss":{digit}.{step},"kl":"NaN""#);
        format!("{{\"step\":{step},\"time\":{step}.5,{values}}}\n{filler}")
    };
    (1..=updates).map(line).collect()
}

/// As text, in which NaN equals itself.
fn contents(History { file, offset, position, curves, .. }: &History) -> String {
    format!("{file:?} {offset} {position:?} {:?} {:?}", curves.names, curves.items)
}

#[test]
fn the_cache_is_private_and_holds_through_appends_roll_backs_and_a_rename() {
    let mut job = Job::new();
    job.append("{\"step\":3,\"via\":\"text\",\"printed\":1}\n{\"step\":9001,\"lo");
    assert!(!job.opens_from_cache());
    let mode = cache::path_for(&job.metrics).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(job.opens_from_cache());

    job.append("ss\":7}\n{\"step\":4,\"via\":\"text\",\"printed\":2}\n");
    assert!(job.opens_from_cache());
    // Both cut through a bucket that was cached.
    job.append(&[resumed(4003), loss(4004, 9.0), loss(1001, 8.0), String::new()].join("\n"));
    assert!(job.opens_from_cache());

    let moved = tempfile::tempdir().unwrap();
    fs::rename(job.folder.path(), moved.path()).unwrap();
    job.metrics = moved.path().join("metrics.jsonl");
    assert!(job.opens_from_cache());
}

#[test]
fn a_file_that_has_done_anything_but_grow_is_read_again() {
    fn in_place(path: &Path) -> File {
        File::options().write(true).open(path).unwrap()
    }
    /// Of a line that no sample covers.
    fn edited(path: &Path) -> String {
        fs::read_to_string(path).unwrap().replace("1.4242,", "7.4242,")
    }
    type Change = fn(&Path);
    let changes: [(&str, Change); 6] = [
        ("cut", |path| in_place(path).set_len(CACHED_BYTES + 5000).unwrap()),
        ("emptied", |path| in_place(path).set_len(0).unwrap()),
        ("deleted", |path| fs::remove_file(path).unwrap()),
        ("rewritten longer", |path| fs::write(path, long_text(UPDATES + 9, 2)).unwrap()),
        ("edited", |path| in_place(path).write_all_at(edited(path).as_bytes(), 0).unwrap()),
        ("replaced", |path| {
            let other = path.with_extension("new");
            fs::write(&other, edited(path) + &loss(UPDATES + 1, 1.0) + "\n").unwrap();
            fs::rename(other, path).unwrap();
        }),
    ];
    for (name, change) in changes {
        let job = Job::new();
        let (mut followed, _) = job.open();
        change(&job.metrics);
        assert!(!job.opens_from_cache(), "{name}");
        assert!(followed.follow(1).unwrap().has_started_over, "{name}");
        job.catch_up(&mut followed);
    }
}

#[test]
fn a_damaged_cache_or_one_of_another_version_is_made_anew() {
    let job = Job::new();
    job.open();
    let path = cache::path_for(&job.metrics);
    let whole = fs::read(&path).unwrap();
    let with_flipped = |index: usize| {
        let mut bytes = whole.clone();
        bytes[index] ^= 2;
        bytes
    };
    let half = whole.len() / 2;
    let version = "towerctl curves ".len();
    for damaged in [Vec::new(), whole[..half].to_vec(), with_flipped(half), with_flipped(version)] {
        fs::write(&path, damaged).unwrap();
        assert!(!job.opens_from_cache());
        assert!(job.opens_from_cache());
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without_and_leaves_nothing() {
    let job = Job::new();
    fs::create_dir(cache::path_for(&job.metrics)).unwrap();
    assert!(!job.opens_from_cache());
    assert!(!job.opens_from_cache());
    assert_eq!(job.folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn readers_at_once_leave_one_true_cache() {
    let job = Job::new();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| job.open());
        }
    });
    assert!(job.opens_from_cache());
    assert_eq!(job.folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_cached_history_zooms_and_a_zoomed_one_is_not_cached() {
    let job = Job::new();
    job.open();
    let (cached, _) = job.open();
    let window = Interval { low: 4000.0, high: 4100.0 };
    let zoom = |whole: &History| whole.refined(Axis::Updates, window, || true).unwrap().unwrap();
    let mut zoomed = zoom(&cached);
    assert!(contents(&zoomed) == contents(&zoom(&read_afresh(&job.metrics))));

    job.append(&long_text(2 * UPDATES, 1)[cached.bytes_read() as usize..]);
    assert!(zoomed.follow(u64::MAX).unwrap().has_grown);
    assert!(job.opens_from_cache());
}
