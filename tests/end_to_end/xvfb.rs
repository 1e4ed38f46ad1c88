//! The private display. It needs Debian's xvfb and x11-utils.

use std::{fs, os::unix::fs::PermissionsExt};

use procfs::process::Process;
use rustix::process::Signal;

use crate::support::{Sandbox, is_alive, signal, wait_for, wait_until};

/// Each launch adds a line, if the display takes its cookie and nobody without one.
const PROBE: &str = "xdpyinfo > info && ! XAUTHORITY=/dev/null xdpyinfo 2> refusal && echo >> seen";

fn display_server(sandbox: &Sandbox) -> Option<u32> {
    let name = |pid| Some(Process::new(pid as i32).ok()?.stat().ok()?.comm);
    sandbox.processes().into_iter().find(|&pid| name(pid).as_deref() == Some("Xvfb"))
}

#[test]
fn without_a_display_games_get_a_private_one_for_as_long_as_they_run() {
    let sandbox = Sandbox::new();
    sandbox.served_tower(PROBE);
    let read = |name| fs::read_to_string(sandbox.path().join(name)).unwrap_or_default();

    sandbox.ok("start eval --set player=random --set episodes=90000 --set env.workers=1 --set env.path=game");

    sandbox.wait_for_step("eval", 1);
    assert_eq!(read("seen"), "\n");
    assert!(read("info").contains("GLX") && read("info").contains("24 planes"));
    assert!(read("refusal").contains("Authorization required"), "{}", read("refusal"));
    let cookie = sandbox.run_dir("eval").workers_dir().join("Xauthority");
    assert_eq!(cookie.metadata().unwrap().permissions().mode() & 0o077, 0);

    let first = display_server(&sandbox).unwrap();
    signal(first, Signal::TERM);
    wait_until("Xvfb to end", || !is_alive(first));
    sandbox.ok("restart-worker eval 0");
    wait_until("a game on a new display", || read("seen") == "\n\n");

    let second = wait_for("Xvfb", || display_server(&sandbox));
    sandbox.ok("stop eval");
    wait_until("Xvfb to end with its job", || !is_alive(second));
}
