//! All the curves of one job, with the events and the clear rates that are drawn beside them.

use std::io;

use towerctl_run::RunDir;

use crate::{ClearRates, History, Marks};

/// Read between two redraws of a curve that is still loading.
const BATCH_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Curves {
    pub history: History,
    pub marks: Marks,
    pub floors: ClearRates,
    /// The share of the metrics file that is read, until all is.
    pub loading: Option<f64>,
    pub problem: Option<String>,
}

impl Curves {
    pub fn new(run: &RunDir) -> Self {
        Self {
            history: History::new(run.metrics_path()),
            marks: Marks::new(run.events_path()),
            floors: ClearRates::new(run.episodes_path()),
            loading: Some(0.0),
            problem: None,
        }
    }

    /// All the metrics and events at once, without the clear rates.
    pub fn load(run: &RunDir) -> io::Result<Self> {
        let history = History::load(&run.metrics_path())?;
        let mut curves = Self { history, loading: None, ..Self::new(run) };
        curves.marks.refresh()?;
        Ok(curves)
    }

    /// Reads some more, and tells whether anything changed.
    pub fn advance(&mut self, run: &RunDir) -> io::Result<bool> {
        let length = run.metrics_path().metadata().map_or(0, |file| file.len());
        if length < self.history.bytes_read() {
            *self = Self::new(run);
        }
        let before = (self.history.bytes_read(), self.loading);
        if length > before.0 {
            self.history.read_more(BATCH_BYTES)?;
        }
        let read = self.history.bytes_read();
        self.loading = (read - before.0 >= BATCH_BYTES).then(|| read as f64 / length as f64);
        Ok(self.marks.refresh()? | self.floors.refresh()? | (before != (read, self.loading)))
    }
}
