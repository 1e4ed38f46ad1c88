//! Linear-quadratic games.

use super::*;

#[test]
fn gradient_play_finds_the_reference_gains() {
    for (name, gains, costs) in [
        ("lqr", &[0.618034][..], &[1.618034][..]),
        ("linear-quadratic", &[0.402445, 0.370066], &[1.287735, 2.368256]),
        ("lq-zero-sum", &[2.076143, -1.038071], &[19.342642, -19.342642]),
    ] {
        let x = rest(name, Rule::Simultaneous);
        assert_near(&x, gains, TOLERANCE);
        assert_eq!(judge(&entry(name).game, &x, costs).nash.outcome, Outcome::Holds);
    }
}

#[test]
fn the_scalar_game_has_the_reference_gradients_spectrum_and_leaders_gains() {
    let CatalogueGame { game, guesses, .. } = entry("linear-quadratic");
    let idle = game.at(&[0.0; 2], 0).unwrap();
    assert_near(&idle.costs(), &[5.263158, 10.526316], TOLERANCE);
    assert_near(&numbers(&idle.form()), &[-49.861496; 2], TOLERANCE);

    let nash = judge(&game, &nash_near(&game, &guesses[0], 0).unwrap(), &[1.287735, 2.368256]);
    assert_near(&eigenvalues(&nash.stability), &[1.822399, 0.0, 6.777112, 0.0], TOLERANCE);

    let led = stackelberg_near(&game, 0, &guesses[0], 0).unwrap();
    assert_near(&led, &[0.218713, 0.556035], TOLERANCE);
    assert_eq!(judge(&game, &led, &[1.251335, 2.757639]).stackelberg[0].outcome, Outcome::Holds);
}

#[test]
fn a_nash_equilibrium_repels_policy_gradient_unless_the_start_is_spread_out() {
    let GameChoice::BuiltIn(source) = task("game", "lq-repelling").game else { panic!("no file") };
    let verdict_for = |source: &str| {
        let CatalogueGame { game, guesses, .. } =
            CatalogueGame::from_file(GameFile::parse(source).unwrap());
        let nash = nash_near(&game, &guesses[0], 0).unwrap();
        assert_near(&nash, &[0.471728, 0.384047, 0.057122, 0.600684], TOLERANCE);
        (Verdict::at(&game.at(&nash, 0).unwrap(), &[1.0], TOLERANCE).unwrap(), nash)
    };
    let (verdict, nash) = verdict_for(source);
    assert_eq!(verdict.headline(), "differential Nash, not stable");
    let expected = [-0.008104, -0.021601, -0.008104, 0.021601, 0.128522, 0.0, 5.555082, 0.0];
    assert_near(&eigenvalues(&verdict.stability), &expected, TOLERANCE);
    assert_eq!(
        verdict_for(&source.replace("initial", "# initial")).0.headline(),
        "differential Nash, stable"
    );

    let CatalogueGame { game, start, .. } = entry("lq-repelling");
    let distance =
        |x: &[f64]| x.iter().zip(&nash).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    let mut learner = Learner::new(&start);
    advance(&mut learner, 3800, &game, Rule::Simultaneous, 0.05);
    assert!(distance(&learner.x) > 5.0 * distance(&start), "{:?}", learner.x);
}
