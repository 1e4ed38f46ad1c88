//! Measuring the machine, and each job's share of it.

mod disk;
mod gpus;

use std::{
    collections::HashSet,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use procfs::{Current, Uptime, process::Stat};
use towerctl_run::{Home, files};

use self::{disk::DiskGauge, gpus::Card};
use crate::{DiskView, GpuView, MachineView, Usage};

pub struct Machine {
    home: Home,
    readings: Receiver<Vec<Card>>,
    /// `None` until the driver has answered.
    cards: Option<Vec<Card>>,
    gauge: DiskGauge,
    disk: DiskView,
    /// Every process of this home's jobs, as of the last measurement.
    pub our_pids: HashSet<u32>,
    pub cores: usize,
}

/// Seconds since boot, and the seconds of processor time that a job had used by then.
#[derive(Clone, Copy)]
pub struct CpuSample(f64, f64);

impl Machine {
    pub fn new(home: &Home) -> Self {
        let readings = gpus::watch();
        let mut machine = Self {
            home: home.clone(),
            cards: readings.recv_timeout(Duration::from_millis(500)).ok(),
            readings,
            gauge: DiskGauge::default(),
            disk: DiskView::default(),
            our_pids: HashSet::new(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        };
        machine.read();
        machine
    }

    pub fn read(&mut self) {
        if let Some(cards) = self.readings.try_iter().last() {
            self.cards = Some(cards);
        }
        if let Ok(free) = files::free_bytes(&self.home.runs_dir()) {
            self.disk = self.gauge.read(Instant::now(), free);
        }
    }

    /// But for those on a card, whose reading may be older than their end.
    pub fn forget_pids(&mut self) {
        let on_cards = self.cards.iter().flatten().flat_map(|card| &card.processes);
        self.our_pids =
            on_cards.map(|&(pid, _)| pid).filter(|pid| self.our_pids.contains(pid)).collect();
    }

    /// `None` until the driver has answered.
    pub fn gpus(&self) -> Option<Vec<GpuView>> {
        let view = |card: &Card| {
            let ours_bytes = held(card, &self.our_pids).sum();
            GpuView { ours_bytes, ..card.view.clone() }
        };
        Some(self.cards.as_ref()?.iter().map(view).collect())
    }

    pub fn view(&self) -> MachineView {
        MachineView { cores: self.cores, gpus: self.gpus().unwrap_or_default(), disk: self.disk }
    }

    /// What one job's processes use. Processor time is counted from `last`, which is then renewed.
    pub fn usage(&self, processes: &[&Stat], last: &mut Option<CpuSample>) -> Option<Usage> {
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let ticks = |stat: &&Stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        let started = seconds(processes.first()?.starttime);
        let now =
            CpuSample(Uptime::current().ok()?.uptime, seconds(processes.iter().map(ticks).sum()));
        let before = last.replace(now).unwrap_or(CpuSample(started, 0.0));
        let pids: HashSet<_> = processes.iter().map(|stat| stat.pid.cast_unsigned()).collect();
        let on_cards = self.cards.iter().flatten().flat_map(|card| held(card, &pids));
        Some(Usage {
            cpu_percent: (100.0 * (now.1 - before.1).max(0.0) / (now.0 - before.0).max(0.1))
                .round(),
            memory_bytes: processes.iter().map(|stat| stat.rss).sum::<u64>() * procfs::page_size(),
            gpu_memory_bytes: on_cards.reduce(|sum, bytes| sum + bytes),
        })
    }
}

fn held<'a>(card: &'a Card, pids: &'a HashSet<u32>) -> impl Iterator<Item = u64> + 'a {
    card.processes.iter().filter(|(pid, _)| pids.contains(pid)).map(|&(_, bytes)| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_jobs_memory_is_ours_for_as_long_as_the_card_lists_it() {
        let folder = tempfile::tempdir().unwrap();
        let mut machine = Machine::new(&Home::locate(Some(folder.path().to_owned())).unwrap());
        machine.our_pids.insert(7);
        let mut ours_with = |processes| {
            machine.cards = Some(vec![Card { processes, ..Card::default() }]);
            machine.forget_pids();
            machine.gpus().unwrap()[0].ours_bytes
        };

        assert_eq!(ours_with(vec![(7, 300), (8, 50)]), 300);
        assert_eq!(ours_with(vec![(8, 50)]), 0);
        // Someone else has been given that pid.
        assert_eq!(ours_with(vec![(7, 300)]), 0);
    }
}
