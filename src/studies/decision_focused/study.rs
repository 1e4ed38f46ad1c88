//! One instance's way from θ through the solver to its scores, and the gradient back.

use std::rc::Rc;

use anyhow::Result;
use tch::{Kind, Tensor};
use towerctl_kinds::{AuthorsWay, Backprop, DecisionTask, TabularMethod, problems::Habit};
use towerctl_learn::{Generator, scalar, stream};

use super::{
    domains::{Domain, Gridworld, Snares, Tuberculosis},
    episodes::Simulator,
    implicit::Implicit,
    instances::Instance,
    off_policy::OffPolicyEstimate,
    solvers::{DeepSolver, Sampling, Solver, TabularSolver},
};
use crate::tensors::gradient;

pub struct Study {
    pub task: DecisionTask,
    pub domain: Rc<dyn Domain>,
    pub solver: Box<dyn Solver>,
}

/// Both are differentiable, by θ and by the solver's weights.
pub struct Objectives {
    pub loss: Tensor,
    /// The soft policy's off-policy evaluation.
    pub soft: Tensor,
}

impl Study {
    pub fn new(task: &DecisionTask, habits: &[Habit], seed: u64) -> Result<Self> {
        let domain: Rc<dyn Domain> = match task.domain {
            towerctl_kinds::Domain::Gridworld => Rc::new(Gridworld::new(task.size)),
            towerctl_kinds::Domain::Snare => Rc::new(Snares {
                sites: task.size,
                is_bayesian: !task.follows(AuthorsWay::PlainMiss),
            }),
            towerctl_kinds::Domain::Tb => Rc::new(Tuberculosis {
                count: task.size,
                patients: task.patients.clone(),
                habits: habits.to_vec(),
            }),
        };
        let solver: Box<dyn Solver> = match task.domain {
            towerctl_kinds::Domain::Gridworld => Box::new(TabularSolver {
                world: Gridworld::new(task.size),
                discount: task.discount,
                sampling: (task.solver.tabular == TabularMethod::Sampled)
                    .then(|| Sampling { settings: task.solver.clone(), horizon: task.horizon }),
            }),
            _ => Box::new(DeepSolver::new(Rc::clone(&domain), task, seed)?),
        };
        Ok(Self { task: task.clone(), domain, solver })
    }

    /// The logged episodes are read under `theta`, so the truth does not leak in through beliefs.
    pub fn assess(&self, instance: &Instance, theta: &Tensor, weights: &Tensor) -> Objectives {
        let logged = &instance.logged;
        let task = &self.task;
        let reading = logged.read(&*self.domain, theta);
        let leaked = task
            .follows(AuthorsWay::LoggedBeliefs)
            .then(|| logged.read(&*self.domain, &instance.truth));
        let shown = &leaked.as_ref().unwrap_or(&reading).observations;
        let action_values = self.solver.action_values(weights, shown);
        let log_policy = logged.taken(&(action_values * task.softness).log_softmax(2, None));
        Objectives {
            loss: logged.predictive_loss(&reading),
            soft: OffPolicyEstimate::of(&log_policy, logged, task.discount, task.ratio_guard)
                .penalised(task.ess_weight),
        }
    }

    /// The greedy policy's mean return in the true MDP, always with the same luck.
    pub fn strict(&self, instance: &Instance, theta: &Tensor, weights: &Tensor) -> f64 {
        // The grid world has no luck, so one episode tells all.
        let (episodes, discount) = match self.task.domain {
            towerctl_kinds::Domain::Gridworld => (1, self.task.discount),
            _ => (100, 1.0),
        };
        let (played, _) =
            self.simulator(&instance.truth, theta).play(episodes, &mut stream(0, 5), |seen| {
                let values = self.solver.action_values(weights, &seen.unsqueeze(0));
                values.argmax(2, false).one_hot(values.size()[2]).to_kind(Kind::Double)
            });
        scalar(&(played.discounts(discount) * &played.rewards).sum(None)) / episodes as f64
    }

    /// A number whose gradient in θ is that of -`soft`, both directly and through the solver.
    pub fn decision_loss(
        &self,
        backprop: Backprop,
        soft: &Tensor,
        (theta, weights): (&Tensor, &Tensor),
        rng: &mut Generator,
    ) -> Tensor {
        let solver = &*self.solver;
        let DecisionTask { softness, discount, rollouts, .. } = &self.task;
        let policy = |seen: &Tensor| solver.policy(weights, *softness, seen);
        let (rollouts, _) = &self.simulator(theta, theta).play(*rollouts, rng, policy);
        let reading = &rollouts.read(&*self.domain, theta);
        let implicit = Implicit {
            backprop,
            damping: 1.0,
            solver,
            softness: *softness,
            discount: *discount,
            authors: &self.task.authors,
            rollouts,
            reading,
        };
        implicit.surrogate(weights, &-gradient(soft, weights)) - soft
    }

    fn simulator<'a>(&'a self, truth: &'a Tensor, belief: &'a Tensor) -> Simulator<'a> {
        Simulator { domain: &*self.domain, truth, belief, horizon: self.task.horizon }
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
            let rng = &mut stream(0, 0);
            let study = Study::new(&task, &Tuberculosis::synthetic_habits(rng), 0).unwrap();
            let drawn = instances::draw(&*study.domain, &*study.solver, &task, 0, &mut || Ok(()));
            let [instance, other, _] = &drawn.unwrap()[..] else { panic!("three instances") };
            let theta = other.truth.clamp_min(0.01);
            let weights = normals(&[1, weights], rng) / 8.0;
            let direction = normals(&weights.size(), rng) / 8.0;
            // θ, and then how far the weights move along `direction`.
            let point = [numbers(&theta), vec![0.0]].concat();
            let total = |point: &Tensor| {
                let moved = &weights + &direction * point.get(-1);
                let assessed =
                    study.assess(instance, &point.slice(0, 0, -1, 1).view_as(&theta), &moved);
                assessed.soft * 10.0 + assessed.loss
            };

            let at = variable(&Tensor::from_slice(&point));
            let expected = finite_differences(&point, |point| scalar(&total(point)));
            assert_near(&numbers(&gradient(&total(&at), &at)), &expected, 1e-3);
            assert!(expected.last().unwrap().abs() > 0.01, "{domain}: {expected:?}");
        }
    }
}
