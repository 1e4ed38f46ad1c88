//! TorchScript modules: one method that is traced from our networks, and others in TorchScript's
//! own language that call it. tch can only do the first.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char},
    os::unix::ffi::OsStrExt,
};

use anyhow::{Result, bail};
use tch::{Kind, Tensor};
use torch_sys::{C_tensor, CModule_};

use crate::{
    compute::without_backtrace,
    cuda::{Thrown, rethrow},
};

// See bindings.cpp.
unsafe extern "C" {
    fn towerctl_add_buffer(
        module: *mut CModule_,
        name: *const c_char,
        tensor: *const C_tensor,
    ) -> Thrown;
    fn towerctl_add_flag(module: *mut CModule_, name: *const c_char, value: bool) -> Thrown;
    fn towerctl_define(module: *mut CModule_, source: *const c_char) -> Thrown;
}

pub struct ScriptModule(*mut CModule_);

impl ScriptModule {
    /// Records `compute` as the method `traced`. Other tensors that it reads become constants, and
    /// so does any size that it takes as a number.
    pub fn trace<const N: usize>(
        class: &str,
        mut examples: [Tensor; N],
        compute: impl FnOnce(&[Tensor; N]) -> Tensor,
    ) -> Result<Self> {
        // Saving needs the method's full name.
        let method = CString::new(format!("__torch__.{class}.traced"))?;
        let class = CString::new(class)?;
        let _no_gradients = tch::no_grad_guard();
        let inputs = examples.each_mut().map(Tensor::as_mut_ptr);
        // SAFETY: the name and the `N` tensors outlive the call.
        let module =
            unsafe { torch_sys::atm_create_for_tracing(class.as_ptr(), inputs.as_ptr(), N as i32) };
        take_error()?;
        let module = Self(module);
        let mut output = compute(&examples);
        // SAFETY: the module is the one that is being traced, and there is one output.
        unsafe { torch_sys::atm_end_tracing(module.0, method.as_ptr(), &output.as_mut_ptr(), 1) };
        take_error()?;
        // Python's `eval` and `train` expect it.
        // SAFETY: the module is alive.
        rethrow(unsafe { towerctl_add_flag(module.0, c"training".as_ptr(), false) });
        Ok(module)
    }

    /// A tensor that methods read and assign as `self.NAME`.
    #[must_use]
    pub fn with_buffer(self, name: &CStr, tensor: impl Into<Tensor>) -> Self {
        // SAFETY: all three outlive the call.
        rethrow(unsafe { towerctl_add_buffer(self.0, name.as_ptr(), tensor.into().as_ptr()) });
        self
    }

    /// Adds the methods in `source`, and returns the file that `torch.jit.load` reads.
    pub fn finish(self, source: &str) -> Result<Vec<u8>> {
        let source = CString::new(source)?;
        // SAFETY: both outlive the call.
        rethrow(unsafe { towerctl_define(self.0, source.as_ptr()) });
        let folder = tempfile::tempdir()?;
        // The archive holds this name.
        let path = folder.path().join("agent.pt");
        let c_path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: both outlive the call.
        unsafe { torch_sys::atm_save(self.0, c_path.as_ptr()) };
        take_error()?;
        Ok(std::fs::read(path)?)
    }
}

impl Drop for ScriptModule {
    fn drop(&mut self) {
        // SAFETY: this is the module's only owner.
        unsafe { torch_sys::atm_free(self.0) };
    }
}

/// `Tensor::to_kind` for code that may be traced. That one would record the tensor's device too.
pub fn cast(tensor: &Tensor, kind: Kind) -> Tensor {
    tensor.to_dtype(kind, false, false)
}

/// The exception of the last call to torch-sys, if it had one.
fn take_error() -> Result<()> {
    // SAFETY: it gives null, or a text from `malloc` that is now ours.
    let text = unsafe {
        let thrown = torch_sys::get_and_reset_last_err();
        if thrown.is_null() {
            return Ok(());
        }
        let text = CStr::from_ptr(thrown).to_string_lossy().into_owned();
        libc::free(thrown.cast());
        text
    };
    bail!("{}", without_backtrace(&text))
}
