//! A chart of how often each floor is cleared.

use std::collections::BTreeMap;

use plotters::prelude::*;
use towerctl_curves::{Axis, FloorRecord, Interval, Scale, ticks_on};
use towerctl_run::mean_and_error;

use super::{
    chart::{Area, Chart, DrawResult, Frame, TickedAxis, draw_band, tick_counts},
    figure::Figure,
    seeds::Seeds,
    series::Series,
};

/// Standard deviations to either side that hold 95% of a normal distribution.
const Z: f64 = 1.96;

/// One floor's point on a line.
struct Rate {
    floor: f64,
    share: f64,
    band: Interval,
    /// The jobs that tried the floor.
    seeds: usize,
}

impl Figure {
    pub(super) fn draw_clear_rates<B: DrawingBackend>(
        &self,
        chart: &Chart,
        area: &Area<B>,
    ) -> DrawResult<B> {
        let lines: Vec<_> = self.series.iter().map(rates_of).collect();
        let counts: Vec<_> = self.series.iter().map(players_in).collect();
        let has_gaps = (lines.iter().zip(&counts))
            .any(|(line, &count)| line.iter().any(|rate| rate.seeds < count));
        let band = self.band.then_some("the 95% Wilson interval");
        let floors = lines.iter().flatten().flat_map(|rate| [rate.floor - 0.5, rate.floor + 0.5]);
        let window = Interval::spanning(Interval::around(floors));
        let (bottom_ticks, side_ticks) = tick_counts(area);
        let percents = Scale::Linear.ticks(Interval { low: 0.0, high: 100.0 }, side_ticks.max(5));
        let ticks = percents.into_iter().map(|(at, label)| (at / 100.0, label + "%")).collect();
        let frame = Frame {
            alert: None,
            x_name: "floor",
            // Floors are whole numbers, as updates are.
            bottom: TickedAxis {
                range: window,
                ticks: ticks_on(Axis::Updates, window, 2 * bottom_ticks),
            },
            side: TickedAxis { range: Interval { low: 0.0, high: 1.0 }.padded(), ticks },
            note: Seeds { counts, has_gaps }.note(band),
        };
        let canvas = chart.draw_frame(frame, area)?;

        // No line crosses floors that were not tried.
        let stretches = || {
            self.series.iter().zip(&lines).flat_map(|(series, line)| {
                let stretches = line.chunk_by(|low, high| high.floor == low.floor + 1.0);
                stretches.map(|stretch| (stretch, series.colour))
            })
        };
        for (stretch, colour) in stretches().filter(|_| self.band) {
            let edges: Vec<_> = stretch.iter().map(|rate| (rate.floor, rate.band)).collect();
            draw_band(&edges, colour, &canvas)?;
        }
        for (stretch, colour) in stretches() {
            let places: Vec<_> = stretch.iter().map(|rate| (rate.floor, rate.share)).collect();
            for &place in &places {
                canvas.draw(&Circle::new(place, 4, colour.filled()))?;
            }
            canvas.draw(&PathElement::new(places, colour.stroke_width(2)))?;
        }
        Ok(())
    }
}

fn players_in(series: &Series) -> usize {
    series.jobs.iter().filter(|job| !job.floors.is_empty()).count()
}

/// Lowest floor first. Each seed weighs the same, however often it tried a floor.
fn rates_of(series: &Series) -> Vec<Rate> {
    let mut by_floor: BTreeMap<u32, Vec<&FloorRecord>> = BTreeMap::new();
    for record in series.jobs.iter().flat_map(|job| &job.floors) {
        by_floor.entry(record.floor).or_default().push(record);
    }
    let is_single = players_in(series) == 1;
    let rate = |(floor, records): (u32, Vec<&FloorRecord>)| {
        let share_of = |record: &&FloorRecord| f64::from(record.cleared) / f64::from(record.tried);
        let (share, error) = mean_and_error(&Vec::from_iter(records.iter().map(share_of)));
        let band = if is_single {
            wilson_interval(share, records[0].tried.into())
        } else {
            let error = error.unwrap_or(0.0);
            Interval { low: share - error, high: share + error }
        };
        Rate { floor: floor.into(), share, band, seeds: records.len() }
    };
    by_floor.into_iter().map(rate).collect()
}

/// Unlike the normal interval, it keeps a width where every try went the same way.
fn wilson_interval(share: f64, tries: f64) -> Interval {
    let prior = Z * Z / tries;
    let centre = (share + prior / 2.0) / (1.0 + prior);
    let margin = Z * ((share * (1.0 - share) + prior / 4.0) / tries).sqrt() / (1.0 + prior);
    Interval { low: centre - margin, high: centre + margin }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each bound is where the share seen lies [`Z`] standard deviations from the true one.
    #[test]
    fn the_wilson_interval_inverts_the_score_test() {
        for (share, tries) in [(0.3, 50.0), (0.9, 10.0), (0.5, 2.0)] {
            let Interval { low, high } = wilson_interval(share, tries);
            let score = |truth: f64| (share - truth) / (truth * (1.0 - truth) / tries).sqrt();
            assert!((score(low) - Z).abs() < 1e-9 && (score(high) + Z).abs() < 1e-9);
        }
    }
}
