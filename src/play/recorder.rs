//! The recorder: a person plays takes, and every step is on disk as it is played.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::text::Line;
use towerctl_tower::data::{BUILTIN_VERSION, RecordingWriter, Split, draw_uid};
use towerctl_tower::{Action, Observation, SingleGame, Start};

use crate::page::{Keys, Page, field, title};
use crate::screen::{Input, PlayTerminal};
use crate::steering::{KeyMode, Steering};
use crate::takes::TakeSchedule;
use crate::ticker::Ticker;

/// A link can go silent long before it hangs up, and steps without a player are not demonstrations.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
const TICKS_PER_SECOND: i32 = 50;

pub struct Recorder {
    pub game: SingleGame,
    pub folder: PathBuf,
    pub takes: TakeSchedule,
    /// A take ends by itself after this many steps.
    pub max_steps: Option<usize>,
    /// Steps per second.
    pub rate: f64,
    /// Shown before each take begins.
    pub notice: Option<&'static str>,
    /// The folders of the takes so far, which stay saved if the game fails.
    pub saved: Vec<PathBuf>,
}

struct Take {
    start: Start,
    split: Split,
    /// Created on the first step, so that quitting at once leaves nothing behind.
    writer: Option<RecordingWriter>,
    observation: Observation,
    action: Action,
    steps: usize,
    reward: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Recording,
    Paused,
    AskingToDiscard,
}

enum TakeEnd {
    /// With the reason.
    Keep(String),
    Discard,
    Quit,
}

impl Recorder {
    /// Records takes until the user quits or the terminal goes.
    pub fn run(&mut self, screen: &mut PlayTerminal) -> Result<()> {
        let mode = if screen.request_releases()? { KeyMode::Held } else { KeyMode::Latched };
        loop {
            let mut take = self.begin()?;
            let ending = self.play(&mut take, screen, Steering::new(mode));
            match (take.writer.take(), &ending) {
                (Some(writer), Ok(TakeEnd::Discard)) => writer.discard()?,
                (Some(writer), _) => {
                    self.saved.push(writer.finish()?);
                    self.takes.count(take.start, take.split);
                }
                (None, _) => {}
            }
            let outcome = match ending? {
                TakeEnd::Keep(reason) => format!("saved: {reason}"),
                TakeEnd::Discard => "discarded".to_owned(),
                TakeEnd::Quit => return Ok(()),
            };
            // Keys that were meant for the last take must not start the next.
            loop {
                let keys = &[("Enter", "next take"), ("q", "quit")];
                screen.draw(&self.page(&take, &outcome, Vec::new(), keys));
                match screen.input(None) {
                    Input::Press(KeyCode::Enter) => break,
                    Input::Quit => return Ok(()),
                    _ => {}
                }
            }
        }
    }

    fn begin(&mut self) -> Result<Take> {
        let start = self.takes.next_start();
        let split = self.takes.next_split();
        let observation = self.game.reset(start)?;
        Ok(Take {
            start,
            split,
            writer: None,
            observation,
            action: Action::WAIT,
            steps: 0,
            reward: 0.0,
        })
    }

    fn play(
        &mut self,
        take: &mut Take,
        screen: &mut PlayTerminal,
        mut steering: Steering,
    ) -> Result<TakeEnd> {
        let mut state = State::Ready;
        let mut ticker = Ticker::paused(self.rate);
        let mut last_key = Instant::now();
        self.draw(take, state, &steering, screen);
        loop {
            let input = screen.input(ticker.due());
            let before = (state, take.steps);
            if matches!(input, Input::Press(_) | Input::Repeat | Input::Release(_)) {
                last_key = Instant::now();
            }
            match (&input, state) {
                // Esc only closes the question. A signal or a hang-up is reported again.
                (Input::Quit, State::AskingToDiscard) => state = State::Paused,
                (Input::Quit, _) => return Ok(TakeEnd::Quit),
                (Input::Press(KeyCode::Char('y')), State::AskingToDiscard) => {
                    return Ok(TakeEnd::Discard);
                }
                (Input::Press(_), State::AskingToDiscard) => state = State::Paused,
                (&Input::Press(key), _) if steering.press(key) => state = State::Recording,
                (&Input::Release(key), _) => steering.release(key),
                (_, State::Ready) => {}
                (Input::Press(KeyCode::Enter), _) => return Ok(TakeEnd::Keep("finished".into())),
                (Input::Press(KeyCode::Char('x')), _) => state = State::AskingToDiscard,
                (Input::Press(KeyCode::Char('p' | 'r')), State::Paused) => state = State::Recording,
                (Input::Press(KeyCode::Char('p')) | Input::FocusLost, State::Recording) => {
                    state = State::Paused;
                }
                (Input::Deadline, _) if last_key.elapsed() > IDLE_LIMIT => state = State::Paused,
                (Input::Deadline, _) => {
                    ticker.tick();
                    if let Some(reason) = self.step(take, steering.next_action())? {
                        return Ok(TakeEnd::Keep(reason));
                    }
                }
                _ => {}
            }
            if state == State::Recording {
                ticker.resume();
            } else {
                ticker.pause();
                steering.release_all();
            }
            // A held key repeats three times a step, and a picture is a lot to send.
            if before != (state, take.steps) || matches!(input, Input::Resize) {
                self.draw(take, state, &steering, screen);
            }
        }
    }

    /// Returns why the take is over, if it is.
    fn step(&mut self, take: &mut Take, action: Action) -> Result<Option<String>> {
        let step = self.game.step(action)?;
        let writer = match &mut take.writer {
            Some(writer) => writer,
            empty => empty.insert(RecordingWriter::create(
                &self.folder,
                take.start.seed,
                draw_uid(&mut rand::rng(), take.split),
                take.start.floor,
                self.game.unity_version().unwrap_or(BUILTIN_VERSION),
                &take.observation.frame,
            )?),
        };
        writer.push(action, step.reward, &step.observation.frame)?;
        take.steps += 1;
        take.reward += step.reward;
        take.action = action;
        take.observation = step.observation;
        let reached_limit = (Some(take.steps) == self.max_steps).then(|| "step limit".to_owned());
        Ok(step.end.map(|end| end.to_string().replace('_', " ")).or(reached_limit))
    }

    fn draw(&self, take: &Take, state: State, steering: &Steering, screen: &mut PlayTerminal) {
        const UNDER_WAY: Keys =
            &[("p", "pause"), ("Enter", "finish take"), ("x", "discard"), ("q", "save and quit")];
        let (word, hint, keys): (_, _, Keys) = match state {
            State::Ready => ("ready", "Move to start.", &[("q", "quit")]),
            State::Recording => ("recording", "", UNDER_WAY),
            State::Paused => ("paused", "Move to go on.", UNDER_WAY),
            State::AskingToDiscard => {
                ("paused", "Discard this take?", &[("y", "discard"), ("n", "keep")])
            }
        };
        let mut help: Vec<_> =
            steering.keys().iter().map(|&(key, effect)| field(key, effect)).collect();
        help.extend([Line::default(), hint.into()]);
        help.extend(self.notice.filter(|_| state == State::Ready).map(Line::from));
        screen.draw(&self.page(take, word, help, keys));
    }

    fn page<'a>(
        &self,
        take: &'a Take,
        state: &str,
        help: Vec<Line<'static>>,
        keys: Keys,
    ) -> Page<'a> {
        let Observation { frame, keys: keys_held, time_left, floor } = &take.observation;
        let limit = self.max_steps.map(|limit| format!(" of {limit}")).unwrap_or_default();
        let mut panel = vec![
            title("Record", state),
            Line::default(),
            field("seed", format!("{} ({} split)", take.start.seed, take.split)),
            field("floor", floor),
            field("step", format!("{}{limit}", take.steps)),
            field("time", format!("{} s", time_left / TICKS_PER_SECOND)),
            field("keys", keys_held),
            field("reward", format!("{:.1}", take.reward)),
            field("action", take.action),
            field("saved", self.saved.len()),
            Line::default(),
        ];
        panel.extend(help);
        Page::new(frame, panel, keys)
    }
}
