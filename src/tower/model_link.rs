//! Asking a network about frames without loading libtorch: JSON lines to and from a child process.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Action, Frame, Label};

/// The steps that a policy remembers, the present one included.
pub const MEMORY_STEPS: usize = 50;

/// The classifier's probability for each label.
pub type LabelProbs = [f32; Label::COUNT];

#[derive(Debug, Serialize, Deserialize)]
pub enum ModelRequest {
    /// Answered with [`LabelProbs`] for each frame.
    Classify(Vec<Frame>),
    /// Answered with a [`PolicyReply`].
    Decide(PolicyRequest),
}

/// The next frame of an episode. The server keeps the memory of the earlier ones.
#[derive(Debug, Serialize, Deserialize)]
pub struct PolicyRequest {
    pub frame: Frame,
    /// The action that led here and its reward. `None` starts an episode.
    pub after: Option<(Action, f32)>,
    pub policy: PolicyChoice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyChoice {
    Low,
    Tail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyReply {
    /// The probability of each of a policy's outputs.
    pub actions: [f32; Action::POLICY_COUNT],
    pub value: f32,
    pub labels: LabelProbs,
}

/// A running model server. Dropping the link ends it.
pub struct ModelLink {
    server: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// The server's standard error, which must not land on a screen that is being drawn.
    stderr: File,
}

impl ModelLink {
    /// Starts `command`, and waits until its networks are loaded.
    pub fn start(mut command: Command) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        let mut server = (command.stdin(Stdio::piped()).stdout(Stdio::piped()))
            .stderr(stderr.try_clone()?)
            // Ctrl-C is for the program that asks, which then ends the server.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let requests = server.stdin.take().context("the model server has no input")?;
        let replies = BufReader::new(server.stdout.take().context("it has no output")?);
        let mut link = Self { server, requests, replies, stderr };
        link.classify(Vec::new())?;
        Ok(link)
    }

    pub fn classify(&mut self, frames: Vec<Frame>) -> Result<Vec<LabelProbs>> {
        self.ask(&ModelRequest::Classify(frames))
    }

    pub fn decide(&mut self, situation: PolicyRequest) -> Result<PolicyReply> {
        self.ask(&ModelRequest::Decide(situation))
    }

    fn ask<Reply: DeserializeOwned>(&mut self, request: &ModelRequest) -> Result<Reply> {
        let line = serde_json::to_string(request)? + "\n";
        let mut reply = String::new();
        let exchange = (self.requests.write_all(line.as_bytes()))
            .and_then(|()| self.replies.read_line(&mut reply));
        if exchange.is_ok_and(|length| length > 0) {
            // JSON has no NaN.
            return serde_json::from_str(&reply).context("the network's outputs are not numbers");
        }
        let status = self.server.wait()?;
        let mut said = String::new();
        self.stderr.rewind()?;
        self.stderr.read_to_string(&mut said)?;
        Err(anyhow!("the model server ended ({status}): {}", said.trim()))
    }
}

impl Drop for ModelLink {
    fn drop(&mut self) {
        // It holds nothing to save, and may have ended already.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
