//! Scripted demonstrations and computed labels from the built-in tower. An update is one recording.
//!
//! Each recording has a generator of its own, so all threads play ahead, and updates publish the
//! results in order.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::Duration,
};

use anyhow::{Result, bail};
use rand::{RngExt, seq::index};
use towerctl_kinds::DemosTask;
use towerctl_learn::{
    Generator, stream,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::{Episode, files, replays::Replay};
use towerctl_tower::{
    Frame, Labels, ScriptedPlayer, Start, Tower,
    data::{self, RecordingWriter, SCRIPTED_VERSION, Split},
};

use crate::workers::draw_start;

/// One recording in this many is for testing.
const TEST_EVERY: u64 = 10;
/// Starts that a recording tries in search of a hazard. Low floors have none.
const HAZARD_SEARCH: usize = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Demos {
    plan: Plan,
    /// For this update and those after it.
    ahead: VecDeque<Receiver<Result<Take>>>,
}

#[derive(Clone)]
struct Plan {
    task: DemosTask,
    seed: u64,
    folder: PathBuf,
}

/// A recording that is written, but still hidden.
struct Take {
    writer: RecordingWriter,
    uid: u32,
    replay: Replay,
    /// With the index of each frame.
    labelled: Vec<(usize, Frame, Labels)>,
}

impl Demos {
    pub fn new(setup: &Setup, task: &DemosTask) -> Result<Self> {
        let folder = setup.home.recordings_dir();
        files::create_private_dir(&folder)?;
        files::create_private_dir(&setup.home.labels_dir())?;
        let plan = Plan { task: task.clone(), seed: setup.settings.shared.seed, folder };
        Ok(Self { plan, ahead: VecDeque::new() })
    }

    fn next_take(&mut self, session: &mut Session) -> Result<Take> {
        let step = session.step();
        let last = session.settings().shared.stop.updates.unwrap_or(u64::MAX);
        let horizon = last.min(step + 2 * rayon::current_num_threads() as u64);
        for step in step + self.ahead.len() as u64..=horizon {
            let (sender, receiver) = mpsc::channel();
            let plan = self.plan.clone();
            rayon::spawn_fifo(move || drop(sender.send(plan.play(step))));
            self.ahead.push_back(receiver);
        }
        loop {
            match self.ahead[0].recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => session.poll()?,
                Err(RecvTimeoutError::Disconnected) => bail!("the scripted player failed"),
                Ok(take) => {
                    self.ahead.pop_front();
                    return take;
                }
            }
        }
    }
}

impl Drop for Demos {
    fn drop(&mut self) {
        for take in self.ahead.iter().flat_map(Receiver::recv).flatten() {
            take.writer.discard().ok();
        }
    }
}

impl Plan {
    fn play(&self, step: u64) -> Result<Take> {
        let mut rng = stream(self.seed, step);
        let (Start { seed, floor }, mut tower) = self.draw_tower(&mut rng);
        let mut player = ScriptedPlayer::new(rng.random());
        // The second recording already, so that the smallest data set has both splits.
        let split = if step % TEST_EVERY == 2 { Split::Test } else { Split::Train };
        let uid = data::draw_uid(&mut rng, split);

        let first = tower.observe().frame;
        let mut writer =
            RecordingWriter::create(&self.folder, seed, uid, floor, SCRIPTED_VERSION, &first)?;
        let mut seen = vec![(first, tower.labels())];
        let mut actions = Vec::new();
        let mut reward = 0.0;
        while tower.end().is_none() && writer.steps() < self.task.steps {
            let action = player.act(&tower);
            let step = tower.step(action);
            writer.push(action, step.reward, &step.observation.frame)?;
            seen.push((step.observation.frame, tower.labels()));
            actions.push(action.index());
            reward += step.reward;
        }

        let chosen = index::sample(&mut rng, seen.len(), self.task.labels.min(seen.len()));
        let label = |index: usize| (index, seen[index].0.clone(), seen[index].1);
        let episode = Episode {
            step,
            floor: tower.floor(),
            reward,
            steps: writer.steps() as u64,
            end: tower.end().map_or_else(|| Episode::CUT.to_owned(), |end| end.to_string()),
            ..Episode::beginning(0, seed, floor)
        };
        let checksum =
            Some(seen.iter().fold(0, |earlier, (frame, _)| frame.checksum_after(earlier)));
        let replay = Replay { episode, actions, checksum, ending: None };
        Ok(Take { writer, uid, replay, labelled: chosen.into_iter().map(label).collect() })
    }

    fn draw_tower(&self, rng: &mut Generator) -> (Start, Tower) {
        let env = &self.task.env;
        let options = env.tower_options();
        let wants_hazard = rng.random_bool(self.task.hazard_share);
        let mut draw = || {
            let start = draw_start(env, rng);
            (start, Tower::new(start.seed, start.floor, options))
        };
        let mut candidates = (0..if wants_hazard { HAZARD_SEARCH } else { 0 }).map(|_| draw());
        candidates.find(|(_, tower)| tower.crosses_hazard()).unwrap_or_else(draw)
    }
}

impl Algorithm for Demos {
    type State = ();

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let Take { writer, uid, replay, labelled } = self.next_take(session)?;
        let episode = replay.episode.clone();
        session.spent_on("game");
        writer.finish()?;
        let folder = session.run().home().labels_dir();
        for (index, frame, labels) in labelled {
            data::write_label(&folder, episode.seed, uid, index, &frame, labels)?;
        }
        session.spent_on("writing");

        let mut report = Report { frames: episode.steps, ..Report::default() };
        report.add("gained", f64::from(episode.floor - episode.start_floor));
        report.add("reward", f64::from(episode.reward));
        report.episodes.push(episode);
        report.replays.push(replay);
        Ok(report)
    }

    fn state(&self) {}

    fn featured(&self) -> &'static [&'static str] {
        &["gained", "reward"]
    }
}
