//! Each label's accuracy, precision, recall and F1 on the test split.

use towerctl_learn::training::Report;
use towerctl_tower::Label;

/// For each label, the number of images by `[is present][is predicted]`.
#[derive(Default)]
pub(super) struct Confusion([[[u32; 2]; 2]; Label::COUNT]);

impl Confusion {
    /// Both slices hold 11 numbers for each image.
    pub fn count(&mut self, logits: &[f32], truths: &[f32]) {
        for (index, (&logit, &truth)) in logits.iter().zip(truths).enumerate() {
            self.0[index % Label::COUNT][usize::from(truth > 0.5)][usize::from(logit > 0.0)] += 1;
        }
    }

    pub fn images(&self) -> u32 {
        self.0[0].as_flattened().iter().sum()
    }

    /// A label that no test image shows has no recall or F1, and stays out of the mean.
    pub fn report(&self, report: &mut Report) {
        let images = f64::from(self.images());
        let mut f1_scores = Vec::new();
        for (label, counts) in Label::ALL.into_iter().zip(self.0) {
            let [[rejected, false_alarms], [misses, hits]] = counts.map(|row| row.map(f64::from));
            let mut add =
                |score: &str, value| report.add(format!("{score}/{}", label.name()), value);
            add("accuracy", (hits + rejected) / images);
            add("always_absent", (rejected + false_alarms) / images);
            if hits + misses > 0.0 {
                let f1 = 2.0 * hits / (2.0 * hits + misses + false_alarms);
                add("precision", hits / (hits + false_alarms).max(1.0));
                add("recall", hits / (hits + misses));
                add("f1", f1);
                f1_scores.push(f1);
            }
        }
        if !f1_scores.is_empty() {
            report.add("f1", f1_scores.iter().sum::<f64>() / f1_scores.len() as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_follow_their_definitions() {
        let mut confusion = Confusion::default();
        for (logit, truth) in [(1.0, 1.0), (-1.0, 1.0), (-1.0, 1.0), (1.0, 0.0), (-1.0, 0.0)] {
            let mut logits = [-1.0; Label::COUNT];
            let mut truths = [0.0; Label::COUNT];
            logits[0] = logit;
            truths[0] = truth;
            confusion.count(&logits, &truths);
        }
        let mut report = Report::default();
        confusion.report(&mut report);

        let scores = ["accuracy", "always_absent", "precision", "recall"]
            .map(|score| report.get(&format!("{score}/closed_door")));
        assert_eq!(scores, [0.4, 0.4, 0.5, 1.0 / 3.0].map(Some));
        assert_eq!(report.get("f1"), Some(0.4));
    }
}
