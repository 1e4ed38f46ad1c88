//! The GPUs, through NVML, which is loaded at run time and may be absent.

use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use nvml_wrapper::{Nvml, enums::device::UsedGpuMemory, error::NvmlError};

use crate::GpuView;

const EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub view: GpuView,
    /// Bytes by pid.
    pub processes: Vec<(u32, u64)>,
}

/// Readings come from a thread of their own, since a broken driver can hang its caller for good.
/// Without a driver there is one reading, of no cards.
pub fn watch() -> Receiver<Vec<Card>> {
    let (sender, readings) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let Ok(nvml) = Nvml::init() else { return sender.send(Vec::new()) };
        loop {
            let indices = 0..nvml.device_count().unwrap_or(0);
            sender.send(indices.filter_map(|index| read(&nvml, index).ok()).collect())?;
            std::thread::sleep(EVERY);
        }
    });
    readings
}

fn read(nvml: &Nvml, index: u32) -> Result<Card, NvmlError> {
    let device = nvml.device_by_index(index)?;
    let memory = device.memory_info()?;
    let view = GpuView {
        index: index as usize,
        name: device.name().unwrap_or_default(),
        busy_percent: device.utilization_rates().ok().map(|rates| rates.gpu),
        // What the driver reserves is nobody's, and never free.
        total_bytes: memory.used + memory.free,
        used_bytes: memory.used,
        ours_bytes: 0,
    };
    // Games hold graphics memory. A process that does both is listed twice, with its total.
    let lists = [device.running_compute_processes(), device.running_graphics_processes()];
    let mut processes: Vec<_> = (lists.into_iter().flatten().flatten())
        .filter_map(|process| match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some((process.pid, bytes)),
            UsedGpuMemory::Unavailable => None,
        })
        .collect();
    processes.sort_unstable();
    processes.dedup_by_key(|(pid, _)| *pid);
    Ok(Card { view, processes })
}
