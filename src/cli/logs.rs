//! `towerctl logs`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write},
    ops::ControlFlow,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use clap::{ArgGroup, Args};
use towerctl_run::{Episode, Event, Home, JobName, Level, RunDir, jsonl::Follower};
use towerctl_supervisor::Client;

use crate::{options, output};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(group = ArgGroup::new("records"))]
pub struct Arguments {
    job: JobName,
    /// Keep printing until the job has finished
    #[arg(long, short)]
    follow: bool,
    /// Print its episodes
    #[arg(long, group = "records")]
    episodes: bool,
    /// Print what happened to it: starts, checkpoints, crashes and alerts
    #[arg(long, group = "records")]
    events: bool,
    /// Print each episode or event as a line of JSON
    #[arg(long, requires = "records")]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let run = options::existing_run(&home, &self.job)?;
        let mut records =
            Follower::new(if self.episodes { run.episodes_path() } else { run.events_path() });
        let mut raw = RawOutput::new(&run);
        let mut client = Client::new(home);
        loop {
            // Asked first, so that the last lines are read after the job has written them.
            let is_last = !self.follow || client.job(&self.job)?.state.is_finished();
            let mut out = BufWriter::new(io::stdout().lock());
            if self.episodes || self.events {
                self.print_records(&mut records, &mut out)?;
            } else {
                raw.print_new(&mut out)?;
            }
            out.flush()?;
            if is_last {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    fn print_records(&self, records: &mut Follower, out: &mut impl Write) -> io::Result<()> {
        let mut written = Ok(());
        records.read_lines(|line| {
            let sentence = if self.episodes { episode_text(line) } else { event_text(line) };
            written = match sentence {
                Some(_) if self.json => out.write_all(line).and_then(|()| writeln!(out)),
                Some(sentence) => writeln!(out, "{}", output::printable(&sentence)),
                None => Ok(()),
            };
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written
    }
}

fn episode_text(line: &[u8]) -> Option<String> {
    let episode: Episode = serde_json::from_slice(line).ok()?;
    Some(format!("{}  {episode}", output::local_time(episode.time)))
}

fn event_text(line: &[u8]) -> Option<String> {
    let event: Event = serde_json::from_slice(line).ok()?;
    let level = match event.level() {
        Level::Info => "",
        Level::Warning => "warning: ",
        Level::Alert => "ALERT: ",
    };
    Some(format!("{}  step {}  {level}{}", output::local_time(event.time), event.step, event.text))
}

/// Reads the rotated output, then the current, and follows it through further rotations.
struct RawOutput {
    path: PathBuf,
    reading: Option<BufReader<File>>,
}

impl RawOutput {
    fn new(run: &RunDir) -> Self {
        let reading = File::open(run.rotated_output_path()).ok().map(BufReader::new);
        Self { path: run.output_path(), reading }
    }

    fn print_new(&mut self, out: &mut impl Write) -> io::Result<()> {
        let identity = |file: &File| file.metadata().map(|metadata| metadata.ino()).ok();
        let successor = File::open(&self.path).ok().filter(|current| {
            identity(current) != self.reading.as_ref().and_then(|old| identity(old.get_ref()))
        });
        if let Some(reader) = &mut self.reading {
            copy(reader, out)?;
        }
        successor.map_or(Ok(()), |file| copy(self.reading.insert(BufReader::new(file)), out))
    }
}

/// A pipe gets every byte. A terminal gets the text and its colours, and no other escape.
fn copy(reader: &mut BufReader<File>, out: &mut impl Write) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return io::copy(reader, out).map(drop);
    }
    let mut line = Vec::new();
    while reader.by_ref().take(1 << 20).read_until(b'\n', &mut line)? > 0 {
        out.write_all(with_colours_only(&String::from_utf8_lossy(&line)).as_bytes())?;
        line.clear();
    }
    Ok(())
}

fn with_colours_only(text: &str) -> String {
    const START: &str = "\x1b[";
    let mut pieces = text.split(START);
    let mut kept = output::printable(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_code = |code: &str| code.chars().all(|c| c.is_ascii_digit() || c == ';');
        kept += &match piece.split_once('m').filter(|(code, _)| is_code(code)) {
            Some((code, rest)) => format!("{START}{code}m{}", output::printable(rest)),
            None => output::printable(&format!("{START}{piece}")),
        };
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_leaves_no_control_but_colours(text in "(\x1b[\\[\\]P]?|[0-9;m]|(?s:.)){0,40}") {
            let kept = with_colours_only(&text);
            for piece in kept.split('\x1b').skip(1) {
                let end = piece.strip_prefix('[').and_then(|code| {
                    code.chars().find(|&c| !c.is_ascii_digit() && c != ';')
                });
                prop_assert_eq!(end, Some('m'), "{:?}", kept);
            }
            prop_assert!(kept.chars().all(|c| !c.is_control() || "\x1b\n\r\t".contains(c)));
        }
    }

    #[test]
    fn a_terminal_gets_colours_and_no_other_escape() {
        let text = "\x1b[2Jmore \x1b[1;31mred\x1b[0m\x1b]0;title\x07\u{9b}\r\n";
        assert_eq!(with_colours_only(text), "more \x1b[1;31mred\x1b[0m\r\n");
    }
}
