//! `towerctl machine`.

use anyhow::Result;
use clap::Args;
use towerctl_run::Home;
use towerctl_supervisor::{Client, DiskView, GpuView, Overview};

use crate::output::{self, or_dash, size};

#[derive(Args)]
pub struct Arguments {
    /// Print the cores, GPUs and disk as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, home: Home) -> Result<()> {
        let Overview { machine, jobs, .. } = Client::new(home).overview()?;
        if self.json {
            return output::json(&machine);
        }
        let gpus = machine.gpus.iter().map(|gpu| ("gpu", describe_gpu(gpu)));
        let none = machine.gpus.is_empty().then(|| ("gpu", "none found".to_owned()));
        let rest = [("cores", machine.cores.to_string()), ("disk", describe_disk(&machine.disk))];
        output::facts(gpus.chain(none).chain(rest))?;
        let rows: Vec<_> = (jobs.iter())
            .filter_map(|job| {
                let usage = job.usage?;
                let cpu = format!("{:.0}%", usage.cpu_percent);
                let gpu = or_dash(usage.gpu_memory_bytes.map(size));
                Some([job.name.to_string(), cpu, size(usage.memory_bytes), gpu])
            })
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        say!("")?;
        output::headed(["JOB", "CPU", "MEMORY", "GPU MEMORY"], rows)
    }
}

fn describe_gpu(gpu: &GpuView) -> String {
    let [ours, others, free] = [gpu.ours_bytes, gpu.others_bytes(), gpu.free_bytes()].map(size);
    let GpuView { index, name, .. } = gpu;
    let busy = or_dash(gpu.busy_percent);
    format!("{index} {name}: {busy}% busy; {ours} ours, {others} other people's, {free} free")
}

fn describe_disk(disk: &DiskView) -> String {
    let days = disk.days_left.map(|days| format!(", {days:.1} days at the present rate"));
    format!("{} free{}", size(disk.free_bytes), days.unwrap_or_default())
}
