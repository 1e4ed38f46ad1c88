//! Stacking preset, config.toml, environment and typed values into one job's settings.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path, sync::LazyLock};

use strum::VariantArray;
use towerctl_run::{
    Home,
    settings::{
        Assignment, Entry, Field, KeyGroup, Origin, Reader, SettingsError, parse_document,
        parsers::is_unset,
    },
};

use crate::{
    Kind, Phase, Pipeline, Settings,
    problems::{FILE, is_file, preset_table},
    recipe::unity_defaults,
};

pub const DEFAULT_PRESET: &str = "quick";
/// The `gpu.memory` of the preset `gpu`.
pub const LARGE_GPU_BYTES: u64 = 24_000_000_000;

const FULL: &str = include_str!("../../config/full.toml");
const QUICK: &str = include_str!("../../config/quick.toml");
const GPU: &str = include_str!("../../config/gpu.toml");
const DQN: &str = include_str!("../../config/dqn.toml");

/// The files of each override the keys' defaults, in turn.
const PRESETS: &[(&str, &[&str])] = &[
    ("quick", &[FULL, QUICK, DQN]),
    ("cpu", &[FULL, QUICK, DQN, include_str!("../../config/cpu.toml")]),
    ("gpu", &[FULL, GPU, DQN]),
    ("summit", &[FULL, GPU, DQN, include_str!("../../config/summit.toml")]),
    ("full", &[FULL]),
];

/// What can stand before a key: a kind, a phase, or a kind and its subject, as in `dqn.tiger`.
static SCOPES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut scopes: Vec<_> =
        Pipeline::recipe().phases.iter().map(|phase| phase.name.to_string()).collect();
    for kind in Kind::VARIANTS {
        scopes.push(kind.to_string());
        if let Some((_, subjects)) = kind.spec().subject {
            scopes.extend(
                subjects().into_iter().chain([FILE]).map(|subject| format!("{kind}.{subject}")),
            );
        }
    }
    scopes
});

const VARIABLES: [(&str, &str); 3] = [
    ("OBS_TOWER_PATH", "env.path"),
    ("OBS_TOWER_RECORDINGS", "data.recordings"),
    ("OBS_TOWER_IMAGE_LABELS", "data.labels"),
];

const PATH_KEYS: [&str; 4] = ["env.path", "data.recordings", "data.labels", "adherence"];
const MAX_CONFIG_BYTES: u64 = 64 * 1024;

pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|&(name, _)| name)
}

/// A job as far as settings go: its kind, and its phase if it has one.
#[derive(Clone, Copy)]
struct Target<'a>(Kind, Option<&'a str>);

impl<'a> Target<'a> {
    fn of(phase: &'a Phase) -> Self {
        Self(phase.kind, phase.scope())
    }

    /// `None` if the entry is for other jobs. Within a layer, the higher rank wins.
    fn rank(self, entry: &Entry) -> Option<u8> {
        let Self(kind, phase) = self;
        match entry.scope.split_once('.') {
            None if entry.scope.is_empty() => Some(0),
            None if entry.scope == kind.name() => Some(1),
            None => phase.filter(|phase| *phase == entry.scope).map(|_| 2),
            Some((of_kind, _)) => (of_kind == kind.name()).then_some(2),
        }
    }
}

/// Later layers win.
#[derive(Clone, Debug)]
pub struct Layers {
    preset: &'static str,
    layers: Vec<Vec<Entry>>,
}

impl Layers {
    /// A preset alone, whatever the user's files and variables say.
    pub fn preset(name: &str) -> Result<Self, SettingsError> {
        Self::named_by(&entry("preset", name.to_owned(), Origin::Typed))
    }

    /// The preset (`preset`, else the one that config.toml names, else [`DEFAULT_PRESET`]) under
    /// the home's config.toml and this process's `OBS_TOWER_*` variables.
    pub fn load(home: &Home, preset: Option<&str>) -> Result<Self, SettingsError> {
        let names_preset = |entry: &Entry| entry.scope.is_empty() && entry.key == "preset";
        let (named, config): (Vec<_>, Vec<_>) =
            read_config(&home.config_path())?.into_iter().partition(names_preset);
        let alone = Kind::startable().chain([Kind::Exec]).map(|kind| Target(kind, None));
        check_apply(&config, alone.chain(Pipeline::recipe().phases.iter().map(Target::of)))?;

        let layers = match (preset, named.first()) {
            (None, Some(entry)) => Self::named_by(entry)?,
            _ => Self::preset(preset.unwrap_or(DEFAULT_PRESET))?,
        };
        let variables = VARIABLES.into_iter().filter_map(|(name, key)| {
            let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
            Some(entry(key, text.to_string_lossy().into_owned(), Origin::Variable(name)))
        });
        let layers = layers.under(own_data(home), home.path());
        Ok(layers.under(config, home.path()).under(variables, Path::new(".")))
    }

    /// Settings that were resolved before, under no preset. Keys added since take their defaults.
    pub fn stored(values: &BTreeMap<String, String>) -> Self {
        let stored = |(key, text): (&String, &String)| Entry {
            scope: "",
            key: key.clone(),
            text: text.clone(),
            origin: Origin::Stored,
        };
        Self { preset: "full", layers: vec![values.iter().map(stored).collect()] }
    }

    /// Adds what the user typed, on top.
    #[must_use]
    pub fn with(self, assignments: &[Assignment]) -> Self {
        self.with_paths_from(Path::new("."), assignments)
    }

    fn with_paths_from(self, base: &Path, assignments: &[Assignment]) -> Self {
        let typed = |it: &Assignment| entry(&it.key, it.value.clone(), Origin::Typed);
        self.under(assignments.iter().map(typed), base)
    }

    pub fn preset_name(&self) -> &'static str {
        self.preset
    }

    /// The settings of a job on its own. Every typed key must apply to it.
    pub fn job(&self, kind: Kind) -> Result<Settings, SettingsError> {
        check_apply(self.typed(), [Target(kind, None)])?;
        self.resolve(Target(kind, None))
    }

    /// The settings of a phase: those of its file, and `typed` on top.
    pub fn phase(&self, phase: &Phase, typed: &[Assignment]) -> Result<Settings, SettingsError> {
        let layers = self.clone().with_paths_from(&phase.folder, &phase.settings);
        layers.with(typed).resolve(Target::of(phase))
    }

    /// The settings of each phase of the recipe.
    pub fn recipe(&self) -> Result<Vec<Settings>, SettingsError> {
        Pipeline::recipe().phases.iter().map(|phase| self.phase(phase, &[])).collect()
    }

    /// For a command that is no job, from the keys that have no scope.
    pub fn read<T: KeyGroup>(&self) -> Result<T, SettingsError> {
        let fields = T::fields();
        self.typed().try_for_each(|entry| {
            check_known(entry, fields.iter().filter(|_| entry.scope.is_empty()))
        })?;
        let entries = self.layers.iter().flatten().filter(|entry| entry.scope.is_empty());
        T::read(&Reader::new(entries.collect(), fields))
    }

    /// Every typed key must apply to at least one of the phases.
    pub fn check_typed_for<'a>(
        &self,
        phases: impl IntoIterator<Item = &'a Phase>,
    ) -> Result<(), SettingsError> {
        check_apply(self.typed(), phases.into_iter().map(Target::of))
    }

    /// The keys and texts from some origins that apply to the phase. The later of two wins.
    pub(crate) fn given(
        &self,
        phase: &Phase,
        is_wanted: impl Fn(&Origin) -> bool,
    ) -> impl Iterator<Item = (String, String)> {
        let fields = phase.kind.fields();
        let entries = self.entries(Target::of(phase)).into_iter();
        entries
            .filter(move |entry| {
                is_wanted(&entry.origin) && fields.iter().any(|it| it.key == entry.key)
            })
            .map(|entry| (entry.key.clone(), entry.text.clone()))
    }

    fn resolve(&self, target: Target) -> Result<Settings, SettingsError> {
        let kind = target.0;
        let mut entries = self.entries(target);
        let values = Reader::new(entries.clone(), kind.fields()).values();
        let subject = kind.subject_key().map(|key| preset_table(&values[key]));
        entries.retain(|entry| {
            entry.scope.split_once('.').is_none_or(|(_, its)| Some(its) == subject)
        });
        let reader = Reader::new(entries.clone(), kind.fields());
        let settings = Settings::read(kind, &reader)?;

        let changes =
            unity_defaults::changes(&settings, |key| reader.entry(key).is_none_or(is_preset));
        if changes.is_empty() {
            return Ok(settings);
        }
        let changed = |Assignment { key, value }| entry(&key, value, Origin::Typed);
        let changes: Vec<_> = changes.into_iter().map(changed).collect();
        Settings::read(
            kind,
            &Reader::new(entries.into_iter().chain(&changes).collect(), kind.fields()),
        )
    }

    fn named_by(entry: &Entry) -> Result<Self, SettingsError> {
        let Some(&(preset, files)) = PRESETS.iter().find(|(name, _)| *name == entry.text) else {
            let known = preset_names().collect::<Vec<_>>().join(", ");
            return Err(
                entry.error(format!("no preset is called {:?}; there are {known}", entry.text))
            );
        };
        let layers =
            files.iter().map(|file| parse_document(&format!("preset {preset}"), file, &SCOPES));
        Ok(Self { preset, layers: layers.collect::<Result<_, _>>()? })
    }

    /// Relative paths in `entries` are fixed against `base` now, as the job may run elsewhere.
    fn under(mut self, entries: impl IntoIterator<Item = Entry>, base: &Path) -> Self {
        let anchored = entries.into_iter().map(|mut entry| {
            if is_path(&entry) {
                let in_user_home = entry.text.strip_prefix("~/").zip(dirs::home_dir());
                let path =
                    in_user_home.map_or(base.join(&entry.text), |(rest, home)| home.join(rest));
                entry.text = std::path::absolute(&path).unwrap_or(path).display().to_string();
            }
            entry
        });
        self.layers.push(anchored.collect());
        self
    }

    fn typed(&self) -> impl Iterator<Item = &Entry> {
        self.layers.iter().flatten().filter(|entry| entry.origin == Origin::Typed)
    }

    /// Those that apply to the job, in the order in which they override each other.
    fn entries(&self, target: Target) -> Vec<&Entry> {
        let mut entries = Vec::new();
        for layer in &self.layers {
            let start = entries.len();
            entries.extend(layer.iter().filter(|entry| target.rank(entry).is_some()));
            entries[start..].sort_by_key(|entry| target.rank(entry));
        }
        entries
    }
}

fn entry(path: &str, text: String, origin: Origin) -> Entry {
    Entry::new(path, text, origin, &SCOPES)
}

fn is_preset(entry: &Entry) -> bool {
    let names_preset = |file: &str| preset_names().any(|name| file == format!("preset {name}"));
    matches!(&entry.origin, Origin::Line { file, .. } if names_preset(file))
}

fn is_path(Entry { key, text, .. }: &Entry) -> bool {
    let names_subject = Kind::startable().any(|kind| kind.subject_key() == Some(key));
    (PATH_KEYS.contains(&key.as_str()) && !is_unset(text)) || (names_subject && is_file(text))
}

/// New jobs prefer data that the user made beside the scripted set. It enters as a setting, so
/// that a job which started on the scripted set also resumes on it.
fn own_data(home: &Home) -> impl Iterator<Item = Entry> {
    let holds_data = |folder: &Path| {
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    };
    [("data.recordings", home.own_recordings_dir()), ("data.labels", home.own_labels_dir())]
        .into_iter()
        .filter(move |(_, folder)| holds_data(folder))
        .map(|(key, folder)| {
            let path = folder.display().to_string();
            entry(key, path.clone(), Origin::File(path.into()))
        })
}

fn read_config(path: &Path) -> Result<Vec<Entry>, SettingsError> {
    let name = path.display().to_string();
    let refuse =
        |problem| SettingsError { origin: Origin::File(name.as_str().into()), key: None, problem };
    let mut source = String::new();
    match File::open(path)
        .and_then(|file| file.take(MAX_CONFIG_BYTES + 1).read_to_string(&mut source))
    {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(refuse(format!("cannot read it as UTF-8 text: {error}"))),
        Ok(length) if length as u64 > MAX_CONFIG_BYTES => {
            Err(refuse(format!("it is larger than {} KiB", MAX_CONFIG_BYTES / 1024)))
        }
        Ok(_) => parse_document(&name, &source, &SCOPES),
    }
}

/// Refuses an entry that none of the `targets` takes.
fn check_apply<'a, 'b>(
    entries: impl IntoIterator<Item = &'a Entry>,
    targets: impl IntoIterator<Item = Target<'b>>,
) -> Result<(), SettingsError> {
    let targets: Vec<_> = targets.into_iter().map(|target| (target, target.0.fields())).collect();
    entries.into_iter().try_for_each(|entry| {
        let covered = targets.iter().filter(|(target, _)| target.rank(entry).is_some());
        check_known(entry, covered.flat_map(|(_, fields)| fields))
    })
}

/// A refusal names the nearest key.
fn check_known<'a>(
    entry: &Entry,
    fields: impl Iterator<Item = &'a Field> + Clone,
) -> Result<(), SettingsError> {
    let key = &entry.key;
    let known = fields.map(|field| field.key);
    if known.clone().any(|known| known == key) {
        return Ok(());
    }
    let similarity = |known: &&str| strsim::jaro_winkler(known, key);
    let nearest = known.max_by(|left, right| similarity(left).total_cmp(&similarity(right)));
    let is_anothers = Kind::VARIANTS.iter().flat_map(|kind| kind.fields()).any(|it| it.key == key);
    Err(entry.error(match nearest {
        None => format!("{key:?} is prefixed with a kind or phase that is not being started"),
        Some(_) if is_anothers => {
            format!("unknown key {key:?} here: only other kinds of job use it")
        }
        Some(nearest) => format!("unknown key {key:?}; the nearest valid key is {nearest}"),
    }))
}
