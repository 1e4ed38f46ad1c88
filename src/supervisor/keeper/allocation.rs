//! The keeper's part under Slurm: entering an allocation, and asking for the next.

use anyhow::{Result, ensure};
use towerctl_run::{Activity, Event, EventKind, RunDir, Wanted};

use crate::{daemon::present_launch, launch::KeeperLock, process::LAUNCH_VARIABLE, slurm};

/// Refuses a submission that the supervisor has given up on, which may have a successor by now.
pub fn enter(run: &RunDir) -> Result<KeeperLock> {
    let check = || {
        // Listing the folder makes an NFS client drop what it remembers of the files.
        run.path().read_dir()?.for_each(drop);
        let is_wanted = present_launch(run)? == Some(std::env::var(LAUNCH_VARIABLE)?);
        ensure!(is_wanted, "Slurm has started a submission that is no longer wanted, so it ends");
        Ok(())
    };
    let lock = check().and_then(|()| KeeperLock::wait_for(run))?;
    check().and_then(|()| run.clear_exit()).map(|()| lock)
}

/// Requeues a job that has saved, and so needs no supervisor to go on. A paused one is left to park.
pub fn go_on_in_another(run: &RunDir) -> Result<()> {
    let status = run.read_status()?.unwrap_or_default();
    if (status.activity, run.read_control()?.wanted) != (Activity::Parked, Wanted::Running) {
        return Ok(());
    }
    let note = |kind, text: &str| run.record(&Event::new(kind, status.step, text));
    note(EventKind::Note, "its time in Slurm is nearly up, so it is requeued")?;
    slurm::requeue_this_job().or_else(|cause| {
        note(
            EventKind::Warning,
            &format!("that failed, so the supervisor submits it again: {cause}"),
        )
    })
}
