//! How fast and how small the console is, as seen from the far end of a pseudo-terminal. It fails
//! if a figure misses its limit.
//!
//! `CONSOLE_PROGRAM` names another `towerctl` to measure. `CONSOLE_SCALE` says how many times
//! longer the second long run is than the first: 10 by default, which takes 25 GB of disk.

mod homes;
#[path = "../../end_to_end/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::{
    process::ExitCode,
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

use procfs::process::Process;
use support::{Pty, Sandbox, TOWERCTL, is_alive, variable};

static PROGRAM: LazyLock<String> =
    LazyLock::new(|| std::env::var("CONSOLE_PROGRAM").unwrap_or(TOWERCTL.to_owned()));

const IDLE: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(300);
/// Two runs of the same work differ by about this factor.
const NOISE: f64 = 1.15;

fn main() -> ExitCode {
    let mut report = Report::default();
    crowded_home(&mut report);
    let first = long_run(1, Cost { seconds: 2.0, megabytes: 100.0 }, &mut report);
    let scale = variable("CONSOLE_SCALE", 10);
    let seconds = first.seconds * scale as f64 * NOISE;
    long_run(scale, Cost { seconds, megabytes: first.megabytes * NOISE }, &mut report);
    if report.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn crowded_home(report: &mut Report) {
    let sandbox = homes::crowded();
    for size in [(80, 24), (200, 50)] {
        println!("{} jobs at {}x{}", homes::JOBS, size.0, size.1);
        let mut starts = Vec::from_iter((0..9).map(|_| open(&sandbox, size, "> job-200").1));
        starts.sort_by(f64::total_cmp);
        report.check("first screen, median of 9", starts[4], 100.0, "ms");

        let (console, _) = open(&sandbox, size, "> job-200");
        idle(&console, report);
        keys(&console, report);
        report.check("peak memory", peak_megabytes(&console), 30.0, "MB");
        report.check("exit after a hang-up", hang_up(console), 1000.0, "ms");
    }
    println!("and one job that reports every second, at 80x24");
    homes::start_reporting(&sandbox);
    idle(&open(&sandbox, (80, 24), "> live").0, report);
}

fn keys(console: &Pty, report: &mut Report) {
    let moves = (100..homes::JOBS).rev().map(|job| ("k", format!("> job-{job:03}")));
    let screens = ["2", "3", "4", "5", "6", "1"].map(|digit| (digit, format!("[{digit} ")));
    let mut times = Vec::new();
    for (key, shown) in moves.chain(screens.into_iter().cycle().take(60)) {
        times.push(press(console, key, &shown));
        // As fast as a held key repeats, so that keys meet the loading that earlier ones began.
        sleep(Duration::from_millis(30));
    }
    times.sort_by(f64::total_cmp);
    report.check("key to frame, median", times[times.len() / 2], 30.0, "ms");
    report.check("key to frame, slowest", times[times.len() - 1], 30.0, "ms");
}

fn idle(console: &Pty, report: &mut Report) {
    sleep(Duration::from_secs(1));
    let process = Process::new(console.pid() as i32).unwrap();
    let ticks = || process.stat().map(|stat| stat.utime + stat.stime).unwrap();
    let before = (ticks(), console.received().len());
    sleep(IDLE);
    let busy = (ticks() - before.0) as f64 / procfs::ticks_per_second() as f64;
    let sent = (console.received().len() - before.1) as f64;
    report.check("idle processor", busy / IDLE.as_secs_f64() * 100.0, 1.0, "%");
    report.check("idle output", sent / IDLE.as_secs_f64(), 1000.0, "B/s");
}

fn hang_up(console: Pty) -> f64 {
    let (pid, began) = (console.pid(), Instant::now());
    drop(console);
    milliseconds_until(began, || !is_alive(pid))
}

/// Of loading a whole curve.
struct Cost {
    seconds: f64,
    megabytes: f64,
}

fn long_run(scale: u64, limit: Cost, report: &mut Report) -> Cost {
    let sandbox = homes::long_run(scale);
    let size = |path: std::path::PathBuf| path.metadata().unwrap().len() as f64 / 1e9;
    println!(
        "{} updates in {:.1} GB, and a log of {:.1} GB with a line of {} MB, at 200x50",
        scale * homes::UPDATES,
        size(sandbox.run_dir("long").metrics_path()),
        size(sandbox.run_dir("long").output_path()),
        scale * homes::LINE_BYTES / 1_000_000,
    );
    let began = Instant::now();
    let (console, first_screen) = open(&sandbox, (200, 50), "> long");
    report.check("first screen", first_screen, 100.0, "ms");
    let log = milliseconds_until(began, || console.screen().contains(homes::LAST_WORDS));
    report.check("the log's end", log, 100.0 * scale as f64, "ms");
    let seconds = seconds_until_whole_curve(began, &console);
    report.check("the whole curve", seconds, limit.seconds, "s");

    press(&console, "5g", homes::FIRST_WORDS);
    press(&console, "3\r++++++++", "zoom ×256");
    sleep(Duration::from_secs(1));
    let megabytes = peak_megabytes(&console);
    report.check("peak memory, after scrolling and zooming", megabytes, limit.megabytes, "MB");
    hang_up(console);

    report.check("the whole curve, reopened", reopen(&sandbox), 200.0, "ms");
    homes::train_on(&sandbox, scale);
    report.check("and after 1,000 more updates", reopen(&sandbox), 200.0, "ms");
    Cost { seconds, megabytes }
}

/// The milliseconds from the start of a new console until it shows the whole curve.
fn reopen(sandbox: &Sandbox) -> f64 {
    let began = Instant::now();
    let (console, _) = open(sandbox, (200, 50), "> long");
    let seconds = seconds_until_whole_curve(began, &console);
    hang_up(console);
    seconds * 1000.0
}

fn seconds_until_whole_curve(began: Instant, console: &Pty) -> f64 {
    milliseconds_until(began, || console.screen().contains("─ gained"));
    // Gently, so that watching takes no processor from the console.
    while console.screen().contains("loading") {
        sleep(Duration::from_millis(10));
    }
    let seconds = began.elapsed().as_secs_f64();
    let top = format!("{}┤", (homes::SPIKE / 200.0).floor() * 200.0);
    assert!(console.screen().contains(&top), "the spike is not on the chart");
    seconds
}

/// The console, and the milliseconds from its start until it showed `text`.
fn open(sandbox: &Sandbox, (columns, rows): (u16, u16), text: &str) -> (Pty, f64) {
    let began = Instant::now();
    let console = Pty::console(sandbox, &PROGRAM, columns, rows);
    let took = milliseconds_until(began, || console.screen().contains(text));
    (console, took)
}

fn press(console: &Pty, keys: &str, text: &str) -> f64 {
    let began = Instant::now();
    console.press(keys);
    milliseconds_until(began, || console.screen().contains(text))
}

fn milliseconds_until(began: Instant, holds: impl Fn() -> bool) -> f64 {
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "the console never got there");
        sleep(Duration::from_micros(500));
    }
    began.elapsed().as_secs_f64() * 1000.0
}

fn peak_megabytes(console: &Pty) -> f64 {
    let status = Process::new(console.pid() as i32).unwrap().status().unwrap();
    status.vmhwm.unwrap() as f64 * 1024.0 / 1e6
}

#[derive(Default)]
struct Report {
    missed: bool,
}

impl Report {
    fn check(&mut self, what: &str, figure: f64, limit: f64, unit: &str) {
        let verdict = if figure < limit { "under" } else { "MISSES" };
        println!("  {what:<42}{figure:>8.2} {unit:<4} {verdict} {limit:.1}");
        self.missed |= figure >= limit;
    }
}
