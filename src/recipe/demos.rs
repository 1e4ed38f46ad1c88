//! Scripted demonstrations and computed labels from the built-in tower. An update is one recording.

use anyhow::Result;
use rand::{RngExt, seq::index};
use towerctl_kinds::DemosTask;
use towerctl_learn::{
    Generator,
    training::{Algorithm, Report, Session, Setup},
};
use towerctl_run::{Episode, files};
use towerctl_tower::{
    ScriptedPlayer, Start, Tower, TowerOptions,
    data::{self, RecordingWriter, SCRIPTED_VERSION, Split},
};

use crate::workers::draw_start;

/// One recording in this many is for testing.
const TEST_EVERY: u64 = 10;

pub struct Demos {
    task: DemosTask,
    rng: Generator,
}

impl Demos {
    pub fn new(setup: &Setup, task: &DemosTask) -> Result<Self> {
        files::create_private_dir(&setup.home.recordings_dir())?;
        files::create_private_dir(&setup.home.labels_dir())?;
        let rng = setup.state()?.unwrap_or_else(|| setup.rng());
        Ok(Self { task: task.clone(), rng })
    }
}

impl Algorithm for Demos {
    type State = Generator;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let env = &self.task.env;
        let start = draw_start(env, &mut self.rng);
        let options =
            TowerOptions { total_floors: env.total_floors, dense_reward: env.dense_reward };
        let mut tower = Tower::new(start.seed, start.floor, options);
        let mut player = ScriptedPlayer::new(self.rng.random());
        // The second recording already, so that the smallest data set has both splits.
        let split = if session.step() % TEST_EVERY == 2 { Split::Test } else { Split::Train };
        let uid = data::draw_uid(&mut self.rng, split);

        let first = tower.observe().frame;
        let folder = session.run().home().recordings_dir();
        let Start { seed, floor } = start;
        let mut writer =
            RecordingWriter::create(&folder, seed, uid, floor, SCRIPTED_VERSION, &first)?;
        let mut seen = vec![(first, tower.labels())];
        let mut reward = 0.0;
        let mut end = None;
        while end.is_none() && writer.steps() < self.task.steps {
            session.poll()?;
            let action = player.act(&tower);
            let step = tower.step(action);
            session.spent_on("game");
            writer.push(action, step.reward, &step.observation.frame)?;
            session.spent_on("writing");
            seen.push((step.observation.frame, tower.labels()));
            reward += step.reward;
            end = step.end;
        }
        let steps = writer.steps() as u64;
        writer.finish()?;
        for index in index::sample(&mut self.rng, seen.len(), self.task.labels.min(seen.len())) {
            let (frame, labels) = &seen[index];
            data::write_label(
                &session.run().home().labels_dir(),
                start.seed,
                uid,
                index,
                frame,
                *labels,
            )?;
        }
        session.spent_on("writing");

        let mut report = Report { frames: steps, ..Report::default() };
        report.add("gained", f64::from(tower.floor() - start.floor));
        report.add("reward", f64::from(reward));
        let end = end.map_or_else(|| Episode::CUT.to_owned(), |end| end.to_string());
        let first = Episode::beginning(0, start.seed, start.floor);
        let step = session.step();
        report.episodes.push(Episode { step, floor: tower.floor(), reward, steps, end, ..first });
        Ok(report)
    }

    fn state(&self) -> Generator {
        self.rng.clone()
    }

    fn featured(&self) -> &'static [&'static str] {
        &["gained", "reward"]
    }
}
