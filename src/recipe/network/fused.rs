//! The Fixup trunk on a GPU, as one node of libtorch's autograd graph.
//!
//! Its convolutions are small, so most of its time would go to the steps between them. Those are
//! fused into the convolutions, and the backward pass is written out to allow the same.

use tch::Tensor;
use towerctl_learn::{Compute, autograd, cuda::filter_gradient};
use towerctl_run::settings::Precision;
use towerctl_winograd::Stage;

use super::{
    kernels::{Epilogue, Pooling, convolve},
    trunk::channels_last,
    winograd::Parameters,
};

/// The first convolution takes this many pixels of a row as one, as cuDNN is slow on few channels.
const FIRST_GROUP: i64 = 4;
/// cuDNN counts a tensor's elements in 31 bits.
const MAX_IMAGES: i64 = 8192;

/// Each convolution's filter and offset.
pub(crate) struct Fused(Vec<Stage<[Tensor; 2]>>);

/// What a stage's backward pass needs of its forward one.
enum Trace {
    Pooled { filter: Tensor, input: Tensor, pooling: Pooling },
    Residual { filters: [Tensor; 2], input: Tensor, hidden: Tensor },
}

impl Fused {
    pub fn suits(compute: Compute) -> bool {
        compute.is_fast && compute.precision == Precision::Bf16
    }

    pub fn new(stages: &[Stage<Parameters>]) -> Self {
        let prepare = |(index, stage): (usize, &Stage<Parameters>)| match *stage {
            Stage::Pooled([filter, bias]) => {
                let filter = if index == 0 {
                    widen(&with_even_channels(filter, 1), FIRST_GROUP)
                } else {
                    filter.shallow_clone()
                };
                Stage::Pooled([filter, bias.view([1, -1, 1, 1])])
            }
            Stage::Residual(both) => Stage::Residual(
                both.map(|[filter, offset]| [filter.shallow_clone(), channels_last(offset)]),
            ),
        };
        Self(stages.iter().enumerate().map(prepare).collect())
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Tensor> {
        self.0.iter().flat_map(Stage::parts).flatten()
    }

    /// From and to the shape [images, side, side, channels]. The pixels get no gradient.
    pub fn apply(&self, pixels: &Tensor) -> Tensor {
        if pixels.size()[0] > MAX_IMAGES {
            let parts = pixels.split(MAX_IMAGES, 0);
            return Tensor::cat(&Vec::from_iter(parts.iter().map(|part| self.apply(part))), 0);
        }
        let mut traces = autograd::is_grad_enabled().then(Vec::new);
        let pixels = with_even_channels(pixels, 3).permute([0, 3, 1, 2]);
        let output = tch::no_grad(|| self.forward(pixels, traces.as_mut())).permute([0, 2, 3, 1]);
        let Some(traces) = traces else { return output };
        let parameters = Vec::from_iter(self.parameters().map(Tensor::shallow_clone));
        // A copy, because autograd takes a view's history from its base.
        autograd::with_backward(output.copy(), &parameters, move |gradient| {
            backward(traces, gradient.contiguous().permute([0, 3, 1, 2]))
        })
    }

    /// The ReLU that begins a residual stage is done at the end of the stage before it.
    fn forward(&self, mut image: Tensor, mut traces: Option<&mut Vec<Trace>>) -> Tensor {
        for (index, stage) in self.0.iter().enumerate() {
            let input = image;
            let trace = match stage {
                Stage::Pooled([filter, bias]) => {
                    let input = regroup(&input, filter.size()[1]);
                    let convolved = regroup(&convolve(&input, filter, &[]), bias.size()[1]);
                    let (pooled, pooling) = Pooling::of(&convolved);
                    image = (pooled + bias).relu_();
                    Trace::Pooled { filter: filter.detach(), input, pooling }
                }
                Stage::Residual([[first, first_offset], [second, second_offset]]) => {
                    let hidden =
                        convolve(&input, first, &[Epilogue::Add(first_offset), Epilogue::Relu]);
                    let mut epilogue = vec![Epilogue::Add(&input), Epilogue::Add(second_offset)];
                    if matches!(self.0.get(index + 1), Some(Stage::Residual(_))) {
                        epilogue.push(Epilogue::Relu);
                    }
                    image = convolve(&hidden, second, &epilogue);
                    Trace::Residual { filters: [first, second].map(Tensor::detach), input, hidden }
                }
            };
            if let Some(traces) = &mut traces {
                traces.push(trace);
            }
        }
        image
    }
}

/// The gradients of the parameters. `gradient` is always that of a stage's output before ReLU.
fn backward(mut traces: Vec<Trace>, mut gradient: Tensor) -> Vec<Tensor> {
    let mut reversed = Vec::new();
    while let Some(trace) = traces.pop() {
        let of_offset = sum_images(&gradient);
        match trace {
            Trace::Pooled { filter, input, pooling } => {
                let spread = regroup(&pooling.backward(&gradient), filter.size()[0]);
                reversed.push(of_offset.sum_dim_intlist([2, 3].as_slice(), true, None));
                reversed.push(filter_gradient(&spread, &input, &filter));
                if !traces.is_empty() {
                    gradient = convolve(&spread, &transposed(&filter), &[]);
                }
            }
            Trace::Residual { filters: [first, second], input, hidden } => {
                let of_hidden =
                    convolve(&gradient, &transposed(&second), &[Epilogue::Mask(&hidden)]);
                reversed.extend([of_offset, filter_gradient(&gradient, &hidden, &second)]);
                reversed
                    .extend([sum_images(&of_hidden), filter_gradient(&of_hidden, &input, &first)]);
                let epilogue = [Epilogue::Add(&gradient), Epilogue::Mask(&input)];
                gradient = convolve(&of_hidden, &transposed(&first), &epilogue);
            }
        }
    }
    reversed.reverse();
    reversed
}

/// The filter that takes an output's gradient to the input's.
fn transposed(filter: &Tensor) -> Tensor {
    channels_last(&filter.flip([2, 3]).transpose(0, 1))
}

/// As a matrix product, which is 15 times as fast as libtorch's sum over this axis.
fn sum_images(images: &Tensor) -> Tensor {
    let images = images.permute([0, 2, 3, 1]);
    let ones = Tensor::ones([1, images.size()[0]], (images.kind(), images.device()));
    ones.mm(&images.flatten(1, -1)).view_as(&images.narrow(0, 0, 1)).permute([0, 3, 1, 2])
}

/// Adds a channel of zeros if need be, as cuDNN's fast kernels want groups of eight.
fn with_even_channels(tensor: &Tensor, axis: usize) -> Tensor {
    if tensor.size()[axis] % 2 == 0 {
        return tensor.shallow_clone();
    }
    // It takes the amounts before and after each axis, from the last axis on.
    let mut padding = vec![0; 2 * (tensor.dim() - axis) - 1];
    padding.push(1);
    tensor.constant_pad_nd(padding)
}

/// The same memory, with neighbouring pixels of a row joined or parted to give `channels`.
fn regroup(image: &Tensor, channels: i64) -> Tensor {
    let size = image.size();
    image.permute([0, 2, 3, 1]).view([size[0], size[2], -1, channels]).permute([0, 3, 1, 2])
}

/// The filter that treats `group` pixels of a row as one.
fn widen(filter: &Tensor, group: i64) -> Tensor {
    // Each output pixel reads three of the pixels in its own group and the two beside it.
    let shifted = |pixel| filter.constant_pad_nd([group - 1 + pixel, 2 * group - 2 - pixel]);
    let all = Tensor::cat(&Vec::from_iter((0..group).map(shifted)), 0);
    channels_last(&all.unflatten(3, [3, group]).permute([0, 4, 1, 2, 3]).flatten(1, 2))
}
