//! Measuring the machine, and each job's share of it.

mod disk;
mod gpus;

use std::{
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
    pub our_pids: Vec<u32>,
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
            our_pids: Vec::new(),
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
        let pids: Vec<_> = processes.iter().map(|stat| stat.pid.cast_unsigned()).collect();
        let on_cards = self.cards.iter().flatten().flat_map(|card| held(card, &pids));
        Some(Usage {
            cpu_percent: (100.0 * (now.1 - before.1).max(0.0) / (now.0 - before.0).max(0.1))
                .round(),
            memory_bytes: processes.iter().map(|stat| stat.rss).sum::<u64>() * procfs::page_size(),
            gpu_memory_bytes: on_cards.reduce(|sum, bytes| sum + bytes),
        })
    }
}

fn held<'a>(card: &'a Card, pids: &'a [u32]) -> impl Iterator<Item = u64> + 'a {
    card.processes.iter().filter(|(pid, _)| pids.contains(pid)).map(|&(_, bytes)| bytes)
}
