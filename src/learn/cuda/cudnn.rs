//! A 3×3 max-pool with a stride of 2, through cuDNN's graph API. It notes each window's winner, so
//! its backward pass is many times faster than libtorch's or that of cuDNN's older API.
//!
//! Images are bf16, of shape [images, channels, rows, columns], and channels-last in memory.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use tch::{Kind, Tensor};

use super::descriptors::{Descriptors, Raw, Value, execute};

// The numbers are those of cudnn_graph.h: each kind of descriptor, and then its attributes.
const TENSOR: i32 = 17;
const ALIGNMENT: i32 = 900;
const DATA_TYPE: i32 = 901;
const DIMENSIONS: i32 = 902;
const STRIDES: i32 = 903;
const UNIQUE_ID: i32 = 906;

const RESAMPLE: i32 = 24;
const MODE: i32 = 1700;
const COMPUTE_TYPE: i32 = 1701;
const SPATIAL_DIMENSIONS: i32 = 1702;
const POST_PADDINGS: i32 = 1703;
const PRE_PADDINGS: i32 = 1704;
const WINDOW_STRIDES: i32 = 1705;
const WINDOW: i32 = 1706;
const NAN_PROPAGATION: i32 = 1707;
const PADDING_MODE: i32 = 1708;

const FORWARD: Pass = Pass { operation: 25, tensors: [1710, 1711, 1712], resample: 1716 };
const BACKWARD: Pass = Pass { operation: 26, tensors: [1720, 1721, 1722], resample: 1725 };

const FLOAT: Value = Value::Enum { kind: 1, value: 0 };
const INT8: Value = Value::Enum { kind: 1, value: 3 };
const BFLOAT16: Value = Value::Enum { kind: 1, value: 9 };
const MAX_POOL: Value = Value::Enum { kind: 21, value: 3 };
const PROPAGATE_NAN: Value = Value::Enum { kind: 10, value: 1 };
const PAD_WITH_MINUS_INFINITY: Value = Value::Enum { kind: 22, value: 1 };

const IDS: [i64; 3] = [1, 2, 3];

/// A kind of operation, and its attributes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pass {
    operation: i32,
    /// The large image, the pooled one and the winners.
    tensors: [i32; 3],
    resample: i32,
}

/// The pooled image and its winners. Asked for no winners, cuDNN 9.19 crashes.
pub fn max_pool(image: &Tensor) -> (Tensor, Tensor) {
    let side = (image.size()[2] + 1) / 2;
    let [pooled, winners] = [image.kind(), Kind::Int8].map(|kind| empty(image, side, kind));
    FORWARD.run([image, &pooled, &winners]);
    (pooled, winners)
}

/// The gradient of the image, which had this `side`.
pub fn max_pool_backward(of_pooled: &Tensor, winners: &Tensor, side: i64) -> Tensor {
    let of_image = empty(of_pooled, side, of_pooled.kind());
    BACKWARD.run([&of_image, of_pooled, winners]);
    of_image
}

fn empty(like: &Tensor, side: i64, kind: Kind) -> Tensor {
    let size = like.size();
    Tensor::empty([size[0], side, side, size[1]], (kind, like.device())).permute([0, 3, 1, 2])
}

impl Pass {
    fn run(self, tensors: [&Tensor; 3]) {
        type Plans = HashMap<(Pass, Vec<i64>), Descriptors>;
        // cuDNN compiles a kernel for each, which takes a few tenths of a second.
        static PLANS: LazyLock<Mutex<Plans>> = LazyLock::new(Mutex::default);
        let is_dense = |tensor: &Tensor| tensor.permute([0, 2, 3, 1]).is_contiguous();
        assert!(tensors.into_iter().all(is_dense) && tensors[0].kind() == Kind::BFloat16);
        let mut plans = PLANS.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = plans.entry((self, tensors[0].size())).or_insert_with(|| {
            let mut descriptors = Descriptors::default();
            let operation = self.describe(&mut descriptors, tensors);
            descriptors.into_plan(operation)
        });
        // SAFETY: the plan was made for dense tensors of these shapes and types.
        unsafe { execute(plan, &IDS, &tensors) };
    }

    fn describe(self, descriptors: &mut Descriptors, tensors: [&Tensor; 3]) -> Raw {
        let resample = descriptors.make(
            RESAMPLE,
            &[
                (MODE, MAX_POOL),
                (COMPUTE_TYPE, FLOAT),
                (NAN_PROPAGATION, PROPAGATE_NAN),
                (PADDING_MODE, PAD_WITH_MINUS_INFINITY),
                (SPATIAL_DIMENSIONS, Value::Integers(&[2])),
                (WINDOW, Value::Integers(&[3, 3])),
                (WINDOW_STRIDES, Value::Integers(&[2, 2])),
                (PRE_PADDINGS, Value::Integers(&[1, 1])),
                (POST_PADDINGS, Value::Integers(&[1, 1])),
            ],
        );
        let mut attributes = Vec::new();
        for ((name, id), tensor) in self.tensors.into_iter().zip(IDS).zip(tensors) {
            let (count, channels, rows, columns) = tensor.size4().expect("images have four axes");
            let strides = [rows * columns * channels, 1, columns * channels, channels];
            let described = descriptors.make(
                TENSOR,
                &[
                    (ALIGNMENT, Value::Integers(&[16])),
                    (DATA_TYPE, if tensor.kind() == Kind::Int8 { INT8 } else { BFLOAT16 }),
                    (DIMENSIONS, Value::Integers(&[count, channels, rows, columns])),
                    (STRIDES, Value::Integers(&strides)),
                    (UNIQUE_ID, Value::Integers(&[id])),
                ],
            );
            attributes.push((name, Value::Descriptor(described)));
        }
        attributes.push((self.resample, Value::Descriptor(resample)));
        descriptors.make(self.operation, &attributes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::tests::load_cuda;

    /// cuDNN checks a description without a card.
    #[test]
    fn cudnn_accepts_both_passes_and_refuses_a_pooled_image_of_another_size() {
        let image = Tensor::zeros([8, 32, 21, 21], (Kind::BFloat16, tch::Device::Cpu));
        let is_accepted = |pass: Pass, side| {
            let [pooled, winners] =
                [image.kind(), Kind::Int8].map(|kind| empty(&image, side, kind));
            let describe =
                || pass.describe(&mut Descriptors::default(), [&image, &pooled, &winners]);
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(describe)).is_ok()
        };
        let has_cudnn = load_cuda();
        assert_eq!([FORWARD, BACKWARD].map(|pass| is_accepted(pass, 11)), [has_cudnn; 2]);
        assert!(!is_accepted(FORWARD, 10));
    }
}
