//! Saying in words what a chart's lines and bands stand for.

/// How many jobs stand behind the lines of one chart.
pub struct Seeds {
    /// For each line.
    pub counts: Vec<usize>,
    /// Whether some point of a mean rests on fewer than that.
    pub has_gaps: bool,
}

impl Seeds {
    /// `single_band` says what the band of a single run is. It is `None` if no bands are drawn.
    pub fn note(&self, single_band: Option<&str>) -> String {
        let has_single = self.counts.contains(&1);
        let band = single_band.map(|single| match (self.pooled().is_some(), has_single) {
            (true, false) => "Band: ± 1 standard error.".to_owned(),
            (true, true) => format!("Band: ± 1 standard error, or for one run {single}."),
            (false, _) => format!("One run per line. Band: {single}."),
        });
        let gaps = if self.has_gaps { ", or of those with a value there" } else { "" };
        let mean = self.pooled().map(|seeds| format!("Mean of {seeds} seeds{gaps}."));
        Vec::from_iter(mean.into_iter().chain(band)).join(" ")
    }

    /// As in `5` or `3 to 5`. `None` if no line is a mean.
    fn pooled(&self) -> Option<String> {
        let counts = self.counts.iter().filter(|&&count| count > 1);
        let fewest = counts.clone().min()?;
        let most = counts.max()?;
        Some(if fewest == most { most.to_string() } else { format!("{fewest} to {most}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_note_counts_the_seeds_and_names_each_kind_of_band() {
        let note =
            |counts: &[_], has_gaps, band| Seeds { counts: counts.into(), has_gaps }.note(band);
        let range = Some("its range");
        assert_eq!(note(&[1, 0], false, range), "One run per line. Band: its range.");
        assert_eq!(note(&[5, 5], false, range), "Mean of 5 seeds. Band: ± 1 standard error.");
        assert_eq!(
            note(&[5, 1, 3], false, range),
            "Mean of 3 to 5 seeds. Band: ± 1 standard error, or for one run its range."
        );
        assert_eq!(note(&[2], true, None), "Mean of 2 seeds, or of those with a value there.");
        assert_eq!(note(&[1], false, None), "");
    }
}
