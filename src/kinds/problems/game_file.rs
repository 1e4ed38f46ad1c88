//! A game that is given by its matrices. The built-in ones in config/games have this form too.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};

const MAX_PLAYERS: usize = 16;
const MAX_PARAMETERS: usize = 1000;
/// The cost takes a linear system with the square of this many unknowns.
const MAX_STATES: usize = 20;

/// By rows.
pub type Matrix = Vec<Vec<f64>>;
/// By the number of a player, counted from 1.
type ByPlayer = BTreeMap<usize, Matrix>;

#[derive(Clone, Debug, PartialEq)]
pub struct GameFile {
    pub costs: Costs,
    /// The second player's cost is the first's negative, and is not written down.
    pub zero_sum: bool,
    pub start: Option<Vec<f64>>,
    /// Points near equilibria, from which Newton's method finds those.
    pub equilibria: Vec<Vec<f64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Costs {
    Quadratic(Vec<QuadraticCost>),
    /// z' = Az + ΣBu, from a state whose second moment is `initial`.
    LinearQuadratic {
        a: Matrix,
        initial: Option<Matrix>,
        players: Vec<Controller>,
    },
    /// The logits are `sharpness` times the parameters, and the swings repeat after `period` steps.
    Matrix {
        sharpness: f64,
        period: Option<f64>,
        players: Vec<Mixer>,
    },
}

/// xᵀQx / 2 + bᵀx, where x holds every player's parameters.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuadraticCost {
    pub size: usize,
    pub quadratic: Option<Matrix>,
    pub linear: Option<Vec<f64>>,
}

/// It plays u = -Kz, and pays zᵀQz and uᵀRu for each player's u at every step.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Controller {
    pub b: Matrix,
    pub q: Option<Matrix>,
    #[serde(default)]
    pub r: ByPlayer,
}

/// It plays a mixture of actions. Its matrices have a row for each of its own.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mixer {
    pub actions: usize,
    #[serde(default)]
    pub against: ByPlayer,
    /// Added to `against`, times the sine of the time.
    #[serde(default)]
    pub swing: ByPlayer,
    /// Weights of ‖x‖² / 2 and of Σπ·log π, one for each player's x or π.
    pub ridge: Option<Vec<f64>>,
    pub entropy: Option<Vec<f64>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Form {
    Quadratic,
    LinearQuadratic,
    Matrix,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<Player> {
    r#type: Form,
    #[serde(default)]
    zero_sum: bool,
    start: Option<Vec<f64>>,
    #[serde(default)]
    equilibria: Vec<Vec<f64>>,
    a: Option<Matrix>,
    initial: Option<Matrix>,
    sharpness: Option<f64>,
    period: Option<f64>,
    player: Vec<Player>,
}

impl GameFile {
    pub fn read(path: &Path) -> Result<Self> {
        super::read_text(path, Self::parse)
    }

    pub fn parse(source: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Heading {
            r#type: Form,
        }
        match super::parse_toml::<Heading>(source)?.r#type {
            Form::Quadratic => Self::of(source, |file| Ok(Costs::Quadratic(file.player))),
            Form::LinearQuadratic => Self::of(source, |Document { a, initial, player, .. }| {
                let a = a.context("it lacks a, the matrix by which the state moves")?;
                Ok(Costs::LinearQuadratic { a, initial, players: player })
            }),
            Form::Matrix => Self::of(source, |Document { sharpness, period, player, .. }| {
                Ok(Costs::Matrix { sharpness: sharpness.unwrap_or(1.0), period, players: player })
            }),
        }
    }

    /// How many parameters each player has.
    pub fn sizes(&self) -> Vec<usize> {
        match &self.costs {
            Costs::Quadratic(players) => players.iter().map(|player| player.size).collect(),
            Costs::LinearQuadratic { a, players, .. } => {
                players.iter().map(|player| player.controls() * a.len()).collect()
            }
            // The last logit is fixed at 0, or no Hessian could be definite.
            Costs::Matrix { players, .. } => {
                players.iter().map(|player| player.actions.saturating_sub(1)).collect()
            }
        }
    }

    fn of<Player: DeserializeOwned>(
        source: &str,
        costs: impl FnOnce(Document<Player>) -> Result<Costs>,
    ) -> Result<Self> {
        let file: Document<Player> = super::parse_toml(source)?;
        let controls = file.a.is_some() || file.initial.is_some();
        let mixes = file.sharpness.is_some() || file.period.is_some();
        ensure!(!controls || file.r#type == Form::LinearQuadratic, "this type has no a or initial");
        ensure!(!mixes || file.r#type == Form::Matrix, "this type has no sharpness or period");
        let zero_sum = file.zero_sum;
        let start = file.start.clone();
        let equilibria = file.equilibria.clone();
        let game = Self { costs: costs(file)?, zero_sum, start, equilibria };
        game.check()?;
        Ok(game)
    }

    fn check(&self) -> Result<()> {
        let sizes = self.sizes();
        let total = sizes.iter().fold(0_usize, |total, &size| total.saturating_add(size));
        ensure!((1..=MAX_PLAYERS).contains(&sizes.len()), "a game has 1 to {MAX_PLAYERS} players");
        ensure!(total <= MAX_PARAMETERS, "a game has at most {MAX_PARAMETERS} parameters");
        ensure!(!self.zero_sum || sizes.len() == 2, "a zero-sum game has two players");
        if let Costs::LinearQuadratic { a, initial, .. } = &self.costs {
            ensure!((1..=MAX_STATES).contains(&a.len()), "a must have 1 to {MAX_STATES} rows");
            check_matrix("a", a, [a.len(); 2])?;
            initial
                .iter()
                .try_for_each(|initial| check_matrix("initial", initial, [a.len(); 2]))?;
        } else if let Costs::Matrix { sharpness, period, .. } = self.costs {
            let is_positive = |value: f64| value.is_finite() && value > 0.0;
            ensure!(
                period.into_iter().chain([sharpness]).all(is_positive),
                "sharpness and period must be above 0"
            );
        }
        for (index, &size) in sizes.iter().enumerate() {
            let check = || {
                ensure!(size > 0, "it has nothing to choose");
                match (self.check_player(index, total)?, self.zero_sum && index == 1) {
                    (true, true) => bail!("in a zero-sum game its cost follows from the first's"),
                    (false, false) => bail!("it has no cost"),
                    _ => Ok(()),
                }
            };
            check().with_context(|| format!("player {}", index + 1))?;
        }
        self.start.iter().try_for_each(|start| check_list("start", start, total))?;
        self.equilibria.iter().try_for_each(|point| check_list("each of equilibria", point, total))
    }

    /// Returns whether the player has a cost written down.
    fn check_player(&self, index: usize, total: usize) -> Result<bool> {
        match &self.costs {
            Costs::Quadratic(players) => {
                let QuadraticCost { quadratic, linear, .. } = &players[index];
                quadratic
                    .iter()
                    .try_for_each(|rows| check_matrix("quadratic", rows, [total; 2]))?;
                linear.iter().try_for_each(|linear| check_list("linear", linear, total))?;
                Ok(quadratic.is_some() || linear.is_some())
            }
            Costs::LinearQuadratic { a, players, .. } => {
                let own @ Controller { b, q, r } = &players[index];
                check_matrix("b", b, [a.len(), own.controls()])?;
                q.iter().try_for_each(|q| check_matrix("q", q, [a.len(); 2]))?;
                check_by_player("r", r, players, |other| [other.controls(); 2])?;
                Ok(q.is_some() || !r.is_empty())
            }
            Costs::Matrix { period, players, .. } => {
                let Mixer { actions, against, swing, ridge, entropy } = &players[index];
                for (name, matrices) in [("against", against), ("swing", swing)] {
                    ensure!(!matrices.contains_key(&(index + 1)), "{name} names the player itself");
                    check_by_player(name, matrices, players, |other| [*actions, other.actions])?;
                }
                ensure!(swing.is_empty() || period.is_some(), "a swing needs a period");
                for (name, weights) in [("ridge", ridge), ("entropy", entropy)] {
                    weights.iter().try_for_each(|each| check_list(name, each, players.len()))?;
                }
                Ok(against.len() + swing.len() > 0 || ridge.is_some() || entropy.is_some())
            }
        }
    }
}

impl Controller {
    pub fn controls(&self) -> usize {
        self.b.first().map_or(0, Vec::len)
    }
}

fn check_by_player<Player>(
    name: &str,
    matrices: &ByPlayer,
    players: &[Player],
    shape: impl Fn(&Player) -> [usize; 2],
) -> Result<()> {
    matrices.iter().try_for_each(|(&number, matrix)| {
        let other = number.checked_sub(1).and_then(|index| players.get(index));
        let other = other.with_context(|| format!("{name}.{number}: there is no such player"))?;
        check_matrix(&format!("{name}.{number}"), matrix, shape(other))
    })
}

fn check_matrix(name: &str, matrix: &Matrix, [rows, columns]: [usize; 2]) -> Result<()> {
    let found = matrix.len();
    ensure!(
        found == rows,
        "{name} must be {rows}x{columns}, and the number of its rows is {found}"
    );
    matrix.iter().try_for_each(|row| check_list(&format!("each row of {name}"), row, columns))
}

fn check_list(name: &str, list: &[f64], length: usize) -> Result<()> {
    ensure!(list.len() == length, "{name} must have the length {length}, not {}", list.len());
    ensure!(list.iter().all(|value| value.is_finite()), "{name} must be finite");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUADRATIC: &str = include_str!("../../../config/games/quadratic.toml");
    const CONTROL: &str = include_str!("../../../config/games/linear-quadratic.toml");
    const PENNIES: &str = include_str!("../../../config/games/time-varying.toml");

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", QUADRATIC.replace('\n', "\r\n").replace("-4", "-4e0"));
        assert_eq!(GameFile::parse(&windows).unwrap(), GameFile::parse(QUADRATIC).unwrap());
    }

    #[test]
    fn shapes_that_do_not_fit_name_their_place() {
        for (source, right, wrong, expected) in [
            (QUADRATIC, "[[2, 1], [1, 1]]", "[[2, 1]]", "player 1: quadratic must be 2x2"),
            (QUADRATIC, "[-1, 3]", "[3]", "player 2: each row of quadratic must have the length 2"),
            (QUADRATIC, "[0, -2]", "[0, nan]", "player 2: linear must be finite"),
            (QUADRATIC, "start = [1, 0]", "start = [1]", "start must have the length 2, not 1"),
            (QUADRATIC, "start", "zero_sum = true\nstart", "follows from the first's"),
            (QUADRATIC, "start", "period = 3\nstart", "no sharpness or period"),
            (QUADRATIC, "linear =", "liner =", "unknown field `liner`"),
            (CONTROL, "b = [[0.5]]", "b = [[0.5], [1]]", "player 2: b must be 1x1"),
            (CONTROL, "r.2", "r.3", "r.3: there is no such player"),
            (PENNIES, "period", "# period", "a swing needs a period"),
            (PENNIES, "actions = 2", "actions = 3", "against.2 must be 3x2"),
        ] {
            let error = GameFile::parse(&source.replacen(right, wrong, 1)).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{error:#}");
        }
    }
}
