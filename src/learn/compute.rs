//! Where networks run, and in what precision.

use std::{
    fmt, fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use tch::{Cuda, Device, Kind, Tensor};
use towerctl_kinds::{Checkpoint, Footprint, Network, RunFile, Settings, problems::kept_problem};
use towerctl_run::{
    Home, Role, RunDir,
    capacity::MemoryLimit,
    settings::{self, Precision},
};

use crate::{cuda, upload};

/// CUDA's own errors name neither the versions that would do nor where to get them.
const CUDA_ADVICE: &str = "PyPI's torch 2.11 needs NVIDIA driver 580 or later, and a Turing card \
    or later. For an older driver or card, install PyTorch's cu126 build in its place: \
    pip install torch==2.11.0+cu126 --index-url https://download.pytorch.org/whl/cu126";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compute {
    pub device: Device,
    pub precision: Precision,
    /// Whether CUDA graphs and cuDNN's fused operations are used. Set once they pass their check.
    pub is_fast: bool,
}

impl Compute {
    pub const CPU: Self = Self { device: Device::Cpu, precision: Precision::Fp32, is_fast: false };

    /// `None` stands for `auto`. A GPU that is present but unusable is an error.
    pub fn select(device: Option<settings::Device>, precision: Option<Precision>) -> Result<Self> {
        Self::select_for(None, device, precision)
    }

    fn select_for(
        network: Option<Network>,
        device: Option<settings::Device>,
        precision: Option<Precision>,
    ) -> Result<Self> {
        let device = match device {
            Some(settings::Device::Cpu) => Device::Cpu,
            Some(settings::Device::Cuda(index)) => Device::Cuda(index),
            None if Cuda::is_available() || gpu_is_present(Path::new("/")) => {
                Device::Cuda(assigned_gpu())
            }
            None => Device::Cpu,
        };
        probe(device).with_context(|| {
            format!("{} cannot be used (device=cpu trains without a GPU)", device_name(device))
        })?;
        if let Device::Cuda(index) = device {
            cuda::prepare_thread(index);
        }
        let fastest =
            || if bf16_is_faster(device, network) { Precision::Bf16 } else { Precision::Fp32 };
        Ok(Self { device, precision: precision.unwrap_or_else(fastest), is_fast: false })
    }

    /// What the job computes on. Also gives this process the job's number of threads.
    pub fn of_job(home: &Home, run_file: &RunFile) -> Result<Self> {
        tch::set_num_threads(run_file.threads.map_or(tch::get_num_threads(), |count| count as i32));
        // It fails only in a process that has set its threads before.
        let threads = tch::get_num_threads() as usize;
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().ok();
        let settings = &run_file.settings;
        let device = match settings.shared.device {
            _ if !settings.wants_gpu() => Some(settings::Device::Cpu),
            // Slurm has given it a card, so finding none is an error.
            None if settings.shared.slurm.is_some() => Some(settings::Device::Cuda(0)),
            device => device,
        };
        match settings.task.needs().gpu {
            true => Self::select_for(network_of(home, run_file), device, run_file.precision),
            false => Ok(Self::CPU),
        }
    }

    /// Fails at once a job that would run out of memory later. Only now is a node's limit known.
    pub(crate) fn check_memory(self, settings: &Settings, run: &RunDir) -> Result<()> {
        let footprint = Footprint::of(settings, Some(&kept_problem(run)))?;
        let on_host = footprint.filter(|it| !(it.follows_device && self.device.is_cuda()));
        on_host.map_or(Ok(()), |footprint| footprint.check(MemoryLimit::here()))
    }

    pub fn device_name(self) -> String {
        device_name(self.device)
    }

    /// Floating-point operations a second in a large matrix product, at best.
    pub fn matrix_rate(self) -> f64 {
        let side = if self.device.is_cuda() { 8192 } else { 2048 };
        let fastest = time_product(side, self.kind(), self.device).unwrap_or(Duration::MAX);
        2.0 * (side as f64).powi(3) / fastest.as_secs_f64()
    }

    /// The type of activations. Weights and losses stay in fp32.
    pub fn kind(self) -> Kind {
        match self.precision {
            Precision::Fp32 => Kind::Float,
            Precision::Bf16 => Kind::BFloat16,
        }
    }

    pub fn upload<T: tch::kind::Element>(self, values: &[T]) -> Tensor {
        upload(values, self.device)
    }

    /// The size of batch to run `count` items in, where batches hold up to `most`. A GPU prepares
    /// kernels and a graph for each size, so it gets few sizes, and the batch is padded.
    pub fn padded(self, count: usize, most: usize) -> usize {
        const LEAST: usize = 8;
        if self.device.is_cuda() { count.next_power_of_two().max(LEAST).min(most) } else { count }
    }
}

impl fmt::Display for Compute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.device_name(), self.precision)
    }
}

/// Call first in `main`: threads inherit the floating-point mode, and CUDA reads its variable once.
#[allow(unsafe_code)]
pub fn configure_process() {
    // SAFETY: no other thread exists yet. This order is the one that nvidia-smi and NVML use.
    unsafe { std::env::set_var("CUDA_DEVICE_ORDER", "PCI_BUS_ID") };

    // Without this, glibc hands each batch's activations back to the kernel and faults them in
    // again for the next batch.
    #[cfg(target_env = "gnu")]
    // SAFETY: these calls only change the allocator's limits.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
    }

    // Gradients decay into denormals, on which a backward pass can take 30 times as long.
    #[cfg(target_arch = "x86_64")]
    {
        const DEFAULTS_WITH_DENORMALS_FLUSHED: u32 = 0x1f80 | 0x8040;
        // SAFETY: it changes only how denormals are treated, and nothing here relies on them.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &DEFAULTS_WITH_DENORMALS_FLUSHED) };
    }
}

/// Call before the job starts a thread. Only glibc's main arena keeps freed memory, so threads that
/// run a network on the processor must share it. For games and decoders, its lock is a bottleneck.
#[allow(unsafe_code)]
pub fn choose_arenas(settings: &Settings) {
    let gets_gpu = settings.wants_gpu() && gpu_is_present(Path::new("/"));
    if settings.task.needs().gpu && !gets_gpu {
        #[cfg(target_env = "gnu")]
        // SAFETY: it only changes one of the allocator's limits.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// The heap never shrinks by itself here, so its holes would add up over weeks.
#[allow(unsafe_code)]
pub(crate) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only hands free pages back to the kernel.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn device_name(device: Device) -> String {
    match device {
        Device::Cuda(index) => format!("cuda:{index}"),
        _ => "cpu".to_owned(),
    }
}

/// The card that the queue picked, as CUDA numbers it under `CUDA_VISIBLE_DEVICES`.
fn assigned_gpu() -> usize {
    let Ok(card) = std::env::var("TOWERCTL_GPU") else { return 0 };
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(visible) => visible.split(',').position(|listed| listed.trim() == card).unwrap_or(0),
        Err(_) => card.parse().unwrap_or(0),
    }
}

/// Asks the PCI bus, which knows of a card even when its driver is broken.
fn gpu_is_present(root: &Path) -> bool {
    const NVIDIA: &str = "0x10de";
    const DISPLAY_CONTROLLER: &str = "0x03";
    let hidden =
        std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|cards| matches!(&*cards, "" | "-1"));
    let mut devices =
        fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten();
    let on_bus = devices.any(|device| {
        let read = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        read("vendor").starts_with(NVIDIA) && read("class").starts_with(DISPLAY_CONTROLLER)
    });
    !hidden && (on_bus || root.join("dev/nvidiactl").exists())
}

/// Runs a convolution, since a device can be listed and still lack kernels, cuDNN or memory.
fn probe(device: Device) -> Result<()> {
    if device.is_cuda() && !tch::utils::has_cudart() {
        bail!("this libtorch has no CUDA; build against the torch 2.11.0 wheel from PyPI");
    }
    let convolve = || {
        let ones = Tensor::f_ones([1, 1, 3, 3], (Kind::Float, device))?;
        ones.f_conv2d(&ones, None::<Tensor>, 1, 0, 1, 1)?.f_double_value(&[0, 0, 0, 0])
    };
    match convolve() {
        Ok(9.0) => Ok(()),
        Ok(sum) => bail!("it summed nine ones to {sum}"),
        Err(error) => Err(anyhow!(explain(device, &error.to_string()))),
    }
}

/// The first line of an error of libtorch's. The rest is a C++ backtrace.
pub(crate) fn without_backtrace(error: &str) -> &str {
    error.lines().next().and_then(|line| line.split("\\n").next()).unwrap_or_default()
}

fn explain(device: Device, error: &str) -> String {
    let cause = without_backtrace(error).trim_end_matches('.');
    // These come from a driver and a card that work.
    let works = ["out of memory", "invalid device ordinal", "busy or unavailable"];
    if device.is_cuda() && !works.iter().any(|phrase| cause.contains(phrase)) {
        format!("{cause}. {CUDA_ADVICE}")
    } else {
        cause.to_owned()
    }
}

/// Hardware without bf16 units emulates them, several times slower than fp32. Timing both would
/// go wrong on a busy machine.
fn bf16_is_faster(device: Device, network: Option<Network>) -> bool {
    const AMPERE: i32 = 8;
    match device {
        Device::Cuda(index) => cuda::generation(index) >= AMPERE,
        _ => fs::read_to_string("/proc/cpuinfo").is_ok_and(|info| suits_bf16(&info, network)),
    }
}

/// In fp32 the Fixup network has Winograd's algorithm, which only AMX outruns.
fn suits_bf16(cpuinfo: &str, network: Option<Network>) -> bool {
    cpuinfo.contains(if network == Some(Network::Fixup) { "amx_bf16" } else { "avx512_bf16" })
}

/// That of the checkpoint that the job starts from, or else the one that its settings name.
fn network_of(home: &Home, run_file: &RunFile) -> Option<Network> {
    match [Role::From, Role::Prior].iter().find_map(|role| run_file.inputs.get(role)) {
        Some(origin) => Some(Checkpoint::open(home, origin).ok()?.manifest.contents.model?.network),
        None => run_file.settings.values().get("network")?.parse().ok(),
    }
}

/// The fastest of a few products of square matrices, or `None` if the device cannot do them.
fn time_product(side: i64, kind: Kind, device: Device) -> Option<Duration> {
    let matrix = Tensor::f_rand([side, side], (kind, device)).ok()?;
    let time = |_| {
        let started = Instant::now();
        matrix.f_matmul(&matrix).and_then(|product| product.f_double_value(&[0, 0])).ok()?;
        Some(started.elapsed())
    };
    (0..8).filter_map(time).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_without_a_driver_is_still_noticed() {
        let root = tempfile::tempdir().unwrap();
        let device = root.path().join("sys/bus/pci/devices/0000:01:00.0");
        fs::create_dir_all(&device).unwrap();
        fs::write(device.join("vendor"), "0x10de\n").unwrap();
        for (class, is_gpu) in [("0x040300\n", false), ("0x030200\n", true)] {
            fs::write(device.join("class"), class).unwrap();
            assert_eq!(gpu_is_present(root.path()), is_gpu);
        }
    }

    #[test]
    fn the_fixup_network_takes_bf16_on_a_processor_only_with_amx() {
        for (flags, expected) in [
            ("avx2", [false, false]),
            ("avx2 avx512_bf16", [true, false]),
            ("avx2 avx512_bf16 amx_bf16", [true, true]),
        ] {
            let networks = [Network::Small, Network::Fixup];
            assert_eq!(networks.map(|network| suits_bf16(flags, Some(network))), expected);
        }
    }

    #[test]
    fn an_old_driver_or_card_is_told_the_way_out() {
        for (error, is_too_old) in [
            ("The NVIDIA driver on your system is too old (found version 12020).\nframe #0", true),
            ("CUDA error: no kernel image is available for execution on the device", true),
            ("CUDA error: out of memory", false),
        ] {
            let text = explain(Device::Cuda(0), error);
            assert_eq!(text.contains("580") && text.contains("2.11.0+cu126"), is_too_old, "{text}");
            assert!(!text.contains("frame"), "{text}");
        }
    }

    #[test]
    fn an_unusable_gpu_is_an_error_and_not_the_cpu() {
        let error = Compute::select(Some(settings::Device::Cuda(99)), None).unwrap_err();
        assert!(error.to_string().starts_with("cuda:99 cannot be used"), "{error:#}");
    }
}
