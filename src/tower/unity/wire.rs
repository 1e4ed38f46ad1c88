//! The ML-Agents messages that Obstacle Tower uses.
//!
//! The two dialects never give one field number two meanings, so one set of types serves both.

use std::collections::BTreeMap;

use crate::Action;

const CONTINUE: i32 = 200;
const CLOSE: i32 = 400;
pub const COMMUNICATION_VERSION: &str = "1.0.0";
/// The release of Unity's Python package whose bytes ours equal.
const TRAINER_PACKAGE_VERSION: &str = "0.18.1";

/// Told apart by the method that the game calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    V4,
    /// Spoken by v2 as well.
    V3,
}

impl Dialect {
    pub fn method(self) -> &'static str {
        match self {
            Self::V4 => "/communicator_objects.UnityToExternalProto/Exchange",
            Self::V3 => "/communicator_objects.UnityToExternal/Exchange",
        }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(message, optional, tag = "1")]
    pub header: Option<Header>,
    #[prost(message, optional, tag = "2")]
    pub output: Option<Output>,
    #[prost(message, optional, tag = "3")]
    pub input: Option<Input>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Header {
    #[prost(int32, tag = "1")]
    pub status: i32,
}

/// From the game.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Output {
    #[prost(message, optional, tag = "1")]
    pub report: Option<Report>,
    #[prost(message, optional, tag = "2")]
    pub greeting: Option<GameGreeting>,
}

/// To the game.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Input {
    #[prost(message, optional, tag = "1")]
    pub order: Option<Order>,
    #[prost(message, optional, tag = "2")]
    pub greeting: Option<TrainerGreeting>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GameGreeting {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub communication_version: String,
    #[prost(message, repeated, tag = "5")]
    pub brains: Vec<Brain>,
    /// v3: the reset parameters that the game takes.
    #[prost(message, optional, tag = "6")]
    pub parameters: Option<Parameters>,
    #[prost(string, tag = "7")]
    pub package_version: String,
    #[prost(message, optional, tag = "8")]
    pub capabilities: Option<Capabilities>,
}

/// Empty for v3. Field 1 is a seed that does not choose the tower.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TrainerGreeting {
    #[prost(string, tag = "2")]
    pub communication_version: String,
    #[prost(string, tag = "3")]
    pub package_version: String,
    #[prost(message, optional, tag = "4")]
    pub capabilities: Option<Capabilities>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Capabilities {
    #[prost(bool, tag = "1")]
    pub base: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Brain {
    #[prost(int32, repeated, tag = "3")]
    pub branch_sizes: Vec<i32>,
    #[prost(string, tag = "7")]
    pub name: String,
    #[prost(bool, tag = "8")]
    pub is_training: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Parameters {
    #[prost(btree_map = "string, float", tag = "1")]
    pub values: BTreeMap<String, f32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Report {
    /// By behaviour name.
    #[prost(btree_map = "string, message", tag = "2")]
    pub entries: BTreeMap<String, Entries>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Entries {
    #[prost(message, repeated, tag = "1")]
    pub list: Vec<Entry>,
}

/// One agent at one moment. v3 fills `vector` and `images`, and v4 `sensors`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Entry {
    #[prost(float, repeated, tag = "1")]
    pub vector: Vec<f32>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub images: Vec<Vec<u8>>,
    #[prost(float, tag = "7")]
    pub reward: f32,
    #[prost(bool, tag = "8")]
    pub done: bool,
    #[prost(int32, tag = "10")]
    pub episode: i32,
    #[prost(message, repeated, tag = "13")]
    pub sensors: Vec<Sensor>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Sensor {
    #[prost(int32, repeated, tag = "1")]
    pub shape: Vec<i32>,
    /// An enum of two values on the wire.
    #[prost(bool, tag = "2")]
    pub is_png: bool,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub png: Option<Vec<u8>>,
    #[prost(message, optional, tag = "4")]
    pub floats: Option<Floats>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub values: Vec<f32>,
}

/// The default is a step without an action.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    /// By behaviour name.
    #[prost(btree_map = "string, message", tag = "1")]
    pub actions: BTreeMap<String, Actions>,
    /// v3, on a reset.
    #[prost(message, optional, tag = "2")]
    pub parameters: Option<Parameters>,
    /// v3, on a reset. Without it the game runs in real time.
    #[prost(bool, tag = "3")]
    pub is_training: bool,
    #[prost(enumeration = "Command", tag = "4")]
    pub command: i32,
    /// v4.
    #[prost(bytes = "vec", tag = "5")]
    pub side_channel: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Command {
    Step = 0,
    Reset = 1,
    Quit = 2,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Actions {
    /// For each agent, its choice in each branch.
    #[prost(message, repeated, tag = "1")]
    pub list: Vec<Floats>,
}

impl Message {
    pub fn greeting(dialect: Dialect) -> Self {
        let greeting = match dialect {
            Dialect::V3 => TrainerGreeting::default(),
            Dialect::V4 => TrainerGreeting {
                communication_version: COMMUNICATION_VERSION.to_owned(),
                package_version: TRAINER_PACKAGE_VERSION.to_owned(),
                capabilities: Some(Capabilities { base: true }),
            },
        };
        Self {
            input: Some(Input { order: None, greeting: Some(greeting) }),
            ..Self::bare(CONTINUE)
        }
    }

    pub fn order(order: Order) -> Self {
        Self { input: Some(Input { order: Some(order), greeting: None }), ..Self::bare(CONTINUE) }
    }

    pub fn output(output: Option<Output>) -> Self {
        Self { output, ..Self::bare(CONTINUE) }
    }

    pub fn close() -> Self {
        Self::bare(CLOSE)
    }

    /// `false` if the sender is quitting.
    pub fn continues(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.status == CONTINUE)
    }

    fn bare(status: i32) -> Self {
        Self { header: Some(Header { status }), output: None, input: None }
    }
}

impl Order {
    pub fn reset(side_channel: Vec<u8>) -> Self {
        Self { command: Command::Reset.into(), side_channel, ..Self::default() }
    }

    pub fn step(behaviour: &str, action: Action) -> Self {
        let list = vec![Floats { values: action.branches().map(f32::from).into() }];
        Self { actions: [(behaviour.to_owned(), Actions { list })].into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message as _;

    use super::super::{parameters, side_channel};
    use super::*;

    /// The expected bytes are replies of Unity's `mlagents-envs` 0.18.1.
    #[test]
    fn our_replies_equal_those_of_unitys_python() {
        let action = Action::new(53).unwrap();
        for (reply, expected) in [
            (
                Message::greeting(Dialect::V4),
                "0a0308c8011a1512131205312e302e301a06302e31382e3122020801",
            ),
            (
                Message::order(parameters::opening_reset(true, 20.0)),
                "0a0308c8011a4c0a4a20012a461e894c530f81ea11a9d0822485860400160000000a0000007472616\
                 96e2d6d6f6465000000000000803f2c3451e97e4fea11b238784f4387d1f708000000020000000000\
                 a041",
            ),
            (
                Message::order(Order::reset(side_channel::parameter("tower-seed", 7.0))),
                "0a0308c8011a300a2e20012a2a1e894c530f81ea11a9d0822485860400160000000a000000746f776\
                 5722d73656564000000000000e040",
            ),
            (
                Message::order(Order::step("ObstacleTowerAgent-v4.1?team=0", action)),
                "0a0308c8011a3a0a380a360a1e4f62737461636c65546f7765724167656e742d76342e313f7465616\
                 d3d3012140a120a1000000040000000400000803f00000040",
            ),
            (Message::close(), "0a03089003"),
        ] {
            let hex: String =
                reply.encode_to_vec().iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(hex, expected);
        }
    }
}
