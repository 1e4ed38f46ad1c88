//! The supervisor process. One thread owns every job and the catalog, and takes messages in turn.

mod actions;
mod adjusting;
mod admission;
mod checkpoints;
mod cluster;
mod data_stamps;
mod ending;
mod home_lock;
mod job;
mod loading;
mod phases;
mod pipeline;
mod placement;
mod plan;
mod queue;
mod requests;
mod schedule;
mod server;
mod watching;

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use towerctl_run::{FolderWatch, Home, JobName};

use self::{
    cluster::Rounds, home_lock::HomeLock, job::Job, pipeline::Checked, plan::PipelineState,
};
pub(crate) use self::{job::present_launch, loading::is_copy_of};
use crate::{
    JobState, SupervisorView, catalog::Catalog, log, machine::Machine, protocol::Request, slurm,
    socket,
};

/// Events from the file system are only a shortcut. Everything is looked at this often anyway.
const POLL: Duration = Duration::from_secs(1);
/// While a job is on the point of ending.
const QUICK_POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Logs to standard error, as a service manager expects.
    Foreground,
    /// Leaves the terminal and logs to a file. Ends quietly if the home has a supervisor.
    Detached,
}

enum Message {
    /// With the way back for its reply, as JSON.
    Request(Request, oneshot::Sender<String>),
    Changed(JobName),
    Checked(Vec<Checked>),
    Slurm(Vec<slurm::Answer>),
    Shutdown,
}

struct Supervisor {
    home: Home,
    /// This program, where it was when it started.
    program: PathBuf,
    identity: SupervisorView,
    jobs: BTreeMap<JobName, Job>,
    catalog: Catalog,
    pipeline: PipelineState,
    machine: Machine,
    rounds: Rounds,
    watch: FolderWatch,
    mailbox: Sender<Message>,
    /// Counts the changes that clients have been told of.
    revision: u64,
    /// A client whose copy is older than this may hold a deleted job.
    last_deletion: u64,
    measured: Option<Instant>,
    next_poll: Instant,
}

/// Supervises the home until told to stop, or until the home is deleted.
pub fn supervise(home: &Home, mode: Mode) -> Result<()> {
    if mode == Mode::Detached {
        detach()?;
    }
    let cannot_use = || {
        let advice = "it must be a folder that you can write to, or choose another with --home";
        format!("cannot use {} ({advice})", home.path().display())
    };
    HomeLock::check_host(home)?;
    let Some(mut home_lock) = HomeLock::take(home).with_context(cannot_use)? else {
        anyhow::ensure!(
            mode == Mode::Detached,
            "this home already has a supervisor; `towerctl supervisor stop` ends it, and no job"
        );
        return Ok(());
    };
    let (mailbox, messages) = mpsc::channel();
    let server = server::Server::new(socket::listen(home).with_context(cannot_use)?)?;
    // The client that started this reads the first standard error to its end, for a failure.
    let starter = (mode == Mode::Detached).then(|| log::send_to_file(home)).transpose()?;
    let mut supervisor = Supervisor::load(home, mailbox.clone()).inspect_err(|error| {
        if let Some(mut starter) = starter.as_ref() {
            writeln!(starter, "{error:#}").ok();
        }
    })?;
    drop(starter);
    server.spawn(mailbox);
    log!("version {} is supervising {}", supervisor.identity.version, home.path().display());
    supervisor.run(&messages, &mut home_lock);
    Ok(())
}

/// Lets go of the terminal, and of any pipe or lock that the first client's shell had open.
fn detach() -> Result<()> {
    rustix::process::setsid().context("cannot leave the terminal's session")?;
    let open: Vec<_> = std::fs::read_dir("/proc/self/fd")?.flatten().map(|fd| fd.path()).collect();
    // The listing's own descriptor is among them, and no longer exists.
    for path in open.iter().filter(|path| path.is_symlink()) {
        if let Some(descriptor @ 3..) =
            path.file_name().and_then(|name| name.to_str()?.parse().ok())
        {
            #[expect(unsafe_code)]
            // SAFETY: the process has opened nothing and started no thread, so nothing owns it.
            unsafe {
                rustix::io::close(descriptor);
            };
        }
    }
    Ok(())
}

impl Supervisor {
    fn load(home: &Home, mailbox: Sender<Message>) -> Result<Self> {
        let jobs = loading::load_jobs(home)?;
        let catalog = Catalog::open(home, jobs.iter().map(|(name, job)| (name, &job.file.inputs)))?;
        let notices = mailbox.clone();
        let mut supervisor = Self {
            home: home.clone(),
            program: std::env::current_exe().context("cannot find this program's own file")?,
            identity: SupervisorView {
                pid: std::process::id(),
                version: env!("CARGO_PKG_VERSION").to_owned(),
                home: home.path().to_owned(),
                started: chrono::Utc::now(),
            },
            jobs,
            catalog,
            pipeline: PipelineState::load(home),
            machine: Machine::new(home),
            rounds: Rounds::default(),
            watch: FolderWatch::new(move |path| {
                if let Some(job) = job_that_reported(&path) {
                    notices.send(Message::Changed(job)).ok();
                }
            }),
            mailbox,
            revision: 0,
            last_deletion: 0,
            measured: None,
            next_poll: Instant::now(),
        };
        for job in supervisor.jobs.values().filter(|job| job.is_launched()) {
            supervisor.watch.add(job.run.path());
        }
        supervisor.recover_choices();
        for job in supervisor.jobs.values().filter(|job| job.state() == JobState::Done) {
            supervisor.drop_secrets(&job.file);
        }
        supervisor.poll();
        supervisor.advance();
        Ok(supervisor)
    }

    fn run(&mut self, messages: &Receiver<Message>, home_lock: &mut HomeLock) {
        loop {
            match messages.recv_timeout(self.next_poll.saturating_duration_since(Instant::now())) {
                Ok(Message::Request(request, reply)) => drop(reply.send(self.answer(request))),
                Ok(Message::Changed(job)) => self.look_at(&job),
                Ok(Message::Checked(checked)) => self.start_checked_phases(checked),
                Ok(Message::Slurm(answers)) => self.take_answers(answers),
                Ok(Message::Shutdown) => return log!("stopping; jobs go on"),
                Err(_) => {}
            }
            if Instant::now() >= self.next_poll {
                if !home_lock.renew() {
                    return;
                }
                self.poll();
            }
        }
    }

    fn poll(&mut self) {
        self.next_poll = Instant::now() + POLL;
        self.machine.read();
        self.maintain_catalog();
        self.look_at_all();
        self.pipeline.catch_up();
        self.measure_if_older_than(Duration::from_secs(30));
        self.start_queued_jobs();
        self.ask_slurm_if_due();
        // The data sets change without a word to the supervisor.
        self.pipeline.view = None;
    }

    fn poll_soon(&mut self) {
        self.next_poll = self.next_poll.min(Instant::now() + QUICK_POLL);
    }

    /// Starts whatever a change to a job or a tag has made possible.
    fn advance(&mut self) {
        self.advance_pipeline();
        self.start_queued_jobs();
        self.pipeline.view = None;
    }

    fn job(&self, name: &JobName) -> Result<&Job> {
        self.jobs.get(name).with_context(|| no_such_job(name))
    }

    fn job_mut(&mut self, name: &JobName) -> Result<&mut Job> {
        self.jobs.get_mut(name).with_context(|| no_such_job(name))
    }
}

fn no_such_job(name: &JobName) -> String {
    format!("no job is called {name}; `towerctl status` lists them")
}

fn job_that_reported(path: &Path) -> Option<JobName> {
    let is_report = path.ends_with("status.json") || path.ends_with("exit.json");
    path.parent().filter(|_| is_report)?.file_name()?.to_str()?.parse().ok()
}
