//! Means of independent repeats, and how sure they are.

/// The mean of repeats, and its standard error, which takes two or more.
pub fn mean_and_error(values: &[f64]) -> (f64, Option<f64>) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (count > 1.0).then(|| (squares / (count - 1.0) / count).sqrt()))
}

/// The mean of repeats, and half the width of its 95% interval.
pub fn mean_and_margin(values: &[f64]) -> (f64, Option<f64>) {
    let (mean, error) = mean_and_error(values);
    (mean, error.map(|error| error * student_95(values.len() as f64 - 1.0)))
}

/// The 97.5th percentile of Student's t, as a series in 1 / `freedom` around the normal one.
pub fn student_95(freedom: f64) -> f64 {
    const SERIES: [f64; 5] = [1.959_964, 2.372_272, 2.822_499, 2.555_850, 1.589_534];
    match freedom {
        ..2.0 => 12.706,
        _ => SERIES.iter().rev().fold(0.0, |sum, term| sum / freedom + term),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentiles_are_those_of_the_tables() {
        for (freedom, expected) in [(1.0, 12.706), (2.0, 4.303), (4.0, 2.776), (199.0, 1.972)] {
            assert!((student_95(freedom) / expected - 1.0).abs() < 0.01, "{freedom}");
        }
    }
}
