//! The settings of learning in games. config/full.toml says what each one means.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use strum::{EnumString, VariantNames};

use super::{
    Shared,
    reader::{Read, Reader, choice, file_or, real, reals, whole},
};
use crate::problems::GameFile;

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../config/games/", $name, ".toml")))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "quadratic",
    "bilinear",
    "zero-sum",
    "potential",
    "oligopoly",
    "tandem",
    "linear-quadratic",
    "lq-zero-sum",
    "lq-repelling",
    "lqr",
    "matrix",
    "polymatrix",
    "time-varying"
];

#[derive(Clone, Debug, PartialEq)]
pub struct DynamicsTask {
    pub game: GameChoice,
    pub rule: Rule,
    /// One for each player, or one for all.
    pub rates: Vec<f64>,
    pub rate_decays: Vec<f64>,
    pub start: Opening,
    pub tolerance: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GameChoice {
    /// The text of one of config/games.
    BuiltIn(&'static str),
    File(PathBuf),
    Formula(Formula),
}

/// The games that no matrices describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Formula {
    GeneralSum,
    Soccer,
    Hunters { count: usize, side: usize },
    Optimisation,
    Regression,
    Classification,
    Adversarial,
}

/// Each is x ← x - η·v, for a field v of its own. docs/games.md has the formulas.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Simultaneous,
    Alternating,
    Momentum {
        momentum: f64,
    },
    Nesterov {
        momentum: f64,
    },
    Optimistic,
    Extragradient,
    /// `leader` counts from 0. `regularization` is added to the follower's Hessian.
    Stackelberg {
        leader: usize,
        regularization: f64,
    },
    ImplicitConjecture {
        regularization: f64,
    },
    Consensus {
        weight: f64,
    },
    Sga {
        weight: f64,
    },
    AlignedSga {
        weight: f64,
    },
    Lookahead,
    Lola,
    Sos,
    Competitive,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    /// The game's own, or else zero.
    Usual,
    /// The same, plus standard normal noise from the seed.
    Random,
    Equilibrium,
    Point(Vec<f64>),
}

pub(super) fn game_names() -> Vec<&'static str> {
    FILES.iter().map(|&(name, _)| name).chain(Formula::VARIANTS.iter().copied()).collect()
}

impl Formula {
    /// Points in the synthetic data sets.
    pub const SAMPLES: usize = 64;
    const MAX_STATES: usize = 4000;

    /// How many parameters each player has.
    pub fn sizes(self) -> Vec<usize> {
        match self {
            Self::GeneralSum => vec![1, 1],
            // A logit for each of 56 states and each action but the last.
            Self::Soccer => vec![56 * 4; 2],
            Self::Hunters { count, side } => vec![Self::hunting_states(count, side) * 3; count],
            Self::Optimisation => vec![2],
            Self::Regression | Self::Classification => vec![3],
            Self::Adversarial => vec![3, 2 * Self::SAMPLES],
        }
    }

    fn hunting_states(count: usize, side: usize) -> usize {
        side * side * (side * side - 1).pow(count as u32)
    }
}

impl Rule {
    /// Rows of the game Jacobian take a backward pass each, which limits the size of a game.
    pub const MAX_JACOBIAN: usize = 1000;

    /// Refuses a game that the rule is not defined for.
    pub fn check(self, sizes: &[usize]) -> Result<()> {
        use Rule::*;
        let (players, total) = (sizes.len(), sizes.iter().sum::<usize>());
        if let Stackelberg { .. } | ImplicitConjecture { .. } = self {
            ensure!(players == 2, "this rule is for two players, and the game has {players}");
        }
        let is_first_order = matches!(
            self,
            Simultaneous
                | Alternating
                | Momentum { .. }
                | Nesterov { .. }
                | Optimistic
                | Extragradient
        );
        ensure!(
            is_first_order || total <= Self::MAX_JACOBIAN,
            "this rule needs the game Jacobian, which is limited to {} parameters, and the game has {total}",
            Self::MAX_JACOBIAN
        );
        Ok(())
    }

    fn read(reader: &Reader) -> Read<Self> {
        let momentum = reader.get("momentum", real(-1.0..=1.0))?;
        let leader = reader.get("leader", whole(1..=2_usize))? - 1;
        let regularization = reader.get("regularization", real(0.0..=1e12))?;
        let weight = reader.get("adjustment", real(-1e6..=1e6))?;
        Ok(match reader.get("rule", choice)? {
            Self::Momentum { .. } => Self::Momentum { momentum },
            Self::Nesterov { .. } => Self::Nesterov { momentum },
            Self::Stackelberg { .. } => Self::Stackelberg { leader, regularization },
            Self::ImplicitConjecture { .. } => Self::ImplicitConjecture { regularization },
            Self::Consensus { .. } => Self::Consensus { weight },
            Self::Sga { .. } => Self::Sga { weight },
            Self::AlignedSga { .. } => Self::AlignedSga { weight },
            plain => plain,
        })
    }
}

impl DynamicsTask {
    /// Reads the game, and refuses it if the other settings do not fit it.
    pub(super) fn check_game(&self) -> Result<()> {
        self.check(&match &self.game {
            GameChoice::BuiltIn(source) => GameFile::parse(source)?.sizes(),
            GameChoice::File(path) => GameFile::read(path)?.sizes(),
            GameChoice::Formula(formula) => formula.sizes(),
        })
    }

    pub fn check(&self, sizes: &[usize]) -> Result<()> {
        let (players, total) = (sizes.len(), sizes.iter().sum::<usize>());
        for (key, count) in [("rate", self.rates.len()), ("rate_decay", self.rate_decays.len())] {
            ensure!(
                count == 1 || count == players,
                "{key} has {count} numbers for {players} players"
            );
        }
        if let Opening::Point(point) = &self.start {
            ensure!(
                point.len() == total,
                "start must have the length {total}, not {}",
                point.len()
            );
        }
        self.rule.check(sizes)
    }

    pub(super) fn read(reader: &Reader, shared: &Shared) -> Read<Self> {
        reader.require(shared.from.is_none(), "from", "a game has no weights, so set start")?;
        let opening = |text: &str| match text {
            "random" => Ok(Opening::Random),
            "equilibrium" => Ok(Opening::Equilibrium),
            _ => (reals(-1e9..=1e9)(text).map(Opening::Point))
                .map_err(|numbers| format!("auto, random, equilibrium or {numbers}")),
        };
        Ok(Self {
            game: Self::read_game(reader)?,
            rule: Rule::read(reader)?,
            rates: reader.get("rate", reals(1e-12..=1e6))?,
            rate_decays: reader.get("rate_decay", reals(0.0..=1.0))?,
            start: reader.optional("start", opening)?.unwrap_or(Opening::Usual),
            tolerance: reader.get("tolerance", real(0.0..=1.0))?,
        })
    }

    fn read_game(reader: &Reader) -> Read<GameChoice> {
        let count = reader.get("hunter_count", whole(1..=4))?;
        let side = reader.get("hunting_side", whole(2..=7))?;
        let states = Formula::hunting_states(count, side);
        let excess = format!(
            "with {count} hunters that is {states} states, of at most {}. Lower it or hunter_count",
            Formula::MAX_STATES
        );
        reader.require(states <= Formula::MAX_STATES, "hunting_side", &excess)?;

        let name = reader.get("game", file_or(&game_names()))?;
        Ok(match (FILES.iter().find(|(known, _)| *known == name), name.parse()) {
            (Some((_, source)), _) => GameChoice::BuiltIn(source),
            (_, Ok(Formula::Hunters { .. })) => {
                GameChoice::Formula(Formula::Hunters { count, side })
            }
            (_, Ok(formula)) => GameChoice::Formula(formula),
            _ => GameChoice::File(reader.text("game").into()),
        })
    }
}
