//! A Gymnasium environment, whose process is replaced when it fails.

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Error, Result, bail, ensure};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use towerctl_kinds::problems::{Gym, GymFailure, GymLink, GymSpaces, GymStep};
use towerctl_run::{Event, EventKind, RunDir, files};

use crate::{
    Generator,
    dqn::{Cut, Environment, Observation, Spaces, Step, job::Resumable},
    training::{Interrupted, Report, Session},
};

/// After this many failures with no whole episode between them, the job fails.
const MAX_FAILURES: u32 = 5;

pub struct GymEnv {
    launcher: Launcher,
    spaces: GymSpaces,
    /// Started when it is first needed.
    link: Option<GymLink>,
    /// `None` before the first episode, and after one that was cut.
    trail: Option<Trail>,
    is_truncated: bool,
    failures: u32,
}

#[derive(Clone)]
struct Launcher {
    gym: Gym,
    /// 0 trains and 1 evaluates.
    worker: usize,
    run: RunDir,
    abandon: Arc<AtomicBool>,
    /// The job's finished updates, for events.
    job_step: Rc<Cell<u64>>,
}

/// All that it takes to play an episode again, and to see that it goes the same way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trail {
    seed: u32,
    actions: Vec<u32>,
    /// Of each observation, so one more than there are actions.
    checksums: Vec<u32>,
}

impl GymEnv {
    /// `trained_in` is the job whose network is to play, which may be this one.
    pub fn start(gym: &Gym, trained_in: &RunDir, session: &Session) -> Result<Self> {
        files::create_private_dir(&session.run().workers_dir())?;
        let launcher = Launcher {
            gym: gym.clone(),
            worker: 0,
            run: session.run().clone(),
            abandon: session.abandon_flag(),
            job_step: Rc::new(Cell::new(session.step() - 1)),
        };
        let earlier = GymSpaces::of_job(trained_in)?;
        let link =
            launcher.launch(earlier.as_ref()).with_context(|| format!("cannot use {gym}"))?;
        let spaces = link.spaces().clone();
        if earlier.is_none() {
            spaces.keep(session.run())?;
        }
        Ok(Self { link: Some(link), ..Self::unstarted(launcher, spaces) })
    }

    /// One to train on, and one for evaluations.
    pub fn pair(gym: &Gym, session: &Session) -> Result<[Self; 2]> {
        let first = Self::start(gym, session.run(), session)?;
        let launcher = Launcher { worker: 1, ..first.launcher.clone() };
        let second = Self::unstarted(launcher, first.spaces.clone());
        Ok([first, second])
    }

    fn unstarted(launcher: Launcher, spaces: GymSpaces) -> Self {
        Self { launcher, spaces, link: None, trail: None, is_truncated: false, failures: 0 }
    }

    fn begin(&mut self, seed: u32) -> Result<Step> {
        self.trail = Some(Trail { seed, actions: Vec::new(), checksums: Vec::new() });
        let link = match &mut self.link {
            Some(link) => link,
            none => none.insert(self.launcher.launch(Some(&self.spaces))?),
        };
        let first = link.reset(seed)?;
        self.accept(first)
    }

    fn advance(&mut self, action: u32) -> Result<Step> {
        let playing = self.link.as_mut().zip(self.trail.as_mut());
        let (link, trail) = playing.context("no episode is under way")?;
        trail.actions.push(action);
        let step = link.step(action)?;
        self.accept(step)
    }

    fn accept(&mut self, step: GymStep) -> Result<Step> {
        let GymStep { observation: bytes, reward, terminated, truncated } = step;
        let failure = |reason: String| GymFailure { reason, traceback: String::new() };
        ensure!(reward.is_finite(), failure(format!("it gave the reward {reward}")));
        if let Some(trail) = &mut self.trail {
            trail.checksums.push(crc32c::crc32c(&bytes));
        }
        let observation = if self.spaces.pixels {
            Observation::Pixels(bytes.into())
        } else {
            let numbers: Arc<[_]> =
                bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            if let Some(number) = numbers.iter().find(|number| !number.is_finite()) {
                bail!(failure(format!("it gave an observation that holds {number}")));
            }
            Observation::Numbers(numbers)
        };
        self.is_truncated = truncated;
        Ok(Step { observation, reward, terminal: terminated })
    }

    /// Ends the process and reports why. Hands back an error that a new process cannot mend.
    fn discard(&mut self, error: Error) -> Result<()> {
        let Launcher { gym, worker, run, job_step, .. } = &self.launcher;
        let failure: GymFailure = error.downcast()?;
        self.link = None;
        // The next launch empties the log.
        std::fs::rename(self.launcher.log_path("log"), self.launcher.log_path("previous.log")).ok();
        println!("step {}: worker {worker} failed: {failure}", job_step.get());
        self.failures += 1;
        ensure!(
            self.failures < MAX_FAILURES,
            "{gym} failed in {MAX_FAILURES} episodes in a row, and the log has the tracebacks. \
             The last time, {}",
            failure.reason
        );
        let text = format!("worker {worker} is restarted: {}", failure.reason);
        let mut event = Event::new(EventKind::WorkerRestarted, job_step.get(), text)
            .with("worker", *worker)
            .with("log", failure.traceback);
        if let Some(trail) = self.trail.take() {
            event = event.with("seed", trail.seed).with("actions", trail.actions);
        }
        run.record(&event)
    }

    /// Stops at the first observation that differs, and returns whether there was none.
    fn retrace(&mut self, saved: &Trail) -> Result<bool> {
        let mut actions = saved.actions.iter();
        self.begin(saved.seed)?;
        for checksum in &saved.checksums {
            if self.trail.as_ref().and_then(|trail| trail.checksums.last()) != Some(checksum) {
                return Ok(false);
            } else if let Some(&action) = actions.next() {
                self.advance(action)?;
            }
        }
        Ok(true)
    }
}

impl Launcher {
    fn launch(&self, expected: Option<&GymSpaces>) -> Result<GymLink> {
        let abandon = Arc::clone(&self.abandon);
        let interrupt = move || {
            ensure!(!abandon.load(Ordering::Relaxed), Interrupted);
            Ok(())
        };
        let log = self.log_path("log");
        let link = GymLink::start(&self.gym, Path::new("."), &log, Box::new(interrupt))?;
        expected.map_or(Ok(()), |expected| link.spaces().check_same_as(expected))?;
        Ok(link)
    }

    fn log_path(&self, extension: &str) -> PathBuf {
        self.run.workers_dir().join(format!("{}.{extension}", self.worker))
    }
}

impl Environment for GymEnv {
    fn spaces(&self) -> Spaces {
        self.spaces.for_network()
    }

    fn discount(&self) -> f64 {
        0.99
    }

    fn reset(&mut self, rng: &mut Generator) -> Result<Observation> {
        if self.trail.is_some() {
            self.failures = 0;
        }
        loop {
            // Some environments pass their seed on as a signed 32-bit number.
            match self.begin(rng.random_range(0..1 << 31)) {
                Ok(first) => return Ok(first.observation),
                Err(error) => self.discard(error)?,
            }
        }
    }

    fn act(&mut self, action: usize, _: &mut Generator) -> Result<Step> {
        self.advance(action as u32).or_else(|error| self.discard(error).and(Err(Cut.into())))
    }

    fn is_truncated(&self) -> bool {
        self.is_truncated
    }
}

impl Resumable for GymEnv {
    type Saved = Option<Trail>;

    fn save(&self) -> Self::Saved {
        self.trail.clone()
    }

    fn restore(&mut self, saved: Self::Saved) -> bool {
        let Some(saved) = saved else { return false };
        let retraced = self.retrace(&saved).unwrap_or_else(|error| {
            // Whatever lasts will come up again in the next episode.
            self.discard(error).ok();
            false
        });
        if !retraced {
            let text = "the environment did not repeat its episode, so a new one begins";
            let event = Event::new(EventKind::Note, self.launcher.job_step.get(), text);
            self.launcher.run.record(&event).ok();
        }
        retraced
    }

    fn report_update(&mut self, update: u64, _: &mut Report) {
        self.launcher.job_step.set(update);
    }
}
