//! A game of your own: two costs, a rule, and a verdict on where it ends.

use anyhow::{Result, ensure};
use towerctl_studies::games::{Game, Learner, Outcome, Rule, Verdict};

fn main() -> Result<()> {
    // Two firms choose what to make, and each earns (100 - q1 - q2 - c)·q.
    let game = Game::default()
        .player(1, |q| (&q[0] + &q[1] - 95.0) * &q[0])
        .player(1, |q| (&q[0] + &q[1] - 98.0) * &q[1]);

    let rule = Rule::Stackelberg { leader: 0, regularization: 0.0 };
    let rates = [0.1, 0.3];
    let mut learner = Learner::new(&[0.0, 0.0]);
    while learner.step(&game, rule, &rates)? > 1e-9 {}

    let end = game.at(&learner.x, learner.steps)?;
    let verdict = Verdict::at(&end, &rates, 1e-6)?;
    println!("quantities {:.2?}, costs {:.2?}\n{verdict}", learner.x, end.costs());
    ensure!(verdict.stackelberg[0].outcome == Outcome::Holds, "the first firm does not lead");
    Ok(())
}
