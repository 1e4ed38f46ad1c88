//! Evaluating the policy between two updates, on seeds that training never sees.

use std::collections::VecDeque;

use anyhow::Result;
use rand::RngExt;
use towerctl_kinds::{PpoTask, unusual_rules};
use towerctl_learn::{
    stream,
    training::{Report, Session},
};
use towerctl_run::{Episode, checkpoint::Evaluation};
use towerctl_tower::{Action, Start};

use crate::{
    augment::Augmentation,
    episodes::Estimate,
    inference::{Agent, Decision, Inference},
    vec_env::VecEnv,
};

/// It borrows the games of training, whose episodes then go on as they would after a resume.
pub(super) struct HeldOutPlay<'a> {
    pub task: &'a PpoTask,
    pub agent: Agent<'a>,
    pub inference: &'a mut Inference,
    pub envs: &'a mut VecEnv,
}

impl HeldOutPlay<'_> {
    pub fn evaluate(mut self, session: &mut Session, report: &mut Report) -> Result<()> {
        let training = self.envs.set_aside(session)?;
        let played = self.play(session, report)?;
        self.envs.restore(training);

        let floor = |episode: &Episode| f64::from(episode.floor);
        let estimate = Estimate::of(&played);
        let mean = estimate.mean(floor);
        let margin = estimate.margin(floor);
        report.add("held_out_floor", mean);
        report.metrics.extend(margin.map(|margin| ("held_out_margin".into(), margin)));
        report.evaluation = Some(Evaluation {
            job: session.run().job().clone(),
            metric: "mean_floor".into(),
            mean,
            margin,
            episodes: played.len(),
            conditions: unusual_rules(&self.task.env),
        });
        Ok(())
    }

    /// From the same starts each time, on the floors that training starts on, so that the two
    /// curves can be compared.
    fn play(&mut self, session: &mut Session, report: &mut Report) -> Result<Vec<Episode>> {
        let Self { task, agent, inference, envs } = self;
        let mut rng = stream(0, 0);
        let start = |seed| Start { seed, floor: rng.random_range(task.env.start_floors.clone()) };
        let mut waiting = VecDeque::from_iter(task.held_out_seeds().map(start));
        let mut played = Vec::new();
        inference.clear();
        loop {
            session.poll()?;
            envs.fill(|_| Some((waiting.pop_front()?, Augmentation::default())))?;
            if envs.is_empty() {
                return Ok(played);
            }
            inference.submit(envs, *agent);
            let decisions = inference.collect(envs).map(|(all, _)| all).unwrap_or_default();
            envs.publish_frame(session, Some(&decisions));
            let sample = |it: &Decision| (it.worker, Action::from_policy(it.sample(&mut rng)));
            let actions = Vec::from_iter(decisions.iter().map(sample));
            for episode in envs.step(&actions, session)?.into_iter().filter_map(|it| it.ended) {
                if episode.is_cut() {
                    waiting.push_back(Start { seed: episode.seed, floor: episode.start_floor });
                } else {
                    report.replays.extend(envs.replay(&episode));
                    played.push(episode);
                }
            }
        }
    }
}
