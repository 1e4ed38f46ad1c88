//! `towerctl label`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};
use towerctl_kinds::Play;
use towerctl_labeler::{Classify, LabelQueue, Review, Server};
use towerctl_play::{PlayTerminal, stop_flag};
use towerctl_run::{Home, Inputs, Role};
use towerctl_supervisor::Client;
use towerctl_tower::{
    Label,
    data::{Destination, LabelSet, LabelledFrame, RecordingSet},
};

use super::{CommonOptions, recordings_in, start_model, tagged, warn_of_skipped};
use crate::output::joined;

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
    /// Check and correct your earlier labels: all, or those of the frames that show a LABEL
    #[arg(long, value_name = "LABEL", num_args = 0.., value_delimiter = ',')]
    #[arg(value_parser = label_names())]
    review: Option<Vec<Label>>,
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
        let mut queue = match &self.review {
            Some(filter) => self.review_queue(filter, &settings, &home)?,
            None => self.labelling_queue(&settings, &home)?,
        };
        let summary = if self.terminal {
            let mut screen = PlayTerminal::open(self.common.graphics, stop_flag()?)?;
            towerctl_play::label(&mut screen, &mut queue)?;
            queue.summary()
        } else {
            serve(self.port, queue)?
        };
        summary.iter().try_for_each(|line| say!("{line}"))
    }

    fn labelling_queue(&self, settings: &Play, home: &Home) -> Result<LabelQueue> {
        let recordings = recordings_in(&settings.data.recordings_dir(home))?;
        let destination = Destination::for_labels(&settings.data, home)?;
        let labelled = labels_in(&destination.folder)?;
        if let Some(notice) = destination.notice() {
            say!("{notice}")?;
        }
        let classify = self.classifier(settings, home, "is least sure of")?;
        Ok(LabelQueue::new(recordings, &labelled, destination.folder, classify))
    }

    fn review_queue(&self, filter: &[Label], settings: &Play, home: &Home) -> Result<LabelQueue> {
        let folder = Destination::for_labels(&settings.data, home)?.folder;
        let labelled = labels_in(&folder)?;
        ensure!(
            !labelled.is_empty(),
            "there are no labels of yours to review in {}. Make some with `towerctl label`",
            folder.display()
        );
        let review = match self.classifier(settings, home, "most disputes")? {
            Some(classify) => {
                let progress = ProgressBar::new(labelled.len() as u64);
                let ranked = Review::by_dispute(&labelled, filter, classify, || progress.inc(1));
                progress.finish_and_clear();
                ranked.context("the classifier failed; --random reviews without it")?
            }
            None => {
                say!("Without a classifier, frames come at random.")?;
                Review::at_random(&labelled, filter)
            }
        };
        warn_of_skipped(review.broken());
        let wanted = if filter.is_empty() { "anything".into() } else { joined(filter, " or ") };
        let count = labelled.len();
        ensure!(review.frame_count() > 0, "none of the {count} labelled frames shows {wanted}");
        // A label holds its own image, so the recordings may be gone.
        let recordings =
            RecordingSet::open(&settings.data.recordings_dir(home)).unwrap_or_default();
        Ok(LabelQueue::reviewing(review, recordings.recordings, &labelled, folder))
    }

    /// The checkpoint that the settings name, or else the one tagged `classifier` if there is one.
    /// `ranking` tells the user which frames it puts first.
    fn classifier(&self, settings: &Play, home: &Home, ranking: &str) -> Result<Option<Classify>> {
        let mut client = Client::new(home.clone());
        let found = match &settings.policy.classifier {
            _ if self.random => None,
            Some(reference) => Some(client.find(reference)?),
            None => tagged(&mut client, "classifier")?,
        };
        let Some(checkpoint) = found else { return Ok(None) };
        say!("Frames that classifier {} {ranking} come first.", checkpoint.reference)?;
        let inputs = Inputs::from([(Role::Classifier, checkpoint.reference)]);
        let mut model = start_model(home, &inputs)?;
        Ok(Some(Box::new(move |frames| model.classify(frames))))
    }
}

fn labels_in(folder: &Path) -> Result<Vec<LabelledFrame>> {
    let set = if folder.exists() { LabelSet::open(folder)? } else { LabelSet::default() };
    warn_of_skipped(&set.skipped);
    Ok(set.frames)
}

fn label_names() -> impl TypedValueParser<Value = Label> {
    let named = |name: String| Label::ALL.into_iter().find(|label| label.name() == name);
    PossibleValuesParser::new(Label::ALL.map(Label::name))
        .try_map(move |name| named(name).ok_or("no label has that name"))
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
