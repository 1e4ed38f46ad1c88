//! Which graphics a terminal gets with tmux in the way.

use crate::support::{Pty, Sandbox};

/// A terminal that would show kitty's pictures, if it were asked.
const KITTY: &[(&str, &str)] =
    &[("a=q,t=d,f=24;AAAA", "\x1b_Gi=31;OK\x1b\\"), ("\x1b[16t", "\x1b[6;20;10t")];
const PASSTHROUGH: &str = "\x1bPtmux;";

/// What `line` sends to that terminal up to its first screen.
fn received(name: &'static str, value: &str, line: &str) -> String {
    let mut sandbox = Sandbox::new();
    sandbox.set_variable(name, value);
    // So that no tmux of the machine has its passthrough switched on.
    sandbox.set_variable("PATH", sandbox.path().to_owned());
    let recorder = Pty::answering(&sandbox, line, KITTY);
    recorder.wait_for("start running");
    recorder.received()
}

#[test]
fn tmux_gets_half_blocks_and_no_question_however_it_is_known() {
    for (name, value) in [("TERM", "tmux-256color"), ("TERM_PROGRAM", "tmux"), ("TMUX", "none")] {
        let received = received(name, value, "record");
        assert!(received.contains('▀'), "{name}");
        assert!(!received.contains("a=q") && !received.contains(PASSTHROUGH), "{name}");
    }
}

#[test]
fn pictures_that_are_asked_for_pass_through_a_tmux_beyond_ssh() {
    let received = received("TERM", "tmux-256color", "record --graphics kitty");
    let picture = received.split(PASSTHROUGH).skip(1).find(|part| part.contains("a=T,U=1"));
    assert!(picture.is_some() && !received.contains('▀'));
}
