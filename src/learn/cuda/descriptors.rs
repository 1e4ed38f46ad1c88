//! cuDNN's graph API, in which everything is a descriptor with numbered attributes.

use std::{
    ffi::{CStr, c_void},
    mem::transmute,
    ptr::{from_ref, null_mut},
};

use tch::{Kind, Tensor};

use super::{call, find};

pub(super) type Raw = *mut c_void;

/// libtorch's handle for this thread, which it sets to the present stream.
const HANDLE: &CStr = c"_ZN2at6native14getCudnnHandleEv";
const CREATE: &CStr = c"cudnnBackendCreateDescriptor";
const SET: &CStr = c"cudnnBackendSetAttribute";
const FINALIZE: &CStr = c"cudnnBackendFinalize";
const GET: &CStr = c"cudnnBackendGetAttribute";
const EXECUTE: &CStr = c"cudnnBackendExecute";
const DESTROY: &CStr = c"cudnnBackendDestroyDescriptor";
#[cfg(test)]
pub(super) const FUNCTIONS: [&CStr; 7] = [HANDLE, CREATE, SET, FINALIZE, GET, EXECUTE, DESTROY];

// The numbers are those of cudnn_graph.h: each kind of descriptor, and then its attributes.
const ENGINE: i32 = 2;
const NUMERICAL_NOTES: i32 = 1303;

const ENGINE_CONFIG: i32 = 3;
const CONFIG_ENGINE: i32 = 300;

const HEURISTICS: i32 = 4;
const HEURISTICS_MODE: i32 = 200;
const HEURISTICS_GRAPH: i32 = 201;
const HEURISTICS_RESULTS: i32 = 202;

const PLAN: i32 = 5;
const PLAN_HANDLE: i32 = 400;
const PLAN_CONFIG: i32 = 401;
const PLAN_WORKSPACE_BYTES: i32 = 402;

const GRAPH: i32 = 15;
const GRAPH_HANDLE: i32 = 800;
const GRAPH_OPERATIONS: i32 = 801;

const VARIANT_PACK: i32 = 16;
const PACK_IDS: i32 = 1000;
const PACK_POINTERS: i32 = 1001;
const PACK_WORKSPACE: i32 = 1003;

// The kinds of values.
const TYPE_HANDLE: i32 = 0;
const TYPE_INTEGER: i32 = 3;
const TYPE_POINTER: i32 = 6;
const TYPE_NOTE: i32 = 11;
const TYPE_DESCRIPTOR: i32 = 15;

const MODE_A: Value = Value::Enum { kind: 8, value: 3 };
const NONDETERMINISTIC: i32 = 4;
/// No list that is read here is longer.
const MOST: usize = 16;

pub(super) enum Value<'a> {
    Handle(Raw),
    Enum { kind: i32, value: i32 },
    Integers(&'a [i64]),
    Pointers(&'a [Raw]),
    Descriptor(Raw),
}

/// Descriptors that refer to each other, and so are freed together. A plan is the last of them.
#[derive(Default)]
pub(super) struct Descriptors(Vec<Raw>);

// SAFETY: descriptors belong to no thread.
unsafe impl Send for Descriptors {}

/// Gives the status of a function of cuDNN's, whose signature the arguments' types must match.
macro_rules! cudnn {
    ($name:expr, $($argument:expr => $kind:ty),*) => {
        transmute::<Raw, unsafe extern "C" fn($($kind),*) -> i32>(find($name))($($argument),*)
    };
}

/// Panics, as tch does with libtorch's errors.
fn check(status: i32) {
    assert!(status == 0, "cuDNN's max-pool failed with status {status}");
}

fn handle() -> Raw {
    // SAFETY: it takes no argument.
    unsafe { call(HANDLE, [0; 4]) as Raw }
}

impl Descriptors {
    pub fn make(&mut self, kind: i32, attributes: &[(i32, Value)]) -> Raw {
        let (descriptor, status) = self.try_make(kind, attributes);
        check(status);
        descriptor
    }

    /// With the first of cuDNN's choices that works and always gives the same result.
    pub fn into_plan(mut self, operation: Raw) -> Self {
        use Value::{Descriptor, Handle};
        let graph = self.make(
            GRAPH,
            &[(GRAPH_HANDLE, Handle(handle())), (GRAPH_OPERATIONS, Descriptor(operation))],
        );
        let heuristics = self
            .make(HEURISTICS, &[(HEURISTICS_GRAPH, Descriptor(graph)), (HEURISTICS_MODE, MODE_A)]);
        let blanks = (0..MOST).map(|_| self.blank(ENGINE_CONFIG)).collect();
        for config in get(heuristics, HEURISTICS_RESULTS, TYPE_DESCRIPTOR, blanks) {
            let engine = get(config, CONFIG_ENGINE, TYPE_DESCRIPTOR, vec![self.blank(ENGINE)])[0];
            let notes = get(engine, NUMERICAL_NOTES, TYPE_NOTE, vec![0; MOST]);
            let plan = [(PLAN_HANDLE, Handle(handle())), (PLAN_CONFIG, Descriptor(config))];
            if !notes.contains(&NONDETERMINISTIC) && self.try_make(PLAN, &plan).1 == 0 {
                return self;
            }
        }
        panic!("cuDNN has no deterministic max-pool for this card");
    }

    fn blank(&mut self, kind: i32) -> Raw {
        let mut descriptor = null_mut();
        // SAFETY: it writes one pointer.
        check(unsafe { cudnn!(CREATE, kind => i32, &mut descriptor => &mut Raw) });
        self.0.push(descriptor);
        descriptor
    }

    /// Also gives the status with which cuDNN took or refused the whole.
    fn try_make(&mut self, kind: i32, attributes: &[(i32, Value)]) -> (Raw, i32) {
        let descriptor = self.blank(kind);
        for (name, value) in attributes {
            let (kind, count, values): (i32, usize, *const c_void) = match value {
                Value::Handle(handle) => (TYPE_HANDLE, 1, from_ref(handle).cast()),
                Value::Enum { kind, value } => (*kind, 1, from_ref(value).cast()),
                Value::Integers(all) => (TYPE_INTEGER, all.len(), all.as_ptr().cast()),
                Value::Pointers(all) => (TYPE_POINTER, all.len(), all.as_ptr().cast()),
                Value::Descriptor(other) => (TYPE_DESCRIPTOR, 1, from_ref(other).cast()),
            };
            // SAFETY: there are `count` values of this kind.
            check(unsafe {
                cudnn!(SET, descriptor => Raw, *name => i32, kind => i32, count => usize, values => *const c_void)
            });
        }
        // SAFETY: the descriptor is live.
        (descriptor, unsafe { cudnn!(FINALIZE, descriptor => Raw) })
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        for &descriptor in self.0.iter().rev() {
            // SAFETY: it is live, and those that refer to it are gone.
            unsafe { cudnn!(DESTROY, descriptor => Raw) };
        }
    }
}

/// Overwrites `values`, which are of this `kind`, and drops those that are left over.
fn get<T>(descriptor: Raw, name: i32, kind: i32, mut values: Vec<T>) -> Vec<T> {
    let mut count = 0;
    // SAFETY: it writes no more values than there are.
    check(unsafe {
        cudnn!(GET, descriptor => Raw, name => i32, kind => i32, values.len() => usize,
            &mut count => &mut usize, values.as_mut_ptr() => *mut T)
    });
    values.truncate(count);
    values
}

/// # Safety
/// Each tensor must be as the plan describes the one with its id.
pub(super) unsafe fn execute(plan: &Descriptors, ids: &[i64], tensors: &[&Tensor]) {
    let plan = *plan.0.last().expect("a plan is the last of its descriptors");
    let bytes: i64 = get(plan, PLAN_WORKSPACE_BYTES, TYPE_INTEGER, vec![0])[0];
    let workspace = Tensor::empty(bytes.max(1), (Kind::Uint8, tensors[0].device()));
    let pointers = Vec::from_iter(tensors.iter().map(|tensor| tensor.data_ptr()));
    let mut descriptors = Descriptors::default();
    let pack = descriptors.make(
        VARIANT_PACK,
        &[
            (PACK_IDS, Value::Integers(ids)),
            (PACK_POINTERS, Value::Pointers(&pointers)),
            (PACK_WORKSPACE, Value::Pointers(&[workspace.data_ptr()])),
        ],
    );
    // SAFETY: the caller vouches for the tensors.
    check(unsafe { cudnn!(EXECUTE, handle() => Raw, plan => Raw, pack => Raw) });
}
