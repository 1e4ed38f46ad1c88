//! Scripted demonstrations and computed labels from the built-in tower. An update is one recording.

use anyhow::Result;
use rand::{RngExt, seq::index};
use towerctl_run::{Episode, Home, files, settings::DemosTask};
use towerctl_tower::{
    ScriptedPlayer, Tower, TowerOptions,
    data::{self, RecordingWriter, SCRIPTED_VERSION, Split},
};

use crate::{
    Generator,
    arena::draw_start,
    training::{Algorithm, Report, Session, Setup},
};

/// One recording in this many is for testing.
const TEST_EVERY: u64 = 10;

pub(super) struct Demos {
    home: Home,
    task: DemosTask,
    generator: Generator,
}

impl Demos {
    pub fn new(setup: &Setup, task: &DemosTask) -> Result<Self> {
        files::create_private_dir(&setup.home.recordings_dir())?;
        files::create_private_dir(&setup.home.labels_dir())?;
        let generator = setup.state()?.unwrap_or_else(|| setup.generator());
        Ok(Self { home: setup.home.clone(), task: task.clone(), generator })
    }
}

impl Algorithm for Demos {
    type State = Generator;

    fn update(&mut self, session: &mut Session) -> Result<Report> {
        let env = &session.settings().shared.env;
        let start = draw_start(env, &mut self.generator);
        let options =
            TowerOptions { total_floors: env.total_floors, dense_reward: env.dense_reward };
        let mut tower = Tower::new(start.seed, start.floor, options);
        let mut player = ScriptedPlayer::new(self.generator.random());
        // The second recording already, so that the smallest data set has both splits.
        let split = if session.step() % TEST_EVERY == 2 { Split::Test } else { Split::Train };
        let uid = data::draw_uid(&mut self.generator, split);

        let (first, folder) = (tower.observe().frame, self.home.recordings_dir());
        let mut writer = RecordingWriter::create(
            &folder,
            start.seed,
            uid,
            start.floor,
            SCRIPTED_VERSION,
            &first,
        )?;
        let mut seen = vec![(first, tower.labels())];
        let (mut reward, mut end) = (0.0, None);
        while end.is_none() && writer.steps() < self.task.steps {
            session.pace()?;
            let action = player.act(&tower);
            let step = tower.step(action);
            session.spent_on("game");
            writer.push(action, step.reward, &step.observation.frame)?;
            session.spent_on("writing");
            seen.push((step.observation.frame, tower.labels()));
            (reward, end) = (reward + step.reward, step.end);
        }
        let steps = writer.steps() as u64;
        writer.finish()?;
        for index in
            index::sample(&mut self.generator, seen.len(), self.task.labels.min(seen.len()))
        {
            let (frame, labels) = &seen[index];
            data::write_label(&self.home.labels_dir(), start.seed, uid, index, frame, *labels)?;
        }
        session.spent_on("writing");

        let mut report = Report { frames: steps, ..Report::default() };
        report.add("gained", f64::from(tower.floor() - start.floor));
        report.add("reward", f64::from(reward));
        report.episodes.push(Episode {
            time: chrono::Utc::now(),
            step: session.step(),
            worker: 0,
            seed: start.seed,
            start_floor: start.floor,
            floor: tower.floor(),
            reward,
            steps,
            end: end.map_or_else(|| Episode::CUT.to_owned(), |end| end.to_string()),
        });
        Ok(report)
    }

    fn state(&self) -> Generator {
        self.generator.clone()
    }

    fn featured(&self) -> &'static [&'static str] {
        &["gained", "reward"]
    }
}
