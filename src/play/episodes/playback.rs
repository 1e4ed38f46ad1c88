//! The frames of an episode that a job has played.

use anyhow::{Result, ensure};
use towerctl_run::{
    Episode,
    replays::{Ending, Replay},
};
use towerctl_tower::{Action, Frame, SingleGame, Start, Tower, TowerOptions};

/// Rewards are sums of tenths in single precision.
const REWARD_TOLERANCE: f32 = 1e-3;

/// Step 0 is the first frame, and each action leads to one more.
pub struct Playback {
    pub episode: Episode,
    actions: Vec<Action>,
    checksum: Option<u32>,
    /// From [`Self::first_step`] on.
    moments: Vec<Moment>,
}

pub(super) struct Moment {
    pub floor: u32,
    /// For the action that led here.
    pub reward: f32,
    scene: Scene,
}

enum Scene {
    /// A twentieth of the size of its frame, which is drawn when it is needed.
    Tower(Box<Tower>),
    Kept(Frame),
}

impl Playback {
    /// The built-in tower plays the actions again. Of Unity's game there are the last frames, if
    /// they are still kept.
    pub fn new(replay: Replay, options: Option<TowerOptions>) -> Result<Self> {
        let Replay { episode, actions, checksum, ending } = replay;
        let actions = actions.into_iter().map(Action::try_from).collect::<Result<Vec<_>>>()?;
        let moments = match (options, ending) {
            (Some(options), _) => {
                let answered = &actions[..actions.len().min(episode.steps as usize)];
                play(Tower::new(episode.seed, episode.start_floor, options), answered)
            }
            (None, Some(ending)) if !ending.png.is_empty() => kept(&ending)?,
            (None, _) => Vec::new(),
        };
        let playback = Self { episode, actions, checksum, moments };
        ensure!(
            playback.moments.len() <= playback.last_step() + 1,
            "it has more frames than steps"
        );
        Ok(playback)
    }

    pub fn has_frames(&self) -> bool {
        !self.moments.is_empty()
    }

    pub fn first_step(&self) -> usize {
        self.last_step() + 1 - self.moments.len()
    }

    /// An action that a failing game never answered does not count.
    pub fn last_step(&self) -> usize {
        self.actions.len().min(self.episode.steps as usize)
    }

    pub fn frame(&self, step: usize) -> Frame {
        match &self.moment(step).scene {
            Scene::Tower(tower) => tower.clone().observe().frame,
            Scene::Kept(frame) => frame.clone(),
        }
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        (self.first_step()..=self.last_step()).map(|step| self.frame(step))
    }

    /// Whether these are the very frames that were played, as far as that can be known.
    pub fn is_faithful(&self) -> bool {
        let of_frames = || self.frames().fold(0, |earlier, frame| frame.checksum_after(earlier));
        self.checksum.is_none_or(|played| played == of_frames())
    }

    /// Plays the actions in `game`, and returns the first difference, if there is one.
    pub fn verify(&self, game: &mut SingleGame) -> Result<Option<String>> {
        let Episode { seed, start_floor, floor, reward, .. } = self.episode;
        let mut reached = game.reset(Start { seed, floor: start_floor })?.floor;
        let mut paid = 0.0;
        for (step, &action) in (1..).zip(&self.actions[..self.last_step()]) {
            let outcome = game.step(action)?;
            if let Some(end) = outcome.end.filter(|_| step < self.last_step()) {
                return Ok(Some(format!("it ends ({end}) at step {step} of {}", self.last_step())));
            }
            reached = outcome.observation.floor;
            paid += outcome.reward;
        }
        Ok(if reached != floor || (paid - reward).abs() > REWARD_TOLERANCE {
            Some(format!(
                "it reaches floor {reached} for {paid:.1}, not floor {floor} for {reward:.1}"
            ))
        } else {
            (!self.is_faithful()).then(|| "its frames differ".to_owned())
        })
    }

    pub(super) fn moment(&self, step: usize) -> &Moment {
        &self.moments[step - self.first_step()]
    }

    /// The one that was chosen at this frame.
    pub(super) fn action(&self, step: usize) -> Option<Action> {
        self.actions.get(step).copied()
    }

    pub(super) fn tower(&self, step: usize) -> Option<&Tower> {
        match &self.moment(step).scene {
            Scene::Tower(tower) => Some(tower),
            Scene::Kept(_) => None,
        }
    }

    /// Counted back from the end, since the beginning may not be kept.
    pub(super) fn reward_until(&self, step: usize) -> f32 {
        let later = (step + 1..=self.last_step()).map(|step| self.moment(step).reward);
        (self.episode.reward - later.sum::<f32>()).max(0.0)
    }

    /// The steps at which the agent arrives on a floor. Above the top floor there is none.
    pub(super) fn floor_starts(&self) -> impl Iterator<Item = usize> {
        let end = self.last_step() + usize::from(self.episode.end != Episode::FINISHED);
        let climbs = |&step: &usize| self.moment(step).floor != self.moment(step - 1).floor;
        (self.first_step() + 1..end).filter(climbs)
    }
}

fn play(mut tower: Tower, actions: &[Action]) -> Vec<Moment> {
    let moment = |tower: &Tower, reward| Moment {
        floor: tower.floor(),
        reward,
        scene: Scene::Tower(Box::new(tower.clone())),
    };
    let mut moments = vec![moment(&tower, 0.0)];
    for &action in actions {
        let reward = tower.advance(action);
        moments.push(moment(&tower, reward));
    }
    moments
}

fn kept(Ending { rewards, floors, png }: &Ending) -> Result<Vec<Moment>> {
    let frames = Frame::strip_from_png(png)?.into_iter();
    let moment = |(frame, (&floor, &reward))| Moment { floor, reward, scene: Scene::Kept(frame) };
    Ok(frames.zip(floors.iter().zip(rewards)).map(moment).collect())
}
