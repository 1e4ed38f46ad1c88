//! Two operations in the forms that a GPU runs fastest. Images are channels-last.

use tch::Tensor;

use super::trunk;

/// cuDNN is slow on a frame's few channels, so this many pixels of a row count as one.
const GROUP: i64 = 4;

/// The 3×3 filter that does on groups of pixels what `weight` does on single ones.
pub(super) fn widen(weight: &Tensor) -> Tensor {
    let (outputs, inputs, ..) = weight.size4().expect("a filter has four axes");
    // Each pixel of the middle group sees three of the pixels in three groups.
    let shifted = |pixel| weight.constant_pad_nd([GROUP - 1 + pixel, 2 * GROUP - 2 - pixel]);
    Tensor::stack(&Vec::from_iter((0..GROUP).map(shifted)), 0)
        .view([GROUP * outputs, inputs, 3, 3, GROUP])
        .permute([0, 4, 1, 2, 3])
        .flatten(1, 2)
}

/// `weight` may have been widened.
pub(super) fn convolve(image: &Tensor, weight: &Tensor) -> Tensor {
    let (count, channels, rows, columns) = image.size4().expect("images have four axes");
    let regroup = |image: &Tensor, columns| {
        image.permute([0, 2, 3, 1]).reshape([count, rows, columns, -1]).permute([0, 3, 1, 2])
    };
    let group = weight.size()[1] / channels;
    regroup(&trunk::convolve(&regroup(image, columns / group), weight), columns)
}

/// 3×3 with stride 2 and padding 1. Gradients pass through a gather, whose backward pass is several
/// times faster than the pool's.
pub(super) fn max_pool(image: &Tensor) -> Tensor {
    let (maxima, places) = image.detach().max_pool2d_with_indices(3, 2, 1, 1, false);
    if !image.requires_grad() {
        return maxima;
    }
    let [image, places] = [image, &places].map(|tensor| tensor.permute([0, 2, 3, 1]));
    let gathered = image.flatten(1, 2).gather(1, &places.flatten(1, 2), false);
    gathered.view_as(&places).permute([0, 3, 1, 2])
}

#[cfg(test)]
mod tests {
    use tch::kind::DOUBLE_CPU;

    use super::*;

    #[test]
    fn they_give_the_values_and_gradients_of_the_plain_operations() {
        tch::manual_seed(0);
        let image = Tensor::randn([2, 7, 12, 3], DOUBLE_CPU).permute([0, 3, 1, 2]);
        let weight = Tensor::randn([5, 3, 3, 3], DOUBLE_CPU).set_requires_grad(true);
        let gradient = |output: &Tensor| {
            Tensor::run_backward(&[output.sin().sum(None)], &[&weight], true, false).remove(0)
        };
        let plain = trunk::convolve(&image, &weight).max_pool2d(3, 2, 1, 1, false);

        for filter in [widen(&weight), weight.shallow_clone()] {
            let ours = max_pool(&convolve(&image, &filter));
            assert!(ours.allclose(&plain, 0.0, 1e-9, false));
            assert!(gradient(&ours).allclose(&gradient(&plain), 0.0, 1e-9, false));
        }
    }
}
