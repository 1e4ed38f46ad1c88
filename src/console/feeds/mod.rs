//! Everything that waits: each feed is a thread that fetches what the app wants and sends it over.

mod courses;
mod digest;
mod frames;
mod logs;
mod orders;
mod overview;
mod trends;

use std::{
    path::Path,
    sync::Arc,
    thread::{self, Thread},
    time::Duration,
};

pub use courses::{Course, CourseWish};
pub use digest::{Digest, note_look};
pub use logs::{LogPage, LogWish, Search};
pub use orders::{Launch, Order, Outcome};
pub use overview::{Preset, Presets};
use tokio::sync::{mpsc, watch};
use towerctl_run::{Home, JobName, LiveFrame};
use towerctl_supervisor::{CheckpointView, Client, Overview};
#[cfg(test)]
pub use {logs::LogFeed, trends::trend};

/// How often files and the supervisor are looked at. Polling also works on NFS.
const POLL: Duration = Duration::from_millis(500);

/// What is on the screen. Nothing else is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wants {
    pub checkpoints: bool,
    pub courses: CourseWish,
    pub log: Option<LogWish>,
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
    Course(JobName, Arc<Course>),
    Trend(JobName, Vec<f64>),
    Log(Box<LogPage>),
    Frame(JobName, LiveFrame),
    Digest(Digest),
    /// How an order ended.
    Outcome(Result<Outcome, String>),
}

type Outbox = mpsc::Sender<Message>;

/// A feed's view of its channels.
struct Link<Wish> {
    wishes: watch::Receiver<Wish>,
    outbox: Outbox,
}

impl<Wish> Link<Wish> {
    /// Nobody listens only when the console is closing.
    fn send(&self, message: Message) {
        self.outbox.blocking_send(message).ok();
    }

    /// Whether the app has asked for something else, so that long work should be dropped.
    fn is_superseded(&self) -> bool {
        self.wishes.has_changed().unwrap_or(true)
    }
}

trait Feed: Send + 'static {
    type Wish: Clone + Default + PartialEq + Send + Sync;

    /// Does a bounded piece of work, and returns how long to rest unless the wish changes.
    fn turn(&mut self, wish: &Self::Wish, link: &Link<Self::Wish>) -> Duration;
}

struct Running<F: Feed> {
    wishes: watch::Sender<F::Wish>,
    thread: Thread,
}

impl<F: Feed> Running<F> {
    fn start(mut feed: F, outbox: &Outbox) -> Self {
        let (wishes, receiver) = watch::channel(F::Wish::default());
        let mut link = Link { wishes: receiver, outbox: outbox.clone() };
        let thread = thread::spawn(move || {
            while !link.outbox.is_closed() {
                let wish = link.wishes.borrow_and_update().clone();
                thread::park_timeout(feed.turn(&wish, &link));
            }
        });
        Self { wishes, thread: thread.thread().clone() }
    }

    fn wish(&self, wish: F::Wish) {
        if *self.wishes.borrow() != wish {
            self.wishes.send_replace(wish);
            self.thread.unpark();
        }
    }
}

pub struct Feeds {
    home: Home,
    overview: Running<overview::OverviewFeed>,
    courses: Running<courses::CourseFeed>,
    logs: Running<logs::LogFeed>,
    trends: Running<trends::TrendFeed>,
    frames: Running<frames::FrameFeed>,
    orders: orders::Orders,
}

impl Feeds {
    pub fn start(home: &Home, program: &Path, outbox: &Outbox) -> Self {
        let client = || Client::new(home.clone()).with_program(program);
        let since = digest::last_look(home);
        let overview = Running::start(overview::OverviewFeed::new(client(), since), outbox);
        Self {
            home: home.clone(),
            orders: orders::Orders::start(home, program, since, outbox, overview.thread.clone()),
            overview,
            courses: Running::start(courses::CourseFeed::new(home.clone()), outbox),
            logs: Running::start(logs::LogFeed::default(), outbox),
            trends: Running::start(trends::TrendFeed::new(home.clone()), outbox),
            frames: Running::start(frames::FrameFeed::new(client()), outbox),
        }
    }

    pub fn want(&self, wants: Wants) {
        self.overview.wish(wants.checkpoints);
        self.courses.wish(wants.courses);
        self.logs.wish(wants.log);
        self.trends.wish(wants.trends);
        self.frames.wish(wants.frames);
    }

    pub fn order(&mut self, order: Order) {
        self.orders.place(order);
    }

    /// Lets the last orders reach the supervisor, and notes when the user stopped looking.
    pub fn leave(self) {
        self.orders.finish();
        note_look(&self.home);
    }
}
