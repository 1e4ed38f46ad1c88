//! The way to the supervisor for the console and the command line.

mod checkpoints;
mod connection;
mod groups;
mod memory;
mod overview;
mod pipeline;
mod submit;

use std::{io, path::PathBuf, time::Duration};

pub use groups::GroupOrder;
pub use overview::Overview;
pub use pipeline::{PipelineStarted, WhichPipeline};
use serde::de::DeserializeOwned;
use towerctl_run::{Home, JobName};

use self::connection::Connection;
use crate::{
    Error, JobAction, JobView, Receipt, Schedule, SupervisorView,
    protocol::{Caller, Refusal, Request},
};

/// Every call blocks, and starts the supervisor if none is running. Most take under a
/// millisecond, but those that queue jobs read the data set first, which can take seconds.
pub struct Client {
    home: Home,
    program: PathBuf,
    timeout: Duration,
    schedule: Schedule,
    connection: Option<Connection>,
}

impl Client {
    /// Connects at the first call.
    pub fn new(home: Home) -> Self {
        // Read now: once the file has been replaced, the kernel no longer tells its path.
        let program = std::env::current_exe().unwrap_or_else(|_| "towerctl".into());
        let timeout = Duration::from_secs(60);
        Self { home, program, timeout, schedule: Schedule::default(), connection: None }
    }

    /// Names the `towerctl` that runs the supervisor, where that is not this program.
    #[must_use]
    pub fn with_program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// How long a silent supervisor is waited for. The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// What the jobs that it queues from now on wait for.
    pub fn set_schedule(&mut self, schedule: Schedule) {
        self.schedule = schedule;
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn job(&mut self, job: &JobName) -> Result<JobView, Error> {
        self.call(&Request::Job { job: job.clone() })
    }

    /// Returns as soon as the job has been told.
    pub fn act(&mut self, job: &JobName, action: JobAction) -> Result<Receipt, Error> {
        let caller =
            matches!(action, JobAction::Resume | JobAction::Extend(_)).then(Caller::this_process);
        let caller = caller.and_then(Result::ok).map(Box::new);
        self.call(&Request::Act { job: job.clone(), action, caller })
    }

    /// Tells each of `jobs`, which are oldest first, and returns their answers in that order.
    pub fn act_on_each(
        &mut self,
        jobs: &[JobName],
        action: &JobAction,
    ) -> Vec<Result<Receipt, Error>> {
        // The last first: no queued job takes the turn of one that has just been stopped, and a job
        // is deleted before those whose checkpoints it needs.
        let mut answers =
            Vec::from_iter(jobs.iter().rev().map(|job| self.act(job, action.clone())));
        answers.reverse();
        answers
    }

    /// The supervisor, if one is running. This starts none.
    pub fn running_supervisor(&mut self) -> Result<Option<SupervisorView>, Error> {
        let Some(mut connection) = self.connect_if_running()? else { return Ok(None) };
        match connection.exchange(&Request::Identify) {
            Err(error) if connection::is_lost(&error) => Ok(None),
            exchanged => self.answer(exchanged).map(Some),
        }
    }

    /// Ends the supervisor, of whatever version, and says whether there was one. Jobs go on.
    pub fn stop_supervisor(&mut self) -> Result<bool, Error> {
        self.connection = None;
        let Some(mut connection) = self.connect_if_running()? else { return Ok(false) };
        match connection.exchange::<()>(&Request::Shutdown) {
            Err(error) if connection::is_lost(&error) => Ok(true),
            exchanged => self.answer(exchanged).map(|()| true),
        }
    }

    fn connect_if_running(&self) -> Result<Option<Connection>, Error> {
        Connection::open(&self.home, self.timeout).map_err(|error| self.unreachable(&error))
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Error> {
        let mut retries = if request.is_repeatable() { 3 } else { 0 };
        loop {
            let mut connection = match self.connection.take().filter(Connection::is_open) {
                Some(connection) => connection,
                None => Connection::open_or_start(&self.home, &self.program, self.timeout)
                    .map_err(|error| Error::Unreachable(format!("{error:#}")))?,
            };
            match connection.exchange(request) {
                Err(error) if connection::is_lost(&error) && retries > 0 => retries -= 1,
                exchanged => {
                    self.connection = exchanged.is_ok().then_some(connection);
                    return self.answer(exchanged);
                }
            }
        }
    }

    fn answer<T>(&self, exchanged: io::Result<Result<T, Refusal>>) -> Result<T, Error> {
        exchanged.map_err(|error| self.unreachable(&error))?.map_err(|refusal| match refusal {
            Refusal::Invalid(message) => Error::Invalid(message),
            Refusal::Failed(message) => Error::Failed(message),
        })
    }

    fn unreachable(&self, error: &io::Error) -> Error {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock => {
                format!("has been silent for {}", humantime::format_duration(self.timeout))
            }
            _ if connection::is_lost(error) => "went away before it answered".to_owned(),
            _ => format!("cannot be reached: {error}"),
        };
        Error::Unreachable(format!(
            "the supervisor of {} {cause}. Jobs do not depend on it; see `towerctl status`",
            self.home.path().display()
        ))
    }
}
