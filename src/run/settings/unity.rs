//! The `env.unity` settings: the reset parameters that only Unity's game has.

use super::reader::{Read, Reader, real, switch};

const THEMES: &[&str] = &["ancient", "moorish", "industrial", "modern", "future"];
const THEME_SWITCHES: [&str; 5] =
    ["use-ancient", "use-moorish", "use-industrial", "use-modern", "use-future"];
/// The game's name for each parameter, our words for its values from 0 up, and its default.
const CHOICES: [(&str, &[&str], u8); 7] = [
    ("lighting-type", &["fixed", "mild", "extreme"], 1),
    ("visual-theme", &["fixed", "by-floor", "random"], 1),
    ("default-theme", THEMES, 0),
    ("agent-perspective", &["first-person", "third-person"], 1),
    ("allowed-rooms", &["plain", "keys", "puzzles"], 2),
    ("allowed-floors", &["linear", "branches", "loops"], 2),
    ("allowed-modules", &["minimal", "easy", "all"], 2),
];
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

impl Unity {
    pub(super) fn read(reader: &Reader, total_floors: u32) -> Read<Self> {
        let mut parameters = Vec::new();
        for (name, words, default) in CHOICES {
            let value = reader.get(&key(name), numbered(words))?;
            parameters.push(ResetParameter { name, value, game_default: default.into() });
        }
        for name in THEME_SWITCHES {
            let value = reader.get(&key(name), switch)?.into();
            parameters.push(ResetParameter { name, value, game_default: 1.0 });
        }

        // The game quits on either of these.
        let is = |name, value| parameters.iter().any(|it| it.name == name && it.value == value);
        reader.require(
            !is("visual-theme", 2.0) || THEME_SWITCHES.iter().any(|name| is(name, 1.0)),
            &key("visual-theme"),
            "every env.unity.use_* is false, which leaves no theme to draw",
        )?;
        reader.require(
            !is("allowed-modules", 1.0) || total_floors <= EASY_FLOORS,
            &key("allowed-modules"),
            &format!("it needs an env.total_floors of at most {EASY_FLOORS}"),
        )?;
        Ok(Self {
            parameters,
            train_mode: reader.get("env.unity.train_mode", switch)?,
            time_scale: reader.get("env.unity.time_scale", real(1.0..=100.0))? as f32,
        })
    }
}

fn key(parameter: &str) -> String {
    format!("env.unity.{}", parameter.replace('-', "_"))
}

/// Takes a word or, as Unity's own documentation has it, the word's number.
fn numbered(words: &[&str]) -> impl Fn(&str) -> Result<f32, String> {
    move |text| {
        let is_meant = |&number: &usize| words[number] == text || text.parse() == Ok(number as f32);
        ((0..words.len()).find(is_meant).map(|number| number as f32))
            .ok_or_else(|| format!("one of {}, or 0 to {}", words.join(", "), words.len() - 1))
    }
}
