//! The phases of the pipeline, as config/pipeline.toml defines them.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use towerctl_run::Role;

use crate::Kind;

static PIPELINE: LazyLock<PipelineFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../config/pipeline.toml")).expect("the pipeline is valid")
});

#[derive(Deserialize)]
struct PipelineFile {
    phase: Vec<Definition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Definition {
    name: String,
    kind: Kind,
    data: Option<String>,
    #[serde(default)]
    inputs: BTreeMap<Role, String>,
    tag: Option<String>,
}

/// A place in the pipeline, by which phases are ordered. It is stored by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub struct Phase(usize);

impl Phase {
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        (0..PIPELINE.phase.len()).map(Self)
    }

    /// The phase that any job of this kind stands for, since there is no other of the kind.
    pub fn sole(kind: Kind) -> Option<Self> {
        let mut of_kind = Self::all().filter(|phase| phase.kind() == kind);
        of_kind.next().filter(|_| of_kind.next().is_none())
    }

    pub fn name(self) -> &'static str {
        &self.definition().name
    }

    pub fn kind(self) -> Kind {
        self.definition().kind
    }

    /// The tag under which later phases find this one's result.
    pub fn tag(self) -> Option<&'static str> {
        self.definition().tag.as_deref()
    }

    /// The phase that makes its data sets.
    pub fn data(self) -> Option<Self> {
        self.definition().data.as_ref()?.parse().ok()
    }

    pub fn makes_data(self) -> bool {
        Self::all().any(|phase| phase.data() == Some(self))
    }

    /// The phases whose results it reads.
    pub fn inputs(self) -> impl Iterator<Item = (Role, Self)> {
        self.definition().inputs.iter().filter_map(|(&role, name)| Some((role, name.parse().ok()?)))
    }

    /// The phases that must be done before it starts.
    pub fn needs(self) -> impl Iterator<Item = Self> {
        self.data().into_iter().chain(self.inputs().map(|(_, phase)| phase))
    }

    fn definition(self) -> &'static Definition {
        &PIPELINE.phase[self.0]
    }
}

impl FromStr for Phase {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Self::all()
            .find(|phase| phase.name() == name)
            .with_context(|| format!("no phase is called {name:?}"))
    }
}

impl TryFrom<String> for Phase {
    type Error = anyhow::Error;

    fn try_from(name: String) -> anyhow::Result<Self> {
        name.parse()
    }
}

impl From<Phase> for &str {
    fn from(phase: Phase) -> Self {
        phase.name()
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_needs_only_earlier_ones_and_reads_only_tagged_results() {
        for phase in Phase::all() {
            let Definition { data, inputs, .. } = phase.definition();
            assert!(
                data.iter()
                    .chain(inputs.values())
                    .all(|name| name.parse::<Phase>().unwrap() < phase)
            );
            assert!(phase.inputs().all(|(_, input)| input.tag().is_some()), "{phase}");
        }
    }
}
