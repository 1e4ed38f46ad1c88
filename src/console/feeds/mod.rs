//! All blocking work. Each feed is a thread that answers one query of the app with messages.

mod curves;
mod frames;
mod logs;
mod operations;
mod overview;
mod recent;
mod trends;

use std::{
    path::Path,
    sync::Arc,
    thread::{self, Thread},
    time::Duration,
};

pub use curves::CurvesQuery;
#[cfg(test)]
pub use logs::LogFeed;
pub use logs::{LogPage, LogQuery, Search};
pub use operations::{Launch, Operation, Outcome};
pub use overview::{Preset, Presets};
pub use recent::{RecentEvents, record_visit};
use tokio::sync::{mpsc, watch};
use towerctl_curves::Curves;
use towerctl_run::{Home, JobName, LiveFrame};
use towerctl_supervisor::{CheckpointView, Client, Overview};

/// How often files and the supervisor are looked at. Polling also works on NFS.
const POLL: Duration = Duration::from_millis(500);

/// What is on the screen. Nothing else is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queries {
    pub checkpoints: bool,
    pub curves: CurvesQuery,
    pub log: Option<LogQuery>,
    /// Jobs with their headline metrics.
    pub trends: Vec<(JobName, String)>,
    /// A job and one of its workers.
    pub frames: Option<(JobName, usize)>,
}

pub enum Message {
    Overview(Arc<Overview>),
    Unreachable(String),
    Checkpoints(Vec<CheckpointView>),
    Presets(Result<Arc<Presets>, String>),
    Curves(JobName, Arc<Curves>),
    Trend(JobName, Vec<f64>),
    Log(Box<LogPage>),
    Frame(JobName, LiveFrame),
    RecentEvents(RecentEvents),
    /// How an operation ended.
    Outcome(Result<Outcome, String>),
}

type Outbox = mpsc::Sender<Message>;

/// A feed's view of its channels.
struct Channels<Query> {
    queries: watch::Receiver<Query>,
    outbox: Outbox,
}

impl<Query> Channels<Query> {
    /// This fails only while the console is closing.
    fn send(&self, message: Message) {
        self.outbox.blocking_send(message).ok();
    }

    /// Whether the app has asked for something else, so that long work should be dropped.
    fn is_superseded(&self) -> bool {
        self.queries.has_changed().unwrap_or(true)
    }
}

trait Feed: Send + 'static {
    type Query: Clone + Default + PartialEq + Send + Sync;

    /// Does a bounded piece of work, and returns how long to sleep unless the query changes.
    fn poll(&mut self, query: &Self::Query, channels: &Channels<Self::Query>) -> Duration;
}

struct FeedThread<F: Feed> {
    queries: watch::Sender<F::Query>,
    thread: Thread,
}

impl<F: Feed> FeedThread<F> {
    fn start(mut feed: F, outbox: &Outbox) -> Self {
        let (queries, receiver) = watch::channel(F::Query::default());
        let mut channels = Channels { queries: receiver, outbox: outbox.clone() };
        let thread = thread::spawn(move || {
            while !channels.outbox.is_closed() {
                let query = channels.queries.borrow_and_update().clone();
                thread::park_timeout(feed.poll(&query, &channels));
            }
        });
        Self { queries, thread: thread.thread().clone() }
    }

    fn set_query(&self, query: F::Query) {
        if *self.queries.borrow() != query {
            self.queries.send_replace(query);
            self.thread.unpark();
        }
    }
}

pub struct Feeds {
    home: Home,
    overview: FeedThread<overview::OverviewFeed>,
    curves: FeedThread<curves::CurvesFeed>,
    logs: FeedThread<logs::LogFeed>,
    trends: FeedThread<trends::TrendFeed>,
    frames: FeedThread<frames::FrameFeed>,
    operations: operations::Operations,
}

impl Feeds {
    pub fn start(home: &Home, program: &Path, outbox: &Outbox) -> Self {
        let client = || Client::new(home.clone()).with_program(program);
        let since = recent::last_visit(home);
        let overview = FeedThread::start(overview::OverviewFeed::new(client(), since), outbox);
        Self {
            home: home.clone(),
            operations: operations::Operations::start(
                home,
                program,
                since,
                outbox,
                overview.thread.clone(),
            ),
            overview,
            curves: FeedThread::start(curves::CurvesFeed::new(home.clone()), outbox),
            logs: FeedThread::start(logs::LogFeed::default(), outbox),
            trends: FeedThread::start(trends::TrendFeed::new(home.clone()), outbox),
            frames: FeedThread::start(frames::FrameFeed::new(client()), outbox),
        }
    }

    pub fn set_queries(&self, queries: Queries) {
        self.overview.set_query(queries.checkpoints);
        self.curves.set_query(queries.curves);
        self.logs.set_query(queries.log);
        self.trends.set_query(queries.trends);
        self.frames.set_query(queries.frames);
    }

    pub fn submit(&mut self, operation: Operation) {
        self.operations.submit(operation);
    }

    /// Lets the last operations reach the supervisor, and notes when the user stopped looking.
    pub fn leave(self) {
        self.operations.finish();
        record_visit(&self.home);
    }
}
