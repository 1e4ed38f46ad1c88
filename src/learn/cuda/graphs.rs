//! CUDA graphs: work that is recorded once, and then launched as a whole.
//!
//! A pass through a network is hundreds of kernels, and on a small batch launching them one by one
//! takes several times as long as running them.

use std::{
    cell::Cell,
    collections::HashMap,
    ffi::CStr,
    panic::{self, AssertUnwindSafe},
};

use tch::Tensor;

use super::{call, rethrow, towerctl_empty_cache};
use crate::Compute;

// The members of at::cuda::CUDAGraph.
const CONSTRUCT: &CStr = c"_ZN2at4cuda9CUDAGraphC1Eb";
const BEGIN: &CStr = c"_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode";
const END: &CStr = c"_ZN2at4cuda9CUDAGraph11capture_endEv";
const REPLAY: &CStr = c"_ZN2at4cuda9CUDAGraph6replayEv";
const DESTROY: &CStr = c"_ZN2at4cuda9CUDAGraphD1Ev";
#[cfg(test)]
pub(super) const FUNCTIONS: [&CStr; 5] = [CONSTRUCT, BEGIN, END, REPLAY, DESTROY];

/// Under this mode the recording thread may still allocate memory.
const RELAXED: usize = 2;

thread_local! {
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is within [`Graphs::run`], on any device.
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// The graphs of one piece of work, one for each size of its inputs. Each holds its own memory.
pub struct Graphs {
    is_on: bool,
    /// By variant and shapes. `None` after the first run, which lets libtorch choose its kernels.
    recorded: HashMap<(usize, Vec<Vec<i64>>), Option<Recording>>,
}

struct Recording {
    graph: Graph,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

/// An at::cuda::CUDAGraph, in several times the room that it needs.
struct Graph(Box<[u128; 64]>);

impl Graphs {
    pub fn new(compute: Compute) -> Self {
        Self { is_on: compute.is_fast && compute.device.is_cuda(), recorded: HashMap::new() }
    }

    /// Gives `work(inputs)`, whether by calling it or by replaying an earlier call.
    ///
    /// For one `variant` and one size of inputs, `work` must always launch the same kernels. It may
    /// use other tensors that stay in place, such as weights, but may not upload or download.
    pub fn run<const IN: usize, const OUT: usize>(
        &mut self,
        variant: usize,
        inputs: [&Tensor; IN],
        work: impl FnOnce([&Tensor; IN]) -> [Tensor; OUT],
    ) -> [Tensor; OUT] {
        let work = |inputs: [&Tensor; IN]| {
            IS_RECORDING.set(true);
            let outputs = panic::catch_unwind(AssertUnwindSafe(|| work(inputs)));
            IS_RECORDING.set(false);
            let outputs = outputs.unwrap_or_else(|cause| panic::resume_unwind(cause));
            outputs.map(|output| output.detach())
        };
        if !self.is_on {
            return work(inputs);
        }
        let key = (variant, inputs.map(Tensor::size).to_vec());
        let Some(slot) = self.recorded.get_mut(&key) else {
            self.recorded.insert(key, None);
            return work(inputs);
        };
        let recording = slot.get_or_insert_with(|| {
            let inputs = inputs.map(Tensor::empty_like);
            let (graph, outputs) = Graph::record(|| work(inputs.each_ref()));
            Recording { graph, inputs: inputs.into(), outputs: outputs.into() }
        });
        for (own, given) in recording.inputs.iter_mut().zip(inputs) {
            own.copy_(given);
        }
        // SAFETY: it takes no argument.
        unsafe { recording.graph.call(REPLAY, 0) };
        std::array::from_fn(|index| recording.outputs[index].copy())
    }
}

impl Graph {
    /// Nothing runs until the graph is replayed.
    fn record<T>(work: impl FnOnce() -> T) -> (Self, T) {
        // A graph cannot reuse the memory that the first run left in libtorch's cache.
        rethrow(towerctl_empty_cache());
        let mut room = Box::new([0; 64]);
        // SAFETY: the constructor takes the object's place, and `keep_graph`.
        unsafe { call(CONSTRUCT, [room.as_mut_ptr() as usize, 0, 0, 0]) };
        let mut graph = Self(room);
        // SAFETY: it takes the two zeros that ask for a new memory pool, and then the mode.
        unsafe { graph.call(BEGIN, RELAXED) };
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        // After a failure too, or the stream could not be used to save the job.
        // SAFETY: it takes no argument.
        let ended = panic::catch_unwind(AssertUnwindSafe(|| unsafe { graph.call(END, 0) }));
        match result.and_then(|result| ended.map(|()| result)) {
            Ok(result) => (graph, result),
            Err(cause) => panic::resume_unwind(cause),
        }
    }

    /// # Safety
    /// `member` must take no argument, or else two zeros and `last`.
    unsafe fn call(&mut self, member: &CStr, last: usize) {
        // SAFETY: the object is constructed, and the caller vouches for the rest.
        unsafe { call(member, [self.0.as_mut_ptr() as usize, 0, 0, last]) };
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: it takes no argument, and nothing uses the object afterwards.
        unsafe { self.call(DESTROY, 0) };
    }
}
