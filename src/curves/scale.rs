//! Linear and logarithmic scales, and round numbers to label them with.

use crate::{Axis, Interval, format};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::VariantArray)]
pub enum Scale {
    #[default]
    Linear,
    Logarithmic,
}

impl Scale {
    /// Not finite for a value that has no place on the scale.
    pub fn place(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Logarithmic => value.log10(),
        }
    }

    pub fn value(self, place: f64) -> f64 {
        match self {
            Self::Linear => place,
            Self::Logarithmic => 10_f64.powf(place),
        }
    }

    /// About `count` places within `range`, each with its label.
    pub fn ticks(self, range: Interval, count: usize) -> Vec<(f64, String)> {
        let labelled = |value: f64, gap: f64| (self.place(value), format::tick(value, gap));
        let round_values = |range: Interval| {
            let gap = round_gap(range.length() / count.max(1) as f64);
            multiples(gap, range).map(|value| labelled(value, gap)).collect()
        };
        match self {
            Self::Linear => round_values(range),
            Self::Logarithmic if range.length() < 1.0 => {
                round_values(Interval { low: self.value(range.low), high: self.value(range.high) })
            }
            Self::Logarithmic => {
                let decades = (range.length() / count.max(1) as f64).ceil();
                let roomy = range.length() * 3.0 <= count as f64;
                let digits: &[f64] = if roomy { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let powers = multiples(decades, Interval { low: range.low - 1.0, ..range });
                (powers.map(|exponent| 10_f64.powf(exponent)))
                    .flat_map(|power| digits.iter().map(move |digit| (digit * power, power)))
                    .map(|(value, power)| labelled(value, power))
                    .filter(|(place, _)| range.contains(*place))
                    .collect()
            }
        }
    }
}

/// At most `count` round places along the bottom of a chart, each with its label.
pub fn ticks_on(axis: Axis, window: Interval, count: usize) -> Vec<(f64, String)> {
    const TIME_GAPS: [f64; 14] = [
        1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21_600.0,
        43_200.0,
    ];
    const DAY: f64 = 86_400.0;
    let least = (window.length() / count.max(1) as f64).max(1.0);
    let gap = match axis {
        Axis::Time => (TIME_GAPS.into_iter().find(|&gap| gap >= least))
            .unwrap_or_else(|| DAY * round_gap(least / DAY)),
        Axis::Frames | Axis::Updates => round_gap(least),
    };
    let label = |x| if axis == Axis::Time { format::duration(x) } else { format::tick(x, gap) };
    multiples(gap, window).filter(|&x| x >= 0.0).map(|x| (x, label(x))).collect()
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
fn round_gap(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * power)
        .find(|&gap| gap >= least)
        .unwrap_or(10.0 * power)
}

fn multiples(gap: f64, range: Interval) -> impl Iterator<Item = f64> {
    let first = (range.low / gap - 1e-9).ceil();
    (0..100)
        .map(move |index| (first + f64::from(index)) * gap)
        .take_while(move |&value| value <= range.high + gap * 1e-9)
}
