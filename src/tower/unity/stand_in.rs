//! The built-in tower playing the game's side of the v4.1 protocol.

use std::collections::BTreeMap;

use crate::settings::Env;
use anyhow::{Context, Result, anyhow};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use super::parameters::{DENSE_REWARD, SEED, START_FLOOR, TOTAL_FLOORS};
use super::wire::{
    Brain, COMMUNICATION_VERSION, Capabilities, Command, Dialect, Entries, GameGreeting, Message,
    Order, Output, Report,
};
use super::{report, side_channel};
use crate::{Action, DEFAULT_FLOORS, MAX_FLOORS, Step, Tower, TowerOptions, Visuals};

/// Unity's wrapper accepts no other name.
const BEHAVIOUR: &str = "ObstacleTowerAgent-v4.1?team=0";

/// Plays for the trainer that listens on this loopback port, until it closes the game or leaves.
pub fn serve_tower(port: u16) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(play(port))
}

async fn play(port: u16) -> Result<()> {
    let channel = (Channel::from_shared(format!("http://127.0.0.1:{port}"))?.connect().await)
        .with_context(|| format!("no trainer listens on port {port}: start the trainer first"))?;
    let mut trainer = Grpc::new(channel);
    let mut reply = (exchange(&mut trainer, Some(greeting())).await)
        .map_err(|status| anyhow!("no handshake on port {port}: {}", status.message()))?;
    let mut game = StandIn::default();
    while reply.continues() {
        let output = match reply.input.and_then(|input| input.order) {
            Some(order) if order.command() == Command::Quit => break,
            Some(order) => Some(game.obey(&order)?),
            None => None,
        };
        // Like the real game, quit quietly when the trainer has gone.
        reply = exchange(&mut trainer, output).await.unwrap_or_else(|_| Message::close());
    }
    Ok(())
}

async fn exchange(trainer: &mut Grpc<Channel>, output: Option<Output>) -> Result<Message, Status> {
    trainer.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let method = PathAndQuery::from_static(Dialect::V4.method());
    let request = Request::new(Message::output(output));
    Ok(trainer.unary(request, method, ProstCodec::default()).await?.into_inner())
}

fn greeting() -> Output {
    let greeting = GameGreeting {
        name: "AcademySingleton".to_owned(),
        communication_version: COMMUNICATION_VERSION.to_owned(),
        package_version: format!("towerctl-{}", env!("CARGO_PKG_VERSION")),
        capabilities: Some(Capabilities { base: true }),
        ..GameGreeting::default()
    };
    Output { report: None, greeting: Some(greeting) }
}

#[derive(Default)]
struct StandIn {
    /// Each value holds until it is sent again, but is read only on a reset.
    received: BTreeMap<String, f32>,
    in_force: BTreeMap<String, f32>,
    tower: Option<Tower>,
    episode: i32,
}

impl StandIn {
    fn obey(&mut self, order: &Order) -> Result<Output> {
        let parameters = side_channel::parameters(&order.side_channel)?;
        let is_known = |name: &str| {
            [SEED, START_FLOOR, TOTAL_FLOORS, DENSE_REWARD].contains(&name) || Visuals::reads(name)
        };
        self.received.extend(parameters.into_iter().filter(|(name, _)| is_known(name)));
        let greeting = self.tower.is_none().then(|| {
            let branch_sizes = vec![3, 3, 2, 3];
            let brain = Brain { branch_sizes, name: BEHAVIOUR.to_owned(), is_training: true };
            GameGreeting { brains: vec![brain], ..GameGreeting::default() }
        });
        let step = match &mut self.tower {
            _ if order.command() == Command::Reset => {
                self.in_force.clone_from(&self.received);
                self.begin()
            }
            Some(tower) if tower.end().is_none() => tower.step(action_in(order)?),
            // After an end the game restarts by itself.
            _ => self.begin(),
        };
        let list = vec![report::entry(&step, self.episode)];
        let report = Report { entries: [(BEHAVIOUR.to_owned(), Entries { list })].into() };
        Ok(Output { report: Some(report), greeting })
    }

    /// As in the real game, a parameter that is out of range counts as unset.
    fn begin(&mut self) -> Step {
        let whole = |name: &str, lowest: u32, highest: u32| {
            let value = self.in_force.get(name)?.trunc();
            (lowest as f32..=highest as f32).contains(&value).then_some(value as u32)
        };
        let seed = whole(SEED, 0, Env::MAX_SEED);
        let seed = seed.unwrap_or_else(|| rand::random_range(0..=Env::MAX_SEED));
        let total_floors = whole(TOTAL_FLOORS, 1, MAX_FLOORS).unwrap_or(DEFAULT_FLOORS);
        let floor = whole(START_FLOOR, 0, total_floors - 1).unwrap_or(0);
        let dense_reward = whole(DENSE_REWARD, 0, 1) != Some(0);
        let visuals = Visuals::from_parameters(|name| self.in_force.get(name).copied());
        let tower = Tower::new(seed, floor, TowerOptions { total_floors, dense_reward, visuals });
        self.episode = self.episode.wrapping_add(1);
        Step { observation: self.tower.insert(tower).observe(), reward: 0.0, end: None }
    }
}

fn action_in(order: &Order) -> Result<Action> {
    let Some(choices) = order.actions.values().find_map(|actions| actions.list.first()) else {
        return Ok(Action::WAIT);
    };
    (<[f32; 4]>::try_from(&choices.values[..]).ok())
        .filter(|choices| choices.iter().all(|&choice| choice >= 0.0))
        .and_then(|choices| Action::from_branches(choices.map(|choice| choice as u8)))
        .with_context(|| format!("{:?} is no action: the branches are 3, 3, 2, 3", choices.values))
}
