//! The clear rates' chart, whose cursor leads to the episodes that failed on a floor.

use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use towerctl_curves::{Curves, FloorRecord};

use super::{CurvesPane, selected_curves};
use crate::{
    format,
    keys::Motion,
    screens::Reaction,
    store::Store,
    widgets::{floor_bars, put},
};

pub fn clear_rates(curves: &Curves, store: &Store) -> Vec<FloorRecord> {
    let live = store.job().filter(|job| job.state.is_live());
    curves.floors.records(live.map_or(&[], |job| &job.status.workers))
}

impl CurvesPane {
    /// Until the user moves it, the cursor is on the floor where most episodes fail.
    fn floor_cursor(&self, records: &[FloorRecord]) -> Option<usize> {
        let chosen = records.iter().position(|record| Some(record.floor) == self.floor);
        let failures = |&index: &usize| records[index].tried - records[index].cleared;
        chosen.or_else(|| (0..records.len()).rev().max_by_key(failures))
    }

    pub(super) fn move_floor_cursor(&mut self, motion: Motion, store: &Store) -> Option<()> {
        const PAGE_FLOORS: usize = 10;
        let records = clear_rates(selected_curves(store)?, store);
        let motion = match motion {
            Motion::Left => Motion::Up,
            Motion::Right => Motion::Down,
            other => other,
        };
        let index = motion.within(self.floor_cursor(&records)?, records.len(), PAGE_FLOORS);
        self.floor = Some(records[index].floor);
        Some(())
    }

    pub(super) fn list_failures(&self, store: &Store) -> Option<Reaction> {
        let curves = selected_curves(store)?;
        let records = clear_rates(curves, store);
        let record = records[self.floor_cursor(&records)?];
        let causes = describe(record, curves);
        Some(match record.tried == record.cleared {
            true => Reaction::Error(causes),
            false => Reaction::Failures { floor: record.floor, causes },
        })
    }

    pub(super) fn draw_floors(
        &self,
        store: &Store,
        curves: &Curves,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let records = clear_rates(curves, store);
        let cursor = self.floor_cursor(&records);
        let [chart, readout] = Layout::vertical([Fill(1), Length(1)]).areas(area);
        floor_bars(&records, cursor, chart, buffer);
        if let Some(index) = cursor {
            put(format!(" {}", describe(records[index], curves)), readout, buffer);
        }
    }
}

/// As in `Floor 10: 34 of 120 failed: 20 hazard, 14 time out`.
fn describe(FloorRecord { floor, tried, cleared }: FloorRecord, curves: &Curves) -> String {
    let causes = curves.floors.failures_on(floor);
    let causes = causes.iter().map(|(cause, count)| format!("{count} {}", cause.replace('_', " ")));
    match tried - cleared {
        0 => format!("Floor {floor}: none of {tried} failed"),
        failed => {
            format!("Floor {floor}: {failed} of {tried} failed: {}", format::joined(causes, ", "))
        }
    }
}
