//! Learning in games as a job. src/studies/games/tests has the reference values.

use std::fs;

use towerctl_run::EventKind;

use crate::support::{Pty, Ran, Sandbox, TOWERCTL};

const QUADRATIC: &str = include_str!("../../config/games/quadratic.toml");

#[test]
fn a_users_game_comes_to_rest_and_gets_its_verdict() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("mine.toml"), QUADRATIC).unwrap();

    let said = sandbox.ok("start dynamics --wait --set game=mine.toml --set rule=stackelberg");

    assert!(said.ends_with("verdict: differential Stackelberg with 1 leading\n"), "{said}");
    let metrics = &sandbox.job("dynamics")["metrics"];
    for (name, expected) in [("x1", 1.12), ("cost2", -0.9952), ("distance", 0.0)] {
        assert!((metrics[name].as_f64().unwrap() - expected).abs() < 1e-6, "{metrics}");
    }
    let notes = sandbox.said("dynamics", EventKind::Note).join("\n");
    assert!(notes.contains("eigenvalues (3.000000) and (2.777778)"), "{notes}");
    let file = fs::read_to_string(sandbox.run_dir("dynamics").path().join("verdict.json")).unwrap();
    assert!(file.contains(r#""stackelberg":[{"outcome":"holds""#), "{file}");
}

#[test]
fn a_queued_job_keeps_its_game_and_a_step_of_zero_is_not_yet_rest() {
    let sandbox = Sandbox::new();
    let path = sandbox.path().join("bowl.toml");
    fs::write(&path, "type = 'quadratic'\nstart = [1]\nplayer = [{ size = 1, quadratic = [[5]] }]")
        .unwrap();
    // At this rate, the second optimistic step is exactly zero.
    sandbox.ok(
        "start dynamics --set game=bowl.toml --set rule=optimistic --sweep seed=0,1 --parallel 1",
    );
    fs::remove_file(path).unwrap();

    sandbox.ok("wait dynamics");

    assert_eq!(sandbox.job("dynamics-2")["reason"], "verdict: differential Nash, stable");
}

#[test]
fn play_that_breaks_down_ends_with_the_cause_and_finite_curves() {
    let sandbox = Sandbox::new();
    for (name, settings, expected) in [
        ("diverging", "rate=2", "the players have diverged"),
        ("singular", "game=bilinear --set rule=stackelberg", "who follows, is singular"),
        ("unstable", "game=linear-quadratic --set rate=0.1", "outside the stable set"),
    ] {
        sandbox
            .run(&format!("start dynamics --name {name} --wait --set {settings}"))
            .fails(1, expected);
        let points = sandbox.ok(&format!("metrics {name}"));
        assert!(!points.contains("NaN") && !points.contains("inf"), "{points}");
        assert_eq!(sandbox.job(name)["restarts"], 0);
    }
}

#[test]
fn what_does_not_fit_the_game_is_refused_before_it_starts() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path().join("odd.toml"), QUADRATIC.replace("[-4, 0]", "[-4]")).unwrap();
    for (settings, expected) in [
        (&["game=odd.toml"][..], "player 1: linear must have the length 2, not 1"),
        (&["rate=0.1 0.2 0.3"], "rate has 3 numbers for 2 players"),
        (&["rate=0,5"], "with spaces between"),
        (&["start=1"], "start must have the length 2"),
        (&["game=oligopoly", "rule=stackelberg"], "for two players, and the game has 3"),
        (&["game=hunters", "rule=lola"], "limited to 1000 parameters"),
    ] {
        let mut command = sandbox.command("start dynamics");
        Ran::of(command.args(settings.iter().map(|one| format!("--set={one}")))).fails(2, expected);
    }
    assert_eq!(sandbox.ok("status --json").trim(), "[]");
}

#[test]
fn a_sweep_over_rules_is_a_phase_portrait_in_a_file_and_in_the_console() {
    let sandbox = Sandbox::new();
    sandbox.ok("start dynamics --name rules --wait --set game=bilinear --set stop.updates=80 --sweep rule=simultaneous,sga");

    sandbox.ok("plot rules --against x1 --metric x2 -o portrait.svg");
    let picture = fs::read_to_string(sandbox.path().join("portrait.svg")).unwrap();
    assert!(picture.contains("rule=sga") && picture.matches("<circle").count() == 4, "{picture}");
    sandbox.run("plot rules --against x3 -o portrait.svg").fails(1, r#"no metric is called "x3""#);

    let console = Pty::console(&sandbox, TOWERCTL, 80, 24);
    console.wait_for("─ distance");
    console.press("3/x\r");
    console.wait_for("[x1]");
    console.press("v");
    let screen = console.wait_for("by x1");
    assert!(screen.contains("━ rule=simultaneous") && screen.contains("[x2]"), "{screen}");
}
