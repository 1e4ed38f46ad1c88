//! The recipe's networks as data, and what a checkpoint says that it holds.

mod exchange;
mod layout;

pub use exchange::{ImportedWeights, export};
pub use layout::Layer;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::{Game, Kind, Settings};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub kind: Kind,
    /// Floors of the two games are not comparable.
    pub game: Game,
    /// Which of the recipe's networks it holds, if any.
    pub model: Option<Model>,
}

impl Contents {
    pub fn of(settings: &Settings, model: Option<Model>) -> Self {
        let game = settings.task.needs().game.unwrap_or(Game::Builtin);
        Self { kind: settings.kind(), game, model }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    pub role: ModelRole,
    pub network: Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ModelRole {
    Classifier,
    Policy,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    Fixup,
    Impala,
    Small,
}
