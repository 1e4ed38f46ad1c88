//! A chart of one metric against another.

use plotters::prelude::*;
use towerctl_curves::{Orbit, Scale};

use super::figure::{Area, COLOURS, DrawResult, Figure, TickedAxis};

impl Figure {
    /// A ring marks where each job began, and a dot where it is.
    pub(super) fn draw_portrait<B: DrawingBackend>(
        &self,
        across: &str,
        up: &str,
        area: &Area<B>,
    ) -> DrawResult<B> {
        let mut orbits = Vec::new();
        for (series, colour) in self.series.iter().zip(COLOURS) {
            let jobs = series.jobs.iter();
            orbits
                .extend(jobs.map(|job| (Orbit::new(&job.history, across, up, self.scale), colour)));
        }
        let (window, range) = Orbit::bounds(orbits.iter().map(|(orbit, _)| orbit));
        let bottom =
            TickedAxis { range: window.padded(), ticks: Scale::Linear.ticks(window.padded(), 9) };
        let chart = self.frame(up, (across, bottom), range.padded(), area)?;
        let canvas = chart.plotting_area();
        for (Orbit(places), colour) in orbits {
            let Some((&first, &last)) = places.first().zip(places.last()) else { continue };
            canvas.draw(&PathElement::new(places, colour.stroke_width(2)))?;
            canvas.draw(&Circle::new(first, 4, colour))?;
            canvas.draw(&Circle::new(last, 5, colour.filled()))?;
        }
        Ok(())
    }
}
