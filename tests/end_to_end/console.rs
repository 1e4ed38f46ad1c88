//! The console on a real terminal, over real jobs.

use std::fs;

use rustix::process::Signal;
use towerctl_run::EventKind;

use crate::support::{
    Pty, SAMPLE_DATA, Sandbox, TOWERCTL, is_alive, kill, pid_of, signal, wait_for, wait_until,
};

/// A home whose job `ticker` reports a loss five times a second.
fn with_ticker() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("ticker", "while sleep 0.2; do n=$((n + 1)); echo step $n: loss=$n; done");
    sandbox.wait_for_step("ticker", 1);
    sandbox
}

#[track_caller]
fn open(sandbox: &Sandbox, first_text: &str) -> Pty {
    let console = Pty::console(sandbox, TOWERCTL, 80, 24);
    console.wait_for(first_text);
    console
}

/// Presses `keys`, and returns the screen that then shows `text`.
#[track_caller]
fn after(console: &Pty, keys: &str, text: &str) -> String {
    console.press(keys);
    console.wait_for(text)
}

/// A screen arrives in pieces, so one text does not vouch for the others.
#[track_caller]
fn wait_for_all(console: &Pty, texts: &[&str]) {
    wait_until(&format!("{texts:?} on the screen"), || {
        let screen = console.screen();
        texts.iter().all(|text| screen.contains(text))
    });
}

#[track_caller]
fn wait_for_row(console: &Pty, job: &str, state: &str) {
    let is_row = |row: &str| {
        let mut cells = row.trim_start_matches('>').split_whitespace();
        // The kind stands between them where there is room.
        cells.next() == Some(job) && cells.take(2).any(|cell| cell == state)
    };
    wait_until(&format!("{job} to show as {state}"), || console.screen().lines().any(is_row));
}

/// Waits for the dialog to go, since Esc with a key right behind it reads as Alt.
#[track_caller]
fn close_dialog(console: &Pty) {
    after(console, Pty::ESCAPE, "q detach");
}

#[test]
fn a_job_is_started_steered_and_inspected_by_keys_alone() {
    let sandbox = Sandbox::with_classifier();
    // Only a key may save, however many updates or minutes pass between two keys.
    let tiny = fs::read_to_string(sandbox.home().config_path()).unwrap();
    sandbox.configure(&format!("checkpoint = {{ updates = 'none', time = 'none' }}\n{tiny}"));
    let console = open(&sandbox, "> classifier");
    after(&console, "n", "‹ classifier ›");
    after(&console, "lll", "‹ ppo ›");
    after(&console, "\t\tagent\r", "Started agent");
    wait_for_row(&console, "agent", "running");
    sandbox.wait_for_step("agent", 1);

    assert_eq!(sandbox.run_dir("agent").read_live_frame().unwrap(), None, "nobody has looked yet");
    console.press("6");
    wait_for_all(&console, &["DOES", "SEES", "▀"]);

    // A worker that lags is listed first, so either may be selected.
    console.press("R");
    let worker = wait_for("the question", || {
        let screen = console.screen();
        (0..2).find(|worker| screen.contains(&format!("Restart worker {worker} of agent?")))
    });
    // Unfiltered, the cut episode scrolls away as others end.
    console.press("y5/end=cut\r");
    wait_for_all(&console, &["steps cut", &format!("worker {worker}  seed")]);
    after(&console, "/ floor>20\r", "No line matches");
    after(&console, Pty::ESCAPE, " seed ");

    after(&console, "c", "from the next update on");
    console.press("0.002\r");
    wait_until("the change", || !sandbox.said("agent", EventKind::Adjusted).is_empty());
    console.wait_for("q detach");
    after(&console, "h", "to 0.002");
    after(&console, "3", "smoothing");
    after(&console, "\r", "A adjusted");

    console.press("1p");
    wait_for_row(&console, "agent", "paused");
    let held = sandbox.job("agent")["step"].as_u64().unwrap();
    assert!(sandbox.saved_steps("agent").is_empty());
    console.press("s");
    wait_until("the checkpoint", || sandbox.saved_steps("agent") == [held]);
    after(&console, "4", "2 of 2");
    after(&console, "\r", &format!("Checkpoint agent:{held}"));
    console.wait_for("classifier classifier:1");
    console.wait_for("0 non-finite");
    close_dialog(&console);

    console.press("1r");
    wait_for_row(&console, "agent", "running");
    sandbox.wait_for_step("agent", held + 1);
    after(&console, "X", "Stop agent?");
    console.press("y");
    wait_for_row(&console, "agent", "stopped");
}

fn paste(console: &Pty, text: &str) {
    // In pieces, as the console's output is not read while keys are being written.
    for piece in format!("\x1b[200~{text}\x1b[201~").split_inclusive(' ') {
        console.press(piece);
    }
}

#[test]
fn a_pasted_command_means_what_it_does_in_a_shell_or_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.ok("exec --name first --wait -- true");
    let console = open(&sandbox, "> first");
    let open_form = || after(&console, "n\t", "> command");
    let output_of = |job: &str| {
        console.press(Pty::ENTER);
        wait_for_row(&console, job, "done");
        console.wait_for(&format!("> {job} "));
        sandbox.output(job)
    };

    open_form();
    paste(&console, "printf '[%s]' \\\r\n--lr 3 \\\r\t'a\r\tb'\r");
    assert_eq!(output_of("exec").trim_end(), "[--lr][3][a\n\tb]");

    open_form();
    paste(&console, &"x ".repeat(50_001));
    console.wait_for("100002 bytes, and the limit is 100000");
    let words = "word ".repeat(19_000) + "--dry-run";
    paste(&console, &format!("echo {words}"));
    assert_eq!(output_of("exec-2").trim_end(), words);

    open_form();
    paste(&console, "echo a\recho b");
    console.wait_for("Line 2 starts another command");
    // Enter starts nothing, so the keys after it still reach the field.
    console.press(&format!("\r{};", "\x1b[D".repeat("\necho b".len())));
    assert_eq!(output_of("exec-3"), "a\nb\n");

    // A setting that a shell reads is a command too.
    after(&console, &format!("n{}", "\t".repeat(50)), "> guard.command");
    paste(&console, "echo a\recho b");
    console.wait_for("Line 2 starts another command");
    close_dialog(&console);

    console.press("/");
    paste(&console, "first\rexec");
    console.wait_for("the text has 2 lines");
    console.press(Pty::ENTER);
    paste(&console, "first\r");
    console.wait_for("Filter: first");
}

#[test]
fn an_empty_home_starts_a_phase_and_lends_the_terminal_to_the_data_tools() {
    let sandbox = Sandbox::tiny();
    let console = open(&sandbox, "Press a to run the whole recipe");
    after(&console, "\r", "no problem found");
    console.press("\r");
    wait_for_row(&console, "demos", "done");

    for (key, shown, leave) in [
        ("i", "labelled frames", ""),
        ("d", "$ towerctl data check", ""),
        ("v", "action", "q"),
        ("L", "this sitting", "q"),
        ("B", "Ctrl-C stops", "\x03"),
        ("R", "Move to start", "q"),
        ("w", "no checkpoint is tagged", ""),
    ] {
        after(&console, key, shown);
        console.press(leave);
        wait_until("the tool to end", || console.screen().trim_end().ends_with("the console."));
        after(&console, " ", "[2 Pipeline]");
    }
}

#[test]
fn the_terminal_is_restored_however_the_console_is_ended() {
    let sandbox = with_ticker();
    let ways: [fn(&Pty); 4] = [
        |console| console.press("q"),
        |console| console.press("n\x03"),
        |console| assert!(signal(console.pid(), Signal::TERM)),
        |console| assert!(signal(console.pid(), Signal::INT)),
    ];
    for end in ways {
        let mut console = open(&sandbox, "ticker");
        assert!(!console.is_restored());
        end(&console);
        assert_eq!(console.exit_code(), 0);
        wait_until("the terminal to be restored", || console.is_restored());
    }
    assert_eq!(sandbox.job("ticker")["state"], "running");
}

#[test]
fn a_tool_ends_with_the_console_and_restores_the_terminal() {
    let sandbox = Sandbox::tiny();
    let config = format!("data.recordings = '{SAMPLE_DATA}/recordings'");
    fs::write(sandbox.home().config_path(), config).unwrap();
    let mut console = open(&sandbox, "Press a");
    after(&console, "v", "action");

    signal(console.pid(), Signal::TERM);

    assert_eq!(console.exit_code(), 0);
    wait_until("the terminal to be restored", || console.is_restored());
    sandbox.assert_only_the_supervisor_is_left();
}

#[test]
fn a_lost_terminal_ends_the_console_and_the_next_one_tells_what_happened_since() {
    let sandbox = with_ticker();
    // The console starts the next supervisor, which must not end with the terminal either.
    sandbox.ok("supervisor stop");
    let console = open(&sandbox, "running");
    let (pid, supervisor) = (console.pid(), sandbox.supervisor_pid());

    drop(console);

    wait_until("the console to end", || !is_alive(pid));
    let step = sandbox.job("ticker")["step"].as_u64().unwrap();
    assert_eq!(sandbox.wait_for_step("ticker", step + 2)["restarts"], 0);
    assert_eq!(sandbox.supervisor_pid(), supervisor);

    sandbox.run("exec --name brief --wait -- true").ok();
    after(&open(&sandbox, ": brief done"), "e", "newest first");
    assert!(sandbox.ok("events --last 1h").ends_with("In short: brief done.\n"));
}

/// The hang-up has to meet the console while it reads, which only some tries do.
#[test]
fn a_terminal_that_is_lost_at_a_busy_moment_ends_the_console_too() {
    let sandbox = with_ticker();
    for _ in 0..10 {
        let console = open(&sandbox, "ticker");
        let pid = console.pid();
        console.press(&"35".repeat(100));
        drop(console);
        wait_until("the console to end", || !is_alive(pid));
        fs::remove_file(sandbox.home().path().join("console.json")).expect("the look is noted");
    }
}

#[test]
fn two_consoles_and_the_command_line_work_at_once() {
    let sandbox = with_ticker();
    let consoles = [open(&sandbox, "running"), open(&sandbox, "running")];
    let both_show = |job, state| consoles.iter().for_each(|it| wait_for_row(it, job, state));

    consoles[0].press("p");
    both_show("ticker", "paused");
    assert_eq!(sandbox.job("ticker")["state"], "paused");
    consoles[1].press("r");
    both_show("ticker", "running");
    sandbox.ok("stop ticker");
    both_show("ticker", "stopped");
}

#[test]
fn the_console_says_when_the_supervisor_is_silent_or_dead_and_reconnects() {
    let sandbox = with_ticker();
    let job = pid_of(&sandbox.job("ticker"));
    let console = open(&sandbox, "running");
    let first = sandbox.supervisor_pid().unwrap();

    signal(first, Signal::STOP);
    console.wait_for("these figures are old");
    kill(first);

    console.wait_for("The supervisor ended. Reconnected");
    assert_ne!(wait_for("a supervisor", || sandbox.supervisor_pid()), first);
    console.press("p");
    wait_for_row(&console, "ticker", "paused");
    assert_eq!(pid_of(&sandbox.job("ticker")), job);
}

#[test]
fn of_the_escapes_in_a_jobs_output_only_colours_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let script = r"printf '\033]0;title\007\033[?1000h\033[31mred\033[0m\n 1/2\r 2/2\nend\n'";
    fs::write(sandbox.path().join("loud.sh"), script).unwrap();
    sandbox.ok("exec --name loud --wait -- sh loud.sh");

    let console = open(&sandbox, "2/2");

    let sent = console.received();
    assert!(sent.contains("38;5;1;49mred"), "{sent:?}");
    assert!(["title", "?1000h", "1/2"].iter().all(|text| !sent.contains(text)), "{sent:?}");
}

#[test]
fn without_a_terminal_the_console_says_what_to_do() {
    Sandbox::new().run("").fails(1, "ssh -t");
}
