//! The rows of the Jobs screen, where a group is one row that opens, and the jobs that a key means.

use std::collections::BTreeMap;

use towerctl_run::JobName;
use towerctl_supervisor::{JobState, JobView};

use crate::store::Store;

pub enum Row<'a> {
    Job(&'a JobView),
    /// With its listed jobs, of which there are at least two.
    Group(&'a JobName, Vec<&'a JobView>),
    /// Below its open group.
    Member(&'a JobView),
}

impl<'a> Row<'a> {
    pub fn jobs(&self) -> &[&'a JobView] {
        match self {
            Self::Job(job) | Self::Member(job) => std::slice::from_ref(job),
            Self::Group(_, jobs) => jobs,
        }
    }
}

impl Store {
    /// A group stands where its oldest job would.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let listed = self.listed();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &job in &listed {
            job.group.iter().for_each(|group| groups.entry(&group.name).or_default().push(job));
        }
        let mut rows = Vec::new();
        for job in listed {
            match job.group.as_ref().map(|group| groups.remove_entry(&group.name)) {
                Some(None) => {}
                Some(Some((name, members))) if members.len() > 1 => {
                    rows.push(Row::Group(name, members.clone()));
                    let is_open = self.open_groups.contains(name);
                    rows.extend(members.into_iter().filter(|_| is_open).map(Row::Member));
                }
                _ => rows.push(Row::Job(job)),
            }
        }
        rows
    }

    /// The index of the row that holds the selected job.
    pub fn cursor_in(&self, rows: &[Row]) -> Option<usize> {
        let holds =
            |row: &Row| row.jobs().iter().any(|job| Some(&job.name) == self.selected.as_ref());
        match self.stands_for_group == self.selected {
            true => rows.iter().position(holds),
            false => rows.iter().rposition(holds),
        }
    }

    /// Selects the row at the index that `choose` gives for the present one and the count.
    pub fn select_row(&mut self, choose: impl FnOnce(usize, usize) -> usize) {
        let rows = self.rows();
        let Some(row) = rows.get(choose(self.cursor_in(&rows).unwrap_or(0), rows.len())) else {
            return;
        };
        let jobs = row.jobs();
        let job =
            jobs.iter().find(|job| job.state == JobState::Running).unwrap_or(&jobs[0]).name.clone();
        self.stands_for_group = matches!(row, Row::Group(..)).then(|| job.clone());
        self.selected = Some(job);
    }

    /// The jobs of the row under the cursor.
    pub fn jobs_at_cursor(&self) -> Vec<&JobView> {
        let rows = self.rows();
        self.cursor_in(&rows).map(|index| rows[index].jobs().to_vec()).unwrap_or_default()
    }

    /// What job control acts on in the table: all the marked jobs if the cursor is on a marked
    /// row, and else that row's. Oldest first.
    pub fn targets(&self) -> Vec<&JobView> {
        let at_cursor = self.jobs_at_cursor();
        if at_cursor.is_empty() || !self.are_marked(&at_cursor) {
            return at_cursor;
        }
        self.overview.jobs.iter().filter(|job| self.marked.contains(&job.name)).collect()
    }

    pub fn are_marked(&self, jobs: &[&JobView]) -> bool {
        jobs.iter().all(|job| self.marked.contains(&job.name))
    }

    /// Marks `jobs`, or unmarks them if they all are.
    pub fn toggle_marks(&mut self, jobs: Vec<JobName>) {
        let were_marked = jobs.iter().all(|job| self.marked.contains(job));
        self.marked.retain(|job| !jobs.contains(job));
        self.marked.extend(jobs.into_iter().filter(|_| !were_marked));
    }
}

pub fn names(jobs: &[&JobView]) -> Vec<JobName> {
    jobs.iter().map(|job| job.name.clone()).collect()
}
