//! The settings that change how the tower looks, and never how it plays.
//!
//! Themes, suns and perspectives are in the order of Unity's numbers for them.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visuals {
    pub themes: ThemeChoice,
    pub sun: Sun,
    pub perspective: Perspective,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Theme {
    Ancient,
    Moorish,
    Industrial,
    Modern,
    Future,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThemeChoice {
    #[default]
    ByFloor,
    /// Each floor draws one of those that are true, by [`Theme`]. With none, it draws any.
    Among([bool; Theme::VARIANTS.len()]),
}

/// How much the sun varies from floor to floor.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Sun {
    Fixed,
    #[default]
    Mild,
    Extreme,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
pub enum Perspective {
    FirstPerson,
    #[default]
    ThirdPerson,
}

impl ThemeChoice {
    pub fn only(theme: Theme) -> Self {
        Self::Among(std::array::from_fn(|index| index == theme as usize))
    }

    /// Those that this floor can have.
    pub fn on_floor(self, number: u32) -> Vec<Theme> {
        match self {
            // Two themes share every second span of ten floors.
            Self::ByFloor => {
                let decade = number.min(80) as usize / 10;
                Theme::VARIANTS[decade / 2..=decade.div_ceil(2)].to_vec()
            }
            Self::Among(allowed) => {
                let is_allowed =
                    |theme: &Theme| allowed[*theme as usize] || !allowed.contains(&true);
                Theme::VARIANTS.iter().copied().filter(is_allowed).collect()
            }
        }
    }
}

impl Visuals {
    /// From Unity's reset parameters. As in that game, a value that is out of range counts as unset.
    pub fn from_parameters(value_of: impl Fn(&str) -> Option<f32>) -> Self {
        let number =
            |name: &str| value_of(name).filter(|value| *value >= 0.0).map(|it| it as usize);
        let is_used = |theme: usize| number(&format!("use-{}", Theme::VARIANTS[theme])) != Some(0);
        let themes = match number("visual-theme") {
            Some(0) => {
                ThemeChoice::only(variant(number("default-theme")).unwrap_or(Theme::Ancient))
            }
            Some(2) => ThemeChoice::Among(std::array::from_fn(is_used)),
            _ => ThemeChoice::ByFloor,
        };
        Self {
            themes,
            sun: variant(number("lighting-type")).unwrap_or_default(),
            perspective: variant(number("agent-perspective")).unwrap_or_default(),
        }
    }

    /// Whether [`Self::from_parameters`] asks for this one.
    pub fn reads(name: &str) -> bool {
        let is_theme = |name| Theme::VARIANTS.iter().any(|theme| theme.to_string() == name);
        ["visual-theme", "default-theme", "lighting-type", "agent-perspective"].contains(&name)
            || name.strip_prefix("use-").is_some_and(is_theme)
    }

    /// What differs from the defaults, in a few words each.
    pub fn describe(self) -> Vec<String> {
        let themes = (self.themes != ThemeChoice::ByFloor).then(|| {
            let names = Vec::from_iter(self.themes.on_floor(0).iter().map(Theme::to_string));
            format!("in {}", names.join("/"))
        });
        let sun = (self.sun != Sun::Mild).then(|| format!("under {} sun", self.sun));
        let perspective =
            (self.perspective == Perspective::FirstPerson).then(|| "in first person".into());
        [themes, sun, perspective].into_iter().flatten().collect()
    }
}

fn variant<T: VariantArray + Copy>(number: Option<usize>) -> Option<T> {
    T::VARIANTS.get(number?).copied()
}
