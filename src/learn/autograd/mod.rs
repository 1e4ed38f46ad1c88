//! A backward function written in Rust, as a node of libtorch's autograd graph. tch has none.
#![allow(unsafe_code)]

use std::{ffi::c_void, panic};

use tch::Tensor;
use torch_sys::C_tensor;

/// `None` once it has run.
type Backward = Option<Box<dyn FnOnce(&Tensor) -> Vec<Tensor> + Send>>;

// See node.cpp.
unsafe extern "C" {
    safe fn towerctl_is_grad_enabled() -> bool;
    fn towerctl_push_gradient(results: *mut c_void, gradient: *const C_tensor);
    fn towerctl_set_backward(
        output: *const C_tensor,
        inputs: *const *const C_tensor,
        count: usize,
        state: *mut c_void,
        run: unsafe extern "C" fn(*mut c_void, *mut C_tensor, *mut c_void) -> bool,
        free: unsafe extern "C" fn(*mut c_void),
    );
}

/// `false` under `no_grad`.
pub fn is_grad_enabled() -> bool {
    towerctl_is_grad_enabled()
}

/// Makes `output`, which was computed outside libtorch, a differentiable function of `inputs`.
/// `backward` turns the output's gradient into one for each input. It runs at most once, and is
/// dropped with the graph.
pub fn with_backward(
    output: Tensor,
    inputs: &[Tensor],
    backward: impl FnOnce(&Tensor) -> Vec<Tensor> + Send + 'static,
) -> Tensor {
    let inputs: Vec<_> = inputs.iter().map(Tensor::as_ptr).collect();
    let state = Box::into_raw(Box::<Backward>::new(Some(Box::new(backward)))).cast();
    // SAFETY: the tensors outlive the call, and the node becomes the only owner of `state`.
    unsafe {
        towerctl_set_backward(output.as_ptr(), inputs.as_ptr(), inputs.len(), state, run, free);
    };
    output
}

unsafe extern "C" fn run(
    state: *mut c_void,
    gradient: *mut C_tensor,
    results: *mut c_void,
) -> bool {
    // SAFETY: the node passes its own state and live arguments, in one backward pass at a time.
    let attempt = panic::AssertUnwindSafe(|| unsafe {
        let backward = (*state.cast::<Backward>()).take()?;
        for result in backward(&Tensor::clone_from_ptr(gradient)) {
            towerctl_push_gradient(results, result.as_ptr());
        }
        Some(())
    });
    // A panic must not unwind through C++.
    matches!(panic::catch_unwind(attempt), Ok(Some(())))
}

unsafe extern "C" fn free(state: *mut c_void) {
    // SAFETY: the node calls this once, with the box that `with_backward` gave it.
    drop(unsafe { Box::from_raw(state.cast::<Backward>()) });
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_node_runs_once_and_is_freed_with_its_output() {
        let inputs = [Tensor::from(2.0).set_requires_grad(true)];
        let factor = Arc::new(3.0);
        let [used, unused] = [factor.clone(), factor.clone()].map(|factor| {
            with_backward(Tensor::from(6.0), &inputs, move |gradient| vec![gradient * *factor])
        });
        let differentiate = || Tensor::f_run_backward(&[used.square()], &inputs, true, false);

        assert_eq!(crate::scalar(&differentiate().unwrap()[0]), 36.0);
        assert!(differentiate().is_err());
        drop(unused);
        assert_eq!(Arc::strong_count(&factor), 1);
    }
}
