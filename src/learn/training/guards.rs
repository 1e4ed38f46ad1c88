//! Health rules. Each has a name, and its alert gives the measured number.

use std::{collections::BTreeSet, time::Duration};

use bytesize::ByteSize;
use towerctl_run::{alert::Alert, checkpoint::Score, settings::Guards};

use super::{Report, progress::Progress};

pub(super) fn non_finite(report: &Report, non_finite_weights: u64, step: u64) -> Option<Alert> {
    let mut losses = report.metrics.iter().filter(|(name, _)| name.ends_with("loss"));
    let finding = match losses.find(|(_, value)| !value.is_finite()) {
        Some((name, value)) => format!("{name} is {value}"),
        None if non_finite_weights > 0 => format!("{non_finite_weights} weights are not finite"),
        None => return None,
    };
    let advice =
        "It was not saved: lower the rate with adjust and resume, or fork an earlier checkpoint";
    Some(Alert { rule: "non_finite", text: format!("{finding} at update {step}. {advice}") })
}

pub(super) fn entropy_collapse(guards: &Guards, report: &Report) -> Option<Alert> {
    let entropy = report.get("entropy")?;
    let limit = guards.entropy?;
    let text = format!(
        "entropy is {entropy:.3}, below guard.entropy of {limit}: the policy has stopped exploring"
    );
    (entropy < limit).then_some(Alert { rule: "entropy_collapse", text })
}

pub(super) fn runaway_kl(guards: &Guards, report: &Report) -> Option<Alert> {
    let kl = report.get("kl")?;
    let limit = guards.kl?;
    let text = format!(
        "KL from the prior is {kl:.2}, above guard.kl of {limit}: consider a higher kl_weight"
    );
    (kl > limit).then_some(Alert { rule: "runaway_kl", text })
}

pub(super) fn plateau(guards: &Guards, progress: &Progress) -> Option<Alert> {
    let (merit, since) = progress.best?;
    let waited = progress.active - since;
    let Score { metric, higher_is_better, .. } = progress.last_score.as_ref()?;
    let best = if *higher_is_better { merit } else { -merit };
    let text = format!("{metric} has not beaten {best:.3} in {} of training", rounded(waited));
    (waited > guards.plateau?).then_some(Alert { rule: "plateau", text })
}

pub(super) fn stall(guards: &Guards, silence: Duration) -> Option<Alert> {
    let text = format!("no update has finished for {}", rounded(silence));
    (silence > guards.stall?).then_some(Alert { rule: "stall", text })
}

pub(super) fn low_disk(guards: &Guards, free_bytes: u64) -> Option<Alert> {
    let free = ByteSize(free_bytes).display().si();
    let limit = ByteSize(guards.disk_bytes?);
    let text = format!(
        "only {free} of disk is free, below guard.disk of {}: free some, then resume",
        limit.display().si()
    );
    (free_bytes < limit.as_u64()).then_some(Alert { rule: "low_disk", text })
}

/// `message` is libtorch's, whose first sentences give the sizes.
pub(super) fn gpu_memory(message: &str) -> Option<Alert> {
    let finding = message.split_inclusive(". ").take(3).collect::<String>();
    let text =
        format!("{} Use a smaller batch, or wait for more with gpu.memory", finding.trim_end());
    message.contains("out of memory").then_some(Alert { rule: "gpu_memory", text })
}

fn rounded(span: Duration) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(span.as_secs()))
}

/// A guard alerts once, and again only after it has cleared.
#[derive(Default)]
pub(super) struct ActiveAlerts(BTreeSet<&'static str>);

impl ActiveAlerts {
    pub fn newly_raised(
        &mut self,
        findings: impl IntoIterator<Item = Option<Alert>>,
    ) -> Vec<Alert> {
        let mut holding: Vec<Alert> = findings.into_iter().flatten().collect();
        let before =
            std::mem::replace(&mut self.0, holding.iter().map(|alert| alert.rule).collect());
        holding.retain(|alert| !before.contains(alert.rule));
        holding
    }
}

#[cfg(test)]
mod tests {
    use towerctl_kinds::{Kind, Layers};

    use super::*;

    fn defaults() -> Guards {
        Layers::preset("full").unwrap().job(Kind::Finetune).unwrap().shared.guards
    }

    fn report(name: &'static str, value: f64) -> Report {
        Report { metrics: vec![(name.into(), value)], ..Report::default() }
    }

    #[test]
    fn each_rule_gives_the_measured_number() {
        let guards = defaults();
        let day = Duration::from_secs(24 * 3600);
        let stuck = |metric: &str, value, higher_is_better| {
            let mut progress = Progress { active: day, ..Progress::default() };
            progress.note_score(&Score { metric: metric.into(), value, higher_is_better }, true);
            Progress { active: 4 * day, ..progress }
        };
        let oom =
            "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 1.1 GiB free. Of the rest";
        for (alert, expected) in [
            (non_finite(&report("value_loss", f64::NAN), 0, 7), "value_loss is NaN at update 7"),
            (non_finite(&report("loss", 1.0), 3, 7), "3 weights are not finite"),
            (entropy_collapse(&guards, &report("entropy", 0.012)), "entropy is 0.012"),
            (runaway_kl(&guards, &report("kl", 4.25)), "is 4.25"),
            (
                plateau(&guards, &stuck("reward", -4.5, true)),
                "reward has not beaten -4.500 in 3days",
            ),
            (plateau(&guards, &stuck("test_loss", 0.25, false)), "not beaten 0.250"),
            (stall(&guards, Duration::from_secs(3600)), "for 1h"),
            (low_disk(&guards, 200_000_000), "only 200.0 MB"),
            (gpu_memory(oom), "1.1 GiB free. Use a smaller batch"),
        ] {
            let text = alert.expect(expected).text;
            assert!(text.contains(expected), "{text}");
        }
    }

    #[test]
    fn a_guard_alerts_again_only_after_it_has_cleared() {
        let guards = defaults();
        let mut alerts = ActiveAlerts::default();
        let counts = [1.0, 0.01, 0.02, 1.0, 0.01].map(|entropy| {
            alerts.newly_raised([entropy_collapse(&guards, &report("entropy", entropy))]).len()
        });
        assert_eq!(counts, [0, 1, 0, 0, 1]);
    }
}
