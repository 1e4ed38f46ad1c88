//! The update rules. Each is x ← x - η·v, for a field v of its own.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;
use towerctl_learn::scalar;

use super::{Game, Point, Rule};
use crate::tensors::{identity, numbers, solve};

/// Play that goes this far from the origin is not coming back.
const DIVERGED: f64 = 1e12;

/// The players on their way through a game.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learner {
    pub x: Vec<f64>,
    pub steps: u64,
    /// The last velocity or game form, for the rules that keep one.
    memory: Option<Vec<f64>>,
}

impl Learner {
    pub fn new(start: &[f64]) -> Self {
        Self { x: start.to_vec(), steps: 0, memory: None }
    }

    pub(super) fn remembers(&self) -> bool {
        self.memory.is_some()
    }

    /// Returns ‖v‖. `rates` has one for each player, or one for all.
    pub fn step(&mut self, game: &Game, rule: Rule, rates: &[f64]) -> Result<f64> {
        rule.check(game.sizes())?;
        let rates = game.spread(rates)?;
        let field = self.field(game, rule, &rates)?;
        let moved = Tensor::from_slice(&self.x) - rates * &field;
        ensure!(
            scalar(&moved.norm()) < DIVERGED,
            "the players have diverged, to more than {DIVERGED:e} from the origin. Try a lower \
             rate or another rule"
        );
        self.x = numbers(&moved);
        self.steps += 1;
        Ok(scalar(&field.norm()))
    }

    fn field(&mut self, game: &Game, rule: Rule, rates: &Tensor) -> Result<Tensor> {
        let here = game.at(&self.x, self.steps)?;
        let x = Tensor::from_slice(&self.x);
        let g = here.form();
        let step = self.steps;
        let form_after =
            |field: &Tensor| game.at(&numbers(&(&x - rates * field)), step).map(|it| it.form());
        let remembered = self.memory.as_deref().map(Tensor::from_slice);
        Ok(match rule {
            Rule::Simultaneous => g,
            Rule::Alternating => {
                let field = g.zeros_like();
                for (player, mut own) in game.split(&field).into_iter().enumerate() {
                    own.copy_(&game.split(&form_after(&field)?)[player]);
                }
                field
            }
            Rule::Momentum { momentum } | Rule::Nesterov { momentum } => {
                let carried = remembered.unwrap_or_else(|| g.zeros_like()) * momentum;
                let looks_ahead = matches!(rule, Rule::Nesterov { .. });
                let velocity = if looks_ahead { form_after(&carried)? } else { g } + carried;
                self.memory = Some(numbers(&velocity));
                velocity
            }
            Rule::Optimistic => {
                self.memory = Some(numbers(&g));
                &g * 2.0 - remembered.unwrap_or(g)
            }
            Rule::Extragradient => form_after(&g)?,
            Rule::Stackelberg { leader, regularization } => {
                let total = here.lead(leader, regularization)?.total_gradient();
                let mut parts = game.split(&g);
                parts[leader] = total;
                Tensor::cat(&parts, 0)
            }
            Rule::ImplicitConjecture { regularization } => {
                let total =
                    |player| here.lead(player, regularization).map(|lead| lead.total_gradient());
                Tensor::cat(&[total(0)?, total(1)?], 0)
            }
            Rule::Consensus { weight } => g.matmul(here.jacobian()) * weight + g,
            Rule::Sga { weight } => rotation(&here) * weight + g,
            Rule::AlignedSga { weight } => {
                let uphill = g.matmul(here.jacobian());
                let rotation = rotation(&here);
                let agreement =
                    scalar(&(g.dot(&uphill) * rotation.dot(&uphill))) / self.x.len() as f64;
                rotation * (weight * (agreement + 0.1).signum()) + g
            }
            Rule::Lookahead => lookahead(&here, rates),
            Rule::Lola => lookahead(&here, rates) - shaping(&here, rates),
            Rule::Sos => {
                let (plain, shaping) = (lookahead(&here, rates), shaping(&here, rates));
                let opposition = scalar(&shaping.dot(&plain));
                let size = scalar(&g.norm());
                let aligned = if opposition > 0.0 {
                    0.5 * scalar(&plain.dot(&plain)) / opposition
                } else {
                    1.0
                };
                let settling = if size < 0.1 { size * size } else { 1.0 };
                plain - shaping * aligned.min(settling)
            }
            Rule::Competitive => {
                let matrix = identity(self.x.len() as i64) + here.cross_jacobian() * rates;
                solve(&matrix, &g)
                    .context("the competitive step has no solution. Try a lower rate")?
            }
        })
    }
}

/// Aᵀg, where A is the antisymmetric part of J.
fn rotation(here: &Point) -> Tensor {
    here.form().matmul(&(here.jacobian() - here.jacobian().tr())) / 2.0
}

/// Each player's gradient after the others' next steps, to first order.
fn lookahead(here: &Point, rates: &Tensor) -> Tensor {
    here.form() - here.cross_jacobian().matmul(&(rates * here.form()))
}

/// η·χ: how each player's cost changes through what the others learn from its move.
fn shaping(here: &Point, rates: &Tensor) -> Tensor {
    let cross = here.game.split(&here.cross_jacobian());
    let players = here.game.sizes().len();
    let own = |(player, column): (usize, Tensor)| {
        let slopes: Vec<_> = (0..players).map(|mover| here.interaction(player, mover)).collect();
        (Tensor::cat(&slopes, 0) * rates).matmul(&column)
    };
    Tensor::cat(&cross.into_iter().enumerate().map(own).collect::<Vec<_>>(), 0)
}
