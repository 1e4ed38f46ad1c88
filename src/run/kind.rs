//! The kinds of job, and the phases of the recipe that are made of them.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Demos,
    Classifier,
    Clone,
    Finetune,
    Ppo,
    Gail,
    Eval,
    Dqn,
    DecisionFocused,
    Dynamics,
    /// A command of the user's.
    Exec,
    /// Weights or a log brought from elsewhere. It never runs.
    Import,
}

impl Kind {
    /// The kinds that `towerctl-train` runs, which are the ones that `start` offers.
    pub fn startable() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|kind| !matches!(kind, Self::Exec | Self::Import))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The setting that says what the job works on. Presets have a table for each of its values.
    pub fn subject_key(self) -> Option<&'static str> {
        match self {
            Self::Dqn => Some("problem"),
            Self::DecisionFocused => Some("domain"),
            Self::Dynamics => Some("game"),
            _ => None,
        }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::Demos => "record scripted demonstrations and labels on the built-in tower",
            Self::Classifier => "learn to name the objects in a frame",
            Self::Clone => "learn a prior by imitating the recordings",
            Self::Finetune => "improve a policy with PPO while staying close to the prior",
            Self::Ppo => "learn a policy with plain PPO",
            Self::Gail => "fine-tune with an extra reward for playing like the recordings",
            Self::Eval => "score a policy on seeds that training never saw",
            Self::Dqn => "learn action values by deep Q-learning",
            Self::DecisionFocused => "learn an MDP's missing parameters through its solver",
            Self::Dynamics => "follow gradient play in a game, and verify where it ends",
            Self::Exec => "supervise any command",
            Self::Import => "weights or a log brought from elsewhere",
        }
    }
}

/// A step of the recipe, in the order that they run.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    Demos,
    Classifier,
    Clone,
    Low,
    Tail,
    Eval,
}

impl Phase {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Demos => Kind::Demos,
            Self::Classifier => Kind::Classifier,
            Self::Clone => Kind::Clone,
            Self::Low | Self::Tail => Kind::Finetune,
            Self::Eval => Kind::Eval,
        }
    }

    /// The phases that must be done before this one starts.
    pub fn needs(self) -> &'static [Self] {
        match self {
            Self::Demos => &[],
            Self::Classifier => &[Self::Demos],
            Self::Clone => &[Self::Classifier],
            Self::Low | Self::Tail => &[Self::Clone],
            Self::Eval => &[Self::Low, Self::Tail],
        }
    }

    /// The tag under which later phases find this one's result.
    pub fn tag(self) -> Option<&'static str> {
        match self {
            Self::Demos | Self::Eval => None,
            Self::Classifier => Some("classifier"),
            Self::Clone => Some("prior"),
            Self::Low => Some("low"),
            Self::Tail => Some("tail"),
        }
    }
}
