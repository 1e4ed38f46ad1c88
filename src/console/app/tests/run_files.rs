//! The files of the made-up jobs. Everything in them is fixed, down to the checkpoints' ids.

use std::fmt::Write;

use chrono::TimeDelta;
use safetensors::{Dtype, tensor::TensorView};
use towerctl_kinds::{
    Checkpoint, Contents, Game, Kind, Layers, Manifest, Model, ModelRole, Network,
};
use towerctl_run::{
    CheckpointRef, Episode, Event, EventKind, Inputs, Marker, MetricLine, RunDir,
    checkpoint::{Digest, Score, TRAINER_STATE_FILE, WEIGHTS_FILE},
    files,
    jsonl::Appender,
    settings::Assignment,
};

use super::fixture::now;

pub const UPDATES: u64 = 1500;

/// From -0.5 to 0.5, the same on every machine.
fn noise(step: u64, salt: u64) -> f64 {
    let mixed = (step * 31 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 44) as f64 / f64::from(1 << 20)
        - 0.5
}

/// One update's metrics. A fine-tune has a spike in `kl`, and a stretch of NaN in `explained`.
pub fn metrics(kind: Kind, step: u64, height: f64) -> Vec<(&'static str, f64)> {
    let learnt = step as f64 / (step as f64 + 400.0);
    if kind != Kind::Finetune {
        let test = step.is_multiple_of(100).then_some(("test_loss", height * (1.1 - learnt)));
        return test
            .into_iter()
            .chain([("loss", height * (1.1 - learnt + 0.2 * noise(step, 1)))])
            .collect();
    }
    vec![
        ("gained", height * (learnt + 0.25 * noise(step, 1))),
        ("reward", 2.0 * height * (learnt + 0.3 * noise(step, 2))),
        ("entropy", 2.0 - learnt + 0.1 * noise(step, 3)),
        ("kl", if step == 700 { 1.5 } else { 0.2 * learnt }),
        ("explained", if (300..380).contains(&step) { f64::NAN } else { learnt }),
        ("frames", 27_500.0 * step as f64),
        ("fps", 212.0),
    ]
}

/// A fine-tune also collapses after update 900, and is rolled back to it.
pub fn write_metrics(run: &RunDir, kind: Kind, height: f64) {
    files::create_private_dir(run.path()).unwrap();
    let mut text = String::new();
    let mut add = |step: u64, resumed: bool, values: Vec<(&'static str, f64)>| {
        let values = values.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let marker = resumed.then_some(Marker::Resumed);
        let time = Some(130.0 * step as f64);
        let line = MetricLine { step, time, marker, values, ..Default::default() };
        writeln!(text, "{}", serde_json::to_string(&line).unwrap()).unwrap();
    };
    for step in 1..=UPDATES {
        add(step, false, metrics(kind, step, height));
        if step == 900 && kind == Kind::Finetune {
            (901..1100).for_each(|lost| {
                add(lost, false, metrics(kind, lost, height * (1150 - lost) as f64 / 250.0));
            });
            add(900, true, Vec::new());
        }
    }
    std::fs::write(run.metrics_path(), text).unwrap();
}

pub fn write_logs(run: &RunDir) {
    let mut episodes = Appender::open(&run.episodes_path()).unwrap();
    for number in 0..400_u32 {
        let start_floor = 10 + number % 5;
        let gained = ((noise(number.into(), 4) + 0.5) * 6.0) as u32;
        let episode = Episode {
            time: now() - TimeDelta::seconds(29 * i64::from(400 - number)),
            step: UPDATES,
            worker: number as usize % 8,
            seed: 4000 + number,
            start_floor,
            floor: start_floor + gained,
            reward: 1.7 * gained as f32,
            steps: 600 + 410 * u64::from(gained),
            end: if number % 50 == 47 { Episode::CUT } else { "time out" }.to_owned(),
        };
        episodes.append(&episode).unwrap();
    }
    for (hours, step, kind, text) in [
        (30, 500, EventKind::Checkpoint, "saved update 500"),
        (8, 1099, EventKind::Alert, "entropy is 0.04, below guard.entropy"),
        (7, 900, EventKind::Resumed, "resumed from update 900"),
        (6, 1200, EventKind::Adjusted, "rate changed from 1e-5 to 5e-6"),
        (3, 1300, EventKind::WorkerRestarted, "worker 5 silent for 60s, restarted"),
        (1, 1400, EventKind::Best, "new best: gained 3.41"),
    ] {
        run.record(&Event {
            time: now() - TimeDelta::hours(hours),
            ..Event::new(kind, step, text)
        })
        .unwrap();
    }
    let output = "\x1b]0;title\x07\x1b[32mready\x1b[0m on cuda:0\n 10%\r 50%\r100%\n";
    std::fs::write(run.output_path(), output).unwrap();
}

pub fn write_checkpoint(run: &RunDir, kind: Kind, step: u64, parents: Inputs) -> Checkpoint {
    let values: Vec<u8> =
        (0..12).flat_map(|index| ((index * step) as f32 / 1e4).to_le_bytes()).collect();
    let tensors =
        [("base.weight", vec![2, 4], &values[..32]), ("actor.bias", vec![4], &values[32..])];
    let views = tensors
        .map(|(name, shape, bytes)| (name, TensorView::new(Dtype::F32, shape, bytes).unwrap()));
    let weights = safetensors::serialize(views, None).unwrap();
    let rate = Assignment::new("rate", if step > 1200 { "5e-6" } else { "1e-5" });
    let mut settings =
        Layers::preset("full").unwrap().with(&[rate]).job(kind).unwrap().values().clone();
    // So that a new setting changes no id.
    settings.retain(|key, _| ["rate", "seed"].contains(&key.as_str()));
    let role = if kind == Kind::Classifier { ModelRole::Classifier } else { ModelRole::Policy };
    let manifest = Manifest {
        job: run.job().clone(),
        step,
        created: now() - TimeDelta::minutes(1501 - step as i64),
        contents: Contents {
            kind,
            game: Game::Builtin,
            model: Some(Model { role, network: Network::Fixup }),
        },
        evaluation: None,
        score: Some(Score {
            metric: "gained".into(),
            value: step as f64 / 440.0,
            higher_is_better: true,
        }),
        parents,
        settings,
        external: None,
        files: [
            (WEIGHTS_FILE.into(), Digest::of(&weights)),
            (TRAINER_STATE_FILE.into(), Digest::of(b"")),
        ]
        .into(),
    };
    let stored = files::to_json(&manifest).unwrap();
    let id = Digest::of(&stored).blake3[..16].parse().unwrap();
    let folder = CheckpointRef { id, job: run.job().clone(), step };
    files::create_private_dir(&folder.path(run.home())).unwrap();
    for (name, content) in [("manifest.json", stored), (WEIGHTS_FILE, weights)] {
        std::fs::write(folder.path(run.home()).join(name), content).unwrap();
    }
    Checkpoint { id: folder.id, manifest }
}
