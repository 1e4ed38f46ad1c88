//! The catalog against a plain model in memory, under random operations and mishaps.

use std::{collections::BTreeMap, fs, sync::LazyLock};

use proptest::{collection::vec, prelude::*, sample::Index as Pick, test_runner::RngSeed};
use towerctl_kinds::{Contents, Kind, Layers, Settings};
use towerctl_run::{
    CheckpointRef, Home, Inputs, JobName, Role,
    checkpoint::{Draft, Score},
};

use super::{
    Catalog,
    retention::{History, protection, surplus},
};

const JOBS: [&str; 3] = ["low", "low-2", "tail"];
const TAGS: [&str; 2] = ["prior", "mine"];
const KEEP: usize = 2;

static SETTINGS: LazyLock<Settings> =
    LazyLock::new(|| Layers::preset("quick").unwrap().job(Kind::Clone).unwrap());

#[derive(Clone, Debug)]
enum Operation {
    Save { job: usize, score: Option<i8>, prior: Option<Pick> },
    Tag(usize, Pick),
    Untag(usize),
    Pin(Pick, bool),
    Remove(Pick),
    Prune(usize),
    Reopen(Fault),
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    CatalogDeleted,
    CatalogCut,
    CatalogScrambled,
    MarksDamaged,
}

fn operation() -> impl Strategy<Value = Operation> {
    use Fault::*;
    let job = 0..JOBS.len();
    let tag = 0..TAGS.len();
    let mishaps = vec![None, CatalogDeleted, CatalogCut, CatalogScrambled, MarksDamaged];
    prop_oneof![
        8 => (job.clone(), any::<Option<i8>>(), any::<Option<Pick>>())
            .prop_map(|(job, score, prior)| Operation::Save { job, score, prior }),
        2 => (tag.clone(), any::<Pick>()).prop_map(|(tag, pick)| Operation::Tag(tag, pick)),
        1 => tag.prop_map(Operation::Untag),
        2 => any::<(Pick, bool)>().prop_map(|(pick, pinned)| Operation::Pin(pick, pinned)),
        2 => any::<Pick>().prop_map(Operation::Remove),
        1 => job.prop_map(Operation::Prune),
        2 => proptest::sample::select(mishaps).prop_map(Operation::Reopen),
    ]
}

struct Saved {
    reference: CheckpointRef,
    score: Option<i8>,
    prior: Option<CheckpointRef>,
    pinned: bool,
}

#[derive(Default)]
struct Model {
    /// In the order of saving, which is that of their steps.
    saved: Vec<Saved>,
    tags: BTreeMap<&'static str, CheckpointRef>,
    steps: u64,
}

impl Model {
    fn pick(&self, pick: Pick) -> Option<CheckpointRef> {
        (!self.saved.is_empty()).then(|| pick.get(&self.saved).reference.clone())
    }

    fn of(&self, job: &JobName) -> Vec<&Saved> {
        self.saved.iter().filter(|saved| saved.reference.job == *job).collect()
    }

    fn best(&self, job: &JobName) -> Option<CheckpointRef> {
        Some(self.of(job).into_iter().max_by_key(|saved| saved.score)?.reference.clone())
    }

    fn is_protected(&self, reference: &CheckpointRef) -> bool {
        let holds = |saved: &Saved| {
            (saved.pinned && saved.reference == *reference)
                || saved.prior.as_ref() == Some(reference)
        };
        self.saved.iter().any(holds) || self.tags.values().any(|tagged| tagged == reference)
    }
}

fn name(job: usize) -> JobName {
    JOBS[job].parse().unwrap()
}

fn open(home: &Home) -> Catalog {
    let names = [0, 1, 2].map(name);
    let inputs = Inputs::new();
    Catalog::open(home, names.iter().map(|name| (name, &inputs))).unwrap()
}

fn suffer(fault: Fault, home: &Home) {
    let folder = home.path().join("catalog");
    let marks = home.path().join("marks.json");
    let mut bytes = fs::read(folder.join("db")).unwrap();
    match fault {
        Fault::None => return,
        Fault::CatalogDeleted => return fs::remove_dir_all(folder).unwrap(),
        Fault::MarksDamaged if marks.exists() => return fs::write(marks, "{\"tags").unwrap(),
        Fault::MarksDamaged => return,
        Fault::CatalogCut => bytes.truncate(bytes.len() / 300),
        Fault::CatalogScrambled => bytes.iter_mut().step_by(997).for_each(|byte| *byte ^= 0x55),
    }
    fs::write(folder.join("db"), bytes).unwrap();
}

fn apply(operation: Operation, home: &Home, mut catalog: Catalog, model: &mut Model) -> Catalog {
    match operation {
        Operation::Save { job, score, prior } => {
            model.steps += 7;
            let prior = prior.and_then(|pick| model.pick(pick));
            let scored = |value: i8| Score {
                metric: "loss".to_owned(),
                value: -f64::from(value),
                higher_is_better: false,
            };
            let draft = Draft {
                step: model.steps,
                settings: SETTINGS.values().clone(),
                contents: Contents::of(&SETTINGS, None),
                score: score.map(scored),
                evaluation: None,
                parents: prior.iter().map(|prior| (Role::Prior, prior.clone())).collect(),
                files: BTreeMap::new(),
            };
            let reference = draft.commit(&home.run(&name(job))).unwrap().reference();
            model.saved.push(Saved { reference, score, prior, pinned: false });
            assert!(catalog.sync(&name(job)).unwrap());
        }
        Operation::Tag(tag, pick) => {
            if let Some(reference) = model.pick(pick) {
                catalog.set_tag(TAGS[tag], Some(reference.clone())).unwrap();
                model.tags.insert(TAGS[tag], reference);
            }
        }
        Operation::Untag(tag) => {
            catalog.set_tag(TAGS[tag], None).unwrap();
            model.tags.remove(TAGS[tag]);
        }
        Operation::Pin(pick, pinned) if !model.saved.is_empty() => {
            let saved = pick.get_mut(&mut model.saved);
            catalog.set_pinned(&saved.reference.id, pinned).unwrap();
            saved.pinned = pinned;
        }
        Operation::Pin(..) => {}
        Operation::Remove(pick) => {
            if let Some(gone) = model.pick(pick).filter(|picked| !model.is_protected(picked)) {
                catalog.remove(&gone.job, &[catalog.view(&gone).unwrap()]).unwrap();
                model.saved.retain(|saved| saved.reference != gone);
            }
        }
        Operation::Prune(job) => {
            let job = &name(job);
            catalog.remove(job, &surplus(catalog.list(job).unwrap(), KEEP, History::Drop)).unwrap();
            let older =
                model.of(job).into_iter().rev().skip(KEEP).map(|saved| saved.reference.clone());
            let is_surplus =
                |old: &_| !model.is_protected(old) && model.best(job).as_ref() != Some(old);
            let gone: Vec<_> = older.filter(is_surplus).collect();
            model.saved.retain(|saved| !gone.contains(&saved.reference));
        }
        Operation::Reopen(fault) => {
            drop(catalog);
            // sled lets go of its lock a moment after it is dropped. A new process never sees that.
            fs::File::open(home.path().join("catalog/db")).unwrap().lock().unwrap();
            suffer(fault, home);
            return open(home);
        }
    }
    catalog
}

fn compare(catalog: &Catalog, model: &Model) {
    let find = |reference: &str| catalog.find(reference).ok().map(|view| view.reference);
    for job in &[0, 1, 2].map(name) {
        let (views, saved) = (catalog.list(job).unwrap(), model.of(job));
        assert_eq!(views.len(), saved.len());
        let mut previous = None;
        for (view, saved) in views.iter().zip(saved) {
            assert_eq!((&view.reference, view.pinned), (&saved.reference, saved.pinned));
            assert_eq!(view.parents.get(&Role::Prior), saved.prior.as_ref());
            assert_eq!(view.parents.get(&Role::Previous), previous.replace(&saved.reference));
            assert_eq!(protection(view).is_some(), model.is_protected(&saved.reference));
        }
        assert_eq!(find(&format!("{job}:best")), model.best(job));
        assert_eq!(find(&format!("{job}:latest")).as_ref(), previous);
        assert_eq!(previous.and_then(|last| find(last.id.short())).as_ref(), previous);
    }
    for tag in TAGS {
        assert_eq!(find(tag).as_ref(), model.tags.get(tag));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        max_shrink_iters: 50,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn the_catalog_agrees_with_the_model(operations in vec(operation(), 1..60)) {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let mut catalog = open(&home);
        let mut model = Model::default();
        for operation in operations {
            catalog = apply(operation, &home, catalog, &mut model);
            compare(&catalog, &model);
        }
    }
}

#[test]
fn the_index_stays_small_however_many_checkpoints_come_and_go() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    let save = Operation::Save { job: 0, score: None, prior: None };
    let mut catalog = apply(save, &home, open(&home), &mut Model::default());
    let kept = catalog.list(&name(0)).unwrap();
    let mut passing = kept[0].clone();
    passing.reference.id = "0123456789abcdef".parse().unwrap();
    // A checkpoint every ten minutes for two months.
    for step in 100..8740 {
        let gone = passing.reference.clone();
        passing.reference.step = step;
        let removed = (step > 100).then_some(gone);
        catalog.index.change(std::slice::from_ref(&passing), removed.as_slice()).unwrap();
        catalog.maintain().unwrap();
        assert!(home.path().join("catalog/db").metadata().unwrap().len() < 9 << 20);
    }
    catalog.sync(&name(0)).unwrap();
    assert_eq!(catalog.list(&name(0)).unwrap(), kept);
}
