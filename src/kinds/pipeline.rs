//! A pipeline: the recipe's, as config/pipeline.toml defines it, or one from a file of the user's.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use towerctl_run::{
    JobName, Role,
    checkpoint::Digest,
    settings::{Assignment, parse_document},
};

use crate::{DEFAULT_PRESET, Kind, Layers};

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_PHASES: usize = 200;

static RECIPE: LazyLock<Pipeline> = LazyLock::new(|| {
    let phases = parse(include_str!("../../config/pipeline.toml"), Path::new(""));
    Pipeline { file: None, phases: phases.expect("the recipe is valid") }
});

/// A phase's jobs are named after it.
pub type PhaseName = JobName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// `None` for the recipe.
    pub file: Option<PathBuf>,
    /// Each comes after those that it needs.
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub name: PhaseName,
    pub kind: Kind,
    /// Of an `exec` job.
    pub command: Vec<String>,
    /// The phases that must be done before it starts, those of `data` and `inputs` included.
    pub needs: Vec<PhaseName>,
    /// The phase that makes its data sets.
    pub data: Option<PhaseName>,
    /// The phases whose results it reads.
    pub inputs: BTreeMap<Role, PhaseName>,
    /// The tag under which later phases find its result.
    pub tag: Option<String>,
    pub settings: Vec<Assignment>,
    /// It is stale once one of these changes.
    pub watched: Vec<PathBuf>,
    /// That of its file, where its paths start. Empty for the recipe.
    pub folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    phase: Vec<Written>,
}

/// A `[[phase]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: PhaseName,
    kind: Option<Kind>,
    command: Option<OneOrMore<String>>,
    after: Option<OneOrMore<PhaseName>>,
    data: Option<PhaseName>,
    #[serde(default)]
    inputs: BTreeMap<Role, PhaseName>,
    tag: Option<String>,
    #[serde(default)]
    set: toml::Table,
    watch: Option<OneOrMore<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text or a list of texts")]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(item) => vec![item],
            Self::More(items) => items,
        }
    }
}

impl Pipeline {
    pub fn recipe() -> &'static Self {
        &RECIPE
    }

    /// Reads and checks a file of the user's.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file = path.canonicalize()?;
            let mut text = String::new();
            File::open(&file)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over {} KiB", MAX_FILE_BYTES >> 10);
            let phases = parse(&text, file.parent().unwrap_or(&file))?;
            let mut pipeline = Self { file: Some(file), phases };
            pipeline.hand_on_tags();
            for phase in &pipeline.phases {
                let layers = Layers::preset(DEFAULT_PRESET)?.with(&phase.settings);
                layers
                    .check_typed_for([phase])
                    .with_context(|| format!("in phase {}", phase.name))?;
            }
            Ok(pipeline)
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn get(&self, name: &PhaseName) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.name == *name)
    }

    pub fn named(&self, name: &str) -> Result<&Phase> {
        self.phases.iter().find(|phase| phase.name.as_str() == name).with_context(|| {
            let names = Vec::from_iter(self.phases.iter().map(|phase| phase.name.as_str()));
            format!("no phase is called {name:?}; there are {}", names.join(", "))
        })
    }

    /// The phase that any job of this kind stands for, since there is no other of the kind.
    pub fn sole(&self, kind: Kind) -> Option<&Phase> {
        let mut of_kind = self.phases.iter().filter(|phase| phase.kind == kind);
        of_kind.next().filter(|_| of_kind.next().is_none())
    }

    pub fn makes_data(&self, maker: &Phase) -> bool {
        self.phases.iter().any(|phase| phase.data.as_ref() == Some(&maker.name))
    }

    /// The phase that a key such as `train.stop.time` names, and the key without that.
    pub fn scope_of<'a>(&self, key: &'a str) -> Option<(&Phase, &'a str)> {
        let is_whole_key =
            Kind::VARIANTS.iter().flat_map(|kind| kind.fields()).any(|it| it.key == key);
        let rest = |phase: &Phase| key.strip_prefix(phase.name.as_str())?.strip_prefix('.');
        let mut own = self.phases.iter().filter(|phase| phase.scope().is_none() && !is_whole_key);
        own.find_map(|phase| Some((phase, rest(phase)?)))
    }

    /// The recipe's presets name their inputs by tag. A user's phases get that done for them.
    fn hand_on_tags(&mut self) {
        for index in 0..self.phases.len() {
            let tagged = |(role, name): (&Role, _)| {
                let key =
                    if *role == Role::Tail { "tail_policy".to_owned() } else { role.to_string() };
                Some(Assignment::new(key, self.get(name)?.tag.as_ref()?))
            };
            let tags: Vec<_> = self.phases[index].inputs.iter().filter_map(tagged).collect();
            self.phases[index].settings.splice(..0, tags);
        }
    }
}

impl Phase {
    /// The name under which presets and config.toml have settings for it, if it is the recipe's.
    pub fn scope(&self) -> Option<&str> {
        let is_known = RECIPE.get(&self.name).is_some_and(|known| known.kind == self.kind);
        is_known.then(|| self.name.as_str())
    }

    /// Changes with whatever changes the job that it starts.
    pub fn digest(&self) -> String {
        let job = (self.kind, &self.command, &self.settings);
        Digest::of(&serde_json::to_vec(&job).unwrap_or_default()).blake3
    }

    fn new(written: Written, before: Option<&Self>, folder: &Path) -> Result<Self> {
        let Written { name, kind, command, after, data, inputs, tag, set, watch } = written;
        let command = match command {
            Some(OneOrMore::One(line)) => command_of(&line),
            other => other.map(OneOrMore::into_vec).unwrap_or_default(),
        };
        let kind = match (kind, command.is_empty()) {
            (None | Some(Kind::Exec), false) => Kind::Exec,
            (Some(kind), true) if Kind::startable().any(|it| it == kind) => kind,
            _ => bail!("give it either a command or a kind of job"),
        };
        ensure!(kind != Kind::Exec || inputs.is_empty(), "a command takes no inputs: use after");
        let is_unplaced = after.is_none() && data.is_none() && inputs.is_empty();
        let mut needs = after.map(OneOrMore::into_vec).unwrap_or_default();
        needs.extend(data.iter().chain(inputs.values()).cloned());
        needs.extend(before.filter(|_| is_unplaced).map(|phase| phase.name.clone()));

        let entries = parse_document("set", &set.to_string(), &[])
            .map_err(|it| anyhow::anyhow!(it.problem))?;
        let settings =
            entries.into_iter().map(|entry| Assignment::new(entry.key, entry.text)).collect();
        let words = command.iter().flat_map(|argument| argument.split_whitespace());
        let scripts =
            words.filter(|word| word.ends_with(".py") || word.ends_with(".sh")).map(PathBuf::from);
        let watched = watch.map_or_else(|| scripts.collect(), OneOrMore::into_vec);
        let watched = watched.iter().map(|path| folder.join(path)).collect();
        let folder = folder.to_owned();
        Ok(Self { name, kind, command, needs, data, inputs, tag, settings, watched, folder })
    }
}

/// A line that needs no shell gets none, so that its program can be checked and signalled directly.
fn command_of(line: &str) -> Vec<String> {
    let words = shlex::split(line).filter(|words| {
        !line.contains(|c| "|&;<>()$`*?~#\n".contains(c))
            && words.first().is_none_or(|it| !it.contains('='))
    });
    words.unwrap_or_else(|| ["sh", "-c", line].map(String::from).into())
}

fn parse(text: &str, folder: &Path) -> Result<Vec<Phase>> {
    let Document { phase: written } = toml::from_str(text)?;
    ensure!(!written.is_empty(), "it has no [[phase]]");
    ensure!(written.len() <= MAX_PHASES, "it has over {MAX_PHASES} phases");
    let mut phases = Vec::<Phase>::new();
    for written in written {
        let name = written.name.clone();
        ensure!(phases.iter().all(|known| known.name != name), "two phases are called {name}");
        let phase = Phase::new(written, phases.last(), folder);
        phases.push(phase.with_context(|| format!("in phase {name}"))?);
    }
    for Phase { name, needs, inputs, .. } in &phases {
        for need in needs {
            let needed = phases.iter().find(|phase| phase.name == *need);
            let needed =
                needed.with_context(|| format!("{name} needs {need}, which is no phase"))?;
            let is_read = inputs.values().any(|input| input == need);
            ensure!(
                !is_read || needed.tag.is_some(),
                "{name} reads the result of {need}, so give that a tag"
            );
        }
    }
    in_order(phases)
}

/// Keeps the order of the file wherever that is possible.
fn in_order(mut waiting: Vec<Phase>) -> Result<Vec<Phase>> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let unmet = |phase: &Phase| waiting.iter().position(|it| phase.needs.contains(&it.name));
        if let Some(ready) = waiting.iter().position(|phase| unmet(phase).is_none()) {
            ordered.push(waiting.remove(ready));
            continue;
        }
        let mut path = vec![0];
        while let Some(next) = unmet(&waiting[path[path.len() - 1]]) {
            if let Some(start) = path.iter().position(|&index| index == next) {
                let cycle =
                    path[start..].iter().chain([&next]).map(|&it| waiting[it].name.as_str());
                bail!("its phases form a cycle: {}", Vec::from_iter(cycle).join(" needs "));
            }
            path.push(next);
        }
    }
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(phases: &[&str]) -> Result<Vec<Phase>, String> {
        let tables = phases.iter().map(|keys| format!("[[phase]]\n{}\n", keys.replace("; ", "\n")));
        parse(&String::from_iter(tables), Path::new("/project"))
            .map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_phase_follows_the_one_above_unless_it_says_otherwise() {
        let phases = parsed(&[
            "name = 'report'; command = 'make report | tee log'; after = 'train'",
            "name = 'prepare'; command = ['./prepare.sh']; after = []",
            "name = 'train'; command = 'python \"train.py\"'; set.gpu.count = 2",
        ])
        .unwrap();
        let order: Vec<_> = phases.iter().map(|phase| phase.name.as_str()).collect();
        assert_eq!(order, ["prepare", "train", "report"]);
        assert_eq!(phases[1].command, ["python", "train.py"]);
        assert_eq!(phases[1].settings, [Assignment::new("gpu.count", 2)]);
        assert_eq!(phases[1].watched, [Path::new("/project/train.py")]);
        assert_eq!(phases[2].command[..2], ["sh", "-c"]);
    }

    #[test]
    fn a_mistake_is_named() {
        let first = "name = 'a'; kind = 'dqn'";
        for (phases, expected) in [
            (
                &["name = 'a'; kind = 'dqn'; after = 'b'", "name = 'b'; kind = 'dqn'"][..],
                "a needs b needs a",
            ),
            (&["name = 'a'; kind = 'dqn'; after = 'c'"], "a needs c, which is no phase"),
            (&[first, first], "two phases are called a"),
            (&["name = 'a'"], "either a command or a kind"),
            (&[first, "name = 'b'; kind = 'dqn'; inputs.from = 'a'"], "give that a tag"),
            (&["name = 'a'; comand = 'x'"], "unknown field `comand`"),
            (&[], "no [[phase]]"),
        ] {
            let error = parsed(phases).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
