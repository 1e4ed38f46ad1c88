//! A backward function written in Rust, as a node of libtorch's autograd graph. tch has none.
#![allow(unsafe_code)]

use std::{
    cell::RefCell,
    ffi::{CString, c_char, c_void},
};

use anyhow::Context;
use tch::Tensor;
use torch_sys::C_tensor;

use crate::training::catching_panics;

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
        run: unsafe extern "C" fn(*mut c_void, *mut C_tensor, *mut c_void) -> *const c_char,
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
) -> *const c_char {
    thread_local! {
        static FAILURE: RefCell<CString> = RefCell::default();
    }
    // SAFETY: the node passes its own state and live arguments, in one backward pass at a time.
    let attempt = || unsafe {
        let backward = (*state.cast::<Backward>()).take().context("a backward pass ran twice")?;
        for result in backward(&Tensor::clone_from_ptr(gradient)) {
            towerctl_push_gradient(results, result.as_ptr());
        }
        Ok(())
    };
    // A panic must not unwind through C++.
    let Err(error) = catching_panics(attempt) else { return std::ptr::null() };
    FAILURE.set(CString::new(error.to_string()).unwrap_or_default());
    FAILURE.with_borrow(|text| text.as_ptr())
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

    #[test]
    fn an_error_in_a_node_keeps_its_words() {
        let inputs = [Tensor::from(2.0).set_requires_grad(true)];
        let output = with_backward(Tensor::from(6.0), &inputs, |gradient| vec![gradient.view(3)]);
        let error = catching_panics(|| Ok(Tensor::run_backward(&[&output], &inputs, false, false)));
        assert_eq!(error.unwrap_err().to_string(), "shape '[3]' is invalid for input of size 1");
    }
}
