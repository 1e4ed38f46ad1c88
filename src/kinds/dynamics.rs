//! `dynamics`: learning in games.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use strum::{EnumString, VariantNames};
use towerctl_run::{
    Home,
    settings::{Derived, KeyGroup, Read, Reader, parsers::*},
};

use crate::{
    DataUse, Footprint, Needs, Task,
    inputs::Reads,
    kind::{LOOP, Spec, Workload},
    problems::{GameFile, file_or},
};

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../config/games/", $name, ".toml")))),*]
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

pub(crate) const SPEC: Spec = Spec {
    summary: "follow gradient play in a game, and verify where it ends",
    fields: DynamicsTask::fields,
    omitted: &[],
    shared: &[LOOP],
    common: &["game", "rule", "rate"],
    adjustable: &["rate"],
    length: None,
    subject: Some(("game", game_names)),
    trains: None,
    read: |reader| DynamicsTask::read(reader).map(Task::Dynamics),
};

towerctl_run::settings! {
    pub struct DynamicsTask {
        pub game: GameChoice;
        pub rule: Rule;
        /// Step size: one for all players, or one for each with spaces between.
        pub rates as "rate": Vec<f64> = "0.1", reals(1e-12..=1e6);
        /// Step k has the rate divided by k to this power. One for all players, or one for each.
        pub rate_decays as "rate_decay": Vec<f64> = "0", reals(0.0..=1.0);
        /// Every parameter with spaces between, or auto (the game's own), random or equilibrium.
        pub start: Opening = "auto", opening;
        /// A gradient or an eigenvalue within this of zero counts as zero.
        pub tolerance: f64 = "1e-6", real(0.0..=1.0);
    };

    pub struct GameKeys {
        /// One of docs/games.md, such as quadratic, matrix or soccer, or the path of a .toml file.
        game: String = "quadratic", file_or(&game_names());
        /// Players in the game hunters.
        count as "hunter_count": usize = "2", whole(1..=4);
        /// Side of its grid.
        side as "hunting_side": usize = "3", whole(2..=7);
    };

    pub struct RuleKeys {
        /// One of docs/games.md, such as simultaneous, extragradient, stackelberg, lola or
        /// competitive.
        rule: Rule = "simultaneous", choice;
        /// Of the rules momentum and nesterov. It may be negative.
        momentum: f64 = "0.5", real(-1.0..=1.0);
        /// The player who leads under the rule stackelberg: 1 or 2.
        leader: usize = "1", whole(1..=2);
        /// Added to the follower's Hessian by the rules stackelberg and implicit-conjecture.
        regularization: f64 = "0.0", real(0.0..=1e12);
        /// Weight of the second term of the rules consensus, sga and aligned-sga.
        weight as "adjustment": f64 = "1.0", real(-1e6..=1e6);
    };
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

fn game_names() -> Vec<&'static str> {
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
}

impl Derived for Rule {
    type Keys = RuleKeys;

    fn derive(keys: RuleKeys, _: &Reader) -> Read<Self> {
        let RuleKeys { rule, momentum, leader, regularization, weight } = keys;
        Ok(match rule {
            Self::Momentum { .. } => Self::Momentum { momentum },
            Self::Nesterov { .. } => Self::Nesterov { momentum },
            Self::Stackelberg { .. } => Self::Stackelberg { leader: leader - 1, regularization },
            Self::ImplicitConjecture { .. } => Self::ImplicitConjecture { regularization },
            Self::Consensus { .. } => Self::Consensus { weight },
            Self::Sga { .. } => Self::Sga { weight },
            Self::AlignedSga { .. } => Self::AlignedSga { weight },
            plain => plain,
        })
    }
}

impl Derived for GameChoice {
    type Keys = GameKeys;

    fn derive(GameKeys { game, count, side }: GameKeys, reader: &Reader) -> Read<Self> {
        let states = Formula::hunting_states(count, side);
        let excess = format!(
            "with {count} hunters that is {states} states, of at most {}. Lower it or hunter_count",
            Formula::MAX_STATES
        );
        reader.require(states <= Formula::MAX_STATES, "hunting_side", &excess)?;

        Ok(match (FILES.iter().find(|(known, _)| *known == game), game.parse()) {
            (Some((_, source)), _) => Self::BuiltIn(source),
            (_, Ok(Formula::Hunters { .. })) => Self::Formula(Formula::Hunters { count, side }),
            (_, Ok(formula)) => Self::Formula(formula),
            _ => Self::File(game.into()),
        })
    }
}

impl DynamicsTask {
    /// Refuses a game whose players have these numbers of parameters, if the settings do not fit it.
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
}

impl Workload for DynamicsTask {
    fn needs(&self) -> Needs<'_> {
        Needs {
            gpu: false,
            rate: None,
            checkpoints: Reads::Nothing,
            game: None,
            env: None,
            data: DataUse::None,
            problem_file: match &self.game {
                GameChoice::File(path) => Some(path),
                _ => None,
            },
        }
    }

    fn check(&self, _: &Home) -> Result<Vec<String>> {
        let sizes = match &self.game {
            GameChoice::BuiltIn(source) => GameFile::parse(source)?.sizes(),
            GameChoice::File(path) => GameFile::read(path)?.sizes(),
            GameChoice::Formula(formula) => formula.sizes(),
        };
        self.check(&sizes).map(|()| Vec::new())
    }

    fn footprint(&self, _: Option<&Path>) -> Result<Option<Footprint>> {
        Ok(None)
    }
}

fn opening(text: &str) -> Result<Opening, String> {
    match text {
        "random" => Ok(Opening::Random),
        "equilibrium" => Ok(Opening::Equilibrium),
        _ if is_unset(text) => Ok(Opening::Usual),
        _ => (reals(-1e9..=1e9)(text).map(Opening::Point))
            .map_err(|numbers| format!("auto, random, equilibrium or {numbers}")),
    }
}
