//! The cores and the memory that a job can have.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs::{
    Current, Meminfo, ProcessCGroup,
    process::{MountInfo, Process},
};

use crate::settings::Slurm;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub cores: usize,
    /// `None` where it is not known.
    pub memory: Option<MemoryLimit>,
}

/// All that there is, and not what is free: other programs come and go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// Words that the size completes, as in "this machine has".
    pub source: &'static str,
}

impl Capacity {
    /// A job's allocation under Slurm, and else this machine.
    pub fn of(slurm: Option<&Slurm>) -> Self {
        let Some(slurm) = slurm else {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            return Self { cores, memory: MemoryLimit::here() };
        };
        let limit = |bytes| MemoryLimit { bytes, source: "slurm.memory is" };
        Self { cores: slurm.cpus, memory: slurm.known_memory().map(limit) }
    }
}

impl MemoryLimit {
    /// That of this process. Swap does not count, as a buffer is read all over at every step.
    pub fn here() -> Option<Self> {
        let installed = Meminfo::current().ok().map(|info| info.mem_total);
        let limits = [(installed, "this machine has"), (own_cgroup_limit(), "its cgroup allows")];
        let known =
            limits.into_iter().filter_map(|(bytes, source)| Some(Self { bytes: bytes?, source }));
        known.min_by_key(|limit| limit.bytes)
    }
}

fn own_cgroup_limit() -> Option<u64> {
    let process = Process::myself().ok()?;
    cgroup_limit(&process.cgroups().ok()?.0, &process.mountinfo().ok()?.0)
}

/// The lowest limit of the process's cgroup and those above it, in either version of cgroups.
fn cgroup_limit(groups: &[ProcessCGroup], mounts: &[MountInfo]) -> Option<u64> {
    let limit_under = |mount: &MountInfo| {
        let (group, file) = match mount.fs_type.as_str() {
            "cgroup2" => (groups.iter().find(|group| group.hierarchy == 0)?, "memory.max"),
            "cgroup" if mount.super_options.contains_key("memory") => {
                let has_memory =
                    |group: &&ProcessCGroup| group.controllers.contains(&"memory".into());
                (groups.iter().find(has_memory)?, "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // A container sees only its own part of the tree.
        let own = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        own.ancestors()
            .filter_map(|group| read_limit(mount.mount_point.join(group).join(file)))
            .min()
    };
    mounts.iter().filter_map(limit_under).min()
}

/// `None` also for the word `max`.
fn read_limit(path: PathBuf) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version() {
        for (hierarchy, root, kind, file) in [
            (0, "/", "cgroup2 cgroup2 rw", "memory.max"),
            (4, "/docker/7", "cgroup cgroup rw,memory", "memory.limit_in_bytes"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            for (group, limit) in [("a", "900"), ("a/b", "700\n"), ("a/b/c", "max"), ("d", "5")] {
                fs::create_dir(folder.path().join(group)).unwrap();
                fs::write(folder.path().join(group).join(file), limit).unwrap();
            }
            let line = format!("40 36 0:36 {root} {} rw - {kind}", folder.path().display());
            let pathname = Path::new(root).join("a/b/c").display().to_string();
            let group = ProcessCGroup { hierarchy, controllers: vec!["memory".into()], pathname };
            assert_eq!(cgroup_limit(&[group], &[MountInfo::from_line(&line).unwrap()]), Some(700));
        }
    }
}
