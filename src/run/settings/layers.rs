//! Stacking preset, config.toml, environment and typed values into one job's settings.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use super::{
    Assignment, Origin, Settings, SettingsError,
    document::{self, Entry, Scope},
    reader::{self, Reader},
    schema, unity_defaults,
};
use crate::{Home, Kind, Phase};

pub const DEFAULT_PRESET: &str = "quick";

const QUICK: &str = include_str!("../../../config/quick.toml");
const DQN: &str = include_str!("../../../config/dqn.toml");

/// The files of each override config/full.toml, in turn.
const PRESETS: &[(&str, &[&str])] = &[
    ("quick", &[QUICK, DQN]),
    ("cpu", &[QUICK, DQN, include_str!("../../../config/cpu.toml")]),
    ("gpu", &[include_str!("../../../config/gpu.toml"), DQN]),
    ("full", &[]),
];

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

/// Later layers win.
#[derive(Clone, Debug)]
pub struct Layers {
    preset: &'static str,
    layers: Vec<Vec<Entry>>,
}

impl Layers {
    /// A preset alone, whatever the user's files and variables say.
    pub fn preset(name: &str) -> Result<Self, SettingsError> {
        Self::named_by(&Entry::new("preset", name.to_owned(), Origin::Typed))
    }

    /// The preset (`preset`, else the one that config.toml names, else [`DEFAULT_PRESET`]) under
    /// the home's config.toml and this process's `OBS_TOWER_*` variables.
    pub fn load(home: &Home, preset: Option<&str>) -> Result<Self, SettingsError> {
        let names_preset = |entry: &Entry| entry.scope == Scope::All && entry.key == "preset";
        let (named, config): (Vec<_>, Vec<_>) =
            read_config(&home.config_path())?.into_iter().partition(names_preset);
        let every_job: Vec<_> = (Kind::startable().map(|kind| (kind, None)))
            .chain(Phase::ALL.iter().map(|&phase| (phase.kind(), Some(phase))))
            .chain([(Kind::Exec, None)])
            .collect();
        config.iter().try_for_each(|entry| check_applies(entry, &every_job))?;

        let layers = match (preset, named.first()) {
            (None, Some(entry)) => Self::named_by(entry)?,
            _ => Self::preset(preset.unwrap_or(DEFAULT_PRESET))?,
        };
        let variables = VARIABLES.into_iter().filter_map(|(name, key)| {
            let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
            Some(Entry::new(key, text.to_string_lossy().into_owned(), Origin::Variable(name)))
        });
        let layers = layers.under(own_data(home), home.path());
        Ok(layers.under(config, home.path()).under(variables, Path::new(".")))
    }

    /// Settings that were resolved before. Keys added since then take their defaults.
    pub fn stored(kind: Kind, values: &BTreeMap<String, String>) -> Self {
        let entry = |(key, text): (&String, &String)| Entry {
            scope: Scope::Kind(kind),
            key: key.clone(),
            text: text.clone(),
            origin: Origin::Stored,
        };
        Self { preset: "full", layers: vec![values.iter().map(entry).collect()] }
    }

    /// Adds what the user typed, on top.
    #[must_use]
    pub fn with(self, assignments: &[Assignment]) -> Self {
        let entry = |typed: &Assignment| Entry::new(&typed.key, typed.value.clone(), Origin::Typed);
        self.under(assignments.iter().map(entry), Path::new("."))
    }

    pub fn preset_name(&self) -> &'static str {
        self.preset
    }

    /// The settings of a job on its own. Every typed key must apply to it.
    pub fn job(&self, kind: Kind) -> Result<Settings, SettingsError> {
        self.check_typed(&[(kind, None)])?;
        self.resolve(kind, None)
    }

    /// The settings of each phase. Every typed key must apply to at least one.
    pub fn phases(&self) -> Result<BTreeMap<Phase, Settings>, SettingsError> {
        self.check_typed_for_phases()?;
        Phase::ALL
            .iter()
            .map(|&phase| Ok((phase, self.resolve(phase.kind(), Some(phase))?)))
            .collect()
    }

    pub(super) fn check_typed_for_phases(&self) -> Result<(), SettingsError> {
        let jobs: Vec<_> = Phase::ALL.iter().map(|&phase| (phase.kind(), Some(phase))).collect();
        self.check_typed(&jobs)
    }

    /// The keys and texts from some origins that apply to the phase. The later of two wins.
    pub(super) fn given(
        &self,
        phase: Phase,
        is_wanted: impl Fn(&Origin) -> bool,
    ) -> impl Iterator<Item = (String, String)> {
        let entries = self.entries(phase.kind(), Some(phase)).into_iter();
        entries
            .filter(move |entry| is_wanted(&entry.origin))
            .map(|entry| (entry.key.clone(), entry.text.clone()))
    }

    fn named_by(entry: &Entry) -> Result<Self, SettingsError> {
        let Some(&(preset, files)) = PRESETS.iter().find(|(name, _)| *name == entry.text) else {
            let known = preset_names().collect::<Vec<_>>().join(", ");
            return Err(
                entry.error(format!("no preset is called {:?}; there are {known}", entry.text))
            );
        };
        let layers = files.iter().map(|file| document::parse(&format!("preset {preset}"), file));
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

    fn check_typed(&self, jobs: &[(Kind, Option<Phase>)]) -> Result<(), SettingsError> {
        let mut typed = self.layers.iter().flatten().filter(|entry| entry.origin == Origin::Typed);
        typed.try_for_each(|entry| check_applies(entry, jobs))
    }

    /// Those that apply to the job, in the order in which they override each other.
    fn entries(&self, kind: Kind, phase: Option<Phase>) -> Vec<&Entry> {
        let mut entries = Vec::new();
        for layer in [&*schema::DEFAULTS].into_iter().chain(&self.layers) {
            let start = entries.len();
            let applies =
                |entry: &&Entry| entry.scope.covers(kind, phase) && schema::takes(kind, &entry.key);
            entries.extend(layer.iter().filter(applies));
            entries[start..].sort_by_key(|entry| entry.scope.narrowness());
        }
        entries
    }

    pub(super) fn resolve(
        &self,
        kind: Kind,
        phase: Option<Phase>,
    ) -> Result<Settings, SettingsError> {
        let mut entries = self.entries(kind, phase);
        let chosen = entries.iter().rfind(|entry| Some(&*entry.key) == kind.subject_key());
        let chosen = chosen
            .map(|&entry| if reader::is_file(&entry.text) { reader::FILE } else { &entry.text });
        entries.retain(|entry| match entry.scope {
            Scope::Subject(_, subject) => Some(subject) == chosen,
            _ => true,
        });
        let settings = Settings::read(kind, Reader::new(entries.clone()))?;

        let winner = |key: &str| entries.iter().copied().rfind(|entry| entry.key == key);
        let changes = unity_defaults::changes(&settings, |key| winner(key).is_some_and(is_preset));
        if changes.is_empty() {
            return Ok(settings);
        }
        let changed =
            |Assignment { key, value }| Some(Entry { text: value, ..winner(&key)?.clone() });
        let changes: Vec<_> = changes.into_iter().filter_map(changed).collect();
        Settings::read(kind, Reader::new(entries.iter().copied().chain(&changes).collect()))
    }
}

fn is_preset(entry: &Entry) -> bool {
    let names_preset = |file: &str| preset_names().any(|name| file == format!("preset {name}"));
    matches!(&entry.origin, Origin::Line { file, .. } if names_preset(file))
}

fn is_path(Entry { key, text, .. }: &Entry) -> bool {
    let names_subject = Kind::startable().any(|kind| kind.subject_key() == Some(key));
    (PATH_KEYS.contains(&key.as_str()) && !reader::is_unset(text))
        || (names_subject && reader::is_file(text))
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
            Entry::new(key, path.clone(), Origin::File(path.into()))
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
        Ok(_) => document::parse(&name, &source),
    }
}

/// Refuses an entry that none of `jobs` takes, and names the nearest key that one does.
fn check_applies(entry: &Entry, jobs: &[(Kind, Option<Phase>)]) -> Result<(), SettingsError> {
    let covered = || jobs.iter().filter(|&&(kind, phase)| entry.scope.covers(kind, phase));
    if covered().any(|&(kind, _)| schema::takes(kind, &entry.key)) {
        return Ok(());
    }
    let key = &entry.key;
    let similarity = |known: &&str| strsim::jaro_winkler(known, key);
    let nearest = (covered().flat_map(|&(kind, _)| schema::fields(kind)).map(|field| field.key))
        .max_by(|left, right| similarity(left).total_cmp(&similarity(right)));
    Err(entry.error(match nearest {
        Some(nearest) => format!("unknown key {key:?}; the nearest valid key is {nearest}"),
        None => format!("{key:?} is prefixed with a kind or phase that is not being started"),
    }))
}
