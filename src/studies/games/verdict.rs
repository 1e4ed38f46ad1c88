//! What a point is, by the first- and second-order conditions.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use tch::Tensor;
use towerctl_learn::scalar;

use super::{Point, Rule};
use crate::tensors::{is_finite, numbers};

/// Eigenvalues that a line of text lists, of which the lowest decide.
const LISTED: usize = 6;

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// With the eigenvalues of each player's own Hessian.
    pub nash: Finding,
    /// For two players, by leader. With those of the follower's Hessian and the leader's.
    pub stackelberg: Vec<Finding>,
    /// Of gradient play. With those of J, its rows scaled by each rate over the first player's.
    pub stability: Finding,
    /// The first player's rate, below which simultaneous steps converge near a stable point.
    pub largest_rate: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub outcome: Outcome,
    /// The norm of the gradients that must be zero.
    pub residual: f64,
    /// Real and imaginary parts for each matrix that was looked at, lowest first.
    pub spectra: Vec<Vec<(f64, f64)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Holds,
    /// An eigenvalue is zero and none is negative, so second derivatives cannot tell.
    Degenerate,
    Fails,
    NotCritical,
    /// The point is critical, in a game that is too large for its Jacobian.
    Untested,
}

impl Verdict {
    /// What lies within `tolerance` of zero counts as zero.
    pub fn at(point: &Point, rates: &[f64], tolerance: f64) -> Result<Self> {
        let sizes = point.game.sizes();
        let residual = scalar(&point.form().norm());
        let finding = |spectra| Finding::new(residual, spectra, tolerance);
        if sizes.iter().sum::<usize>() > Rule::MAX_JACOBIAN {
            let (nash, stability) = (finding(Vec::new()), finding(Vec::new()));
            return Ok(Self { nash, stackelberg: Vec::new(), stability, largest_rate: None });
        }
        ensure!(is_finite(point.jacobian()), "the game Jacobian is not finite at this point");
        let scaled = point.game.spread(rates)?.unsqueeze(1) / rates[0] * point.jacobian();
        let stability = finding(vec![spectrum(&scaled)]);
        let limits = stability.spectra[0].iter().map(|(re, im)| 2.0 * re / (re * re + im * im));
        let leaders = if sizes.len() == 2 { 0..2 } else { 0..0 };
        Ok(Self {
            nash: finding(
                (0..sizes.len()).map(|own| real_spectrum(&point.block(own, own))).collect(),
            ),
            stackelberg: leaders
                .map(|leader| Finding::stackelberg(point, leader, tolerance))
                .collect(),
            largest_rate: limits.reduce(f64::min).filter(|_| stability.outcome == Outcome::Holds),
            stability,
        })
    }

    /// As in `differential Nash, stable`, `degenerate` or `none`.
    pub fn headline(&self) -> String {
        let findings = self.findings();
        let with = |outcome| findings.iter().filter(move |(_, finding)| finding.outcome == outcome);
        let mut holding: Vec<_> = with(Outcome::Holds).map(|(name, _)| name.as_str()).collect();
        if holding.is_empty() {
            let fallback = [
                (Outcome::Degenerate, "degenerate"),
                (Outcome::Untested, "critical, and too large to test"),
            ];
            let found = fallback.into_iter().find(|&(outcome, _)| with(outcome).next().is_some());
            return found.map_or("none", |(_, words)| words).to_owned();
        }
        holding.extend((self.stability.outcome == Outcome::Fails).then_some("not stable"));
        holding.join(", ")
    }

    fn findings(&self) -> Vec<(String, &Finding)> {
        let name = |leader| format!("differential Stackelberg with {leader} leading");
        let stackelberg = (1..).map(name).zip(&self.stackelberg);
        let nash = [("differential Nash".to_owned(), &self.nash)].into_iter();
        nash.chain(stackelberg).chain([("stable".to_owned(), &self.stability)]).collect()
    }
}

impl Finding {
    fn new(residual: f64, spectra: Vec<Vec<(f64, f64)>>, tolerance: f64) -> Self {
        let outcome = match spectra.iter().flatten().map(|&(real, _)| real).reduce(f64::min) {
            _ if residual > tolerance => Outcome::NotCritical,
            None => Outcome::Untested,
            Some(lowest) if lowest > tolerance => Outcome::Holds,
            Some(lowest) if lowest >= -tolerance => Outcome::Degenerate,
            Some(_) => Outcome::Fails,
        };
        Self { outcome, residual, spectra }
    }

    fn stackelberg(point: &Point, leader: usize, tolerance: f64) -> Self {
        let follower = 1 - leader;
        let mut residual = scalar(&point.interaction(follower, follower).norm());
        let mut spectra = vec![real_spectrum(&point.block(follower, follower))];
        let has_response = spectra[0].iter().all(|(real, _)| real.abs() > tolerance);
        match point.lead(leader, 0.0).ok().filter(|_| has_response) {
            Some(lead) => {
                residual = residual.hypot(scalar(&lead.total_gradient().norm()));
                let hessian =
                    if point.game.is_zero_sum() { lead.schur_complement() } else { lead.hessian() };
                spectra.push(real_spectrum(&hessian));
            }
            // Nothing is known of the leader, so this must not pass for an equilibrium.
            None if spectra[0][0].0 > tolerance => {
                return Self::new(residual, Vec::new(), tolerance);
            }
            // With no total gradient to ask, the leader's own must vanish.
            None => residual = scalar(&point.form().norm()),
        }
        Self::new(residual, spectra, tolerance)
    }
}

/// A line for each test.
impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "verdict: {}", self.headline())?;
        for (name, Finding { outcome, residual, spectra }) in self.findings() {
            let answer = match outcome {
                Outcome::Holds => "yes",
                Outcome::Degenerate => "degenerate",
                Outcome::Fails => "no",
                Outcome::NotCritical => "no, not a critical point",
                Outcome::Untested => "untested",
            };
            write!(out, "\n{name}: {answer}. Gradient {residual:.1e}")?;
            for (index, spectrum) in spectra.iter().enumerate() {
                let prefix = if index == 0 { ", eigenvalues" } else { " and" };
                write!(out, "{prefix} {}", listed(spectrum))?;
            }
        }
        self.largest_rate.map_or(Ok(()), |rate| write!(out, ", for a rate below {rate:.6}"))
    }
}

fn listed(spectrum: &[(f64, f64)]) -> String {
    let shown = spectrum.iter().take(LISTED).map(|&(real, imaginary)| match imaginary {
        0.0 => format!("{real:.6}"),
        _ => format!("{real:.6}{imaginary:+.6}i"),
    });
    let rest = (spectrum.len() > LISTED).then(|| format!("{} more", spectrum.len() - LISTED));
    format!("({})", shown.chain(rest).collect::<Vec<_>>().join(", "))
}

/// Of a symmetric matrix.
fn real_spectrum(matrix: &Tensor) -> Vec<(f64, f64)> {
    numbers(&matrix.linalg_eigvalsh("L")).into_iter().map(|real| (real, 0.0)).collect()
}

pub(super) fn spectrum(matrix: &Tensor) -> Vec<(f64, f64)> {
    let parts = numbers(&matrix.detach().linalg_eigvals().view_as_real());
    let mut spectrum: Vec<_> = parts.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    spectrum.sort_by(|left, right| left.0.total_cmp(&right.0).then(left.1.total_cmp(&right.1)));
    spectrum
}

pub(super) fn spectral_radius(matrix: &Tensor) -> f64 {
    spectrum(matrix).into_iter().map(|(real, imaginary)| real.hypot(imaginary)).fold(0.0, f64::max)
}
