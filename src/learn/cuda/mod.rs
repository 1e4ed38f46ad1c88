//! What tch does not offer of a GPU: streams, events, pinned memory, CUDA graphs and cuDNN.
//!
//! CUDA's own functions are looked up in the libraries that libtorch has loaded. The trainer
//! therefore starts with a libtorch that lacks them, and never mixes two versions of cuDNN.
#![allow(unsafe_code)]

pub mod cudnn;
mod descriptors;
mod graphs;

use std::{
    ffi::{CStr, c_char, c_void},
    panic::{self, AssertUnwindSafe},
    ptr::null_mut,
};

use tch::{Device, Tensor};
use torch_sys::C_tensor;

pub use self::graphs::Graphs;
pub(crate) use self::graphs::is_recording;
use crate::Compute;

const DEVICE_ATTRIBUTE: &CStr = c"cudaDeviceGetAttribute";

/// Null, or the text of a C++ exception.
pub(crate) type Thrown = *const c_char;

// See bindings.cpp.
unsafe extern "C" {
    fn towerctl_call(function: *mut c_void, words: *const usize, result: *mut usize) -> Thrown;
    safe fn towerctl_use_new_stream(index: i8) -> Thrown;
    safe fn towerctl_swap_streams(index: i8, waits: bool) -> Thrown;
    safe fn towerctl_use_deterministic_cudnn() -> Thrown;
    safe fn towerctl_empty_cache() -> Thrown;
    safe fn towerctl_pinned_bytes(count: i64, result: &mut *mut C_tensor) -> Thrown;
    fn towerctl_filter_gradient(
        of_output: *const C_tensor,
        image: *const C_tensor,
        filter: *const C_tensor,
        result: &mut *mut C_tensor,
    ) -> Thrown;
    safe fn towerctl_record_event(index: i8, result: &mut *mut c_void) -> Thrown;
    fn towerctl_wait_for_event(event: *mut c_void) -> Thrown;
    fn towerctl_free_event(event: *mut c_void);
}

/// Panics, as tch does with libtorch's errors.
pub(crate) fn rethrow(thrown: Thrown) {
    // SAFETY: the text lasts until this thread's next exception.
    assert!(thrown.is_null(), "{}", unsafe { CStr::from_ptr(thrown) }.to_string_lossy());
}

/// A function that is already in the process.
fn find(name: &CStr) -> *mut c_void {
    // SAFETY: it only reads the loader's tables.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    assert!(!address.is_null(), "this libtorch lacks {}", name.to_string_lossy());
    address
}

/// Calls a function that may throw a C++ exception.
///
/// # Safety
/// `words` must be its arguments, each an integer or a pointer. Spare ones are ignored.
unsafe fn call(name: &CStr, words: [usize; 4]) -> usize {
    let mut result = 0;
    // SAFETY: the caller vouches for the arguments.
    rethrow(unsafe { towerctl_call(find(name), words.as_ptr(), &raw mut result) });
    result
}

/// Makes the card this thread's own. CUDA graphs cannot be recorded on its default stream, and
/// exact resume needs convolutions that always add in the same order.
pub(crate) fn prepare_thread(index: usize) {
    rethrow(towerctl_use_new_stream(index as i8));
    rethrow(towerctl_use_deterministic_cudnn());
}

/// The major number of the card's compute capability, or 0 if it does not tell.
pub(crate) fn generation(index: usize) -> i32 {
    const COMPUTE_CAPABILITY_MAJOR: usize = 75;
    let mut major = 0;
    // SAFETY: it takes the place of an integer, the attribute and the card.
    unsafe {
        call(DEVICE_ATTRIBUTE, [&raw mut major as usize, COMPUTE_CAPABILITY_MAJOR, index, 0])
    };
    major
}

/// Runs two pieces of work that share no result. On the fast path the first gets a stream of its
/// own, since small batches leave most of the card idle.
pub fn side_by_side<A, B>(
    compute: Compute,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B,
) -> (A, B) {
    let Compute { device: Device::Cuda(index), is_fast: true, .. } = compute else {
        return (first(), second());
    };
    let swap = |waits| rethrow(towerctl_swap_streams(index as i8, waits));
    swap(true);
    let first = panic::catch_unwind(AssertUnwindSafe(first));
    swap(false);
    let second = panic::catch_unwind(AssertUnwindSafe(second));
    // After a failure too, as a graph cannot be ended while it is forked.
    swap(false);
    swap(true);
    match (first, second) {
        (Ok(first), Ok(second)) => (first, second),
        (Err(cause), _) | (_, Err(cause)) => panic::resume_unwind(cause),
    }
}

/// Uninitialised host memory that the card can reach while the host goes on.
pub(crate) fn pinned_bytes(count: usize) -> Tensor {
    let mut tensor = null_mut();
    rethrow(towerctl_pinned_bytes(count as i64, &mut tensor));
    // SAFETY: the tensor is new, and has no other owner.
    unsafe { Tensor::from_ptr(tensor) }
}

/// The gradient of a 3×3 filter that keeps the image's size, on any device.
pub fn filter_gradient(of_output: &Tensor, image: &Tensor, filter: &Tensor) -> Tensor {
    let mut result = null_mut();
    let [of_output, image, filter] = [of_output, image, filter].map(Tensor::as_ptr);
    // SAFETY: the tensors outlive the call, and the result is new.
    unsafe {
        rethrow(towerctl_filter_gradient(of_output, image, filter, &mut result));
        Tensor::from_ptr(result)
    }
}

/// A place in the card's queue of work.
pub(crate) struct Event(*mut c_void);

impl Event {
    pub fn record(index: usize) -> Self {
        let mut event = null_mut();
        rethrow(towerctl_record_event(index as i8, &mut event));
        Self(event)
    }

    pub fn wait(&self) {
        // SAFETY: the event lives until `drop`.
        rethrow(unsafe { towerctl_wait_for_event(self.0) });
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { towerctl_free_event(self.0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether libtorch has a CUDA library. The tests are not linked to it, as the trainer is.
    pub(super) fn load_cuda() -> bool {
        let flags = libc::RTLD_LAZY | libc::RTLD_GLOBAL;
        // SAFETY: it is part of the libtorch that is loaded already.
        !unsafe { libc::dlopen(c"libtorch_cuda.so".as_ptr(), flags) }.is_null()
    }

    #[test]
    fn a_libtorch_with_cuda_has_every_function_that_is_looked_up() {
        let has_cuda = load_cuda();
        for name in
            graphs::FUNCTIONS.into_iter().chain(descriptors::FUNCTIONS).chain([DEVICE_ATTRIBUTE])
        {
            let is_found = std::panic::catch_unwind(|| !find(name).is_null()).is_ok();
            assert_eq!(is_found, has_cuda, "{name:?}");
        }
    }
}
