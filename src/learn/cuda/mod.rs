//! What tch does not offer of a GPU: streams, events, pinned memory, CUDA graphs and cuDNN.
//!
//! CUDA's own functions are looked up in the libraries that libtorch has loaded. The trainer
//! therefore starts with a libtorch that lacks them, and never mixes two versions of cuDNN.
#![allow(unsafe_code)]

pub mod cudnn;
mod graphs;

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::null_mut,
};

use tch::Tensor;
use torch_sys::C_tensor;

pub use self::graphs::Graphs;
pub(crate) use self::graphs::is_recording;

/// Null, or the text of a C++ exception.
type Thrown = *const c_char;

// See bindings.cpp.
unsafe extern "C" {
    fn towerctl_call(function: *mut c_void, words: *const usize, result: *mut usize) -> Thrown;
    safe fn towerctl_use_new_stream(index: i8) -> Thrown;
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
fn rethrow(thrown: Thrown) {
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

/// Calls one of libtorch's C++ functions, which may throw.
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

    #[test]
    fn a_libtorch_with_cuda_has_every_function_that_is_looked_up() {
        // The tests are not linked to libtorch's CUDA library, as the trainer is.
        // SAFETY: it is part of the libtorch that is loaded already.
        let library = unsafe {
            libc::dlopen(c"libtorch_cuda.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL)
        };
        for name in graphs::FUNCTIONS.into_iter().chain(cudnn::FUNCTIONS) {
            let is_found = std::panic::catch_unwind(|| !find(name).is_null()).is_ok();
            assert_eq!(is_found, !library.is_null(), "{name:?}");
        }
    }
}
