//! A chart of one metric against another.

use plotters::prelude::*;
use towerctl_curves::{Orbit, Scale};

use super::{
    chart::{Area, Chart, DrawResult, Frame, TickedAxis, tick_counts},
    figure::Figure,
};

impl Figure {
    pub(super) fn draw_portrait<B: DrawingBackend>(
        &self,
        across: &str,
        up: &str,
        chart: &Chart,
        area: &Area<B>,
    ) -> DrawResult<B> {
        let mut orbits = Vec::new();
        for series in &self.series {
            for job in &series.jobs {
                let orbit = Orbit::new(&job.curves.history, across, up, self.scale);
                orbits.push((orbit, series.colour));
            }
        }
        let (window, range) = Orbit::bounds(orbits.iter().map(|(orbit, _)| orbit));
        let [window, range] = [window, range].map(|bounds| bounds.padded());
        let (bottom_ticks, side_ticks) = tick_counts(area);
        let frame = Frame {
            alert: None,
            x_name: across,
            bottom: TickedAxis { range: window, ticks: Scale::Linear.ticks(window, bottom_ticks) },
            side: TickedAxis { range, ticks: self.scale.ticks(range, side_ticks) },
            note: "One run per line, from its ring to its dot.".to_owned(),
        };
        let canvas = chart.draw_frame(frame, area)?;
        for (Orbit(places), colour) in orbits {
            let Some((&first, &last)) = places.first().zip(places.last()) else { continue };
            canvas.draw(&PathElement::new(places, colour.stroke_width(2)))?;
            canvas.draw(&Circle::new(first, 4, colour))?;
            canvas.draw(&Circle::new(last, 5, colour.filled()))?;
        }
        Ok(())
    }
}
