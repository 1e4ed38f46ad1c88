//! A disk that is really full: a small tmpfs, out of blocks or out of inodes.

use std::{
    fs::{self, File},
    io,
    ops::Deref,
    os::unix::fs::symlink,
    process::Command,
};

use crate::support::{Ran, Sandbox, wait_until};

#[derive(Clone, Copy, Debug)]
enum Lack {
    Blocks,
    Inodes,
}

/// A sandbox whose home is on a disk of its own.
struct SmallDisk(Sandbox);

impl SmallDisk {
    fn mount() -> Self {
        let sandbox = Sandbox::with_home("disk/home");
        fs::create_dir(sandbox.path().join("disk")).unwrap();
        let arguments = ["-t", "tmpfs", "-o", "size=64m,nr_inodes=2000", "tmpfs", "disk"];
        Ran::of(sandbox.program("mount").args(arguments)).ok();
        fs::create_dir(sandbox.path().join("disk/filler")).unwrap();
        Self(sandbox)
    }

    /// As another user's program would, it also takes whatever is freed while `during` runs.
    fn while_full(&self, lack: Lack, during: impl FnOnce() + Send) {
        let folder = self.path().join("disk/filler");
        let mut big = File::create(folder.join("big")).unwrap();
        let mut names = (0..).map(|number: u64| folder.join(number.to_string()));
        let mut fill = || match lack {
            Lack::Blocks => drop(io::copy(&mut io::repeat(0), &mut big)),
            Lack::Inodes => while File::create(names.next().unwrap()).is_ok() {},
        };
        fill();
        std::thread::scope(|scope| {
            let during = scope.spawn(during);
            while !during.is_finished() {
                fill();
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        fs::remove_dir_all(&folder).unwrap();
    }
}

impl Deref for SmallDisk {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.kill_everything();
        Command::new("umount").arg("--lazy").arg(self.path().join("disk")).status().unwrap();
    }
}

#[test]
fn commands_end_once_and_can_be_steered() {
    for lack in [Lack::Blocks, Lack::Inodes] {
        let sandbox = SmallDisk::mount();
        sandbox.configure("restart.limit = 3");
        sandbox.shell("short", "echo ready; until [ -e go ]; do sleep 0.05; done; echo ran >> ran");
        sandbox.wait_for_output("short", "ready");
        sandbox.sleeper("long");
        sandbox.sleeper("other");

        sandbox.while_full(lack, || {
            fs::write(sandbox.path().join("go"), "").unwrap();
            sandbox.ok("wait short");
            for (verb, state) in [("pause", "paused"), ("resume", "running"), ("park", "parked")] {
                sandbox.ok(&format!("{verb} long"));
                sandbox.wait_for_state("long", state);
            }
            sandbox.ok("stop other");
            sandbox.ok("supervisor stop");
            let states = ["short", "long", "other"].map(|job| sandbox.job(job)["state"].clone());
            assert_eq!(states, ["done", "parked", "stopped"], "{lack:?}");
        });

        assert_eq!(fs::read_to_string(sandbox.path().join("ran")).unwrap(), "ran\n");
        sandbox.assert_only_the_supervisor_is_left();
    }
}

#[test]
fn a_trainer_parks_and_stays_parked() {
    for lack in [Lack::Blocks, Lack::Inodes] {
        let sandbox = SmallDisk::mount();
        sandbox.ok("start dqn --set guard.disk=5MB --set max_steps=1e9 --set buffer_size=2000");
        sandbox.wait_for_step("dqn", 1);

        sandbox.while_full(lack, || drop(sandbox.wait_for_state("dqn", "parked")));

        let job = sandbox.job("dqn");
        assert!(job["state"] == "parked" && job["restarts"] == 0, "{lack:?}: {job}");
        // The guard may see the disk filling before a write fails.
        assert!(job["reason"].as_str().unwrap().contains(", then resume"), "{job}");
    }
}

#[test]
fn a_phase_that_is_done_gets_its_tag_when_there_is_room_and_is_not_trained_again() {
    let sandbox = SmallDisk::mount();
    sandbox.make_tiny();
    // Elsewhere, since the supervisor deletes files in these, which would make room for the tag.
    for folder in ["catalog", "runs", "secrets"] {
        fs::create_dir(sandbox.path().join(folder)).unwrap();
        symlink(sandbox.path().join(folder), sandbox.home().path().join(folder)).unwrap();
    }
    sandbox.ok("pipeline --phase demos --wait");
    sandbox.ok("pipeline --phase classifier --set stop.updates=20");
    sandbox.ok("supervisor stop");
    wait_until("the classifier", || sandbox.run_dir("classifier").exit_path().exists());

    sandbox.while_full(Lack::Blocks, || {
        wait_until("its end", || sandbox.ok("status classifier").contains("has no tag yet"));
        sandbox.ok("supervisor stop");
    });

    sandbox.ok("pipeline --phase clone --wait");
    assert_eq!(sandbox.json("checkpoints show classifier")["job"], "classifier");
}

#[test]
fn free_space_is_that_of_the_disk_that_holds_the_runs() {
    let sandbox = SmallDisk::mount();
    sandbox.configure("guard.disk = '100MB'");
    fs::create_dir(sandbox.path().join("big")).unwrap();
    symlink(sandbox.path().join("big"), sandbox.home().runs_dir()).unwrap();

    sandbox.ok("start dynamics --wait");

    assert!(sandbox.json("machine")["disk"]["free_bytes"].as_u64() > Some(100_000_000));
    assert!(sandbox.run("doctor").stdout.contains("ok    disk"));
    // Recordings go to the home's own disk.
    sandbox.ok("start demos");
    assert!(sandbox.ok("status demos").contains("waiting for disk space"));
}
