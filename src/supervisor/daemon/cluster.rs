//! The jobs that run under Slurm: when to ask about them, and what to make of the answers.

use std::time::{Duration, Instant};

use towerctl_run::{EventKind, Wanted};

use super::{
    Message, Supervisor,
    job::{Intent, Job},
};
use crate::{
    SlurmView,
    launch::Batch,
    slurm::{self, Answer, Desired, Order, SlurmState},
};

/// The wait between rounds starts here whenever something has changed, and then doubles.
const SHORTEST_WAIT: Duration = Duration::from_secs(3);

/// Rounds are one at a time, on a thread of their own, since Slurm can take a minute to fail.
#[derive(Default)]
pub struct Rounds {
    is_under_way: bool,
    last_ended: Option<Instant>,
    /// Since the last change.
    count: u32,
}

/// What is known of a launch under Slurm.
#[derive(Default)]
pub struct SlurmLaunch {
    pub slurm_state: Option<SlurmState>,
    /// Why the last round could not tell.
    trouble: Option<String>,
    /// What the job's files and its user said when last looked at.
    seems_to_run: bool,
    desired: Option<Desired>,
}

impl Supervisor {
    pub(super) fn ask_slurm_if_due(&mut self) {
        let mut has_news = false;
        let mut longest_wait = None::<Duration>;
        for job in self.jobs.values_mut().filter(|job| job.is_in_slurm()) {
            has_news |= job.notice_changes();
            let poll = job.file.settings.shared.slurm.iter().map(|slurm| slurm.poll);
            longest_wait = poll.chain(longest_wait).min();
        }
        let rounds = &mut self.rounds;
        rounds.count = if has_news { 0 } else { rounds.count };
        let Some(wait) =
            longest_wait.map(|longest| longest.min(SHORTEST_WAIT * (1 << rounds.count.min(16))))
        else {
            return;
        };
        if rounds.is_under_way || rounds.last_ended.is_some_and(|ended| ended.elapsed() < wait) {
            return;
        }
        // The round that a change calls for is followed by one more that soon, to see its effect.
        rounds.is_under_way = true;
        rounds.count = rounds.count.saturating_add(u32::from(!has_news));
        let mut jobs: Vec<_> = self.jobs.values().filter(|job| job.is_in_slurm()).collect();
        jobs.sort_by_key(|job| job.file.created);
        let orders = jobs.into_iter().filter_map(Job::order).collect();
        let program = self.program.clone();
        let mailbox = self.mailbox.clone();
        std::thread::spawn(move || {
            mailbox.send(Message::Slurm(slurm::reconcile(orders, &program))).ok()
        });
    }

    pub(super) fn take_answers(&mut self, answers: Vec<Answer>) {
        self.rounds.is_under_way = false;
        self.rounds.last_ended = Some(Instant::now());
        for Answer { job: name, launch, outcome } in answers {
            let is_current =
                |job: &&mut Job| job.record.launch.as_ref().is_some_and(|its| its.id == launch);
            if let Some(job) =
                self.jobs.get_mut(&name).filter(is_current).filter(|job| job.is_launched())
            {
                job.take_answer(outcome);
                self.look_at(&name);
            }
        }
    }
}

impl Job {
    pub(super) fn is_in_slurm(&self) -> bool {
        self.is_launched() && self.batch().is_some()
    }

    /// Slurm has it, or is about to, and has given it no node.
    pub(super) fn is_pending(&self) -> bool {
        let SlurmLaunch { slurm_state, seems_to_run, .. } = &self.live.slurm_launch;
        self.is_in_slurm()
            && slurm_state.as_ref().map_or(!seems_to_run, |it| matches!(it, SlurmState::Waiting(_)))
    }

    pub(super) fn slurm_view(&self) -> Option<SlurmView> {
        let node = match &self.live.slurm_launch.slurm_state {
            Some(SlurmState::Running(node)) => Some(node.clone()).filter(|node| !node.is_empty()),
            _ => None,
        };
        let batch = self.batch()?;
        Some(SlurmView { id: batch.id?, cluster: batch.cluster.clone(), node })
    }

    pub(super) fn slurm_reason(&self) -> Option<String> {
        self.batch()?;
        match (&self.live.slurm_launch, self.slurm_view()) {
            (SlurmLaunch { trouble: Some(trouble), .. }, _) => {
                Some(format!("Slurm is asked again shortly: {trouble}"))
            }
            (SlurmLaunch { slurm_state: Some(SlurmState::Waiting(reason)), .. }, Some(view)) => {
                Some(format!("waiting in Slurm as {view}: {reason}"))
            }
            _ => self.is_pending().then(|| "waiting to hear from Slurm".to_owned()),
        }
    }

    fn batch(&self) -> Option<&Batch> {
        self.record.launch.as_ref()?.batch.as_ref()
    }

    fn desired(&self) -> Desired {
        match (self.record.intent, self.control.wanted) {
            (Some(Intent::Kill), _) => Desired::Kill,
            (_, Wanted::Parked | Wanted::Stopped) => Desired::Leave,
            (_, Wanted::Running | Wanted::Paused) => Desired::Run,
        }
    }

    fn order(&self) -> Option<Order> {
        let run = self.run.clone();
        let settings = self.file.settings.clone();
        Some(Order { run, settings, launch: self.record.launch.clone()?, desired: self.desired() })
    }

    /// Whether Slurm has something new to hear or to tell. Files are cheaper to ask than it is.
    fn notice_changes(&mut self) -> bool {
        let has_begun =
            self.record.launch.as_ref().is_some_and(|launch| launch.has_begun(&self.run));
        let now = (has_begun && !self.run.exit_path().exists(), Some(self.desired()));
        let slurm_launch = &mut self.live.slurm_launch;
        if now == (slurm_launch.seems_to_run, slurm_launch.desired) {
            return false;
        }
        if now.0 && !slurm_launch.seems_to_run {
            slurm_launch.slurm_state = None;
        }
        (slurm_launch.seems_to_run, slurm_launch.desired) = now;
        self.touch();
        true
    }

    fn take_answer(&mut self, outcome: Result<(Batch, SlurmState), String>) {
        self.touch();
        self.live.slurm_launch.trouble = outcome.as_ref().err().cloned();
        let Ok((told, slurm_state)) = outcome else { return };
        let batch = self.record.launch.as_mut().and_then(|launch| launch.batch.as_mut());
        if let Some(batch) = batch.filter(|batch| **batch != told) {
            let is_new = batch.id.is_none();
            *batch = told;
            self.is_unsaved = true;
            if let Some(view) = self.slurm_view().filter(|_| is_new) {
                self.note(EventKind::Note, format!("submitted to Slurm as {view}"));
            }
        }
        self.live.slurm_launch.slurm_state = Some(slurm_state);
    }
}
