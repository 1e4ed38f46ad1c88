//! The built-in tower: a deterministic 3D game with the Unity game's frames, actions and rewards.

mod body;
mod floor;
mod floor_plan;
mod furnish;
mod geometry;
mod motion;
mod plan;
mod player;
mod render;
mod rules;
#[cfg(test)]
mod tests;
mod upper;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use self::floor::PropKind;
pub use self::floor_plan::{FloorPlan, Landmark, Point};
pub use self::player::ScriptedPlayer;
use self::render::View;
pub use self::render::{Perspective, Sun, Theme, ThemeChoice, Visuals};
use self::rules::Game;
use crate::{Action, End, Labels, Observation, Step};

pub const MAX_FLOORS: u32 = 100;
pub const DEFAULT_FLOORS: u32 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TowerOptions {
    /// Clearing this many floors finishes the game. It is held to between 1 and [`MAX_FLOORS`].
    pub total_floors: u32,
    /// Whether keys and doors pay 0.1. A floor always pays 1.
    pub dense_reward: bool,
    #[serde(default)]
    pub visuals: Visuals,
}

impl Default for TowerOptions {
    fn default() -> Self {
        Self { total_floors: DEFAULT_FLOORS, dense_reward: true, visuals: Visuals::default() }
    }
}

/// One episode. Its serialised form is the whole state, so a restored tower plays on bit for bit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tower {
    game: Game,
    /// Drawn when first asked for.
    #[serde(skip)]
    view: OnceLock<View>,
}

impl Tower {
    /// A `start_floor` above the top floor means the top floor.
    pub fn new(seed: u32, start_floor: u32, options: TowerOptions) -> Self {
        Self { game: Game::new(seed, start_floor, options), view: OnceLock::new() }
    }

    /// Once the episode has ended, further steps change nothing and pay nothing.
    pub fn step(&mut self, action: Action) -> Step {
        let reward = self.advance(action);
        Step { observation: self.observe(), reward, end: self.end() }
    }

    /// Plays a step without drawing it, and returns its reward.
    pub fn advance(&mut self, action: Action) -> f32 {
        self.view.take();
        self.game.advance(action)
    }

    pub fn observe(&self) -> Observation {
        let Game { keys, time_left, number, .. } = self.game;
        Observation { frame: self.view().frame.clone(), keys, time_left, floor: number }
    }

    /// The objects of which the current frame shows enough pixels to be recognised.
    pub fn labels(&self) -> Labels {
        let mut labels = Labels::default();
        for label in self.view().visible.iter().filter_map(|thing| thing.label(&self.game.floor)) {
            labels[label] = true;
        }
        labels
    }

    /// Counted from 0. Clearing the last floor makes it the number of floors.
    pub fn floor(&self) -> u32 {
        self.game.number
    }

    pub fn end(&self) -> Option<End> {
        self.game.end
    }

    pub fn floor_plan(&self) -> FloorPlan {
        FloorPlan::of(&self.game.floor)
    }

    /// Where the agent stands on the [`FloorPlan`].
    pub fn position(&self) -> Point {
        self.game.body.position.into()
    }

    /// The way that it faces, as a unit vector.
    pub fn facing(&self) -> Point {
        self.game.body.heading.direction().into()
    }

    /// Whether the way through this floor crosses a hazard's orbit. Most hazards circle in rooms
    /// where the way turns, and cuts the corner.
    pub fn crosses_hazard(&self) -> bool {
        let floor = &self.game.floor;
        let mut hazards = floor.props.iter().filter(|prop| prop.kind == PropKind::Hazard);
        // Only a room where the way turns has both.
        hazards.any(|hazard| floor.find(hazard.room, PropKind::Pit).is_none())
    }

    fn view(&self) -> &View {
        self.view.get_or_init(|| render::draw(&self.game))
    }
}

impl PartialEq for Tower {
    fn eq(&self, other: &Self) -> bool {
        self.game == other.game
    }
}
