//! `towerctl import-log`.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use towerctl_curves::{LogParser, update_status};
use towerctl_run::{
    Activity, Event, EventKind, Home, JobName, RunDir, Status,
    files::{self, Durability},
    jsonl::MAX_LINE_BYTES,
};
use towerctl_supervisor::Client;

use crate::{options, output};

#[derive(Args)]
pub struct Arguments {
    /// Output with lines like `step 12: entropy=1.2`. Several files are joined in order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Name for the job [default: the first file's]
    #[arg(long, value_name = "JOB")]
    name: Option<JobName>,
}

/// Logs on their way into one run directory.
struct LogImport<'a> {
    run: &'a RunDir,
    parser: LogParser,
    status: Status,
    metrics: BufWriter<File>,
    text: BufWriter<File>,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let stem = options::job_stem(&self.files[0]);
        let summary = Client::new(home).import(self.name, &stem, |run, _| {
            let mut import = LogImport::new(run)?;
            for file in &self.files {
                import.add(file).with_context(|| format!("cannot import {}", file.display()))?;
            }
            import.finish()
        })?;
        say!("{summary}")
    }
}

impl<'a> LogImport<'a> {
    fn new(run: &'a RunDir) -> Result<Self> {
        Ok(Self {
            run,
            parser: LogParser::default(),
            status: Status::default(),
            metrics: BufWriter::new(files::open_append(&run.metrics_path())?),
            text: BufWriter::new(files::open_append(&run.output_path())?),
        })
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        let mut log = BufReader::new(File::open(path)?);
        let mut line = Vec::new();
        ensure!(!log.fill_buf()?.contains(&0), "it is not UTF-8 text");
        self.parser.begin_file();
        while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            if line.len() as u64 == MAX_LINE_BYTES {
                // A progress bar that was redrawn for days.
                log.skip_until(b'\n')?;
            } else {
                self.add_line(line.trim_ascii_end())?;
            }
            line.clear();
        }
        Ok(())
    }

    fn add_line(&mut self, line: &[u8]) -> Result<()> {
        self.text.write_all(line)?;
        writeln!(self.text)?;
        // A progress bar ends its lines with a carriage return.
        line.split(|&byte| byte == b'\r').try_for_each(|piece| self.add_point(piece))
    }

    fn add_point(&mut self, line: &[u8]) -> Result<()> {
        let restarts = self.parser.restarts();
        let Some(point) = self.parser.parse(line) else { return Ok(()) };
        if self.parser.restarts() > restarts {
            let text = "the program was started again here";
            self.run.record(&Event::new(EventKind::Note, point.step, text))?;
        }
        update_status(&mut self.status, &point);
        serde_json::to_writer(&mut self.metrics, &point)?;
        Ok(writeln!(self.metrics)?)
    }

    /// Returns what to tell the user.
    fn finish(self) -> Result<String> {
        let Self { run, parser, status, metrics, text } = self;
        ensure!(
            !status.metrics.is_empty(),
            "no line holds a number as name=value, as in `step 12: entropy=1.2` or `floor=7`"
        );
        for writer in [metrics, text] {
            writer.into_inner()?.sync_data()?;
        }
        let status = Status { activity: Activity::Done, heartbeat: chrono::Utc::now(), ..status };
        run.write_status(&status, Durability::Synced)?;
        let curves = output::joined(status.metrics.keys(), ", ");
        let launches = parser.restarts() + 1;
        Ok(format!(
            "imported {} up to step {} (launches: {launches}): {curves}",
            run.job(),
            status.step
        ))
    }
}
