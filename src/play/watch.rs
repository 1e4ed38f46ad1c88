//! An agent playing live, beside its networks' outputs for each frame.

use anyhow::Result;
use crossterm::event::KeyCode;
use rand::SeedableRng;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rand_chacha::ChaCha8Rng;
use ratatui::style::Stylize;
use ratatui::text::Line;
use towerctl_kinds::Env;
use towerctl_tower::model_link::{ModelLink, PolicyChoice, PolicyReply, PolicyRequest};
use towerctl_tower::{Action, End, Frame, Label, Observation, SingleGame, Start};

use crate::page::{Keys, Page, action_line, chance, field, label_name, title};
use crate::screen::{Input, PlayTerminal};
use crate::ticker::{GAME_RATE, Ticker};

/// The likeliest labels, as many as 24 rows have room for.
const SHOWN_LABELS: usize = 4;
const KEYS: Keys = &[
    ("Space", "play or pause"),
    (".", "step"),
    ("+ -", "speed"),
    ("n", "next seed"),
    ("q", "quit"),
];

/// A policy, or the pair of them, in the middle of an episode.
pub struct Agent {
    game: SingleGame,
    model: ModelLink,
    /// The floor from which the tail policy acts, if there is one.
    tail_floor: Option<u32>,
    episode: LiveEpisode,
}

struct LiveEpisode {
    start: Start,
    /// Seeded by the tower's seed, so that a GIF shows the episode that was watched.
    random: ChaCha8Rng,
    observation: Observation,
    opinion: PolicyReply,
    /// What the agent does next.
    action: Action,
    steps: usize,
    reward: f32,
    end: Option<End>,
}

impl Agent {
    pub fn new(
        mut game: SingleGame,
        mut model: ModelLink,
        tail_floor: Option<u32>,
        start: Start,
    ) -> Result<Self> {
        let episode = LiveEpisode::begin(&mut game, &mut model, tail_floor, start)?;
        Ok(Self { game, model, tail_floor, episode })
    }

    pub fn frame(&self) -> &Frame {
        &self.episode.observation.frame
    }

    /// Plays a step, unless the episode is over. Tells whether it did.
    pub fn step(&mut self) -> Result<bool> {
        let episode = &mut self.episode;
        if episode.end.is_some() {
            return Ok(false);
        }
        let step = self.game.step(episode.action)?;
        let after = Some((episode.action, step.reward));
        episode.opinion =
            self.model.decide(situation(&step.observation, after, self.tail_floor))?;
        episode.action = sample(&episode.opinion, &mut episode.random)?;
        episode.steps += 1;
        episode.reward += step.reward;
        episode.observation = step.observation;
        episode.end = step.end;
        Ok(true)
    }

    pub fn summary(&self) -> String {
        let LiveEpisode { start, observation, steps, reward, .. } = &self.episode;
        let seed = start.seed;
        let first = start.floor;
        let last = observation.floor;
        format!("seed {seed}, floor {first} to {last}, reward {reward:.1}, {steps} steps")
    }

    fn next_seed(&mut self) -> Result<()> {
        let Start { seed, floor } = self.episode.start;
        let start = Start { seed: (seed + 1) % (Env::MAX_SEED + 1), floor };
        self.episode = LiveEpisode::begin(&mut self.game, &mut self.model, self.tail_floor, start)?;
        Ok(())
    }

    fn panel(&self, ticker: &Ticker) -> Vec<Line<'static>> {
        let LiveEpisode { start, observation, opinion, action, steps, reward, end, .. } =
            &self.episode;
        let state = end.map_or(ticker.describe(), |end| format!("over: {end}").replace('_', " "));
        let policy = match (self.tail_floor, acting(observation, self.tail_floor)) {
            (None, _) => "",
            (_, PolicyChoice::Low) => " (low policy)",
            (_, PolicyChoice::Tail) => " (tail policy)",
        };
        let mut panel = vec![
            title("New episode", state),
            field("seed", format!("{:<7} step {steps}", start.seed)),
            field("floor", format!("{}{policy}", observation.floor)),
            field("reward", format!("{reward:<7.1} value {:.2}", opinion.value)),
            Line::default(),
        ];
        for (output, &probability) in opinion.actions.iter().enumerate() {
            let choice = Action::from_policy(output);
            panel.push(action_line(choice, probability, choice == *action));
        }
        panel.extend([Line::default(), "likeliest labels".dim().into()]);
        let mut labels: Vec<_> = Label::ALL.into_iter().zip(opinion.labels).collect();
        labels.sort_by(|left, right| right.1.total_cmp(&left.1));
        panel.extend(labels.into_iter().take(SHOWN_LABELS).map(|(label, probability)| {
            Line::from_iter([format!("  {:<19}", label_name(label)).into(), chance(probability)])
        }));
        panel
    }
}

impl LiveEpisode {
    fn begin(
        game: &mut SingleGame,
        model: &mut ModelLink,
        tail_floor: Option<u32>,
        start: Start,
    ) -> Result<Self> {
        let mut random = ChaCha8Rng::seed_from_u64(start.seed.into());
        let observation = game.reset(start)?;
        let opinion = model.decide(situation(&observation, None, tail_floor))?;
        let action = sample(&opinion, &mut random)?;
        Ok(Self { start, random, observation, opinion, action, steps: 0, reward: 0.0, end: None })
    }
}

pub fn watch(screen: &mut PlayTerminal, agent: &mut Agent) -> Result<()> {
    let mut ticker = Ticker::paused(GAME_RATE);
    ticker.resume();
    loop {
        screen.draw(&Page::new(agent.frame(), agent.panel(&ticker), KEYS));
        match screen.input(ticker.due().filter(|_| agent.episode.end.is_none())) {
            Input::Quit => return Ok(()),
            Input::Deadline => {
                ticker.tick();
                agent.step()?;
            }
            Input::Press(KeyCode::Char('.') | KeyCode::Right) => {
                ticker.pause();
                agent.step()?;
            }
            Input::Press(KeyCode::Char('n')) => agent.next_seed()?,
            Input::Press(key) => ticker.press(key),
            _ => {}
        }
    }
}

fn acting(observation: &Observation, tail_floor: Option<u32>) -> PolicyChoice {
    if tail_floor.is_some_and(|floor| observation.floor >= floor) {
        PolicyChoice::Tail
    } else {
        PolicyChoice::Low
    }
}

fn situation(
    observation: &Observation,
    after: Option<(Action, f32)>,
    tail_floor: Option<u32>,
) -> PolicyRequest {
    PolicyRequest {
        frame: observation.frame.clone(),
        after,
        policy: acting(observation, tail_floor),
    }
}

fn sample(opinion: &PolicyReply, random: &mut ChaCha8Rng) -> Result<Action> {
    Ok(Action::from_policy(WeightedIndex::new(opinion.actions)?.sample(random)))
}
