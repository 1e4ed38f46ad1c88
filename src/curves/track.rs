//! The one rule for which points of a curve count.

use serde::{Deserialize, Serialize};
use towerctl_run::{Marker, Source};

/// How far one curve has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Track {
    /// `None` before its first point.
    #[serde(with = "source_name")]
    pub source: Option<Source>,
    pub step: u64,
    /// The program has started again since the last point.
    pub is_stale: bool,
}

/// What a point does to its curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Extends,
    /// It abandons the earlier points from its own step on.
    RollsBack,
    /// It is the first from a better source, so no earlier point belongs to the curve.
    Replaces,
    /// The curve has a better source.
    Ignored,
}

impl Track {
    pub fn take(&mut self, source: Source, step: u64) -> Effect {
        // Within one launch several points may share a step, as episodes that end together do.
        let has_fallen = step < self.step || (step == self.step && self.is_stale);
        let effect = match self.source {
            Some(known) if source < known => return Effect::Ignored,
            Some(known) if source > known => Effect::Replaces,
            Some(_) if has_fallen => Effect::RollsBack,
            _ => Effect::Extends,
        };
        *self = Self { source: Some(source), step, is_stale: false };
        effect
    }

    /// Takes a marker at `step`, and returns the step from which it abandons points, if it does.
    pub fn mark(&mut self, marker: Marker, step: u64) -> Option<u64> {
        match marker {
            Marker::Resumed if step < self.step => {
                self.step = step;
                Some(step + 1)
            }
            Marker::Resumed => None,
            Marker::Restarted => {
                self.is_stale = true;
                None
            }
        }
    }
}

/// A source is stored by its name, as in `metrics.jsonl`.
mod source_name {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
    use towerctl_run::Source;

    pub fn serialize<S: Serializer>(source: &Option<Source>, to: S) -> Result<S::Ok, S::Error> {
        source.map(<&str>::from).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Source>, D::Error> {
        Option::<&str>::deserialize(from)?.map(str::parse).transpose().map_err(Error::custom)
    }
}
