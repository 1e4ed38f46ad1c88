//! The operations of the fused trunk. Images have the shape [images, channels, rows, columns], and
//! are channels-last in memory.
//!
//! On a processor they are done the plain way, so that tests can check the trunk's backward pass.

use tch::{Kind, Tensor};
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
    let count = image.size()[0];
    // cuDNN's fused call takes one addend, of the output's whole shape.
    let addend = match epilogue {
        _ if !image.device().is_cuda() => None,
        [Add(offset), Relu] => {
            Some(repeated(offset, count).unwrap_or_else(|| channels_last(&offset.expand_as(image))))
        }
        [Add(skip), Add(offset), Relu] => Some(
            repeated(offset, count).map_or_else(|| *skip + *offset, |mut all| all.g_add_(skip)),
        ),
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

/// `offset` for each of `count` images. A gather writes a large batch several times faster than
/// libtorch's broadcasting does, but takes a launch more.
fn repeated(offset: &Tensor, count: i64) -> Option<Tensor> {
    const MIN_IMAGES: i64 = 64;
    (count >= MIN_IMAGES).then(|| {
        let first = Tensor::zeros(count, (Kind::Int64, offset.device()));
        offset.permute([0, 2, 3, 1]).index_select(0, &first).permute([0, 3, 1, 2])
    })
}

/// What the backward pass of a 3×3 max-pool with a stride of 2 needs.
pub(super) struct Pooling {
    winners: Tensor,
    side: i64,
}

impl Pooling {
    pub fn of(image: &Tensor) -> (Tensor, Self) {
        let (pooled, winners) = match image.device().is_cuda() {
            true => cudnn::max_pool(image),
            false => image.max_pool2d_with_indices(3, 2, 1, 1, false),
        };
        (pooled, Self { winners, side: image.size()[2] })
    }

    pub fn backward(self, gradient: &Tensor) -> Tensor {
        let Self { winners, side } = self;
        if gradient.device().is_cuda() {
            return cudnn::max_pool_backward(gradient, &winners, side);
        }
        let size = gradient.size();
        let like = gradient
            .new_empty([size[0], size[1], side, side], (gradient.kind(), gradient.device()));
        channels_last(&like.max_pool2d_with_indices_backward(gradient, 3, 2, 1, 1, false, &winners))
    }
}
