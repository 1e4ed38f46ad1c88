//! Moving numbers between the host and the device, with as few waits as can be.

use std::cell::Cell;

use tch::{Device, Kind, Tensor, kind::Element};

use crate::cuda::{self, Event};

thread_local! {
    static WAITS: Cell<u64> = const { Cell::new(0) };
}

/// How often this thread has asked for the device's results. A GPU falls idle at each.
pub fn device_waits() -> u64 {
    WAITS.get()
}

/// Checked on a processor too, so that its tests find the mistake.
fn forbid_in_graph() {
    assert!(!cuda::is_recording(), "a CUDA graph cannot replay a transfer");
}

/// `count` bytes that `fill` writes, every one of them. The host does not wait for a GPU.
#[allow(unsafe_code)]
pub fn upload_bytes(count: usize, device: Device, fill: impl FnOnce(&mut [u8])) -> Tensor {
    forbid_in_graph();
    let host = match device {
        Device::Cuda(_) => cuda::pinned_bytes(count),
        _ => Tensor::empty(count as i64, (Kind::Uint8, device)),
    };
    if count > 0 {
        // SAFETY: the tensor is contiguous, has this many bytes, and is not yet shared.
        fill(unsafe { std::slice::from_raw_parts_mut(host.data_ptr().cast(), count) });
    }
    host.to_device_(device, Kind::Uint8, true, false)
}

pub fn upload<T: Element>(values: &[T], device: Device) -> Tensor {
    send(Tensor::from_slice(values), device)
}

/// A GPU gets it through pinned memory, so that the host does not wait for its queue to drain.
pub fn send(tensor: Tensor, device: Device) -> Tensor {
    forbid_in_graph();
    if tensor.device() == device {
        return tensor;
    }
    tensor.internal_pin_memory(device).to_device_(device, tensor.kind(), true, false)
}

/// The tensor's elements on the host, in row-major order.
pub fn download(tensor: &Tensor) -> Vec<f32> {
    Download::start(tensor).wait()
}

pub fn scalar(tensor: &Tensor) -> f64 {
    forbid_in_graph();
    WAITS.set(WAITS.get() + 1);
    tensor.double_value(&[])
}

/// The elements of a tensor that is on the host already.
pub fn host_values(tensor: &Tensor) -> Vec<f32> {
    let mut values = vec![0.0; tensor.numel()];
    tensor.detach().to_kind(Kind::Float).copy_data(&mut values, tensor.numel());
    values
}

/// Whether [`lend`] and [`lend_mut`] take it.
pub(crate) fn is_lendable(tensor: &Tensor) -> bool {
    tensor.device() == Device::Cpu && tensor.kind() == Kind::Float && tensor.is_contiguous()
}

/// Its numbers in place, at the cost of no operation. `read` must change no tensor.
#[allow(unsafe_code)]
pub(crate) fn lend<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> T {
    assert!(is_lendable(tensor));
    // SAFETY: the layout was just checked, and nothing writes to the tensor meanwhile.
    read(unsafe { std::slice::from_raw_parts(tensor.data_ptr().cast(), tensor.numel()) })
}

/// The same for tensors that share no memory. `change` must use no tensor.
#[allow(unsafe_code)]
pub(crate) fn lend_mut<const N: usize>(
    tensors: [&mut Tensor; N],
    change: impl FnOnce([&mut [f32]; N]),
) {
    change(tensors.map(|tensor| {
        assert!(is_lendable(tensor));
        // SAFETY: the layout was just checked, and nothing else reaches these numbers meanwhile.
        unsafe { std::slice::from_raw_parts_mut(tensor.data_ptr().cast(), tensor.numel()) }
    }));
}

/// A tensor on its way to the host. Work that is queued after it does not hold it up.
pub struct Download {
    host: Tensor,
    arrival: Option<Event>,
}

impl Download {
    pub fn start(tensor: &Tensor) -> Self {
        forbid_in_graph();
        let values = tensor.detach().to_kind(Kind::Float).contiguous();
        // Such a copy goes to pinned memory.
        let host = values.to_device_(Device::Cpu, Kind::Float, true, false);
        let arrival = match tensor.device() {
            Device::Cuda(index) => Some(Event::record(index)),
            _ => None,
        };
        Self { host, arrival }
    }

    pub fn wait(self) -> Vec<f32> {
        WAITS.set(WAITS.get() + 1);
        if let Some(event) = &self.arrival {
            event.wait();
        }
        host_values(&self.host)
    }
}
