//! The worked games A to F, and the baselines with one player.

use tch::Tensor;

use super::*;
use crate::games::{catalogue::formulas::Samples, verdict::spectral_radius};

const NASH: [f64; 2] = [1.428571, 1.142857];

#[test]
fn game_a_has_the_reference_equilibria() {
    let game = entry("quadratic").game;
    let nash = rest("quadratic", Rule::Simultaneous);
    assert_near(&nash, &NASH, TOLERANCE);
    let verdict = judge(&game, &nash, &[-1.387755, -0.938776]);
    assert_eq!(verdict.headline(), "differential Nash, stable");
    assert_near(&eigenvalues(&verdict.stability), &[2.5, -0.866025, 2.5, 0.866025], TOLERANCE);
    assert_near(&[verdict.largest_rate.unwrap()], &[0.714286], TOLERANCE);

    for (leader, expected, costs, hessian) in [
        (0, [1.12, 1.04], [-1.52, -0.9952], 2.777778),
        (1, [1.411765, 1.176471], [-1.301038, -0.941176], 4.25),
    ] {
        let x = rest("quadratic", Rule::Stackelberg { leader, regularization: 0.0 });
        assert_near(&x, &expected, TOLERANCE);
        let verdict = judge(&game, &x, &costs);
        assert_eq!(
            verdict.headline(),
            format!("differential Stackelberg with {} leading", leader + 1)
        );
        assert_near(&eigenvalues(&verdict.stackelberg[leader]), &[hessian, 0.0], TOLERANCE);
    }
    let schur = game.at(&nash, 0).unwrap().lead(0, 0.0).unwrap().schur_complement();
    assert_near(&numbers(&schur), &[2.333333], TOLERANCE);
}

#[test]
fn each_rule_takes_the_reference_step_on_game_a_and_rests_where_it_should() {
    let game = entry("quadratic").game;
    for (name, step, end) in [
        ("simultaneous", [1.2, 0.3], NASH),
        ("alternating", [1.2, 0.32], NASH),
        ("extragradient", [1.13, 0.23], NASH),
        ("sga", [0.9, 0.5], NASH),
        ("consensus", [1.3, 1.4], NASH),
        ("lookahead", [1.17, 0.32], NASH),
        ("lola", [1.16, 0.33], [1.319588, 1.121134]),
        ("competitive", [1.168317, 0.316832], NASH),
        ("stackelberg", [1.166667, 0.3], [1.12, 1.04]),
        ("implicit-conjecture", [1.166667, 0.35], [1.114754, 1.049180]),
        // ⟨g, Jᵀg⟩ is 35 and ⟨Aᵀg, Jᵀg⟩ is 19, so the sign is +.
        ("aligned-sga", [0.9, 0.5], NASH),
    ] {
        let mut learner = Learner::new(&[1.0, 0.0]);
        learner.step(&game, rule(name), &[0.1]).unwrap();
        assert_near(&learner.x, &step, TOLERANCE);
        assert_near(&rest("quadratic", rule(name)), &end, TOLERANCE);
    }
}

#[test]
fn rules_with_a_memory_use_it_in_their_second_step() {
    // g is (-2, -3) at the start, (-1.3, -2.3) at (1.2, 0.3) and (-0.95, -1.95) at (1.3, 0.45).
    let game = entry("quadratic").game;
    for (name, second) in
        [("momentum", [1.43, 0.68]), ("nesterov", [1.395, 0.645]), ("optimistic", [1.26, 0.46])]
    {
        let mut learner = Learner::new(&[1.0, 0.0]);
        advance(&mut learner, 2, &game, rule(name), 0.1);
        assert_near(&learner.x, &second, 1e-12);
        assert_near(&rest("quadratic", rule(name)), &NASH, TOLERANCE);
    }
}

#[test]
fn the_updates_on_game_b_have_the_reference_spectral_radii() {
    let game = entry("bilinear").game;
    for (name, radius) in [
        ("simultaneous", 1.004988),
        ("extragradient", 0.995038),
        ("competitive", 0.995037),
        ("optimistic", 0.994936),
        ("sga", 0.905539),
        ("consensus", 0.905539),
    ] {
        // The map is linear, and after a while any memory follows from the point.
        let late_points = [[1.0, 0.0], [0.0, 1.0]].map(|start| {
            let mut learner = Learner::new(&start);
            advance(&mut learner, 20, &game, rule(name), 0.1);
            let before = learner.x.clone();
            learner.step(&game, rule(name), &[0.1]).unwrap();
            [before, learner.x].concat()
        });
        let [before, after] =
            [0, 2].map(|first| Tensor::from_slice2(&late_points).narrow(1, first, 2));
        assert_near(&[spectral_radius(&before.inverse().matmul(&after))], &[radius], TOLERANCE);
    }
    let verdict = judge(&game, &[0.0; 2], &[0.0; 2]);
    assert_eq!([verdict.nash.outcome, verdict.stackelberg[0].outcome], [Outcome::Degenerate; 2]);
    assert_eq!(verdict.headline(), "degenerate");
    assert_eq!(judge(&game, &[0.0, 1.0], &[0.0; 2]).headline(), "none");
    let rule = Rule::Stackelberg { leader: 0, regularization: 1.0 };
    assert_near(&rest("bilinear", rule), &[0.0; 2], TOLERANCE);
}

#[test]
fn game_c_is_stackelberg_but_not_nash_and_stable_only_with_a_quick_follower() {
    let game = entry("zero-sum").game;
    let verdict = judge(&game, &rest("zero-sum", Rule::Simultaneous), &[0.0; 2]);
    assert_eq!(verdict.headline(), "differential Stackelberg with 1 leading, stable");
    assert_eq!(verdict.nash.spectra, [[(-1.0, 0.0)], [(2.0, 0.0)]]);
    assert_near(&eigenvalues(&verdict.stackelberg[0]), &[1.0, 0.0], TOLERANCE);
    assert_near(&eigenvalues(&verdict.stability), &[0.5, -1.322876, 0.5, 1.322876], TOLERANCE);
    let origin = game.at(&[0.0; 2], 0).unwrap();
    let stability =
        |ratio| Verdict::at(&origin, &[1.0, ratio], TOLERANCE).unwrap().stability.outcome;
    assert_eq!(
        [0.49, 0.5, 0.51].map(stability),
        [Outcome::Fails, Outcome::Degenerate, Outcome::Holds]
    );
}

#[test]
fn game_d_has_the_reference_quantities_and_profits() {
    let game = entry("potential").game;
    for (name, quantities, costs) in [
        ("simultaneous", [30.666667, 33.666667], [-940.444444, -1133.444444]),
        ("stackelberg", [46.0, 26.0], [-1058.0, -676.0]),
    ] {
        let x = rest("potential", rule(name));
        assert_near(&x, &quantities, TOLERANCE);
        assert!(judge(&game, &x, &costs).headline().starts_with("differential"));
    }
    assert_near(&rest("oligopoly", Rule::Simultaneous), &[22.5, 25.5, 24.5], TOLERANCE);
}

#[test]
fn game_e_has_both_pairs_of_equilibria() {
    let CatalogueGame { game, guesses, .. } = entry("general-sum");
    let expected = [
        ([-0.783306, 1.182281], [-0.525228, 1.246464]),
        ([1.568704, -0.396883], [1.310626, -0.461066]),
    ];
    for (guess, (nash, stackelberg)) in guesses.iter().zip(expected) {
        let found = nash_near(&game, guess, 0).unwrap();
        assert_near(&found, &nash, TOLERANCE);
        assert_eq!(judge(&game, &found, &[-0.769231, -1.3]).nash.outcome, Outcome::Holds);
        let found = stackelberg_near(&game, 0, guess, 0).unwrap();
        assert_near(&found, &stackelberg, TOLERANCE);
        assert_eq!(
            judge(&game, &found, &[-0.807016, -1.053842]).stackelberg[0].outcome,
            Outcome::Holds
        );
    }
    assert_near(&rest("general-sum", rule("stackelberg")), &expected[0].1, TOLERANCE);
}

#[test]
fn the_leaders_hessian_on_game_e_is_the_curvature_along_the_best_response() {
    let CatalogueGame { game, guesses, .. } = entry("general-sum");
    let x = stackelberg_near(&game, 0, &guesses[0], 0).unwrap();
    let cost_after_response = |by: f64| {
        let mut learner = Learner::new(&[x[0] + by, x[1]]);
        while game.at(&learner.x, 0).unwrap().interaction(1, 1).double_value(&[0]).abs() > 1e-13 {
            learner.step(&game, Rule::Simultaneous, &[0.0, 0.5]).unwrap();
        }
        game.at(&learner.x, 0).unwrap().costs()[0]
    };
    let [left, middle, right] = [-1e-3, 0.0, 1e-3].map(cost_after_response);
    let hessian = game.at(&x, 0).unwrap().lead(0, 0.0).unwrap().hessian();
    assert_near(&numbers(&hessian), &[(left - 2.0 * middle + right) / 1e-6], 1e-4);
}

#[test]
fn lola_leaves_the_equilibria_of_game_f_and_sos_keeps_them() {
    for (name, sum) in [("simultaneous", 1.0), ("lola", 0.8 / 0.6), ("sos", 1.0)] {
        assert_near(&[rest("tandem", rule(name)).iter().sum()], &[sum], TOLERANCE);
    }
}

#[test]
fn one_player_finds_a_strict_minimum_and_regression_that_of_the_normal_equations() {
    let Samples { points, heights } = Samples::draw(0);
    let design = Tensor::cat(&[points, heights.ones_like().unsqueeze(1)], 1);
    let solution = design.tr().matmul(&design).inverse().matmul(&heights.matmul(&design));
    assert_near(&rest("regression", Rule::Simultaneous), &numbers(&solution), TOLERANCE);
    assert_near(&rest("optimisation", rule("momentum")), &[1.0, 1.0], TOLERANCE);

    for name in ["classification", "adversarial"] {
        let game = entry(name).game;
        let x = rest(name, Rule::Simultaneous);
        let end = game.at(&x, 0).unwrap();
        assert!(end.costs()[0] < 0.5 && x[0] > 1.0 && x[1] < 0.0, "{x:?}");
        assert_eq!(Verdict::at(&end, &[1.0], TOLERANCE).unwrap().nash.outcome, Outcome::Holds);
    }
}
