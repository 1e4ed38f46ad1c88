//! The operations of the fused trunk. Images have the shape [images, channels, rows, columns], and
//! are channels-last in memory.
//!
//! On a processor they are done the plain way, so that tests can check the trunk's backward pass.

use tch::Tensor;
use towerctl_learn::cuda::cudnn;

use super::trunk::channels_last;

/// What is done to a convolution's result.
#[derive(Clone, Copy)]
pub(super) enum Epilogue<'a> {
    /// One image for all, or one for each.
    Add(&'a Tensor),
    Relu,
    /// Zeroes the result where this image is not positive, as ReLU's gradient does.
    Mask(&'a Tensor),
}

/// 3×3, keeping the image's size.
pub(super) fn convolve(image: &Tensor, filter: &Tensor, epilogue: &[Epilogue]) -> Tensor {
    use Epilogue::{Add, Mask, Relu};
    // cuDNN's fused call takes one addend, of the output's whole shape.
    let addend = match epilogue {
        _ if !image.device().is_cuda() => None,
        [Add(offset), Relu] => Some(channels_last(&offset.expand_as(image))),
        [Add(skip), Add(offset), Relu] => Some(*skip + *offset),
        _ => None,
    };
    if let Some(addend) = addend {
        let (ones, no_bias) = ([1, 1], None::<Tensor>);
        return image
            .cudnn_convolution_add_relu(filter, &addend, 1.0, no_bias, ones, ones, ones, 1);
    }
    let output = channels_last(&image.conv2d(filter, None::<Tensor>, 1, 1, 1, 1));
    epilogue.iter().fold(output, |mut output, step| match *step {
        Add(addend) => output.g_add_(addend),
        Relu => output.relu_(),
        Mask(image) => image.threshold_backward(&output, 0),
    })
}

/// A 3×3 max-pool with a stride of 2.
pub(super) struct Pooling {
    image: Tensor,
    pub pooled: Tensor,
}

impl Pooling {
    pub fn of(image: Tensor) -> Self {
        let pooled = match image.device().is_cuda() {
            true => cudnn::max_pool(&image),
            false => image.max_pool2d(3, 2, 1, 1, false),
        };
        Self { image, pooled }
    }

    pub fn backward(self, gradient: &Tensor) -> Tensor {
        let Self { image, pooled } = self;
        if image.device().is_cuda() {
            return cudnn::max_pool_backward(gradient, &image, &pooled);
        }
        let (_, winners) = image.max_pool2d_with_indices(3, 2, 1, 1, false);
        image.max_pool2d_with_indices_backward(gradient, 3, 2, 1, 1, false, &winners)
    }
}
