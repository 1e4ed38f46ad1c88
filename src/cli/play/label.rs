//! `towerctl label`.

use anyhow::Result;
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use towerctl_kinds::Play;
use towerctl_labeler::{Classify, LabelQueue, Server};
use towerctl_play::{PlayTerminal, stop_flag};
use towerctl_run::{Home, Inputs, Role};
use towerctl_supervisor::Client;
use towerctl_tower::data::{Destination, LabelSet};

use super::{CommonOptions, recordings_in, start_model, tagged, warn_of_skipped};

/// The same each time where it can be, so that a tunnel can stay open between sessions.
const USUAL_PORT: u16 = 8484;

#[derive(Args)]
pub struct Arguments {
    /// Label in this terminal, not in a browser
    #[arg(long)]
    terminal: bool,
    /// Port on loopback [default: 8484, or any other if that is taken]
    #[arg(long, conflicts_with = "terminal")]
    port: Option<u16>,
    /// Offer frames at random even if there is a classifier
    #[arg(long)]
    random: bool,
    #[command(flatten)]
    common: CommonOptions,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let settings: Play = self.common.preset.layers(&home)?.read()?;
        if self.terminal {
            PlayTerminal::require_terminal()?;
        }
        let recordings = recordings_in(&settings.data.recordings_dir(&home))?;
        let destination = Destination::for_labels(&settings.data, &home)?;
        let folder = destination.folder.clone();
        let labelled = if folder.exists() { LabelSet::open(&folder)? } else { LabelSet::default() };
        warn_of_skipped(&labelled.skipped);
        if let Some(notice) = destination.notice() {
            say!("{notice}")?;
        }
        let classify = if self.random {
            None
        } else {
            classifier(&home, settings.policy.classifier.as_deref())?
        };
        let mut queue = LabelQueue::new(recordings, &labelled.frames, folder, classify);
        let summary = if self.terminal {
            let mut screen = PlayTerminal::open(self.common.graphics, stop_flag()?)?;
            towerctl_play::label(&mut screen, &mut queue)?;
            queue.summary()
        } else {
            serve(self.port, queue)?
        };
        summary.iter().try_for_each(|line| say!("{line}"))
    }
}

/// The `named` checkpoint, or else the one tagged `classifier` if there is one.
fn classifier(home: &Home, named: Option<&str>) -> Result<Option<Classify>> {
    let mut client = Client::new(home.clone());
    let found = match named {
        Some(reference) => Some(client.find(reference)?),
        None => tagged(&mut client, "classifier")?,
    };
    let Some(checkpoint) = found else { return Ok(None) };
    say!("Frames that classifier {} is least sure of come first.", checkpoint.reference)?;
    let mut model = start_model(home, &Inputs::from([(Role::Classifier, checkpoint.reference)]))?;
    Ok(Some(Box::new(move |frames| model.classify(frames))))
}

#[tokio::main(flavor = "current_thread")]
async fn serve(port: Option<u16>, queue: LabelQueue) -> Result<Vec<String>> {
    let server = match port {
        Some(port) => Server::bind(port)?,
        None => Server::bind(USUAL_PORT).or_else(|_| Server::bind(0))?,
    };
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
    let port = server.port();
    let machine = rustix::system::uname();
    say!("If this machine is remote, run this on your own computer:")?;
    say!("    ssh -N -L {port}:127.0.0.1:{port} {user}{}", machine.nodename().to_string_lossy())?;
    say!("Then open this address, and keep it to yourself:")?;
    say!("    {}", server.url())?;
    say!("Each label is saved at once. Ctrl-C stops.")?;
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    server.run(queue, stop).await
}
