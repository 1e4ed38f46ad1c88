//! The conversation with one Unity game: greeting, resets and steps.

use crate::settings::Env;
use anyhow::{Context, Result, anyhow};

use super::connection::Connection;
use super::wire::{Dialect, Entry, Message, Order, Output, Parameters};
use super::{parameters, report};
use crate::{Action, Observation, Start, Step};

/// Messages in a row without an agent, after which the game counts as broken.
const MAX_EMPTY_MESSAGES: usize = 1000;

pub struct UnityGame {
    connection: Connection,
    dialect: Dialect,
    env: Env,
    /// The reset parameters that a v2 or v3 game takes.
    listed: Option<Parameters>,
    /// The key of the game's entries, which it wants echoed.
    behaviour: String,
    version: String,
    /// `None` between episodes.
    latest: Option<Observation>,
}

impl UnityGame {
    /// Goes on from the game's first call, which brought `opening`.
    pub(super) fn greet(
        connection: Connection,
        dialect: Dialect,
        opening: Output,
        env: &Env,
    ) -> Result<Self> {
        let greeting = opening.greeting.unwrap_or_default();
        let mut game = Self {
            connection,
            dialect,
            env: env.clone(),
            listed: (dialect == Dialect::V3).then(|| greeting.parameters.unwrap_or_default()),
            behaviour: String::new(),
            version: String::new(),
            latest: None,
        };
        game.connection.exchange(Message::greeting(dialect))?;
        let name = match dialect {
            Dialect::V3 => &greeting.name,
            // v4 names itself only with its first entry.
            Dialect::V4 => {
                let order = parameters::opening_reset(env.unity.train_mode, env.unity.time_scale);
                game.entry_after(order, |entries| entries.into_iter().next())?;
                &game.behaviour
            }
        };
        let unknown = || anyhow!("the game is {name:?}, and not Obstacle Tower v2, v3 or v4");
        game.version = version_in(name).ok_or_else(|| game.connection.fault(unknown()))?.to_owned();
        Ok(game)
    }

    pub fn reset(&mut self, start: Start) -> Result<Observation> {
        let order = parameters::reset(&self.env, self.listed.as_ref(), start);
        // In v4 an entry that is done belongs to the episode before.
        let dialect = self.dialect;
        let is_fresh = |entry: &Entry| !entry.done || dialect == Dialect::V3;
        let entry = self.entry_after(order, |entries| entries.into_iter().rfind(is_fresh))?;
        let observation = self.checked(report::observation(&entry))?;
        Ok(self.latest.insert(observation).clone())
    }

    pub fn step(&mut self, action: Action) -> Result<Step> {
        let previous = self.latest.take().context("the game needs a reset")?;
        // An end may come with the first entry of an episode that the next reset discards.
        let end_first = |entries: Vec<Entry>| entries.into_iter().min_by_key(|entry| !entry.done);
        let entry = self.entry_after(Order::step(&self.behaviour, action), end_first)?;
        let step =
            self.checked(report::step(&entry, &previous, self.dialect, self.env.total_floors))?;
        self.latest = step.end.is_none().then(|| step.observation.clone());
        Ok(step)
    }

    /// As in `4.1`.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn caveats(&self) -> Vec<String> {
        parameters::caveats(&self.env, self.listed.as_ref(), &self.version)
    }

    pub fn memory_bytes(&self) -> u64 {
        self.connection.memory_bytes()
    }

    /// Sends `order`, then steps without an action until `choose` finds its entry in a message.
    fn entry_after(
        &mut self,
        mut order: Order,
        choose: impl Fn(Vec<Entry>) -> Option<Entry>,
    ) -> Result<Entry> {
        for _ in 0..MAX_EMPTY_MESSAGES {
            let output = self.connection.exchange(Message::order(std::mem::take(&mut order)))?;
            for (behaviour, entries) in output.report.unwrap_or_default().entries {
                if let Some(entry) = choose(entries.list) {
                    self.behaviour = behaviour;
                    return Ok(entry);
                }
            }
        }
        let cause = anyhow!("the game sent {MAX_EMPTY_MESSAGES} messages without an agent");
        Err(self.connection.fault(cause))
    }

    fn checked<T>(&self, read: Result<T>) -> Result<T> {
        read.context("the game sent garbage").map_err(|cause| self.connection.fault(cause))
    }
}

/// `4.1` for `ObstacleTowerAgent-v4.1?team=0`, and `3.1` for `ObstacleTower-v3.1`.
fn version_in(name: &str) -> Option<&str> {
    let version = name.strip_prefix("ObstacleTower")?.split_once("-v")?.1;
    let version = version.split(|sign: char| !sign.is_ascii_digit() && sign != '.').next()?;
    matches!(version.split('.').next()?, "2" | "3" | "4").then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_games_have_a_version() {
        assert_eq!(version_in("ObstacleTowerAgent-v4.1?team=0"), Some("4.1"));
        assert_eq!(version_in("ObstacleTower-v2.2"), Some("2.2"));
        assert_eq!(version_in("ObstacleTower-v1.3"), None);
        assert_eq!(version_in("3DBall?team=0"), None);
    }
}
