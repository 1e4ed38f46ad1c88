//! The `env.unity` settings: the reset parameters of Unity's game. Those for the sun, the themes
//! and the camera also act on the built-in tower.

use towerctl_run::settings::{Derived, KeyGroup, Read, Reader, parsers::*};

const THEMES: &[&str] = &["ancient", "moorish", "industrial", "modern", "future"];
/// The game has easy rooms for this many floors only.
const EASY_FLOORS: u32 = 25;

#[derive(Clone, Debug, PartialEq)]
pub struct Unity {
    pub parameters: Vec<ResetParameter>,
    pub train_mode: bool,
    pub time_scale: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResetParameter {
    /// As the game spells it.
    pub name: &'static str,
    pub value: f32,
    /// What a game does that is never sent this parameter.
    pub game_default: f32,
}

towerctl_run::settings! {
    /// The defaults of the reset parameters are the game's own.
    pub struct UnityKeys {
        /// How the sun varies: fixed, mild or extreme.
        lighting_type as "env.unity.lighting_type": f32 = "mild",
            numbered(&["fixed", "mild", "extreme"]);
        /// How a floor's theme is picked: fixed, by-floor or random.
        visual_theme as "env.unity.visual_theme": f32 = "by-floor",
            numbered(&["fixed", "by-floor", "random"]);
        /// The fixed theme: ancient, moorish, industrial, modern or future.
        default_theme as "env.unity.default_theme": f32 = "ancient", numbered(THEMES);
        /// The camera: first-person or third-person.
        agent_perspective as "env.unity.agent_perspective": f32 = "third-person",
            numbered(&["first-person", "third-person"]);
        /// The hardest rooms in the Unity game: plain, keys or puzzles.
        allowed_rooms as "env.unity.allowed_rooms": f32 = "puzzles",
            numbered(&["plain", "keys", "puzzles"]);
        /// The hardest floor plans in the Unity game: linear, branches or loops.
        allowed_floors as "env.unity.allowed_floors": f32 = "loops",
            numbered(&["linear", "branches", "loops"]);
        /// Obstacles in the Unity game: minimal, easy or all. Only all has the box that a puzzle
        /// needs.
        allowed_modules as "env.unity.allowed_modules": f32 = "all",
            numbered(&["minimal", "easy", "all"]);
        /// Whether random themes include the ancient one.
        use_ancient as "env.unity.use_ancient": bool = "true", switch;
        /// Whether random themes include the Moorish one.
        use_moorish as "env.unity.use_moorish": bool = "true", switch;
        /// Whether random themes include the industrial one.
        use_industrial as "env.unity.use_industrial": bool = "true", switch;
        /// Whether random themes include the modern one.
        use_modern as "env.unity.use_modern": bool = "true", switch;
        /// Whether random themes include the future one.
        use_future as "env.unity.use_future": bool = "true", switch;
        /// false makes the Unity game draw the player's view in its window, and v2 and v3 run in
        /// real time.
        train_mode as "env.unity.train_mode": bool = "true", switch;
        /// Speed of a v4 game's clock. Movement depends on it, so train and evaluate with one
        /// value.
        time_scale as "env.unity.time_scale": f64 = "20", real(1.0..=100.0);
    };
}

impl UnityKeys {
    /// As the game spells them.
    fn parameters(&self) -> [(&'static str, f32); 12] {
        [
            ("lighting-type", self.lighting_type),
            ("visual-theme", self.visual_theme),
            ("default-theme", self.default_theme),
            ("agent-perspective", self.agent_perspective),
            ("allowed-rooms", self.allowed_rooms),
            ("allowed-floors", self.allowed_floors),
            ("allowed-modules", self.allowed_modules),
            ("use-ancient", self.use_ancient.into()),
            ("use-moorish", self.use_moorish.into()),
            ("use-industrial", self.use_industrial.into()),
            ("use-modern", self.use_modern.into()),
            ("use-future", self.use_future.into()),
        ]
    }
}

impl Derived for Unity {
    type Keys = UnityKeys;

    fn derive(keys: UnityKeys, _: &Reader) -> Read<Self> {
        let with_defaults = keys.parameters().into_iter().zip(UnityKeys::defaults().parameters());
        let parameters = with_defaults
            .map(|((name, value), (_, game_default))| ResetParameter { name, value, game_default })
            .collect();
        Ok(Self { parameters, train_mode: keys.train_mode, time_scale: keys.time_scale as f32 })
    }
}

impl Unity {
    /// The game quits on either of these.
    pub(super) fn check(&self, total_floors: u32, reader: &Reader) -> Read<()> {
        let is =
            |name, value| self.parameters.iter().any(|it| it.name == name && it.value == value);
        let has_theme =
            self.parameters.iter().any(|it| it.name.starts_with("use-") && it.value == 1.0);
        reader.require(
            !is("visual-theme", 2.0) || has_theme,
            "env.unity.visual_theme",
            "every env.unity.use_* is false, which leaves no theme to draw",
        )?;
        reader.require(
            !is("allowed-modules", 1.0) || total_floors <= EASY_FLOORS,
            "env.unity.allowed_modules",
            &format!("it needs an env.total_floors of at most {EASY_FLOORS}"),
        )
    }
}

/// Takes a word or, as Unity's own documentation has it, the word's number.
fn numbered(words: &[&str]) -> impl Fn(&str) -> Result<f32, String> {
    move |text| {
        let is_meant = |&number: &usize| words[number] == text || text.parse() == Ok(number as f32);
        ((0..words.len()).find(is_meant).map(|number| number as f32))
            .ok_or_else(|| format!("one of {}, or 0 to {}", words.join(", "), words.len() - 1))
    }
}
