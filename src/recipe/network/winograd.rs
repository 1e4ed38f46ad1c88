//! The Fixup trunk through `towerctl_winograd`, as one node of libtorch's autograd graph.

use std::sync::Arc;

use tch::Tensor;
use towerctl_learn::{autograd, host_values};
use towerctl_tower::Frame;
use towerctl_winograd::{Filter, Stack, Stage};

/// A weight of shape [outputs, inputs, 3, 3], and an offset of shape [.., outputs, side, side].
pub(super) type Parameters<'a> = [&'a Tensor; 2];

pub(crate) struct Winograd {
    stack: Arc<Stack>,
    /// Each convolution's weight and offset, with their axes in the stack's order.
    parameters: Vec<Tensor>,
    /// [side, side, channels]
    output_shape: [i64; 3],
}

impl Winograd {
    pub fn new(stages: &[Stage<Parameters>]) -> Self {
        let rearrange =
            |[weight, offset]: &Parameters| [weight.permute([2, 3, 1, 0]), offset.movedim(-3, -1)];
        let stages: Vec<_> = stages.iter().map(|stage| stage.map(rearrange)).collect();
        let filter = |[weight, offset]: &[Tensor; 2]| {
            let [inputs, outputs] = [2, 3].map(|axis| weight.size()[axis] as usize);
            Filter { inputs, outputs, weight: host_values(weight), offset: host_values(offset) }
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

    /// From and to the shape [images, side, side, channels]. The pixels get no gradient.
    pub fn apply(&self, pixels: &Tensor) -> Tensor {
        let pixels = host_values(pixels);
        let threads = tch::get_num_threads() as usize;
        let [rows, columns, channels] = self.output_shape;
        let shaped =
            |values: &[f32]| Tensor::from_slice(values).view([-1, rows, columns, channels]);
        if !autograd::is_grad_enabled() {
            return shaped(&self.stack.apply(&pixels, threads));
        }
        let (values, trace) = self.stack.trace(&pixels, threads);
        let shapes: Vec<_> = self.parameters.iter().map(Tensor::size).collect();
        // A copy, because autograd takes a view's history from its base.
        autograd::with_backward(shaped(&values).copy(), &self.parameters, move |gradient| {
            let filters = trace.gradients(&host_values(gradient));
            let gradients = filters.iter().flat_map(|filter| [&filter.weight, &filter.offset]);
            let tensors = gradients.map(|flat| Tensor::from_slice(flat));
            tensors.zip(shapes).map(|(flat, shape)| flat.view(&*shape)).collect()
        })
    }
}
