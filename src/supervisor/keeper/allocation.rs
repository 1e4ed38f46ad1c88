//! The keeper's part under Slurm: entering an allocation, and asking for the next.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use towerctl_kinds::{Checkpoint, Kind, RunFile};
use towerctl_run::{Activity, Event, EventKind, Exit, RunDir, Wanted, alert::Alert};

use crate::{daemon::present_launch, launch::KeeperLock, process::LAUNCH_VARIABLE, slurm};

/// A command that is warned sooner than this has a time limit that is hardly above its warning.
const SHORTEST_STAY: Duration = Duration::from_secs(60);

pub struct Allocation {
    run: RunDir,
    entered: Instant,
    first_step: u64,
    _lock: KeeperLock,
}

impl Allocation {
    /// Refuses a submission that the supervisor has given up on, which may have a successor.
    pub fn enter(run: &RunDir) -> Result<Self> {
        let check = || {
            // Listing the folder makes an NFS client drop what it remembers of the files.
            run.path().read_dir()?.for_each(drop);
            let is_wanted = present_launch(run)? == Some(std::env::var(LAUNCH_VARIABLE)?);
            ensure!(
                is_wanted,
                "Slurm has started a submission that is no longer wanted, so it ends"
            );
            Ok(())
        };
        let _lock = check().and_then(|()| KeeperLock::wait_for(run))?;
        check().and_then(|()| run.clear_exit())?;
        let first_step = Checkpoint::list(run)?.last().map_or(0, |newest| newest.step);
        Ok(Self { run: run.clone(), entered: Instant::now(), first_step, _lock })
    }

    /// Requeues a job that has saved on Slurm's warning, so that it needs no supervisor to go on.
    pub fn renew(self, file: &RunFile, exit: Exit) -> Result<()> {
        let run = &self.run;
        let status = self.run.read_status()?.unwrap_or_default();
        let note = |kind, text: &str| run.record(&Event::new(kind, status.step, text));
        let park_with_alert = |text: &str| {
            note(EventKind::Parked, &format!("parked: {text}"))?;
            let alert = Alert { rule: "time_limit", text: text.to_owned() };
            alert.raise(run, &file.settings.shared.guards, status.step)
        };
        let has_advanced = match file.settings.kind() {
            Kind::Exec => self.entered.elapsed() >= SHORTEST_STAY,
            _ => status.step > self.first_step,
        };
        match (status.activity, run.read_control()?.wanted) {
            (Activity::Parked, Wanted::Paused) => {
                note(EventKind::Parked, "parked: it was paused when its time in Slurm ran out")
            }
            (Activity::Parked, Wanted::Running) if !file.settings.may_run_again() => {
                let text =
                    "its time in Slurm is nearly up, and restart.limit is 0: resume runs it again";
                park_with_alert(text)
            }
            (Activity::Parked, Wanted::Running) if has_advanced => {
                note(EventKind::Note, "its time in Slurm is nearly up, so it is requeued")?;
                slurm::requeue_this_job().or_else(|cause| {
                    note(
                        EventKind::Warning,
                        &format!("that failed, so it is submitted anew: {cause}"),
                    )?;
                    run.write_exit(&Exit { resubmit: true, ..exit })
                })
            }
            (Activity::Parked, Wanted::Running) => {
                let text = "Slurm's warning came before it got anywhere, and would again. \
                            Start it with a longer slurm.time or a shorter slurm.warning";
                park_with_alert(text)
            }
            _ => Ok(()),
        }
    }
}
