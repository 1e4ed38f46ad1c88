//! Numbers and durations in the few characters that a label has.

use chrono::TimeDelta;

/// Three significant digits, as in `0.0812`, `3.38`, `41.2M` or `1.00e-5`.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() || (size < 10_000.0 && value.fract() == 0.0) {
        value.to_string()
    } else if !(0.001..1e15).contains(&size) {
        format!("{value:.2e}")
    } else if size < 9999.5 {
        significant(value)
    } else {
        let (unit, suffix) = unit_of(size);
        format!("{}{suffix}", significant(value / unit))
    }
}

/// A value on a scale whose ticks are `gap` apart, with just the digits that tell them apart.
pub fn tick(value: f64, gap: f64) -> String {
    let decimals = |gap: f64| (-gap.log10() - 1e-9).ceil().clamp(0.0, 12.0) as usize;
    let size = value.abs();
    if size < gap / 2.0 {
        "0".to_owned()
    } else if !(0.001..1e15).contains(&size) {
        format!("{value:.*e}", decimals(gap / 10_f64.powf((size.log10() + 1e-9).floor())))
    } else if gap < 1000.0 {
        format!("{value:.*}", decimals(gap))
    } else {
        let (unit, suffix) = unit_of(size);
        format!("{:.*}{suffix}", decimals(gap / unit), value / unit)
    }
}

/// The largest unit alone, as in `38s` or `6d`.
pub fn age(elapsed: TimeDelta) -> String {
    units(elapsed.as_seconds_f64().floor()).next().unwrap_or_else(|| "0s".to_owned())
}

/// The two largest units, as in `2h10m`.
pub fn duration(seconds: f64) -> String {
    let parts = units(seconds.round()).take(2).filter(|part| !part.starts_with('0'));
    Some(parts.collect::<String>()).filter(|text| !text.is_empty()).unwrap_or_else(|| "0s".into())
}

fn significant(value: f64) -> String {
    let decimals = (2.0 - (value.abs() * 1.0005).log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

fn unit_of(size: f64) -> (f64, &'static str) {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M")];
    units.into_iter().find(|(unit, _)| size >= unit * 0.9995).unwrap_or((1e3, "k"))
}

fn units(seconds: f64) -> impl Iterator<Item = String> {
    let seconds = seconds as u64;
    [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm')]
        .into_iter()
        .chain([(seconds % 60, 's')])
        .skip_while(|&(count, _)| count == 0)
        .map(|(count, unit)| format!("{count}{unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let values = [0.0, 0.08123, -3.384, 212.4, 1630.0, 41_230_000.0, 999_900.0, 1e-5, f64::NAN];
        let expected = ["0", "0.0812", "-3.38", "212", "1630", "41.2M", "1.00M", "1.00e-5", "NaN"];
        assert_eq!(values.map(number), expected);
    }

    #[test]
    fn ticks_differ_from_their_neighbours() {
        let ticks = [(0.3, 0.1), (2e7, 1e7), (1_002_000.0, 2e3), (500_020.0, 20.0), (2.5e-5, 5e-6)];
        let expected = ["0.3", "20M", "1.002M", "500020", "2.5e-5"];
        assert_eq!(ticks.map(|(value, gap)| tick(value, gap)), expected);
    }

    #[test]
    fn durations_are_short() {
        assert_eq!([0.0, 59.0, 7800.0, 86_460.0].map(duration), ["0s", "59s", "2h10m", "1d"]);
        assert_eq!([-5, 250].map(|seconds| age(TimeDelta::seconds(seconds))), ["0s", "4m"]);
    }
}
