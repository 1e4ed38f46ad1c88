//! Linear dynamics with quadratic costs, in which the players choose their feedback gains.

use anyhow::{Result, ensure};
use tch::Tensor;
use towerctl_kinds::problems::{Controller, Matrix};

use crate::{
    games::verdict::spectral_radius,
    tensors::{identity, is_finite},
};

/// f_i = tr((Q_i + ΣK_jᵀR_ijK_j)·Σ), where Σ = Σ₀ + FΣFᵀ and F = A - ΣB_jK_j.
pub fn costs(
    a: &Matrix,
    initial: Option<&Matrix>,
    players: Vec<Controller>,
) -> impl Fn(&[Tensor], u64) -> Result<Vec<Tensor>> + use<> {
    let side = a.len() as i64;
    let a = Tensor::from_slice2(a);
    let initial = initial.map_or_else(|| identity(side), |initial| Tensor::from_slice2(initial));
    move |vectors, _| {
        let gains: Vec<_> = vectors.iter().map(|vector| vector.view([-1, side])).collect();
        let push =
            |(player, gain): (&Controller, &Tensor)| Tensor::from_slice2(&player.b).matmul(gain);
        let closed_loop = &a - players.iter().zip(&gains).map(push).sum::<Tensor>();
        let radius =
            if is_finite(&closed_loop) { spectral_radius(&closed_loop) } else { f64::INFINITY };
        ensure!(
            radius < 1.0,
            "the gains are outside the stable set: the closed loop has the spectral radius \
             {radius:.3}, so every cost is infinite. Try a lower rate or another start"
        );
        let system = identity(side * side) - closed_loop.kron(&closed_loop);
        let moment = Tensor::linalg_solve(&system, &initial.view([-1]), true).view([side, side]);
        let cost = |player: &Controller| {
            let effort = player.r.iter().map(|(number, r)| {
                gains[number - 1].tr().matmul(&Tensor::from_slice2(r)).matmul(&gains[number - 1])
            });
            let weights = player.q.iter().map(|q| Tensor::from_slice2(q)).chain(effort);
            weights.map(|weight| weight.matmul(&moment).trace()).sum()
        };
        Ok(players.iter().map(cost).collect())
    }
}
