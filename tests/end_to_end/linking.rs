//! Which program loads what, and which crate may name what.

use std::{fs, path::Path, process::Command};

use crate::support::{Ran, TOWERCTL};

const TRAINER: &str = env!("CARGO_BIN_EXE_towerctl-train");

fn libraries(program: &str) -> String {
    Ran::of(Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH")).ok()
}

/// The crates under src whose manifest has this dependency.
fn users_of(dependency: &str) -> Vec<String> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap();
    let uses = |folder: &fs::DirEntry| {
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap_or_default();
        manifest.lines().any(|line| line.split(['.', ' ']).next() == Some(dependency))
    };
    let users = folders.map(Result::unwrap).filter(uses);
    let mut names: Vec<_> = users.map(|folder| folder.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_console_needs_no_libtorch() {
    let libraries = libraries(TOWERCTL);
    assert!(libraries.contains("libc.so") && !libraries.contains("torch"), "{libraries}");
}

#[test]
fn the_trainer_keeps_cuda_and_runs_without_any_variable() {
    let libraries = libraries(TRAINER);
    let core = libraries.split_whitespace().find(|word| word.ends_with("/libtorch_cpu.so"));
    // A user's own libtorch may have none.
    let has_cuda = Path::new(core.unwrap()).with_file_name("libtorch_cuda.so").exists();
    assert_eq!(libraries.contains("libtorch_cuda.so => /"), has_cuda, "{libraries}");

    let device = Ran::of(Command::new(TRAINER).arg("device").env_clear()).ok();
    assert!(device.starts_with("cpu in") || device.starts_with("cuda:"), "{device}");
}

#[test]
fn only_the_learning_code_names_tch_and_only_the_supervisor_sled() {
    assert_eq!(users_of("tch"), ["learn", "recipe", "studies"]);
    assert_eq!(users_of("towerctl-learn"), ["recipe", "studies", "train"]);
    assert_eq!(users_of("towerctl-recipe"), ["train"]);
    assert_eq!(users_of("towerctl-studies"), ["train"]);
    assert_eq!(users_of("sled"), ["supervisor"]);
}

#[test]
fn the_core_knows_no_tower() {
    assert_eq!(
        users_of("towerctl-tower"),
        ["cli", "kinds", "labeler", "play", "python", "recipe", "train"]
    );
}
