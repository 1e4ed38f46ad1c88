//! A worker's live frames, which the job writes only while they are being asked for.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use towerctl_run::JobName;
use towerctl_supervisor::{Client, JobAction};

use super::{Channels, Feed, Message};

/// Well within [`Request::FRAMES_LAST`](towerctl_run::Request::FRAMES_LAST).
const ASK_INTERVAL: Duration = Duration::from_secs(2);
/// A picture is tens of kilobytes on the wire.
const FRAME_INTERVAL: Duration = Duration::from_millis(200);

pub struct FrameFeed {
    client: Client,
    asked: Option<((JobName, usize), Instant)>,
    shown: Option<DateTime<Utc>>,
}

impl FrameFeed {
    pub fn new(client: Client) -> Self {
        Self { client: client.with_timeout(ASK_INTERVAL), asked: None, shown: None }
    }
}

impl Feed for FrameFeed {
    type Query = Option<(JobName, usize)>;

    fn poll(&mut self, query: &Self::Query, channels: &Channels<Self::Query>) -> Duration {
        let Some(wanted @ (job, worker)) = query else { return Duration::MAX };
        let recent =
            |(asked, when): &(_, Instant)| asked == wanted && when.elapsed() < ASK_INTERVAL;
        if !self.asked.as_ref().is_some_and(recent) {
            // A refusal means that the job has just ended, which the screen shows anyway.
            self.client.act(job, JobAction::Frames { worker: *worker }).ok();
            self.asked = Some((wanted.clone(), Instant::now()));
        }
        if let Ok(Some(frame)) = self.client.home().run(job).read_live_frame()
            && self.shown.replace(frame.time) != Some(frame.time)
        {
            channels.send(Message::Frame(job.clone(), frame));
        }
        FRAME_INTERVAL
    }
}
