//! Settings as users write them.

use proptest::prelude::*;
use towerctl_kinds::{Kind, Layers, Pipeline, Settings, Task, preset_names};
use towerctl_run::{Home, MetricLine, settings::Assignment};

fn typed(assignments: &[&str]) -> Vec<Assignment> {
    assignments.iter().map(|text| text.parse().unwrap()).collect()
}

fn from_config(config: &[u8], assignments: &[&str]) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    std::fs::write(home.config_path(), config).unwrap();
    Layers::load(&home, None)
        .and_then(|layers| layers.with(&typed(assignments)).job(Kind::Finetune))
        .map_err(|error| error.to_string())
}

#[test]
fn every_preset_resolves_and_every_key_has_help() {
    for preset in preset_names() {
        let layers = Layers::preset(preset).unwrap();
        let floors = match preset {
            "full" => 10..=14,
            "gpu" => 15..=24,
            "summit" => 25..=99,
            _ => 15..=19,
        };
        let tail = &layers.phase(Pipeline::recipe().named("tail").unwrap(), &[]).unwrap();
        assert_eq!(tail.task.needs().env.unwrap().start_floors, floors);
        for kind in Kind::startable() {
            layers.job(kind).unwrap();
            assert!(kind.fields().iter().all(|field| field.help.ends_with('.')), "{kind}");
        }
    }
}

#[test]
fn a_job_lists_stores_and_accepts_only_its_own_keys() {
    let quick = || Layers::preset("quick").unwrap();
    let of_the_tower =
        |key: &&String| key.starts_with("env.") || key.starts_with("data.") || *key == "classifier";
    for kind in [Kind::Exec, Kind::Dqn, Kind::Dynamics, Kind::DecisionFocused] {
        assert_eq!(quick().job(kind).unwrap().values().keys().find(of_the_tower), None, "{kind}");
    }
    let refusal = quick().with(&typed(&["env.workers=2"])).job(Kind::Exec).unwrap_err();
    assert!(refusal.problem.contains("only other kinds"), "{refusal}");
    from_config(b"segments = 3\nqnetwork = 'dense:actions'", &[]).unwrap();
}

#[test]
fn presets_name_only_real_keys() {
    for preset in preset_names().chain(["dqn"]) {
        let path = format!("{}/../../config/{preset}.toml", env!("CARGO_MANIFEST_DIR"));
        from_config(&std::fs::read(path).unwrap(), &[]).unwrap();
    }
}

#[test]
fn later_layers_and_narrower_scopes_win() {
    let config = b"preset = 'full'\nseed = 1\nsteps = 9\n[finetune]\nseed = 2\nbatch = 7\n";
    let settings = from_config(config, &["batch=8"]).unwrap();
    let Task::Ppo(task) = settings.task else { panic!("not a fine-tune") };
    assert_eq!((settings.shared.seed, task.steps, task.batch, task.minibatches), (2, 9, 8, 48));
}

#[test]
fn a_pipeline_setting_can_name_one_phase() {
    let assignments = typed(&["tail.stop.updates=3", "stop.updates=5"]);
    let layers = Layers::preset("quick").unwrap();
    let settings = |name| layers.phase(Pipeline::recipe().named(name).unwrap(), &assignments);
    let updates = |name| settings(name).unwrap().shared.stop.updates;
    assert_eq!((updates("low"), updates("tail")), (Some(5), Some(3)));
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let clean = from_config(b"stop.updates = 1000\n[finetune]\nrate = 0.0001\ngamma = 1.0\n", &[]);
    let windows = b"\xef\xbb\xbfstop.updates = 1e3\r\n[finetune]\r\nrate = 1e-4\r\ngamma = 1\r\n";
    let (clean, windows) = (clean.unwrap(), from_config(windows, &[]).unwrap());
    assert_eq!((clean.shared, clean.task), (windows.shared, windows.task));
}

#[test]
fn an_id_that_looks_like_a_number_stays_text() {
    assert_eq!(from_config(b"", &["from=12e45678"]).unwrap().shared.from.unwrap(), "12e45678");
}

#[test]
fn mistakes_name_the_place_and_the_way_out() {
    for (config, assignment, expected) in [
        (
            "\n[finetune]\nkl_wieght = 1",
            "seed=1",
            "config.toml:3: unknown key \"kl_wieght\"; the nearest valid key is kl_weight",
        ),
        ("seed = ", "seed=1", "config.toml:1: "),
        ("preset = 'fast'", "seed=1", "there are quick, cpu, gpu, summit, full"),
        ("", "stop.update=3", "the nearest valid key is stop.updates"),
        ("", "segments=3", "unknown key \"segments\""),
        ("", "gamma=nan", "expected a number from 0 to 1"),
        ("", "batch=2.5", "expected a whole number"),
        ("", "stop.time=20", "such as 20s"),
        ("", "checkpoint.time=10M", "such as 20s, 10m"),
        ("guard.disk = 5", "seed=1", "config.toml:1: guard.disk is \"5\": expected a size with"),
        ("", "env.start_floor.min=3", "above env.start_floor.max"),
        ("", "env.kind=unity", "set env.path"),
        ("", "env.unity.allowed_rooms=3", "one of plain, keys, puzzles, or 0 to 2"),
        ("env.path = 'x'\nenv.total_floors = 26", "env.unity.allowed_modules=1", "at most 25"),
    ] {
        let message = from_config(config.as_bytes(), &[assignment]).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(128)
    })]

    #[test]
    fn any_config_is_read_or_refused_by_name(bytes in any::<Vec<u8>>()) {
        if let Err(message) = from_config(&bytes, &[]) {
            prop_assert!(message.contains("config.toml"), "{}", message);
        }
    }

    #[test]
    fn any_value_is_read_or_refused_by_key(index in any::<prop::sample::Index>(), text in "[-0-9.e_]{0,24}[a-zB]{0,2}|.*") {
        let key = index.get(&Kind::Finetune.fields()).key;
        let layers = Layers::preset("quick").unwrap().with(&[Assignment::new(key, text)]);
        if let Err(error) = layers.job(Kind::Finetune) {
            prop_assert!(error.key.is_some());
        }
    }

    #[test]
    fn a_cut_metric_line_is_never_misread(step in any::<u64>(), value in -1e300..1e300, cut in any::<prop::sample::Index>()) {
        let line = MetricLine::now(step, vec![("loss".into(), value)]);
        let bytes = serde_json::to_vec(&line).unwrap();
        prop_assert_eq!(MetricLine::parse(&bytes).unwrap(), line);
        prop_assert!(MetricLine::parse(&bytes[..cut.index(bytes.len())]).is_err());
    }
}
