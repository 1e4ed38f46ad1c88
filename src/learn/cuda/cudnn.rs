//! cuDNN's 3×3 max-pool with a stride of 2, which is several times faster than libtorch's.
//!
//! Images are bf16, of shape [images, channels, rows, columns], and channels-last in memory.

use std::{
    ffi::{CStr, c_int, c_void},
    mem::transmute,
    ptr::null_mut,
};

use tch::{Kind, Tensor};

use super::{call, find};

type Raw = *mut c_void;

/// libtorch's handle for this thread, which it sets to the present stream.
const HANDLE: &CStr = c"_ZN2at6native14getCudnnHandleEv";
const CREATE_POOL: &CStr = c"cudnnCreatePoolingDescriptor";
const SET_POOL: &CStr = c"cudnnSetPooling2dDescriptor";
const DESTROY_POOL: &CStr = c"cudnnDestroyPoolingDescriptor";
const CREATE_IMAGE: &CStr = c"cudnnCreateTensorDescriptor";
const SET_IMAGE: &CStr = c"cudnnSetTensor4dDescriptor";
const DESTROY_IMAGE: &CStr = c"cudnnDestroyTensorDescriptor";
const FORWARD: &CStr = c"cudnnPoolingForward";
const BACKWARD: &CStr = c"cudnnPoolingBackward";
#[cfg(test)]
pub(super) const FUNCTIONS: [&CStr; 9] = [
    HANDLE,
    CREATE_POOL,
    SET_POOL,
    DESTROY_POOL,
    CREATE_IMAGE,
    SET_IMAGE,
    DESTROY_IMAGE,
    FORWARD,
    BACKWARD,
];

const MAX_DETERMINISTIC: c_int = 3;
const PROPAGATE_NAN: c_int = 1;
const NHWC: c_int = 1;
const BFLOAT16: c_int = 9;
/// The factors of the result, and of what the output held before.
const ONE: &f32 = &1.0;
const ZERO: &f32 = &0.0;

/// Calls a function of cuDNN's, whose signature the arguments' types must match.
macro_rules! cudnn {
    ($name:expr $(, $argument:expr => $kind:ty)*) => {{
        let function = transmute::<Raw, unsafe extern "C" fn($($kind),*) -> c_int>(find($name));
        let status = function($($argument),*);
        assert!(status == 0, "{} failed with status {status}", $name.to_string_lossy());
    }};
}

fn handle() -> Raw {
    // SAFETY: it takes no argument.
    unsafe { call(HANDLE, [0; 4]) as Raw }
}

/// With the function that destroys it.
struct Descriptor(Raw, &'static CStr);

impl Descriptor {
    fn new(create: &CStr, destroy: &'static CStr) -> Self {
        let mut raw = null_mut();
        // SAFETY: it writes one pointer.
        unsafe { cudnn!(create, &mut raw => &mut Raw) };
        Self(raw, destroy)
    }

    fn pool() -> Self {
        let pool = Self::new(CREATE_POOL, DESTROY_POOL);
        // SAFETY: the window, the padding and the stride follow, two numbers each.
        unsafe {
            cudnn!(SET_POOL, pool.0 => Raw, MAX_DETERMINISTIC => c_int, PROPAGATE_NAN => c_int,
                3 => c_int, 3 => c_int, 1 => c_int, 1 => c_int, 2 => c_int, 2 => c_int);
        }
        pool
    }

    fn image(image: &Tensor) -> Self {
        let is_dense = image.permute([0, 2, 3, 1]).is_contiguous();
        assert!(is_dense && image.kind() == Kind::BFloat16 && image.device().is_cuda());
        let size = Vec::from_iter(image.size().into_iter().map(|size| size as c_int));
        let descriptor = Self::new(CREATE_IMAGE, DESTROY_IMAGE);
        // SAFETY: it takes the four sizes in this order, whatever the layout.
        unsafe {
            cudnn!(SET_IMAGE, descriptor.0 => Raw, NHWC => c_int, BFLOAT16 => c_int,
                size[0] => c_int, size[1] => c_int, size[2] => c_int, size[3] => c_int);
        }
        descriptor
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is live, and cuDNN keeps no pointer to it.
        unsafe { cudnn!(self.1, self.0 => Raw) };
    }
}

pub fn max_pool(image: &Tensor) -> Tensor {
    let (count, channels, rows, columns) = image.size4().expect("images have four axes");
    let shape = [count, (rows + 1) / 2, (columns + 1) / 2, channels];
    let pooled = Tensor::empty(shape, (image.kind(), image.device())).permute([0, 3, 1, 2]);
    let [pool, large, small] =
        [Descriptor::pool(), Descriptor::image(image), Descriptor::image(&pooled)];
    // SAFETY: each descriptor tells the true layout of the memory beside it.
    unsafe {
        cudnn!(FORWARD, handle() => Raw, pool.0 => Raw, ONE => &f32, large.0 => Raw,
            image.data_ptr() => Raw, ZERO => &f32, small.0 => Raw, pooled.data_ptr() => Raw);
    }
    pooled
}

/// The gradient of `image`, where `pooled` is its [`max_pool`] and has the gradient `of_pooled`.
pub fn max_pool_backward(of_pooled: &Tensor, image: &Tensor, pooled: &Tensor) -> Tensor {
    let of_image = image.empty_like();
    let pool = Descriptor::pool();
    let [y, dy, x, dx] = [pooled, of_pooled, image, &of_image].map(Descriptor::image);
    // SAFETY: each descriptor tells the true layout of the memory beside it.
    unsafe {
        cudnn!(BACKWARD, handle() => Raw, pool.0 => Raw, ONE => &f32,
            y.0 => Raw, pooled.data_ptr() => Raw, dy.0 => Raw, of_pooled.data_ptr() => Raw,
            x.0 => Raw, image.data_ptr() => Raw, ZERO => &f32, dx.0 => Raw, of_image.data_ptr() => Raw);
    }
    of_image
}
