//! The keys that each kind of job takes, with their help, as config/full.toml defines them.

use std::sync::LazyLock;

use super::document::{self, Entry, Origin, Scope};
use crate::Kind;

const SOURCE: &str = include_str!("../../../config/full.toml");

pub(super) static DEFAULTS: LazyLock<Vec<Entry>> =
    LazyLock::new(|| document::parse("preset full", SOURCE).expect("the preset is valid TOML"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub key: &'static str,
    pub help: &'static str,
    /// Whether every kind takes it.
    pub shared: bool,
}

impl Field {
    /// Whether it has any effect on an `exec` job.
    pub fn governs_commands(&self) -> bool {
        let keys = ["stop.updates", "stop.time", "gpu.memory", "guard.disk", "guard.command"];
        let families = ["device", "tensorboard", "restart.", "launcher", "slurm."];
        !self.shared
            || keys.contains(&self.key)
            || families.iter().any(|family| self.key.starts_with(family))
    }
}

/// The kind's own settings, then the shared ones.
pub fn fields(kind: Kind) -> Vec<Field> {
    let own = defined_in(Scope::Kind(kind)).filter(|entry| !is_defined_in(Scope::All, &entry.key));
    let field = |entry: &'static Entry| Field {
        key: &entry.key,
        help: comment_above(entry).unwrap_or_default(),
        shared: entry.scope == Scope::All,
    };
    own.chain(defined_in(Scope::All)).map(field).collect()
}

pub(super) fn takes(kind: Kind, key: &str) -> bool {
    is_defined_in(Scope::All, key) || is_defined_in(Scope::Kind(kind), key)
}

fn defined_in(scope: Scope) -> impl Iterator<Item = &'static Entry> {
    DEFAULTS.iter().filter(move |entry| entry.scope == scope)
}

fn is_defined_in(scope: Scope, key: &str) -> bool {
    defined_in(scope).any(|entry| entry.key == key)
}

fn comment_above(entry: &Entry) -> Option<&'static str> {
    let Origin::Line { number, .. } = entry.origin else { return None };
    SOURCE.lines().nth(number.checked_sub(2)?)?.strip_prefix("# ")
}
