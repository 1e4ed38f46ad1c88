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

    /// Everything at once.
    pub fn load(run: &RunDir) -> io::Result<Self> {
        let mut curves = Self::new(run);
        while curves.loading.is_some() {
            curves.advance(run)?;
        }
        Ok(curves)
    }

    /// Reads some more, and tells whether anything changed.
    pub fn advance(&mut self, run: &RunDir) -> io::Result<bool> {
        let followed = self.history.follow(BATCH_BYTES)?;
        if followed.has_started_over {
            *self = Self { history: self.history.clone(), ..Self::new(run) };
        }
        let has_changed =
            followed.has_started_over || followed.has_grown || followed.loading != self.loading;
        self.loading = followed.loading;
        Ok(self.marks.refresh()? | self.floors.refresh()? | has_changed)
    }
}
