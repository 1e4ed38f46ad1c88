//! Which jobs a chart shows, and which of them share a line.

use ratatui::style::Style;
use towerctl_curves::{Curve, Curves, Smoothing, View, held_out};
use towerctl_run::{Group, JobName};
use towerctl_supervisor::JobView;

use crate::{store::Store, theme};

/// Each job's curves are held in memory.
const MAX_REPEATS: usize = 32;

/// One job, or the jobs of a group that differ only in their seed.
pub struct Series<'a> {
    pub label: String,
    pub jobs: Vec<&'a JobName>,
    pub style: Style,
    /// Whether it shows the held-out counterpart of a chart's metric.
    is_held_out: bool,
}

impl Series<'_> {
    /// Those that have been loaded.
    pub fn curves<'w>(&self, store: &'w Store) -> impl Iterator<Item = &'w Curves> {
        self.jobs.iter().filter_map(|job| store.curves.get(job)).map(|curves| &**curves)
    }

    pub fn curve(&self, metric: &str, view: &View, store: &Store) -> Curve {
        let curves = Vec::from_iter(self.curves(store));
        match self.is_held_out {
            // Its few points are means already.
            true => {
                Curve::of(&curves, &held_out(metric), &View { smoothing: Smoothing::Off, ..*view })
            }
            false => Curve::of(&curves, metric, view),
        }
    }
}

impl Store {
    /// The marked jobs and the other settings of the selected job's group, and last its own.
    pub fn charted(&self) -> Vec<Series<'_>> {
        let Some(selected) = self.job() else { return Vec::new() };
        fn alone(job: &JobName) -> (String, Vec<&JobName>) {
            (job.to_string(), vec![job])
        }
        let mut settings = self.settings_beside(selected).into_iter();
        let own = settings.next().unwrap_or_else(|| alone(&selected.name));
        let others = self.marked.iter().map(alone).chain(settings).zip(&theme::CURVES[1..]);
        let others = others.filter(|((_, jobs), _)| *jobs != [&selected.name]);
        let series = |((label, jobs), &style)| Series { label, jobs, style, is_held_out: false };
        others.chain([(own, &theme::CURVES[0])]).map(series).collect()
    }

    /// As [`Self::charted`], and before the last its held-out counterpart of `metric`, if it has one.
    pub fn charted_for(&self, metric: &str) -> Vec<Series<'_>> {
        let mut charted = self.charted();
        let has_it = |own: &&Series| own.curves(self).any(|it| it.history.has(&held_out(metric)));
        if let Some(own) = charted.last().filter(has_it) {
            let label = "held out".to_owned();
            let series =
                Series { label, jobs: own.jobs.clone(), style: theme::HELD_OUT, is_held_out: true };
            charted.insert(charted.len() - 1, series);
        }
        charted
    }

    /// The selected job first.
    pub fn charted_jobs(&self) -> Vec<JobName> {
        let mut jobs: Vec<JobName> = Vec::new();
        for job in self.charted().into_iter().rev().flat_map(|series| series.jobs) {
            jobs.extend((!jobs.contains(job)).then(|| job.clone()));
        }
        jobs
    }

    /// The labels and jobs of each setting in the group of `selected`, whose own comes first.
    fn settings_beside<'a>(&'a self, selected: &'a JobView) -> Vec<(String, Vec<&'a JobName>)> {
        let Some(own) = selected.group.as_ref().filter(|_| !self.ungrouped) else {
            return Vec::new();
        };
        let others =
            self.overview.jobs.iter().filter(|job| job.step > 0 && job.name != selected.name);
        let members = [selected].into_iter().chain(others).filter_map(|job| {
            Some((job.group.as_ref().filter(|group| group.name == own.name)?, &job.name))
        });
        let label = |(group, mut jobs): (&Group, Vec<_>)| {
            jobs.truncate(MAX_REPEATS);
            let count = if jobs.len() > 1 { format!(" ×{}", jobs.len()) } else { String::new() };
            (group.label() + &count, jobs)
        };
        Group::by_setting(members).into_iter().map(label).collect()
    }
}
