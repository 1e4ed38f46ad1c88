//! Matrix games and Markov games.

use tch::Tensor;

use super::*;

/// The exploitability at `x`, and each player's chance of its first action.
fn measure(entry: &CatalogueGame, x: &[f64], step: u64) -> (f64, Vec<f64>) {
    let finite = entry.finite.as_ref().unwrap();
    let vectors = entry.game.split(&Tensor::from_slice(x));
    (finite.exploitability(&vectors, step), finite.first_actions(&vectors))
}

fn logit(chance: f64) -> f64 {
    (chance / (1.0 - chance)).ln()
}

#[test]
fn the_bimatrix_game_has_the_reference_equilibrium() {
    let entry = entry("matrix");
    let x = rest("matrix", Rule::Simultaneous);
    assert_near(&x, &[0.703802, 0.842375], TOLERANCE);
    assert_near(&measure(&entry, &x, 0).1, &[0.971224, 0.985398], TOLERANCE);
    let verdict = judge(&entry.game, &x, &[5.113233, -2.501931]);
    assert_eq!(verdict.headline(), "differential Nash, stable");
    // The last digit of the reference is off: by hand, the trace is 3.762143.
    assert_near(&eigenvalues(&verdict.stability), &[1.730237, 0.0, 2.031909, 0.0], 3e-6);
}

#[test]
fn a_mixed_equilibrium_is_degenerate_and_cannot_be_exploited_and_entropy_makes_it_strict() {
    let with = |entropy: f64| {
        let source = format!(
            "type = 'matrix'
             [[player]]\nactions = 2\nagainst.2 = [[3, 0], [1, 2]]\nentropy = [{entropy}, 0]
             [[player]]\nactions = 2\nagainst.1 = [[0, 4], [3, 2]]\nentropy = [0, {entropy}]"
        );
        let entry = CatalogueGame::from_file(GameFile::parse(&source).unwrap());
        let x = nash_near(&entry.game, &[-0.3, 0.1], 0).unwrap();
        let verdict = Verdict::at(&entry.game.at(&x, 0).unwrap(), &[1.0], TOLERANCE).unwrap();
        (measure(&entry, &x, 0), verdict.nash.outcome)
    };
    let ((exploitability, chances), outcome) = with(0.0);
    assert_near(&[exploitability, chances[0], chances[1]], &[0.0, 0.4, 0.5], TOLERANCE);
    assert_eq!((outcome, with(0.5).1), (Outcome::Degenerate, Outcome::Holds));
}

#[test]
fn the_polymatrix_game_has_a_continuum_of_equilibria() {
    let entry = entry("polymatrix");
    let at =
        |first, second| measure(&entry, &[logit(first) / 5.0, logit(second) / 5.0, -10.0], 0).0;
    assert_near(&[at(0.762, 0.802), at(0.3, 0.7), at(0.4, 0.4)], &[0.0, 0.0, 0.4], TOLERANCE);
}

#[test]
fn swinging_stakes_change_what_pennies_cost_and_not_their_equilibrium() {
    let entry = entry("time-varying");
    for (step, stake) in [(0, 1.0), (50, 1.5), (150, 0.5)] {
        assert_near(&nash_near(&entry.game, &[0.3, -0.2], step).unwrap(), &[0.0; 2], TOLERANCE);
        assert_near(&[measure(&entry, &[logit(0.75), 0.0], step).0], &[0.5 * stake], TOLERANCE);
    }
}

#[test]
fn soccer_is_fair_and_play_makes_either_grid_game_harder_to_exploit() {
    let soccer = entry("soccer");
    assert_near(&soccer.game.at(&soccer.start, 0).unwrap().costs(), &[0.0; 2], 1e-9);

    let formula = towerctl_kinds::Formula::Hunters { count: 3, side: 2 };
    let hunters = CatalogueGame::from_formula(formula, 0);
    for (entry, rate) in [(soccer, 0.5), (hunters, 50.0)] {
        let mut learner = Learner::new(&entry.start);
        advance(&mut learner, 100, &entry.game, Rule::Simultaneous, rate);
        let [before, after] = [&entry.start, &learner.x].map(|x| measure(&entry, x, 0).0);
        assert!(after >= 0.0 && after < before / 2.0, "{before} to {after}");
    }
}
