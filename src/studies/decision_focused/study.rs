//! One instance's way from θ through the solver to its scores, and the gradient back.

use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_learn::{Generator, stream};
use towerctl_run::{
    problems::Habit,
    settings::{self, Backprop, DecisionTask},
};

use super::{
    domains::{Domain, Gridworld, Snares, Tuberculosis},
    episodes::Arena,
    implicit::Implicit,
    instances::Instance,
    off_policy::Estimate,
    solvers::{DeepSolver, Solver, TabularSolver},
};
use crate::tensors::{gradient, number};

pub struct Study {
    pub task: DecisionTask,
    pub domain: Rc<dyn Domain>,
    pub solver: Box<dyn Solver>,
}

/// Both are differentiable, by θ and by the solver's weights.
pub struct Assessment {
    pub loss: Tensor,
    /// The soft policy's off-policy evaluation.
    pub soft: Tensor,
}

impl Study {
    pub fn new(task: &DecisionTask, habits: &[Habit], seed: u64) -> Result<Self> {
        let domain: Rc<dyn Domain> = match task.domain {
            settings::Domain::Gridworld => Rc::new(Gridworld::new(task.size)),
            settings::Domain::Snare => Rc::new(Snares { sites: task.size }),
            settings::Domain::Tb => Rc::new(Tuberculosis {
                count: task.size,
                patients: task.patients.clone(),
                habits: habits.to_vec(),
            }),
        };
        let solver: Box<dyn Solver> = match task.domain {
            settings::Domain::Gridworld => Box::new(TabularSolver {
                world: Gridworld::new(task.size),
                discount: task.discount,
            }),
            _ => Box::new(DeepSolver::new(Rc::clone(&domain), task, seed)?),
        };
        Ok(Self { task: task.clone(), domain, solver })
    }

    /// The logged episodes are read under `theta`, so the truth does not leak in through beliefs.
    pub fn assess(&self, instance: &Instance, theta: &Tensor, weights: &Tensor) -> Assessment {
        let (logged, task) = (&instance.logged, &self.task);
        let reading = logged.read(&*self.domain, theta);
        let action_values = self.solver.action_values(weights, &reading.observations);
        let log_policy = logged.taken(&(action_values * task.softness).log_softmax(2, None));
        Assessment {
            loss: logged.predictive_loss(&reading),
            soft: Estimate::of(&log_policy, logged, task.discount, task.ratio_guard)
                .penalised(task.ess_weight),
        }
    }

    /// The greedy policy's mean return in the true MDP, always with the same luck.
    pub fn strict(&self, instance: &Instance, theta: &Tensor, weights: &Tensor) -> f64 {
        // The grid world has no luck, so one episode tells all.
        let (episodes, discount) = match self.task.domain {
            settings::Domain::Gridworld => (1, self.task.discount),
            _ => (100, 1.0),
        };
        let (played, _) =
            self.arena(&instance.truth, theta).play(episodes, &mut stream(0, 5), |seen| {
                let values = self.solver.action_values(weights, &seen.unsqueeze(0));
                values.argmax(2, false).one_hot(values.size()[2]).to_kind(Kind::Double)
            });
        number(&(played.discounts(discount) * &played.rewards).sum(None)) / episodes as f64
    }

    /// A number whose gradient in θ is that of -`soft`, both directly and through the solver.
    pub fn decision_loss(
        &self,
        backprop: Backprop,
        soft: &Tensor,
        (theta, weights): (&Tensor, &Tensor),
        generator: &mut Generator,
    ) -> Tensor {
        let (solver, DecisionTask { softness, discount, rollouts, .. }) =
            (&*self.solver, &self.task);
        let policy = |seen: &Tensor| solver.policy(weights, *softness, seen);
        let (rollouts, _) = &self.arena(theta, theta).play(*rollouts, generator, policy);
        let reading = &rollouts.read(&*self.domain, theta);
        let (softness, discount) = (*softness, *discount);
        let implicit =
            Implicit { backprop, damping: 1.0, solver, softness, discount, rollouts, reading };
        implicit.surrogate(weights, &-gradient(soft, weights)) - soft
    }

    fn arena<'a>(&'a self, truth: &'a Tensor, belief: &'a Tensor) -> Arena<'a> {
        Arena { domain: &*self.domain, truth, belief, horizon: self.task.horizon }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        decision_focused::{instances, quick_task},
        tensors::{assert_near, finite_differences, normals, numbers, variable},
    };

    #[test]
    fn in_each_domain_the_gradients_of_the_evaluation_and_the_loss_match_finite_differences() {
        // The solver's weights: a table, or a network from 2 through 64 and 64 to 2.
        for (domain, weights) in [("gridworld", 50), ("snare", 4482), ("tb", 4482)] {
            let task =
                quick_task(&[&format!("domain={domain}"), "size=2", "horizon=6", "instances=3"]);
            let generator = &mut stream(0, 0);
            let study = Study::new(&task, &Tuberculosis::synthetic_habits(generator), 0).unwrap();
            let drawn = instances::draw(&*study.domain, &*study.solver, &task, 0, &mut || Ok(()));
            let [instance, other, _] = &drawn.unwrap()[..] else { panic!("three instances") };
            let (theta, weights) =
                (other.truth.clamp_min(0.01), normals(&[1, weights], generator) / 8.0);
            let direction = normals(&weights.size(), generator) / 8.0;
            // θ, and then how far the weights move along `direction`.
            let point = [numbers(&theta), vec![0.0]].concat();
            let total = |point: &Tensor| {
                let moved = &weights + &direction * point.get(-1);
                let assessed =
                    study.assess(instance, &point.slice(0, 0, -1, 1).view_as(&theta), &moved);
                assessed.soft * 10.0 + assessed.loss
            };

            let at = variable(&Tensor::from_slice(&point));
            let expected = finite_differences(&point, |point| number(&total(point)));
            assert_near(&numbers(&gradient(&total(&at), &at)), &expected, 1e-3);
            assert!(expected.last().unwrap().abs() > 0.01, "{domain}: {expected:?}");
        }
    }
}
