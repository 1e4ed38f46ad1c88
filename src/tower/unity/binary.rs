//! Finding the game's binary from the path that the user gave.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};

/// Takes the binary, its path without the suffix (as Unity's wrapper does), or its folder.
pub fn find_game(path: &Path) -> Result<PathBuf> {
    let candidates = [
        path.to_owned(),
        path.with_added_extension("x86_64"),
        path.with_added_extension("x86"),
        path.with_extension("x86_64"),
        path.join("obstacletower.x86_64"),
    ];
    let binary = candidates.into_iter().find(|candidate| candidate.is_file()).with_context(|| {
        format!(
            "there is no game binary at {}: set env.path or OBS_TOWER_PATH to obstacletower.x86_64",
            path.display()
        )
    })?;
    ensure!(
        access(&binary, Access::EXEC_OK).is_ok(),
        "the game binary {} is not executable: give it the execute bit with chmod +x",
        binary.display()
    );
    Ok(binary)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn each_way_to_name_the_binary_finds_it_once_it_is_executable() {
        let folder = tempfile::Builder::new().suffix("v4.1.x86").tempdir().unwrap();
        let binary = folder.path().join("obstacletower.x86_64");
        assert!(find_game(&binary).unwrap_err().to_string().contains("no game binary"));
        fs::write(&binary, "").unwrap();
        assert!(find_game(&binary).unwrap_err().to_string().contains("chmod +x"));

        fs::set_permissions(&binary, Permissions::from_mode(0o700)).unwrap();

        for name in ["", "obstacletower", "obstacletower.x86_64", "obstacletower.app"] {
            assert_eq!(find_game(&folder.path().join(name)).unwrap(), binary, "{name}");
        }
    }
}
