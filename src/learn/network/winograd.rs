//! The Fixup trunk through `towerctl_winograd`, joined to libtorch's differentiation.

use std::sync::Arc;

use tch::Tensor;
use towerctl_tower::Frame;
use towerctl_winograd::{Filter, Stack, Stage, Trace};

use crate::compute::download;

/// A weight of shape [outputs, inputs, 3, 3], and an offset of shape [.., outputs, side, side].
pub(super) type Parameters<'a> = [&'a Tensor; 2];

pub(super) struct Winograd {
    stack: Arc<Stack>,
    /// Each convolution's weight and offset, with their axes in the stack's order.
    parameters: Vec<Tensor>,
    /// [side, side, channels]
    output_shape: [i64; 3],
}

/// A part of a forward pass that libtorch did not see. tch has no custom backward functions.
pub(super) struct Detour {
    parameters: Vec<Tensor>,
    trace: Trace,
    /// To libtorch, this is where the pass begins.
    output: Tensor,
}

impl Winograd {
    pub fn new(stages: &[Stage<Parameters>]) -> Self {
        let rearrange =
            |[weight, offset]: &Parameters| [weight.permute([2, 3, 1, 0]), offset.movedim(-3, -1)];
        let stages: Vec<_> = stages.iter().map(|stage| stage.map(rearrange)).collect();
        let filter = |[weight, offset]: &[Tensor; 2]| {
            let [inputs, outputs] = [2, 3].map(|axis| weight.size()[axis] as usize);
            Filter { inputs, outputs, weight: download(weight), offset: download(offset) }
        };
        let filters: Vec<_> = stages.iter().map(|stage| stage.map(filter)).collect();
        let stack = Stack::new(Frame::SIDE, &filters);
        let parameters = stages.iter().flat_map(Stage::parts).flatten();
        Self {
            output_shape: stack.output_shape().map(|size| size as i64),
            stack: Arc::new(stack),
            parameters: parameters.map(Tensor::shallow_clone).collect(),
        }
    }

    /// From and to the shape [images, side, side, channels]. There is a detour unless the
    /// parameters were made without gradients. The pixels never get one.
    pub fn apply(&self, pixels: &Tensor) -> (Tensor, Option<Detour>) {
        let (pixels, threads) = (download(pixels), tch::get_num_threads() as usize);
        let [rows, columns, channels] = self.output_shape;
        let shaped =
            |values: &[f32]| Tensor::from_slice(values).view([-1, rows, columns, channels]);
        // A view of a named tensor requires a gradient even under `no_grad`.
        if !self.parameters.iter().all(Tensor::requires_grad) {
            return (shaped(&self.stack.apply(&pixels, threads)), None);
        }
        let (values, trace) = self.stack.trace(&pixels, threads);
        let output = shaped(&values).set_requires_grad(true);
        let parameters = self.parameters.iter().map(Tensor::shallow_clone).collect();
        (output.shallow_clone(), Some(Detour { parameters, trace, output }))
    }
}

impl Detour {
    /// A scalar whose gradient is the part of `loss`'s that comes by this way.
    pub fn stand_in(self, loss: &Tensor) -> Option<Tensor> {
        let output_gradient = Tensor::run_backward(&[loss], &[self.output], true, false).pop();
        let filters = self.trace.gradients(&download(&output_gradient.filter(Tensor::defined)?));
        let gradients = filters.iter().flat_map(|filter| [&filter.weight, &filter.offset]);
        let term = |(parameter, gradient): (&Tensor, &Vec<f32>)| {
            parameter.flatten(0, -1).dot(&Tensor::from_slice(gradient))
        };
        Some(self.parameters.iter().zip(gradients).map(term).sum())
    }
}
