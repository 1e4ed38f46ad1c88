//! The keeper: the detached parent of one job. It logs the output, records how the job ended,
//! and leaves none of its processes behind. It needs nothing from the supervisor.

mod allocation;
mod exception;
mod files;
mod metrics;
mod output;
mod printed;
mod proxy;
mod tree;

use std::{
    fs::File,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ},
    iterator::Signals,
};
use towerctl_kinds::{RunFile, Task};
use towerctl_run::{
    Activity, Event, EventKind, Exit, Failure, FolderWatch, RunDir,
    files::{Durability, is_disk_full, write_json},
    secrets::{HIDDEN, hide_secrets},
};

use self::{
    allocation::Allocation,
    files::{CHECKPOINTS_VARIABLE, Following, ProgramFiles},
    printed::PrintedCurves,
    proxy::Proxy,
    tree::{ENDING_POLL, Tree},
};
use crate::{
    launch::{GPU_VARIABLE, KeeperFile},
    process::LAUNCH_VARIABLE,
    programs::trainer_command,
    protocol::Caller,
};

const POLL: Duration = Duration::from_millis(500);
/// What a shell reports for a command that it cannot start.
const CANNOT_START: i32 = 127;

enum Wake {
    Look,
    Terminate,
    /// Slurm's warning that the time limit is near.
    OutOfTime,
}

/// What the threads that follow a command tell each other.
#[derive(Default)]
pub struct Gauges {
    step: AtomicU64,
    /// Of this launch.
    output_bytes: AtomicU64,
}

impl Gauges {
    fn record(&self, run: &RunDir, kind: EventKind, text: &str) {
        run.record(&Event::new(kind, self.step.load(Relaxed), text)).ok();
    }
}

/// A job whose first process has been started.
struct Launched {
    tree: Tree,
    /// For a user's command.
    proxy: Option<Proxy>,
    printed: Option<PrintedCurves>,
    following: Option<Following>,
}

/// Who has started the keeper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartedBy {
    /// It passes the job's lock as standard input.
    Supervisor,
    Slurm,
}

/// Runs the job to its end.
pub fn keep(run: &RunDir, started_by: StartedBy) -> Result<()> {
    let (sender, wakes) = mpsc::channel();
    forward_signals(sender.clone(), started_by)?;
    let allocation =
        (started_by == StartedBy::Slurm).then(|| Allocation::enter(run)).transpose()?;
    if started_by == StartedBy::Supervisor {
        rustix::process::setsid().context("cannot leave the supervisor's session")?;
    }
    let file = RunFile::read(run)?;
    let (terminal, device) = output::open_terminal().context("cannot open a pseudo-terminal")?;
    let Launched { mut tree, mut proxy, printed, following } =
        match launch(run, file.clone(), device) {
            Ok(launched) => launched,
            Err(error) => return record_failed_start(run, &error),
        };
    let drained = output::pump(terminal, run, printed);
    let _watch = proxy.as_ref().map(|_| watch_control(run, sender));

    let mut out_of_time = false;
    let exit = loop {
        if let Some(exit) = tree.reap() {
            break exit;
        }
        let is_ending = tree.shutdown().is_some();
        if let Some(proxy) = proxy.as_mut().filter(|proxy| !is_ending || proxy.idle() >= POLL) {
            proxy.follow(&mut tree);
        }
        let wake = wakes.recv_timeout(if tree.shutdown().is_some() { ENDING_POLL } else { POLL });
        out_of_time |= matches!(wake, Ok(Wake::OutOfTime));
        match (wake, &mut proxy) {
            (Ok(Wake::Look) | Err(_), _) => {}
            (_, Some(proxy)) => proxy.end(Activity::Parked, &mut tree),
            (_, None) => tree.terminate_child(),
        }
    };
    tree.clear();
    // Bounded, since a process that is not ours to end may hold the terminal open.
    drained.recv_timeout(Duration::from_secs(5)).ok();
    if let Some(mut proxy) = proxy {
        let mut files = following.and_then(Following::stop);
        if let Some(files) = &mut files {
            files.read_last_logs();
        }
        proxy.read_to_the_end();
        if let Some(files) = files {
            files.finish();
        }
        let status = proxy.finish(&exit, &tree);
        write_when_there_is_room(&wakes, || run.write_status(&status, Durability::Synced))?;
    }
    write_when_there_is_room(&wakes, || run.write_exit(&exit))?;
    allocation.filter(|_| out_of_time).map_or(Ok(()), |allocation| allocation.renew(&file, exit))
}

/// An end that is not on record passes for a crash. So where even the room that was set aside
/// fails, as on a copy-on-write file system, the keeper stays until it can write or is told to go.
fn write_when_there_is_room(wakes: &Receiver<Wake>, write: impl Fn() -> Result<()>) -> Result<()> {
    loop {
        match write() {
            Err(error) if is_disk_full(&error) => {
                if let Ok(Wake::Terminate) = wakes.recv_timeout(POLL) {
                    return Err(error);
                }
            }
            written => return written,
        }
    }
}

fn forward_signals(sender: Sender<Wake>, started_by: StartedBy) -> Result<()> {
    // Catching SIGXFSZ turns a file size limit into a failed write. A signal that is caught here is
    // not ignored by the job, even if it was by the shell that started the supervisor.
    let caught = [SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXFSZ];
    let mut signals = Signals::new(caught)?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| match signal {
            SIGTERM | SIGINT => sender.send(Wake::Terminate),
            SIGUSR1 if started_by == StartedBy::Slurm => sender.send(Wake::OutOfTime),
            SIGCHLD => sender.send(Wake::Look),
            _ => Ok(()),
        })
    });
    Ok(())
}

fn watch_control(run: &RunDir, sender: Sender<Wake>) -> FolderWatch {
    let mut watch = FolderWatch::new(move |path| {
        if path.ends_with("control.json") {
            sender.send(Wake::Look).ok();
        }
    });
    watch.add(run.path());
    watch
}

fn launch(run: &RunDir, mut file: RunFile, device: File) -> Result<Launched> {
    let launch = std::env::var(LAUNCH_VARIABLE).context("only the supervisor starts a keeper")?;
    let caller = Caller::read(run)?;
    let Task::Exec(task) = file.settings.task.clone() else {
        let tree = start(run, &file, &caller, launch, device)?;
        return Ok(Launched { tree, proxy: None, printed: None, following: None });
    };
    let gauges = Arc::new(Gauges::default());
    let printed = PrintedCurves::new(run, &task.curves, gauges.clone());
    let proxy = Proxy::new(run, &file, &task, &printed, gauges.clone());
    let mut files =
        ProgramFiles::new(run, &file, &task, (caller.directory(), &launch), gauges.clone())?;
    if task.resume_arguments.is_some()
        && let Some(checkpoint) = files.checkpoint_to_resume()?
    {
        file.command = task.resuming(&file.command, &checkpoint.to_string_lossy());
    }
    let shown = hide_secrets(&file.command).join(" ");
    gauges.record(run, EventKind::Started, &format!("started {shown}"));
    let tree = start(run, &file, &caller, launch, device)?;
    Ok(Launched {
        tree,
        proxy: Some(proxy),
        printed: Some(printed),
        following: Some(files.follow()),
    })
}

fn start(
    run: &RunDir,
    file: &RunFile,
    caller: &Caller,
    launch: String,
    device: File,
) -> Result<Tree> {
    let mut command = command(run, file, caller)?;
    caller.lend_umask_to(&mut command);
    command.stdin(Stdio::null()).stdout(device.try_clone()?).stderr(device).process_group(0);
    let tree = Tree::grow(command, launch)?;
    let kept = KeeperFile::from(&tree);
    // Without it the supervisor shows no pid. That is no reason to give up a job that has started.
    write_json(&KeeperFile::path(run), &kept, Durability::Synced).ok();
    Ok(tree)
}

fn command(run: &RunDir, file: &RunFile, caller: &Caller) -> Result<Command> {
    let directory = caller.directory();
    let Some((program, arguments)) = file.command.split_first() else {
        let mut trainer = trainer_command()?;
        trainer.args(["run", "--home"]).arg(run.home().path()).arg(run.job().as_str());
        // Its paths are absolute, so it can do without a folder that has gone since.
        trainer.current_dir(if directory.is_dir() { &directory } else { run.path() });
        // Even a backward pass on the CPU has libtorch look for cards.
        trainer.envs((!file.settings.wants_gpu()).then_some(("CUDA_VISIBLE_DEVICES", "")));
        return Ok(trainer);
    };
    anyhow::ensure!(directory.is_dir(), "its working directory {} is gone", directory.display());
    anyhow::ensure!(
        !file.command.iter().any(|argument| argument.contains(HIDDEN)),
        "its command holds a secret that this home does not have: start it anew with `towerctl exec`"
    );
    let mut command = Command::new(program);
    command.args(arguments).current_dir(directory);
    command.env("TOWERCTL_RUN_DIR", run.path()).env("TOWERCTL_JOB", run.job().as_str());
    // The terminal only gets whole lines flushed, and not through a pipe such as `| tee`.
    command.env("PYTHONUNBUFFERED", "1");
    if let Task::Exec(task) = &file.settings.task {
        command.envs(task.checkpoints.as_ref().map(|pattern| (CHECKPOINTS_VARIABLE, pattern)));
    }
    // The caller's own would win over the terminal's size.
    command.env("COLUMNS", output::COLUMNS.to_string()).env_remove("LINES");
    if let Some(cards) = std::env::var_os(GPU_VARIABLE) {
        command.env("CUDA_VISIBLE_DEVICES", cards).env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    }
    Ok(command)
}

fn record_failed_start(run: &RunDir, error: &anyhow::Error) -> Result<()> {
    let message = format!("{error:#}");
    let mut status = run.read_status()?.unwrap_or_default();
    run.record(&Event::new(EventKind::Failed, status.step, &message)).ok();
    status.activity = Activity::Failed;
    status.failure = Some(Failure { message, retry: false });
    run.write_status(&status, Durability::Synced)?;
    run.write_exit(&Exit::now(Some(CANNOT_START), None))
}
