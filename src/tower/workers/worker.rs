//! One worker: its game, its episode so far, and the replacement of a game that fails.

use std::path::PathBuf;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use towerctl_run::{Episode, Event, EventKind, RunDir, WorkerState, replays::Replay};

use super::instance::{GameInstance, Source};
use super::interrupts::RestartRequested;
use super::trail::Trail;
use super::{Abandoned, Interrupts, Start, WorkerMonitor, WorkerReply};
use crate::unity::{Fault, UnityGame};
use crate::{Action, Observation, Tower};

/// Games that are tried for the job's launch, and for each start.
const ATTEMPTS: u32 = 3;
/// Starts in a row that are given up before the job is.
const MAX_LOST_STARTS: u32 = 3;
/// Doubles with each failure since the last finished episode.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedGame {
    tower: Tower,
    trail: Option<Trail>,
}

pub(super) struct Worker {
    id: usize,
    game: Option<GameInstance>,
    /// `None` between episodes.
    trail: Option<Trail>,
    /// Of the episode before.
    ended: Option<Trail>,
    failures: u32,
    lost_starts: u32,
    source: Arc<Source>,
    run: RunDir,
    monitor: WorkerMonitor,
    interrupts: Interrupts,
}

impl Worker {
    pub fn new(
        id: usize,
        source: &Arc<Source>,
        run: &RunDir,
        monitor: &WorkerMonitor,
        abandon: &Arc<AtomicBool>,
    ) -> Self {
        Self {
            id,
            game: None,
            trail: None,
            ended: None,
            failures: 0,
            lost_starts: 0,
            source: Arc::clone(source),
            run: run.clone(),
            monitor: monitor.clone(),
            interrupts: Interrupts { abandon: abandon.clone(), restart: monitor.restart_flag(id) },
        }
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn launch(&mut self) -> Result<()> {
        self.with_retries(|_| Ok(()))
    }

    pub fn report_caveats(&self) {
        for caveat in self.unity().map(UnityGame::caveats).unwrap_or_default() {
            self.record(&Event::new(EventKind::Warning, self.monitor.job_step(), caveat));
        }
    }

    pub fn reset(&mut self, start: Start) -> Result<Observation> {
        self.trail = Some(Trail::new(start, self.source.is_deterministic()));
        match self.with_retries(|game| game.reset(start)) {
            Ok(observation) => {
                self.lost_starts = 0;
                self.note(&observation, 0.0);
                self.publish();
                Ok(observation)
            }
            // One tower that the game cannot build must not end a job of weeks.
            Err(cause) if self.lost_starts < MAX_LOST_STARTS => {
                self.lost_starts += 1;
                self.discard_game(cause)?;
                Ok(Observation::blank(start.floor))
            }
            Err(cause) => Err(cause),
        }
    }

    pub fn step(&mut self, action: Action) -> Result<WorkerReply> {
        let trail =
            self.trail.as_mut().with_context(|| format!("worker {} needs a reset", self.id))?;
        let Some(game) = &mut self.game else {
            self.end_episode();
            return Ok(WorkerReply::Cut);
        };
        trail.actions.push(action);
        let step = match self.interrupts.check_restart().and_then(|()| game.step(action)) {
            Ok(step) => step,
            Err(cause) => {
                self.discard_game(cause)?;
                self.end_episode();
                return Ok(WorkerReply::Cut);
            }
        };
        self.note(&step.observation, step.reward);
        self.monitor.stats(self.id).count_step(Instant::now());
        self.publish();
        if step.end.is_some() {
            self.end_episode();
            self.failures = 0;
        }
        Ok(WorkerReply::Stepped(step))
    }

    /// Of the episode that it is playing, or else of the one that has just ended.
    pub fn replay(&self, episode: &Episode) -> Option<Replay> {
        Some(self.trail.as_ref().or(self.ended.as_ref())?.replay(episode))
    }

    pub fn tower(&self) -> Option<&Tower> {
        self.game.as_ref()?.tower()
    }

    pub fn save(&self) -> Option<SavedGame> {
        Some(SavedGame { tower: self.tower()?.clone(), trail: self.trail.clone() })
    }

    pub fn restore(&mut self, saved: Option<SavedGame>) {
        let &Source::Builtin(options) = &*self.source else { return };
        let (tower, trail) = saved.map(|saved| (Box::new(saved.tower), saved.trail)).unzip();
        self.game = Some(GameInstance::Builtin { options, tower });
        self.trail = trail.flatten();
        self.monitor.set_idle(self.id, self.trail.is_none());
        self.publish();
    }

    pub fn close(&mut self) {
        self.game = None;
    }

    fn note(&mut self, observation: &Observation, reward: f32) {
        let Some(trail) = &mut self.trail else { return };
        trail.see(observation);
        if !self.source.is_deterministic() {
            trail.keep(observation, reward);
        }
    }

    fn end_episode(&mut self) {
        self.ended = self.trail.take();
    }

    /// Runs `task` on the game, and on replacements while it fails. Returns the last failure.
    fn with_retries<T>(&mut self, task: impl Fn(&mut GameInstance) -> Result<T>) -> Result<T> {
        let mut attempts_left = ATTEMPTS;
        loop {
            let cause = match self.ready_game().and_then(&task) {
                Ok(value) => return Ok(value),
                Err(cause) => cause,
            };
            attempts_left -= u32::from(!Interrupts::raised(&cause));
            if attempts_left == 0 {
                return Err(cause.context(format!("worker {} keeps failing", self.id)));
            }
            self.discard_game(cause)?;
        }
    }

    fn ready_game(&mut self) -> Result<&mut GameInstance> {
        let game = match self.game.take() {
            Some(game) => game,
            None => {
                self.interrupts.sleep(backoff(self.failures))?;
                let spawned = |pid| self.monitor.stats(self.id).status.pid = Some(pid);
                self.source.launch(&self.log_path("log"), &self.interrupts, spawned)?
            }
        };
        Ok(self.game.insert(game))
    }

    /// Ends the game and records why. Hands `cause` back if the job itself is leaving.
    fn discard_game(&mut self, cause: Error) -> Result<()> {
        if cause.is::<Abandoned>() {
            return Err(cause);
        }
        self.close();
        self.failures = if cause.is::<RestartRequested>() { 0 } else { self.failures + 1 };
        // The next launch empties the log, and the built-in tower has none.
        std::fs::rename(self.log_path("log"), self.log_path("previous.log")).ok();
        self.record(&self.restart_event(&cause));
        let status = &mut self.monitor.stats(self.id).status;
        status.state = WorkerState::Restarting;
        status.pid = None;
        status.memory_bytes = None;
        status.restarts += 1;
        Ok(())
    }

    fn restart_event(&self, cause: &Error) -> Event {
        let fault = cause.downcast_ref::<Fault>();
        let reason = fault.map_or_else(|| format!("{cause:#}"), |fault| fault.reason.clone());
        let text = format!("worker {} is restarted: {reason}", self.id);
        let mut event = Event::new(EventKind::WorkerRestarted, self.monitor.job_step(), text)
            .with("worker", self.id);
        if let Some(trail) = &self.trail {
            event = (event.with("seed", trail.start.seed).with("start_floor", trail.start.floor))
                .with("floor", trail.floor)
                .with("actions", Vec::from_iter(trail.actions.iter().map(|action| action.index())));
        }
        match fault {
            Some(fault) => event.with("log", fault.log_tail.as_str()),
            None => event,
        }
    }

    /// A full disk must not cost the job its games as well.
    fn record(&self, event: &Event) {
        if let Err(error) = self.run.record(event) {
            eprintln!("{}; {error:#}", event.text);
        }
    }

    fn publish(&self) {
        let status = &mut self.monitor.stats(self.id).status;
        status.state = WorkerState::Running;
        status.memory_bytes = self.unity().map(UnityGame::memory_bytes);
        if let Some(trail) = &self.trail {
            status.seed = trail.start.seed;
            status.start_floor = trail.start.floor;
            status.floor = trail.floor;
        }
    }

    fn unity(&self) -> Option<&UnityGame> {
        self.game.as_ref()?.unity()
    }

    fn log_path(&self, extension: &str) -> PathBuf {
        self.run.workers_dir().join(format!("{}.{extension}", self.id))
    }
}

fn backoff(failures: u32) -> Duration {
    let doubled = |times| FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(times));
    failures.checked_sub(1).map_or(Duration::ZERO, doubled).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_doubles_up_to_its_cap() {
        let waits = [0, 1, 2, 3, 8, u32::MAX].map(|failures| backoff(failures).as_millis());
        assert_eq!(waits, [0, 250, 500, 1000, 30_000, 30_000]);
    }
}
