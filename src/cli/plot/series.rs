//! The jobs that a picture shows, gathered into lines.

use anyhow::{Context, Result, ensure};
use plotters::style::RGBColor;
use towerctl_curves::{Curves, FloorRecord};
use towerctl_run::{Activity, Group, Home, JobName};
use towerctl_supervisor::Client;

use crate::options;

/// Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The jobs that share a colour: one, or a group's repeats of one setting.
pub struct Series {
    pub label: String,
    pub colour: RGBColor,
    pub jobs: Vec<Job>,
}

pub struct Job {
    pub curves: Curves,
    /// Empty for a job that plays no tower.
    pub floors: Vec<FloorRecord>,
    pub featured: Vec<String>,
}

impl Series {
    /// One for each job that is named, and for each setting of a group.
    pub fn load_all(home: &Home, names: &[JobName]) -> Result<Vec<Self>> {
        let mut lines = Vec::new();
        for name in names {
            lines.extend(lines_of(home, name)?);
        }
        let count = lines.len();
        let most = COLOURS.len();
        ensure!(
            count <= most,
            "that is {count} lines, and a picture holds {most}: name single jobs"
        );
        let load = |((label, names), colour): ((String, Vec<JobName>), _)| {
            let jobs = names.iter().map(|name| Job::load(home, name)).collect::<Result<_>>()?;
            let label = match names.len() {
                1 => label,
                seeds => format!("{label} ({seeds} seeds)"),
            };
            Ok(Self { label, colour, jobs })
        };
        lines.into_iter().zip(COLOURS).map(load).collect()
    }

    /// The curves of those of its jobs that have reported `metric`.
    pub fn reporting(&self, metric: &str) -> Vec<&Curves> {
        let curves = self.jobs.iter().map(|job| &job.curves);
        curves.filter(|curves| curves.history.has(metric)).collect()
    }
}

impl Job {
    fn load(home: &Home, name: &JobName) -> Result<Self> {
        let run = options::existing_run(home, name)?;
        let curves =
            Curves::load(&run).with_context(|| format!("cannot read the curves of {name}"))?;
        let status = run.read_status()?.unwrap_or_default();
        // A job that has left has logged its unfinished episodes, which must not count twice.
        let is_live = matches!(status.activity, Activity::Running | Activity::Paused);
        let floors = curves.floors.records(if is_live { &status.workers } else { &[] });
        Ok(Self { curves, floors, featured: status.featured })
    }
}

/// The label and the jobs of each line. Only a group needs the supervisor.
fn lines_of(home: &Home, name: &JobName) -> Result<Vec<(String, Vec<JobName>)>> {
    if home.run(name).path().is_dir() {
        return Ok(vec![(name.to_string(), vec![name.clone()])]);
    }
    let jobs = Client::new(home.clone()).jobs_called(name)?;
    let members = jobs.iter().filter_map(|job| Some((job.group.as_ref()?, job.name.clone())));
    Ok(Group::by_setting(members).into_iter().map(|(group, jobs)| (group.label(), jobs)).collect())
}
